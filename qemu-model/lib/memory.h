/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One core's memory hierarchy: the L1 data cache, L2 and L3, behind the TLBs.
 * Delays are in ticks, and are added to the latency of a hit.
 */
#ifndef MODEL_MEMORY_H
#define MODEL_MEMORY_H

#include "address.h"
#include "instruction_cache.h"
#include "l3_cache.h"
#include "prefetcher.h"
#include "randomized_cache.h"
#include "tlb.h"

/* Under PTI, a process's two page tables differ in bit 12. */
#define CR3_ADDRESS_SPACE_SHIFT	13

struct memory {
	struct randomized_cache dcache, l2;
	struct l3_cache l3;
	uint64_t address_space_tag;	/* distinguishes the user addresses of processes */
	/* The most recent lookups, or 0 after the mappings change. */
	uint64_t last_code_page, last_data_line;
	uint32_t icache_miss_ticks, dcache_miss_ticks, l2_miss_ticks, l3_miss_ticks;
	bool has_pcid;
	struct tlb tlb;
	struct prefetcher prefetcher;
};

void memory_init(struct memory *memory, const struct cpu_profile *cpu_profile);
void memory_free(struct memory *memory);

/* Switch to the address space of @cr3. This flushes nothing. */
void memory_set_address_space(struct memory *memory, uint64_t cr3);

/* Simulate the side effect of a CR3 write: without PCID, it flushes the TLBs. */
void memory_write_cr3(struct memory *memory);

/* Flush TLB entries: all, the current address space's user pages, or the page of @address. */
void memory_flush_tlbs(struct memory *memory);
void memory_flush_address_space(struct memory *memory);
void memory_flush_page(struct memory *memory, uint64_t address);

/* Look up the line and the page of @address, and return the delay. */
uint32_t memory_access_line(struct memory *memory, struct events *events, uint64_t address);

/* Count @access, look up each line that it covers, and return the longest delay. */
uint32_t memory_access_data(struct memory *memory, struct events *events,
			    const struct access *access, uint64_t address);

/* Look up the page of the code at @pc, and return the delay. */
uint32_t memory_translate_code(struct memory *memory, struct events *events, uint64_t pc);

/*
 * Look up in L2 the lines of code in @miss_mask, which icache_fetch_lines() returned for
 * @start. Return the delay beyond that of a hit.
 */
uint32_t memory_refill_icache(struct memory *memory, struct events *events, uint64_t start,
			      uint64_t miss_mask);

#endif
