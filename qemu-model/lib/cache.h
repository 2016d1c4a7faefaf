/* SPDX-License-Identifier: GPL-2.0-only */
/* A generic set-associative cache with LRU replacement, used for the BTBs, caches and TLBs. */
#ifndef MODEL_CACHE_H
#define MODEL_CACHE_H

#include <stdint.h>
#include <string.h>

#include "alloc.h"
#include "hash.h"

#define LINE_SHIFT	6

/* Set this bit in a key that could otherwise be 0, which marks an empty way. */
#define CACHE_KEY_VALID	(1ull << 63)

#define CACHE_TIMESTAMP_BITS	22

struct cache_entry {
	uint64_t key;		/* 0 marks an empty way */
	/* Only the BTB uses these three. */
	uint32_t value;
	uint8_t confidence;
	bool is_polymorphic : 1;	/* the branch has had more than one outcome */
	/* Only a struct randomized_cache uses these two. */
	bool is_movable : 1;
	uint32_t last_use : CACHE_TIMESTAMP_BITS;
};

struct cache {
	struct cache_entry *entries;	/* each set is ordered from MRU to LRU */
	unsigned int set_mask;
	unsigned int nr_ways;
};

static inline struct cache cache_create(unsigned int nr_sets, unsigned int nr_ways)
{
	return (struct cache){
		.entries = alloc_zeroed((size_t)nr_sets * nr_ways, sizeof(struct cache_entry)),
		.set_mask = nr_sets - 1,
		.nr_ways = nr_ways,
	};
}

/*
 * Create a cache of about @nr_entries entries. Each set has at least @min_ways ways,
 * unless @nr_entries is smaller than that.
 */
static inline struct cache cache_create_with_capacity(unsigned int nr_entries,
						      unsigned int min_ways)
{
	unsigned int nr_sets = 1;

	while (2 * nr_sets * min_ways <= nr_entries)
		nr_sets *= 2;
	return cache_create(nr_sets, nr_entries / nr_sets);
}

static inline size_t cache_get_capacity(const struct cache *cache)
{
	return (cache->set_mask + 1ul) * cache->nr_ways;
}

static inline void cache_clear(struct cache *cache)
{
	memset(cache->entries, 0, cache_get_capacity(cache) * sizeof(*cache->entries));
}

static inline struct cache_entry *cache_get_set(const struct cache *cache, uint64_t index)
{
	return cache->entries + (index & cache->set_mask) * cache->nr_ways;
}

/* Return a hashed set index, for keys whose low bits would map to only a few sets. */
static inline uint64_t cache_hash_index(const struct cache *cache, uint64_t key)
{
	return (hash_u64(key) >> 32) * (cache->set_mask + 1) >> 32;
}

/* Store @entry as the MRU entry of @set, and drop the entry at @way. */
static inline struct cache_entry *cache_promote_entry(struct cache_entry *set, unsigned int way,
						      struct cache_entry entry)
{
	for (unsigned int i = 0; i <= way; i++) {
		struct cache_entry displaced = set[i];

		set[i] = entry;
		entry = displaced;
	}
	return set;
}

/* Return the entry for @key after promoting it to MRU, or NULL on a miss. */
static inline struct cache_entry *cache_find_entry(struct cache *cache, uint64_t index,
						   uint64_t key)
{
	struct cache_entry *set = cache_get_set(cache, index);

	if (set->key == key)
		return set;
	for (unsigned int way = 1; way < cache->nr_ways; way++) {
		if (set[way].key == key)
			return cache_promote_entry(set, way, set[way]);
	}
	return NULL;
}

static inline void cache_insert_entry(struct cache *cache, uint64_t index, struct cache_entry entry)
{
	cache_promote_entry(cache_get_set(cache, index), cache->nr_ways - 1, entry);
}

/* Access @key in a cache that stores only keys. Insert it on a miss, and return true on a miss. */
static inline bool cache_access_key(struct cache *cache, uint64_t index, uint64_t key)
{
	struct cache_entry *set = cache_get_set(cache, index);
	uint64_t displaced = set->key;

	if (displaced == key)
		return false;
	/* Searching and promoting in one loop avoids a branch misprediction on the host. */
	set->key = key;
	for (unsigned int way = 1, nr_ways = cache->nr_ways; way < nr_ways; way++) {
		uint64_t way_key = set[way].key;

		set[way].key = displaced;
		if (way_key == key)
			return false;
		displaced = way_key;
	}
	return true;
}

/* Remove @key if it is present. Its way is the next to be filled. */
static inline void cache_remove_entry(struct cache *cache, uint64_t index, uint64_t key)
{
	struct cache_entry *set = cache_find_entry(cache, index, key);

	if (!set)
		return;
	memmove(set, set + 1, (cache->nr_ways - 1) * sizeof(*set));
	set[cache->nr_ways - 1] = (struct cache_entry){};
}

#endif
