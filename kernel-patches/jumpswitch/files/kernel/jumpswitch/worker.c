// SPDX-License-Identifier: GPL-2.0-only
/* The worker, which runs once an epoch. */
#include <linux/cpumask.h>
#include <linux/sched/cputime.h>

#include "internal.h"

#define RELEARN_SITES	16	/* At most so many in an epoch, */
#define RELEARN_EPOCHS	60	/* and each at most once in so many epochs. */
#define MANUAL_EPOCHS	5	/* How long learning lasts when it is not automatic. */

/*
 * A patch interrupts every CPU. Beyond the budget, it is made only for a site
 * that took this many retpolines for each CPU in one epoch.
 */
#define URGENT_CALLS_PER_CPU	4096

DEFINE_MUTEX(jumpswitch_mutex);
struct jumpswitch_totals jumpswitch_totals;
struct workqueue_struct *jumpswitch_wq __ro_after_init;

/* The epoch of the last request to relearn. Booting counts as one. */
static unsigned long relearn_epoch;

static struct jumpswitch_budget budget;

/* The policy of the current epoch, and whether that may make optional patches. */
static struct jumpswitch_policy policy;
static bool may_patch;

static void run_epoch(struct work_struct *work);
static DECLARE_DELAYED_WORK(epoch_work, run_epoch);

static void finish_epoch(struct jumpswitch_edit *edit);
static struct jumpswitch_edit epoch_end = {
	.list	= LIST_HEAD_INIT(epoch_end.list),
	.finish	= finish_epoch,
};

static bool should_learn_in(unsigned long epoch)
{
	return READ_ONCE(jumpswitch_automatic.value) || epoch - relearn_epoch < MANUAL_EPOCHS;
}

static void select_policy(void)
{
	policy = jumpswitch_get_policy();
	may_patch = true;
	if (!policy.tree)
		return;

	if (!jumpswitch_learning) {
		policy.throttle_calls = U64_MAX;
		may_patch = false;
	} else if (jumpswitch_budget_is_exhausted(&budget)) {
		policy.throttle_calls = URGENT_CALLS_PER_CPU * num_online_cpus();
		may_patch = false;
	} else if (!should_learn_in(jumpswitch_totals.epochs + 1)) {
		/* The next epoch records nothing, so it cannot profile. */
		policy.throttle_calls = 1;
	}
}

static bool apply_policy(struct jumpswitch_profile *profile)
{
	u64 secondary_calls = jumpswitch_take_secondary_calls(profile);

	policy.is_return = jumpswitch_is_return(profile->site);
	if (profile->is_computed_goto && !profile->is_disabled && may_patch) {
		profile->is_disabled = true;
		return true;
	}

	if (jumpswitch_history_update(&profile->history, &policy, secondary_calls))
		return true;

	/* A site without its stub records nothing, so only a timed retry can restore it. */
	return profile->missing_stub_size && jumpswitch_learning &&
	       (profile->should_retry || jumpswitch_totals.epochs % RELEARN_EPOCHS == 0);
}

static bool reset_profile(struct jumpswitch_profile *profile)
{
	bool patched = profile->history.state != JUMPSWITCH_LEARNING || profile->missing_stub_size;

	jumpswitch_history_reset(&profile->history);
	profile->relearned = jumpswitch_totals.epochs;
	return patched;
}

static bool is_unstable(const struct jumpswitch_profile *profile)
{
	return profile->history.state == JUMPSWITCH_OUTLINE ||
	       profile->history.state == JUMPSWITCH_FALLBACK;
}

/* The paper's policy: an unstable site may have outlived the workload that it learned from. */
static void relearn_unstable_sites(void)
{
	struct jumpswitch_profile *profile, *next;
	unsigned int remaining = RELEARN_SITES;

	list_for_each_entry_safe(profile, next, &jumpswitch_profiles, list) {
		if (!is_unstable(profile) ||
		    jumpswitch_totals.epochs - profile->relearned < RELEARN_EPOCHS)
			continue;

		reset_profile(profile);
		jumpswitch_mark_changed(profile);
		if (!--remaining)
			break;
	}
}

