// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life cycle of a process's instance. See linux/jumpswitch_instance.h.
 *
 * A new address space has none, so fork and exec do no work. A busy one requests
 * an instance from a system call, and the worker later adds the page. Exit does
 * no work either: the instance holds a reference to the mm, and the worker
 * detects when that is the last one.
 *
 * After a request has been denied, the worker counts each instance's system
 * calls for one epoch, and evicts the idle ones.
 */
#include <linux/cred.h>
#include <linux/hash.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "internal.h"

#define MAX_INSTANCES_PER_USER	(JUMPSWITCH_MAX_INSTANCES / 4)
#define USER_BUCKET_BITS	10

/* In tree mode, a process that is busy in fewer epochs causes no patching. */
#define MIN_BUSY_EPOCHS		2

static atomic_t instance_count;
/* Users whose IDs hash to the same bucket share a quota. */
static atomic_t user_instance_counts[BIT(USER_BUCKET_BITS)];
static bool has_denied_request;

/* Guards pending_instances, and the publication of an instance in its mm. */
static DEFINE_SPINLOCK(pending_lock);
static LIST_HEAD(pending_instances);
static LIST_HEAD(instances);

static bool charge_quota(unsigned int user_bucket)
{
	if (atomic_add_unless(&user_instance_counts[user_bucket], 1, MAX_INSTANCES_PER_USER)) {
		if (atomic_add_unless(&instance_count, 1, JUMPSWITCH_MAX_INSTANCES))
			return true;
		atomic_dec(&user_instance_counts[user_bucket]);
	}

	if (!READ_ONCE(has_denied_request))
		WRITE_ONCE(has_denied_request, true);
	return false;
}

static void uncharge_quota(unsigned int user_bucket)
{
	atomic_dec(&instance_count);
	atomic_dec(&user_instance_counts[user_bucket]);
}

/* Return false if another thread has published an instance for the mm first. */
static bool publish_instance(struct jumpswitch_instance *instance)
{
	struct mm_struct *mm = instance->mm;
	bool is_first;

	spin_lock(&pending_lock);
	is_first = !READ_ONCE(mm->context.jumpswitch);
	if (is_first) {
		mmgrab(mm);
		list_add(&instance->list, &pending_instances);
		/* Pairs with the address dependency in jumpswitch_current_instance(). */
		smp_store_release(&mm->context.jumpswitch, instance);
	}
	spin_unlock(&pending_lock);

	return is_first;
}

/* Return the instance of the current process, a new one if need be, or NULL. Does not sleep. */
struct jumpswitch_instance *jumpswitch_get_or_create_instance(void)
{
	unsigned int user_bucket = hash_32(__kuid_val(current_uid()), USER_BUCKET_BITS);
	struct jumpswitch_instance *instance = jumpswitch_current_instance();

	if (instance || !charge_quota(user_bucket))
		return instance;

	instance = kzalloc(sizeof(*instance), GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN);
	if (instance) {
		instance->mm = current->mm;
		instance->user_bucket = user_bucket;
		jumpswitch_search_init(&instance->search);
		jumpswitch_inject_delay(JUMPSWITCH_FAULT_INSTANCE_RACE);
		if (publish_instance(instance))
			return instance;
	}

	kfree(instance);
	uncharge_quota(user_bucket);
	return jumpswitch_current_instance();
}

/* Make the chains of all published instances visible to a sweep. */
void jumpswitch_instances_collect(void)
{
	struct jumpswitch_instance *instance;

	spin_lock(&pending_lock);
	list_for_each_entry(instance, &pending_instances, list)
		jumpswitch_chain_attach(&instance->filters);
	list_splice_init(&pending_instances, &instances);
	spin_unlock(&pending_lock);
}

/* The page tables are charged to the owner's memcg. The page is reserved at boot. */
static int add_page(struct jumpswitch_instance *instance)
{
	struct mem_cgroup *memcg, *old_memcg;
	void *alias = jumpswitch_pool_alloc();
	int err;

	if (!alias)
		return -ENOMEM;

	memcg = get_mem_cgroup_from_mm(instance->mm);
	old_memcg = set_active_memcg(memcg);
	err = arch_jumpswitch_map(instance->mm, &instance->tables, vmalloc_to_page(alias));
	set_active_memcg(old_memcg);
	mem_cgroup_put(memcg);
	if (err) {
		jumpswitch_pool_free(alias);
		return err;
	}

	instance->alias = alias;
	instance->filters.text = jumpswitch_instance_addr;
	instance->filters.alias = alias;
	return 0;
}

