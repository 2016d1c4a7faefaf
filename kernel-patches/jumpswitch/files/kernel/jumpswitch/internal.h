/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * JumpSwitches: indirect branches that learn their targets.
 *
 * sites.c finds the branches. Their slow paths lead to learn.c, which counts
 * pairs of site and target. Once an epoch, worker.c hands the pairs that
 * target.c accepts to policy.c, and patch.c rewrites the sites whose policy has
 * changed. chain.c, search.c and instance.c handle lists of callbacks and the
 * system-call table.
 *
 * jumpswitch_mutex guards all state that does not say otherwise. It nests
 * outside cpus_read_lock() and text_mutex, and is never held for a grace period.
 */
#ifndef _JUMPSWITCH_INTERNAL_H
#define _JUMPSWITCH_INTERNAL_H

#undef pr_fmt
#define pr_fmt(fmt) "jumpswitch: " fmt

#include <linux/jumpswitch_arch.h>
#include <linux/jumpswitch_instance.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "policy.h"

/* Each mode includes those before it, but tree mode omits what is unsafe on a shared host. */
enum jumpswitch_mode {
	JUMPSWITCH_MODE_OFF,
	JUMPSWITCH_MODE_INLINE,
	JUMPSWITCH_MODE_OUTLINE,
	JUMPSWITCH_MODE_REGISTRATION,
	JUMPSWITCH_MODE_SEARCH,
	JUMPSWITCH_MODE_TAILS,
	JUMPSWITCH_MODE_TREE,
};

/* What a self-test kernel can inject. */
enum jumpswitch_fault {
	JUMPSWITCH_FAULT_WAIT		= BIT(0),	/* Skip the grace period. */
	JUMPSWITCH_FAULT_SWEEP		= BIT(1),	/* Keep branches into freed text. */
	JUMPSWITCH_FAULT_MEMORY		= BIT(2),	/* Fail to allocate stubs and pages. */
	JUMPSWITCH_FAULT_VERIFY		= BIT(3),	/* Find unexpected bytes in each site. */
	JUMPSWITCH_FAULT_INSTANCE_RACE	= BIT(4),	/* Delay the creation of an instance. */
};

/* What to do with a sample. */
enum jumpswitch_verdict {
	JUMPSWITCH_ACCEPT,	/* Its target may be promoted. */
	JUMPSWITCH_REJECT,	/* Count it as a call that needs the retpoline. */
	JUMPSWITCH_DISCARD,	/* Ignore it. */
};

/**
 * struct jumpswitch_profile - the state of a site that has run, or that lacks its first stub
 * @site:	its code
 * @history:	its targets
 * @list:	jumpswitch_profiles
 * @batch:	the sites to patch, or empty
 * @deferred:	the sites whose inline call awaits a grace period, or empty
 * @patched:	its code holds a target
 * @is_computed_goto: it jumps within its own function
 * @is_disabled: it uses its retpoline permanently
 * @is_evicted:	the next commit releases its stub, and allocates no other
 * @must_drop_stub: the next commit releases its stub, even if no other fits
 * @should_retry: stubs have been evicted for it
 * @missing_stub_size: the size of its stub if that did not fit, or 0. It may then
 *		still have an earlier, stale stub
 * @relearned:	the epoch in which it last began to learn
 * @counter:	the index of its stub's counter of secondary calls, or -1
 * @counted:	that counter's sum at the end of the last epoch
 * @samples:	how many of its calls have ever been recorded
 * @new_slow:	where the current commit sends its slow branch
 */
struct jumpswitch_profile {
	struct jumpswitch_site *site;
	struct jumpswitch_history history;
	struct list_head list;
	struct list_head batch;
	struct list_head deferred;
	bool patched;
	bool is_computed_goto;
	bool is_disabled;
	bool is_evicted;
	bool must_drop_stub;
	bool should_retry;
	u16 missing_stub_size;
	unsigned long relearned;
	int counter;
	u32 counted;
	u64 samples;
	unsigned long new_slow;
};

struct jumpswitch_totals {
	unsigned long epochs;
	unsigned int sites;
	unsigned int patched_sites;	/* Those that hold a target now. */
	u64 samples;		/* Calls that the learner recorded. */
	u64 patches;		/* Sites, chains and trees that were rewritten. */
	u64 chains;		/* How many of those were chains, */
	u64 trees;		/* how many trees, */
	u64 returns;		/* and how many returns. */
	u64 failures;		/* Stubs and pages that could not be allocated. */
	u64 patching_epochs;	/* Epochs that made a patch. */
	u64 grace_periods;
	u64 sweeps;
	u64 evicted_stubs;
	u64 evicted_instances;
	u64 worker_ns;		/* CPU time. */
};

extern struct mutex jumpswitch_mutex;
extern struct jumpswitch_totals jumpswitch_totals;

/* A parameter whose default depends on the mode and the machine. */
struct jumpswitch_flag {
	bool value;
	bool is_explicit;
};

/* settings.c */
extern enum jumpswitch_mode jumpswitch_mode;
extern unsigned int jumpswitch_epoch_ms, jumpswitch_expiry_epochs;
extern struct jumpswitch_flag jumpswitch_automatic, jumpswitch_instances, jumpswitch_mask;
extern bool jumpswitch_returns;
void jumpswitch_select_mode(void);
void jumpswitch_select_defaults(void);
struct jumpswitch_policy jumpswitch_get_policy(void);
size_t jumpswitch_get_arena_limit(void);
bool jumpswitch_is_fault_injected(enum jumpswitch_fault fault);
void jumpswitch_inject_delay(enum jumpswitch_fault fault);

