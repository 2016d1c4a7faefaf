// SPDX-License-Identifier: GPL-2.0-only
/* Set up a workload, warm it up until JumpSwitch learning converges, and measure it. */
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "agent.h"

#define MIN_ROUNDS	4
#define MAX_ROUNDS	12
/* The tap's start-up, each warm-up round and the lead-in take one batch each. */
#define MAX_BATCHES	(1 + MAX_ROUNDS + 1)

#define CPUACCT_DIRECTORY "/run/cpuacct"

static int nr_cpus;
static long budget_ns;

struct clocks {
	long wall_ns;
	long system_ns;
	long busy_ns[MAX_CPUS];
};

static struct clocks read_clocks(void)
{
	char *usage = read_file(CPUACCT_DIRECTORY "/cpuacct.usage_percpu");
	struct clocks clocks = {
		.wall_ns = get_time_ns(),
		.system_ns = atol(read_file(CPUACCT_DIRECTORY "/cpuacct.usage_sys")),
	};

	if (!*usage)
		fail_job(CPUACCT_DIRECTORY "/cpuacct.usage_percpu is missing or empty");
	for (int cpu = 0; cpu < nr_cpus; cpu++)
		clocks.busy_ns[cpu] = strtol(usage, &usage, 10);
	return clocks;
}

/* Report the interval since @start, and set @start to now. @gauges holds JSON members. */
static void report_interval(struct clocks *start, const struct driver *driver, long op_count,
			    const char *gauges)
{
	long busy_ns[MAX_CPUS];
	struct clocks end;

	usage_end_interval();
	end = read_clocks();
	for (int cpu = 0; cpu < nr_cpus; cpu++)
		busy_ns[cpu] = end.busy_ns[cpu] - start->busy_ns[cpu];
	report_event("\"event\": \"interval\", \"ops\": %ld, \"wall_ns\": %ld, \"busy_ns\": %s, "
		     "\"system_ns\": %ld, \"elapsed_ns\": %ld, \"gauges\": {%s}",
		     op_count, end.wall_ns - start->wall_ns, format_json_array(busy_ns, nr_cpus),
		     end.system_ns - start->system_ns, driver->elapsed_ns, gauges);
	*start = end;
}

static struct clocks begin_region(void)
{
	report_event("\"event\": \"region\", \"output_offset\": %ld", output_flush());
	output_set_deferral(true);
	console_defer_messages();
	return read_clocks();
}

/* Return whether the runs since the last reset of @driver->total_ns exceed budget_ns. */
static bool is_over_budget(const struct driver *driver)
{
	return budget_ns && driver->total_ns > budget_ns;
}

/* Run one batch per epoch until learning converges, and return the number of rounds. */
static int warm_up_until_stable(struct driver *driver, long batch_size)
{
	long first_sample_count = 0;

	learning_restart();
	for (int round = 1; round <= MAX_ROUNDS; round++) {
		long patch_count = -learning_get_counter("patches");
		long sample_count = -learning_get_counter("samples");

		driver_run(driver, batch_size, MARK_NONE, MARK_NONE);
		learning_finish_round();
		patch_count += learning_get_counter("patches");
		sample_count += learning_get_counter("samples");
		report_event("\"event\": \"round\", \"patches\": %ld, \"samples\": %ld",
			     patch_count, sample_count);

		if (round == 1)
			first_sample_count = sample_count;
		if (is_over_budget(driver) && !learning_is_active())
			return round;
		if (round >= MIN_ROUNDS &&
		    (!patch_count || sample_count * 100 < first_sample_count))
			return round;
	}
	fail_job("JumpSwitch learning did not converge in %d warm-up rounds (batch=%ld)",
		 MAX_ROUNDS, batch_size);
}

/* Return the number of operations that warm up the CPU that a simulator switches to. */
static long get_rewarm_op_count(long region_size)
{
	return transport->finish_warmup ? (region_size + 1) / 2 : 0;
}

