// SPDX-License-Identifier: GPL-2.0-only
/* Turn a site's history into the code for its slow path. */
#include <linux/bitmap.h>
#include <linux/percpu.h>
#include <linux/sort.h>

#include "internal.h"

#define NR_COUNTERS	1024

/* Static, so that a stub can address one with a 32-bit offset. */
static DEFINE_PER_CPU(u32, secondary_counters[NR_COUNTERS]);
static DECLARE_BITMAP(counters_in_use, NR_COUNTERS);

static struct jumpswitch_case cases[JUMPSWITCH_MAX_SLOTS];
static u8 code[JUMPSWITCH_RETURN_STUB_SIZE(JUMPSWITCH_MAX_SLOTS)];

static_assert(sizeof(code) >= JUMPSWITCH_STUB_SIZE(JUMPSWITCH_MAX_SLOTS, JUMPSWITCH_NR_ARG_REGS));
static_assert(JUMPSWITCH_MAX_SLOTS <= JUMPSWITCH_MAX_CASES);

/* The calls that the stub has counted since the last call of this function. */
static u32 take_count(struct jumpswitch_profile *profile)
{
	u32 sum = 0, before = profile->counted;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu(secondary_counters[profile->counter], cpu));
	profile->counted = sum;
	return sum - before;
}

/* Where there is no counter, every secondary call is a sample. */
u64 jumpswitch_take_secondary_calls(struct jumpswitch_profile *profile)
{
	return max_t(u64, profile->counter < 0 ? 0 : take_count(profile), profile->history.samples);
}

static u32 __percpu *get_counter(struct jumpswitch_profile *profile)
{
	if (profile->counter < 0) {
		unsigned int free = find_first_zero_bit(counters_in_use, NR_COUNTERS);

		if (free == NR_COUNTERS)
			return NULL;

		__set_bit(free, counters_in_use);
		profile->counter = free;
		take_count(profile);
	}
	return &secondary_counters[profile->counter];
}

static void free_counter(struct jumpswitch_profile *profile)
{
	if (profile->counter >= 0)
		__clear_bit(profile->counter, counters_in_use);
	profile->counter = -1;
}

static int compare_keys(const void *a, const void *b)
{
	const struct jumpswitch_case *x = a, *y = b;

	return x->key < y->key ? -1 : 1;
}

void jumpswitch_sort_by_key(struct jumpswitch_case *unsorted, unsigned int nr)
{
	sort(unsorted, nr, sizeof(*unsorted), compare_keys, NULL);
}

/* While profiling, the compare is skipped, so that the stub sees every call. */
unsigned long jumpswitch_select_inline_target(const struct jumpswitch_profile *profile)
{
	const struct jumpswitch_history *history = &profile->history;

	if (profile->site->form != JUMPSWITCH_FORM_INLINE || !history->nr_promoted ||
	    history->state == JUMPSWITCH_PROFILING)
		return 0;

	return history->targets[0].addr;
}

/* Where @site's slow branch goes if it has no stub and is not learning. */
unsigned long jumpswitch_get_fallback(const struct jumpswitch_site *site)
{
	return arch_jumpswitch_fallback(site->reg, jumpswitch_is_call(site));
}

static struct jumpswitch_stub make_empty_stub(const struct jumpswitch_site *site,
					      enum jumpswitch_record record)
{
	return (struct jumpswitch_stub) {
		.reg		= site->reg,
		.arg_mask	= site->arg_mask,
		.is_called	= jumpswitch_is_call(site),
		.cases		= cases,
		.record		= record,
		.miss		= arch_jumpswitch_fallback(site->reg, false),
	};
}

/* Tail jumps that have never run get half of the arena at most. */
static bool may_allocate_stub(const struct jumpswitch_site *site)
{
	if (site->profile && site->profile->samples)
		return !site->profile->is_evicted;

	return jumpswitch_arena_get_used_size() < jumpswitch_get_arena_limit() / 2;
}

/*
 * Write @stub, unless a thunk is equivalent, and set *@size to the bytes that it
 * needs. Return the target for @site's slow branch, or 0 if the allocation fails.
 */
