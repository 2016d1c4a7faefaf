// SPDX-License-Identifier: GPL-2.0-only
#include <linux/log2.h>
#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "policy.h"

/* New targets are ranked against a full set. */
#define MAX_TARGETS	(2 * JUMPSWITCH_MAX_SLOTS)

/*
 * A retpoline costs about two mispredictions, and each bit of entropy in the
 * choice of target costs a tree about half of one.
 */
#define MAX_TREE_BITS	4

/* A call that comes once in an epoch does not justify a patch. */
#define MIN_TREE_SAMPLES	2
/* There are many more returns than indirect calls, and each stub takes arena space. */
#define MIN_RETURN_SAMPLES	8

#define for_each_target(t, history) \
	for (t = (history)->targets; t < (history)->targets + (history)->nr_targets; t++)

static struct jumpswitch_target *find_or_add(struct jumpswitch_history *history, unsigned long addr)
{
	struct jumpswitch_target *t;

	for_each_target(t, history) {
		if (t->addr == addr)
			return t;
	}
	if (history->nr_targets == MAX_TARGETS)
		return NULL;

	t = krealloc_array(history->targets, history->nr_targets + 1, sizeof(*t),
			   GFP_KERNEL | __GFP_NOWARN);
	if (!t)
		return NULL;

	history->targets = t;
	t += history->nr_targets++;
	*t = (struct jumpswitch_target){ .addr = addr };
	return t;
}

/* @target is 0 for calls to something that may not be promoted. */
void jumpswitch_history_add(struct jumpswitch_history *history, unsigned long target, u32 calls)
{
	struct jumpswitch_target *t = target ? find_or_add(history, target) : NULL;

	history->samples += calls;
	if (!t) {
		history->rejected += calls;
		return;
	}

	t->recent = min_t(u64, (u64)t->recent + calls, U32_MAX);
	t->is_referenced = true;
}

void jumpswitch_history_reset(struct jumpswitch_history *history)
{
	kfree(history->targets);
	*history = (struct jumpswitch_history){ .state = JUMPSWITCH_LEARNING };
}

static enum jumpswitch_state get_promoted_state(const struct jumpswitch_history *history)
{
	if (history->nr_promoted > 1)
		return JUMPSWITCH_OUTLINE;
	return history->nr_promoted ? JUMPSWITCH_STABLE : JUMPSWITCH_LEARNING;
}

bool jumpswitch_history_filter(struct jumpswitch_history *history, bool (*keep)(unsigned long))
{
	unsigned int i, kept = 0, demoted = 0;

	for (i = 0; i < history->nr_targets; i++) {
		if (keep(history->targets[i].addr))
			history->targets[kept++] = history->targets[i];
		else if (i < history->nr_promoted)
			demoted++;
	}
	history->nr_targets = kept;
	if (!demoted)
		return false;

	history->nr_promoted -= demoted;
	history->state = get_promoted_state(history);
	history->is_expiring = false;
	return true;
}

/* Profile the next epoch, and then drop the targets that have had no sample since last time. */
bool jumpswitch_history_start_expiry(struct jumpswitch_history *history)
{
	if (history->state == JUMPSWITCH_LEARNING)
		return false;

	history->state = JUMPSWITCH_PROFILING;
	history->is_expiring = true;
	return true;
}

static bool is_nonzero(unsigned long addr)
{
	return addr;
}

static void drop_unreferenced_targets(struct jumpswitch_history *history)
{
	struct jumpswitch_target *t;

	for_each_target(t, history) {
		if (!t->is_referenced)
			t->addr = 0;
		t->is_referenced = false;
	}
	jumpswitch_history_filter(history, is_nonzero);
	history->is_expiring = false;
}

static int compare_calls(const void *a, const void *b)
{
	const struct jumpswitch_target *x = a, *y = b;

	if (x->calls != y->calls)
		return x->calls > y->calls ? -1 : 1;
	return x->addr < y->addr ? -1 : 1;
}

/* Weigh the targets from @first on by this epoch's samples, and sort them all. */
static void rank_targets(struct jumpswitch_history *history, unsigned int first)
{
	unsigned int i;

	for (i = first; i < history->nr_targets; i++)
		history->targets[i].calls = history->targets[i].recent;
	sort(history->targets, history->nr_targets, sizeof(*history->targets), compare_calls, NULL);
}

static bool is_entropy_within_limit(const struct jumpswitch_history *history)
{
	const struct jumpswitch_target *t;
	u64 total = 0, bits = 0;

	for_each_target(t, history)
		total += t->calls;
	for_each_target(t, history) {
		if (t->calls)
			bits += (u64)t->calls * ilog2(div_u64(total, t->calls));
	}
	return bits <= MAX_TREE_BITS * total;
}

