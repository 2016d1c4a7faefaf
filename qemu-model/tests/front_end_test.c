// SPDX-License-Identifier: GPL-2.0-only
/* Each test runs a loop that fetch limits, and checks the cycles for each of its blocks. */
#include "assemble.h"
#include "core.h"

#define PC		0x400000
#define NR_ROUNDS	20
#define LINE_SIZE	64

#define NOP8		".byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0;"

static struct cpu_profile cpu_profile;
static struct events events;

/* Run @block at @nr_copies addresses, which start at @pc and are @stride bytes apart. */
static unsigned int time_copies(struct block *block, uint64_t pc, unsigned int nr_copies,
				unsigned int stride)
{
	struct core *core = core_create(&cpu_profile, &arena, NULL);
	static const uint64_t addresses[] = { 0x7000 };

	core_set_detail_level(core, DETAIL_TIMED);
	for (int round = -NR_ROUNDS; round < NR_ROUNDS; round++) {
		if (!round)
			core_reset_events(core);
		for (unsigned int i = 0; i < nr_copies; i++)
			core_enter_block(core, block, pc + i * stride, addresses);
	}
	events = core->events[MODE_USER];
	core_free(core);
	return (double)events.ticks / TICKS_PER_CYCLE / NR_ROUNDS / nr_copies + 0.5;
}

static void reset_cpu_profile(void)
{
	cpu_profile = test_cpu_profile;
	cpu_profile.btb_sets = 4096;
	cpu_profile.slow_branch_cycles = 1;
	cpu_profile.icache_miss_cycles = 14;
	cpu_profile.icache_fill_cycles = 5;
}

static void test_code_beyond_uop_cache_is_limited_by_decoders(void)
{
	struct block *line = ASSEMBLE_BLOCK(".rept 7;" NOP8 ".endr; jmp 9f");

	reset_cpu_profile();
	CHECK_EQUAL(time_copies(line, PC, 32, LINE_SIZE), 2);
	CHECK_EQUAL(time_copies(line, PC, 256, LINE_SIZE), LINE_SIZE / cpu_profile.decode_bytes);
	CHECK_EQUAL(events.icache_misses, 0);
}

static void test_complex_instructions_start_decode_groups(void)
{
	struct block *moves = ASSEMBLE_BLOCK("cmovne %%eax, %%ebx; cmovne %%eax, %%ecx;"
					     "cmovne %%eax, %%edx; cmovne %%eax, %%esi; jmp 9f");

	reset_cpu_profile();
	CHECK_EQUAL(time_copies(moves, PC, 400, LINE_SIZE), 2);
	cpu_profile.one_complex_decoder = true;
	CHECK_EQUAL(time_copies(moves, PC, 400, LINE_SIZE), 4);
	CHECK_EQUAL(time_copies(moves, PC, 16, LINE_SIZE), 1);
}

static void test_jcc_erratum_affects_branches_at_window_end(void)
{
	struct block *block = ASSEMBLE_BLOCK(".rept 3;" NOP8 ".endr; jmp 9f");

	reset_cpu_profile();
	CHECK_EQUAL(time_copies(block, PC + 7, 16, LINE_SIZE), 1);
	cpu_profile.jcc_erratum = true;
	CHECK_EQUAL(time_copies(block, PC + 5, 16, LINE_SIZE), 1);
	CHECK_EQUAL(time_copies(block, PC + 6, 16, LINE_SIZE), 2);	/* it touches the end */
	CHECK_EQUAL(time_copies(block, PC + 7, 16, LINE_SIZE), 3);	/* it crosses the end */
}

static void test_predictor_prefetches_only_past_known_branches(void)
{
	struct block *jump = ASSEMBLE_BLOCK("jmp 9f");

	reset_cpu_profile();
	CHECK_EQUAL(time_copies(jump, PC, 1024, 3 * LINE_SIZE), cpu_profile.icache_fill_cycles);
	CHECK_EQUAL(events.icache_misses, 1024 * NR_ROUNDS);

	cpu_profile.btb_sets = 1;
	CHECK_EQUAL(time_copies(jump, PC, 1024, 3 * LINE_SIZE),
		    cpu_profile.redirect_cycles + cpu_profile.icache_miss_cycles);
}

static void test_itlb_miss_stalls_fetch(void)
{
	struct block *jump = ASSEMBLE_BLOCK("jmp 9f");
	unsigned int stride = 4096 + LINE_SIZE;

	reset_cpu_profile();
	cpu_profile.itlb_restart_cycles = 10;
	CHECK_EQUAL(time_copies(jump, PC, 128, stride),
		    1 + cpu_profile.tlb_miss_cycles + cpu_profile.itlb_restart_cycles);
	cpu_profile.itlb_entries = 256;
	CHECK_EQUAL(time_copies(jump, PC, 128, stride), 1);
}

/* The BTB predicts that a loop of three iterations continues, so its exit is overridden. */
static unsigned int time_short_loop(void)
{
	struct block *branch = ASSEMBLE_BLOCK("jz 8b"), *jump = ASSEMBLE_BLOCK("jmp 8b");
	struct core *core = core_create(&cpu_profile, &arena, NULL);

	core_set_detail_level(core, DETAIL_TIMED);
	for (int round = -100 * NR_ROUNDS; round < NR_ROUNDS; round++) {
		if (!round)
			core_reset_events(core);
		for (int i = 0; i < 3; i++)
			core_enter_block(core, branch, PC, NULL);
		core_enter_block(core, jump, PC + branch->size, NULL);
	}
	events = core->events[MODE_USER];
	core_free(core);
	return events.ticks / TICKS_PER_CYCLE / NR_ROUNDS;
}

static void test_overridden_direction_delays_predictor(void)
{
	reset_cpu_profile();
	CHECK_EQUAL(time_short_loop(), 3);
	cpu_profile.override_cycles = 5;
	CHECK_EQUAL(time_short_loop(), 3 + 5);
	CHECK_EQUAL(events.cond_misses, 0);
}

int main(void)
{
	test_overridden_direction_delays_predictor();
	test_code_beyond_uop_cache_is_limited_by_decoders();
	test_complex_instructions_start_decode_groups();
	test_jcc_erratum_affects_branches_at_window_end();
	test_predictor_prefetches_only_past_known_branches();
	test_itlb_miss_stalls_fetch();
	arena_clear(&arena);
}
