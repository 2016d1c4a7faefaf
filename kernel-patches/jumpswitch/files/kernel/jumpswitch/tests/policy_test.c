// SPDX-License-Identifier: GPL-2.0-only
#include <kunit/test.h>

#include "../policy.h"

#define NR_NAMED	8
#define MAX_EPOCHS	4

/* Targets are called 'a', 'b' and so on. */
struct policy_case {
	const char *name;
	struct jumpswitch_policy policy;
	u32 calls[MAX_EPOCHS][NR_NAMED];	/* By epoch and target. */
	const char *promoted;			/* At the end, hottest first. */
	enum jumpswitch_state state;
	unsigned int patches;
};

#define INLINE	{ .slots = 1 }
#define OUTLINE	{ .slots = 7 }
#define TREE	{ .slots = JUMPSWITCH_MAX_SLOTS, .tree = true }
#define RETURN	{ .slots = JUMPSWITCH_MAX_SLOTS, .tree = true, .is_return = true }
#define THROTTLED	{ .slots = JUMPSWITCH_MAX_SLOTS, .tree = true, .throttle_calls = 1000 }

static const struct policy_case policy_cases[] = {
	{ "an idle site goes on learning", OUTLINE,
	  {}, "", JUMPSWITCH_LEARNING, 0 },
	{ "one target is patched once", OUTLINE,
	  { { 9 }, { 9 }, { 9 } }, "a", JUMPSWITCH_STABLE, 1 },
	{ "targets are ranked", OUTLINE,
	  { { 1, 30, 20 } }, "bca", JUMPSWITCH_OUTLINE, 1 },
	{ "a hotter new target goes inline", OUTLINE,
	  { { 5 }, { 5, 50 } }, "ba", JUMPSWITCH_OUTLINE, 2 },
	{ "one slot keeps the hottest", INLINE,
	  { { 5, 50 }, { 500, 50 } }, "b", JUMPSWITCH_FALLBACK, 1 },
	{ "seven targets fit", OUTLINE,
	  { { 7, 6, 5, 4, 3, 2, 1 } }, "abcdefg", JUMPSWITCH_OUTLINE, 1 },
	{ "an eighth drops the outline", OUTLINE,
	  { { 8, 7, 6, 5, 4, 3, 2 }, { [7] = 1 } }, "a", JUMPSWITCH_FALLBACK, 2 },
	{ "a tree holds an eighth", TREE,
	  { { 8, 7, 6, 5, 4, 3, 2, 1 } }, "abcdefgh", JUMPSWITCH_OUTLINE, 1 },
	{ "a tree ignores single calls", TREE,
	  { { 1 }, { 9 }, { 9, 1 }, { 9, 0, 1 } }, "a", JUMPSWITCH_STABLE, 1 },
	{ "a return needs eight samples in an epoch", RETURN,
	  { { 7 }, { 0, 8 }, { 7 } }, "b", JUMPSWITCH_STABLE, 1 },
	{ "a steady mix is left alone", TREE,
	  { { 900, 500 }, { 900, 600 }, { 800, 400 } }, "ab", JUMPSWITCH_OUTLINE, 1 },
	{ "a new workload starts profiling", TREE,
	  { { 9000 }, { 0, 500 } }, "ab", JUMPSWITCH_PROFILING, 2 },
	{ "profiling moves the hot target to the front", TREE,
	  { { 9000, 10 }, { 0, 500 }, { 0, 500 }, { 0, 500 } }, "ba", JUMPSWITCH_OUTLINE, 3 },
	{ "a burst is a false alarm only once", TREE,
	  { { 900, 10 }, { 0, 500 }, {}, { 0, 500 } }, "ab", JUMPSWITCH_OUTLINE, 3 },
	{ "a throttled tree ignores a new target with few calls", THROTTLED,
	  { { 2000 }, { 0, 500 } }, "a", JUMPSWITCH_STABLE, 1 },
	{ "a throttled tree adds a hot target without profiling", THROTTLED,
	  { { 2000 }, { 0, 1500 } }, "ab", JUMPSWITCH_OUTLINE, 2 },
};

static void describe_case(const struct policy_case *c, char *desc)
{
	strscpy(desc, c->name, KUNIT_PARAM_DESC_SIZE);
}

KUNIT_ARRAY_PARAM(policy, policy_cases, describe_case);

/* Make the calls as the site's code would, and return how many are secondary. */
static u64 simulate_calls(struct jumpswitch_history *history, unsigned long target, u32 calls)
{
	unsigned int slot;

	for (slot = 0; slot < history->nr_promoted; slot++) {
		if (history->targets[slot].addr == target)
			break;
	}
	if (calls && (history->state == JUMPSWITCH_PROFILING ||
		      (slot == history->nr_promoted && history->state != JUMPSWITCH_FALLBACK)))
		jumpswitch_history_add(history, target, calls);

	return slot || !history->nr_promoted ? calls : 0;
}

static void test_policy_case(struct kunit *test)
{
	const struct policy_case *c = test->param_value;
	unsigned int epoch, last = 0, i, patches = 0;
	struct jumpswitch_history history = {};
	char promoted[NR_NAMED + 1] = {};

	for (epoch = 0; epoch < MAX_EPOCHS; epoch++) {
		if (memchr_inv(c->calls[epoch], 0, sizeof(c->calls[epoch])))
			last = epoch;
	}

	for (epoch = 0; epoch <= last; epoch++) {
		u64 secondary_calls = 0;

		for (i = 0; i < NR_NAMED; i++)
			secondary_calls += simulate_calls(&history, 'a' + i, c->calls[epoch][i]);
		patches += jumpswitch_history_update(&history, &c->policy, secondary_calls);
	}

	for (i = 0; i < history.nr_promoted; i++)
		promoted[i] = history.targets[i].addr;
	KUNIT_EXPECT_STREQ(test, &promoted[0], c->promoted);
	KUNIT_EXPECT_EQ(test, history.state, c->state);
	KUNIT_EXPECT_EQ(test, patches, c->patches);
	jumpswitch_history_reset(&history);
}

