/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Follow one core's position in a call tree.
 *
 * A call is remembered under the stack address of its return address, and a return looks up
 * the address that it reads. So the return into another task finds that task's frames, and
 * the tracker needs no knowledge of the scheduler.
 *
 * A frame that predates the region is a placeholder until the code returns into it.
 */
#ifndef MODEL_CALL_STACK_H
#define MODEL_CALL_STACK_H

#include "cache.h"
#include "call_tree.h"

/* What the cores of one machine share, since tasks migrate among them. */
struct profile {
	struct call_tree tree;
	/* The calling node by stack address, and the interrupted context by resume address. */
	struct cache frames;
};

struct call_stack {
	struct profile *profile;
	uint32_t context;	/* the parent of the next block's node */
	uint32_t node;		/* of the last block */
	uint32_t returned_into;	/* a placeholder whose function is that of the next block, or 0 */
	uint32_t nr_placeholders;
	bool has_branched;	/* the last block did not fall through */
};

struct profile *profile_create(uint32_t max_user_nodes);
void profile_free(struct profile *profile);

/* Start a region, in which the enclosing frames are not known yet. */
void call_stack_reset(struct call_stack *stack);

/* Advance to @block, and return its node. The pointer is valid until the next call. */
struct call_node *call_stack_enter_block(struct call_stack *stack, const struct block *block);

/*
 * Apply the terminator of the current block, which ended at @end and continued at @next_pc.
 * @addresses are those of its accesses, and @address_space_tag identifies the process.
 */
void call_stack_leave_block(struct call_stack *stack, const struct block *block, uint64_t end,
			    uint64_t next_pc, const uint64_t *addresses,
			    uint64_t address_space_tag);

/* Enter a handler. That of a fault runs below the current block, and any other at a root. */
void call_stack_take_interrupt(struct call_stack *stack, uint64_t resume_address, bool is_fault,
			       uint64_t address_space_tag);

#endif