static void measure_region(long batch_size, long region_size)
{
	struct driver driver;
	struct clocks interval_start;
	int unused_rounds;
	long lead_in_ops = batch_size, interval_ops;

	driver_start(&driver, job_get_string("command"));
	unused_rounds = MAX_ROUNDS - warm_up_until_stable(&driver, batch_size);
	if (job_get_number("fixed_start"))
		lead_in_ops += unused_rounds * batch_size;
	if (!is_over_budget(&driver))
		driver_run(&driver, lead_in_ops, MARK_NONE, MARK_NONE);

	/* A simulator may now switch to another CPU, whose caches and predictors are cold. */
	if (transport->finish_warmup) {
		transport->finish_warmup();
		driver_run(&driver, get_rewarm_op_count(region_size), MARK_NONE, MARK_NONE);
	}

	/* Each run of a plain command is one interval, so state_restore() is not measured. */
	interval_ops = driver.is_plain ? 1 : region_size;
	driver.total_ns = 0;
	for (long completed_ops = 0; completed_ops < region_size && !is_over_budget(&driver);
	     completed_ops += interval_ops) {
		long op_count;

		driver_prepare(&driver, interval_ops);
		interval_start = begin_region();
		usage_begin_interval();
		op_count = driver_run(&driver, interval_ops, MARK_BEGIN, MARK_END);
		report_interval(&interval_start, &driver, op_count, "");
	}
	output_set_deferral(false);
	driver_finish(&driver);
}

static char *get_phase_setting(int phase, const char *key)
{
	return job_get_string(format_string("phase/%d/%s", phase, key));
}

/* Each interval is one epoch: @region_size operations, then the wait for the worker. */
static void measure_series(long batch_size, long region_size, int phase_count)
{
	struct driver drivers[phase_count], *driver = drivers;
	struct clocks interval_start;

	/* Start all programs now, so that no interval includes a start-up. */
	for (int phase = 0; phase < phase_count; phase++) {
		char *command = get_phase_setting(phase, "command");

		drivers[phase].command = NULL;
		if (*command)
			driver_start(&drivers[phase], command);
	}
	warm_up_until_stable(driver, batch_size);
	/* The lead-in is a whole epoch, like the intervals that follow it. */
	driver_run(driver, batch_size, MARK_NONE, MARK_NONE);
	learning_wait_for_epoch();

	interval_start = begin_region();
	transport->emit_mark(MARK_BEGIN);
	for (int phase = 0; phase < phase_count; phase++) {
		int remaining_epochs = atoi(get_phase_setting(phase, "epochs"));

		if (drivers[phase].command)
			driver = &drivers[phase];
		if (atoi(get_phase_setting(phase, "relearn")))
			learning_restart();
		while (remaining_epochs--) {
			/* Sites change only between epochs, so this count holds for the run. */
			long site_count = learning_get_counter("patched_sites");
			long op_count;

			usage_begin_interval();
			op_count = driver_run(driver, region_size, MARK_NONE, MARK_NONE);
			learning_wait_for_epoch();
			transport->emit_mark(remaining_epochs || phase + 1 < phase_count ?
					     MARK_SAMPLE : MARK_END);
			report_interval(&interval_start, driver, op_count,
					format_string("\"phase\": %d, \"patched_sites\": %ld",
						      phase, site_count));
		}
	}
}

void measure_workload(void)
{
	long batch_size = job_get_number("batch"), region_size = job_get_number("region");
	int phase_count = job_get_number("phases");
	enum shell shell = getenv("TAP_CALLS") ? SHELL_STATIC : SHELL_BASH;

	budget_ns = job_get_number("budget_ms") * NSEC_PER_MSEC;
	nr_cpus = MIN(get_nprocs(), MAX_CPUS);
	pin_to_cpu(job_get_number("parallel") || nr_cpus == 1 ? MEASURED_CPU : CLIENT_CPU);
	usage_init(nr_cpus);
	output_set_truncation(job_get_number("truncates_output"));
	mkdir(CPUACCT_DIRECTORY, 0755);
	if (mount("cgroup", CPUACCT_DIRECTORY, "cgroup", 0, "cpuacct"))
		fail_job("cannot mount the cpuacct controller on " CPUACCT_DIRECTORY ": %m");
	setenv("TOTAL", format_string("%ld", MAX_BATCHES * batch_size +
				      get_rewarm_op_count(region_size) + region_size), 1);

	require_success("set-up",
			process_wait(process_start(shell, job_get_string("setup"),
						   get_measured_cpu(), -1)));
	/* The set-up's servers now belong to init. Later orphans come from the command. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (job_get_number("restores_state")) {
		wait_until_idle();
		state_save();
	}
	report_event("\"event\": \"ready\"");

	if (phase_count)
		measure_series(batch_size, region_size, phase_count);
	else
		measure_region(batch_size, region_size);
	if (job_get_number("polls_idle"))
		counters_report_idle();
	/* Only the model records addresses. */
	if (transport == &qemu_transport) {
		layout_report();
		programs_report();
	}
}
