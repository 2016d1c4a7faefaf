// SPDX-License-Identifier: GPL-2.0-only
/* The allocator for stubs, in a fixed range of kernel text. Free chunks hold traps. */
#include <linux/bitmap.h>
#include <linux/memory.h>

#include "internal.h"

#define CHUNK_SIZE	16
#define NR_CHUNKS	(JUMPSWITCH_ARENA_SIZE / CHUNK_SIZE)

static DECLARE_BITMAP(chunks_in_use, NR_CHUNKS);
/* Subsets of those: to be freed after the next grace period, and after the current one. */
static DECLARE_BITMAP(retired_chunks, NR_CHUNKS);
static DECLARE_BITMAP(waiting_chunks, NR_CHUNKS);

static struct jumpswitch_site *owners[NR_CHUNKS];
static size_t nr_used;

static unsigned long get_chunk_index(unsigned long addr)
{
	return (addr - (unsigned long)__jumpswitch_arena) / CHUNK_SIZE;
}

static unsigned long get_chunk_addr(unsigned long index)
{
	return (unsigned long)__jumpswitch_arena + index * CHUNK_SIZE;
}

static void set_owner(unsigned long first, unsigned int nr, struct jumpswitch_site *owner)
{
	while (nr--)
		owners[first + nr] = owner;
}

/* Return the address of @size bytes, or 0 if there is no free range. */
unsigned long jumpswitch_arena_alloc(size_t size, struct jumpswitch_site *owner)
{
	unsigned int nr = DIV_ROUND_UP(size, CHUNK_SIZE);
	/* Keep in one cache line a stub of two chunks, and the first case of a masked return. */
	unsigned long align_mask = owner && jumpswitch_is_return(owner) && nr > 2 ? 3 : nr > 1;
	unsigned long first = bitmap_find_next_zero_area(chunks_in_use, NR_CHUNKS, 0, nr,
							 align_mask);

	lockdep_assert_held(&jumpswitch_mutex);

	if (first >= NR_CHUNKS || (nr_used + nr) * CHUNK_SIZE > jumpswitch_get_arena_limit() ||
	    jumpswitch_is_fault_injected(JUMPSWITCH_FAULT_MEMORY))
		return 0;

	bitmap_set(chunks_in_use, first, nr);
	set_owner(first, nr, owner);
	nr_used += nr;
	return get_chunk_addr(first);
}

/* No CPU may run the code until it has been serialised, as patching a branch to it does. */
void jumpswitch_arena_write(unsigned long addr, const void *code, size_t size)
{
	size_t offset;

	mutex_lock(&text_mutex);
	if (jumpswitch_early) {
		memcpy((void *)addr, code, size);
	} else {
		/* PAGE_SIZE is the limit of text_poke(). */
		for (offset = 0; offset < size; offset += PAGE_SIZE)
			arch_jumpswitch_write_text((void *)addr + offset, code + offset,
						   min_t(size_t, size - offset, PAGE_SIZE));
	}
	mutex_unlock(&text_mutex);
}

/* Free a stub after the next commit, which must remove the branch to it. */
void jumpswitch_arena_retire(unsigned long addr, size_t size)
{
	unsigned int nr = DIV_ROUND_UP(size, CHUNK_SIZE);

	lockdep_assert_held(&jumpswitch_mutex);

	bitmap_set(retired_chunks, get_chunk_index(addr), nr);
	set_owner(get_chunk_index(addr), nr, NULL);
}

bool jumpswitch_arena_has_retired_stubs(void)
{
	return !bitmap_empty(retired_chunks, NR_CHUNKS);
}

void jumpswitch_arena_start_grace_period(void)
{
	bitmap_copy(waiting_chunks, retired_chunks, NR_CHUNKS);
	bitmap_zero(retired_chunks, NR_CHUNKS);
}

/* The caller has drained the samples that name the waiting stubs. */
void jumpswitch_arena_finish_grace_period(void)
{
	static u8 traps[32 * CHUNK_SIZE];
	unsigned int first, end, nr;

	memset(traps, JUMPSWITCH_TRAP, sizeof(traps));
	while ((first = find_first_bit(waiting_chunks, NR_CHUNKS)) < NR_CHUNKS) {
		end = find_next_zero_bit(waiting_chunks, NR_CHUNKS, first);
		nr = min_t(unsigned int, end - first, sizeof(traps) / CHUNK_SIZE);

		jumpswitch_arena_write(get_chunk_addr(first), traps, nr * CHUNK_SIZE);
		bitmap_clear(waiting_chunks, first, nr);
		bitmap_clear(chunks_in_use, first, nr);
		nr_used -= nr;
	}
}

struct jumpswitch_site *jumpswitch_arena_get_owner(unsigned long addr)
{
	return get_chunk_index(addr) < NR_CHUNKS ? owners[get_chunk_index(addr)] : NULL;
}

size_t jumpswitch_arena_get_used_size(void)
{
	return nr_used * CHUNK_SIZE;
}
