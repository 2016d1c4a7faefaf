// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "alloc.h"
#include "fetch_history.h"

struct fetch_history fetch_history_create(unsigned int capacity)
{
	unsigned int nr_slots = 1;

	while (nr_slots < 3 * capacity)
		nr_slots *= 2;
	return (struct fetch_history){
		.blocks = alloc_zeroed(capacity, sizeof(struct fetched_block)),
		.previous_blocks = alloc_zeroed(capacity, sizeof(struct fetched_block)),
		.capacity = capacity,
		.addresses = alloc_zeroed(nr_slots, sizeof(uint64_t)),
		.address_mask = nr_slots - 1,
	};
}

void fetch_history_free(struct fetch_history *history)
{
	free(history->blocks);
	free(history->previous_blocks);
	free(history->addresses);
}

void fetch_history_begin_update(struct fetch_history *history)
{
	struct fetched_block *spare_blocks = history->previous_blocks;

	history->previous_blocks = history->blocks;
	history->nr_previous_blocks = history->nr_blocks;
	history->blocks = spare_blocks;
	history->nr_blocks = 0;
	memset(history->addresses, 0, (history->address_mask + 1ul) * sizeof(uint64_t));
}

bool fetch_history_add_block(struct fetch_history *history, struct block *block, uint64_t pc)
{
	unsigned int slot = hash_u64(pc) >> 40;

	if (history->nr_blocks == history->capacity)
		return false;
	for (; history->addresses[slot & history->address_mask]; slot++) {
		if (history->addresses[slot & history->address_mask] == pc)
			return true;
	}
	history->addresses[slot & history->address_mask] = pc;
	history->blocks[history->nr_blocks++] = (struct fetched_block){ block, pc };
	return true;
}

void fetch_history_end_update(struct fetch_history *history)
{
	const struct fetched_block *fetched = history->previous_blocks;
	const struct fetched_block *end = fetched + history->nr_previous_blocks;

	while (fetched < end && fetch_history_add_block(history, fetched->block, fetched->pc))
		fetched++;
}
