// SPDX-License-Identifier: GPL-2.0-only
/* Each test runs blocks of one or two instructions, and checks the stack of the last one. */
#include <stdio.h>

#include "assemble.h"
#include "core.h"

#define MAX_NODES	64
#define KERNEL		0xffffffff81000000
#define STACK_A		0xffffc90000003f00
#define STACK_B		0xffffc9000000bf00
#define USER_STACK	0x7ffc00001000

/* A block's name is a letter, and its address follows from it. Capitals are in the kernel. */
#define ADDRESS(name)	(((name) < 'a' ? KERNEL : 0) + 0x100ull * (name))
#define CALL_SIZE	5
#define SYSCALL_SIZE	2

#define CALL(name, slot)	run_block(ASSEMBLE_BLOCK("call .+0x1000"), ADDRESS(name), slot)
#define RETURN(name, slot)	run_block(ASSEMBLE_BLOCK("ret"), ADDRESS(name) + 0x80, slot)
#define RUN(text, pc)		run_block(ASSEMBLE_BLOCK(text), pc, 0)
#define RESUME(name)		RUN("jmp .+0x1000", ADDRESS(name) + CALL_SIZE)

static struct core *core;
static struct profile *profile;
static uint64_t addresses[BLOCK_MAX_ACCESSES];

static void begin_region(uint32_t max_nodes)
{
	if (core) {
		core_free(core);
		profile_free(profile);
	}
	core = core_create(&test_cpu_profile, &arena, NULL);
	core->profiler.stack.profile = profile = profile_create(max_nodes);
	core_begin_region(core);
	core_set_detail_level(core, DETAIL_TIMED);
}

/* Enter @block, whose only access is to @address. */
static void run_block(struct block *block, uint64_t pc, uint64_t address)
{
	block_set_code_address(block, pc);
	core_enter_block(core, block, pc, addresses);
	addresses[0] = address;
}

static char get_name(const struct call_node *node)
{
	return node->costs ? node->costs->block->code_address >> 8 : 0;
}

/* Return the names of node @index and its ancestors, outermost first. */
static const char *format_stack(uint32_t index)
{
	static char text[512];
	char *start = text + sizeof(text) - 1;

	for (; index >= NR_ROOTS; index = profile->tree.nodes[index].parent) {
		if (get_name(&profile->tree.nodes[index]))
			*--start = get_name(&profile->tree.nodes[index]);
	}
	if (index != ROOT_TASK)
		*--start = index == ROOT_INTERRUPT ? '!' : '?';
	return start;
}

/* Retire the current block, check its stack, and continue in the same function. */
#define CHECK_STACK(expected) do {							\
	RUN("jmp .+0x1000", core->pc + 0x20);						\
	if (strcmp(format_stack(core->profiler.stack.node), expected))			\
		errx(EXIT_FAILURE, "%s:%d: the stack is %s, expected %s", __func__,	\
		     __LINE__, format_stack(core->profiler.stack.node), expected);	\
} while (0)

static void test_retpoline_is_no_frame_of_its_target(void)
{
	begin_region(MAX_NODES);
	CALL('A', STACK_A);
	CALL('T', STACK_A - 8);
	RETURN('T', STACK_A - 8);
	RESUME('B');
	CHECK_STACK("AB");
	RETURN('B', STACK_A);
	RESUME('A');
	CHECK_STACK("A");
}

static void test_tasks_keep_their_stacks(void)
{
	uint32_t first_node;

	begin_region(MAX_NODES);
	CALL('A', STACK_A);
	CALL('S', STACK_A - 8);
	/* The other task has slept since before the region, in a call from B. */
	CALL('W', STACK_B - 16);
	RETURN('X', STACK_B - 16);
	RESUME('W');
	RETURN('W', STACK_B - 8);
	RESUME('S');
	CHECK_STACK("S");
	first_node = core->profiler.stack.node;
	RETURN('S', STACK_B);
	RESUME('B');
	CHECK_STACK("B");
	CHECK_EQUAL(strcmp(format_stack(first_node), "BS"), 0);

	CALL('B', STACK_B);
	CALL('S', STACK_B - 8);
	RETURN('W', STACK_A - 8);
	RESUME('S');
	CHECK_STACK("AS");
	CALL('S', STACK_A - 8);
	RETURN('W', STACK_B - 8);
	RESUME('S');
	CHECK_STACK("BS");
}

static void test_interrupt_has_a_root_and_fault_does_not(void)
{
	for (enum interrupt_cause cause = CAUSE_INTERRUPT; cause <= CAUSE_FAULT; cause++) {
		begin_region(MAX_NODES);
		CALL('a', USER_STACK);
		RUN("nop; nop", ADDRESS('b'));
		core_take_interrupt(core, ADDRESS('b') + 1 + (cause != CAUSE_FAULT), cause,
				    addresses);
		/* As error_entry() does, the callee moves its return address. */
		CALL('H', STACK_A);
		RETURN('E', STACK_A - 120);
		RESUME('H');
		CHECK_STACK(cause == CAUSE_FAULT ? "abH" : "!H");
		RUN("iretq", ADDRESS('H') + 0x40);
		RUN("jmp .+0x1000", ADDRESS('b') + 1 + (cause != CAUSE_FAULT));
		CHECK_STACK("ab");
	}
}

