// SPDX-License-Identifier: GPL-2.0-only
#include <sys/param.h>

#include "front_end.h"

#define FAST_BTB_WAYS	4

/* The capacity, in instructions, of the queue between two stages. */
#define QUEUE_ENTRIES	64

/* How far fetch can be ahead of the decoders, for the queue between them. */
#define DECODE_LEAD_TICKS	(4 * TICKS_PER_CYCLE)

/* From the uop cache to the legacy decoders. */
#define SWITCH_TICKS	TICKS_PER_CYCLE

/* Return @time, delayed so that its stage is not too far ahead of the next stage. */
static uint64_t apply_backpressure(const struct front_end *front_end, uint64_t time,
				   uint64_t next_stage_time)
{
	return max_ticks(time + front_end->max_lead_ticks, next_stage_time) -
	       front_end->max_lead_ticks;
}

void front_end_init(struct front_end *front_end, const struct cpu_profile *cpu_profile)
{
	struct cache fast_btb = cache_create_with_capacity(cpu_profile->fast_btb_entries,
							   FAST_BTB_WAYS);
	uint32_t taken_ticks = convert_to_ticks(cpu_profile->taken_branch_cycles);
	uint32_t override_ticks = convert_to_ticks(cpu_profile->override_cycles);
	const uint32_t *delays = front_end->branch_delays;

	*front_end = (struct front_end){
		.uop_cache_source = {
			.kind = SOURCE_UOP_CACHE,
			.chunk_shift = LINE_SHIFT,
			.width = MIN(cpu_profile->fetch_width, COMPLEX_INSN - 1),
			.size_mask = UINT8_MAX,
		},
		.legacy_source = {
			.kind = SOURCE_LEGACY_DECODERS,
			.chunk_shift = __builtin_ctz(cpu_profile->decode_bytes),
			.width = MIN(cpu_profile->decode_width, COMPLEX_INSN - 1),
			.size_mask = cpu_profile->one_complex_decoder ? UINT8_MAX :
									COMPLEX_INSN - 1,
		},
		.follows_taken_branch = true,
		.branch_width = cpu_profile->branch_ports,
		.max_lead_ticks = convert_to_ticks(QUEUE_ENTRIES * cpu_profile->instruction_cycles),
		.line_fill_ticks = convert_to_ticks(cpu_profile->icache_fill_cycles),
		.slow_branch_ticks = convert_to_ticks(cpu_profile->slow_branch_cycles),
		.branch_delays = {
			[PREDICTION_LATE_NOT_TAKEN] = override_ticks,
			[PREDICTION_LATE_TAKEN] = taken_ticks + override_ticks,
			[PREDICTION_CALL_OR_RETURN] = convert_to_ticks(cpu_profile->call_cycles),
			[PREDICTION_INDIRECT] = convert_to_ticks(cpu_profile->indirect_cycles),
			[PREDICTION_TAKEN] = taken_ticks,
			[PREDICTION_REDIRECT] = convert_to_ticks(cpu_profile->redirect_cycles),
			[PREDICTION_MISS] = convert_to_ticks(cpu_profile->mispredict_cycles),
			[PREDICTION_RETURN_MISS] =
				convert_to_ticks(cpu_profile->return_mispredict_cycles),
		},
		.uop_cache = uop_cache_create(cpu_profile),
		.fast_btb = randomized_cache_create(fast_btb, BTB_CHUNK_SHIFT),
	};
	front_end->min_branch_ticks = MIN(delays[PREDICTION_TAKEN],
					  MIN(delays[PREDICTION_CALL_OR_RETURN],
					      delays[PREDICTION_INDIRECT]));
}

void front_end_free(struct front_end *front_end)
{
	uop_cache_free(&front_end->uop_cache);
	randomized_cache_free(&front_end->fast_btb);
}

/* Delay fetch until the lines that the predictor requested have arrived. */
static void wait_for_lines(struct front_end *front_end, struct fetch_delays delays)
{
	uint64_t request_time = apply_backpressure(front_end, front_end->prediction_time,
						   front_end->fetch_time);
	uint64_t first_line_time = max_ticks(request_time + delays.miss_ticks,
					     front_end->fill_time + front_end->line_fill_ticks);

	front_end->fetch_time = max_ticks(front_end->fetch_time, first_line_time);
	front_end->fill_time = first_line_time +
			       (delays.nr_missing_lines - 1) * front_end->line_fill_ticks;
}

