/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Pseudo-random layouts of the kernel's code.
 *
 * The code is divided into groups of consecutive functions, and a layout moves each group to
 * an address of its own. Within a group the functions stay adjacent, as within an object
 * file, so they still share cache lines and do not conflict with each other.
 *
 * The groups and their addresses depend only on a seed and on the functions' names. So two
 * kernels get the same layouts, except where their functions differ.
 */
#ifndef MODEL_LAYOUT_H
#define MODEL_LAYOUT_H

#include <stddef.h>

#include "hash.h"

/* Groups are placed in the guard hole at the start of the kernel's half, which has no data. */
#define LAYOUT_START	0xffff800000000000
#define LAYOUT_SIZE	(1ull << 42)

/* The salt of the layout that the linker made. */
#define LAYOUT_AS_LINKED	0

/* One record of the function table. The records are sorted by address. */
struct layout_function {
	uint64_t address;	/* without the KASLR offset */
	uint32_t name_hash;
	uint16_t alignment;	/* a power of two, or 0 for the end of the code */
	uint16_t starts_group;	/* 1 if it never joins the previous function's group */
};

/* A code address, relative to its group. */
struct layout_position {
	/* A hash, whose low bits hold log2 of the group's alignment. 0 for code that never moves. */
	uint32_t group_key;
	uint32_t offset;
};

#define LAYOUT_ALIGNMENT_MASK	15u

/* The first function of each group. A zero-initialized table has no groups. */
struct layout_groups {
	struct layout_function *leaders;
	size_t nr_leaders;
};

/* Divide the @functions into groups. This reorders them, and the result points into them. */
struct layout_groups layout_create_groups(struct layout_function *functions, size_t nr_functions,
					  uint64_t seed);

/*
 * Return the position of @pc. KASLR has moved the kernel image by @kaslr_offset. Each page of
 * kernel code that has no symbol is a group. User code does not move.
 */
struct layout_position layout_locate_code(const struct layout_groups *groups, uint64_t pc,
					  uint64_t kaslr_offset);

/* Return the salt that identifies layout number @index of @seed. */
static inline uint64_t layout_get_salt(uint64_t seed, uint64_t index)
{
	return hash_mix(hash_mix(seed) + index) | 1;
}

/* Return where the layout @salt puts the code at @pc, whose position is @position. */
static inline uint64_t layout_get_address(uint64_t salt, struct layout_position position,
					  uint64_t pc)
{
	uint64_t alignment = 1ull << (position.group_key & LAYOUT_ALIGNMENT_MASK);
	uint64_t start = hash_mix(salt + position.group_key) % LAYOUT_SIZE & -alignment;

	return salt && position.group_key ? LAYOUT_START + start + position.offset : pc;
}

#endif
