/* SPDX-License-Identifier: GPL-2.0-only */
/* Assertions and a CPU profile. Each test file is a program that exits at its first failure. */
#ifndef TEST_CHECK_H
#define TEST_CHECK_H

#include <err.h>
#include <stdlib.h>

#include "cpu_profile.h"

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof((array)[0]))

/* Expand a string literal to two arguments: its bytes and their number. */
#define CODE_BYTES(bytes)	(const uint8_t *)bytes, sizeof(bytes) - 1

#define CHECK_COMPARE(actual, op, expected) do {					\
	long long actual_ = (actual), expected_ = (expected);				\
											\
	if (!(actual_ op expected_))							\
		errx(EXIT_FAILURE, "%s:%d: %s is %lld (%#llx), expected %s %lld",	\
		    __func__, __LINE__, #actual, actual_, actual_, #op, expected_);	\
} while (0)

#define CHECK_EQUAL(actual, expected)	CHECK_COMPARE(actual, ==, expected)

static const struct cpu_profile test_cpu_profile = {
	.btb_sets = 64, .btb_ways = 4,
	.rsb_entries = 16,
	.history_length = 93, .direction_entries = 8192, .indirect_entries = 2048,
	.history_of_all_branches = true, .history_target_mask = 0xffff, .fast_btb_entries = 64,
	.rob_entries = 192, .scheduler_entries = 60, .fetch_width = 8,
	.uop_cache_entries = 1536, .decode_bytes = 16, .decode_width = 4,
	.alu_ports = 4, .branch_ports = 2, .load_ports = 2, .store_ports = 1,
	.icache_sets = 64, .icache_ways = 8, .dcache_sets = 64, .dcache_ways = 8,
	.l2_sets = 512, .l2_ways = 8, .l3_kib = 32768,
	.tlb_entries = 64, .l2_tlb_entries = 1536,
	.cr3_assumes_pcid = true,

	.instruction_cycles = 0.25,
	.taken_branch_cycles = 1, .call_cycles = 1, .slow_branch_cycles = 3, .indirect_cycles = 5,
	.mispredict_cycles = 16, .return_mispredict_cycles = 20, .redirect_cycles = 8,
	.load_cycles = 4, .forward_cycles = 6, .slow_forward_cycles = 9, .blocked_load_cycles = 24,
	.divide_cycles = 30, .float_cycles = 5,
	.microcode_cycles = 25, .fence_cycles = 10,
	.dcache_miss_cycles = 8, .l2_miss_cycles = 30,
	.tlb_miss_cycles = 7, .page_walk_cycles = 100,
};

#endif
