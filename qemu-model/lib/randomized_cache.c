// SPDX-License-Identifier: GPL-2.0-only
#include <sys/param.h>

#include "randomized_cache.h"

/* With random sets, an entry that is three capacities old is almost never resident. */
#define VICTIMS_PER_ENTRY	2

#define TIMESTAMP_MASK	((1u << CACHE_TIMESTAMP_BITS) - 1)
/* Older entries are given this age, so that their timestamps do not wrap around. */
#define MAX_AGE		(TIMESTAMP_MASK / 2)

struct randomized_cache randomized_cache_create(struct cache cache, unsigned int chunk_shift)
{
	unsigned int nr_victims = 1;

	while (nr_victims < VICTIMS_PER_ENTRY * cache_get_capacity(&cache))
		nr_victims *= 2;
	return (struct randomized_cache){
		.cache = cache,
		.chunk_shift = chunk_shift,
		.victims = alloc_zeroed(nr_victims, sizeof(struct victim)),
		.victim_mask = nr_victims - 1,
	};
}

void randomized_cache_free(struct randomized_cache *cache)
{
	free(cache->cache.entries);
	free(cache->victims);
}

void randomized_cache_remove_entry(struct randomized_cache *cache, uint64_t index, uint64_t key,
				   bool is_movable)
{
	cache_remove_entry(&cache->cache,
			   index + randomized_cache_get_rotation(cache, key, is_movable), key);
	for (unsigned int i = 0; i <= cache->victim_mask; i++) {
		if (cache->victims[i].entry.key == key)
			cache->victims[i].entry.key = 0;
	}
}

static uint32_t get_age(const struct randomized_cache *cache, const struct cache_entry *entry)
{
	return (cache->clock - entry->last_use) & TIMESTAMP_MASK;
}

/* Put @entry in its set by age, unless the set has a more recent entry for its key. */
static void place_entry(struct randomized_cache *cache, struct cache_entry entry, uint64_t index)
{
	struct cache_entry *set = cache_get_set(&cache->cache, index);
	uint32_t age = MIN(get_age(cache, &entry), MAX_AGE);
	unsigned int way = 0, nr_ways = cache->cache.nr_ways;
	uint64_t key = entry.key;

	entry.last_use = cache->clock - age;
	for (; way < nr_ways && set[way].key && get_age(cache, &set[way]) <= age; way++) {
		if (set[way].key == key)
			return;
	}
	for (; way < nr_ways; way++) {
		struct cache_entry displaced = set[way];

		set[way] = entry;
		if (!displaced.key || displaced.key == key)
			return;
		entry = displaced;
	}
	randomized_cache_save_victim(cache, entry, index);
}

/* Move @entry from set @index of @old into @cache. */
static void migrate_entry(struct randomized_cache *cache, const struct randomized_cache *old,
			  struct cache_entry entry, uint64_t index)
{
	if (!entry.key)
		return;
	index += randomized_cache_get_rotation(cache, entry.key, entry.is_movable) -
		 randomized_cache_get_rotation(old, entry.key, entry.is_movable);
	place_entry(cache, entry, index);
}

/* Not inlined: the caller is on the fast path, and rarely calls this. */
[[gnu::noinline]] void randomized_cache_rekey(struct randomized_cache *cache, uint64_t salt)
{
	struct randomized_cache old = *cache;
	unsigned int nr_sets = old.cache.set_mask + 1, nr_ways = old.cache.nr_ways;

	*cache = randomized_cache_create(cache_create(nr_sets, nr_ways), old.chunk_shift);
	cache->salt = salt;
	cache->clock = old.clock;

	/* The oldest come first, so that the new ring buffer is also in order of age. */
	for (unsigned int i = 1; i <= old.victim_mask; i++) {
		const struct victim *victim = &old.victims[(old.nr_evictions + i) & old.victim_mask];

		migrate_entry(cache, &old, victim->entry, victim->index);
	}
	for (unsigned int way = nr_ways; way--;) {
		for (unsigned int index = 0; index < nr_sets; index++)
			migrate_entry(cache, &old, cache_get_set(&old.cache, index)[way], index);
	}
	randomized_cache_free(&old);
}
