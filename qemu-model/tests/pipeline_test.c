// SPDX-License-Identifier: GPL-2.0-only
/* Each test runs a loop of blocks, and checks the cycles per iteration. */
#include "assemble.h"
#include "core.h"
#include "kernel_layout.h"

#define PC	0x400000
#define NR_ITERATIONS	1000

static struct cpu_profile cpu_profile;

#define TIME_LOOP(text)	time_loop((struct block *[]){ ASSEMBLE_BLOCK(text "; jmp 8b") }, 1, true)

/* Run the loop. The blocks are 0x100 bytes apart, and the registers are constant. */
static void run_loop(struct core *core, struct block **blocks, unsigned int nr_blocks,
		     bool is_timed)
{
	static const uint64_t state[NR_REGISTERS] = { [REGISTER_RSP] = 0x7000 };
	static uint64_t addresses[BLOCK_MAX_ACCESSES];

	core_set_detail_level(core, is_timed ? DETAIL_TIMED : DETAIL_PREDICTED);
	for (unsigned int iteration = 0; iteration < NR_ITERATIONS; iteration++) {
		for (unsigned int i = 0; i < nr_blocks; i++) {
			core_enter_block(core, blocks[i], PC + 0x100 * i, addresses);
			address_capture(blocks[i], state, addresses);
		}
	}
	core_update_estimates(core);
}

static unsigned int time_loop(struct block **blocks, unsigned int nr_blocks, bool is_timed)
{
	struct core *core = core_create(&cpu_profile, &arena, NULL);
	double cycles;

	for (int i = 0; i < 20; i++)
		run_loop(core, blocks, nr_blocks, true);
	core_reset_events(core);
	run_loop(core, blocks, nr_blocks, is_timed);
	cycles = estimate_cycles(&core->events[MODE_USER], &cpu_profile);
	core_free(core);
	return cycles / NR_ITERATIONS + 0.5;
}

static void test_width_and_latencies(void)
{
	CHECK_EQUAL(TIME_LOOP(".rept 39; nop; .endr"), 10);
	CHECK_EQUAL(TIME_LOOP(".rept 10; add $1, %%rax; .endr"), 10);
	CHECK_EQUAL(TIME_LOOP(".rept 10; add $1, %%rax; add $1, %%rbx; mov %%rax, %%rcx; .endr"),
		    10);
	CHECK_EQUAL(TIME_LOOP("imul %%rax, %%rax; imul %%rax, %%rax"), 6);
	CHECK_EQUAL(TIME_LOOP("div %%rcx"), 30);
	CHECK_EQUAL(TIME_LOOP("div %%rcx; xor %%eax, %%eax; xor %%edx, %%edx"), 1);
	CHECK_EQUAL(TIME_LOOP("div %%rcx; mov %%bl, %%al; xor %%edx, %%edx"), 30);
	CHECK_EQUAL(TIME_LOOP("addsd %%xmm1, %%xmm0"), 5);
	CHECK_EQUAL(TIME_LOOP("mov (%%rax), %%rax"), 4);
	CHECK_EQUAL(TIME_LOOP("mov (%%rbx,%%rax), %%rax"), 5);
	CHECK_EQUAL(TIME_LOOP("rdtsc"), 26);
}

/* Return the cycles of a loop of @nr_blocks consecutive @blocks, times NR_ITERATIONS. */
static uint64_t time_consecutive_blocks(struct block **blocks, unsigned int nr_blocks)
{
	struct core *core = core_create(&cpu_profile, &arena, NULL);
	uint64_t ticks;

	core_set_detail_level(core, DETAIL_TIMED);
	for (unsigned int iteration = 0; iteration < NR_ITERATIONS; iteration++) {
		for (unsigned int i = 0, offset = 0; i < nr_blocks; offset += blocks[i++]->size)
			core_enter_block(core, blocks[i], PC + offset, NULL);
	}
	ticks = core->events[MODE_USER].ticks;
	core_free(core);
	return ticks / TICKS_PER_CYCLE;
}

static void test_block_boundary_does_not_prevent_fusion(void)
{
	struct block *rest = ASSEMBLE_BLOCK(".rept 20; nop; .endr; jmp 8b");
	struct block *whole[] = { ASSEMBLE_BLOCK("cmp %%rax, %%rbx; je 8b"), rest };
	struct block *split[] = {
		ASSEMBLE_BLOCK("cmp %%rax, %%rbx"), ASSEMBLE_BLOCK("je 8b"), rest,
	};

	CHECK_EQUAL(time_consecutive_blocks(split, 3), time_consecutive_blocks(whole, 2));
}

