// SPDX-License-Identifier: GPL-2.0-only
/*
 * Measure each CPU's busy time, IPIs and counters in an interval, for an engine whose guest runs
 * in real time. The job's setting "measures_usage" enables this.
 *
 * Busy time is wall time less idle time. Linux stops the idle clock at interrupt entry, so
 * interrupts and softirqs on an idle CPU count, whereas cpuacct charges them to no task.
 */
#include <glob.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent.h"

#define VULNERABILITIES_DIRECTORY "/sys/devices/system/cpu/vulnerabilities/"

static int nr_cpus;
static long start_busy_ns[MAX_CPUS], start_ipis[MAX_CPUS];

static void report_mitigations(void)
{
	glob_t matches = {};

	glob(VULNERABILITIES_DIRECTORY "*", 0, NULL, &matches);
	for (size_t i = 0; i < matches.gl_pathc; i++)
		report_event("\"event\": \"mitigation\", \"name\": %s, \"text\": %s",
			     quote_json_string(basename(matches.gl_pathv[i])),
			     quote_json_string(strtok(read_file(matches.gl_pathv[i]), "\n") ?: ""));
}

void usage_init(int cpu_count)
{
	if (!job_get_number("measures_usage"))
		return;
	nr_cpus = cpu_count;
	report_mitigations();
	counters_open(nr_cpus);
}

/* Return the value of the next @field at or after *@text, and advance *@text past it. */
static long parse_timer_field(char **text, const char *field)
{
	char *match = strstr(*text, field);

	if (!match)
		return 0;
	return strtol(strchr(match, ':') + 1, text, 10);
}

/*
 * Store each CPU's busy time since the boot, as of @now_ns. Return false if the kernel has no
 * idle clock, which needs CONFIG_NO_HZ_COMMON.
 *
 * The idle times are exact as of idle_entrytime, which Linux sets when a CPU enters or leaves
 * idle. The file does not say which happened. But an IPI after @now_ns updates it on each idle
 * CPU, so a CPU with an earlier idle_entrytime has been busy since then.
 */
static bool read_busy_times(long now_ns, long busy_ns[])
{
	char *timer_list, *cursor;
	bool has_idle_clock = false;

	counters_interrupt_cpus();
	cursor = timer_list = read_file("/proc/timer_list");
	for (int cpu = 0; cpu < nr_cpus; cpu++) {
		long update_ns = parse_timer_field(&cursor, ".idle_entrytime");

		has_idle_clock |= update_ns;
		busy_ns[cpu] = cpu == sched_getcpu() ? now_ns : MAX(update_ns, now_ns);
		busy_ns[cpu] -= parse_timer_field(&cursor, ".idle_sleeptime");
		busy_ns[cpu] -= parse_timer_field(&cursor, ".iowait_sleeptime");
	}
	free(timer_list);
	return has_idle_clock;
}

/* TLB shootdowns are among the function call IPIs. */
static void read_ipi_counts(long counts[])
{
	static const char * const row_names[] = { "RES:", "CAL:" };
	char *table = read_file("/proc/interrupts");

	memset(counts, 0, nr_cpus * sizeof(*counts));
	for (size_t i = 0; i < ARRAY_SIZE(row_names); i++) {
		char *row = strstr(table, row_names[i]);

		if (!row)
			continue;
		row += strlen(row_names[i]);
		for (int cpu = 0; cpu < nr_cpus; cpu++)
			counts[cpu] += strtol(row, &row, 10);
	}
	free(table);
}

void usage_begin_interval(void)
{
	long now_ns;

	if (!nr_cpus)
		return;
	qemu_pause_machine();
	read_ipi_counts(start_ipis);
	now_ns = get_time_ns();
	read_busy_times(now_ns, start_busy_ns);
	counters_start();
	/* Exclude the time that these reads took. */
	start_busy_ns[sched_getcpu()] += get_time_ns() - now_ns;
}

void usage_end_interval(void)
{
	long now_ns, busy_ns[MAX_CPUS], ipis[MAX_CPUS];
	bool has_idle_clock;
	char *counts;

	if (!nr_cpus)
		return;
	now_ns = get_time_ns();
	counts = counters_stop();
	has_idle_clock = read_busy_times(now_ns, busy_ns);
	read_ipi_counts(ipis);
	qemu_pause_machine();

	for (int cpu = 0; cpu < nr_cpus; cpu++) {
		busy_ns[cpu] -= start_busy_ns[cpu];
		ipis[cpu] -= start_ipis[cpu];
	}
	report_event("\"event\": \"usage\", \"busy_ns\": %s, \"ipis\": %s, \"counters\": %s",
		     has_idle_clock ? format_json_array(busy_ns, nr_cpus) : "null",
		     format_json_array(ipis, nr_cpus), counts);
}
