// SPDX-License-Identifier: GPL-2.0-only
/* Find the indirect branches and returns, and learn their targets as JumpSwitches do. */
#include <linux/bsearch.h>
#include <linux/sort.h>
#include <linux/vmalloc.h>

#include <asm/nospec-branch.h>
#include <asm/sections.h>

#include "bench.h"
#include "insn.h"

#define MAX_SITES	65536
#define NR_REGS		16
#define CS_PREFIX	0x2e

LIST_HEAD(jumpswitch_profiles);

/* Sorted by slow_addr. */
static struct bench_site *sites;
static unsigned int nr_sites;

/* Receives the samples that are only counted. */
static struct jumpswitch_site unknown_site;
static bool is_learning;
/* Whether the current epoch learns the returns, or the indirect branches. */
static bool is_return_epoch;

static void decode_site(struct bench_site *s)
{
	if (!(s->is_inline ? arch_jumpswitch_decode_inline(&s->site, s->addr) :
			     arch_jumpswitch_decode_retpoline(&s->site, s->addr)))
		panic("no indirect branch at %#lx", s->addr);
	s->site.profile = &s->profile;
}

static struct bench_site *allocate_site(unsigned long addr)
{
	if (nr_sites == MAX_SITES)
		panic("more than %d indirect branches and returns", MAX_SITES);

	sites[nr_sites].addr = addr;
	return &sites[nr_sites++];
}

static void add_branch_site(unsigned long addr, bool is_inline)
{
	struct bench_site *s = allocate_site(addr);

	s->is_inline = is_inline;
	memcpy(s->code, (void *)addr, sizeof(s->code));
	decode_site(s);

	s->slow_addr = s->site.addr;
	s->size = is_inline ? s->site.head_size : s->slow_addr + JUMPSWITCH_BRANCH_SIZE - addr;
	memcpy(s->slow_code, (void *)s->slow_addr, sizeof(s->slow_code));
}

static void restore_code(const struct bench_site *s)
{
	memcpy((void *)s->addr, s->code, s->size);
	memcpy((void *)s->slow_addr, s->slow_code, sizeof(s->slow_code));
}

/* Make the return at @addr a plain one, as x86 does on a CPU that needs no return thunk. */
static void add_return_site(unsigned long addr)
{
	struct bench_site *s = allocate_site(addr);

	s->is_return = true;
	s->slow_addr = addr;
	memset(s->slow_code, INT3_INSN_OPCODE, sizeof(s->slow_code));
	s->slow_code[0] = RET_INSN_OPCODE;
	restore_code(s);
}

/* Make a return use safe RET. */
void bench_protect_return(struct bench_site *s)
{
	struct branch_insn jump = branch_insn(JMP32_INSN_OPCODE, s->addr,
					      (unsigned long)bench_safe_ret);

	memcpy((void *)s->addr, &jump, sizeof(jump));
	if (!arch_jumpswitch_decode_return(&s->site, s->addr))
		panic("no return at %#lx", s->addr);
	s->site.profile = &s->profile;
}

static bool is_learner_text(const u8 *code)
{
	return jumpswitch_is_own_text(code) ||
	       (code >= (u8 *)__noinstr_text_start && code < (u8 *)__noinstr_text_end);
}

/*
 * UML has no objtool to list the tail jumps and returns, so search the text for them.
 * Other bytes match by chance in one kernel of 30,000: the displacement must be one of 17.
 *
 * A computed goto matches too, and must not be promoted. Only the BPF interpreter
 * has any, and no path runs it.
 */
static void add_jumps_to_thunks(void)
{
	const u8 *code;

	for (code = _stext; code < (u8 *)_etext - sizeof(struct branch_insn); code++) {
		const struct branch_insn *insn = (const void *)code;
		const u8 *target = (u8 *)(insn + 1) + insn->disp;
		unsigned long offset = target - *__x86_indirect_thunk_array;
		unsigned long reg = offset / RETPOLINE_THUNK_SIZE;
		bool has_prefix = reg >= 8 && code[-1] == CS_PREFIX;

		if (insn->opcode != JMP32_INSN_OPCODE || is_learner_text(code))
			continue;

		if (target == bench_compiled_return_thunk)
			add_return_site((unsigned long)code);
		else if (reg < NR_REGS && offset % RETPOLINE_THUNK_SIZE == 0)
			add_branch_site((unsigned long)code - has_prefix, false);
	}
}

static int compare_addr_to_site(const void *addr, const void *element)
{
	const struct bench_site *s = element;

	return (long)addr - (long)s->slow_addr;
}

