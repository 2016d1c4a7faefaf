// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"
#include "kernel_layout.h"
#include "memory.h"

#define USER_DATA	0x10000000ull
#define KIB	1024ull
#define PAGE_SIZE	(4 * KIB)

/* A stride that the prefetcher does not follow, and that reaches every set. */
#define STRIDE	(3 * 64)

static struct memory memory;
static struct events events;

/* Read @nr_accesses addresses @stride bytes apart, and return the mean delay in cycles. */
static uint64_t read_array(uint64_t base, uint64_t stride, unsigned int nr_accesses)
{
	uint64_t ticks = 0;

	events = (struct events){};
	for (unsigned int i = 0; i < nr_accesses; i++)
		ticks += memory_access_line(&memory, &events, base + i * stride);
	return ticks / nr_accesses / TICKS_PER_CYCLE;
}

static void reset_memory(const struct cpu_profile *cpu_profile)
{
	memory_free(&memory);
	memory_init(&memory, cpu_profile);
}

static uint64_t read_array_twice(uint64_t base, uint64_t stride, unsigned int nr_accesses)
{
	reset_memory(&test_cpu_profile);
	read_array(base, stride, nr_accesses);
	return read_array(base, stride, nr_accesses);
}

static void test_cache_capacity(void)
{
	CHECK_EQUAL(read_array_twice(DIRECT_MAP_START, STRIDE, 512), 0);
	CHECK_EQUAL(read_array_twice(DIRECT_MAP_START, STRIDE, 4096),
		    test_cpu_profile.dcache_miss_cycles);
	CHECK_EQUAL(events.dcache_misses, 4096);
	CHECK_EQUAL(events.l2_misses, 0);
	CHECK_EQUAL(read_array_twice(DIRECT_MAP_START, STRIDE, 8192),
		    test_cpu_profile.dcache_miss_cycles + test_cpu_profile.l2_miss_cycles);
	CHECK_EQUAL(events.l2_misses, 8192);

	/* A sequential stream has as many misses, but the prefetcher hides their delay. */
	CHECK_EQUAL(read_array_twice(DIRECT_MAP_START, 64, 8192), 0);
	CHECK_EQUAL(events.l2_misses, 8192);

	/* Filling an empty way is a miss. */
	reset_memory(&test_cpu_profile);
	read_array(USER_DATA, STRIDE, 512);
	CHECK_EQUAL(events.dcache_misses, 512);
	CHECK_EQUAL(events.l2_misses, 512);
	CHECK_EQUAL(events.tlb_misses, 512 * STRIDE / PAGE_SIZE);
}

/* Many of these misses are adjacent to a line that is the MRU entry of its set. */
static void test_random_misses_are_not_prefetched(void)
{
	uint64_t nr_stalls = 0;

	reset_memory(&test_cpu_profile);
	events = (struct events){};
	srand(1);
	for (int i = 0; i < 100000; i++)
		nr_stalls += memory_access_line(&memory, &events,
						DIRECT_MAP_START + rand() % (64 * KIB)) > 0;
	CHECK_COMPARE(events.dcache_misses, >, 45000);
	CHECK_COMPARE(nr_stalls, >, events.dcache_misses * 0.99);
}

/* The two streams use the same set at the same time, as those of a page copy do. */
static void test_interleaved_streams_are_prefetched(int stride)
{
	uint64_t nr_stalls = 0;

	reset_memory(&test_cpu_profile);
	for (int i = 0; i < 1000; i++) {
		nr_stalls += memory_access_line(&memory, &events,
						DIRECT_MAP_START + 256 * KIB + i * stride) > 0;
		nr_stalls += memory_access_line(&memory, &events,
						DIRECT_MAP_START + 768 * KIB + i * stride) > 0;
	}
	CHECK_COMPARE(nr_stalls, <, 100);
}

static void test_access_covers_each_line(void)
{
	reset_memory(&test_cpu_profile);
	events = (struct events){};
	memory_access_data(&memory, &events, &(struct access){ .size = 8 }, USER_DATA + 56);
	CHECK_EQUAL(events.dcache_misses, 1);
	memory_access_data(&memory, &events, &(struct access){ .size = 8 }, USER_DATA + 57);
	CHECK_EQUAL(events.dcache_misses, 2);
	memory_access_data(&memory, &events, &(struct access){ .size = 512 },
			   USER_DATA + PAGE_SIZE);
	CHECK_EQUAL(events.dcache_misses, 2 + 8);
}

static void test_tlb_flushes(void)
{
	read_array_twice(USER_DATA, PAGE_SIZE, 16);
	memory_access_data(&memory, &events, &(struct access){ .kind = ACCESS_INVLPG },
			   USER_DATA + PAGE_SIZE + 8);
	read_array(USER_DATA, PAGE_SIZE, 16);
	CHECK_EQUAL(events.tlb_misses, 1);

	/* Flushing one address space preserves the entries of the kernel and of other processes. */
	read_array(DIRECT_MAP_START, PAGE_SIZE, 1);
	memory_set_address_space(&memory, 0x4000);
	read_array(USER_DATA, PAGE_SIZE, 16);
	memory_flush_address_space(&memory);
	read_array(USER_DATA, PAGE_SIZE, 16);
	CHECK_EQUAL(events.tlb_misses, 16);
	read_array(DIRECT_MAP_START, PAGE_SIZE, 1);
	CHECK_EQUAL(events.tlb_misses, 0);
	memory_set_address_space(&memory, 0);
	read_array(USER_DATA, PAGE_SIZE, 16);
	CHECK_EQUAL(events.tlb_misses, 0);
}

