/* SPDX-License-Identifier: GPL-2.0-only */
/* What to do with a site's samples. Independent of code, locks and clocks. */
#ifndef _JUMPSWITCH_POLICY_H
#define _JUMPSWITCH_POLICY_H

#include <linux/types.h>

#define JUMPSWITCH_MAX_SLOTS	64

/* Fewer calls than this in an epoch are treated as noise. */
#define JUMPSWITCH_MIN_EPOCH_CALLS	64

/**
 * struct jumpswitch_policy - how sites are promoted
 * @slots:	the most targets that a site may hold
 * @tree:	search them as a tree and watch for changes, instead of trying
 *		them in turn and relearning by the clock
 * @throttle_calls: if not 0, a tree starts no profiling, and gets new targets
 *		only in an epoch with this many samples
 * @is_return:	the site is a return
 */
struct jumpswitch_policy {
	unsigned int slots;
	bool tree;
	u64 throttle_calls;
	bool is_return;
};

enum jumpswitch_state {
	JUMPSWITCH_LEARNING,	/* No target. Every call is recorded. */
	JUMPSWITCH_STABLE,	/* One target. Misses are recorded. */
	JUMPSWITCH_OUTLINE,	/* Several targets. Misses are recorded. */
	JUMPSWITCH_FALLBACK,	/* More than it can hold. Nothing is recorded. */
	JUMPSWITCH_PROFILING,	/* Keeps its targets, but every call is recorded. */
};

/**
 * struct jumpswitch_target - a function that a site has called
 * @addr:	its entry
 * @calls:	its weight: its calls in the last epoch in which all were recorded
 * @recent:	its samples in this epoch
 * @is_referenced: it has had a sample since the last check for expiry
 */
struct jumpswitch_target {
	unsigned long addr;
	u32 calls;
	u32 recent;
	bool is_referenced;
};

/**
 * struct jumpswitch_history - what is known of a site
 * @state:	what its code should do
 * @targets:	the promoted ones, hottest first, then those that are new in this epoch
 * @nr_targets:	how many there are in all
 * @nr_promoted: see @targets
 * @samples:	calls recorded in this epoch
 * @rejected:	those of them whose target is not in @targets
 * @expected:	the baseline of secondary calls, set when the targets were ranked
 * @is_expiring: unreferenced targets are dropped when the profiling ends
 *
 * A site's secondary calls are those of an epoch that do not go to its hottest
 * target.
 */
struct jumpswitch_history {
	enum jumpswitch_state state;
	struct jumpswitch_target *targets;
	unsigned int nr_targets;
	unsigned int nr_promoted;
	u64 samples;
	u64 rejected;
	u64 expected;
	bool is_expiring;
};

/* So many epochs in a row may patch, and after that one in so many. */
#define JUMPSWITCH_BUDGET_BURST		32
#define JUMPSWITCH_BUDGET_PERIOD	32

/**
 * struct jumpswitch_budget - a leaky bucket that limits the rate of patching
 * @debt: grows by JUMPSWITCH_BUDGET_PERIOD in an epoch that patches, and
 *	shrinks by one in every epoch
 */
struct jumpswitch_budget {
	unsigned int debt;
};

bool jumpswitch_budget_is_exhausted(const struct jumpswitch_budget *budget);
void jumpswitch_budget_update(struct jumpswitch_budget *budget, bool has_patched);

/* Whether so many more calls go the slow way that the workload must have changed. */
static inline bool jumpswitch_exceeds_baseline(u64 secondary_calls, u64 expected)
{
	return secondary_calls > 2 * expected + JUMPSWITCH_MIN_EPOCH_CALLS;
}

void jumpswitch_history_add(struct jumpswitch_history *history, unsigned long target, u32 calls);
void jumpswitch_history_reset(struct jumpswitch_history *history);

/* These return whether the site's code must change. */
bool jumpswitch_history_start_expiry(struct jumpswitch_history *history);
bool jumpswitch_history_filter(struct jumpswitch_history *history, bool (*keep)(unsigned long));
bool jumpswitch_history_update(struct jumpswitch_history *history,
			       const struct jumpswitch_policy *policy, u64 secondary_calls);

#endif /* _JUMPSWITCH_POLICY_H */
