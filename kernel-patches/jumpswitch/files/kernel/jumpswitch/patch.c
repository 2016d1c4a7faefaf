// SPDX-License-Identifier: GPL-2.0-only
/*
 * Change live code, in commits.
 *
 * A task can be interrupted or preempted between a compare and the call that it
 * guards, or within a stub. So a commit takes three steps:
 *
 * 1. Disable all code that will change, and point slow branches at their new
 *    stubs. Each of these is safe alone, and in any order.
 * 2. Let a grace period pass, with no lock held.
 * 3. Rewrite that code and enable it again. Free the old stubs.
 *
 * Further commits may take step 1 during a grace period. They share the next.
 */
#include <linux/completion.h>
#include <linux/cpu.h>
#include <linux/list_sort.h>
#include <linux/memory.h>
#include <linux/sched/cputime.h>

#include <asm/text-patching.h>

#include "internal.h"

#define COMMIT_TIMEOUT	(2 * HZ)

/* What step 3 has to do after one grace period. */
struct deferred_work {
	struct list_head sites;
	struct list_head edits;
	bool is_pending;
};

#define DEFINE_DEFERRED_WORK(name) \
	struct deferred_work name = { LIST_HEAD_INIT(name.sites), LIST_HEAD_INIT(name.edits) }

static DEFINE_DEFERRED_WORK(queued);	/* For the next grace period. */
static DEFINE_DEFERRED_WORK(waiting);	/* For the one in progress. */

/* The sites that step 1 has to patch. */
static LIST_HEAD(batch);

static void finish_commit(struct work_struct *work);
static DECLARE_WORK(finish_work, finish_commit);

void jumpswitch_queue_site(struct jumpswitch_profile *profile)
{
	lockdep_assert_held(&jumpswitch_mutex);

	if (list_empty(&profile->batch))
		list_add_tail(&profile->batch, &batch);
}

/* The caller has disabled the code. If @edit is already queued, it has been disabled since. */
void jumpswitch_queue_edit(struct jumpswitch_edit *edit)
{
	lockdep_assert_held(&jumpswitch_mutex);

	if (list_empty(&edit->list)) {
		list_add_tail(&edit->list, &queued.edits);
		queued.is_pending = true;
		jumpswitch_totals.patches++;
	}
}

static void lock_text(void)
{
	cpus_read_lock();
	mutex_lock(&text_mutex);
}

static void unlock_text(void)
{
	mutex_unlock(&text_mutex);
	cpus_read_unlock();
}

/* text_poke_queue() batches only ascending addresses. */
static int compare_addresses(void *priv, const struct list_head *a, const struct list_head *b)
{
	return list_entry(a, struct jumpswitch_profile, batch)->site->addr >
	       list_entry(b, struct jumpswitch_profile, batch)->site->addr;
}

static void update_patched_sites(struct jumpswitch_profile *profile)
{
	jumpswitch_totals.patched_sites -= profile->patched;
	profile->patched = jumpswitch_select_inline_target(profile) ||
			   (profile->history.nr_promoted && profile->site->stub_size);
	jumpswitch_totals.patched_sites += profile->patched;
}

static bool verify_site(const struct jumpswitch_profile *profile)
{
	return !profile->is_disabled && !jumpswitch_is_fault_injected(JUMPSWITCH_FAULT_VERIFY) &&
	       arch_jumpswitch_verify(profile->site);
}

/* A site that cannot be patched as usual must not keep a target, which might be freed. */
static void revert_site(struct jumpswitch_profile *profile)
{
	struct jumpswitch_site *site = profile->site;

	profile->is_disabled = true;
	jumpswitch_history_reset(&profile->history);
	list_del_init(&profile->batch);
	list_del_init(&profile->deferred);
	jumpswitch_release_stub(site);
	profile->missing_stub_size = 0;
	update_patched_sites(profile);

	lock_text();
	arch_jumpswitch_revert(site, jumpswitch_get_fallback(site));
	text_poke_finish();
	unlock_text();
}

static void build_stubs(void)
{
	struct jumpswitch_profile *profile, *next;

	list_for_each_entry_safe(profile, next, &batch, batch) {
		struct jumpswitch_site *site = profile->site;

		if (!verify_site(profile)) {
			revert_site(profile);
			continue;
		}

		profile->new_slow = jumpswitch_build_slow(profile);
		update_patched_sites(profile);
		if (profile->new_slow != site->slow ||
		    jumpswitch_select_inline_target(profile) != site->inline_target) {
			jumpswitch_totals.patches++;
			jumpswitch_totals.returns += jumpswitch_is_return(site);
		}
		cond_resched();
	}
}

