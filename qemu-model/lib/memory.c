// SPDX-License-Identifier: GPL-2.0-only
#include <sys/param.h>

#include "hash.h"
#include "kernel_layout.h"
#include "memory.h"

#define LINE_SIZE	(1u << LINE_SHIFT)

void memory_init(struct memory *memory, const struct cpu_profile *cpu_profile)
{
	struct cache dcache = cache_create(cpu_profile->dcache_sets, cpu_profile->dcache_ways);
	struct cache l2 = cache_create(cpu_profile->l2_sets, cpu_profile->l2_ways);

	*memory = (struct memory){
		.dcache = randomized_cache_create(dcache, PAGE_SHIFT - LINE_SHIFT),
		.l2 = randomized_cache_create(l2, PAGE_SHIFT - LINE_SHIFT),
		.l3 = l3_create(cpu_profile),
		.icache_miss_ticks = convert_to_ticks(cpu_profile->icache_miss_cycles),
		.dcache_miss_ticks = convert_to_ticks(cpu_profile->dcache_miss_cycles),
		.l2_miss_ticks = convert_to_ticks(cpu_profile->l2_miss_cycles),
		.l3_miss_ticks = convert_to_ticks(cpu_profile->l3_miss_cycles),
		.has_pcid = cpu_profile->cr3_assumes_pcid,
	};
	tlb_init(&memory->tlb, cpu_profile);
}

void memory_free(struct memory *memory)
{
	randomized_cache_free(&memory->dcache);
	randomized_cache_free(&memory->l2);
	l3_free(&memory->l3);
	tlb_free(&memory->tlb);
}

static void invalidate_last_lookups(struct memory *memory)
{
	memory->last_code_page = memory->last_data_line = 0;
}

void memory_set_address_space(struct memory *memory, uint64_t cr3)
{
	uint64_t hash = hash_u64(cr3 >> CR3_ADDRESS_SPACE_SHIFT);

	/* The line's index within its page selects the set, and is the same in every process. */
	memory->address_space_tag = hash << (PAGE_SHIFT - LINE_SHIFT);
	tlb_set_address_space(&memory->tlb, memory->address_space_tag);
	invalidate_last_lookups(memory);
}

void memory_flush_address_space(struct memory *memory)
{
	tlb_flush_address_space(&memory->tlb, memory->address_space_tag);
	invalidate_last_lookups(memory);
}

void memory_flush_tlbs(struct memory *memory)
{
	tlb_flush_all(&memory->tlb);
	invalidate_last_lookups(memory);
}

void memory_write_cr3(struct memory *memory)
{
	if (!memory->has_pcid)
		memory_flush_tlbs(memory);
}

void memory_flush_page(struct memory *memory, uint64_t address)
{
	tlb_flush_page(&memory->tlb, address);
	invalidate_last_lookups(memory);
}

/*
 * L2 is indexed by physical address. If @is_scattered, the page's colour is unrelated to its
 * virtual address, whose regular stride would cause conflicts that no real cache has.
 */
static uint32_t access_l2(struct memory *memory, struct events *events, uint64_t line,
			  bool is_scattered, bool is_movable)
{
	uint64_t index = is_scattered ? line + hash_mix(line) * LINES_PER_PAGE : line;

	if (!randomized_cache_access_key(&memory->l2, index, line, is_movable))
		return 0;
	events->l2_misses++;
	return memory->l2_miss_ticks;
}

/* Omitting the process's tag approximates the reuse of physical pages by short-lived processes. */
static uint32_t access_l3(struct memory *memory, struct events *events, uint64_t virtual_line)
{
	if (!l3_access_line(&memory->l3, virtual_line))
		return 0;
	events->l3_misses++;
	return memory->l3_miss_ticks;
}

uint32_t memory_access_line(struct memory *memory, struct events *events, uint64_t address)
{
	uint64_t virtual_line = address >> LINE_SHIFT | CACHE_KEY_VALID, line, nr_l2_misses;
	/* The linker or ASLR chose these offsets in a page, so a layout may change them. */
	bool is_movable = is_kernel_image_address(address) | is_user_stack_address(address);
	struct tlb *tlb = &memory->tlb;
	uint32_t delay, miss_delay;

	/* Repeating the most recent lookup would hit, and change no state. */
	if (virtual_line == memory->last_data_line)
		return 0;
	memory->last_data_line = virtual_line;

	line = (virtual_line ^ (is_kernel_address(address) ? 0 : memory->address_space_tag)) |
	       CACHE_KEY_VALID;
	delay = tlb_translate_page(tlb, events, &tlb->dtlb, tlb_get_page_key(tlb, address));
	if (!randomized_cache_access_key(&memory->dcache, line, line, is_movable))
		return delay;

	events->dcache_misses++;
	nr_l2_misses = events->l2_misses;
	miss_delay = memory->dcache_miss_ticks +
		     access_l2(memory, events, line, is_vmalloc_address(address), is_movable);
	if (events->l2_misses != nr_l2_misses)
		miss_delay += access_l3(memory, events, virtual_line);
	if (prefetcher_record_miss(&memory->prefetcher, virtual_line))
		return delay;
	return delay + miss_delay;
}

uint32_t memory_access_data(struct memory *memory, struct events *events,
			    const struct access *access, uint64_t address)
{
	unsigned int nr_lines = (address % LINE_SIZE + access->size + LINE_SIZE - 1) / LINE_SIZE;
	uint32_t delay = 0;

	if (access->kind == ACCESS_INVLPG) {
		memory_flush_page(memory, address);
		return 0;
	}
	events->accesses++;
	if (access->kind == ACCESS_GATHER) {
		events->unknown_accesses++;
		return 0;
	}
	do {
		uint32_t line_delay = memory_access_line(memory, events, address);

		delay = MAX(delay, line_delay);
		address += LINE_SIZE;
	} while (--nr_lines);
	events->miss_ticks += access->kind == ACCESS_LOAD ? delay : 0;
	return delay;
}

/* Processes share their code, so its lines have no address space tag. They always hit L3. */
uint32_t memory_refill_icache(struct memory *memory, struct events *events, uint64_t start,
			      uint64_t miss_mask)
{
	bool is_scattered = is_vmalloc_address(start), is_movable = is_kernel_address(start);
	uint32_t delay = 0;

	for (; miss_mask; miss_mask &= miss_mask - 1) {
		uint64_t line = (start >> LINE_SHIFT) + __builtin_ctzll(miss_mask);

		delay = access_l2(memory, events, line | CACHE_KEY_VALID, is_scattered,
				  is_movable) ?: delay;
	}
	return delay;
}

uint32_t memory_translate_code(struct memory *memory, struct events *events, uint64_t pc)
{
	uint64_t page = tlb_get_page_key(&memory->tlb, pc);

	if (page == memory->last_code_page)
		return 0;
	memory->last_code_page = page;
	return tlb_translate_page(&memory->tlb, events, &memory->tlb.itlb, page);
}
