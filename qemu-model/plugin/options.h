/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PLUGIN_OPTIONS_H
#define PLUGIN_OPTIONS_H

#include "cpu_profile.h"
#include "layout.h"

#define MAX_STUB_RANGES	4
#define MAX_CPU_PROFILES	8

struct options {
	uint64_t timed_blocks;		/* timed=BLOCKS: timed in a region before sampling starts */
	uint64_t gate0_link_address;	/* gate=ADDRESS, in hex: link address of handler 0 */
	const char *function_table;	/* functions=FILE: an array of struct layout_function */
	uint64_t layout_seed;		/* layout_seed=NUMBER: 0 leaves the code as linked */
	const char *trace_file;		/* trace=FILE: for the first CPU profile */
	uint64_t traced_vcpu;		/* trace_vcpu=INDEX */
	uint64_t max_profile_nodes;	/* profile=NODES: see call_tree_create(), or 0 */
	bool records_edges;		/* edges=on: also record direct branches and returns */
	bool measures_all_vcpus;	/* parallel=on: not only the first vCPU */
	bool splits_direct_map;		/* small_pages=on: the direct map has no huge page */
	unsigned int nr_stub_ranges, nr_cpu_profiles;
	struct {
		uint64_t start, end;
	} stub_ranges[MAX_STUB_RANGES];	/* stubs=START-END, in hex */
	struct {
		/* Exactly one of these is set. With a name, only the measured vCPUs are counted. */
		const char *directory;	/* out=DIRECTORY */
		const char *name;	/* also=NAME */
		struct cpu_profile cpu_profile;	/* KEY=VALUE, for every key */
	} cpu_profiles[MAX_CPU_PROFILES];
};

/* Parse the plugin's arguments. On failure, print the reason to stderr and return false. */
bool options_parse(struct options *options, int argc, char **argv);

/* Read the function table, and divide it into groups. Exit if it cannot be read. */
struct layout_groups options_load_layout_groups(const struct options *options);

/* Return whether @pc is in a stub range. KASLR has moved the kernel image by @kaslr_offset. */
bool options_is_stub_address(const struct options *options, uint64_t pc, uint64_t kaslr_offset);

#endif
