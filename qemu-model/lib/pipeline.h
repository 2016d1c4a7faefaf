/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The timing of an out-of-order core, computed in one pass: a uop issues when it has been
 * dispatched and its sources are ready.
 *
 * So a misprediction has no fixed cost. It stalls fetch from the time that the branch is
 * resolved, while older uops continue. A branch whose target is computed late costs more,
 * and one that overlaps a long independent dependency chain may cost nothing.
 *
 * All times are in ticks.
 */
#ifndef MODEL_PIPELINE_H
#define MODEL_PIPELINE_H

#include "fill_buffer.h"
#include "front_end.h"
#include "memory.h"
#include "store_buffer.h"
#include "uop_queue.h"
#include "uops.h"

struct pipeline {
	struct front_end front_end;
	uint64_t dispatch_time, retire_time;
	uint64_t resolve_time;		/* when the last uop completed */
	int8_t stack_offset;		/* that the stack engine has not applied to RSP */
	uint64_t ready_times[NR_OPERANDS];
	uint64_t port_free_times[NR_PORTS];

	struct uop_queue rob, scheduler;

	/* Costs from the CPU profile. */
	uint32_t forward_ticks, slow_forward_ticks, blocked_load_ticks;
	uint32_t dispatch_ticks, load_ticks, microcode_ticks;
	uint32_t latencies[NR_UOP_LATENCIES];
	uint32_t port_intervals[NR_PORTS];

	struct memory memory;
	struct store_buffer store_buffer;
	struct fill_buffer fill_buffer;
	uint64_t fetch_pc, fixed_pc;	/* of the current block: see layout_sampler.h */
	uint64_t *insn_ticks;	/* unless NULL, each instruction adds its advance of retire_time */
};

void pipeline_init(struct pipeline *pipeline, const struct cpu_profile *cpu_profile);
void pipeline_free(struct pipeline *pipeline);

/* The addresses and the cache and TLB delays of a block's accesses, by access index. */
struct access_results {
	unsigned int nr_accesses;	/* any later access was not executed */
	const uint64_t *addresses;
	uint32_t delays[BLOCK_MAX_ACCESSES];
};

/* Dispatch the uop, if any, that the stack engine inserts for the start of a block. */
void pipeline_update_stack_engine(struct pipeline *pipeline, struct stack_usage stack);

/* Dispatch, execute and retire the first @nr_uops of @uops. */
void pipeline_execute_uops(struct pipeline *pipeline, struct events *events, const struct uop *uops,
			   unsigned int nr_uops, const struct access_results *results);

/* Execute @branch as if it had been decoded together with the last uop, and fused with it. */
void pipeline_execute_fused_branch(struct pipeline *pipeline, struct events *events,
				   const struct uop *branch, const struct access_results *results);

/*
 * Apply @prediction to the front end's timing. The last uop was the branch, which ends at
 * @branch_end.
 */
void pipeline_resolve_branch(struct pipeline *pipeline, uint64_t branch_end,
			     enum prediction_result prediction);

/* Return the time after the last retirement for which fetch waits for the last branch. */
static inline uint64_t pipeline_get_branch_stall(const struct pipeline *pipeline)
{
	return max_ticks(pipeline->front_end.fetch_time, pipeline->retire_time) -
	       pipeline->retire_time;
}

/* Block dispatch until all uops in flight have retired. */
void pipeline_drain(struct pipeline *pipeline);

#endif