static void test_tlb_capacity(void)
{
	CHECK_EQUAL(read_array_twice(USER_DATA, PAGE_SIZE + 64, 60), 0);
	CHECK_EQUAL(read_array_twice(USER_DATA, PAGE_SIZE + 64, 256),
		    test_cpu_profile.tlb_miss_cycles);
	CHECK_EQUAL(events.tlb_misses, 0);
	read_array_twice(USER_DATA, PAGE_SIZE, 1536);
	CHECK_EQUAL(events.tlb_misses, 0);
	read_array_twice(USER_DATA, PAGE_SIZE, 2048);
	CHECK_EQUAL(events.tlb_misses, 2048);
	read_array_twice(DIRECT_MAP_START, PAGE_SIZE, 2048);
	CHECK_EQUAL(events.tlb_misses, 0);
}

/* With full TLBs, access 16 pages before and after a CR3 write. Return the page walks after it. */
static uint64_t count_walks_after_switch(bool has_pcid, uint64_t old_cr3, uint64_t new_cr3)
{
	struct cpu_profile cpu_profile = test_cpu_profile;

	cpu_profile.cr3_assumes_pcid = has_pcid;
	reset_memory(&cpu_profile);
	memory_set_address_space(&memory, old_cr3);
	read_array(2 * USER_DATA, PAGE_SIZE, 2048);
	read_array(USER_DATA, PAGE_SIZE, 16);
	memory_write_cr3(&memory);
	memory_set_address_space(&memory, new_cr3);
	read_array(USER_DATA, PAGE_SIZE, 16);
	return events.tlb_misses;
}

static void test_address_space_switches(void)
{
	CHECK_EQUAL(count_walks_after_switch(true, 0x4000, 0x5000), 0);	/* PTI */
	CHECK_EQUAL(count_walks_after_switch(true, 0x4000, 0x6000), 16);
	CHECK_EQUAL(count_walks_after_switch(false, 0x4000, 0x5000), 16);
}

static void test_only_lack_of_capacity_misses_l3(void)
{
	struct cpu_profile cpu_profile = test_cpu_profile;
	unsigned int l3_hit_cycles = cpu_profile.dcache_miss_cycles + cpu_profile.l2_miss_cycles;
	unsigned int nr_l3_lines = 8 * KIB * KIB / 64;

	cpu_profile.l3_kib = 8 * KIB;
	cpu_profile.l3_miss_cycles = 200;
	cpu_profile.tlb_miss_cycles = cpu_profile.page_walk_cycles = 0;
	reset_memory(&cpu_profile);
	for (int pass = 0; pass < 2; pass++) {
		CHECK_EQUAL(read_array(DIRECT_MAP_START, STRIDE, nr_l3_lines / 16), l3_hit_cycles);
		CHECK_COMPARE(events.l3_misses, <, events.l2_misses / 1000);
	}

	read_array(DIRECT_MAP_START, STRIDE, 4 * nr_l3_lines);
	CHECK_COMPARE(read_array(DIRECT_MAP_START, STRIDE, 4 * nr_l3_lines), >=,
		      l3_hit_cycles + 0.99 * cpu_profile.l3_miss_cycles);
}

static void test_refill_looks_up_only_missing_lines(void)
{
	reset_memory(&test_cpu_profile);
	events = (struct events){};
	memory_refill_icache(&memory, &events, USER_DATA, 0b101);
	CHECK_EQUAL(events.l2_misses, 2);
	memory_refill_icache(&memory, &events, USER_DATA, 0b111);
	CHECK_EQUAL(events.l2_misses, 3);
}

/* Like seccomp filters, these lines have one page offset and a stride of two pages. */
static void test_vmalloc_stride_causes_no_l2_conflict(void)
{
	read_array_twice(DIRECT_MAP_START, 2 * PAGE_SIZE, 36);
	CHECK_EQUAL(events.l2_misses, 36);
	read_array_twice(DIRECT_MAP_END + (1ull << 39), 2 * PAGE_SIZE, 36);
	CHECK_COMPARE(events.l2_misses, <, 18);
}

/* Eight page-aligned lines fill a set of the data cache, and the stack's line is a ninth. */
static void test_rekeying_moves_only_the_stack(void)
{
	for (uint64_t salt = 0; salt < 2; salt++) {
		reset_memory(&test_cpu_profile);
		randomized_cache_rekey(&memory.dcache, salt);
		for (int pass = 0; pass < 2; pass++) {
			read_array(DIRECT_MAP_START, PAGE_SIZE, 8);
			memory_access_line(&memory, &events, USER_STACK_START);
		}
		CHECK_EQUAL(events.dcache_misses, salt ? 0 : 9);
		read_array(DIRECT_MAP_START, PAGE_SIZE, 9);
		read_array(DIRECT_MAP_START, PAGE_SIZE, 9);
		CHECK_EQUAL(events.dcache_misses, 9);
	}
}

int main(void)
{
	test_cache_capacity();
	test_vmalloc_stride_causes_no_l2_conflict();
	test_rekeying_moves_only_the_stack();
	test_only_lack_of_capacity_misses_l3();
	test_refill_looks_up_only_missing_lines();
	test_random_misses_are_not_prefetched();
	test_interleaved_streams_are_prefetched(64);
	test_interleaved_streams_are_prefetched(-64);
	test_access_covers_each_line();
	test_tlb_flushes();
	test_tlb_capacity();
	test_address_space_switches();
	memory_free(&memory);
}