static bool has_rejects(const struct jumpswitch_history *history)
{
	return history->rejected >= JUMPSWITCH_MIN_EPOCH_CALLS;
}

/* Promote what fits. A site that falls back still keeps its hottest target. */
static void promote_targets(struct jumpswitch_history *history,
			    const struct jumpswitch_policy *policy)
{
	bool exceeds_slots = history->nr_targets > policy->slots &&
			     history->targets[policy->slots].calls;
	bool overflow = exceeds_slots || has_rejects(history);
	/* A return's call is in the CPU's branch history, so its tree is predictable. */
	bool is_tree_profitable = policy->is_return || is_entropy_within_limit(history);
	bool keep_hottest_only = policy->tree ? !is_tree_profitable : overflow;

	history->nr_promoted = min(history->nr_targets, keep_hottest_only ? 1 : policy->slots);
	history->state = overflow || keep_hottest_only ? JUMPSWITCH_FALLBACK :
							 get_promoted_state(history);
}

static bool has_new_targets(const struct jumpswitch_history *history)
{
	return history->state != JUMPSWITCH_FALLBACK &&
	       (history->nr_targets > history->nr_promoted || has_rejects(history));
}

static bool promote_new_targets(struct jumpswitch_history *history,
				const struct jumpswitch_policy *policy)
{
	if (!has_new_targets(history))
		return false;

	rank_targets(history, history->nr_promoted);
	promote_targets(history, policy);
	return true;
}

/* Every call of this epoch was recorded, so all weights can be taken anew. */
static void finish_profiling(struct jumpswitch_history *history,
			     const struct jumpswitch_policy *policy)
{
	unsigned long before = history->nr_promoted ? history->targets[0].addr : 0;
	bool busy = history->samples >= JUMPSWITCH_MIN_EPOCH_CALLS;
	u64 secondary_calls = history->samples;

	if (history->is_expiring)
		drop_unreferenced_targets(history);

	rank_targets(history, busy ? 0 : history->nr_promoted);
	promote_targets(history, policy);
	if (history->nr_promoted)
		secondary_calls -= history->targets[0].recent;

	/* After a false alarm, keep the level that raised it, so that it is not raised again. */
	if (history->nr_promoted && history->targets[0].addr != before)
		history->expected = secondary_calls;
	else
		history->expected = max(history->expected, secondary_calls);
}

static bool update_tree(struct jumpswitch_history *history, const struct jumpswitch_policy *policy,
			u64 secondary_calls)
{
	u64 min_samples = policy->is_return ? MIN_RETURN_SAMPLES : MIN_TREE_SAMPLES;
	bool repeated = history->samples >= max(min_samples, policy->throttle_calls);
	bool changed;

	if (history->state == JUMPSWITCH_PROFILING ||
	    (history->state == JUMPSWITCH_LEARNING && repeated && has_new_targets(history))) {
		finish_profiling(history, policy);
		return true;
	}

	changed = repeated && promote_new_targets(history, policy);
	if (policy->throttle_calls ||
	    !jumpswitch_exceeds_baseline(secondary_calls, history->expected))
		return changed;

	history->expected = secondary_calls;
	history->state = JUMPSWITCH_PROFILING;
	return true;
}

/* End an epoch. */
bool jumpswitch_history_update(struct jumpswitch_history *history,
			       const struct jumpswitch_policy *policy, u64 secondary_calls)
{
	bool changed = policy->tree ? update_tree(history, policy, secondary_calls) :
				      promote_new_targets(history, policy);
	struct jumpswitch_target *t;

	history->nr_targets = history->nr_promoted;
	history->samples = 0;
	history->rejected = 0;
	for_each_target(t, history)
		t->recent = 0;

	return changed;
}

#define MAX_DEBT	(JUMPSWITCH_BUDGET_BURST * JUMPSWITCH_BUDGET_PERIOD)

bool jumpswitch_budget_is_exhausted(const struct jumpswitch_budget *budget)
{
	return budget->debt + JUMPSWITCH_BUDGET_PERIOD > MAX_DEBT;
}

/* End an epoch. */
void jumpswitch_budget_update(struct jumpswitch_budget *budget, bool has_patched)
{
	if (has_patched)
		budget->debt = min_t(u32, budget->debt + JUMPSWITCH_BUDGET_PERIOD, MAX_DEBT);
	if (budget->debt)
		budget->debt--;
}
