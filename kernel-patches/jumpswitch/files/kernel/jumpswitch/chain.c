// SPDX-License-Identifier: GPL-2.0-only
/* Registration JumpSwitches. See linux/jumpswitch_chain.h. */
#include <linux/spinlock.h>

#include "internal.h"

/* Threads with different filters would otherwise rewrite one chain in every epoch. */
#define MAX_BACKOFF_EPOCHS	64U

#define for_each_slot(slot)	for (slot = 0; slot < JUMPSWITCH_CHAIN_SLOTS; slot++)

DEFINE_STATIC_KEY_FALSE(jumpswitch_registration_key);

static LIST_HEAD(chains);

/* Guards each chain's @requested_targets and @pending. */
static DEFINE_SPINLOCK(registration_lock);

/**
 * jumpswitch_chain_register - set the functions that a list calls
 * @chain: its chain
 * @fns: the functions, in order. They must not be freed before this returns
 * @nr: how many there are, at most JUMPSWITCH_CHAIN_SLOTS
 *
 * The slots change at the end of the epoch.
 *
 * Context: Process context. Does not sleep.
 */
void jumpswitch_chain_register(struct jumpswitch_chain *chain, void *const *fns, unsigned int nr)
{
	unsigned int slot;

	for (slot = 0; slot < nr; slot++)
		jumpswitch_jit_pin((unsigned long)fns[slot]);

	spin_lock(&registration_lock);
	for_each_slot(slot)
		chain->requested_targets[slot] = slot < nr ? fns[slot] : NULL;
	WRITE_ONCE(chain->pending, true);
	spin_unlock(&registration_lock);
}

static void chain_write(struct jumpswitch_edit *edit)
{
	struct jumpswitch_chain *chain = container_of(edit, struct jumpswitch_chain, edit);
	u8 code[JUMPSWITCH_CHAIN_SIZE];
	unsigned int slot;
	size_t size = 0;

	for_each_slot(slot)
		size += arch_jumpswitch_emit_slot(code + size, chain->text + size,
						  chain->staged[slot]);
	arch_jumpswitch_write_text(chain->alias, code, size);
}

static void chain_enable(struct jumpswitch_edit *edit)
{
	struct jumpswitch_chain *chain = container_of(edit, struct jumpswitch_chain, edit);
	unsigned int slot;

	for_each_slot(slot) {
		/* Pairs with jumpswitch_chain_slot_matches(). */
		smp_store_release(&chain->guard[slot], chain->staged[slot]);
	}
}

/* Have the next commit install @chain->staged. */
static void chain_disable(struct jumpswitch_chain *chain)
{
	unsigned int slot;

	/* A pending edit installs whatever is staged by then. */
	if (!list_empty(&chain->edit.list) ||
	    !memcmp(chain->guard, chain->staged, sizeof(chain->guard)))
		return;

	for_each_slot(slot)
		WRITE_ONCE(chain->guard[slot], NULL);
	jumpswitch_queue_edit(&chain->edit);
	jumpswitch_totals.chains++;
}

static void filter_slots(void **fns, bool (*keep)(unsigned long))
{
	unsigned int slot;

	for_each_slot(slot) {
		if (fns[slot] && !keep((unsigned long)fns[slot]))
			fns[slot] = NULL;
	}
}

void jumpswitch_chains_update(void)
{
	struct jumpswitch_chain *chain;

	list_for_each_entry(chain, &chains, list) {
		if (!chain->text || !READ_ONCE(chain->pending) ||
		    jumpswitch_totals.epochs < chain->not_before)
			continue;

		spin_lock(&registration_lock);
		memcpy(chain->staged, chain->requested_targets, sizeof(chain->staged));
		WRITE_ONCE(chain->pending, false);
		spin_unlock(&registration_lock);

		filter_slots(chain->staged, jumpswitch_target_is_valid);
		chain_disable(chain);

		if (jumpswitch_totals.epochs - chain->not_before > MAX_BACKOFF_EPOCHS)
			chain->backoff = 0;
		chain->backoff = clamp(2 * chain->backoff, 1U, MAX_BACKOFF_EPOCHS);
		chain->not_before = jumpswitch_totals.epochs + chain->backoff;
	}
}

void jumpswitch_chains_sweep(void)
{
	struct jumpswitch_chain *chain;

	list_for_each_entry(chain, &chains, list) {
		spin_lock(&registration_lock);
		filter_slots(chain->requested_targets, jumpswitch_target_is_live);
		spin_unlock(&registration_lock);

		filter_slots(chain->staged, jumpswitch_target_is_live);
		chain_disable(chain);
	}
}

/* A chain is swept from here on. It is installed once it has @text and @alias. */
void jumpswitch_chain_attach(struct jumpswitch_chain *chain)
{
	lockdep_assert_held(&jumpswitch_mutex);

	jumpswitch_init_edit(&chain->edit, chain_write, chain_enable);
	list_add_tail(&chain->list, &chains);
}

void jumpswitch_chain_detach(struct jumpswitch_chain *chain)
{
	lockdep_assert_held(&jumpswitch_mutex);

	list_del(&chain->edit.list);
	list_del(&chain->list);
}

/**
 * jumpswitch_chain_init - give slots to a chain that all processes share
 * @chain: the chain, which must never be freed
 *
 * Return: the address of the slots, or 0 if the chain will not be used.
 */
unsigned long __init jumpswitch_chain_init(struct jumpswitch_chain *chain)
{
	if (!IS_ENABLED(CONFIG_JUMPSWITCH_CHAINS))
		return 0;

	/* A shared slot can run speculatively for another callback, with unmasked arguments. */
	if (jumpswitch_mode < JUMPSWITCH_MODE_REGISTRATION || jumpswitch_is_tree_mode())
		return 0;

	mutex_lock(&jumpswitch_mutex);
	chain->text = jumpswitch_arena_alloc(JUMPSWITCH_CHAIN_SIZE, NULL);
	chain->alias = (void *)chain->text;
	jumpswitch_chain_attach(chain);
	mutex_unlock(&jumpswitch_mutex);

	return chain->text;
}
