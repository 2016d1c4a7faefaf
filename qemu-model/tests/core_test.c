// SPDX-License-Identifier: GPL-2.0-only
/* Each test enters blocks at given addresses, in the order that an emulator would. */
#include "check.h"
#include "core.h"

#define USER_CODE	0x400000ull
#define SITE	0xffffffff81001000
#define STUB	0xffffffff81002000
#define THUNK	0xffffffff81003000
#define TARGET	0xffffffff81004000
#define HELPER	0xffffffff81005000
#define HANDLER	0xffffffff81006000

/* A retpoline's call skips one int3, and its ret follows a 4-byte mov. */
#define THUNK_MOV	6
#define THUNK_RET	(THUNK_MOV + 4)

#define NOP	"\x90"
#define LFENCE	"\x0f\xae\xe8"
#define MOV_RSP	"\x48\x89\x04\x24"
#define NOT_RSP	"\x48\xf7\x14\x24"
#define INVLPG	"\x0f\x01\x3f"
#define WRMSR	"\x0f\x30"
#define RET	"\xc3"
#define JMP_RAX	"\xff\xe0"
#define STOSQ	"\xf3\x48\xab"
#define IRET	"\x48\xcf"
/* A displacement matters only if it leads into the branch's own block. */
#define CALL	"\xe8\x01\x01\x01\x01"
#define JMP	"\xe9\x01\x01\x01\x01"
#define JE	"\x74\x10"

#define RUN_BLOCK(pc, ...)	run_block(pc, (const char *[]){ __VA_ARGS__, NULL })

static struct core *core;
static struct events *user, *kernel;
static struct block *block;
static uint64_t instructions_at_mark, nr_marks;

static void handle_mark(const struct core *marked_core, enum insn_kind mark)
{
	CHECK_EQUAL(marked_core == core, true);
	CHECK_EQUAL(mark, INSN_MARK_SAMPLE);
	instructions_at_mark = user->instructions;
	nr_marks++;
}

static void reset_core(void)
{
	if (core)
		core_free(core);
	core = core_create(&test_cpu_profile, NULL, handle_mark);
	core->records_sites = true;
	user = &core->events[MODE_USER];
	kernel = &core->events[MODE_KERNEL];
}

static void run_block(uint64_t pc, const char **insns)
{
	core_copy_current_block(core);
	free(block);
	block = alloc_zeroed(1, block_get_alloc_size(BLOCK_MAX_INSNS, BLOCK_MAX_SIZE));
	for (; *insns; insns++)
		block_append_insn(block, (const uint8_t *)*insns, strlen(*insns));
	block->in_stub = pc >= STUB && pc < THUNK;
	core_enter_block(core, block, pc, NULL);
}

static void check_site(uint64_t address, bool is_call, enum branch_mechanism via, uint64_t target)
{
	uint64_t count = 0, misses = 0;

	for (size_t i = 0; i < core->sites.capacity; i++) {
		const struct site *site = &core->sites.slots[i];

		if (site->address == address && site->is_call == is_call &&
		    site->via == via && site->target == target) {
			count += site->count;
			misses += site->misses;
		}
	}
	CHECK_EQUAL(count, 1);
	CHECK_EQUAL(misses, 1);
}

static void run_retpoline_call(uint64_t pc)
{
	RUN_BLOCK(pc, CALL);
	block->retpoline_ret_offset = THUNK_RET - THUNK_MOV;
}

static void run_retpoline(uint64_t pc)
{
	run_retpoline_call(pc);
	RUN_BLOCK(pc + THUNK_MOV, MOV_RSP, RET);
}

/* Take an interrupt, and run a handler of four instructions with one call and one return. */
static void run_interrupt_handler(uint64_t resume_address, enum interrupt_cause cause)
{
	core_take_interrupt(core, resume_address, cause, NULL);
	RUN_BLOCK(HANDLER, CALL);
	RUN_BLOCK(HELPER, RET);
	RUN_BLOCK(HANDLER + 5, NOP, IRET);
}

/* An interrupt before any block of a retpoline call does not change the call's counts or site. */
static void test_retpoline_call_with_interrupt(int interrupt_index)
{
	static const uint64_t block_addresses[] = {
		SITE, THUNK, THUNK + THUNK_MOV, THUNK + THUNK_RET, TARGET, SITE + 5,
	};
	static const char *const insns[] = { CALL, NULL, MOV_RSP, RET, RET, NOP };
	int nr_interrupts = interrupt_index >= 0;

	reset_core();
	for (int i = 0; i < (int)ARRAY_SIZE(block_addresses); i++) {
		if (i == interrupt_index)
			run_interrupt_handler(block_addresses[i], CAUSE_INTERRUPT);
		if (insns[i])
			RUN_BLOCK(block_addresses[i], insns[i]);
		else
			run_retpoline_call(block_addresses[i]);
	}
	CHECK_EQUAL(kernel->instructions, 5 + 4 * nr_interrupts);
	CHECK_EQUAL(kernel->branches, 4 + 2 * nr_interrupts);
	CHECK_EQUAL(kernel->retpolines, 1);
	CHECK_EQUAL(kernel->retpoline_calls, 1);
	CHECK_EQUAL(kernel->rsb_misses, 1);
	CHECK_EQUAL(kernel->indirect_branches, 0);
	check_site(SITE, true, VIA_RETPOLINE, TARGET);
}

