// SPDX-License-Identifier: GPL-2.0-only
/* Run the paths on behalf of the driver. */
#include <linux/bottom_half.h>
#include <linux/rcupdate.h>
#include <linux/task_work.h>

#include <asm/sections.h>
#include <os.h>

#include "bench.h"

/* A path's first passes fill caches, and take branches that later passes do not. */
#define COLD_PASSES	64
#define LEARNING_PASSES	256

char bench_buffer[2 * PAGE_SIZE] __aligned(PAGE_SIZE);

static const struct bench_path *selected_path;

const struct bench_path *bench_get_path(unsigned int index)
{
	static const struct bench_path *const groups[] = {
		bench_file_paths, bench_network_paths, bench_filter_paths
	};
	const struct bench_path *path;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(groups); i++) {
		for (path = groups[i]; path->name; path++) {
			if (!index--)
				return path;
		}
	}
	return NULL;
}

/* Do the work of a return to user mode. */
long bench_finish_syscall(const char *name, long result)
{
	if (result < 0)
		panic("%s: %s failed with error %ld", selected_path->name, name, -result);
	if (task_work_pending(current))
		task_work_run();
	if (need_resched())
		schedule();
	return result;
}

void bench_check_result(long result, long expected)
{
	if (result != expected)
		panic("%s: expected %ld, got %ld", selected_path->name, expected, result);
}

/* An ordinary call would be a site, and add an indirect branch to every path. */
static __always_inline void call_unprotected(void (*function)(void))
{
	asm volatile("call *%[function]"
		     : [function] "+a" (function), ASM_CALL_CONSTRAINT
		     : : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc", "memory");
}

/* The returns that are learned lead to this function, so it must have only one copy. */
noinline __noclone void bench_run_passes(long pass_count)
{
	while (pass_count--) {
		call_unprotected(selected_path->run);

		/* No tick ends a grace period, so end one here and run its callbacks. */
		local_bh_disable();
		rcu_qs();
		local_bh_enable();
	}
}

/* Return the number of samples in a pass. */
static unsigned int run_learning_passes(void)
{
	bench_run_passes(LEARNING_PASSES);
	return DIV_ROUND_CLOSEST(bench_finish_learning(), LEARNING_PASSES);
}

struct bench_counts bench_select_path(const struct bench_path *path)
{
	struct bench_counts counts;

	selected_path = path;
	bench_filters = BENCH_FILTERS_NONE;
	bench_set_slots_enabled(false);
	SYSCALL(close_range, 0, ~0U, 0);
	if (path->set_up)
		path->set_up();

	bench_run_passes(COLD_PASSES);
	bench_start_learning_branches();
	counts.indirect_branches = run_learning_passes();

	/* An inline call and its slow path have different return addresses. */
	bench_promote_branches();
	bench_start_learning_returns();
	counts.returns = run_learning_passes();
	return counts;
}

static int __init bench_main(void)
{
	unsigned long text = (unsigned long)_stext & PAGE_MASK;
	int error = os_protect_memory((void *)text, (unsigned long)_etext - text, 1, 1, 1);

	if (error)
		panic("cannot make the kernel's text writable: error %d", -error);

	/* With clocksource=jiffies, this stops time, so that every run takes the same branches. */
	os_timer_disable();

	bench_init_sites();
	bench_init_filters();
	bench_run_driver();
	return 0;
}
late_initcall_sync(bench_main);
