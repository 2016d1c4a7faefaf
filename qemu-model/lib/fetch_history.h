/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The blocks that a core fetched most recently, each once, in order of their last fetch.
 * Replaying them rebuilds the contents of an LRU instruction cache under any layout.
 */
#ifndef MODEL_FETCH_HISTORY_H
#define MODEL_FETCH_HISTORY_H

#include "block.h"

struct fetch_history {
	/* The most recent block comes first. */
	struct fetched_block {
		struct block *block;
		uint64_t pc;
	} *blocks, *previous_blocks;
	unsigned int nr_blocks, nr_previous_blocks, capacity;
	/* The addresses in @blocks, as a hash set with linear probing. */
	uint64_t *addresses;
	unsigned int address_mask;
};

struct fetch_history fetch_history_create(unsigned int capacity);
void fetch_history_free(struct fetch_history *history);

/* To add blocks, call these three in order, and pass the blocks from the newest to the oldest. */
void fetch_history_begin_update(struct fetch_history *history);

/* Return false if @history is full, so that older blocks would be dropped. */
bool fetch_history_add_block(struct fetch_history *history, struct block *block, uint64_t pc);

void fetch_history_end_update(struct fetch_history *history);

#endif