static void test_tail_and_inline_retpolines(void)
{
	reset_core();
	RUN_BLOCK(SITE, NOP, JMP);
	run_retpoline(THUNK);
	RUN_BLOCK(TARGET, NOP);
	run_retpoline(TARGET + 1);
	RUN_BLOCK(HELPER, NOP);
	CHECK_EQUAL(kernel->retpolines, 2);
	CHECK_EQUAL(kernel->retpoline_calls, 0);
	check_site(SITE + 1, false, VIA_RETPOLINE, TARGET);
	check_site(TARGET + 1, false, VIA_RETPOLINE, HELPER);
}

static void test_retpoline_with_return_thunk(void)
{
	reset_core();
	RUN_BLOCK(SITE, CALL);
	run_retpoline_call(THUNK);
	RUN_BLOCK(THUNK + THUNK_MOV, MOV_RSP, JMP);
	RUN_BLOCK(HELPER, RET);
	/* The target returns through the same thunk. */
	RUN_BLOCK(TARGET, JMP);
	RUN_BLOCK(HELPER, RET);
	RUN_BLOCK(SITE + 5, NOP);
	CHECK_EQUAL(kernel->retpolines, 1);
	check_site(SITE, true, VIA_RETPOLINE, TARGET);
}

/* As a learning stub does: call a function that has its own retpoline call, then jump on. */
static void test_stub_call_preserves_site(void)
{
	reset_core();
	RUN_BLOCK(SITE, CALL);
	RUN_BLOCK(STUB, JE);
	RUN_BLOCK(STUB + 0x12, CALL);
	RUN_BLOCK(HELPER, CALL);
	run_retpoline(THUNK);
	RUN_BLOCK(TARGET + 0x100, RET);
	RUN_BLOCK(HELPER + 5, RET);
	RUN_BLOCK(STUB + 0x17, NOP, JMP);
	run_retpoline(THUNK);
	RUN_BLOCK(TARGET, NOP);
	CHECK_EQUAL(kernel->retpoline_calls, 2);
	check_site(SITE, true, VIA_RETPOLINE, TARGET);
	check_site(HELPER, true, VIA_RETPOLINE, TARGET + 0x100);
}

static void test_unprotected_indirect_branches(void)
{
	reset_core();
	RUN_BLOCK(USER_CODE, JMP_RAX);
	RUN_BLOCK(USER_CODE + 0x100, "\x0f\x05");
	RUN_BLOCK(SITE, CALL);
	RUN_BLOCK(STUB, JMP_RAX);
	RUN_BLOCK(TARGET, JMP_RAX);
	RUN_BLOCK(HELPER, "\x48\x0f\x07");
	RUN_BLOCK(USER_CODE + 0x102, NOP);
	CHECK_EQUAL(user->indirect_branches, 1);
	CHECK_EQUAL(kernel->indirect_branches, 2);
	CHECK_EQUAL(kernel->syscalls, 1);
	CHECK_EQUAL(kernel->sysrets, 1);
	CHECK_EQUAL(core->sites.nr_used, 2);
	check_site(SITE, true, VIA_INDIRECT, TARGET);
	check_site(TARGET, false, VIA_INDIRECT, HELPER);
}

static void test_rsb_stuffing(void)
{
	reset_core();
	RUN_BLOCK(SITE, CALL);
	for (int i = 0; i < 32; i++)
		RUN_BLOCK(HELPER + 6 * (i % 2), CALL);
	RUN_BLOCK(HELPER + 12, LFENCE, RET);
	RUN_BLOCK(SITE + 5, NOP);
	CHECK_EQUAL(kernel->rsb_misses, 1);
	CHECK_EQUAL(kernel->fences, 1);
	CHECK_EQUAL(kernel->retpolines, 0);
}

static void test_interrupted_branch(void)
{
	reset_core();
	RUN_BLOCK(USER_CODE, JE);
	run_interrupt_handler(USER_CODE + 2, CAUSE_INTERRUPT);
	RUN_BLOCK(USER_CODE + 2, JE);
	run_interrupt_handler(USER_CODE + 0x14, CAUSE_INTERRUPT);
	CHECK_EQUAL(user->cond_branches, 2);
	CHECK_EQUAL(user->taken_branches, 1);
	CHECK_EQUAL(kernel->interrupts, 2);
}

