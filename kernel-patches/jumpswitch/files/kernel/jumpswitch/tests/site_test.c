// SPDX-License-Identifier: GPL-2.0-only
/* Decode the running kernel's own sites. */
#include <linux/kallsyms.h>
#include <linux/slab.h>
#include <linux/stacktrace.h>

#include <asm/setup.h>

#include "../internal.h"
#include "interpreter.h"

/* The first instruction of a site changes at run time. */
#define GUARD_SIZE	7

/* The barrier prevents a tail jump. */
static noinline void call_with_three_arguments(void (*fn)(long a, void *b, int c))
{
	fn(1, NULL, 3);
	barrier();
}

static noinline void jump_with_one_argument(void (*fn)(long a))
{
	fn(1);
}

static noinline __nojumpswitch void call_and_jump_without_sites(void (*fn)(void))
{
	fn();
	fn();
}

struct site_search {
	unsigned long start, size;
	bool is_return;
	struct jumpswitch_site found;
};

static void match_site(struct jumpswitch_site *site, void *arg)
{
	struct site_search *search = arg;

	if (site->addr - search->start < search->size &&
	    jumpswitch_is_return(site) == search->is_return)
		search->found = *site;
}

/* Return a copy of a return or of another site within @function, or one whose addr is 0. */
static struct jumpswitch_site search_function(const void *function, bool is_return)
{
	struct site_search search = { .start = (unsigned long)function, .is_return = is_return };
	unsigned long offset;

	kallsyms_lookup_size_offset(search.start, &search.size, &offset);
	mutex_lock(&jumpswitch_mutex);
	jumpswitch_walk_sites(match_site, &search);
	mutex_unlock(&jumpswitch_mutex);
	return search.found;
}

static struct jumpswitch_site find_site_in(const void *function)
{
	return search_function(function, false);
}

static unsigned int select_mask(unsigned int arg_mask)
{
	return jumpswitch_mask.value ? arg_mask : 0;
}

static void test_call_masks_its_arguments(struct kunit *test)
{
	struct jumpswitch_site site = find_site_in(call_with_three_arguments);
	bool has_plugin = IS_ENABLED(CONFIG_GCC_PLUGIN_JUMPSWITCH);

	if (jumpswitch_mode == JUMPSWITCH_MODE_OFF)
		kunit_skip(test, "JumpSwitches are off");

	KUNIT_ASSERT_NE(test, site.addr, 0);
	KUNIT_EXPECT_EQ(test, site.arg_mask, select_mask(has_plugin ? 0x7 : JUMPSWITCH_ALL_ARGS));
}

static void test_tail_jump_masks_all_arguments(struct kunit *test)
{
	struct jumpswitch_site site = find_site_in(jump_with_one_argument);

	if (jumpswitch_mode < JUMPSWITCH_MODE_TAILS)
		kunit_skip(test, "tail jumps are not sites in this mode");

	KUNIT_ASSERT_NE(test, site.addr, 0);
	KUNIT_EXPECT_EQ(test, site.arg_mask, select_mask(JUMPSWITCH_ALL_ARGS));
}

static void test_nojumpswitch_has_no_site(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, find_site_in(call_and_jump_without_sites).addr, 0);
}

static void test_only_compiled_returns_are_sites(struct kunit *test)
{
	/* This assembly function returns its result in ZF. */
	void *assembly = (void *)kallsyms_lookup_name("this_cpu_cmpxchg16b_emu");

	if (!jumpswitch_returns)
		kunit_skip(test, "returns are off");

	KUNIT_EXPECT_NE(test, search_function(call_with_three_arguments, true).addr, 0);
	KUNIT_ASSERT_NOT_NULL(test, assembly);
	KUNIT_EXPECT_EQ(test, search_function(assembly, true).addr, 0);
	KUNIT_EXPECT_EQ(test, search_function(jumpswitch_record, true).addr, 0);
}

/*
 * Write a stub that returns to this function's caller, and unwind from the state
 * at its last jump. Return the address that the unwinder finds next.
 */
static noinline unsigned long unwind_from_return_stub(void)
{
	struct jumpswitch_case caller = { _RET_IP_, _RET_IP_, 1 };
	struct jumpswitch_stub stub = {
		.reg = JUMPSWITCH_REG_RETURN, .cases = &caller, .nr_cases = 1, .nr_ordered = 1,
		.miss = _RET_IP_
	};
	unsigned long addr, *frame = __builtin_frame_address(0), entries[2] = {};
	struct pt_regs regs = { .cs = __KERNEL_CS, .bp = frame[0], .sp = (unsigned long)&frame[2] };
	u8 code[JUMPSWITCH_RETURN_STUB_SIZE(1)];
	size_t size = arch_jumpswitch_emit_stub(code, 0, &stub);

	mutex_lock(&jumpswitch_mutex);
	addr = jumpswitch_arena_alloc(size, NULL);
	if (addr) {
		arch_jumpswitch_emit_stub(code, addr, &stub);
		jumpswitch_arena_write(addr, code, size);
		/* The stub ends with that jump and the one for a miss, each with a trap. */
		regs.ip = addr + size - 2 * (JUMPSWITCH_BRANCH_SIZE + 1);
		stack_trace_save_regs(&regs, entries, ARRAY_SIZE(entries), 0);
		jumpswitch_arena_retire(addr, size);
		jumpswitch_commit();
	}
	mutex_unlock(&jumpswitch_mutex);
	return entries[1];
}

