/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The timing of a decoupled front end. The branch predictor runs ahead of fetch, and requests
 * the lines that the instruction cache lacks. So a miss stalls fetch for its full latency
 * only if the predictor has no lead, as after a misprediction.
 *
 * Fetch reads the uop cache until that misses, and the legacy decoders from then until the
 * next taken branch. All times are in ticks.
 */
#ifndef MODEL_FRONT_END_H
#define MODEL_FRONT_END_H

#include "branch_predictor.h"
#include "uop_cache.h"
#include "uops.h"

/* The stage that hands uops to dispatch, in one group each cycle. */
struct decode_stage {
	uint64_t time;			/* of the last group */
	uint64_t block_time;		/* when the current block's first chunk was fetched */
	unsigned int group_size;
	unsigned int chunk_offset;	/* of the current block's first byte, minus 1 */
	/* The properties of the current source: the uop cache, or the legacy decoders. */
	struct decode_source {
		uint8_t kind;		/* an enum uop_source */
		uint8_t chunk_shift;	/* log2 of the aligned bytes that one cycle fetches */
		uint8_t width;
		uint8_t size_mask;	/* lacks COMPLEX_INSN if every decoder takes those */
	} source;
};

struct front_end {
	uint64_t prediction_time;	/* when the predictor reached the last chunk's line */
	uint64_t fill_time;		/* when the last missing line arrived */
	uint64_t fetch_time;		/* of the last chunk */
	struct decode_stage decode;
	struct decode_source uop_cache_source, legacy_source;
	unsigned int nr_predicted_branches, branch_width;	/* in one predictor cycle */
	bool follows_taken_branch;	/* the next block is a branch's target */

	/* Costs from the CPU profile. */
	uint32_t max_lead_ticks;	/* of a stage over the next one */
	uint32_t line_fill_ticks, slow_branch_ticks;
	uint32_t min_branch_ticks;	/* the fast BTB matters only if it can add to this */
	uint32_t branch_delays[NR_PREDICTION_RESULTS];

	struct uop_cache uop_cache;
	struct randomized_cache fast_btb;	/* the first-level BTB, which affects only timing */
};

/* What the iTLB and the caches add to the fetch of one block. */
struct fetch_delays {
	uint32_t tlb_ticks;
	uint32_t miss_ticks;	/* the latency of the slowest missing line */
	unsigned int nr_missing_lines;
};

void front_end_init(struct front_end *front_end, const struct cpu_profile *cpu_profile);
void front_end_free(struct front_end *front_end);

/* Start to fetch @size bytes at @pc. The last @branch_size of them are a branch. */
void front_end_fetch_code(struct front_end *front_end, uint64_t pc, unsigned int size,
			  unsigned int branch_size, struct fetch_delays delays);

/* Pass the block's next @uop through @decode, and return when it can be dispatched. */
static inline uint64_t front_end_decode_uop(struct decode_stage *decode, const struct uop *uop)
{
	struct decode_source source = decode->source;
	unsigned int chunk = (decode->chunk_offset + uop->insn_end_offset) >> source.chunk_shift;
	unsigned int size = uop->decode_sizes[source.kind] & source.size_mask;
	unsigned int group_size = decode->group_size + size;
	uint64_t time = max_ticks(decode->time + (group_size > source.width) * TICKS_PER_CYCLE,
				  decode->block_time + chunk * TICKS_PER_CYCLE);

	decode->group_size = decode->group_size * (time == decode->time) + (size & ~COMPLEX_INSN);
	return decode->time = time;
}

/*
 * Apply @prediction, for the branch that ends at @branch_end. The back end dispatched that
 * branch at @dispatch_time, and resolved it at @resolve_time.
 */
void front_end_follow_branch(struct front_end *front_end, uint64_t branch_end,
			     enum prediction_result prediction, uint64_t dispatch_time,
			     uint64_t resolve_time);

#endif
