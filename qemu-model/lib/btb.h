/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The branch target buffer (BTB). A branch is inserted when it is first taken.
 *
 * An entry's value is the predicted outcome. For a conditional branch that is the
 * direction. For any other it is the low 32 bits of the target, which suffice to
 * distinguish the targets of one branch.
 */
#ifndef MODEL_BTB_H
#define MODEL_BTB_H

#include "cpu_profile.h"
#include "randomized_cache.h"

#define VIRTUAL_ADDRESS_BITS	48
/* The branches of one page keep their relative sets when a BTB is re-keyed. */
#define BTB_CHUNK_SHIFT		12

struct btb {
	struct randomized_cache cache;
	uint64_t indirect_epoch;	/* part of the keys of indirect branches */
};

static inline struct btb btb_create(const struct cpu_profile *cpu_profile)
{
	struct cache cache = cache_create(cpu_profile->btb_sets, cpu_profile->btb_ways);

	return (struct btb){ .cache = randomized_cache_create(cache, BTB_CHUNK_SHIFT) };
}

static inline void btb_free(struct btb *btb)
{
	randomized_cache_free(&btb->cache);
}

/* Return the key of the indirect @branch. The key of any other branch is its address. */
static inline uint64_t btb_get_indirect_key(const struct btb *btb, uint64_t branch)
{
	return branch ^ btb->indirect_epoch;
}

/* Return the entry for @key, or NULL on a miss. */
static inline struct cache_entry *btb_find_entry(struct btb *btb, uint64_t key)
{
	return randomized_cache_find_entry(&btb->cache, cache_hash_index(&btb->cache.cache, key),
					   key, true);
}

/* Count a miss, and insert an entry for @key that predicts @outcome. */
static inline void btb_insert_entry(struct btb *btb, struct events *events, uint64_t key,
				    uint32_t outcome)
{
	struct cache_entry entry = { .key = key, .value = outcome, .is_movable = true };

	randomized_cache_insert_entry(&btb->cache, cache_hash_index(&btb->cache.cache, key), entry);
	events->btb_misses++;
}

/*
 * Make the entries of all indirect branches unreachable. The epoch is in the bits that
 * a canonical address only sign-extends into, so no new key equals an old one.
 */
static inline void btb_flush_indirect_entries(struct btb *btb)
{
	btb->indirect_epoch += 1ull << VIRTUAL_ADDRESS_BITS;
}

#endif
