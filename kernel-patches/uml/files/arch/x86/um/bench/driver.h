/* SPDX-License-Identifier: GPL-2.0-only */
/* The interface between the kernel and the host code that times it. Both include this file. */
#ifndef _UM_BENCH_DRIVER_H
#define _UM_BENCH_DRIVER_H

/**
 * struct bench_path - a sequence of system calls
 * @name:	its name in the results
 * @set_up:	opens what it needs, or NULL
 * @run:	makes one pass, and panics if a system call fails
 * @is_held_out: it was written after the model had been tuned
 */
struct bench_path {
	const char *name;
	void (*set_up)(void);
	void (*run)(void);
	_Bool is_held_out;
};

/* Both return NULL if @index is past the end. */
const struct bench_path *bench_get_path(unsigned int index);
const char *bench_get_mode_name(unsigned int index);

/* How many of each a pass has. */
struct bench_counts {
	unsigned int indirect_branches, returns;
};

/* Set up @path, and learn the targets of its indirect branches and returns. */
struct bench_counts bench_select_path(const struct bench_path *path);
/* Repatch the sites that the selected path has run. */
void bench_select_mode(unsigned int index);
void bench_run_passes(long pass_count);
/* Return how many branches, since learning ended, have had a site or a target that it missed. */
long bench_count_unlearned_branches(void);

/* The host code defines this. It is called once, from an initcall, and exits the program. */
void bench_run_driver(void);

#endif /* _UM_BENCH_DRIVER_H */
