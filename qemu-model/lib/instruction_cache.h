/* SPDX-License-Identifier: GPL-2.0-only */
/* The L1 instruction cache, which is indexed and tagged by virtual address. */
#ifndef MODEL_INSTRUCTION_CACHE_H
#define MODEL_INSTRUCTION_CACHE_H

#include <sys/param.h>

#include "cache.h"
#include "cpu_profile.h"

struct instruction_cache {
	struct cache cache;
	uint64_t last_line;
};

static inline struct instruction_cache icache_create(const struct cpu_profile *cpu_profile)
{
	return (struct instruction_cache){
		.cache = cache_create(cpu_profile->icache_sets, cpu_profile->icache_ways),
	};
}

static inline void icache_free(struct instruction_cache *icache)
{
	free(icache->cache.entries);
}

/*
 * Look up each line from @start to @end. Return the lines that missed as a mask, in which the
 * line of @start is bit 0. The last bit also stands for all later lines.
 */
static inline uint64_t icache_fetch_lines(struct instruction_cache *icache, struct events *events,
					  uint64_t start, uint64_t end)
{
	uint64_t first_line = start >> LINE_SHIFT, end_line = (end - 1) >> LINE_SHIFT;
	uint64_t miss_mask = 0;

	/* Repeating the most recent lookup would hit, and change no state. */
	for (uint64_t line = first_line + (first_line == icache->last_line); line <= end_line;
	     line++) {
		if (cache_access_key(&icache->cache, line, line)) {
			events->icache_misses++;
			events->icache_stalls += !miss_mask && line != icache->last_line + 1;
			miss_mask |= 1ull << MIN(line - first_line, 63);
		}
		icache->last_line = line;
	}
	return miss_mask;
}

#endif
