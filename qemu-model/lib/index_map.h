/* SPDX-License-Identifier: GPL-2.0-only */
/* A growing hash table from well-mixed 64-bit keys to indexes. Index 0 means "absent". */
#ifndef MODEL_INDEX_MAP_H
#define MODEL_INDEX_MAP_H

#include <stdint.h>

#include "alloc.h"

#define INDEX_MAP_MIN_CAPACITY	1024

struct index_map {
	struct [[gnu::packed]] index_map_slot {
		uint64_t key;
		uint32_t index;
	} *slots;
	size_t capacity, nr_used;
};

static inline struct index_map index_map_create(size_t capacity)
{
	return (struct index_map){
		.slots = alloc_zeroed(capacity, sizeof(struct index_map_slot)),
		.capacity = capacity,
	};
}

/* Return the slot that has @key, or the empty slot that would get it. */
static inline struct index_map_slot *index_map_find_slot(const struct index_map *map, uint64_t key)
{
	for (size_t i = key;; i++) {
		struct index_map_slot *slot = &map->slots[i & (map->capacity - 1)];

		if (!slot->index || slot->key == key)
			return slot;
	}
}

/* Add @key, which must be absent. */
static inline void index_map_insert_key(struct index_map *map, uint64_t key, uint32_t index)
{
	if (2 * ++map->nr_used > map->capacity) {
		struct index_map old = *map;

		*map = index_map_create(2 * old.capacity);
		map->nr_used = old.nr_used;
		for (size_t i = 0; i < old.capacity; i++) {
			if (old.slots[i].index)
				*index_map_find_slot(map, old.slots[i].key) = old.slots[i];
		}
		free(old.slots);
	}
	*index_map_find_slot(map, key) = (struct index_map_slot){ key, index };
}

#endif
