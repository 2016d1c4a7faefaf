// SPDX-License-Identifier: GPL-2.0-only
#include "call_stack.h"
#include "kernel_layout.h"

/* A return frees its entry. The capacity is for the frames that tasks leave when they exit. */
#define FRAME_SETS	4096
#define FRAME_WAYS	4

/* In one region. Each gets its own copy of the stacks below it. */
#define MAX_PLACEHOLDERS	512

#define MAX_MOVE_BYTES	128
#define PAGE_BYTES	4096

struct profile *profile_create(uint32_t max_user_nodes)
{
	struct profile *profile = alloc_zeroed(1, sizeof(*profile));

	profile->tree = call_tree_create(max_user_nodes);
	profile->frames = cache_create(FRAME_SETS, FRAME_WAYS);
	return profile;
}

void profile_free(struct profile *profile)
{
	call_tree_free(&profile->tree);
	free(profile->frames.entries);
	free(profile);
}

static uint32_t add_placeholder(struct call_stack *stack)
{
	if (stack->nr_placeholders == MAX_PLACEHOLDERS)
		return ROOT_TASK;
	stack->nr_placeholders++;
	return call_tree_add_placeholder(&stack->profile->tree);
}

void call_stack_reset(struct call_stack *stack)
{
	*stack = (struct call_stack){ .profile = stack->profile };
	stack->context = add_placeholder(stack);
}

static struct call_node *get_node(const struct call_stack *stack, uint32_t index)
{
	return &stack->profile->tree.nodes[index];
}

[[gnu::noinline]] static uint32_t find_successor(struct call_stack *stack,
						 const struct block *block)
{
	uint32_t index = call_tree_get_node(&stack->profile->tree, stack->context, block);

	if (stack->returned_into)
		get_node(stack, stack->returned_into)->costs = get_node(stack, index)->costs;
	stack->returned_into = 0;
	stack->context = get_node(stack, index)->parent;
	return get_node(stack, stack->node)->successors[stack->has_branched] = index;
}

struct call_node *call_stack_enter_block(struct call_stack *stack, const struct block *block)
{
	uint32_t index = get_node(stack, stack->node)->successors[stack->has_branched];
	const struct call_node *successor = get_node(stack, index);

	if (successor->code_key != block->code_key || successor->parent != stack->context ||
	    stack->returned_into)
		index = find_successor(stack, block);
	stack->node = index;
	return get_node(stack, index);
}

/* Stack addresses and resume addresses are never equal, so one table holds both. */
static uint64_t get_frame_key(uint64_t address, uint64_t address_space_tag)
{
	return (address + (is_kernel_address(address) ? 0 : address_space_tag)) | CACHE_KEY_VALID;
}

static struct cache_entry *find_frame(const struct call_stack *stack, uint64_t key)
{
	struct cache *frames = &stack->profile->frames;

	return cache_find_entry(frames, cache_hash_index(frames, key), key);
}

static void insert_frame(const struct call_stack *stack, uint64_t key, uint32_t index)
{
	struct cache *frames = &stack->profile->frames;

	cache_insert_entry(frames, cache_hash_index(frames, key),
			   (struct cache_entry){ .key = key, .value = index });
}

/* Remove the frame of @key and store its node in @index. Return false if there is none. */
static bool take_frame(const struct call_stack *stack, uint64_t key, uint32_t *index)
{
	struct cache_entry *set = find_frame(stack, key);

	if (!set)
		return false;
	*index = set->value;
	for (unsigned int way = 1; way < FRAME_WAYS; way++)
		set[way - 1] = set[way];
	set[FRAME_WAYS - 1].key = 0;
	return true;
}

/* A code address keeps only the offset of a user address in its page. */
static bool returns_to(const struct call_node *node, uint64_t target)
{
	const struct block *block = node->costs ? node->costs->block : NULL;

	return block && !((block->code_address + block->size - target) % PAGE_BYTES);
}

static uint32_t get_callee_context(const struct call_stack *stack, uint32_t index)
{
	struct call_node *node = get_node(stack, index);

	if (!node->callee_context)
		node->callee_context = call_tree_get_callee_context(&stack->profile->tree, index);
	return node->callee_context;
}

/* A call overwrites @old_frame. If that is on this stack, longjmp or an exception left it. */
[[gnu::noinline]] static void unwind_abandoned_frames(struct call_stack *stack,
						      const struct block *block, uint32_t old_frame)
{
	for (uint32_t i = stack->context; i >= NR_ROOTS; i = get_node(stack, i)->parent) {
		if (i == old_frame) {
			stack->node = call_tree_get_node(&stack->profile->tree,
							 get_node(stack, i)->parent, block);
			return;
		}
	}
}

