// SPDX-License-Identifier: GPL-2.0-only
/* Run random stubs on the interpreter. */
#include <linux/jumpswitch_arch.h>
#include <linux/log2.h>
#include <linux/prandom.h>
#include <linux/sizes.h>

#include <asm/text-patching.h>

#include "../policy.h"
#include "interpreter.h"

#define STUB_IP		jumpswitch_instance_addr
#define FIRST_KEY	0xffffffff81000000UL
#define MISS		0xffffffffa0000000UL
#define ROUNDS		300

struct fixture {
	struct jumpswitch_stub stub;
	struct jumpswitch_case cases[JUMPSWITCH_MAX_SLOTS];
	u64 tree_weight;
	size_t size;
	u8 code[2 * JUMPSWITCH_RETURN_STUB_SIZE(JUMPSWITCH_MAX_SLOTS)];
};

static DEFINE_PER_CPU(u32, counter);

static bool is_depth_tracked(void)
{
	return arch_jumpswitch_fallback(0, true) != arch_jumpswitch_fallback(0, false);
}

static struct test_code get_code(const struct fixture *f)
{
	return (struct test_code){ f->code, STUB_IP, f->size, f->stub.reg };
}

static struct test_cpu run_stub(struct kunit *test, const struct fixture *f, unsigned long value)
{
	struct test_cpu cpu = { .ip = STUB_IP, .value = value };
	struct test_code code = get_code(f);

	jumpswitch_test_run(test, &code, &cpu);
	return cpu;
}

static unsigned int get_random_below(struct rnd_state *random, unsigned int limit)
{
	return prandom_u32_state(random) % limit;
}

static void make_stub(struct fixture *f, struct rnd_state *random)
{
	unsigned int weight_limit, i, nr = get_random_below(random, JUMPSWITCH_MAX_SLOTS + 1);
	unsigned long key = FIRST_KEY;

	f->stub = (struct jumpswitch_stub) {
		.reg		= get_random_below(random, 16),
		.is_called	= get_random_below(random, 2),
		.cases		= f->cases,
		.nr_cases	= nr,
		.nr_ordered	= min(nr, get_random_below(random, 4)),
		.record		= get_random_below(random, 3),
		.miss		= MISS,
	};

	if (get_random_below(random, 2))
		f->stub.counter = &counter;

	if (get_random_below(random, 4))
		f->stub.arg_mask = get_random_below(random, JUMPSWITCH_ALL_ARGS + 1);

	if (IS_ENABLED(CONFIG_JUMPSWITCH_RETURNS) && !get_random_below(random, 4))
		f->stub.reg = JUMPSWITCH_REG_RETURN;

	if (jumpswitch_test_is_return(f->stub.reg)) {
		f->stub.arg_mask = f->stub.arg_mask ? JUMPSWITCH_ALL_ARGS : 0;
		f->stub.is_called = false;
	}

	f->tree_weight = 0;
	for (i = 0; i < nr; i++) {
		key += 2 + get_random_below(random, SZ_1M);
		f->cases[i].key = key;
		f->cases[i].target = key + SZ_256M;
		weight_limit = BIT(get_random_below(random, 32));
		f->cases[i].weight = 1 + get_random_below(random, weight_limit);
		if (i >= f->stub.nr_ordered)
			f->tree_weight += f->cases[i].weight;
	}
	f->size = arch_jumpswitch_emit_stub(f->code, STUB_IP, &f->stub);
}

static size_t get_size_limit(const struct jumpswitch_stub *stub)
{
	if (jumpswitch_test_is_return(stub->reg))
		return JUMPSWITCH_RETURN_STUB_SIZE(stub->nr_cases);

	return JUMPSWITCH_STUB_SIZE(stub->nr_cases, hweight32(stub->arg_mask));
}

static void for_random_stubs(struct kunit *test, void (*check)(struct kunit *, struct fixture *))
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);
	struct rnd_state random;
	unsigned int round;

	KUNIT_ASSERT_NOT_NULL(test, f);
	prandom_seed_state(&random, 1);
	for (round = 0; round < ROUNDS; round++) {
		make_stub(f, &random);
		KUNIT_ASSERT_LE(test, f->size, get_size_limit(&f->stub));
		check(test, f);
	}
}

