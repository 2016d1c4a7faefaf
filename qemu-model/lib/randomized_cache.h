/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A set-associative LRU cache whose mapping of keys to sets can change, to average its
 * conflicts over many placements of code and data.
 *
 * The contents of an LRU cache depend only on when each key was last used. So every entry
 * has a timestamp, and evicted entries are kept for a while. Re-keying then gives the
 * contents that the new mapping would have had all along, and needs no warm-up.
 */
#ifndef MODEL_RANDOMIZED_CACHE_H
#define MODEL_RANDOMIZED_CACHE_H

#include "cache.h"

#define LINES_PER_PAGE	64

struct randomized_cache {
	struct cache cache;
	uint64_t salt;			/* 0 leaves every index as it is */
	unsigned int chunk_shift;	/* movable keys that agree above this bit move together */
	uint32_t clock;
	/* A ring buffer of the most recently evicted entries. */
	struct victim {
		struct cache_entry entry;
		uint32_t index;
	} *victims;
	unsigned int nr_evictions, victim_mask;
};

/* Create a randomized cache that takes ownership of the empty @cache. */
struct randomized_cache randomized_cache_create(struct cache cache, unsigned int chunk_shift);
void randomized_cache_free(struct randomized_cache *cache);

/* Switch to the mapping of @salt. */
void randomized_cache_rekey(struct randomized_cache *cache, uint64_t salt);

/* Remove @key, so that no mapping has it. This visits every evicted entry. */
void randomized_cache_remove_entry(struct randomized_cache *cache, uint64_t index, uint64_t key,
				   bool is_movable);

/*
 * Return the number to add to the index of @key.
 *
 * The linker or ASLR placed a movable key, and its chunk may move to any set. Any other
 * key is a line's number. It keeps its offset in its page, and only the page's colour
 * changes. Consecutive pages still get distinct colours. Lines at different offsets never
 * conflict, so giving each offset its own colours reduces the variance and keeps the mean.
 */
static inline uint64_t randomized_cache_get_rotation(const struct randomized_cache *cache,
						     uint64_t key, bool is_movable)
{
	uint64_t colour_mask = cache->cache.set_mask & -LINES_PER_PAGE;
	uint64_t chunk = is_movable ? key >> cache->chunk_shift : key & ~colour_mask;
	uint64_t rotation = cache->salt ? hash_mix(chunk + cache->salt) : 0;

	return is_movable ? rotation : rotation & colour_mask;
}

/* Return the entry for @key after promoting it to MRU, or NULL on a miss. */
static inline struct cache_entry *randomized_cache_find_entry(struct randomized_cache *cache,
							      uint64_t index, uint64_t key,
							      bool is_movable)
{
	uint64_t rotation = randomized_cache_get_rotation(cache, key, is_movable);
	struct cache_entry *entry = cache_find_entry(&cache->cache, index + rotation, key);

	if (entry)
		entry->last_use = ++cache->clock;
	return entry;
}

static inline void randomized_cache_save_victim(struct randomized_cache *cache,
						struct cache_entry entry, uint64_t set_index)
{
	cache->victims[cache->nr_evictions & cache->victim_mask] =
		(struct victim){ entry, set_index };
	cache->nr_evictions += !!entry.key;
}

static inline void randomized_cache_insert_entry(struct randomized_cache *cache, uint64_t index,
						 struct cache_entry entry)
{
	index += randomized_cache_get_rotation(cache, entry.key, entry.is_movable);
	entry.last_use = ++cache->clock;
	randomized_cache_save_victim(cache,
				     cache_get_set(&cache->cache, index)[cache->cache.nr_ways - 1],
				     index);
	cache_insert_entry(&cache->cache, index, entry);
}

/* Access @key. Insert it on a miss, and return true on a miss. */
static inline bool randomized_cache_access_key(struct randomized_cache *cache, uint64_t index,
					       uint64_t key, bool is_movable)
{
	if (randomized_cache_find_entry(cache, index, key, is_movable))
		return false;
	randomized_cache_insert_entry(cache, index,
				      (struct cache_entry){ .key = key, .is_movable = is_movable });
	return true;
}

#endif
