// SPDX-License-Identifier: GPL-2.0-only
/*
 * Run the paths of kernel-patches/uml in every mode. This is host code, which is linked into
 * User-Mode Linux. The kernel owns the command line, so the environment has the setting:
 *
 *   ROUNDS=N  time one trial of each mode in each of N rounds
 *   ROUNDS=0  run each mode once between marks, for the model
 *
 * The output has these lines, which measure.py parses:
 *
 *   path NAME IS_HELD_OUT BRANCHES_PER_PASS RETURNS_PER_PASS PASSES_PER_TRIAL
 *   trial MODE TIMINGS...
 *   region MODE
 */
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "driver.h"
#include "mark.h"
#include "probe.h"

/* A trial has about this many indirect branches, and so takes about 0.1 ms. */
#define TRIAL_BRANCHES		1500
#define MIN_TRIAL_PASSES	8
/* Enough to train the predictors after repatching. */
#define MIN_WARM_PASSES		48
/* Above this fraction of unlearned branches, the modes would not be what their names say. */
#define MAX_UNLEARNED_FRACTION	0.002
/* The kernel has no timer, so if a path blocked, the idle loop would spin forever. */
#define TIMEOUT_CPU_SECONDS	20

static long get_maximum(long a, long b)
{
	return a > b ? a : b;
}

/* Skip the kernel's exit handlers, which would wait for a timer. */
[[noreturn]] static void exit_program(int status)
{
	fflush(stdout);
	_exit(status);
}

static void time_trial(const char *mode, long pass_count)
{
	struct probe before, after;
	long elapsed_ns;

	before = probe_core();
	/* The probe has displaced some of the path's decoded instructions. */
	bench_run_passes(1);
	elapsed_ns = -get_time_ns(CLOCK_MONOTONIC);
	bench_run_passes(pass_count);
	elapsed_ns += get_time_ns(CLOCK_MONOTONIC);
	after = probe_core();
	printf("trial %s ", mode);
	print_trial(stdout, (double)elapsed_ns / pass_count, 0, before, after);
}

static void mark_region(const char *mode, long pass_count)
{
	mark(MARK_BEGIN);
	bench_run_passes(pass_count);
	mark(MARK_END);
	printf("region %s\n", mode);
}

static void run_path(const struct bench_path *path, long round_count)
{
	struct bench_counts counts = bench_select_path(path);
	long branch_count = get_maximum(counts.indirect_branches, 1);
	long pass_count = get_maximum(TRIAL_BRANCHES / branch_count, MIN_TRIAL_PASSES);
	long warm_pass_count = get_maximum(pass_count / 2, MIN_WARM_PASSES);
	long total_branch_count = 0, unlearned_count;
	const char *mode;

	printf("path %s %d %ld %u %ld\n", path->name, path->is_held_out, branch_count,
	       counts.returns, pass_count);
	for (long round = 0; round < get_maximum(round_count, 1); round++) {
		for (unsigned int index = 0; (mode = bench_get_mode_name(index)); index++) {
			bench_select_mode(index);
			bench_run_passes(warm_pass_count);
			(round_count ? time_trial : mark_region)(mode, pass_count);
			total_branch_count += (warm_pass_count + pass_count) * branch_count;
		}
	}

	unlearned_count = bench_count_unlearned_branches();
	if (unlearned_count > MAX_UNLEARNED_FRACTION * total_branch_count) {
		fprintf(stderr, "%s: learning missed %ld of %ld branches\n", path->name,
			unlearned_count, total_branch_count);
		exit_program(1);
	}
}

void bench_run_driver(void)
{
	/* Otherwise stdio would allocate its buffer from the kernel. */
	static char output_buffer[1 << 16];
	const char *rounds = getenv("ROUNDS");
	const struct bench_path *path;

	if (!rounds || atol(rounds) < 0) {
		fprintf(stderr, "set ROUNDS to the number of rounds, or to 0 for the model\n");
		exit_program(2);
	}
	setrlimit(RLIMIT_CPU, &(struct rlimit){ TIMEOUT_CPU_SECONDS, TIMEOUT_CPU_SECONDS });
	setvbuf(stdout, output_buffer, _IOFBF, sizeof(output_buffer));
	for (unsigned int index = 0; (path = bench_get_path(index)); index++)
		run_path(path, atol(rounds));
	exit_program(0);
}
