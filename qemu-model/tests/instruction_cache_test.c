// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"
#include "instruction_cache.h"

#define CODE_START	0x10000
#define BLOCK_SIZE	0x20
#define ICACHE_SIZE	32768

#define NR_WARMUP_ROUNDS	50
#define NR_ROUNDS		200

/* Return the events of NR_ROUNDS iterations of a loop of @size bytes, after a warm-up. */
static struct events fetch_loop(unsigned int size)
{
	struct instruction_cache icache = icache_create(&test_cpu_profile);
	struct events events = {};

	for (int i = -NR_WARMUP_ROUNDS; i < NR_ROUNDS; i++) {
		if (!i)
			events = (struct events){};
		for (uint64_t pc = CODE_START; pc < CODE_START + size; pc += BLOCK_SIZE)
			icache_fetch_lines(&icache, &events, pc, pc + BLOCK_SIZE);
	}
	icache_free(&icache);
	return events;
}

static void test_loop_within_capacity_hits(void)
{
	CHECK_EQUAL(fetch_loop(ICACHE_SIZE).icache_misses, 0);
}

static void test_extra_line_thrashes_one_set(void)
{
	struct events events = fetch_loop(ICACHE_SIZE + 64);

	CHECK_EQUAL(events.icache_misses, (test_cpu_profile.icache_ways + 1) * NR_ROUNDS);
	CHECK_EQUAL(events.icache_stalls, NR_ROUNDS);	/* only the backward jump stalls */
}

static void test_mask_has_missing_lines(void)
{
	struct instruction_cache icache = icache_create(&test_cpu_profile);
	struct events events = {};

	CHECK_EQUAL(icache_fetch_lines(&icache, &events, CODE_START + 64, CODE_START + 65), 1);
	CHECK_EQUAL(icache_fetch_lines(&icache, &events, CODE_START + 63, CODE_START + 129), 0b101);
	icache_free(&icache);
}

int main(void)
{
	test_mask_has_missing_lines();
	test_loop_within_capacity_hits();
	test_extra_line_thrashes_one_set();
}
