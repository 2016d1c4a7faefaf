// SPDX-License-Identifier: GPL-2.0-only
#include "branch_predictor.h"
#include "check.h"

#define NR_WARMUP_ROUNDS	50
#define NR_ROUNDS	200

static struct cpu_profile cpu_profile;
static struct branch_predictor bpu;
static struct events events;

/* Count the events of NR_ROUNDS calls of @run_round, after NR_WARMUP_ROUNDS calls. */
static void measure_steady_state(void (*run_round)(unsigned int), unsigned int argument)
{
	bpu_init(&bpu, &cpu_profile);
	for (int i = -NR_WARMUP_ROUNDS; i < NR_ROUNDS; i++) {
		if (!i)
			events = (struct events){};
		run_round(argument);
	}
	bpu_free(&bpu);
}

/* Each iteration calls a different function, as the seccomp filter loop does. */
static void run_filter_loop(unsigned int nr_iterations)
{
	for (unsigned int iteration = 1; iteration <= nr_iterations; iteration++) {
		bpu_predict_indirect(&bpu, &events, 0x1010, 0x8000 + 0x100 * iteration);
		bpu_push_return_address(&bpu, 0x1012);
		bpu_predict_return(&bpu, &events, 0x8010 + 0x100 * iteration, 0x1012);
		bpu_predict_conditional(&bpu, &events, 0x1020, 0x1000, iteration < nr_iterations);
	}
	bpu_predict_direct(&bpu, &events, 0x1030, 0x1000);
}

static void run_counted_loop(unsigned int nr_iterations)
{
	for (unsigned int iteration = 1; iteration <= nr_iterations; iteration++)
		bpu_predict_conditional(&bpu, &events, 0x1020, 0x1000, iteration < nr_iterations);
	bpu_predict_direct(&bpu, &events, 0x1030, 0x1000);
}

static void run_call_pattern(unsigned int length)
{
	static const uint64_t targets[] = { 0x2000, 0x2000, 0x3000, 0x2000, 0x4000, 0x3000 };

	for (unsigned int i = 0; i < length; i++)
		bpu_predict_indirect(&bpu, &events, 0x1010, targets[i]);
}

static void run_random_branches(unsigned int nr_pairs)
{
	while (nr_pairs--) {
		bpu_predict_conditional(&bpu, &events, 0x1020, 0x1040, random() & 1);
		bpu_predict_indirect(&bpu, &events, 0x1050, 0x2000 + 0x100 * (random() & 3));
	}
}

static void test_path_history(void)
{
	measure_steady_state(run_filter_loop, 17);
	CHECK_EQUAL(events.indirect_branches, 17 * NR_ROUNDS);
	CHECK_EQUAL(events.cond_misses + events.indirect_misses + events.rsb_misses, 0);

	measure_steady_state(run_counted_loop, 17);
	CHECK_EQUAL(events.cond_misses, 0);

	/* The exit of a loop that is longer than the path history is mispredicted. */
	measure_steady_state(run_counted_loop, 2 * test_cpu_profile.history_length);
	CHECK_EQUAL(events.cond_misses, NR_ROUNDS);

	measure_steady_state(run_call_pattern, 6);
	CHECK_EQUAL(events.indirect_misses, 0);

	measure_steady_state(run_random_branches, 100);
	CHECK_EQUAL(((100 * events.cond_misses / events.cond_branches) + 2) / 5 * 5, 50);
	CHECK_EQUAL(((100 * events.indirect_misses / events.indirect_branches) + 2) / 5 * 5, 75);
}

static void run_alternating_call(unsigned int distance)
{
	for (unsigned int i = 0; i < 2; i++) {
		bpu_predict_indirect(&bpu, &events, 0x1010, 0x2000 + i * distance);
		bpu_push_return_address(&bpu, 0x1012);
		bpu_predict_return(&bpu, &events, 0x2001 + i * distance, 0x1012);
	}
}

