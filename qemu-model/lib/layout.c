// SPDX-License-Identifier: GPL-2.0-only
#include "kernel_layout.h"
#include "layout.h"

/* The mean number of functions in a group. A kernel's object file has about as many. */
#define FUNCTIONS_PER_GROUP	24

#define PAGE_BYTES	4096
#define LINE_BYTES	64

struct layout_groups layout_create_groups(struct layout_function *functions, size_t nr_functions,
					  uint64_t seed)
{
	struct layout_groups groups = { .leaders = functions };
	uint64_t salt = hash_mix(seed);

	for (size_t i = 0; i < nr_functions; i++) {
		if (functions[i].starts_group ||
		    !(hash_mix(salt + functions[i].name_hash) % FUNCTIONS_PER_GROUP))
			groups.leaders[groups.nr_leaders++] = functions[i];
	}
	return groups;
}

/* Return the last leader at or below @address, or NULL. */
static const struct layout_function *find_leader(const struct layout_groups *groups,
						 uint64_t address)
{
	size_t low = 0, high = groups->nr_leaders;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (groups->leaders[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &groups->leaders[low - 1] : NULL;
}

static struct layout_position get_position(uint32_t hash, unsigned int alignment, uint64_t offset)
{
	return (struct layout_position){
		.group_key = (hash & ~LAYOUT_ALIGNMENT_MASK ?: ~LAYOUT_ALIGNMENT_MASK) |
			     __builtin_ctz(alignment),
		.offset = offset,
	};
}

struct layout_position layout_locate_code(const struct layout_groups *groups, uint64_t pc,
					  uint64_t kaslr_offset)
{
	const struct layout_function *leader = NULL;
	uint64_t link_address = pc - kaslr_offset;

	if (!is_kernel_address(pc))
		return (struct layout_position){};
	if (is_kernel_image_address(pc))
		leader = find_leader(groups, link_address);
	if (!leader || !leader->alignment)
		return get_position(hash_mix(pc / PAGE_BYTES), LINE_BYTES, pc % PAGE_BYTES);
	return get_position(leader->name_hash, leader->alignment,
			    link_address - (leader->address & -(uint64_t)leader->alignment));
}