static void test_port_contention(void)
{
	CHECK_EQUAL(TIME_LOOP(".rept 20; mov (%%rbx), %%rax; .endr"), 10);
	CHECK_EQUAL(TIME_LOOP(".rept 20; mov %%rax, (%%rbx); .endr"), 20);
	CHECK_EQUAL(TIME_LOOP(".rept 10; mov %%rax, (%%rbx); mov 8(%%rbx), %%rcx;"
			      "mov 8(%%rbx), %%rdx; .endr"), 15);
}

/* A cycle fetches eight instructions, from one line. */
static void test_fetch_width(void)
{
	cpu_profile.instruction_cycles = 0;
	CHECK_EQUAL(TIME_LOOP(".rept 7; nop; .endr"), 1);
	CHECK_EQUAL(TIME_LOOP(".rept 8; nop; .endr"), 2);
	CHECK_EQUAL(TIME_LOOP(".rept 7; movabs $1 << 40, %%rax; .endr"), 2);
	cpu_profile = test_cpu_profile;
}

static void test_store_forwarding(void)
{
	CHECK_EQUAL(TIME_LOOP("addq $1, 8(%%rbx)"), 6 + 1);
	CHECK_EQUAL(TIME_LOOP("push %%rax; pop %%rax"), 6);
	CHECK_EQUAL(TIME_LOOP("mov %%rax, 16(%%rbx); mov 8(%%rbx), %%rax"), 1);
	CHECK_EQUAL(TIME_LOOP("movzbl (%%rbx), %%eax; mov %%al, (%%rbx)"), 9);
	CHECK_EQUAL(TIME_LOOP("mov (%%rbx), %%rax; mov %%al, (%%rbx)"), 24);
}

/* Nothing is dispatched while 60 additions wait for the divisions. */
static void test_full_scheduler_stalls_dispatch(void)
{
	CHECK_COMPARE(TIME_LOOP("xor %%eax, %%eax; xor %%edx, %%edx; div %%rcx; div %%rcx;"
				".rept 60; lea 1(%%rax), %%rsi; .endr"), >, 30 + 60 / 4);
	CHECK_COMPARE(TIME_LOOP("xor %%eax, %%eax; xor %%edx, %%edx; div %%rcx; div %%rcx;"
				".rept 60; lea 1(%%rbx), %%rsi; .endr"), <, 30);
}

/* The next iteration's division is independent, but must first enter the reorder buffer. */
static void test_full_reorder_buffer_stalls_dispatch(void)
{
	CHECK_EQUAL(TIME_LOOP("xor %%eax, %%eax; xor %%edx, %%edx; .rept 10; div %%rcx; .endr;"
			      ".rept 387; nop; .endr"),
		    300 + (400 - 192 - 10) / 4 + 1);
}

static void test_fence_drains_pipeline(void)
{
	CHECK_EQUAL(TIME_LOOP("xor %%eax, %%eax; xor %%edx, %%edx; div %%rcx; lfence"),
		    30 + 1 + 10);
}

/* The predictor handles two branches per cycle, counting only those that are in the BTB. */
static void test_predictor_bandwidth(void)
{
	struct pipeline pipeline;
	uint64_t start_time;

	pipeline_init(&pipeline, &cpu_profile);
	pipeline_resolve_branch(&pipeline, PC, PREDICTION_MISS);
	start_time = pipeline.front_end.fetch_time;
	for (int i = 0; i < 7; i++) {
		pipeline_resolve_branch(&pipeline, PC, PREDICTION_NONE);
		pipeline_resolve_branch(&pipeline, PC, PREDICTION_NOT_TAKEN);
	}
	pipeline_resolve_branch(&pipeline, PC, PREDICTION_INDIRECT);
	CHECK_EQUAL((pipeline.front_end.fetch_time - start_time) / TICKS_PER_CYCLE,
		    3 + cpu_profile.indirect_cycles);
	pipeline_free(&pipeline);
}

/* Return the cycles per iteration if @work jumps to a retpoline, whose target in RAX is @work. */
static unsigned int time_retpoline_loop(struct block *work, bool is_timed)
{
	return time_loop((struct block *[]){ work, ASSEMBLE_BLOCK("call 9f"),
					     ASSEMBLE_BLOCK("mov %%rax, (%%rsp); ret") },
			 3, is_timed);
}

