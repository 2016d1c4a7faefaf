/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A ring buffer of the blocks and other events that one vCPU executed, with the addresses
 * of their accesses, for replay on a core.
 *
 * Recording an entry is much cheaper than simulating it. So outside a measured region old
 * entries are overwritten, and those that remain when the region begins warm up the core,
 * together with the access log. Inside a region, replaying in batches keeps the core's
 * tables in the host's caches.
 */
#ifndef MODEL_TRACE_H
#define MODEL_TRACE_H

#include "access_log.h"
#include "core.h"

#define TRACE_ENTRIES		(1 << 19)
/* The maximum number of blocks between two calls of trace_clear() or trace_defer_batch(). */
#define TRACE_BATCH_BLOCKS	4096

/* A zero-initialized trace is empty, and outside a region. */
struct trace {
	uint64_t length;
	uint64_t batch_start;	/* index of the first entry that still has its addresses */
	size_t nr_addresses;
	size_t current_block_start;	/* index of the current block's first address */
	uint64_t nr_replayed;	/* entries of this batch that trace_replay_pending() has replayed */
	size_t pending_start;	/* index of the first address that it has not used */
	size_t nr_logged;	/* addresses already appended to the log */
	uint64_t cr3;
	/* Set these while the trace is empty. Outside a region, the last batch is always timed. */
	bool in_region;
	enum detail_level detail_level;
	struct access_log log;
	struct trace_entry {
		struct block *block;
		uint64_t pc;
	} entries[TRACE_ENTRIES];
	/* Only the pages that a batch needs are ever touched. */
	uint64_t addresses[(TRACE_BATCH_BLOCKS + 1) * BLOCK_MAX_ACCESSES];
};

static inline void trace_append_entry(struct trace *trace, struct block *block, uint64_t pc)
{
	trace->entries[trace->length++ % TRACE_ENTRIES] = (struct trace_entry){ block, pc };
}

/* Record a call of core_enter_block(). @block must stay valid until it has been replayed. */
static inline void trace_record_block(struct trace *trace, struct block *block, uint64_t pc)
{
	trace_append_entry(trace, block, pc);
	trace->current_block_start = trace->nr_addresses;
}

/* Return the addresses of the current block, which its probes update. */
static inline uint64_t *trace_get_addresses(struct trace *trace)
{
	return &trace->addresses[trace->current_block_start];
}

/* Compute the addresses of @block, which was just entered with the registers in @state. */
static inline void trace_capture_addresses(struct trace *trace, const struct block *block,
					   const uint64_t *state)
{
	trace->nr_addresses += block->nr_accesses;
	address_capture(block, state, trace_get_addresses(trace));
}

/* Record a call of core_take_interrupt(). */
void trace_record_interrupt(struct trace *trace, uint64_t resume_address,
			    enum interrupt_cause cause);

/* Record a call of core_issue_ibpb(). */
void trace_record_ibpb(struct trace *trace);

/* Switch to the address space of @cr3. The current block must have made its last access. */
void trace_switch_address_space(struct trace *trace, uint64_t cr3);

/* Record a call of memory_flush_address_space(). */
void trace_flush_address_space(struct trace *trace);

/*
 * Outside a region, end a batch without replaying it, and move its addresses to the access
 * log. Call it between trace_record_block() and trace_capture_addresses().
 */
void trace_defer_batch(struct trace *trace);

/* In a region, replay the entries so far on @core without ending their batch. */
void trace_replay_pending(const struct trace *trace, struct core *core);

/* Call this when every core has replayed the pending entries. */
static inline void trace_mark_replayed(struct trace *trace)
{
	trace->nr_replayed = trace->length;
	trace->pending_start = trace->current_block_start;
}

/* Replay all remaining entries on @core, and update its estimates. */
void trace_replay(const struct trace *trace, struct core *core);

/* Discard everything except the addresses of the current block, which the next entry retires. */
void trace_clear(struct trace *trace);

#endif