static void test_faults_retire_partial_blocks(void)
{
	/* Fault at the block's start, in its middle, and on the push of its call. */
	reset_core();
	RUN_BLOCK(USER_CODE, NOP, LFENCE, NOP, CALL);
	run_interrupt_handler(USER_CODE, CAUSE_FAULT);
	RUN_BLOCK(USER_CODE, NOP, LFENCE, NOP, CALL);
	run_interrupt_handler(USER_CODE + 4, CAUSE_FAULT);
	RUN_BLOCK(USER_CODE + 4, NOP, CALL);
	run_interrupt_handler(USER_CODE + 5, CAUSE_FAULT);
	RUN_BLOCK(USER_CODE + 5, CALL);
	/* Fault on fetching the callee. */
	run_interrupt_handler(USER_CODE + 0x1000, CAUSE_FAULT);
	RUN_BLOCK(USER_CODE + 0x1000, RET);
	RUN_BLOCK(USER_CODE + 10, NOP);
	CHECK_EQUAL(user->instructions, 5);
	CHECK_EQUAL(user->fences, 1);
	CHECK_EQUAL(user->branches, 2);
	CHECK_EQUAL(user->rsb_misses, 0);
}

static void test_block_restarts(void)
{
	/* The first instruction does I/O. QEMU executes it again alone, without a callback. */
	reset_core();
	RUN_BLOCK(SITE, CALL);
	RUN_BLOCK(TARGET, "\x89\x37", NOP, RET);
	RUN_BLOCK(TARGET + 2, NOP, RET);
	RUN_BLOCK(SITE + 5, NOP);
	CHECK_EQUAL(kernel->instructions, 4);
	CHECK_EQUAL(kernel->returns, 1);
	CHECK_EQUAL(kernel->rsb_misses, 0);

	/* The last instruction crosses a page: QEMU reports its first bytes, then drops it. */
	reset_core();
	RUN_BLOCK(USER_CODE + 0xffd, NOP, "\xff\x50");
	RUN_BLOCK(USER_CODE + 0xffe, "\xff\x50\x08");
	RUN_BLOCK(USER_CODE, NOP);
	CHECK_EQUAL(user->instructions, 2);
	CHECK_EQUAL(user->indirect_branches, 1);

	/* A loop within a block is not a restart. */
	reset_core();
	RUN_BLOCK(USER_CODE, NOP, NOP, "\x75\xfd");
	RUN_BLOCK(USER_CODE + 1, NOP, "\x75\xfd");
	RUN_BLOCK(USER_CODE + 1, NOP, "\x75\xfd");
	RUN_BLOCK(USER_CODE + 4, NOP);
	CHECK_EQUAL(user->instructions, 7);
	CHECK_EQUAL(user->taken_branches, 2);
}

/* The instruction starts once for each of three iterations, and once more with RCX at 0. */
static void test_rep_iterations(void)
{
	reset_core();
	RUN_BLOCK(USER_CODE, NOP, STOSQ);
	RUN_BLOCK(USER_CODE + 1, STOSQ);
	run_interrupt_handler(USER_CODE + 1, CAUSE_FAULT);
	RUN_BLOCK(USER_CODE + 1, STOSQ);
	run_interrupt_handler(USER_CODE + 1, CAUSE_INTERRUPT);
	RUN_BLOCK(USER_CODE + 1, STOSQ);
	RUN_BLOCK(USER_CODE + 1, STOSQ);
	RUN_BLOCK(USER_CODE + 4, NOP);
	CHECK_EQUAL(user->instructions, 2);
	CHECK_EQUAL(user->rep_strings, 1);
	CHECK_EQUAL(user->rep_bytes, 24);
	CHECK_EQUAL(user->branches, 0);
}

static void run_marked_block(void)
{
	RUN_BLOCK(USER_CODE, NOP);
	block_append_insn(block, CODE_BYTES("\x0f\x1f\x80\x02\0SJ"));
	block_append_insn(block, CODE_BYTES(NOP));
}

static void test_mark_callback(void)
{
	reset_core();
	run_marked_block();
	run_interrupt_handler(USER_CODE, CAUSE_FAULT);
	run_marked_block();
	RUN_BLOCK(USER_CODE + 9, NOP);
	CHECK_EQUAL(nr_marks, 1);
	CHECK_EQUAL(instructions_at_mark, 2);
}

