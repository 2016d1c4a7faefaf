/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The data of a profile: a calling context tree of blocks, and each instruction's costs.
 *
 * A node is one block under one stack. Its parent is the node that made the call, so the
 * tree needs no symbols, and a tail call replaces its caller as it does on the real stack.
 */
#ifndef MODEL_CALL_TREE_H
#define MODEL_CALL_TREE_H

#include <stdio.h>

#include "arena.h"
#include "block.h"
#include "index_map.h"

/* The events that a profile has besides time and instructions, in the order of its records. */
#define FOR_EACH_PROFILED_EVENT(X)	\
	X(cond_misses)			\
	X(btb_misses)			\
	X(rsb_misses)			\
	X(indirect_misses)		\
	X(retpolines)			\
	X(icache_misses)		\
	X(dcache_misses)		\
	X(l2_misses)			\
	X(tlb_misses)

#define DECLARE_EVENT_INDEX(name)	PROFILED_##name,
enum { FOR_EACH_PROFILED_EVENT(DECLARE_EVENT_INDEX) NR_PROFILED_EVENTS };

/* The first nodes are roots, which have no block. */
enum {
	ROOT_TASK,	/* of a stack that has no further frames */
	ROOT_INTERRUPT,
	ROOT_OVERFLOW,	/* of the blocks whose stacks found no room in the tree */
	NR_ROOTS
};

/* The costs of a block's instructions, summed over all stacks. */
struct block_costs {
	const struct block *block;	/* a copy, which outlives the translation */
	struct insn_events {
		uint64_t nr_partial_executions;	/* in which the block did not reach its end */
		uint64_t events[NR_PROFILED_EVENTS];
	} *insn_events;
	/* call_tree_write() sums these two from the nodes. */
	uint64_t nr_executions;
	double uniform_ticks;
	uint64_t insn_ticks[];
};

struct call_node {
	uint64_t code_key;
	struct block_costs *costs;	/* NULL for a root, or a frame that is not known yet */
	uint32_t parent;
	uint32_t callee_context;	/* the parent of its callees, or 0 before a call */
	uint32_t successors[2];		/* the last node after a fall-through, and after a branch */
	uint64_t nr_executions;
	uint64_t ticks;			/* that are also in insn_ticks */
	double uniform_ticks;		/* that its instructions share equally */
	uint64_t events[NR_PROFILED_EVENTS];
	uint64_t nr_partial_insns;	/* of the executions that did not reach the block's end */
};

struct call_tree {
	struct call_node *nodes;
	uint32_t nr_nodes, max_user_nodes;
	uint32_t capacity;
	struct index_map nodes_by_stack;	/* by parent and code key */
	struct index_map nodes_by_code;		/* the first node of each block */
	struct arena arena;
};

/* The records that call_tree_write() writes. Each starts with its costs. */
struct profile_costs {
	double cycles;
	uint64_t instructions;
	uint64_t events[NR_PROFILED_EVENTS];
};

struct node_record {
	struct profile_costs costs;
	uint64_t address;	/* the block's code address, or 0 */
	uint32_t parent;
	int32_t call_offset;	/* of the call that its children ran in, or -1 */
};

struct insn_record {
	struct profile_costs costs;
	uint64_t block_address;
	uint64_t offset;	/* in the block */
	uint8_t size, code[15];
};

/*
 * Create a tree. User code gets new stacks until it has @max_user_nodes nodes, and the kernel
 * until it has twice as many. After that, code that has no node continues under ROOT_OVERFLOW.
 */
struct call_tree call_tree_create(uint32_t max_user_nodes);
void call_tree_free(struct call_tree *tree);

/* Return the node of @block under @parent or, if there is no room, under ROOT_OVERFLOW. */
uint32_t call_tree_get_node(struct call_tree *tree, uint32_t parent, const struct block *block);

/* Return a sibling of node @index with the same block, as the parent of a fault's handler. */
uint32_t call_tree_get_fault_frame(struct call_tree *tree, uint32_t index);

/* Return a new node for a frame that is not known yet, or ROOT_TASK if there is no room. */
uint32_t call_tree_add_placeholder(struct call_tree *tree);

static inline bool call_tree_is_placeholder(const struct call_tree *tree, uint32_t index)
{
	return index >= NR_ROOTS && !tree->nodes[index].costs;
}

/* Return the parent for the code that node @index calls. Deep recursion reuses an ancestor. */
uint32_t call_tree_get_callee_context(struct call_tree *tree, uint32_t index);

/* Write a record for each node, and for each instruction that has a cost. Call it only once. */
void call_tree_write(struct call_tree *tree, FILE *node_file, FILE *insn_file);

#endif
