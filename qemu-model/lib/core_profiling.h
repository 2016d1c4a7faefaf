/* SPDX-License-Identifier: GPL-2.0-only */
/* Pass a core's control transfers and changes of detail level to its profiler. */
#ifndef MODEL_CORE_PROFILING_H
#define MODEL_CORE_PROFILING_H

#include "core.h"

/* Record the current block, which ran to its end and continued at @next_pc, in the profile. */
static inline void profile_terminator(struct core *core, struct events *events, uint64_t next_pc,
				      enum prediction_result prediction, const uint64_t *addresses)
{
	struct profiler *profiler = &core->profiler;
	const struct block *block = core->block;
	uint64_t end = core->pc + block->size;
	unsigned int last_index = block->nr_insns - 1;

	profiler_count_insns(profiler, block, block->nr_insns,
			     insn_is_branch(block->exit) && next_pc != end);
	if (prediction >= PREDICTION_REDIRECT && core->detail_level == DETAIL_TIMED) {
		profiler_charge_stall(profiler, last_index,
				      pipeline_get_branch_stall(&core->pipeline));
	}
	if (block->exit == INSN_REP || block->exit > INSN_SYSCALL ||
	    (profiler->has_barrier && block_ends_in_wrmsr(block))) {
		profiler_charge_fixed_costs(profiler, events, last_index);
		profiler->has_barrier = false;
	}
	profiler->has_entered_kernel = block->exit == INSN_SYSCALL;
	call_stack_leave_block(&profiler->stack, block, end, next_pc, addresses,
			       core->pipeline.memory.address_space_tag);
}

static inline struct profiler *get_active_profiler(struct core *core)
{
	return core->in_region && core->profiler.stack.profile ? &core->profiler : NULL;
}

/* Call this after the interrupted block has retired. */
static inline void profile_interrupt(struct core *core, uint64_t resume_address,
				     enum interrupt_cause cause)
{
	struct profiler *profiler = &core->profiler;

	/* A rep instruction is otherwise charged for its iterations when it completes. */
	if (core->block && core->block->exit == INSN_REP) {
		profiler_charge_fixed_costs(profiler, &core->events[get_cpu_mode(core->pc)],
					    core->block->nr_insns - 1);
	}
	profiler->has_entered_kernel = true;
	call_stack_take_interrupt(&profiler->stack, resume_address, cause == CAUSE_FAULT,
				  core->pipeline.memory.address_space_tag);
}

static inline void profile_detail_level(struct core *core)
{
	for (enum cpu_mode mode = 0; mode < NR_MODES; mode++) {
		struct charged_costs *charged = &core->profiler.charged[mode];

		charged->stall_ticks = estimate_stall_ticks(&core->events[mode], core->cpu_profile);
		charged->correction = core->detail_level == DETAIL_TIMED ? 0 :
				      estimator_get_correction(&core->estimators[mode]);
	}
}

#endif
