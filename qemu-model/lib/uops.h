/* SPDX-License-Identifier: GPL-2.0-only */
/* Decode a block into micro-operations (uops): loads, operations and stores, with dependencies. */
#ifndef MODEL_UOPS_H
#define MODEL_UOPS_H

#include "address.h"
#include "arena.h"
#include "block.h"

#define MAX_ACCESS_WIDTH	16
#define NR_VECTOR_REGISTERS	16
#define MAX_UOPS_PER_INSN	4

/* The sources and destinations of uops. The general-purpose registers come first. */
enum operand {
	OPERAND_VECTOR = NR_GPRS,
	OPERAND_FLAGS = OPERAND_VECTOR + NR_VECTOR_REGISTERS,
	OPERAND_MEMORY,		/* a temporary between the uops of one instruction */
	OPERAND_NONE,		/* never written, and so always ready */
	OPERAND_DISCARD,	/* never read */
	NR_OPERANDS
};

enum uop_kind {
	UOP_ZERO_LATENCY,	/* moves, nops and branches */
	UOP_SIMPLE,
	UOP_MULTIPLY,
	UOP_DIVIDE,
	UOP_FLOAT,
	NR_UOP_LATENCIES,

	UOP_LOAD = NR_UOP_LATENCIES,
	UOP_STORE,
	UOP_MICROCODE,		/* blocks dispatch for its duration */
	UOP_SERIALIZE,		/* blocks dispatch until all older uops have retired */
};

enum port { PORT_NONE, PORT_ALU, PORT_BRANCH, PORT_LOAD, PORT_STORE, NR_PORTS };

enum uop_source { SOURCE_UOP_CACHE, SOURCE_LEGACY_DECODERS, NR_UOP_SOURCES };

/* A flag in a decode size. It exceeds every width, so its instruction starts a group. */
#define COMPLEX_INSN	0x80

struct uop {
	uint8_t kind;
	uint8_t port;
	/* These are 0 unless it is the first uop of an instruction that is not macro-fused. */
	union {
		uint8_t nr_dispatch_slots;
		/* Its share of a source's width: those slots, or 1 and maybe COMPLEX_INSN. */
		uint8_t decode_sizes[NR_UOP_SOURCES];
	};
	uint8_t sources[3];	/* for a load or a store: base, index and data */
	uint8_t results[2];
	bool is_indexed;
	uint8_t width;		/* of a load or a store, in bytes */
	uint16_t insn_end_offset;	/* from the start of the block */
	uint16_t insn_index;
	uint16_t access_index;	/* of a load or a store, among the block's accesses */
};

/* A block's effect on the stack engine's offset, in stack slots. */
struct stack_usage {
	bool is_synchronized;		/* an instruction needs the offset applied to RSP */
	int8_t offset_before_use;	/* the change before the first such instruction */
	int8_t offset;			/* the change since the last one, or since the entry */
};

struct uop_list {
	uint16_t nr_uops;
	uint16_t branch_size;	/* the bytes of the final branch and of a compare fused with it */
	struct stack_usage stack;
	uint16_t fusible_end;	/* the instruction count up to the last one that can fuse, or 0 */
	struct uop uops[];
};

/* Decode @block into @arena. */
const struct uop_list *uops_decode_block(const struct block *block, struct arena *arena);

#endif