static void add_uniform_samples(struct jumpswitch_history *history, unsigned int nr_targets)
{
	const struct jumpswitch_policy tree = TREE;

	while (nr_targets)
		jumpswitch_history_add(history, nr_targets--, 100);
	jumpswitch_history_update(history, &tree, history->samples);
}

static void test_entropy_limits_tree(struct kunit *test)
{
	struct jumpswitch_history history = {};

	add_uniform_samples(&history, 24);
	KUNIT_EXPECT_EQ(test, history.nr_promoted, 24);
	jumpswitch_history_reset(&history);

	add_uniform_samples(&history, 1000);
	KUNIT_EXPECT_EQ(test, history.nr_promoted, 1);
	KUNIT_EXPECT_EQ(test, history.state, JUMPSWITCH_FALLBACK);
	jumpswitch_history_reset(&history);
}

static void test_entropy_does_not_limit_return(struct kunit *test)
{
	const struct jumpswitch_policy policy = RETURN;
	struct jumpswitch_history history = {};
	unsigned long target;

	for (target = 1; target <= JUMPSWITCH_MAX_SLOTS; target++)
		jumpswitch_history_add(&history, target, 100);
	KUNIT_EXPECT_TRUE(test, jumpswitch_history_update(&history, &policy, 0));
	KUNIT_EXPECT_EQ(test, history.nr_promoted, JUMPSWITCH_MAX_SLOTS);
	jumpswitch_history_reset(&history);
}

static void test_rejected_targets_select_fallback(struct kunit *test)
{
	const struct jumpswitch_policy outline = OUTLINE;
	struct jumpswitch_history history = {};

	jumpswitch_history_add(&history, 0, JUMPSWITCH_MIN_EPOCH_CALLS);
	KUNIT_EXPECT_TRUE(test, jumpswitch_history_update(&history, &outline, 0));
	KUNIT_EXPECT_EQ(test, history.nr_promoted, 0);
	KUNIT_EXPECT_EQ(test, history.state, JUMPSWITCH_FALLBACK);
}

static bool is_even(unsigned long addr)
{
	return addr % 2 == 0;
}

static void test_filter_drops_dead_targets(struct kunit *test)
{
	struct jumpswitch_history history = {};

	add_uniform_samples(&history, 3);
	KUNIT_EXPECT_TRUE(test, jumpswitch_history_filter(&history, is_even));
	KUNIT_ASSERT_EQ(test, history.nr_promoted, 1);
	KUNIT_EXPECT_EQ(test, history.targets[0].addr, 2);
	KUNIT_EXPECT_EQ(test, history.state, JUMPSWITCH_STABLE);
	KUNIT_EXPECT_FALSE(test, jumpswitch_history_filter(&history, is_even));
	jumpswitch_history_reset(&history);
}

/* Run the epoch of a check for expiry, in which @target alone is called. */
static void run_expiry_epoch(struct jumpswitch_history *history, unsigned long target)
{
	const struct jumpswitch_policy tree = TREE;

	jumpswitch_history_start_expiry(history);
	if (target)
		jumpswitch_history_add(history, target, 1);
	jumpswitch_history_update(history, &tree, history->samples);
}

static void test_unused_targets_expire(struct kunit *test)
{
	struct jumpswitch_history history = {};

	add_uniform_samples(&history, 3);
	run_expiry_epoch(&history, 2);
	KUNIT_EXPECT_EQ(test, history.nr_promoted, 3);

	run_expiry_epoch(&history, 2);
	KUNIT_ASSERT_EQ(test, history.nr_promoted, 1);
	KUNIT_EXPECT_EQ(test, history.targets[0].addr, 2);

	run_expiry_epoch(&history, 0);
	KUNIT_EXPECT_EQ(test, history.nr_promoted, 0);
	KUNIT_EXPECT_EQ(test, history.state, JUMPSWITCH_LEARNING);
	jumpswitch_history_reset(&history);
}

static void test_budget_limits_patch_rate(struct kunit *test)
{
	const unsigned int periods = 100;
	struct jumpswitch_budget budget = {};
	unsigned int epoch, patch_count = 0;

	for (epoch = 0; epoch < periods * JUMPSWITCH_BUDGET_PERIOD; epoch++) {
		bool may_patch = !jumpswitch_budget_is_exhausted(&budget);

		KUNIT_ASSERT_TRUE(test, may_patch || epoch >= JUMPSWITCH_BUDGET_BURST);
		jumpswitch_budget_update(&budget, may_patch);
		patch_count += may_patch;
	}
	KUNIT_EXPECT_GE(test, patch_count, periods);
	KUNIT_EXPECT_LE(test, patch_count, periods + JUMPSWITCH_BUDGET_BURST);
}

static struct kunit_case policy_tests[] = {
	KUNIT_CASE_PARAM(test_policy_case, policy_gen_params),
	KUNIT_CASE(test_entropy_limits_tree),
	KUNIT_CASE(test_entropy_does_not_limit_return),
	KUNIT_CASE(test_rejected_targets_select_fallback),
	KUNIT_CASE(test_filter_drops_dead_targets),
	KUNIT_CASE(test_unused_targets_expire),
	KUNIT_CASE(test_budget_limits_patch_rate),
	{}
};

static struct kunit_suite policy_suite = {
	.name		= "jumpswitch-policy",
	.test_cases	= policy_tests,
};
kunit_test_suite(policy_suite);
