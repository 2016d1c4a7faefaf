// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"
#include "trace.h"

#define TEXT_START	0xffffffff81000000
#define NR_FUNCTIONS	2000
#define FUNCTION_SIZE	160
#define KASLR_OFFSET	0x2600000

#define NR_HOT_FUNCTIONS	600

static struct layout_function functions[NR_FUNCTIONS + 1];
static struct trace trace;

/* The functions from number @shifted_index on are linked 48 bytes later. */
static struct layout_groups create_groups(uint64_t seed, unsigned int shifted_index)
{
	for (unsigned int i = 0; i <= NR_FUNCTIONS; i++) {
		functions[i] = (struct layout_function){
			.address = TEXT_START + i * FUNCTION_SIZE + (i >= shifted_index ? 48 : 0),
			.name_hash = hash_mix(i + 1),
			.alignment = i < NR_FUNCTIONS ? 16 : 0,
			.starts_group = !i || i == NR_FUNCTIONS,
		};
	}
	return layout_create_groups(functions, NR_FUNCTIONS + 1, seed);
}

static uint64_t move_code(const struct layout_groups *groups, uint64_t pc, uint64_t kaslr_offset)
{
	return layout_get_address(layout_get_salt(1, 5),
				  layout_locate_code(groups, pc, kaslr_offset), pc);
}

static void test_layout_is_independent_of_link_address(void)
{
	struct layout_groups groups = create_groups(1, NR_FUNCTIONS);
	uint64_t addresses[NR_FUNCTIONS];
	unsigned int nr_adjacent = 0;

	for (unsigned int i = 0; i < NR_FUNCTIONS; i++) {
		addresses[i] = move_code(&groups, TEXT_START + i * FUNCTION_SIZE + 3, 0);
		CHECK_EQUAL(addresses[i] % 16, 3);
		nr_adjacent += i && addresses[i] == addresses[i - 1] + FUNCTION_SIZE;
	}
	CHECK_EQUAL(nr_adjacent, NR_FUNCTIONS - (groups.nr_leaders - 1));
	CHECK_COMPARE(groups.nr_leaders, >, NR_FUNCTIONS / 50);
	CHECK_COMPARE(groups.nr_leaders, <, NR_FUNCTIONS / 10);

	groups = create_groups(1, 0);
	for (unsigned int i = 0; i < NR_FUNCTIONS; i++) {
		uint64_t pc = TEXT_START + KASLR_OFFSET + i * FUNCTION_SIZE + 48 + 3;

		CHECK_EQUAL(move_code(&groups, pc, KASLR_OFFSET), addresses[i]);
	}
}

static void test_code_without_symbols(void)
{
	struct layout_groups groups = create_groups(1, NR_FUNCTIONS);
	uint64_t module_code = 0xffffffffc0001234;

	CHECK_EQUAL(move_code(&groups, 0x401234, 0), 0x401234);
	CHECK_COMPARE(move_code(&groups, module_code, 0), !=, module_code);
	CHECK_EQUAL(move_code(&groups, module_code, 0) % 64, module_code % 64);
	CHECK_EQUAL(move_code(&groups, module_code + 100, 0),
		    move_code(&groups, module_code, 0) + 100);
}

/* Return the instruction-cache misses of a loop over @nr_functions, after its first batches. */
static uint64_t count_loop_misses(unsigned int nr_functions, unsigned int repeat_count,
				  bool varies)
{
	struct layout_groups groups = create_groups(1, NR_FUNCTIONS);
	struct arena arena = {};
	struct core *core = core_create(&test_cpu_profile, &arena, NULL);
	struct block *blocks[NR_HOT_FUNCTIONS];
	uint64_t nr_misses, step = 0;

	layout_sampler_init(core, 1, varies);
	for (unsigned int i = 0; i < nr_functions; i++) {
		blocks[i] = arena_alloc(&arena, block_get_alloc_size(1, 5));
		block_append_insn(blocks[i], CODE_BYTES("\xe9\x01\x01\x01\x01"));
		blocks[i]->position = layout_locate_code(&groups, TEXT_START + i * FUNCTION_SIZE, 0);
	}
	trace.in_region = true;
	trace.detail_level = DETAIL_TIMED;
	for (int batch = 0; batch < 40; batch++) {
		if (batch == 10)
			core_reset_events(core);
		for (int n = 0; n < TRACE_BATCH_BLOCKS; n++) {
			unsigned int i = step++ / repeat_count % nr_functions;

			trace_record_block(&trace, blocks[i], TEXT_START + i * FUNCTION_SIZE);
		}
		trace_replay(&trace, core);
		trace_clear(&trace);
	}
	nr_misses = core->events[MODE_KERNEL].icache_misses;
	core_free(core);
	arena_clear(&arena);
	return nr_misses;
}

/* One iteration of this loop is longer than a batch, and its lines fit under any layout. */
static void test_changing_layout_causes_no_cold_miss(void)
{
	CHECK_EQUAL(count_loop_misses(40, 300, true), 0);
}

static void test_changing_layout_keeps_capacity_misses(void)
{
	uint64_t fixed_count = count_loop_misses(NR_HOT_FUNCTIONS, 1, false);
	uint64_t varied_count = count_loop_misses(NR_HOT_FUNCTIONS, 1, true);

	CHECK_COMPARE(varied_count, !=, fixed_count);
	CHECK_COMPARE(varied_count, >, fixed_count * 3 / 4);
	CHECK_COMPARE(varied_count, <, fixed_count * 5 / 4);
}

int main(void)
{
	test_layout_is_independent_of_link_address();
	test_code_without_symbols();
	test_changing_layout_causes_no_cold_miss();
	test_changing_layout_keeps_capacity_misses();
}
