// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "trace.h"

/* The number of entries whose replay takes about as long as a cache miss on the host. */
#define PREFETCH_DISTANCE	4

/* Kinds of entry that are not blocks. Values below NR_CAUSES are an enum interrupt_cause. */
enum {
	ENTRY_IBPB = NR_CAUSES,
	ENTRY_SWITCH_SPACE,
	ENTRY_FLUSH_SPACE,
	ENTRY_ACCESS_LOG,
	NR_ENTRY_KINDS
};

/* Such an entry points to the sentinel for its kind, and its pc field holds an argument. */
static struct block sentinel_blocks[NR_ENTRY_KINDS];

struct replay_state {
	const struct trace *trace;
	struct core *core;
	uint64_t log_position;
};

/* This does not dereference @block, which avoids a host cache miss. */
static bool is_sentinel(const struct block *block)
{
	return (uintptr_t)block - (uintptr_t)sentinel_blocks < sizeof(sentinel_blocks);
}

void trace_record_interrupt(struct trace *trace, uint64_t resume_address,
			    enum interrupt_cause cause)
{
	trace_record_block(trace, &sentinel_blocks[cause], resume_address);
}

void trace_record_ibpb(struct trace *trace)
{
	trace_append_entry(trace, &sentinel_blocks[ENTRY_IBPB], 0);
}

static void log_addresses(struct trace *trace)
{
	access_log_append(&trace->log, trace->addresses + trace->nr_logged,
			  trace->nr_addresses - trace->nr_logged, trace->cr3);
	trace->nr_logged = trace->nr_addresses;
}

void trace_switch_address_space(struct trace *trace, uint64_t cr3)
{
	if (!trace->in_region)
		log_addresses(trace);
	trace->cr3 = cr3;
	trace_append_entry(trace, &sentinel_blocks[ENTRY_SWITCH_SPACE], cr3);
}

void trace_flush_address_space(struct trace *trace)
{
	trace_append_entry(trace, &sentinel_blocks[ENTRY_FLUSH_SPACE], 0);
}

void trace_defer_batch(struct trace *trace)
{
	log_addresses(trace);
	access_log_reset_filter(&trace->log);
	/* Code and data share L2, so the replay interleaves them batch by batch. */
	trace_append_entry(trace, &sentinel_blocks[ENTRY_ACCESS_LOG], trace->log.length);
	trace_append_entry(trace, &sentinel_blocks[ENTRY_SWITCH_SPACE], trace->cr3);
	trace->batch_start = trace->length;
	trace->nr_addresses = trace->current_block_start = trace->nr_logged = 0;
}

/*
 * Replay @entry, and return whether it retired the core's current block. @addresses are
 * those of that block's accesses, or NULL if they are unknown.
 */
static bool replay_entry(struct replay_state *replay, const struct trace_entry *entry,
			 const uint64_t *addresses)
{
	struct core *core = replay->core;
	struct memory *memory = &core->pipeline.memory;

	if (!is_sentinel(entry->block)) {
		core_enter_block(core, entry->block, entry->pc, addresses);
		return true;
	}
	switch (entry->block - sentinel_blocks) {
	case ENTRY_IBPB:
		core_issue_ibpb(core);
		return false;
	case ENTRY_SWITCH_SPACE:
		memory_set_address_space(memory, entry->pc);
		return false;
	case ENTRY_FLUSH_SPACE:
		memory_flush_address_space(memory);
		return false;
	case ENTRY_ACCESS_LOG:
		access_log_replay(&replay->trace->log, replay->log_position, entry->pc, memory);
		replay->log_position = entry->pc;
		return false;
	default:
		core_take_interrupt(core, entry->pc, entry->block - sentinel_blocks, addresses);
		return true;
	}
}

static const struct trace_entry *get_entry(const struct trace *trace, uint64_t index)
{
	return &trace->entries[index % TRACE_ENTRIES];
}

