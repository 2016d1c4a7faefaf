// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "alloc.h"
#include "kernel_layout.h"
#include "options.h"

#define DEFAULT_TIMED_BLOCKS	(1 << 23)
#define MAX_PROFILE_NODES	(1 << 28)

static bool add_cpu_profile(struct options *options, const char *name)
{
	if (options->nr_cpu_profiles == MAX_CPU_PROFILES)
		return false;
	options->cpu_profiles[options->nr_cpu_profiles].name = name;
	options->cpu_profiles[options->nr_cpu_profiles++].cpu_profile = cpu_profile_create_unset();
	return true;
}

static bool add_stub_range(struct options *options, const char *range)
{
	uint64_t start, end;
	char trailing;

	if (options->nr_stub_ranges == MAX_STUB_RANGES ||
	    sscanf(range, "%" SCNx64 "-%" SCNx64 "%c", &start, &end, &trailing) != 2 || start > end)
		return false;
	options->stub_ranges[options->nr_stub_ranges].start = start;
	options->stub_ranges[options->nr_stub_ranges++].end = end;
	return true;
}

static bool parse_decimal(const char *text, uint64_t *value)
{
	char trailing;

	return sscanf(text, "%" SCNu64 "%c", value, &trailing) == 1;
}

static bool parse_option(struct options *options, const char *option)
{
	struct cpu_profile *cpu_profile =
		&options->cpu_profiles[options->nr_cpu_profiles - 1].cpu_profile;
	char key[32], trailing;
	int value_offset = 0;

	sscanf(option, "%31[^=]=%n", key, &value_offset);
	if (!value_offset)
		return false;
	if (!strcmp(key, "out")) {
		if (options->cpu_profiles[0].directory && !add_cpu_profile(options, NULL))
			return false;
		options->cpu_profiles[options->nr_cpu_profiles - 1].directory =
			option + value_offset;
		return true;
	}
	if (!strcmp(key, "trace")) {
		options->trace_file = option + value_offset;
		return true;
	}
	if (!strcmp(key, "functions")) {
		options->function_table = option + value_offset;
		return true;
	}
	if (!strcmp(key, "layout_seed"))
		return parse_decimal(option + value_offset, &options->layout_seed);
	if (!strcmp(key, "trace_vcpu"))
		return parse_decimal(option + value_offset, &options->traced_vcpu);
	if (!strcmp(key, "profile"))
		return parse_decimal(option + value_offset, &options->max_profile_nodes) &&
		       options->max_profile_nodes <= MAX_PROFILE_NODES;
	if (!strcmp(key, "stubs"))
		return add_stub_range(options, option + value_offset);
	if (!strcmp(key, "gate"))
		return sscanf(option + value_offset, "%" SCNx64 "%c", &options->gate0_link_address,
			      &trailing) == 1;
	if (!strcmp(key, "timed"))
		return parse_decimal(option + value_offset, &options->timed_blocks);
	if (!strcmp(key, "edges"))
		return options->records_edges = !strcmp(option + value_offset, "on");
	if (!strcmp(key, "parallel"))
		return options->measures_all_vcpus = !strcmp(option + value_offset, "on");
	if (!strcmp(key, "small_pages"))
		return options->splits_direct_map = !strcmp(option + value_offset, "on");
	if (!strcmp(key, "also"))
		return options->cpu_profiles[0].directory && !strchr(option, '/') &&
		       add_cpu_profile(options, option + value_offset);
	return cpu_profile_set_key(cpu_profile, key, option + value_offset);
}

bool options_parse(struct options *options, int argc, char **argv)
{
	const char *invalid_key;

	*options = (struct options){ .timed_blocks = DEFAULT_TIMED_BLOCKS };
	add_cpu_profile(options, NULL);
	for (int i = 0; i < argc; i++) {
		if (!parse_option(options, argv[i])) {
			warnx("model: unknown option or invalid value: %s", argv[i]);
			return false;
		}
	}

	invalid_key = options->cpu_profiles[0].directory ? NULL : "out";
	if (options->layout_seed && !options->function_table)
		invalid_key = "functions";
	for (unsigned int i = 0; i < options->nr_cpu_profiles && !invalid_key; i++)
		invalid_key = cpu_profile_find_invalid_key(&options->cpu_profiles[i].cpu_profile);
	if (invalid_key)
		warnx("model: option %s is missing or out of range", invalid_key);
	return !invalid_key;
}

struct layout_groups options_load_layout_groups(const struct options *options)
{
	FILE *file = fopen(options->function_table, "re");
	struct layout_function *functions;
	size_t nr_functions;
	struct stat status;

	if (!file || fstat(fileno(file), &status))
		err(EXIT_FAILURE, "model: cannot open functions=%s", options->function_table);
	nr_functions = status.st_size / sizeof(*functions);
	functions = alloc_zeroed(nr_functions + 1, sizeof(*functions));
	if (fread(functions, sizeof(*functions), nr_functions, file) != nr_functions)
		errx(EXIT_FAILURE, "model: cannot read functions=%s", options->function_table);
	fclose(file);
	return layout_create_groups(functions, nr_functions, options->layout_seed);
}

bool options_is_stub_address(const struct options *options, uint64_t pc, uint64_t kaslr_offset)
{
	if (pc >= KERNEL_IMAGE_START)
		pc -= kaslr_offset;
	for (unsigned int i = 0; i < options->nr_stub_ranges; i++) {
		if (pc >= options->stub_ranges[i].start && pc < options->stub_ranges[i].end)
			return true;
	}
	return false;
}
