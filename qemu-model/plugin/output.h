/* SPDX-License-Identifier: GPL-2.0-only */
/* Write counts.csv, sites.csv and the profile. A write error terminates QEMU. */
#ifndef PLUGIN_OUTPUT_H
#define PLUGIN_OUTPUT_H

#include <stdio.h>

#include "core.h"

struct output {
	FILE *counts, *sites;	/* sites is NULL for a CPU profile that has a name */
};

/* With a @cpu_profile_name, the only file is counts-NAME.csv. */
struct output output_open_files(const char *directory, const char *cpu_profile_name);
void output_write_counts(struct output *output, unsigned int interval, unsigned int vcpu,
			 const struct core *core);
void output_write_sites(struct output *output, unsigned int region, unsigned int vcpu,
			const struct core *core);

/* Write the records of @profile to call-tree.bin and instructions.bin in @directory. */
void output_write_profile(const char *directory, struct profile *profile);

FILE *output_open_trace(const char *path);
void output_close_file(FILE *file);

#endif