static bool start_expiry(struct jumpswitch_profile *profile)
{
	return jumpswitch_history_start_expiry(&profile->history);
}

static bool is_expiry_due(void)
{
	unsigned int period = READ_ONCE(jumpswitch_expiry_epochs);

	return period && (jumpswitch_totals.epochs + 1 - relearn_epoch) % period == 0;
}

static void update_sites(void)
{
	unsigned int changed_count = jumpswitch_change_profiles(apply_policy);
	bool automatic = READ_ONCE(jumpswitch_automatic.value);

	if (!policy.tree) {
		if (automatic && !changed_count)
			relearn_unstable_sites();
		return;
	}

	if (automatic && is_expiry_due())
		jumpswitch_change_profiles(start_expiry);
	if (may_patch)
		jumpswitch_evict_stubs();
}

/* Restart the timer, so that the next epoch is a whole one. */
void jumpswitch_reschedule(void)
{
	if (jumpswitch_wq)
		mod_delayed_work(jumpswitch_wq, &epoch_work,
				 msecs_to_jiffies(READ_ONCE(jumpswitch_epoch_ms)));
}

/* An epoch ends when its patches have taken effect. */
static void finish_epoch(struct jumpswitch_edit *edit)
{
	jumpswitch_totals.epochs++;
	WRITE_ONCE(jumpswitch_learning, should_learn_in(jumpswitch_totals.epochs));
	jumpswitch_reschedule();
}

static void run_epoch(struct work_struct *work)
{
	u64 patches, start = task_sched_runtime(current);

	mutex_lock(&jumpswitch_mutex);

	/* A write to a parameter can restart the timer before the last epoch has ended. */
	if (!list_empty(&epoch_end.list))
		goto unlock;

	patches = jumpswitch_totals.patches;
	select_policy();
	jumpswitch_drain();
	update_sites();
	jumpswitch_instances_update(may_patch);
	if (may_patch)
		jumpswitch_chains_update();
	jumpswitch_commit();

	jumpswitch_totals.patching_epochs += jumpswitch_totals.patches != patches;
	jumpswitch_budget_update(&budget, jumpswitch_totals.patches != patches);
	jumpswitch_call_after_commit(&epoch_end);
	jumpswitch_totals.worker_ns += task_sched_runtime(current) - start;
unlock:
	mutex_unlock(&jumpswitch_mutex);
}

/* Discard all that was learned. */
void jumpswitch_relearn(void)
{
	if (!jumpswitch_wq)
		return;

	mutex_lock(&jumpswitch_mutex);

	jumpswitch_drain();
	jumpswitch_change_profiles(reset_profile);
	jumpswitch_instances_relearn();
	jumpswitch_commit();

	budget = (struct jumpswitch_budget){};
	relearn_epoch = jumpswitch_totals.epochs;
	WRITE_ONCE(jumpswitch_learning, true);
	jumpswitch_reschedule();

	mutex_unlock(&jumpswitch_mutex);
	jumpswitch_wait_for_commit();
}

static int __init start_learning(void)
{
	if (jumpswitch_learn_init())
		return -ENOMEM;

	jumpswitch_grace_period_init();

	/* Text must not change while a hibernation image is written. */
	jumpswitch_wq = alloc_workqueue("jumpswitch", WQ_UNBOUND | WQ_FREEZABLE, 0);
	return jumpswitch_wq ? 0 : -ENOMEM;
}

static int __init jumpswitch_init(void)
{
	jumpswitch_select_mode();
	if (jumpswitch_mode != JUMPSWITCH_MODE_OFF && start_learning()) {
		pr_err("cannot allocate the sample tables or workqueue (-ENOMEM); disabled\n");
		jumpswitch_mode = JUMPSWITCH_MODE_OFF;
		jumpswitch_returns = false;
	}

	jumpswitch_select_defaults();
	jumpswitch_add_kernel_sites();
	jumpswitch_instances_init();
	jumpswitch_reschedule();
	return 0;
}
early_initcall(jumpswitch_init);