static unsigned long install_stub(struct jumpswitch_site *site, const struct jumpswitch_stub *stub,
				  size_t *size)
{
	unsigned long addr;

	*size = 0;
	if (!stub->nr_cases && !stub->counter) {
		if (stub->record == JUMPSWITCH_RECORD_NONE)
			return jumpswitch_get_fallback(site);
		if (site->form != JUMPSWITCH_FORM_TAIL)
			return arch_jumpswitch_learner(site->reg);
	}

	*size = arch_jumpswitch_emit_stub(code, 0, stub);
	addr = may_allocate_stub(site) ? jumpswitch_arena_alloc(*size, site) : 0;
	if (!addr) {
		jumpswitch_totals.failures++;
		return 0;
	}

	arch_jumpswitch_emit_stub(code, addr, stub);
	jumpswitch_arena_write(addr, code, *size);
	return addr;
}

static void retire_stub(struct jumpswitch_site *site)
{
	if (site->stub_size)
		jumpswitch_arena_retire(site->slow, site->stub_size);
	site->stub_size = 0;
}

/* Free @site's stub and counter. The caller removes the branch to the stub, and commits. */
void jumpswitch_release_stub(struct jumpswitch_site *site)
{
	retire_stub(site);
	if (site->profile)
		free_counter(site->profile);
}

/* Make a new site record its calls. */
void jumpswitch_arm_site(struct jumpswitch_site *site)
{
	struct jumpswitch_stub stub = make_empty_stub(site, JUMPSWITCH_RECORD_MISSES);
	unsigned long slow;
	size_t size;

	if (!jumpswitch_mask.value)
		arch_jumpswitch_remove_mask(site);

	slow = install_stub(site, &stub, &size);
	if (slow)
		site->stub_size = size;
	else if (jumpswitch_get_or_create_profile(site))
		site->profile->missing_stub_size = size;

	arch_jumpswitch_arm(site, slow ?: jumpswitch_get_fallback(site));
}

static enum jumpswitch_record get_record_mode(enum jumpswitch_state state)
{
	switch (state) {
	case JUMPSWITCH_FALLBACK:
		return JUMPSWITCH_RECORD_NONE;
	case JUMPSWITCH_PROFILING:
		return JUMPSWITCH_RECORD_ALL;
	default:
		return JUMPSWITCH_RECORD_MISSES;
	}
}

/* Write the stub that @profile needs, if any, and return the target for its slow branch. */
unsigned long jumpswitch_build_slow(struct jumpswitch_profile *profile)
{
	const struct jumpswitch_history *history = &profile->history;
	unsigned int i, nr_inline = !!jumpswitch_select_inline_target(profile);
	struct jumpswitch_site *site = profile->site;
	struct jumpswitch_stub stub = make_empty_stub(site, get_record_mode(history->state));
	unsigned long slow;
	size_t size;

	lockdep_assert_held(&jumpswitch_mutex);

	stub.nr_cases = history->nr_promoted - nr_inline;
	stub.nr_ordered = stub.nr_cases;
	for (i = 0; i < stub.nr_cases; i++) {
		const struct jumpswitch_target *t = &history->targets[nr_inline + i];

		cases[i] = (struct jumpswitch_case){ t->addr, t->addr, t->calls + 1ULL };
	}

	if (jumpswitch_is_tree_mode()) {
		/* The hottest target comes first, wherever it is, and the others are counted. */
		stub.nr_ordered = min(stub.nr_cases, 1 - nr_inline);
		jumpswitch_sort_by_key(cases + stub.nr_ordered, stub.nr_cases - stub.nr_ordered);
		/* Returns would take all the counters, and their misses show a new workload. */
		if (!jumpswitch_is_return(site) &&
		    (history->state == JUMPSWITCH_OUTLINE || history->state == JUMPSWITCH_FALLBACK))
			stub.counter = get_counter(profile);
	}

	slow = install_stub(site, &stub, &size);
	profile->missing_stub_size = slow ? 0 : size;
	if (slow) {
		retire_stub(site);
		site->stub_size = size;
		if (!stub.counter)
			free_counter(profile);
	} else if (site->stub_size && !profile->must_drop_stub && !profile->is_evicted) {
		/* The stale stub is still correct, and faster than the retpoline. */
		slow = site->slow;
	} else {
		jumpswitch_release_stub(site);
	}

	profile->must_drop_stub = false;
	profile->is_evicted = false;
	profile->should_retry = false;
	return slow ?: jumpswitch_get_fallback(site);
}
