/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One simulated core. Its input is the start address of each block. From that it derives
 * how much of the previous block was executed, and the target of that block's branch.
 */
#ifndef MODEL_CORE_H
#define MODEL_CORE_H

#include "champsim.h"
#include "cycle_estimator.h"
#include "layout_sampler.h"
#include "pipeline.h"
#include "profiler.h"
#include "site_table.h"
#include "site_tracker.h"

enum interrupt_cause { CAUSE_INTERRUPT, CAUSE_FAULT, CAUSE_IPI, NR_CAUSES };

struct core;

/* Called at a region mark, when the events include the mark and no later instruction. */
typedef void mark_callback_fn(const struct core *core, enum insn_kind mark);

struct core {
	struct block *block;		/* entered, and not yet retired */
	uint64_t pc;
	enum detail_level detail_level;
	struct events events[NR_MODES];
	struct instruction_cache icache;
	struct layout_sampler layout_sampler;
	struct branch_predictor bpu;
	struct site_tracker site_tracker;
	struct site_table sites;
	bool in_region;
	bool records_sites;
	bool records_edges;		/* also record direct branches and returns */
	bool in_ipi;			/* in an IPI handler, before its first TLB flush */
	bool may_fuse;			/* the last timed block ended in a fusible instruction */
	struct profiler profiler;	/* used in a region, if it has a profile */
	struct champsim_writer trace_writer;	/* used in a region, if it has a file */
	struct pipeline pipeline;
	struct cycle_estimator estimators[NR_MODES];
	const struct cpu_profile *cpu_profile;
	struct arena *arena;
	struct block *block_copy;
	struct access accesses_copy[BLOCK_MAX_ACCESSES];
	struct access_results access_results;
	mark_callback_fn *mark_callback;
};

/* Create a core, which allocates the uops of blocks in @arena. */
struct core *core_create(const struct cpu_profile *cpu_profile, struct arena *arena,
			 mark_callback_fn *mark_callback);
void core_free(struct core *core);

/* Set the detail level for subsequent blocks. Call core_update_estimates() first. */
void core_set_detail_level(struct core *core, enum detail_level detail_level);

/*
 * Retire the previous block, and enter @block at @pc. @block must stay valid until the
 * next block is entered. @addresses are those of the previous block's accesses. Unless
 * that block is timed they may be NULL, which bypasses the data cache.
 */
void core_enter_block(struct core *core, struct block *block, uint64_t pc,
		      const uint64_t *addresses);

/*
 * Retire the current block before an interrupt handler is entered. @resume_address is the
 * RIP in the interrupt frame. A fault, unlike an interrupt, may occur in the middle of a
 * block.
 */
void core_take_interrupt(struct core *core, uint64_t resume_address, enum interrupt_cause cause,
			 const uint64_t *addresses);

/* Empty the structures that hold fetch addresses. */
void core_clear_front_end(struct core *core);

/* Pass @block at @pc through those structures, without counting any event. @age blocks follow. */
void core_warm_up_front_end(struct core *core, struct block *block, uint64_t pc, unsigned int age);

/* Simulate an indirect branch prediction barrier (IBPB). */
void core_issue_ibpb(struct core *core);

/* Add the estimates to the events. Call it before reading them or changing the detail level. */
void core_update_estimates(struct core *core);

void core_reset_events(struct core *core);

/* Reset the events and the estimators: timing from outside a region does not apply to it. */
void core_begin_region(struct core *core);
void core_end_region(struct core *core);

/* Copy the current block into @core, so that the caller may free all blocks and the arena. */
void core_copy_current_block(struct core *core);

#endif
