// SPDX-License-Identifier: GPL-2.0-only
/*
 * Monitor the kernel's JumpSwitch worker. Without a worker, an epoch is one second and all
 * counters are zero, so that every kernel runs the same workload.
 */
#include <stdlib.h>
#include <string.h>

#include "agent.h"

#define PARAMETERS_DIRECTORY	"/sys/module/jumpswitch/parameters/"
#define SUMMARY_PATH		"/sys/kernel/debug/jumpswitch/summary"

#define POLLS_PER_EPOCH	20

static bool has_worker;
static long epoch_ns = NSEC_PER_SEC;
static long warmup_epoch_ns;	/* 0 if the warm-up's epochs are not shortened */
static long epoch_start_ns;
static char *summary = "";

static void read_summary(void)
{
	summary = format_string("\n%s", read_file(SUMMARY_PATH));
}

/* Return the value of the counter @name at the last observed start of an epoch. */
long learning_get_counter(const char *name)
{
	char *key = format_string("\n%s ", name);
	char *line = strstr(summary, key);

	if (!line && has_worker)
		fail_job("%s has no counter '%s'", SUMMARY_PATH, name);
	return line ? atol(line + strlen(key)) : 0;
}

void learning_restart(void)
{
	char *mode = read_file(PARAMETERS_DIRECTORY "mode");

	warmup_epoch_ns = job_get_number("warmup_epoch_ms") * NSEC_PER_MSEC;
	has_worker = *mode && strcmp(mode, "off\n");
	if (has_worker) {
		epoch_ns = atol(read_file(PARAMETERS_DIRECTORY "epoch_ms")) * NSEC_PER_MSEC;
		write_file(PARAMETERS_DIRECTORY "relearn", "1");
		read_summary();
	}
	epoch_start_ns = get_time_ns();
}

bool learning_is_active(void)
{
	return has_worker;
}

/*
 * Sleep until the worker has processed all calls made so far. The learner also samples the
 * agent's calls, so start polling only when the epoch is about to end.
 */
void learning_wait_for_epoch(void)
{
	long epoch;

	if (has_worker)
		read_summary();
	epoch = learning_get_counter("epochs");
	sleep_until(epoch_start_ns + epoch_ns);
	while (has_worker) {
		read_summary();
		if (learning_get_counter("epochs") != epoch)
			break;
		sleep_until(get_time_ns() + epoch_ns / POLLS_PER_EPOCH);
	}
	epoch_start_ns = get_time_ns();
}

/* This also restarts the current epoch. */
static void set_epoch_length(long length_ns)
{
	epoch_ns = length_ns;
	if (has_worker)
		write_file(PARAMETERS_DIRECTORY "epoch_ms",
			   format_string("%ld", length_ns / NSEC_PER_MSEC));
	epoch_start_ns = get_time_ns();
}

/*
 * Wait for the epoch that ends a round of the warm-up. A guest that sleeps in real time ends
 * it early. Each round is still one epoch, so the worker learns from the same calls.
 */
void learning_finish_round(void)
{
	long full_epoch_ns = epoch_ns;
	bool ends_early = warmup_epoch_ns && warmup_epoch_ns < full_epoch_ns;

	if (ends_early)
		set_epoch_length(warmup_epoch_ns);
	learning_wait_for_epoch();
	if (ends_early)
		set_epoch_length(full_epoch_ns);
}