/* As on Zen 3, where the history records only two bits of each indirect target. */
static void test_partial_target_history(void)
{
	cpu_profile.history_target_mask = 12;
	measure_steady_state(run_alternating_call, 16);
	CHECK_EQUAL(events.indirect_misses, 0);

	cpu_profile.history_of_all_branches = false;
	cpu_profile.recent_targets = 3;
	measure_steady_state(run_alternating_call, 16);
	CHECK_COMPARE(events.indirect_misses, >=, NR_ROUNDS);
	measure_steady_state(run_alternating_call, 8);
	CHECK_EQUAL(events.indirect_misses, 0);
	cpu_profile = test_cpu_profile;
}

static void run_nested_calls(unsigned int depth)
{
	for (unsigned int i = 1; i <= depth; i++)
		bpu_push_return_address(&bpu, 0x1000 * i);
	for (unsigned int i = depth; i; i--)
		bpu_predict_return(&bpu, &events, 0x1000 * i + 0x1001, 0x1000 * i);
}

static void test_return_stack(void)
{
	measure_steady_state(run_nested_calls, test_cpu_profile.rsb_entries);
	CHECK_EQUAL(events.rsb_misses, 0);
	measure_steady_state(run_nested_calls, test_cpu_profile.rsb_entries + 3);
	CHECK_EQUAL(events.rsb_misses, 3 * NR_ROUNDS);
	CHECK_EQUAL(events.rsb_fallbacks, 0);

	/* The indirect predictor learns the targets of those three returns. */
	cpu_profile.rsb_fallback = true;
	measure_steady_state(run_nested_calls, test_cpu_profile.rsb_entries + 3);
	CHECK_EQUAL(events.rsb_fallbacks, 3 * NR_ROUNDS);
	CHECK_EQUAL(events.rsb_misses, 0);

	/* While the predictor is bypassed, BTB misses are extrapolated and must not be counted. */
	bpu_init(&bpu, &cpu_profile);
	bpu.is_bypassed = true;
	events = (struct events){};
	bpu_predict_return(&bpu, &events, 0x123456, 0x1000);
	CHECK_EQUAL(events.rsb_fallbacks, 1);
	CHECK_EQUAL(events.btb_misses, 0);
	bpu_free(&bpu);
	cpu_profile = test_cpu_profile;
}

static void run_jump_chain(unsigned int length)
{
	for (unsigned int i = 1; i <= length; i++)
		bpu_predict_direct(&bpu, &events, 0x10 * i, 0x10 * i + 0x10);
}

static void run_patched_jump(unsigned int branch)
{
	bpu_predict_direct(&bpu, &events, branch, 0x2000);
	bpu_predict_direct(&bpu, &events, branch, 0x3000);
}

static void run_not_taken_branch(unsigned int branch)
{
	bpu_predict_conditional(&bpu, &events, branch, 0x2000, false);
}

static void test_btb(void)
{
	unsigned int nr_entries = test_cpu_profile.btb_sets * test_cpu_profile.btb_ways;

	measure_steady_state(run_jump_chain, nr_entries / 8);
	CHECK_EQUAL(events.btb_misses, 0);
	measure_steady_state(run_jump_chain, nr_entries * 8);
	CHECK_EQUAL(events.btb_misses, events.btb_lookups);
	CHECK_EQUAL(events.redirects, nr_entries * 8 * NR_ROUNDS);

	measure_steady_state(run_patched_jump, 0x1000);
	CHECK_EQUAL(events.redirects, 2 * NR_ROUNDS);

	measure_steady_state(run_not_taken_branch, 0x1000);
	CHECK_EQUAL(events.cond_misses + events.btb_lookups + events.taken_branches, 0);
}

int main(void)
{
	cpu_profile = test_cpu_profile;
	test_path_history();
	test_partial_target_history();
	test_return_stack();
	test_btb();
}
