// SPDX-License-Identifier: GPL-2.0-only
#include "pipeline.h"

#define MULTIPLY_CYCLES	3

void pipeline_init(struct pipeline *pipeline, const struct cpu_profile *cpu_profile)
{
	*pipeline = (struct pipeline){
		.rob = uop_queue_create(cpu_profile->rob_entries),
		.scheduler = uop_queue_create(cpu_profile->scheduler_entries),
		.dispatch_ticks = convert_to_ticks(cpu_profile->instruction_cycles),
		.load_ticks = convert_to_ticks(cpu_profile->load_cycles),
		.forward_ticks = convert_to_ticks(cpu_profile->forward_cycles),
		.slow_forward_ticks = convert_to_ticks(cpu_profile->slow_forward_cycles),
		.blocked_load_ticks = convert_to_ticks(cpu_profile->blocked_load_cycles),
		.microcode_ticks = convert_to_ticks(cpu_profile->microcode_cycles),
		.latencies = {
			[UOP_SIMPLE] = convert_to_ticks(1),
			[UOP_MULTIPLY] = convert_to_ticks(MULTIPLY_CYCLES),
			[UOP_DIVIDE] = convert_to_ticks(cpu_profile->divide_cycles),
			[UOP_FLOAT] = convert_to_ticks(cpu_profile->float_cycles),
		},
		.port_intervals = {
			[PORT_ALU] = TICKS_PER_CYCLE / cpu_profile->alu_ports,
			[PORT_BRANCH] = TICKS_PER_CYCLE / cpu_profile->branch_ports,
			[PORT_LOAD] = TICKS_PER_CYCLE / cpu_profile->load_ports,
			[PORT_STORE] = TICKS_PER_CYCLE / cpu_profile->store_ports,
		},
	};
	front_end_init(&pipeline->front_end, cpu_profile);
	memory_init(&pipeline->memory, cpu_profile);
}

void pipeline_free(struct pipeline *pipeline)
{
	uop_queue_free(&pipeline->rob);
	uop_queue_free(&pipeline->scheduler);
	front_end_free(&pipeline->front_end);
	memory_free(&pipeline->memory);
}

/*
 * Return when @load, issued at @start_time, gets the bytes in @byte_mask. @store is the
 * most recent store to them, and @cache_time is when the data cache would deliver them.
 */
static uint64_t time_forwarded_load(struct pipeline *pipeline,
				    const struct store_buffer_entry *store, const struct uop *load,
				    uint32_t byte_mask, uint64_t start_time, uint64_t cache_time)
{
	if (byte_mask & ~store->byte_mask)
		return max_ticks(cache_time, store->done_time + pipeline->blocked_load_ticks);
	if (store->done_time + pipeline->slow_forward_ticks <= pipeline->dispatch_time)
		return cache_time;
	/* Some CPUs predict this for a whole register, and forward it faster than a cache hit. */
	if (byte_mask == store->byte_mask && (load->width == 4 || load->width == 8) &&
	    store_buffer_predict_dependence(&pipeline->store_buffer, store,
					    pipeline->fixed_pc + load->insn_index))
		return max_ticks(start_time, store->done_time + pipeline->forward_ticks);
	return max_ticks(cache_time, store->done_time + pipeline->slow_forward_ticks);
}

/* Return the completion time of a load or a store that is issued at @start_time. */
static uint64_t time_access(struct pipeline *pipeline, const struct uop *uop,
			    const struct access_results *results, uint64_t start_time)
{
	uint64_t cache_time = start_time + pipeline->load_ticks + uop->is_indexed * TICKS_PER_CYCLE;
	const struct store_buffer_entry *store;
	uint64_t address;
	uint32_t byte_mask;

	if (uop->access_index >= results->nr_accesses)
		return start_time;

	address = results->addresses[uop->access_index];
	cache_time = fill_buffer_wait_for_line(&pipeline->fill_buffer, address, cache_time,
					       results->delays[uop->access_index]);
	byte_mask = store_buffer_get_byte_mask(address, uop->width);
	if (uop->kind == UOP_STORE) {
		/* The store buffer hides the cache misses of stores. */
		store_buffer_add_store(&pipeline->store_buffer, address, byte_mask, start_time);
		return start_time;
	}
	store = store_buffer_find_store(&pipeline->store_buffer, address, byte_mask);
	if (store)
		return time_forwarded_load(pipeline, store, uop, byte_mask, start_time, cache_time);
	return cache_time;
}