static void test_retpoline_cost_depends_on_dependency_chain(void)
{
	struct block *independent_chain = ASSEMBLE_BLOCK(".rept 40; add $1, %%rbx; .endr; jmp 9f");
	struct block *target_chain = ASSEMBLE_BLOCK(
		"mov $1, %%eax; .rept 40; add $1, %%rax; .endr; jmp 9f");

	/* Two taken branches, store-to-load forwarding, and the return misprediction. */
	CHECK_EQUAL(time_retpoline_loop(ASSEMBLE_BLOCK("jmp 9f"), true), 2 + 6 + 20);
	CHECK_EQUAL(time_retpoline_loop(independent_chain, true), 40);
	CHECK_EQUAL(time_retpoline_loop(target_chain, true), 40 + 6 + 20);

	/* Untimed batches are extrapolated from the timed ones. */
	CHECK_EQUAL(time_retpoline_loop(independent_chain, false), 40);
	CHECK_EQUAL(time_retpoline_loop(target_chain, false), 40 + 6 + 20);
}

/* Return the cycles for each node of a list that misses L2. @block reads two of its words. */
static unsigned int time_list_traversal(struct block *block, uint64_t first_offset,
					uint64_t second_offset)
{
	struct core *core = core_create(&cpu_profile, &arena, NULL);
	double cycles;

	core_set_detail_level(core, DETAIL_TIMED);
	for (uint64_t node = DIRECT_MAP_START; node < DIRECT_MAP_START + NR_ITERATIONS * 192;
	     node += 192)
		core_enter_block(core, block, PC,
				 (uint64_t[]){ node + first_offset, node + second_offset });
	cycles = estimate_cycles(&core->events[MODE_USER], &cpu_profile);
	core_free(core);
	return cycles / NR_ITERATIONS + 0.5;
}

static void test_hit_waits_for_outstanding_miss(void)
{
	unsigned int miss_cycles = cpu_profile.load_cycles + cpu_profile.dcache_miss_cycles +
				   cpu_profile.l2_miss_cycles;
	struct block *load_first = ASSEMBLE_BLOCK("mov 8(%%rax), %%rbx;"
						  "mov (%%rax), %%rax; jmp 8b");
	struct block *store_first = ASSEMBLE_BLOCK("mov %%rbx, 8(%%rax);"
						   "mov (%%rax), %%rax; jmp 8b");

	CHECK_EQUAL(time_list_traversal(load_first, 8, 0), miss_cycles);
	CHECK_EQUAL(time_list_traversal(store_first, 8, 0), miss_cycles);
}

/* Return the events of @block if it continues at @next_pc. Each access uses a different page. */
static struct events run_block_once(struct block *block, uint64_t next_pc, bool is_fault)
{
	static const uint64_t addresses[] = { 0x10000, 0x20000, 0x30000 };
	struct core *core = core_create(&cpu_profile, &arena, NULL);
	struct events events;

	core_set_detail_level(core, DETAIL_TIMED);
	core_enter_block(core, block, PC, NULL);
	core_take_interrupt(core, next_pc, is_fault ? CAUSE_FAULT : CAUSE_INTERRUPT, addresses);
	events = core->events[MODE_USER];
	core_free(core);
	return events;
}

static void test_only_completed_accesses_count(void)
{
	struct block *pointer_chase = ASSEMBLE_BLOCK(".rept 3; mov (%%rax), %%rax; .endr; jmp 8b");
	struct block *string_copy = ASSEMBLE_BLOCK("mov (%%rax), %%rax; rep movsb");
	struct events two_loads = run_block_once(pointer_chase, PC + 6, true),
		      one_load = run_block_once(pointer_chase, PC + 3, true);

	CHECK_EQUAL(two_loads.dcache_misses, 2);
	CHECK_EQUAL((two_loads.ticks - one_load.ticks) / TICKS_PER_CYCLE,
		    cpu_profile.load_cycles + cpu_profile.dcache_miss_cycles +
			    cpu_profile.l2_miss_cycles + cpu_profile.tlb_miss_cycles +
			    cpu_profile.page_walk_cycles);
	/* One iteration completes, the iteration faults, or RCX is 0. */
	CHECK_EQUAL(run_block_once(string_copy, PC + 3, false).dcache_misses, 3);
	CHECK_EQUAL(run_block_once(string_copy, PC + 3, true).dcache_misses, 1);
	CHECK_EQUAL(run_block_once(string_copy, PC + 5, false).dcache_misses, 1);
}

int main(void)
{
	cpu_profile = test_cpu_profile;
	test_width_and_latencies();
	test_block_boundary_does_not_prevent_fusion();
	test_port_contention();
	test_fetch_width();
	test_store_forwarding();
	test_full_scheduler_stalls_dispatch();
	test_full_reorder_buffer_stalls_dispatch();
	test_fence_drains_pipeline();
	test_predictor_bandwidth();
	test_retpoline_cost_depends_on_dependency_chain();
	test_hit_waits_for_outstanding_miss();
	test_only_completed_accesses_count();
	arena_clear(&arena);
}
