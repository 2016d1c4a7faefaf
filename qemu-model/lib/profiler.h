/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Attribute one core's time and events to instructions, and to nodes of a call tree.
 *
 * An instruction is charged the time by which it advances retirement. The time in which a
 * branch keeps the pipeline empty is charged to that branch, and not to its target.
 */
#ifndef MODEL_PROFILER_H
#define MODEL_PROFILER_H

#include "call_stack.h"
#include "cycle_estimator.h"

struct profiler {
	struct call_stack stack;
	struct call_node *node;		/* of the block that is being retired */
	const struct cpu_profile *cpu_profile;
	uint64_t prepaid_ticks;		/* of the next timed block, charged to the last branch */
	bool has_entered_kernel;	/* the next block pays for a system call or an interrupt */
	bool has_barrier;		/* the next wrmsr pays for an IBPB */

	/* What has been charged so far, for each CPU mode. */
	struct charged_costs {
		uint64_t events[NR_PROFILED_EVENTS];
		double stall_ticks, fixed_cycles;
		double correction;	/* of the linear model, or 0 while blocks are timed */
	} charged[NR_MODES], *mode;
};

static inline void profiler_add_ticks(struct profiler *profiler, unsigned int insn_index,
				      uint64_t ticks)
{
	profiler->node->ticks += ticks;
	profiler->node->costs->insn_ticks[insn_index] += ticks;
}

/* Charge an instruction with the misses since the last call and, if untimed, with their time. */
static inline void profiler_charge_misses(struct profiler *profiler, const struct events *events,
					  unsigned int insn_index)
{
	struct charged_costs *charged = profiler->mode;
	struct call_node *node = profiler->node;
	uint64_t *insn_events = node->costs->insn_events[insn_index].events;

#define CHARGE_EVENT(name)								\
	if (events->name != charged->events[PROFILED_##name]) {				\
		uint64_t count = events->name - charged->events[PROFILED_##name];	\
											\
		charged->events[PROFILED_##name] = events->name;			\
		node->events[PROFILED_##name] += count;					\
		insn_events[PROFILED_##name] += count;					\
	}
	FOR_EACH_PROFILED_EVENT(CHARGE_EVENT)
#undef CHARGE_EVENT
	if (charged->correction) {
		double stall_ticks = estimate_stall_ticks(events, profiler->cpu_profile);
		double ticks = charged->correction * (stall_ticks - charged->stall_ticks);

		profiler_add_ticks(profiler, insn_index, ticks + 0.5);
		charged->stall_ticks = stall_ticks;
	}
}

/* Charge an instruction with the fixed costs of the events since the last call. */
static inline void profiler_charge_fixed_costs(struct profiler *profiler,
					       const struct events *events, unsigned int insn_index)
{
	double cycles = estimate_fixed_cycles(events, profiler->cpu_profile);

	profiler_add_ticks(profiler, insn_index,
			   (cycles - profiler->mode->fixed_cycles) * TICKS_PER_CYCLE + 0.5);
	profiler->mode->fixed_cycles = cycles;
}

/* Start to retire @block, whose @events are those of @mode. */
static inline void profiler_begin_block(struct profiler *profiler, const struct block *block,
					enum cpu_mode mode, const struct events *events)
{
	profiler->node = call_stack_enter_block(&profiler->stack, block);
	profiler->mode = &profiler->charged[mode];
	if (profiler->has_entered_kernel)
		profiler_charge_fixed_costs(profiler, events, 0);
	profiler->has_entered_kernel = false;
}

/* Count an execution of the first @nr_insns instructions, which ends in a branch if @is_taken. */
static inline void profiler_count_insns(struct profiler *profiler, const struct block *block,
					unsigned int nr_insns, bool is_taken)
{
	struct call_node *node = profiler->node;

	if (nr_insns == block->nr_insns) {
		node->nr_executions++;
	} else {
		node->nr_partial_insns += nr_insns;
		for (unsigned int i = 0; i < nr_insns; i++)
			node->costs->insn_events[i].nr_partial_executions++;
	}
	if (profiler->mode->correction) {
		double ticks = estimate_base_ticks(nr_insns, is_taken, profiler->cpu_profile);

		node->uniform_ticks += profiler->mode->correction * ticks;
	}
}

/* Record the @ticks of a timed block, which the pipeline has added to its insn_ticks. */
static inline void profiler_record_time(struct profiler *profiler, uint64_t ticks)
{
	profiler->node->ticks += ticks;
	profiler_add_ticks(profiler, 0, -profiler->prepaid_ticks);
	profiler->prepaid_ticks = 0;
}

/* Charge the branch at @insn_index with the first @ticks of the next timed block. */
static inline void profiler_charge_stall(struct profiler *profiler, unsigned int insn_index,
					 uint64_t ticks)
{
	profiler_add_ticks(profiler, insn_index, ticks);
	profiler->prepaid_ticks = ticks;
}

#endif