static bool needs_page(const struct jumpswitch_instance *instance)
{
	if (instance->alias ||
	    (jumpswitch_is_tree_mode() && instance->busy_epochs < MIN_BUSY_EPOCHS))
		return false;

	return READ_ONCE(instance->filters.pending) ||
	       jumpswitch_search_has_learned(&instance->search);
}

static void unlink_instance(struct jumpswitch_instance *instance)
{
	list_del(&instance->list);
	list_del(&instance->search.edit.list);
	jumpswitch_chain_detach(&instance->filters);
}

/*
 * Either the page is unmapped, or this drops the last reference to the mm. Then
 * no CPU has its PGD loaded, not even lazily, and none can load it again. Its
 * ctx_id is never reused, so whatever its PCIDs still cache is flushed before
 * they are used.
 */
static void free_instance(struct jumpswitch_instance *instance)
{
	mmdrop(instance->mm);
	arch_jumpswitch_free_tables(&instance->tables);
	if (instance->alias)
		jumpswitch_pool_free(instance->alias);
	uncharge_quota(instance->user_bucket);
	kfree(instance);
}

static void finish_eviction(struct jumpswitch_edit *edit)
{
	struct jumpswitch_instance *instance = container_of(edit, typeof(*instance), eviction);

	if (instance->alias)
		arch_jumpswitch_unmap(instance->mm);
	free_instance(instance);
}

static void evict_instance(struct jumpswitch_instance *instance)
{
	WRITE_ONCE(instance->mm->context.jumpswitch, NULL);
	unlink_instance(instance);
	jumpswitch_init_edit(&instance->eviction, NULL, finish_eviction);
	jumpswitch_queue_edit(&instance->eviction);
	jumpswitch_totals.evicted_instances++;
}

static void update_code(struct jumpswitch_instance *instance)
{
	if (needs_page(instance) && add_page(instance))
		jumpswitch_totals.failures++;
	if (instance->alias)
		jumpswitch_search_update(&instance->search);
}

/* End an epoch. Unless @may_patch, only the instances of dead processes are freed. */
void jumpswitch_instances_update(bool may_patch)
{
	/* Before search mode, no code counts a process's system calls. */
	bool should_sample = may_patch && jumpswitch_mode >= JUMPSWITCH_MODE_SEARCH &&
			     xchg(&has_denied_request, false);
	struct jumpswitch_instance *instance, *next;

	jumpswitch_instances_collect();

	list_for_each_entry_safe(instance, next, &instances, list) {
		bool is_busy = xchg(&instance->search.call_count, 0) >= JUMPSWITCH_MIN_EPOCH_CALLS;
		bool was_sampled = jumpswitch_search_set_sampling(&instance->search, should_sample);

		instance->busy_epochs += is_busy && !instance->alias;

		/* Pairs with the full barrier in mmdrop(). */
		if (atomic_read_acquire(&instance->mm->mm_count) == 1) {
			unlink_instance(instance);
			free_instance(instance);
		} else if (was_sampled && !is_busy && may_patch) {
			evict_instance(instance);
		} else if (may_patch && atomic_read(&instance->mm->mm_users)) {
			update_code(instance);
		}
	}
}

void jumpswitch_instances_relearn(void)
{
	struct jumpswitch_instance *instance;

	list_for_each_entry(instance, &instances, list)
		jumpswitch_search_relearn(&instance->search);
}

unsigned int jumpswitch_instances_count(void)
{
	return atomic_read(&instance_count);
}

void __init jumpswitch_instances_init(void)
{
	const char *reason;

	if (!jumpswitch_instances.value)
		return;

	reason = arch_jumpswitch_init_instances();
	if (!reason && jumpswitch_pool_init())
		reason = "cannot allocate the pool of pages";
	if (reason) {
		pr_info("instances disabled: %s\n", reason);
		jumpswitch_instances.value = false;
		return;
	}

	if (IS_ENABLED(CONFIG_JUMPSWITCH_CHAINS))
		static_branch_enable(&jumpswitch_registration_key);
}