static void test_return_stub_unwinds_after_pop(struct kunit *test)
{
	if (!jumpswitch_returns)
		kunit_skip(test, "returns are off");

	KUNIT_EXPECT_EQ(test, unwind_from_return_stub(), _RET_IP_);
}

/* A failed assertion ends the thread, so the sites are checked without jumpswitch_mutex. */
struct site_copy {
	struct jumpswitch_site site;
	u8 head[64];
};

struct snapshot {
	struct site_copy *copies;
	unsigned int count, capacity;
};

static void copy_inline_site(struct jumpswitch_site *site, void *arg)
{
	struct snapshot *snapshot = arg;

	if (site->head && snapshot->count < snapshot->capacity) {
		struct site_copy *copy = &snapshot->copies[snapshot->count++];

		copy->site = *site;
		memcpy(copy->head, (void *)site->head, site->head_size);
	}
}

static void check_inline_site(struct kunit *test, const struct site_copy *copy)
{
	const struct jumpswitch_site *site = &copy->site;
	struct test_code code = { copy->head, site->head, site->head_size, site->reg };
	/* As after a compare that failed. */
	struct test_cpu cpu = { .ip = site->head + GUARD_SIZE, .value = 1, .key = 2 };

	KUNIT_ASSERT_EQ(test, jumpswitch_test_speculate(test, &code, cpu, site->arg_mask, 0,
							site->addr), 1);
}

static void test_inline_sites_mask_on_misprediction(struct kunit *test)
{
	struct snapshot snapshot = { .capacity = jumpswitch_totals.sites };
	unsigned int i;

	if (!IS_ENABLED(CONFIG_GCC_PLUGIN_JUMPSWITCH) || jumpswitch_mode == JUMPSWITCH_MODE_OFF)
		kunit_skip(test, "there are no inline sites");

	snapshot.copies = kvcalloc(snapshot.capacity, sizeof(*snapshot.copies), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, snapshot.copies);
	mutex_lock(&jumpswitch_mutex);
	jumpswitch_walk_sites(copy_inline_site, &snapshot);
	mutex_unlock(&jumpswitch_mutex);

	KUNIT_EXPECT_GE(test, snapshot.count, __jumpswitch_sites_end - __jumpswitch_sites);
	for (i = 0; i < snapshot.count; i++)
		check_inline_site(test, &snapshot.copies[i]);
	kvfree(snapshot.copies);
}

/* perf dereferences an address in NMI if kernel_text_address() accepts it. */
static void test_instance_page_is_text_only_to_unwinders(struct kunit *test)
{
	KUNIT_EXPECT_FALSE(test, kernel_text_address(jumpswitch_instance_addr));
	KUNIT_EXPECT_TRUE(test, __kernel_text_address(jumpswitch_instance_addr));
}

static void test_instance_page_follows_kaslr(struct kunit *test)
{
	if (!jumpswitch_instances.value || !kaslr_offset())
		kunit_skip(test, "instances or KASLR are off");

	KUNIT_EXPECT_LT(test, jumpswitch_instance_addr, __START_KERNEL_map - PAGE_SIZE);
	KUNIT_EXPECT_LT(test, MODULES_END - jumpswitch_instance_addr, (unsigned long)S32_MAX);
}

static struct kunit_case site_tests[] = {
	KUNIT_CASE(test_call_masks_its_arguments),
	KUNIT_CASE(test_tail_jump_masks_all_arguments),
	KUNIT_CASE(test_nojumpswitch_has_no_site),
	KUNIT_CASE(test_only_compiled_returns_are_sites),
	KUNIT_CASE(test_return_stub_unwinds_after_pop),
	KUNIT_CASE(test_inline_sites_mask_on_misprediction),
	KUNIT_CASE(test_instance_page_is_text_only_to_unwinders),
	KUNIT_CASE(test_instance_page_follows_kaslr),
	{}
};

static struct kunit_suite site_suite = {
	.name		= "jumpswitch-site",
	.test_cases	= site_tests,
};
kunit_test_suite(site_suite);
