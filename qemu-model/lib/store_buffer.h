/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The store buffer, for store-to-load forwarding, and a memory dependence predictor. It
 * holds the most recent store to each 8-byte word, direct-mapped.
 */
#ifndef MODEL_STORE_BUFFER_H
#define MODEL_STORE_BUFFER_H

#include <stddef.h>
#include <stdint.h>

#include "hash.h"

#define STORE_BUFFER_ENTRIES	512
/* Large, since a collision of two hot loads would last for a whole run, and add seed noise. */
#define STORE_DISTANCE_ENTRIES	8192

/* A zero-initialized buffer is empty. */
struct store_buffer {
	struct store_buffer_entry {
		uint64_t word, done_time;
		uint32_t byte_mask;	/* one bit for each byte, from the start of the word */
		uint32_t sequence_number;
	} entries[STORE_BUFFER_ENTRIES];
	uint32_t nr_stores;
	/* Each load's distance, in stores, to the store that it last read. Indexed by a hash. */
	uint32_t store_distances[STORE_DISTANCE_ENTRIES];
};

/* Return the byte mask of an access of @width bytes at @address. */
static inline uint32_t store_buffer_get_byte_mask(uint64_t address, unsigned int width)
{
	return ((1u << width) - 1) << address % sizeof(uint64_t);
}

static inline void store_buffer_add_store(struct store_buffer *buffer, uint64_t address,
					  uint32_t byte_mask, uint64_t done_time)
{
	uint64_t word = address / sizeof(uint64_t);

	buffer->entries[word % STORE_BUFFER_ENTRIES] =
		(struct store_buffer_entry){ word, done_time, byte_mask, buffer->nr_stores++ };
}

/* Return the most recent store to the word of @address if it overlaps @byte_mask, or NULL. */
static inline const struct store_buffer_entry *
store_buffer_find_store(const struct store_buffer *buffer, uint64_t address, uint32_t byte_mask)
{
	uint64_t word = address / sizeof(uint64_t);
	const struct store_buffer_entry *store = &buffer->entries[word % STORE_BUFFER_ENTRIES];

	return store->word == word && store->byte_mask & byte_mask ? store : NULL;
}

/*
 * Record that the load that @load_id identifies depends on @store. Return whether that was
 * predicted: whether its distance to the store is the same as at its previous execution.
 */
static inline bool store_buffer_predict_dependence(struct store_buffer *buffer,
						   const struct store_buffer_entry *store,
						   uint64_t load_id)
{
	unsigned int index = (hash_u64(load_id) >> 32) % STORE_DISTANCE_ENTRIES;
	uint32_t distance = buffer->nr_stores - store->sequence_number;
	bool is_correct = distance == buffer->store_distances[index];

	buffer->store_distances[index] = distance;
	return is_correct;
}

#endif
