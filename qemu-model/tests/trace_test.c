// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"
#include "trace.h"

#define PC		0x400000
#define NR_DEFERRAL_ENTRIES	2	/* added by trace_defer_batch() */

static struct trace trace;

int main(void)
{
	struct core *core = core_create(&test_cpu_profile, NULL, NULL);
	struct events *user = &core->events[MODE_USER];
	struct block *loop = alloc_zeroed(1, block_get_alloc_size(2, 3));

	block_append_insn(loop, CODE_BYTES("\x90"));
	block_append_insn(loop, CODE_BYTES("\x75\xfd"));

	trace.in_region = true;
	trace.detail_level = DETAIL_PREDICTED;

	/*
	 * An interrupt follows one iteration, and a fault aborts another. Batches lose no
	 * events.
	 */
	trace_record_block(&trace, loop, PC);
	trace_replay(&trace, core);
	trace_clear(&trace);
	trace_record_interrupt(&trace, PC, CAUSE_INTERRUPT);
	trace_record_block(&trace, loop, PC);
	trace_record_interrupt(&trace, PC, CAUSE_FAULT);
	trace_record_block(&trace, loop, PC);
	trace_replay(&trace, core);
	trace_clear(&trace);
	CHECK_EQUAL(user->instructions, 2);
	CHECK_EQUAL(core->events[MODE_KERNEL].interrupts, 2);

	/* Only the end of a long trace remains, and the last iteration is not yet retired. */
	core_reset_events(core);
	for (int i = 0; i < TRACE_ENTRIES + 100; i++)
		trace_record_block(&trace, loop, PC);
	trace_defer_batch(&trace);
	trace_replay(&trace, core);
	trace_clear(&trace);
	CHECK_EQUAL(user->taken_branches, TRACE_ENTRIES - NR_DEFERRAL_ENTRIES - 1);

	/* With the predictors bypassed, the counts are still exact. */
	core_reset_events(core);
	trace.detail_level = DETAIL_COUNTED;
	for (int i = 0; i < 100; i++)
		trace_record_block(&trace, loop, PC);
	trace_replay(&trace, core);
	CHECK_EQUAL(user->instructions, 200);
	CHECK_EQUAL(user->cond_branches, 100);
	CHECK_EQUAL(user->taken_branches, 100);
	CHECK_EQUAL(user->btb_lookups, 100);

	/* A batch that is replayed in parts counts each block once. */
	trace_clear(&trace);
	core_reset_events(core);
	for (int i = 0; i < 100; i++) {
		trace_record_block(&trace, loop, PC);
		if (!(i % 7)) {
			trace_replay_pending(&trace, core);
			trace_mark_replayed(&trace);
		}
	}
	trace_replay(&trace, core);
	CHECK_EQUAL(user->instructions, 200);

	core_free(core);
	free(loop);
}