/* Neither interrupts that never return nor repeated site entries grow the tables. */
static void test_memory_use_is_bounded(void)
{
	reset_core();
	for (int i = 0; i < 10000; i++) {
		RUN_BLOCK(SITE, JMP_RAX);
		core_take_interrupt(core, TARGET + i % 1000, CAUSE_INTERRUPT, NULL);
	}
	CHECK_EQUAL(core->site_tracker.nr_saved, MAX_SAVED_ORIGINS);
	CHECK_EQUAL(core->sites.nr_used, 1000);
}

static void run_safe_ret(void)
{
	RUN_BLOCK(HELPER, CALL);
	RUN_BLOCK(HELPER + 0x100, NOP, RET);
}

static void test_retpoline_with_safe_ret(void)
{
	reset_core();
	RUN_BLOCK(SITE, CALL);
	run_retpoline_call(THUNK);
	RUN_BLOCK(THUNK + THUNK_MOV, MOV_RSP, JMP);
	run_safe_ret();
	RUN_BLOCK(TARGET, JMP);
	run_safe_ret();
	RUN_BLOCK(SITE + 5, NOP);
	CHECK_EQUAL(kernel->retpolines, 1);
	check_site(SITE, true, VIA_RETPOLINE, TARGET);
}

static void test_fenced_retpoline(void)
{
	reset_core();
	RUN_BLOCK(SITE, CALL);
	run_retpoline_call(THUNK);
	RUN_BLOCK(THUNK + THUNK_MOV, MOV_RSP, JMP);
	RUN_BLOCK(HELPER, NOT_RSP, NOT_RSP, LFENCE, RET);
	RUN_BLOCK(TARGET, RET);
	RUN_BLOCK(SITE + 5, NOP);
	CHECK_EQUAL(kernel->retpolines, 1);
	check_site(SITE, true, VIA_RETPOLINE, TARGET);
}

static void test_edge_recording(bool records_edges)
{
	reset_core();
	core->records_edges = records_edges;
	RUN_BLOCK(USER_CODE, CALL);
	RUN_BLOCK(SITE, CALL);
	RUN_BLOCK(HELPER, JMP);
	RUN_BLOCK(TARGET, RET);
	RUN_BLOCK(SITE + 5, NOP);
	CHECK_EQUAL(core->sites.nr_used, records_edges ? 3 : 0);
}

static void test_tlb_shootdowns(void)
{
	static const enum interrupt_cause causes[] = { CAUSE_IPI, CAUSE_INTERRUPT };

	reset_core();
	for (unsigned int i = 0; i < ARRAY_SIZE(causes); i++) {
		core_take_interrupt(core, SITE, causes[i], NULL);
		RUN_BLOCK(HANDLER, INVLPG, INVLPG, IRET);
	}
	run_interrupt_handler(SITE, CAUSE_IPI);
	RUN_BLOCK(SITE, INVLPG, RET);
	RUN_BLOCK(TARGET, NOP);
	CHECK_EQUAL(kernel->ipis, 2);
	CHECK_EQUAL(kernel->invlpgs, 5);
	CHECK_EQUAL(kernel->shootdowns, 1);
}

static void test_ibpb(void)
{
	reset_core();
	for (int i = 0; i < 4; i++) {
		RUN_BLOCK(SITE, JMP_RAX);
		RUN_BLOCK(TARGET, JMP);
		if (i == 1)
			core_issue_ibpb(core);
	}
	CHECK_EQUAL(kernel->barriers, 1);
	CHECK_EQUAL(kernel->indirect_misses, 2);
	CHECK_EQUAL(kernel->redirects, 1);

	RUN_BLOCK(SITE, "\xb9\x49\x01\x01\x01", NOP, WRMSR);
	CHECK_EQUAL(block_ends_in_wrmsr(block), true);
	CHECK_EQUAL(block_get_msr(block, 7), 0x01010149);
	RUN_BLOCK(SITE, NOP, WRMSR);
	CHECK_EQUAL(block_get_msr(block, 7), 7);
	RUN_BLOCK(SITE, WRMSR, NOP);
	CHECK_EQUAL(block_ends_in_wrmsr(block), false);
}

int main(void)
{
	for (int index = -1; index < 6; index++)
		test_retpoline_call_with_interrupt(index);
	test_tail_and_inline_retpolines();
	test_retpoline_with_return_thunk();
	test_retpoline_with_safe_ret();
	test_fenced_retpoline();
	test_edge_recording(false);
	test_edge_recording(true);
	test_tlb_shootdowns();
	test_ibpb();
	test_stub_call_preserves_site();
	test_unprotected_indirect_branches();
	test_rsb_stuffing();
	test_interrupted_branch();
	test_faults_retire_partial_blocks();
	test_block_restarts();
	test_rep_iterations();
	test_mark_callback();
	test_memory_use_is_bounded();
}
