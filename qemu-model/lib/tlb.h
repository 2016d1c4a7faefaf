/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One core's translation lookaside buffers: an L1 iTLB and dTLB, and a shared L2 TLB.
 *
 * A flush of more than one page visits no entries. It changes a generation or an epoch
 * that is part of the keys, so that the old entries never match again.
 */
#ifndef MODEL_TLB_H
#define MODEL_TLB_H

#include "cpu_profile.h"
#include "kernel_layout.h"
#include "randomized_cache.h"

#define PAGE_SHIFT		12
#define HUGE_PAGE_SHIFT		21

#define DTLB_WAYS		4
#define ITLB_WAYS		8
#define L2_TLB_WAYS		8

#define NR_TLB_GENERATIONS	1024
/* Above the page number of any user address, and below the epoch. */
#define TLB_GENERATION_SHIFT	36

struct tlb {
	struct randomized_cache dtlb, itlb;
	struct cache l2;
	uint64_t user_tag;	/* identifies the current address space and its generation */
	uint64_t epoch;		/* changes when all entries are flushed */
	uint32_t dtlb_miss_ticks, itlb_miss_ticks, page_walk_ticks;
	bool splits_direct_map;	/* into 4 KiB pages, as XPFO does */
	/* The flush count of each address space, indexed by bits of its tag. */
	uint16_t generations[NR_TLB_GENERATIONS];
};

/* ASLR shifts each mapping to other sets. A layout does that for each 512 pages. */
static inline struct randomized_cache tlb_create_l1(unsigned int nr_entries, unsigned int min_ways)
{
	struct cache cache = cache_create_with_capacity(nr_entries, min_ways);

	return randomized_cache_create(cache, HUGE_PAGE_SHIFT - PAGE_SHIFT);
}

static inline void tlb_init(struct tlb *tlb, const struct cpu_profile *cpu_profile)
{
	*tlb = (struct tlb){
		.dtlb = tlb_create_l1(cpu_profile->tlb_entries, DTLB_WAYS),
		.itlb = tlb_create_l1(cpu_profile->itlb_entries ?: cpu_profile->tlb_entries,
				      ITLB_WAYS),
		.l2 = cache_create_with_capacity(cpu_profile->l2_tlb_entries, L2_TLB_WAYS),
		.dtlb_miss_ticks = convert_to_ticks(cpu_profile->tlb_miss_cycles),
		.itlb_miss_ticks = convert_to_ticks(cpu_profile->tlb_miss_cycles +
						    cpu_profile->itlb_restart_cycles),
		.page_walk_ticks = convert_to_ticks(cpu_profile->page_walk_cycles),
	};
}

static inline void tlb_free(struct tlb *tlb)
{
	randomized_cache_free(&tlb->dtlb);
	randomized_cache_free(&tlb->itlb);
	free(tlb->l2.entries);
}

static inline bool tlb_is_huge_page(const struct tlb *tlb, uint64_t address)
{
	return (address >= DIRECT_MAP_START && address < DIRECT_MAP_END &&
		!tlb->splits_direct_map) |
	       (address >= VMEMMAP_START && address < VMEMMAP_END) |
	       is_kernel_image_address(address);
}

/* Return the key of the page that contains @address, in the current address space. */
static inline uint64_t tlb_get_page_key(const struct tlb *tlb, uint64_t address)
{
	uint64_t page = address >> (tlb_is_huge_page(tlb, address) ? HUGE_PAGE_SHIFT : PAGE_SHIFT);
	uint64_t tag = is_kernel_address(address) ? 0 : tlb->user_tag;

	return ((page ^ tag) + tlb->epoch) | CACHE_KEY_VALID;
}

/* Look up @key in @l1, which is the iTLB or the dTLB of @tlb. Return the delay in ticks. */
static inline uint32_t tlb_translate_page(struct tlb *tlb, struct events *events,
					  struct randomized_cache *l1, uint64_t key)
{
	uint32_t l1_miss_ticks = l1 == &tlb->itlb ? tlb->itlb_miss_ticks : tlb->dtlb_miss_ticks;

	if (!randomized_cache_access_key(l1, key, key, true))
		return 0;
	if (!cache_access_key(&tlb->l2, key, key))
		return l1_miss_ticks;
	events->tlb_misses++;
	return l1_miss_ticks + tlb->page_walk_ticks;
}

static inline uint16_t *tlb_get_generation(struct tlb *tlb, uint64_t address_space_tag)
{
	return &tlb->generations[(address_space_tag >> 32) % NR_TLB_GENERATIONS];
}

static inline void tlb_set_address_space(struct tlb *tlb, uint64_t address_space_tag)
{
	uint64_t generation = *tlb_get_generation(tlb, address_space_tag);

	tlb->user_tag = address_space_tag ^ generation << TLB_GENERATION_SHIFT;
}

/* Flush the user pages of the current address space, whose tag is @address_space_tag. */
static inline void tlb_flush_address_space(struct tlb *tlb, uint64_t address_space_tag)
{
	++*tlb_get_generation(tlb, address_space_tag);
	tlb_set_address_space(tlb, address_space_tag);
}

static inline void tlb_flush_all(struct tlb *tlb)
{
	tlb->epoch += 1ull << (64 - PAGE_SHIFT);
}

static inline void tlb_flush_page(struct tlb *tlb, uint64_t address)
{
	uint64_t key = tlb_get_page_key(tlb, address);

	randomized_cache_remove_entry(&tlb->dtlb, key, key, true);
	randomized_cache_remove_entry(&tlb->itlb, key, key, true);
	cache_remove_entry(&tlb->l2, key, key);
}

#endif