/* Select the source of a block, which the uop cache holds if @is_cached. */
static void select_source(struct front_end *front_end, bool is_cached)
{
	bool was_legacy = front_end->decode.source.kind == SOURCE_LEGACY_DECODERS;
	bool is_legacy = !is_cached || (was_legacy && !front_end->follows_taken_branch);

	if (is_legacy && !was_legacy) {
		uint64_t idle_time = front_end->decode.time +
				     front_end->follows_taken_branch * TICKS_PER_CYCLE;

		front_end->fetch_time = max_ticks(front_end->fetch_time, idle_time) + SWITCH_TICKS;
	}
	front_end->decode.source = is_legacy ? front_end->legacy_source :
					       front_end->uop_cache_source;
}

void front_end_fetch_code(struct front_end *front_end, uint64_t pc, unsigned int size,
			  unsigned int branch_size, struct fetch_delays delays)
{
	unsigned int nr_line_crossings = ((pc + size) >> LINE_SHIFT) - (pc >> LINE_SHIFT);
	struct decode_stage *decode = &front_end->decode;
	unsigned int chunk_shift, chunk_offset;

	select_source(front_end,
		      uop_cache_fetch_code(&front_end->uop_cache, pc, pc + size, branch_size));
	chunk_shift = decode->source.chunk_shift;
	chunk_offset = pc & ((1 << chunk_shift) - 1);
	front_end->fetch_time += !(chunk_offset | front_end->follows_taken_branch) *
				 TICKS_PER_CYCLE;
	front_end->follows_taken_branch = false;

	/* No line can be requested before its address has been translated. */
	if (delays.tlb_ticks) {
		front_end->fetch_time += delays.tlb_ticks;
		front_end->prediction_time = front_end->fetch_time;
	}
	if (delays.nr_missing_lines)
		wait_for_lines(front_end, delays);
	front_end->prediction_time += nr_line_crossings * TICKS_PER_CYCLE;
	front_end->nr_predicted_branches *= !nr_line_crossings;

	decode->block_time = front_end->fetch_time;
	decode->chunk_offset = chunk_offset - 1;
	front_end->fetch_time += ((chunk_offset + size - 1) >> chunk_shift) * TICKS_PER_CYCLE;
}

static bool is_missing_from_fast_btb(struct front_end *front_end, uint64_t branch_end)
{
	struct randomized_cache *btb = &front_end->fast_btb;

	return front_end->slow_branch_ticks > front_end->min_branch_ticks &&
	       randomized_cache_access_key(btb, cache_hash_index(&btb->cache, branch_end),
					   branch_end, true);
}

void front_end_follow_branch(struct front_end *front_end, uint64_t branch_end,
			     enum prediction_result prediction, uint64_t dispatch_time,
			     uint64_t resolve_time)
{
	uint64_t delay = front_end->branch_delays[prediction], fetch_time = front_end->fetch_time;
	struct decode_stage *decode = &front_end->decode;

	if (prediction == PREDICTION_NONE)
		return;
	if (front_end->nr_predicted_branches++ == front_end->branch_width) {
		front_end->prediction_time += TICKS_PER_CYCLE;
		front_end->nr_predicted_branches = 1;
	}

	switch (prediction) {
	case PREDICTION_NOT_TAKEN ... PREDICTION_LATE_NOT_TAKEN:
		front_end->prediction_time += delay;
		front_end->fetch_time = max_ticks(fetch_time, front_end->prediction_time);
		return;
	case PREDICTION_LATE_TAKEN ... PREDICTION_INDIRECT:
		if (is_missing_from_fast_btb(front_end, branch_end))
			delay = max_ticks(delay, front_end->slow_branch_ticks);
		front_end->prediction_time += delay;
		front_end->prediction_time =
			apply_backpressure(front_end, front_end->prediction_time, fetch_time);
		break;
	case PREDICTION_REDIRECT:
		front_end->prediction_time = decode->time + delay;
		break;
	default:
		front_end->prediction_time = resolve_time + delay;
	}
	decode->time = apply_backpressure(front_end, decode->time, dispatch_time);
	fetch_time = max_ticks(fetch_time + TICKS_PER_CYCLE, front_end->prediction_time);
	front_end->fetch_time = max_ticks(fetch_time + DECODE_LEAD_TICKS,
					  decode->time + TICKS_PER_CYCLE) - DECODE_LEAD_TICKS;
	decode->group_size = COMPLEX_INSN;	/* a taken branch ends its group */
	front_end->nr_predicted_branches = 0;
	front_end->follows_taken_branch = true;
}
