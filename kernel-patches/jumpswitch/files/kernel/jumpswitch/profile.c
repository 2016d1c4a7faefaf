// SPDX-License-Identifier: GPL-2.0-only
/* The profiles of the sites that have run, and operations on all of them. */
#include <linux/slab.h>

#include "internal.h"

/* In the order of their last change. A site that has not run is learning, but has no profile. */
LIST_HEAD(jumpswitch_profiles);

/* Have the next commit patch @profile's site to match its history. */
void jumpswitch_mark_changed(struct jumpswitch_profile *profile)
{
	list_move_tail(&profile->list, &jumpswitch_profiles);
	jumpswitch_queue_site(profile);
}

/* Pass each profile to @change, which returns whether it changed. Return how many did. */
unsigned int jumpswitch_change_profiles(bool (*change)(struct jumpswitch_profile *profile))
{
	struct jumpswitch_profile *profile, *next;
	unsigned int changed_count = 0;
	LIST_HEAD(changed);

	list_for_each_entry_safe(profile, next, &jumpswitch_profiles, list) {
		if (change(profile))
			list_move_tail(&profile->list, &changed);
	}

	list_for_each_entry_safe(profile, next, &changed, list) {
		jumpswitch_mark_changed(profile);
		changed_count++;
	}
	return changed_count;
}

/* Return NULL if the allocation fails. */
struct jumpswitch_profile *jumpswitch_get_or_create_profile(struct jumpswitch_site *site)
{
	struct jumpswitch_profile *profile = site->profile;

	if (profile)
		return profile;

	profile = kzalloc(sizeof(*profile), GFP_KERNEL | __GFP_NOWARN);
	if (!profile)
		return NULL;

	profile->site = site;
	profile->counter = -1;
	profile->relearned = jumpswitch_totals.epochs;
	INIT_LIST_HEAD(&profile->batch);
	INIT_LIST_HEAD(&profile->deferred);
	list_add_tail(&profile->list, &jumpswitch_profiles);
	site->profile = profile;
	return profile;
}

/* @site has made @calls calls to @target by its slow path. */
void jumpswitch_add_samples(struct jumpswitch_site *site, unsigned long target, u32 calls)
{
	enum jumpswitch_verdict verdict = jumpswitch_is_return(site) ?
		jumpswitch_check_return_sample(target) : jumpswitch_check_sample(target);
	struct jumpswitch_profile *profile;

	if (verdict == JUMPSWITCH_DISCARD)
		return;

	profile = jumpswitch_get_or_create_profile(site);
	if (!profile || profile->is_disabled)
		return;

	jumpswitch_totals.samples += calls;
	profile->samples += calls;
	if (verdict == JUMPSWITCH_REJECT && jumpswitch_is_computed_goto(site, target))
		profile->is_computed_goto = true;
	jumpswitch_history_add(&profile->history, verdict == JUMPSWITCH_ACCEPT ? target : 0, calls);
}

/* @site will never run again, and its samples have been drained. A commit must follow. */
void jumpswitch_release_site(struct jumpswitch_site *site)
{
	struct jumpswitch_profile *profile = site->profile;

	jumpswitch_release_stub(site);
	if (!profile)
		return;

	jumpswitch_totals.patched_sites -= profile->patched;
	jumpswitch_history_reset(&profile->history);
	list_del(&profile->deferred);
	list_del(&profile->list);
	kfree(profile);
}

/* A stale stub may branch to targets that are no longer in the history. */
static bool drop_dead_targets(struct jumpswitch_profile *profile)
{
	bool changed = jumpswitch_history_filter(&profile->history, jumpswitch_target_is_live);
	bool is_stub_stale = profile->missing_stub_size && profile->site->stub_size;

	profile->must_drop_stub = changed || is_stub_stale;
	return profile->must_drop_stub;
}

/*
 * When this returns, no enabled branch and no sample leads to text that is not
 * live. The disabled ones are gone once the commit is complete.
 */
void jumpswitch_sweep(void)
{
	if (jumpswitch_mode == JUMPSWITCH_MODE_OFF)
		return;

	jumpswitch_totals.sweeps++;
	jumpswitch_drain();
	if (jumpswitch_is_fault_injected(JUMPSWITCH_FAULT_SWEEP))
		return;

	jumpswitch_change_profiles(drop_dead_targets);
	jumpswitch_instances_collect();
	jumpswitch_chains_sweep();
	jumpswitch_commit();
}
