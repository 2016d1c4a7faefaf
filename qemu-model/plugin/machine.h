/* SPDX-License-Identifier: GPL-2.0-only */
/* The simulated machine for one CPU profile: cores for the first vCPUs, and output files. */
#ifndef PLUGIN_MACHINE_H
#define PLUGIN_MACHINE_H

#include "output.h"

#define MAX_VCPUS	256

struct machine {
	struct output output;
	struct profile *profile;	/* of the measured vCPUs, or NULL */
	bool in_region;
	unsigned int nr_regions, nr_intervals;
	unsigned int nr_cores;
	struct core *cores[MAX_VCPUS];
};

/* Apply a region mark from any vCPU to all cores. Each must have been replayed up to @mark. */
void machine_handle_mark(struct machine *machine, enum insn_kind mark);

#endif
