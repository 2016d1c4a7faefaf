// SPDX-License-Identifier: GPL-2.0-only
#include <sys/param.h>

#include "core.h"

/* About twice the blocks that fill an instruction cache, which covers any of its layouts. */
#define HISTORY_BLOCKS_PER_LINE	5

/*
 * Changing a structure's layout takes time in proportion to its entries, so a larger one has
 * a longer window. Untimed batches are cheaper, and occur only after thousands of layouts.
 */
#define ENTRIES_PER_TIMED_BATCH		512
#define ENTRIES_PER_UNTIMED_BATCH	32
/* Small re-keyed caches add little variance, so their windows are as long as for this size. */
#define MIN_REKEYED_ENTRIES		2048

void layout_sampler_init(struct core *core, uint64_t seed, bool varies)
{
	struct layout_sampler *sampler = &core->layout_sampler;

	sampler->seed = seed;
	sampler->fixed_salt = sampler->fetch_salt = layout_get_salt(seed, 0);
	sampler->is_enabled = varies;
	if (!varies)
		return;
	sampler->fixed_icache = icache_create(core->cpu_profile);
	sampler->history = fetch_history_create(HISTORY_BLOCKS_PER_LINE *
						cache_get_capacity(&core->icache.cache));
}

void layout_sampler_free(struct layout_sampler *sampler)
{
	icache_free(&sampler->fixed_icache);
	fetch_history_free(&sampler->history);
}

/* Return the salt of the window that starts in the @step before the sampler's clock, or 0. */
static uint64_t get_new_salt(const struct layout_sampler *sampler, uint64_t nr_entries,
			     unsigned int step)
{
	uint64_t window_size = MAX(nr_entries, ENTRIES_PER_TIMED_BATCH);

	if (sampler->clock % window_size >= step)
		return 0;
	return layout_get_salt(sampler->seed, 1 + sampler->clock / window_size);
}

static void rebuild_front_end(struct core *core, uint64_t salt)
{
	const struct fetch_history *history = &core->layout_sampler.history;

	core->layout_sampler.fetch_salt = salt;
	core_clear_front_end(core);
	for (unsigned int i = history->nr_blocks; i--;)
		core_warm_up_front_end(core, history->blocks[i].block, history->blocks[i].pc, i);
}

void layout_sampler_advance(struct core *core)
{
	struct layout_sampler *sampler = &core->layout_sampler;
	struct randomized_cache *caches[] = {
		&core->pipeline.memory.dcache, &core->pipeline.memory.l2,
		&core->pipeline.memory.tlb.dtlb, &core->pipeline.memory.tlb.itlb,
		&core->bpu.btb.cache, &core->pipeline.front_end.fast_btb,
	};
	unsigned int step = core->detail_level == DETAIL_TIMED ? ENTRIES_PER_TIMED_BATCH :
								 ENTRIES_PER_UNTIMED_BATCH;
	uint64_t salt = get_new_salt(sampler, cache_get_capacity(&core->icache.cache), step);

	if (salt)
		rebuild_front_end(core, salt);
	for (size_t i = 0; i < sizeof(caches) / sizeof(*caches); i++) {
		size_t nr_entries = cache_get_capacity(&caches[i]->cache);

		salt = get_new_salt(sampler, MAX(nr_entries, MIN_REKEYED_ENTRIES), step);
		if (salt)
			randomized_cache_rekey(caches[i], salt + 2 * i);
	}
	sampler->clock += step;
}
