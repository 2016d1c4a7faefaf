// SPDX-License-Identifier: GPL-2.0-only
/*
 * Performance counters. Each line of the job's setting "counters" is NAME TYPE CONFIG
 * EXCLUDE_USER, as in struct perf_event_attr.
 *
 * The counters are per CPU. Those of a task would be reprogrammed in each context switch, and
 * every such MSR write is a VM exit.
 */
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent.h"

#define MAX_COUNTERS		8

#define IDLE_SAMPLE_COUNT	3
#define IDLE_SAMPLE_NS		(10 * NSEC_PER_MSEC)

struct reading {
	long count;
	long enabled_ns;
};

static struct counter {
	char name[32];
	int fds[MAX_CPUS];
	struct reading start[MAX_CPUS];
} counters[MAX_COUNTERS], dummy_counter;

static int nr_counters, nr_cpus;

/* Open @counter on every CPU. Return false, with errno set, if that fails. */
static bool open_counter(struct counter *counter, struct perf_event_attr attributes)
{
	attributes.size = sizeof(attributes);
	attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	/* Linux never multiplexes a pinned event. If no counter is free, reading it fails. */
	attributes.pinned = true;
	for (int cpu = 0; cpu < nr_cpus; cpu++) {
		counter->fds[cpu] = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1,
					    PERF_FLAG_FD_CLOEXEC);
		if (counter->fds[cpu] < 0)
			return false;
	}
	return true;
}

static bool read_counter(const struct counter *counter, struct reading readings[])
{
	for (int cpu = 0; cpu < nr_cpus; cpu++)
		if (read(counter->fds[cpu], &readings[cpu], sizeof(*readings)) != sizeof(*readings))
			return false;
	return true;
}

/* Open the job's counters on @cpu_count CPUs, and report each one that is not available. */
void counters_open(int cpu_count)
{
	char *line, *lines = job_get_string("counters");

	nr_cpus = cpu_count;
	if (!open_counter(&dummy_counter, (struct perf_event_attr){
			.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY }))
		fail_job("cannot open a software event with perf_event_open(): %m");

	while ((line = strsep(&lines, "\n")) && *line) {
		struct counter *counter = &counters[nr_counters];
		struct perf_event_attr attributes = {};
		int excludes_user;

		if (nr_counters == MAX_COUNTERS ||
		    sscanf(line, "%31s %u %llu %d", counter->name, &attributes.type,
			   &attributes.config, &excludes_user) != 4)
			fail_job("invalid counter, or more than %d: '%s'", MAX_COUNTERS, line);
		attributes.exclude_user = excludes_user;
		if (open_counter(counter, attributes))
			nr_counters++;
		else
			report_event("\"event\": \"counter_error\", \"name\": %s, "
				     "\"message\": \"%m\"", quote_json_string(counter->name));
	}
}

/* Linux reads another CPU's event by running a function on that CPU. */
void counters_interrupt_cpus(void)
{
	if (!read_counter(&dummy_counter, dummy_counter.start))
		fail_job("cannot read a software event: %m");
}

void counters_start(void)
{
	for (int i = 0; i < nr_counters; i++)
		read_counter(&counters[i], counters[i].start);
}

/* Return a JSON object with each readable counter's increase since counters_start(), by CPU. */
char *counters_stop(void)
{
	struct reading end[MAX_COUNTERS][MAX_CPUS];
	bool is_readable[MAX_COUNTERS];
	char *members = "";

	for (int i = 0; i < nr_counters; i++)
		is_readable[i] = read_counter(&counters[i], end[i]);
	for (int i = 0; i < nr_counters; i++) {
		long counts[MAX_CPUS], enabled_ns[MAX_CPUS];

		if (!is_readable[i])
			continue;
		for (int cpu = 0; cpu < nr_cpus; cpu++) {
			counts[cpu] = end[i][cpu].count - counters[i].start[cpu].count;
			enabled_ns[cpu] =
				end[i][cpu].enabled_ns - counters[i].start[cpu].enabled_ns;
		}
		members = format_string("%s%s%s: {\"counts\": %s, \"enabled_ns\": %s}", members,
					*members ? ", " : "", quote_json_string(counters[i].name),
					format_json_array(counts, nr_cpus),
					format_json_array(enabled_ns, nr_cpus));
	}
	return format_string("{%s}", members);
}

/* Report what the counters count on idle CPUs, so that the host can subtract a polling loop. */
void counters_report_idle(void)
{
	for (int sample = 0; nr_counters && sample < IDLE_SAMPLE_COUNT; sample++) {
		counters_start();
		sleep_until(get_time_ns() + IDLE_SAMPLE_NS);
		report_event("\"event\": \"idle\", \"counters\": %s", counters_stop());
	}
}
