// SPDX-License-Identifier: GPL-2.0-only
/*
 * Paths whose system calls each run a chain of callbacks first, as seccomp does.
 * UML has neither the BPF JIT nor instance pages, so filters.S stands in for both.
 */
#include <linux/audit.h>
#include <linux/seccomp.h>

#include "bench.h"
#include "filters.h"

/* As in seccomp, a filter points to its program, and each is a separate cache line. */
struct program {
	filter_fn_t *function;
} ____cacheline_aligned;

struct filter {
	const struct filter *prev;
	const struct program *program;
} ____cacheline_aligned;

enum bench_filters bench_filters;

static struct program programs[BENCH_NR_FILTERS];
static struct filter filters[BENCH_NR_FILTERS];
static struct jumpswitch_chain chain;

/* UML's static calls are indirect. Call the slot directly, as those of x86 do. */
#undef static_call
#define static_call(name)	({ extern filter_fn_t name; name; })

void __init bench_init_filters(void)
{
	u8 *slot = (u8 *)bench_slot_0;
	unsigned int i;

	for (i = 0; i < BENCH_NR_FILTERS; i++) {
		programs[i].function = (filter_fn_t *)(bench_filter_text + i * BENCH_FILTER_STRIDE);
		filters[i].program = &programs[i];
		filters[i].prev = i + 1 < BENCH_NR_FILTERS ? &filters[i + 1] : NULL;
		slot += arch_jumpswitch_emit_slot(slot, (unsigned long)slot, programs[i].function);
	}
}

void bench_set_slots_enabled(bool is_enabled)
{
	unsigned int i;

	is_enabled &= bench_filters == BENCH_FILTERS_SLOTS;
	for (i = 0; i < BENCH_NR_FILTERS; i++)
		chain.guard[i] = is_enabled ? programs[i].function : NULL;
}

static noinline __cold void report_denial(int nr)
{
	panic("a filter denied the system call %d", nr);
}

#define RUN_SLOT(slot) do {									\
	if (!f)											\
		break;										\
	if (jumpswitch_chain_call(bench_slot, slot, &chain, f->program->function,		\
				  &data, f->program + 1) != SECCOMP_RET_ALLOW)			\
		report_denial(nr);								\
	f = f->prev;										\
} while (0)

void bench_run_filters(int nr)
{
	const struct seccomp_data data = { .nr = nr, .arch = AUDIT_ARCH_X86_64 };
	const struct filter *f = filters;

	if (jumpswitch_chain_slot_matches(&chain, 0, f->program->function))
		JUMPSWITCH_UNROLL(RUN_SLOT);

	for (; f; f = f->prev) {
		if (f->program->function(&data, f->program + 1) != SECCOMP_RET_ALLOW)
			report_denial(nr);
	}
}

static void set_up_loop(void)
{
	bench_filters = BENCH_FILTERS_LOOP;
}

static void set_up_slots(void)
{
	bench_filters = BENCH_FILTERS_SLOTS;
}

static void run_getppid(void)
{
	SYSCALL(getppid);
}

static void set_up_filtered_tcp(void)
{
	bench_set_up_tcp();
	set_up_slots();
}

const struct bench_path bench_filter_paths[] = {
	{ "callbacks",		set_up_loop,		run_getppid },
	{ "filters",		set_up_slots,		run_getppid },
	{ "filtered-tcp",	set_up_filtered_tcp,	bench_run_tcp },
	{ }
};