/* Reserve the first free issue slot of @port at or after @time, and return its time. */
static uint64_t acquire_port(struct pipeline *pipeline, enum port port, uint64_t time)
{
	time = max_ticks(time, pipeline->port_free_times[port]);
	pipeline->port_free_times[port] = time + pipeline->port_intervals[port];
	return time;
}

void pipeline_update_stack_engine(struct pipeline *pipeline, struct stack_usage stack)
{
	bool has_uop = stack.is_synchronized & (pipeline->stack_offset != -stack.offset_before_use);

	pipeline->dispatch_time += has_uop * pipeline->dispatch_ticks;
	pipeline->stack_offset = pipeline->stack_offset * !stack.is_synchronized + stack.offset;
}

void pipeline_execute_uops(struct pipeline *pipeline, struct events *events, const struct uop *uops,
			   unsigned int nr_uops, const struct access_results *results)
{
	struct decode_stage decode = pipeline->front_end.decode;
	uint64_t dispatch_time = pipeline->dispatch_time;
	uint64_t retire_time = pipeline->retire_time, done_time = 0;
	struct uop_queue rob = pipeline->rob, scheduler = pipeline->scheduler;
	uint64_t *ready_times = pipeline->ready_times, *insn_ticks = pipeline->insn_ticks;

	for (const struct uop *uop = uops; uop < uops + nr_uops; uop++) {
		unsigned int nr_slots = uop->nr_dispatch_slots;
		uint64_t decode_time = front_end_decode_uop(&decode, uop);
		uint32_t slot_ticks = nr_slots * pipeline->dispatch_ticks;
		uint64_t queue_time = max_ticks(uop_queue_get_available_time(&rob),
						uop_queue_get_available_time(&scheduler));
		uint64_t port_time, next_retire_time;

		dispatch_time = max_ticks(max_ticks(dispatch_time + slot_ticks, decode_time),
					  queue_time);
		port_time = acquire_port(pipeline, uop->port, dispatch_time);
		done_time = max_ticks(max_ticks(port_time, ready_times[uop->sources[0]]),
				      max_ticks(ready_times[uop->sources[1]],
						ready_times[uop->sources[2]]));
		uop_queue_push(&scheduler, done_time, done_time > dispatch_time);

		if (uop->kind < NR_UOP_LATENCIES) {
			done_time += pipeline->latencies[uop->kind];
		} else if (uop->kind <= UOP_STORE) {
			/* A store needs a load port for its address generation. */
			if (uop->kind == UOP_STORE)
				acquire_port(pipeline, PORT_LOAD, dispatch_time);
			done_time = time_access(pipeline, uop, results, done_time);
		} else if (uop->kind == UOP_MICROCODE) {
			done_time = dispatch_time += pipeline->microcode_ticks;
		} else {
			done_time = dispatch_time = max_ticks(dispatch_time, retire_time);
		}

		ready_times[uop->results[0]] = done_time;
		ready_times[uop->results[1]] = done_time;
		next_retire_time = max_ticks(retire_time + slot_ticks, done_time);
		if (insn_ticks)
			insn_ticks[uop->insn_index] += next_retire_time - retire_time;
		retire_time = next_retire_time;
		uop_queue_push(&rob, retire_time, nr_slots);
	}

	events->ticks += retire_time - pipeline->retire_time;
	pipeline->front_end.decode.time = decode.time;
	pipeline->front_end.decode.group_size = decode.group_size;
	pipeline->dispatch_time = dispatch_time;
	pipeline->retire_time = retire_time;
	pipeline->resolve_time = done_time;
	pipeline->rob.tail = rob.tail;
	pipeline->scheduler.tail = scheduler.tail;
}

/* Not inlined: the caller is on the fast path, and rarely calls this. */
[[gnu::noinline]]
void pipeline_execute_fused_branch(struct pipeline *pipeline, struct events *events,
				   const struct uop *branch, const struct access_results *results)
{
	struct uop fused = *branch;

	memset(fused.decode_sizes, 0, sizeof(fused.decode_sizes));
	pipeline->port_free_times[PORT_ALU] -= pipeline->port_intervals[PORT_ALU];
	pipeline_execute_uops(pipeline, events, &fused, 1, results);
}

void pipeline_resolve_branch(struct pipeline *pipeline, uint64_t branch_end,
			     enum prediction_result prediction)
{
	front_end_follow_branch(&pipeline->front_end, branch_end, prediction,
				pipeline->dispatch_time, pipeline->resolve_time);
}

void pipeline_drain(struct pipeline *pipeline)
{
	pipeline->dispatch_time = pipeline->retire_time;
}
