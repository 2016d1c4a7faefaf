/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Time system calls with retpolines, plain indirect branches and JumpSwitches.
 *
 * main.c runs the paths of *_paths.c for the driver. sites.c finds the indirect
 * branches and returns and learns their targets, and modes.c repatches them. One
 * task does all of this, with no timer interrupt.
 */
#ifndef _UM_BENCH_H
#define _UM_BENCH_H

#include <linux/syscalls.h>

#include "driver.h"
#include "internal.h"

/* The compare, the jne, the largest mask and the call of an inline site. */
#define BENCH_MAX_SITE_SIZE	(7 + 6 + JUMPSWITCH_MASK_SIZE(JUMPSWITCH_NR_ARG_REGS) + 5)

/**
 * struct bench_site - an indirect branch or a return
 * @site:	its current code
 * @profile:	its targets in the selected path
 * @addr:	its first byte
 * @is_inline:	the plugin compiled it. Otherwise it is a jump to a thunk
 * @is_return:	it is a return, which is a plain one in @code and @slow_code
 * @size:	the size of @code
 * @code:	the bytes at @addr, as compiled
 * @slow_addr:	the address of its slow branch, as compiled
 * @slow_code:	the bytes at @slow_addr, as compiled
 */
struct bench_site {
	struct jumpswitch_site site;
	struct jumpswitch_profile profile;
	unsigned long addr;
	bool is_inline;
	bool is_return;
	u8 size;
	u8 code[BENCH_MAX_SITE_SIZE];
	unsigned long slow_addr;
	u8 slow_code[JUMPSWITCH_BRANCH_SIZE];
};

/* sites.c. The hot sites are those that the selected path has run. */
#define bench_for_each_hot_site(s)	list_for_each_entry(s, &jumpswitch_profiles, profile.list)

void bench_init_sites(void);
void bench_protect_return(struct bench_site *s);
void bench_restore_hot_sites(void);
void bench_start_learning_branches(void);
void bench_start_learning_returns(void);
u64 bench_finish_learning(void);

/* modes.c */
void bench_promote_branches(void);

/* return_thunks.S */
extern u8 bench_compiled_return_thunk[], bench_safe_ret[];

/* filter_paths.c */
enum bench_filters {
	BENCH_FILTERS_NONE,
	BENCH_FILTERS_LOOP,	/* One site calls them all. */
	BENCH_FILTERS_SLOTS,	/* Each has a slot, while targets are promoted. */
};

extern enum bench_filters bench_filters;

void bench_init_filters(void);
void bench_set_slots_enabled(bool is_enabled);
void bench_run_filters(int nr);

/* Each array ends with an empty entry. */
extern const struct bench_path bench_file_paths[], bench_network_paths[], bench_filter_paths[];

/* file_paths.c */
void bench_enter_tmpfs(void);

/* network_paths.c */
void bench_set_up_tcp(void);
void bench_run_tcp(void);

/* main.c */
extern char bench_buffer[];

long bench_finish_syscall(const char *name, long result);
void bench_check_result(long result, long expected);

/* These system calls have functions of other names. */
#define __NR_newstat	__NR_stat
#define __NR_newfstat	__NR_fstat
#define __NR_sendfile64	__NR_sendfile

/* Make a system call as the entry code would. Return its result, or panic if that is an error. */
#define SYSCALL(name, args...)					\
({								\
	if (bench_filters)					\
		bench_run_filters(__NR_##name);			\
	bench_finish_syscall(#name, sys_##name(args));		\
})

#endif /* _UM_BENCH_H */