static void test_signal_handler_returns_to_the_system_call(void)
{
	begin_region(MAX_NODES);
	CALL('a', USER_STACK);
	RUN("syscall", ADDRESS('k'));
	RESUME('K');
	CHECK_STACK("akK");
	RUN("sysretq", ADDRESS('K') + 0x40);
	RESUME('h');
	CHECK_STACK("h");
	RUN("syscall", ADDRESS('r'));
	RUN("iretq", ADDRESS('K') + 0x50);
	RUN("jmp .+0x1000", ADDRESS('k') + SYSCALL_SIZE);
	CHECK_STACK("ak");
}

static void test_longjmp_leaves_no_frames(void)
{
	begin_region(MAX_NODES);
	for (int i = 0; i < 2; i++) {
		CALL('a', USER_STACK);
		CALL('b', USER_STACK - 8);
		RESUME('c');
		CHECK_STACK("abc");
	}
}

static void test_tree_stops_growing(void)
{
	uint64_t nr_insns = 0;

	begin_region(MAX_NODES);
	for (int depth = 0; depth < 1000; depth++)
		CALL(depth % 2 ? 'c' : 'a', USER_STACK - 8 * depth);
	RESUME('b');
	CHECK_STACK("acacacb");

	for (int depth = 1000; depth < 2000; depth++)
		CALL('a' + hash_mix(depth) % 26, USER_STACK - 8 * depth);
	RESUME('b');
	CHECK_STACK("?b");
	RUN("syscall", ADDRESS('k'));
	CALL('K', STACK_A);
	RESUME('L');
	CHECK_STACK("?KL");
	CHECK_COMPARE(profile->tree.nr_nodes, <, MAX_NODES + 40);
	for (uint32_t i = 0; i < profile->tree.nr_nodes; i++)
		nr_insns += profile->tree.nodes[i].nr_executions;
	CHECK_EQUAL(nr_insns,
		    core->events[MODE_USER].instructions + core->events[MODE_KERNEL].instructions);
}

/* Return the record of the instruction at @address, and store the sum of all cycles in @cycles. */
static struct profile_costs read_insn_costs(FILE *file, uint64_t address, double *cycles)
{
	struct profile_costs costs = {};
	struct insn_record record;

	rewind(file);
	for (*cycles = 0; fread(&record, sizeof(record), 1, file); *cycles += record.costs.cycles) {
		if (record.block_address + record.offset == address)
			costs = record.costs;
	}
	return costs;
}

static void test_costs_belong_to_their_instructions(enum detail_level detail_level)
{
	const int nr_iterations = 100, nr_block_insns = 5;
	FILE *node_file = tmpfile(), *insn_file = tmpfile();
	struct profile_costs load, fence, ret, target;
	double cycles;

	begin_region(MAX_NODES);
	core_set_detail_level(core, detail_level);
	for (int i = 0; i < nr_iterations; i++) {
		run_block(ASSEMBLE_BLOCK("nop; mov (%%rax),%%eax; nop; lfence; jmp .+0x1000"),
			  ADDRESS('a'), 0x10000000 + 0x10000ull * i);
		RETURN('b', USER_STACK);
	}
	RESUME('c');
	core_update_estimates(core);
	call_tree_write(&profile->tree, node_file, insn_file);

	target = read_insn_costs(insn_file, ADDRESS('a'), &cycles);
	load = read_insn_costs(insn_file, ADDRESS('a') + 1, &cycles);
	fence = read_insn_costs(insn_file, ADDRESS('a') + 4, &cycles);
	ret = read_insn_costs(insn_file, ADDRESS('b') + 0x80, &cycles);
	CHECK_EQUAL(core->events[MODE_USER].instructions, nr_iterations * (nr_block_insns + 1));
	CHECK_EQUAL(load.instructions, nr_iterations);
	CHECK_EQUAL(load.events[PROFILED_dcache_misses], nr_iterations);
	CHECK_COMPARE(load.cycles, >=, nr_iterations * test_cpu_profile.page_walk_cycles);
	CHECK_COMPARE(fence.cycles, >=, nr_iterations * test_cpu_profile.fence_cycles);
	CHECK_EQUAL(ret.events[PROFILED_rsb_misses], nr_iterations);
	CHECK_COMPARE(ret.cycles, >=, nr_iterations * test_cpu_profile.return_mispredict_cycles);
	CHECK_COMPARE(target.cycles, <, nr_iterations * 5);
	/* The last return has paid for a block that never retired. */
	CHECK_COMPARE(llabs((long long)(cycles - estimate_cycles(&core->events[MODE_USER],
								&test_cpu_profile))), <, 30);
	fclose(node_file);
	fclose(insn_file);
}

int main(void)
{
	test_retpoline_is_no_frame_of_its_target();
	test_tasks_keep_their_stacks();
	test_interrupt_has_a_root_and_fault_does_not();
	test_signal_handler_returns_to_the_system_call();
	test_longjmp_leaves_no_frames();
	test_tree_stops_growing();
	test_costs_belong_to_their_instructions(DETAIL_TIMED);
	test_costs_belong_to_their_instructions(DETAIL_PREDICTED);
	core_free(core);
	profile_free(profile);
	arena_clear(&arena);
}
