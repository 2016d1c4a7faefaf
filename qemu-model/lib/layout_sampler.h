/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Average a core's time over many layouts, by changing the layout as a region runs.
 *
 * Each block has two addresses besides its linked one:
 *
 *  - Its fetch address changes with each batch, and the instruction cache is then rebuilt
 *    from the fetch history. It determines that cache's misses, and the code's alignment.
 *  - Its fixed address depends only on the seed. It identifies branches in the predictors,
 *    and lines in L2, whose contents are too large to rebuild. Those structures are
 *    re-keyed instead. A second instruction cache selects the fetches that reach L2.
 */
#ifndef MODEL_LAYOUT_SAMPLER_H
#define MODEL_LAYOUT_SAMPLER_H

#include "fetch_history.h"
#include "instruction_cache.h"

struct core;

/* A zero-initialized sampler leaves all code as linked. */
struct layout_sampler {
	uint64_t seed;
	uint64_t fixed_salt, fetch_salt;
	bool is_enabled;	/* if false, the fetch address is the fixed address */
	uint64_t clock;		/* a measure of the simulation's cost so far */
	struct instruction_cache fixed_icache;
	struct fetch_history history;
	struct fetched_block previous;	/* entered before the current batch, and fetched in it */
};

/* Give the new @core the fixed layout of @seed. If @varies, also let its layout change. */
void layout_sampler_init(struct core *core, uint64_t seed, bool varies);
void layout_sampler_free(struct layout_sampler *sampler);

/* Before a batch in a region, change the layout of each structure whose window has ended. */
void layout_sampler_advance(struct core *core);

#endif