static int compare_sites(const void *a, const void *b)
{
	return compare_addr_to_site((void *)((const struct bench_site *)a)->slow_addr, b);
}

#define for_each_site(s)	for (s = sites; s < sites + nr_sites; s++)

static void arm_site(struct bench_site *s)
{
	s->profile = (struct jumpswitch_profile){ .site = &s->site, .counter = -1 };
	s->site.profile = &s->profile;
	jumpswitch_arm_site(&s->site);
}

void __init bench_init_sites(void)
{
	struct bench_site *s;
	s32 *entry;

	sites = vzalloc(array_size(MAX_SITES, sizeof(*sites)));
	if (!sites || jumpswitch_learn_init())
		panic("no memory for %d sites", MAX_SITES);

	for (entry = __jumpswitch_sites; entry < __jumpswitch_sites_end; entry++)
		add_branch_site((unsigned long)offset_to_ptr(entry), true);
	add_jumps_to_thunks();
	sort(sites, nr_sites, sizeof(*sites), compare_sites, NULL);

	for_each_site(s) {
		if (!s->is_return)
			arm_site(s);
	}
}

/* Give the hot sites the code that the compiler emitted, and free their stubs. */
void bench_restore_hot_sites(void)
{
	struct bench_site *s;

	bench_for_each_hot_site(s) {
		jumpswitch_release_stub(&s->site);
		restore_code(s);
		if (!s->is_return)
			decode_site(s);
	}
	jumpswitch_arena_start_grace_period();
	jumpswitch_arena_finish_grace_period();
}

struct jumpswitch_site *jumpswitch_find_site(unsigned long return_addr)
{
	struct jumpswitch_site *owner = jumpswitch_arena_get_owner(return_addr);
	struct bench_site *s;

	if (!is_learning)
		return &unknown_site;
	if (owner)
		return owner;

	s = bsearch((void *)(return_addr - JUMPSWITCH_BRANCH_SIZE), sites, nr_sites,
		    sizeof(*sites), compare_addr_to_site);
	if (!s)
		panic("no site returns to %#lx", return_addr);
	return &s->site;
}

void jumpswitch_add_samples(struct jumpswitch_site *site, unsigned long target, u32 calls)
{
	struct jumpswitch_profile *profile = site->profile;

	if (profile && jumpswitch_is_return(site) != is_return_epoch)
		return;

	jumpswitch_totals.samples += calls;
	if (!profile)
		return;

	if (!profile->samples)
		list_add_tail(&profile->list, &jumpswitch_profiles);
	profile->samples += calls;
	jumpswitch_history_add(&profile->history, target, calls);
}

/* Return the number of branches that the learner has recorded since the last call. */
static u64 drain_samples(void)
{
	jumpswitch_totals.samples = 0;
	jumpswitch_drain();
	return jumpswitch_totals.samples;
}

long bench_count_unlearned_branches(void)
{
	return drain_samples();
}

/* Forget the previous path, so that every indirect branch is recorded. */
void bench_start_learning_branches(void)
{
	struct bench_site *s, *next;

	bench_restore_hot_sites();
	jumpswitch_mask.value = true;
	list_for_each_entry_safe(s, next, &jumpswitch_profiles, profile.list) {
		jumpswitch_history_reset(&s->profile.history);
		if (!s->is_return)
			arm_site(s);
	}
	INIT_LIST_HEAD(&jumpswitch_profiles);
	drain_samples();
	is_return_epoch = false;
}

/* Record every return, until the epoch ends. */
void bench_start_learning_returns(void)
{
	struct bench_site *s;

	jumpswitch_learning = false;
	for_each_site(s) {
		if (s->is_return) {
			bench_protect_return(s);
			arm_site(s);
		}
	}
	drain_samples();
	is_return_epoch = true;
	jumpswitch_learning = true;
}

/* End the epoch, and return the number of samples in it. */
u64 bench_finish_learning(void)
{
	const struct jumpswitch_policy policy = {
		.slots = JUMPSWITCH_MAX_SLOTS, .tree = true, .is_return = is_return_epoch
	};
	struct bench_site *s;
	u64 sample_count;

	/* The policy's own branches are not part of the path. */
	jumpswitch_learning = false;
	is_learning = true;
	sample_count = drain_samples();
	is_learning = false;
	bench_for_each_hot_site(s) {
		if (s->is_return == is_return_epoch)
			jumpswitch_history_update(&s->profile.history, &policy, s->profile.samples);
	}
	for_each_site(s) {
		if (s->is_return)
			restore_code(s);
	}
	jumpswitch_learning = true;

	return sample_count;
}
