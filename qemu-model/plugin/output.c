// SPDX-License-Identifier: GPL-2.0-only
#define _GNU_SOURCE
#include <inttypes.h>
#include <stdarg.h>

#include "output.h"

#define SITES_HEADER	"region,cpu,site,kind,via,target,count,misses,cycles"

static void flush_file(FILE *file)
{
	if (fflush(file) || ferror(file))
		err(EXIT_FAILURE, "model: cannot write an output file");
}

[[gnu::format(printf, 1, 2)]] static FILE *create_file(const char *path_format, ...)
{
	va_list arguments;
	FILE *file;
	char *path;

	va_start(arguments, path_format);
	if (vasprintf(&path, path_format, arguments) < 0)
		err(EXIT_FAILURE, "model: cannot allocate the path %s", path_format);
	va_end(arguments);
	file = fopen(path, "we");
	if (!file)
		err(EXIT_FAILURE, "model: cannot create %s", path);
	free(path);
	return file;
}

static FILE *create_csv_file(const char *directory, const char *stem, const char *suffix,
			     const char *header)
{
	FILE *file = create_file("%s/%s%s%s.csv", directory, stem, suffix ? "-" : "", suffix ?: "");

	fprintf(file, "%s\n", header);
	flush_file(file);
	return file;
}

FILE *output_open_trace(const char *path)
{
	return create_file("%s", path);
}

void output_close_file(FILE *file)
{
	flush_file(file);
	fclose(file);
}

void output_write_profile(const char *directory, struct profile *profile)
{
	FILE *node_file = create_file("%s/call-tree.bin", directory);
	FILE *insn_file = create_file("%s/instructions.bin", directory);

	call_tree_write(&profile->tree, node_file, insn_file);
	output_close_file(node_file);
	output_close_file(insn_file);
}

struct output output_open_files(const char *directory, const char *cpu_profile_name)
{
#define EVENT_NAME(event)	"," #event
	struct output output = {
		.counts = create_csv_file(directory, "counts", cpu_profile_name,
					  "interval,cpu,mode,cycles" FOR_EACH_EVENT(EVENT_NAME)),
	};

	if (!cpu_profile_name)
		output.sites = create_csv_file(directory, "sites", NULL, SITES_HEADER);
	return output;
}

void output_write_counts(struct output *output, unsigned int interval, unsigned int vcpu,
			 const struct core *core)
{
	for (enum cpu_mode mode = 0; mode < NR_MODES; mode++) {
		const struct events *events = &core->events[mode];

		fprintf(output->counts, "%u,%u,%s,%.0f", interval, vcpu,
			mode == MODE_KERNEL ? "kernel" : "user",
			estimate_cycles(events, core->cpu_profile));
#define WRITE_EVENT(event)	fprintf(output->counts, ",%" PRIu64, events->event);
		FOR_EACH_EVENT(WRITE_EVENT)
		fputc('\n', output->counts);
	}
	flush_file(output->counts);
}

void output_write_sites(struct output *output, unsigned int region, unsigned int vcpu,
			const struct core *core)
{
	static const char *const via_names[] = {
		[VIA_INDIRECT] = "indirect", [VIA_RETPOLINE] = "retpoline",
		[VIA_DIRECT] = "direct", [VIA_RETURN] = "return",
	};
	const struct site_table *table = &core->sites;

	for (size_t i = 0; i < table->capacity; i++) {
		const struct site *site = &table->slots[i];

		if (!site->count)
			continue;
		fprintf(output->sites, "%u,%u,0x%" PRIx64 ",%s,%s,0x%" PRIx64 ",%" PRIu64,
			region, vcpu, site->address, site->is_call ? "call" : "jump",
			via_names[site->via], site->target, site->count);
		fprintf(output->sites, ",%" PRIu64 ",%.0f\n", site->misses,
			site->misses * estimate_mispredict_cycles(core->cpu_profile,
								  site->via == VIA_RETPOLINE));
	}
	flush_file(output->sites);
}
