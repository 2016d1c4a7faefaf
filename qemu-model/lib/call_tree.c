// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "call_tree.h"
#include "kernel_layout.h"
#include "ticks.h"

/* The kernel re-enters some functions without recursing, as when loopback sends an ACK. */
#define MAX_FRAMES_PER_CALL_SITE	3
#define MAX_STACK_DEPTH			256

#define MIN_NODES	4096

struct call_tree call_tree_create(uint32_t max_user_nodes)
{
	return (struct call_tree){
		.nodes = alloc_zeroed(MIN_NODES, sizeof(struct call_node)),
		.nr_nodes = NR_ROOTS,
		.max_user_nodes = max_user_nodes,
		.capacity = MIN_NODES,
		.nodes_by_stack = index_map_create(INDEX_MAP_MIN_CAPACITY),
		.nodes_by_code = index_map_create(INDEX_MAP_MIN_CAPACITY),
	};
}

void call_tree_free(struct call_tree *tree)
{
	free(tree->nodes);
	free(tree->nodes_by_stack.slots);
	free(tree->nodes_by_code.slots);
	arena_clear(&tree->arena);
}

static uint32_t allocate_node(struct call_tree *tree)
{
	if (tree->nr_nodes == tree->capacity) {
		tree->capacity *= 2;
		tree->nodes = realloc(tree->nodes, tree->capacity * sizeof(*tree->nodes));
		if (!tree->nodes)
			err(EXIT_FAILURE, "model: cannot allocate %u nodes", tree->capacity);
	}
	tree->nodes[tree->nr_nodes] = (struct call_node){};
	return tree->nr_nodes++;
}

static struct block_costs *create_block_costs(struct arena *arena, const struct block *block)
{
	size_t block_size = block_get_alloc_size(block->nr_insns, block->size);
	struct block_costs *costs =
		arena_alloc(arena, sizeof(*costs) + block->nr_insns * sizeof(*costs->insn_ticks));

	costs->block = memcpy(arena_alloc(arena, block_size), block, block_size);
	costs->insn_events = arena_alloc(arena, block->nr_insns * sizeof(*costs->insn_events));
	return costs;
}

static bool is_user_node(const struct call_node *node)
{
	return node->costs && !is_kernel_address(node->costs->block->code_address);
}

/* Each block that enters the kernel gets a copy of its stacks, and so counts as user code. */
static bool has_room(const struct call_tree *tree, uint32_t parent, const struct block *block)
{
	bool is_user = !is_kernel_address(block->code_address) || is_user_node(&tree->nodes[parent]);

	return parent == ROOT_OVERFLOW || tree->nr_nodes < tree->max_user_nodes * (is_user ? 1 : 2);
}

/* Not inlined: the caller is on the fast path, and rarely calls this. */
[[gnu::noinline]] static uint32_t get_node(struct call_tree *tree, uint32_t parent,
					   const struct block *block, bool is_fault_frame)
{
	uint64_t key = hash_mix(block->code_key + 2ull * parent + is_fault_frame);
	uint32_t index = index_map_find_slot(&tree->nodes_by_stack, key)->index, first_index;

	if (index)
		return index;
	if (!has_room(tree, parent, block))
		return get_node(tree, ROOT_OVERFLOW, block, is_fault_frame);

	index = allocate_node(tree);
	index_map_insert_key(&tree->nodes_by_stack, key, index);
	first_index = index_map_find_slot(&tree->nodes_by_code, block->code_key)->index;
	if (!first_index)
		index_map_insert_key(&tree->nodes_by_code, block->code_key, index);
	tree->nodes[index].code_key = block->code_key;
	tree->nodes[index].parent = parent;
	tree->nodes[index].costs = first_index ? tree->nodes[first_index].costs :
						 create_block_costs(&tree->arena, block);
	return index;
}

uint32_t call_tree_get_node(struct call_tree *tree, uint32_t parent, const struct block *block)
{
	return get_node(tree, parent, block, false);
}

uint32_t call_tree_get_fault_frame(struct call_tree *tree, uint32_t index)
{
	return get_node(tree, tree->nodes[index].parent, tree->nodes[index].costs->block, true);
}

uint32_t call_tree_add_placeholder(struct call_tree *tree)
{
	return tree->nr_nodes < tree->max_user_nodes ? allocate_node(tree) : ROOT_TASK;
}

[[gnu::noinline]] uint32_t call_tree_get_callee_context(struct call_tree *tree, uint32_t index)
{
	const struct call_node *nodes = tree->nodes, *caller = &nodes[index];
	uint32_t depth = 0, nr_frames = 0, nearest_frame = 0;

	if (caller->parent == ROOT_OVERFLOW && is_user_node(caller))
		return ROOT_OVERFLOW;
	for (uint32_t i = caller->parent; i >= NR_ROOTS; i = nodes[i].parent) {
		if (++depth == MAX_STACK_DEPTH)
			return caller->parent;
		if (nodes[i].code_key != caller->code_key)
			continue;
		nearest_frame = nearest_frame ?: i;
		if (++nr_frames == MAX_FRAMES_PER_CALL_SITE)
			return nearest_frame;
	}
	return index;
}

static void write_node(const struct call_node *node, FILE *file)
{
	struct node_record record = { .parent = node->parent, .call_offset = -1 };

	if (node->costs) {
		const struct block *block = node->costs->block;

		record.address = block->code_address;
		if (node->callee_context)
			record.call_offset = block->size - block->exit_size;
		record.costs.cycles = (node->ticks + node->uniform_ticks) / TICKS_PER_CYCLE;
		record.costs.instructions = node->nr_executions * block->nr_insns +
					    node->nr_partial_insns;
		memcpy(record.costs.events, node->events, sizeof(node->events));
	}
	fwrite(&record, sizeof(record), 1, file);
}

static void write_insns(const struct block_costs *costs, FILE *file)
{
	const struct block *block = costs->block;
	const struct block_insn *insn = block_get_first_insn(block);
	unsigned int offset = 0;

	for (unsigned int i = 0; i < block->nr_insns; i++) {
		const struct insn_events *events = &costs->insn_events[i];
		double ticks = costs->insn_ticks[i] + costs->uniform_ticks / block->nr_insns;
		struct insn_record record = {
			.costs.cycles = ticks / TICKS_PER_CYCLE,
			.costs.instructions = costs->nr_executions + events->nr_partial_executions,
			.block_address = block->code_address,
			.offset = offset,
			.size = insn->size,
		};

		memcpy(record.costs.events, events->events, sizeof(events->events));
		memcpy(record.code, insn->code, insn->size);
		if (memcmp(&record.costs, &(struct profile_costs){}, sizeof(record.costs)))
			fwrite(&record, sizeof(record), 1, file);
		offset += insn->size;
		insn = block_get_next_insn(insn);
	}
}

void call_tree_write(struct call_tree *tree, FILE *node_file, FILE *insn_file)
{
	const struct index_map *blocks = &tree->nodes_by_code;

	for (struct call_node *node = tree->nodes; node < tree->nodes + tree->nr_nodes; node++) {
		write_node(node, node_file);
		if (node->costs) {
			node->costs->nr_executions += node->nr_executions;
			node->costs->uniform_ticks += node->uniform_ticks;
		}
	}
	for (size_t i = 0; i < blocks->capacity; i++) {
		if (blocks->slots[i].index)
			write_insns(tree->nodes[blocks->slots[i].index].costs, insn_file);
	}
}
