/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The state of each vCPU, and what happens at the end of each batch of blocks: replay on the
 * simulated cores, sampling, region marks and time slicing.
 */
#ifndef PLUGIN_VCPU_H
#define PLUGIN_VCPU_H

#include "asid.h"
#include "machine.h"
#include "options.h"
#include "trace.h"

struct vcpu {
	struct trace *trace;
	const uint64_t *rip, *gprs, *cr3;	/* in QEMU's state */
	unsigned int nr_blocks_left;		/* in this batch */
	bool at_mark;
	uint64_t nr_batches;			/* in this region */
	struct asid_table asids;
};

/* Every block accesses these. Hidden visibility saves a load from the GOT. */
[[gnu::visibility("hidden")]] extern struct vcpu vcpus[MAX_VCPUS];
[[gnu::visibility("hidden")]] extern unsigned int nr_vcpus;
[[gnu::visibility("hidden")]] extern struct vcpu *last_vcpu;	/* that executed a block */

/* Set up a machine for each CPU profile, and open its files. @plugin_options must stay valid. */
void vcpu_init_machines(const struct options *plugin_options);

/* Initialize vCPU @index, and create its cores, which allocate their uops in @arena. */
void vcpu_init(unsigned int index, struct arena *arena);

/* Write the profiles and close the trace, once no vCPU runs. */
void vcpu_finish_output(void);

/* Call this before recording a block of @vcpu, unless it is last_vcpu. */
void vcpu_switch_to(struct vcpu *vcpu);

/* Replay or defer the current batch of @vcpu, and start the next. */
void vcpu_end_batch(struct vcpu *vcpu);

/* Replay all traces and drop all references to blocks, so that the caller may free them. */
void vcpu_release_blocks(void);

#endif