static void track_call(struct call_stack *stack, const struct block *block, uint64_t key)
{
	uint32_t old_frame;

	if (take_frame(stack, key, &old_frame))
		unwind_abandoned_frames(stack, block, old_frame);
	insert_frame(stack, key, stack->node);
	stack->context = get_callee_context(stack, stack->node);
}

/* Return from the current context, which is a placeholder, into a new one. */
static void leave_placeholder(struct call_stack *stack)
{
	uint32_t parent = add_placeholder(stack);

	get_node(stack, stack->context)->parent = parent;
	stack->returned_into = stack->context;
	stack->context = parent;
}

static bool is_in_placeholder(const struct call_stack *stack)
{
	return call_tree_is_placeholder(&stack->profile->tree, stack->context);
}

/*
 * A task that has slept since before the region resumes where the current one will: after
 * the scheduler's call. Any other return without a call starts a task or ends a signal handler.
 */
[[gnu::noinline]] static void track_unmatched_return(struct call_stack *stack, uint64_t target)
{
	uint32_t i = stack->context;

	if (is_in_placeholder(stack)) {
		leave_placeholder(stack);
		return;
	}
	while (i >= NR_ROOTS && !returns_to(get_node(stack, i), target))
		i = get_node(stack, i)->parent;
	stack->context = i < NR_ROOTS ? ROOT_TASK : add_placeholder(stack);
}

/* Linux's error_entry() moves its return address below the registers that it saves. */
[[gnu::noinline]] static bool take_moved_frame(const struct call_stack *stack, uint64_t key,
					       uint32_t *index)
{
	for (uint64_t offset = 0; offset <= MAX_MOVE_BYTES; offset += sizeof(uint64_t)) {
		const struct cache_entry *entry = find_frame(stack, key + offset);

		if (entry && get_node(stack, entry->value)->callee_context == stack->context)
			return take_frame(stack, key + offset, index);
	}
	return false;
}

/* A retpoline or a tracer overwrites the innermost frame's return address. */
static void track_return(struct call_stack *stack, uint64_t key, uint64_t target)
{
	uint32_t frame;

	if ((take_frame(stack, key, &frame) &&
	     (get_node(stack, frame)->callee_context == stack->context ||
	      returns_to(get_node(stack, frame), target))) ||
	    take_moved_frame(stack, key, &frame))
		stack->context = get_node(stack, frame)->parent;
	else
		track_unmatched_return(stack, target);
}

static void save_context(const struct call_stack *stack, uint64_t key)
{
	uint32_t old_context;

	take_frame(stack, key, &old_context);
	insert_frame(stack, key, stack->context);
}

/* Several threads may wait at one address, so a system call's own node takes precedence. */
static void track_kernel_exit(struct call_stack *stack, uint64_t key, uint64_t target)
{
	const struct call_node *frame = get_node(stack, stack->context);
	const struct cache_entry *saved;

	if (is_in_placeholder(stack)) {
		leave_placeholder(stack);
	} else if (returns_to(frame, target) && frame->costs->block->exit == INSN_SYSCALL) {
		stack->context = frame->parent;
	} else if (stack->context != ROOT_TASK) {
		saved = find_frame(stack, key);
		stack->context = saved ? saved->value : ROOT_TASK;
	}
}

void call_stack_leave_block(struct call_stack *stack, const struct block *block, uint64_t end,
			    uint64_t next_pc, const uint64_t *addresses, uint64_t address_space_tag)
{
	stack->has_branched = next_pc != end;
	switch (block->exit) {
	case INSN_CALL:
	case INSN_INDIRECT_CALL:
		track_call(stack, block,
			   get_frame_key(addresses[block->nr_accesses - 1], address_space_tag));
		break;
	case INSN_RETURN:
		track_return(stack,
			     get_frame_key(addresses[block->nr_accesses - 1], address_space_tag),
			     next_pc);
		break;
	case INSN_SYSCALL:
		/* If a signal handler runs first, another system call returns here. */
		save_context(stack, get_frame_key(end, address_space_tag));
		stack->context = get_callee_context(stack, stack->node);
		break;
	case INSN_SYSRET:
	case INSN_IRET:
		track_kernel_exit(stack, get_frame_key(next_pc, address_space_tag), next_pc);
		break;
	}
}

void call_stack_take_interrupt(struct call_stack *stack, uint64_t resume_address, bool is_fault,
			       uint64_t address_space_tag)
{
	/* The interrupted block, not the handler, would have identified that frame. */
	stack->returned_into = 0;
	save_context(stack, get_frame_key(resume_address, address_space_tag));
	stack->context = ROOT_INTERRUPT;
	if (is_fault && stack->node)
		stack->context = call_tree_get_fault_frame(&stack->profile->tree, stack->node);
	stack->has_branched = true;
}
