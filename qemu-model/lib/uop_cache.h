/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The cache of decoded instructions: Intel's DSB, or AMD's op cache. A way holds a run of
 * consecutive instructions, which ends at a taken branch, at the end of an aligned window, or
 * when the way is full. So code with many entry points takes more ways.
 */
#ifndef MODEL_UOP_CACHE_H
#define MODEL_UOP_CACHE_H

#include <sys/param.h>

#include "cache.h"
#include "cpu_profile.h"

#define UOP_CACHE_WINDOW_SHIFT	5
#define UOP_CACHE_WINDOW_SIZE	(1 << UOP_CACHE_WINDOW_SHIFT)
#define UOP_CACHE_WAYS		8
#define UOPS_PER_WAY		6
/* An instruction takes about four bytes. */
#define BYTES_PER_WAY		(4 * UOPS_PER_WAY)

struct uop_cache {
	struct cache cache;
	uint64_t next_pc, way_end;	/* where the last block ended, and where its way ends */
	bool has_jcc_erratum;
};

static inline struct uop_cache uop_cache_create(const struct cpu_profile *cpu_profile)
{
	unsigned int nr_ways = cpu_profile->uop_cache_entries / UOPS_PER_WAY;

	return (struct uop_cache){
		.cache = cache_create_with_capacity(nr_ways ?: 1, UOP_CACHE_WAYS),
		.has_jcc_erratum = cpu_profile->jcc_erratum,
	};
}

static inline void uop_cache_free(struct uop_cache *uop_cache)
{
	free(uop_cache->cache.entries);
}

static inline void uop_cache_clear(struct uop_cache *uop_cache)
{
	cache_clear(&uop_cache->cache);
	uop_cache->next_pc = 0;
}

/*
 * Look up the code from @start to @end, and return whether all of it hit. It ends in a branch
 * of @branch_size bytes, or in none if that is 0.
 *
 * With the microcode update for the JCC erratum, a branch that crosses or touches the end of a
 * window is never cached.
 */
static inline bool uop_cache_fetch_code(struct uop_cache *uop_cache, uint64_t start, uint64_t end,
					unsigned int branch_size)
{
	uint64_t way_start = start == uop_cache->next_pc ? uop_cache->way_end : start;
	bool is_miss = uop_cache->has_jcc_erratum & (end % UOP_CACHE_WINDOW_SIZE < branch_size);

	while (way_start < end) {
		uint64_t window = way_start >> UOP_CACHE_WINDOW_SHIFT;

		is_miss |= cache_access_key(&uop_cache->cache, window, way_start);
		way_start = MIN(way_start + BYTES_PER_WAY, (window + 1) << UOP_CACHE_WINDOW_SHIFT);
	}
	uop_cache->next_pc = end;
	uop_cache->way_end = way_start;
	return !is_miss;
}

#endif