/* Replay the entries from @start to @end. @addresses are those of their blocks, or NULL. */
[[gnu::flatten, gnu::noipa]]
static void replay_entries(struct replay_state *replay, uint64_t start, uint64_t end,
			   const uint64_t *addresses)
{
	const struct trace *trace = replay->trace;
	const struct core *core = replay->core;

	for (uint64_t i = start; i < end; i++) {
		unsigned int nr_accesses = core->block ? core->block->nr_accesses : 0;

		__builtin_prefetch(get_entry(trace, i + 2 * PREFETCH_DISTANCE)->block);
		if (i + PREFETCH_DISTANCE < end) {
			const struct block *block = get_entry(trace, i + PREFETCH_DISTANCE)->block;

			__builtin_prefetch(block->accesses);
			if (core->detail_level == DETAIL_TIMED)
				__builtin_prefetch(block->uops);
		}
		if (replay_entry(replay, get_entry(trace, i), addresses) && addresses)
			addresses += nr_accesses;
	}
}

/* Add the blocks from @first on to @history, except the last, which has not been fetched yet. */
static void update_fetch_history(const struct trace *trace, uint64_t first,
				 struct fetched_block previous, struct fetch_history *history)
{
	bool is_retired = false, has_room = true;

	fetch_history_begin_update(history);
	for (uint64_t i = trace->length; i > first && has_room; i--) {
		const struct trace_entry *entry = get_entry(trace, i - 1);

		if (is_sentinel(entry->block))
			continue;
		has_room = !is_retired || fetch_history_add_block(history, entry->block, entry->pc);
		is_retired = true;
	}
	if (is_retired && previous.block)
		fetch_history_add_block(history, previous.block, previous.pc);
	fetch_history_end_update(history);
}

/* Replay the entries that have their addresses, and that have not been replayed. */
static void replay_batch(struct replay_state *replay)
{
	const struct trace *trace = replay->trace;
	struct core *core = replay->core;

	if (!trace->nr_replayed) {
		core_set_detail_level(core, trace->in_region ? trace->detail_level : DETAIL_TIMED);
		if (core->layout_sampler.is_enabled && trace->in_region && trace->length)
			layout_sampler_advance(core);
	}
	replay_entries(replay, trace->batch_start + trace->nr_replayed, trace->length,
		       trace->addresses + trace->pending_start);
}

static void save_previous_block(const struct trace *trace, struct core *core)
{
	if (!trace->nr_replayed)
		core->layout_sampler.previous = (struct fetched_block){ core->block, core->pc };
}

void trace_replay_pending(const struct trace *trace, struct core *core)
{
	save_previous_block(trace, core);
	replay_batch(&(struct replay_state){ .trace = trace, .core = core });
}

void trace_replay(const struct trace *trace, struct core *core)
{
	struct replay_state replay = { .trace = trace, .core = core };
	struct layout_sampler *sampler = &core->layout_sampler;
	uint64_t first = 0;

	if (trace->length > TRACE_ENTRIES) {
		first = trace->length - TRACE_ENTRIES;
		core->block = NULL;	/* its successor was overwritten */
	}
	save_previous_block(trace, core);
	if (trace->batch_start) {
		core_set_detail_level(core, DETAIL_PREDICTED);
		replay_entries(&replay, first, trace->batch_start, NULL);
		core_update_estimates(core);
	}
	replay_batch(&replay);
	core_update_estimates(core);
	if (sampler->is_enabled)
		update_fetch_history(trace, first, sampler->previous, &sampler->history);
}

void trace_clear(struct trace *trace)
{
	trace->nr_addresses -= trace->current_block_start;
	memmove(trace->addresses, trace_get_addresses(trace),
		trace->nr_addresses * sizeof(*trace->addresses));
	trace->length = trace->batch_start = trace->current_block_start = trace->nr_logged = 0;
	trace->nr_replayed = trace->pending_start = 0;
	if (trace->log.length)
		access_log_reset_filter(&trace->log);
	trace->log.length = 0;
}