static void check_hits(struct kunit *test, struct fixture *f)
{
	unsigned int i, nr_ordered = f->stub.nr_ordered;

	for (i = 0; i < f->stub.nr_cases; i++) {
		struct test_cpu cpu = run_stub(test, f, f->cases[i].key);

		KUNIT_ASSERT_EQ(test, cpu.ip, f->cases[i].target);
		KUNIT_ASSERT_EQ(test, cpu.pops, jumpswitch_test_is_return(f->stub.reg));
		KUNIT_ASSERT_EQ(test, cpu.records, f->stub.record == JUMPSWITCH_RECORD_ALL);
		KUNIT_ASSERT_EQ(test, cpu.counts, f->stub.counter && i >= nr_ordered);
		KUNIT_ASSERT_EQ(test, cpu.counter, cpu.counts ? (__force long)&counter : 0);
		KUNIT_ASSERT_EQ(test, cpu.accountings, f->stub.is_called && is_depth_tracked());
		if (i < nr_ordered)
			KUNIT_ASSERT_EQ(test, cpu.compares, i + 1);
		else
			KUNIT_ASSERT_LE(test, cpu.compares - nr_ordered,
					ilog2(f->tree_weight / f->cases[i].weight) + 1);
	}
}

static void check_miss(struct kunit *test, struct fixture *f, unsigned long value)
{
	struct test_cpu cpu = run_stub(test, f, value);

	KUNIT_ASSERT_EQ(test, cpu.ip, MISS);
	KUNIT_ASSERT_EQ(test, cpu.pops, 0);
	KUNIT_ASSERT_EQ(test, cpu.records, f->stub.record != JUMPSWITCH_RECORD_NONE);
}

static void check_misses(struct kunit *test, struct fixture *f)
{
	unsigned int i;

	check_miss(test, f, 0);
	for (i = 0; i < f->stub.nr_cases; i++) {
		check_miss(test, f, f->cases[i].key + 1);
		/* The same low half. */
		check_miss(test, f, (u32)f->cases[i].key);
	}
}

/* With the key of one case, and with a value that is no key. Each case has one path. */
static void check_speculation(struct kunit *test, struct fixture *f)
{
	const struct jumpswitch_case *hit = &f->cases[f->stub.nr_cases / 2];
	struct test_cpu cpu = { .ip = STUB_IP, .value = hit->key };
	struct test_code code = get_code(f);
	unsigned int path_count;

	path_count = jumpswitch_test_speculate(test, &code, cpu, f->stub.arg_mask,
					       hit->target, MISS);
	KUNIT_ASSERT_EQ(test, path_count, f->stub.nr_cases);

	cpu.value++;
	path_count = jumpswitch_test_speculate(test, &code, cpu, f->stub.arg_mask, 0, MISS);
	KUNIT_ASSERT_EQ(test, path_count, f->stub.nr_cases);
}

static void test_mispredicted_paths_clear_arguments(struct kunit *test)
{
	for_random_stubs(test, check_speculation);
}

static void test_keys_reach_targets(struct kunit *test)
{
	for_random_stubs(test, check_hits);
}

static void test_other_values_miss(struct kunit *test)
{
	for_random_stubs(test, check_misses);
}

static void test_slot_jumps_or_traps(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, f);
	f->size = arch_jumpswitch_emit_slot(f->code, STUB_IP, (void *)MISS);
	KUNIT_EXPECT_EQ(test, run_stub(test, f, 0).ip, MISS);

	f->size = arch_jumpswitch_emit_slot(f->code, STUB_IP, NULL);
	KUNIT_EXPECT_NULL(test, memchr_inv(f->code, INT3_INSN_OPCODE, f->size));
}

static struct kunit_case stub_tests[] = {
	KUNIT_CASE(test_keys_reach_targets),
	KUNIT_CASE(test_other_values_miss),
	KUNIT_CASE(test_mispredicted_paths_clear_arguments),
	KUNIT_CASE(test_slot_jumps_or_traps),
	{}
};

static struct kunit_suite stub_suite = {
	.name		= "jumpswitch-stub",
	.test_cases	= stub_tests,
};
kunit_test_suite(stub_suite);
