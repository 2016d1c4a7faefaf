// SPDX-License-Identifier: GPL-2.0-only
#include "branch_predictor.h"

void bpu_init(struct branch_predictor *bpu, const struct cpu_profile *cpu_profile)
{
	*bpu = (struct branch_predictor){
		.btb = btb_create(cpu_profile),
		.return_stack = return_stack_create(cpu_profile->rsb_entries),
		.has_rsb_fallback = cpu_profile->rsb_fallback,
		.direction_predictor = tage_create(cpu_profile->direction_entries,
						   cpu_profile->history_length),
		.path_has_all_branches = cpu_profile->history_of_all_branches,
	};
	indirect_predictor_init(&bpu->indirect_predictor, cpu_profile);
	/* Targets enter either the indirect predictor's own history or the path history. */
	if (!bpu->indirect_predictor.target_history_mask)
		bpu->path_target_mask = cpu_profile->history_target_mask;
}

void bpu_free(struct branch_predictor *bpu)
{
	btb_free(&bpu->btb);
	return_stack_free(&bpu->return_stack);
	tage_free(&bpu->direction_predictor);
	indirect_predictor_free(&bpu->indirect_predictor);
}

/* Some CPUs omit returns, and branches that have had only one outcome, from the path history. */
static void record_taken_branch(struct branch_predictor *bpu, struct events *events,
				uint64_t branch, uint64_t target, bool is_polymorphic)
{
	if (is_polymorphic || bpu->path_has_all_branches)
		path_history_append_branch(&bpu->path, branch, target & bpu->path_target_mask);
	events->taken_branches++;
}

static enum prediction_result count_bypassed_branch(struct events *events, bool is_taken)
{
	events->taken_branches += is_taken;
	events->btb_lookups += is_taken;
	return is_taken ? PREDICTION_TAKEN : PREDICTION_NOT_TAKEN;
}

/* Return whether the direction was predicted. A branch with no BTB @entry is assumed not taken. */
static bool predict_direction(struct branch_predictor *bpu, struct cache_entry *entry,
			      bool is_taken)
{
	if (!entry)
		return !is_taken;
	return tage_predict_outcome(&bpu->direction_predictor, &bpu->path, entry, 0, is_taken);
}

enum prediction_result bpu_predict_conditional(struct branch_predictor *bpu, struct events *events,
					       uint64_t branch, uint64_t target, bool is_taken)
{
	struct cache_entry *entry;
	bool is_mispredicted, is_late;

	events->branches++;
	events->cond_branches++;
	if (bpu->is_bypassed)
		return count_bypassed_branch(events, is_taken);

	entry = btb_find_entry(&bpu->btb, branch);
	is_late = entry && entry->value != is_taken;
	is_mispredicted = !predict_direction(bpu, entry, is_taken);
	events->cond_misses += is_mispredicted;
	if (!is_taken && !entry)
		return PREDICTION_NONE;
	if (!is_taken && is_mispredicted)
		return PREDICTION_MISS;
	if (!is_taken)
		return is_late ? PREDICTION_LATE_NOT_TAKEN : PREDICTION_NOT_TAKEN;

	events->btb_lookups++;
	if (!entry)
		btb_insert_entry(&bpu->btb, events, branch, is_taken);
	record_taken_branch(bpu, events, branch, target, entry && entry->is_polymorphic);
	if (is_mispredicted)
		return PREDICTION_MISS;
	return is_late ? PREDICTION_LATE_TAKEN : PREDICTION_TAKEN;
}

enum prediction_result bpu_predict_direct(struct branch_predictor *bpu, struct events *events,
					  uint64_t branch, uint64_t target)
{
	struct cache_entry *entry;

	events->branches++;
	if (bpu->is_bypassed)
		return count_bypassed_branch(events, true);

	entry = btb_find_entry(&bpu->btb, branch);
	events->btb_lookups++;
	record_taken_branch(bpu, events, branch, target, false);
	if (entry && entry->value == (uint32_t)target)
		return PREDICTION_TAKEN;

	if (entry)
		entry->value = target;	/* the branch was patched */
	else
		btb_insert_entry(&bpu->btb, events, branch, target);
	events->redirects++;
	return PREDICTION_REDIRECT;
}

/* Return whether @target was predicted. */
static bool predict_target(struct branch_predictor *bpu, struct events *events,
			   uint64_t branch, uint64_t target)
{
	return indirect_predictor_predict_target(&bpu->indirect_predictor, &bpu->btb, &bpu->path,
						 events, branch, target);
}

enum prediction_result bpu_predict_indirect(struct branch_predictor *bpu, struct events *events,
					    uint64_t branch, uint64_t target)
{
	struct btb *btb = &bpu->btb;
	bool is_mispredicted, is_polymorphic;

	events->branches++;
	events->indirect_branches++;
	if (bpu->is_bypassed)
		return count_bypassed_branch(events, true);

	is_mispredicted = !predict_target(bpu, events, branch, target);
	is_polymorphic = btb_find_entry(btb, btb_get_indirect_key(btb, branch))->is_polymorphic;
	events->indirect_misses += is_mispredicted;
	if (is_polymorphic)
		indirect_predictor_record_target(&bpu->indirect_predictor, target);
	record_taken_branch(bpu, events, branch, target, is_polymorphic);
	if (is_mispredicted)
		return PREDICTION_MISS;
	return is_polymorphic ? PREDICTION_INDIRECT : PREDICTION_TAKEN;
}

/* An empty return stack yields stale entries, unless the CPU falls back to indirect prediction. */
enum prediction_result bpu_predict_return(struct branch_predictor *bpu, struct events *events,
					  uint64_t branch, uint64_t target)
{
	bool is_mispredicted;

	if (bpu->has_rsb_fallback && return_stack_is_empty(&bpu->return_stack)) {
		uint64_t nr_btb_misses = events->btb_misses;

		is_mispredicted = !predict_target(bpu, events, branch, target);
		events->rsb_fallbacks++;
		/* The extrapolation from the timed batches includes these. */
		if (bpu->is_bypassed)
			events->btb_misses = nr_btb_misses;
	} else {
		is_mispredicted = return_stack_pop_address(&bpu->return_stack) != target;
	}
	events->branches++;
	events->returns++;
	events->rsb_misses += is_mispredicted;
	record_taken_branch(bpu, events, branch, target, false);
	return is_mispredicted ? PREDICTION_RETURN_MISS : PREDICTION_CALL_OR_RETURN;
}

void bpu_push_return_address(struct branch_predictor *bpu, uint64_t address)
{
	return_stack_push_address(&bpu->return_stack, address);
}

void bpu_flush_indirect_targets(struct branch_predictor *bpu)
{
	btb_flush_indirect_entries(&bpu->btb);
}