static inline bool jumpswitch_is_tree_mode(void)
{
	return jumpswitch_mode == JUMPSWITCH_MODE_TREE;
}

/* sites.c */
extern bool jumpswitch_early;
void jumpswitch_add_kernel_sites(void);
struct jumpswitch_site *jumpswitch_find_site(unsigned long return_addr);
void jumpswitch_walk_sites(void (*fn)(struct jumpswitch_site *site, void *arg), void *arg);

/* learn.c */
extern unsigned long jumpswitch_drain_count;
int jumpswitch_learn_init(void);
void jumpswitch_drain(void);

/* target.c */
bool jumpswitch_target_is_live(unsigned long addr);
bool jumpswitch_target_is_valid(unsigned long addr);
enum jumpswitch_verdict jumpswitch_check_sample(unsigned long target);
enum jumpswitch_verdict jumpswitch_check_return_sample(unsigned long target);
bool jumpswitch_is_computed_goto(const struct jumpswitch_site *site, unsigned long target);

/* jit.c */
bool jumpswitch_jit_is_live(unsigned long entry);
enum jumpswitch_verdict jumpswitch_jit_check_sample(unsigned long entry);
void jumpswitch_jit_pin(unsigned long entry);

/* profile.c */
extern struct list_head jumpswitch_profiles;
struct jumpswitch_profile *jumpswitch_get_or_create_profile(struct jumpswitch_site *site);
void jumpswitch_mark_changed(struct jumpswitch_profile *profile);
unsigned int jumpswitch_change_profiles(bool (*change)(struct jumpswitch_profile *profile));
void jumpswitch_add_samples(struct jumpswitch_site *site, unsigned long target, u32 calls);
void jumpswitch_release_site(struct jumpswitch_site *site);
void jumpswitch_sweep(void);

/* worker.c */
extern struct workqueue_struct *jumpswitch_wq;
void jumpswitch_relearn(void);
void jumpswitch_reschedule(void);

/* stub.c */
void jumpswitch_arm_site(struct jumpswitch_site *site);
unsigned long jumpswitch_get_fallback(const struct jumpswitch_site *site);
unsigned long jumpswitch_select_inline_target(const struct jumpswitch_profile *profile);
unsigned long jumpswitch_build_slow(struct jumpswitch_profile *profile);
void jumpswitch_release_stub(struct jumpswitch_site *site);
void jumpswitch_sort_by_key(struct jumpswitch_case *cases, unsigned int nr);
u64 jumpswitch_take_secondary_calls(struct jumpswitch_profile *profile);

/* evict.c */
void jumpswitch_evict_stubs(void);

/* patch.c */
void jumpswitch_queue_site(struct jumpswitch_profile *profile);
void jumpswitch_queue_edit(struct jumpswitch_edit *edit);
void jumpswitch_commit(void);
bool jumpswitch_is_commit_pending(void);
void jumpswitch_call_after_commit(struct jumpswitch_edit *edit);
void jumpswitch_wait_for_commit(void);

static inline void jumpswitch_init_edit(struct jumpswitch_edit *edit,
					void (*write)(struct jumpswitch_edit *edit),
					void (*finish)(struct jumpswitch_edit *edit))
{
	INIT_LIST_HEAD(&edit->list);
	edit->write = write;
	edit->finish = finish;
}

/* grace.c */
void jumpswitch_grace_period_init(void);
void jumpswitch_start_grace_period(struct work_struct *work);

/* arena.c */
unsigned long jumpswitch_arena_alloc(size_t size, struct jumpswitch_site *owner);
void jumpswitch_arena_write(unsigned long addr, const void *code, size_t size);
void jumpswitch_arena_retire(unsigned long addr, size_t size);
bool jumpswitch_arena_has_retired_stubs(void);
void jumpswitch_arena_start_grace_period(void);
void jumpswitch_arena_finish_grace_period(void);
struct jumpswitch_site *jumpswitch_arena_get_owner(unsigned long addr);
size_t jumpswitch_arena_get_used_size(void);

/* chain.c */
#define JUMPSWITCH_CHAIN_SIZE	(JUMPSWITCH_CHAIN_SLOTS * JUMPSWITCH_SLOT_SIZE)
void jumpswitch_chain_attach(struct jumpswitch_chain *chain);
void jumpswitch_chain_detach(struct jumpswitch_chain *chain);
void jumpswitch_chains_update(void);
void jumpswitch_chains_sweep(void);

/* instance.c */
#define JUMPSWITCH_SEARCH_OFFSET	ALIGN(JUMPSWITCH_CHAIN_SIZE, 64)
#define JUMPSWITCH_MAX_INSTANCES	256
void jumpswitch_instances_init(void);
void jumpswitch_instances_collect(void);
void jumpswitch_instances_update(bool may_patch);
void jumpswitch_instances_relearn(void);
unsigned int jumpswitch_instances_count(void);

/* pool.c */
int jumpswitch_pool_init(void);
void *jumpswitch_pool_alloc(void);
void jumpswitch_pool_free(void *alias);

/* search.c */
void jumpswitch_search_init(struct jumpswitch_search *search);
bool jumpswitch_search_set_sampling(struct jumpswitch_search *search, bool is_sampling);
bool jumpswitch_search_has_learned(const struct jumpswitch_search *search);
void jumpswitch_search_update(struct jumpswitch_search *search);
void jumpswitch_search_relearn(struct jumpswitch_search *search);

#endif /* _JUMPSWITCH_INTERNAL_H */
