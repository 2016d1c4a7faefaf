/* SPDX-License-Identifier: GPL-2.0-only */
/* Write executed instructions in ChampSim's trace format. */
#ifndef MODEL_CHAMPSIM_H
#define MODEL_CHAMPSIM_H

#include <stdio.h>

#include "pipeline.h"

/* ChampSim infers the kind of a branch from its use of these registers. */
enum { CHAMPSIM_SP = 6, CHAMPSIM_FLAGS = 25, CHAMPSIM_IP = 26 };

/* One instruction. Unused registers and addresses are 0. */
struct champsim_record {
	uint64_t pc;
	uint8_t is_branch, is_taken;
	uint8_t results[2], sources[4];
	uint64_t stores[2], loads[4];
};

struct champsim_writer {
	FILE *file;
	/* The last iteration of a rep instruction, which is written once it completes. */
	struct champsim_record iteration;
};

/*
 * Write the first @nr_insns instructions of @block at @pc, which made @accesses. If the
 * block's branch is among them, @is_taken is its direction.
 */
void champsim_write_block(struct champsim_writer *writer, const struct block *block, uint64_t pc,
			  unsigned int nr_insns, const struct access_results *accesses,
			  bool is_taken);

#endif
