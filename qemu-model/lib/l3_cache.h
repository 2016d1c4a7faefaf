/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The L3 cache, for data. It is too large for a struct cache, so a set is one word of four tags,
 * ordered from MRU in the low bits to LRU. The index is a hash, as on real CPUs.
 *
 * No warm-up is long enough to fill it. So a way that is still empty is assumed to hold the
 * line that is requested, and only a lack of capacity causes misses.
 */
#ifndef MODEL_L3_CACHE_H
#define MODEL_L3_CACHE_H

#include "cache.h"
#include "cpu_profile.h"

#define L3_WAYS		4
#define L3_TAG_BITS	16

struct l3_cache {
	uint64_t *sets;
	uint32_t nr_sets;
};

static inline struct l3_cache l3_create(const struct cpu_profile *cpu_profile)
{
	uint32_t nr_sets = (cpu_profile->l3_kib * 1024 >> LINE_SHIFT) / L3_WAYS;

	return (struct l3_cache){ alloc_zeroed(nr_sets, sizeof(uint64_t)), nr_sets };
}

static inline void l3_free(struct l3_cache *l3)
{
	free(l3->sets);
}

/* Access @line, and return true on a miss. */
static inline bool l3_access_line(struct l3_cache *l3, uint64_t line)
{
	uint64_t hash = hash_mix(line);
	uint64_t *set = &l3->sets[(hash >> 32) * l3->nr_sets >> 32], tags = *set;
	uint16_t tag = hash | 1;

	for (unsigned int shift = 0; shift < L3_WAYS * L3_TAG_BITS; shift += L3_TAG_BITS) {
		uint16_t way_tag = tags >> shift;

		if (way_tag == tag || !way_tag) {
			uint64_t newer_mask = (1ull << shift) - 1;
			uint64_t older_mask = ~newer_mask << L3_TAG_BITS;

			*set = (tags & older_mask) | (tags & newer_mask) << L3_TAG_BITS | tag;
			return false;
		}
	}
	*set = tags << L3_TAG_BITS | tag;
	return true;
}

#endif