static void patch_sites(void)
{
	struct jumpswitch_profile *profile, *next;
	LIST_HEAD(disabled);

	lock_text();
	list_for_each_entry(profile, &batch, batch) {
		if (profile->site->is_inline_enabled &&
		    profile->site->inline_target != jumpswitch_select_inline_target(profile)) {
			arch_jumpswitch_disable_inline(profile->site);
			list_add_tail(&profile->deferred, &disabled);
			queued.is_pending = true;
		}
	}
	list_for_each_entry(profile, &batch, batch) {
		if (profile->site->slow != profile->new_slow)
			arch_jumpswitch_set_slow(profile->site, profile->new_slow);
	}
	text_poke_finish();

	list_for_each_entry(profile, &disabled, deferred)
		arch_jumpswitch_finish_disable_inline(profile->site);
	list_splice_tail(&disabled, &queued.sites);

	/* A site without an inline target has been disabled for a grace period already. */
	list_for_each_entry_safe(profile, next, &batch, batch) {
		unsigned long target = jumpswitch_select_inline_target(profile);

		if (target && !profile->site->inline_target)
			arch_jumpswitch_set_inline_target(profile->site, target);
		list_del_init(&profile->batch);
	}
	text_poke_finish();
	unlock_text();
}

static void start_next_grace_period(void)
{
	queued.is_pending |= jumpswitch_arena_has_retired_stubs();
	if (waiting.is_pending || !queued.is_pending)
		return;

	list_splice_init(&queued.sites, &waiting.sites);
	list_splice_init(&queued.edits, &waiting.edits);
	jumpswitch_arena_start_grace_period();
	swap(queued.is_pending, waiting.is_pending);
	jumpswitch_totals.grace_periods++;
	jumpswitch_start_grace_period(&finish_work);
}

static void rewrite_disabled_code(void)
{
	struct jumpswitch_profile *profile, *next;
	struct jumpswitch_edit *edit;
	bool needs_sync = false;

	list_for_each_entry_safe(profile, next, &waiting.sites, deferred) {
		if (!verify_site(profile))
			revert_site(profile);
	}

	lock_text();
	list_for_each_entry_safe(profile, next, &waiting.sites, deferred) {
		arch_jumpswitch_set_inline_target(profile->site,
						  jumpswitch_select_inline_target(profile));
		list_del_init(&profile->deferred);
	}
	text_poke_finish();

	list_for_each_entry(edit, &waiting.edits, list) {
		if (edit->write) {
			edit->write(edit);
			needs_sync = true;
		}
	}
	if (needs_sync)
		text_poke_sync();
	unlock_text();
}

static void finish_commit(struct work_struct *work)
{
	u64 start = task_sched_runtime(current);
	struct jumpswitch_edit *edit;

	mutex_lock(&jumpswitch_mutex);

	rewrite_disabled_code();

	/* A sample identifies its site by the address of its stub, which will be reused. */
	jumpswitch_drain();
	jumpswitch_arena_finish_grace_period();

	while (!list_empty(&waiting.edits)) {
		edit = list_first_entry(&waiting.edits, typeof(*edit), list);
		list_del_init(&edit->list);
		edit->finish(edit);
	}

	waiting.is_pending = false;
	start_next_grace_period();
	jumpswitch_totals.worker_ns += task_sched_runtime(current) - start;

	mutex_unlock(&jumpswitch_mutex);
}

/* Take step 1 for all that is queued. The other steps follow asynchronously. */
void jumpswitch_commit(void)
{
	lockdep_assert_held(&jumpswitch_mutex);

	if (!list_empty(&batch)) {
		list_sort(NULL, &batch, compare_addresses);
		build_stubs();
		patch_sites();
	}
	start_next_grace_period();
}

bool jumpswitch_is_commit_pending(void)
{
	return waiting.is_pending;
}

/* Call @edit->finish() once all commits so far are complete, which may be now. */
void jumpswitch_call_after_commit(struct jumpswitch_edit *edit)
{
	lockdep_assert_held(&jumpswitch_mutex);

	if (waiting.is_pending)
		list_add_tail(&edit->list, queued.is_pending ? &queued.edits : &waiting.edits);
	else
		edit->finish(edit);
}

struct commit_waiter {
	struct jumpswitch_edit edit;
	struct completion completion;
};

static void wake_waiter(struct jumpswitch_edit *edit)
{
	complete(&container_of(edit, struct commit_waiter, edit)->completion);
}

/* Wait until all commits so far are complete, or for COMMIT_TIMEOUT. Takes jumpswitch_mutex. */
void jumpswitch_wait_for_commit(void)
{
	struct commit_waiter waiter = {
		.edit		= { LIST_HEAD_INIT(waiter.edit.list), .finish = wake_waiter },
		.completion	= COMPLETION_INITIALIZER_ONSTACK(waiter.completion),
	};

	mutex_lock(&jumpswitch_mutex);
	jumpswitch_call_after_commit(&waiter.edit);
	mutex_unlock(&jumpswitch_mutex);

	wait_for_completion_timeout(&waiter.completion, COMMIT_TIMEOUT);

	mutex_lock(&jumpswitch_mutex);
	list_del(&waiter.edit.list);
	mutex_unlock(&jumpswitch_mutex);
}
