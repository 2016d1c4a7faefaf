// SPDX-License-Identifier: GPL-2.0-only
#include "core.h"
#include "core_profiling.h"

/* Older blocks than this many for each of its ways would have left the uop cache. */
#define WARM_BLOCKS_PER_WAY	2

struct core *core_create(const struct cpu_profile *cpu_profile, struct arena *arena,
			 mark_callback_fn *mark_callback)
{
	struct core *core = alloc_zeroed(1, sizeof(*core));

	core->icache = icache_create(cpu_profile);
	bpu_init(&core->bpu, cpu_profile);
	pipeline_init(&core->pipeline, cpu_profile);
	core->detail_level = DETAIL_PREDICTED;
	core->cpu_profile = core->profiler.cpu_profile = cpu_profile;
	core->arena = arena;
	core->block_copy = alloc_zeroed(1, block_get_alloc_size(BLOCK_MAX_INSNS, BLOCK_MAX_SIZE));
	core->mark_callback = mark_callback;
	return core;
}

void core_free(struct core *core)
{
	icache_free(&core->icache);
	layout_sampler_free(&core->layout_sampler);
	bpu_free(&core->bpu);
	pipeline_free(&core->pipeline);
	site_table_clear(&core->sites);
	free(core->block_copy);
	free(core);
}

/* An IPI whose handler flushes the TLB is a shootdown: its sender waits for it. */
static void count_shootdown(struct core *core, struct events *events)
{
	events->shootdowns += core->in_ipi;
	core->in_ipi = false;
}

/* Count the instructions in the first @size bytes of the block, and return their number. */
static unsigned int count_insns(struct core *core, struct profiler *profiler,
				struct events *events, unsigned int size)
{
	const struct block_insn *insn = block_get_first_insn(core->block);
	unsigned int nr_insns = 0;

	for (unsigned int offset = 0; offset < size;
	     offset += insn->size, insn = block_get_next_insn(insn)) {
		nr_insns++;
		events->instructions++;
		switch (insn->kind) {
		case INSN_FENCE:
			events->fences++;
			break;
		case INSN_ATOMIC:
			events->atomics++;
			break;
		case INSN_INVLPG:
			events->invlpgs++;
			events->tlb_flushes++;
			count_shootdown(core, events);
			break;
		case INSN_CR4_WRITE:
			/* Linux flushes the whole TLB with two writes: CR4.PGE off, then on. */
			events->tlb_flushes += events->cr4_writes++ % 2;
			count_shootdown(core, events);
			memory_flush_tlbs(&core->pipeline.memory);
			break;
		case INSN_CR3_WRITE:
			events->cr3_writes++;
			memory_write_cr3(&core->pipeline.memory);
			break;
		case INSN_MARK_BEGIN ... INSN_MARK_END:
			core->mark_callback(core, insn->kind);
			break;
		}
		if (profiler && insn->kind >= INSN_FENCE && insn->kind <= INSN_CR3_WRITE)
			profiler_charge_fixed_costs(profiler, events, nr_insns - 1);
	}
	return nr_insns;
}

static void record_site(struct core *core, uint64_t target, enum branch_mechanism via,
			enum prediction_result prediction)
{
	if (!core->records_sites)
		return;
	site_table_add_counts(&core->sites, (struct site){
		.address = core->site_tracker.origin.site,
		.is_call = core->site_tracker.origin.is_call,
		.via = via,
		.target = target,
		.count = 1,
		.misses = prediction >= PREDICTION_MISS,
	});
}

/* Record a direct branch or a return in the kernel, which PGO training and audits also need. */
static void record_edge(struct core *core, uint64_t branch, uint64_t target,
			enum branch_mechanism via)
{
	if (!core->records_edges || !core->records_sites || get_cpu_mode(branch) != MODE_KERNEL)
		return;
	site_table_add_counts(&core->sites, (struct site){
		.address = branch,
		.is_call = core->block->exit == INSN_CALL,
		.via = via,
		.target = target,
		.count = 1,
	});
}

static void track_call(struct core *core, uint64_t branch, uint64_t target)
{
	const struct block *block = core->block;
	uint64_t end = core->pc + block->size;

	bpu_push_return_address(&core->bpu, end);
	if (block->retpoline_ret_offset) {
		site_tracker_enter_retpoline(&core->site_tracker, branch,
					     target + block->retpoline_ret_offset, block->in_stub);
		return;
	}
	if (branch == core->site_tracker.origin.retpoline_ret) {
		/* The retpoline's return thunk is safe RET, which calls its ret. */
		core->site_tracker.origin.retpoline_ret = target;
		return;
	}
	if (block->in_stub)
		site_tracker_save_origin(&core->site_tracker, end);
	site_tracker_set_origin(&core->site_tracker, branch, target, true);
}

static void track_return(struct core *core, struct events *events, uint64_t branch, uint64_t target,
			 bool next_in_stub, enum prediction_result prediction)
{
	bool is_retpoline = site_tracker_is_retpoline_return(&core->site_tracker, branch);

	record_edge(core, branch, target, VIA_RETURN);
	if (is_retpoline) {
		events->retpolines++;
		events->retpoline_calls += core->site_tracker.origin.is_call;
		record_site(core, target, VIA_RETPOLINE, prediction);
	}
	site_tracker_set_origin(&core->site_tracker, branch, 0, false);
	if (next_in_stub && !is_retpoline)
		site_tracker_restore_origin(&core->site_tracker, target);
}

/* Process the terminator of a block that ran to its end and continued at @next_pc. */
static enum prediction_result resolve_terminator(struct core *core, struct events *events,
						 uint64_t next_pc, bool next_in_stub)
{
	const struct block *block = core->block;
	uint64_t end = core->pc + block->size, branch = end - block->exit_size;
	uint64_t fixed_branch = core->pipeline.fixed_pc + block->size - block->exit_size;
	enum prediction_result prediction = PREDICTION_NONE;
	struct branch_predictor *bpu = &core->bpu;

	switch (block->exit) {
	case INSN_COND:
		prediction = bpu_predict_conditional(bpu, events, fixed_branch, next_pc,
						     next_pc != end);
		if (next_pc != end)
			site_tracker_record_jump(&core->site_tracker, branch, next_pc,
						 block->in_stub);
		break;
	case INSN_JUMP:
		prediction = bpu_predict_direct(bpu, events, fixed_branch, next_pc);
		record_edge(core, branch, next_pc, VIA_DIRECT);
		site_tracker_record_jump(&core->site_tracker, branch, next_pc, block->in_stub);
		break;
	case INSN_CALL:
		prediction = bpu_predict_direct(bpu, events, fixed_branch, next_pc);
		record_edge(core, branch, next_pc, VIA_DIRECT);
		track_call(core, branch, next_pc);
		break;
	case INSN_INDIRECT_JUMP:
	case INSN_INDIRECT_CALL:
		prediction = bpu_predict_indirect(bpu, events, fixed_branch, next_pc);
		if (block->exit == INSN_INDIRECT_CALL)
			track_call(core, branch, next_pc);
		else
			site_tracker_record_jump(&core->site_tracker, branch, next_pc,
						 block->in_stub);
		if (get_cpu_mode(branch) == MODE_KERNEL)
			record_site(core, next_pc, VIA_INDIRECT, prediction);
		break;
	case INSN_RETURN:
		prediction = bpu_predict_return(bpu, events, fixed_branch, next_pc);
		track_return(core, events, branch, next_pc, next_in_stub, prediction);
		break;
	case INSN_REP:
		events->rep_strings++;
		break;
	case INSN_SYSCALL:
		core->events[MODE_KERNEL].syscalls++;
		break;
	case INSN_SYSRET:
		events->sysrets++;
		break;
	case INSN_IRET:
		events->irets++;
		core->in_ipi = false;
		site_tracker_restore_origin(&core->site_tracker, next_pc);
		break;
	}
	return prediction;
}

/*
 * @next_pc is inside the current block. Return true if the block's branch went there, and
 * false if the emulator stopped the block early and restarts there. It does that for I/O,
 * for a store to the code, and before an instruction that crosses a page boundary.
 */
static bool is_branch_into_block(const struct core *core, uint64_t next_pc)
{
	const struct block *block = core->block;
	uint64_t end = core->pc + block->size;

	switch (block->exit) {
	case INSN_COND ... INSN_CALL:
		return next_pc == end + block->operand;
	case INSN_INDIRECT_JUMP ... INSN_FAR:
		/* The kernel has I/O and no jump tables. User code has jump tables and no I/O. */
		return next_pc == core->pc ||
		       (get_cpu_mode(next_pc) == MODE_USER && next_pc != end - block->exit_size);
	default:
		return false;
	}
}

static const struct uop_list *get_uops(struct core *core)
{
	if (!core->block->uops)
		core->block->uops = uops_decode_block(core->block, core->arena);
	return core->block->uops;
}

/* Pass the accesses of the block's first @nr_insns instructions through the caches. */
static void access_memory(struct core *core, struct profiler *profiler, struct events *events,
			  const uint64_t *addresses, unsigned int nr_insns)
{
	const struct access *accesses = core->block->accesses;
	unsigned int nr_accesses = addresses ? core->block->nr_accesses : 0;

	while (nr_insns < core->block->nr_insns && nr_accesses &&
	       accesses[nr_accesses - 1].insn_index >= nr_insns)
		nr_accesses--;
	core->access_results.nr_accesses = nr_accesses;
	core->access_results.addresses = addresses;
	for (unsigned int i = 0; i < nr_accesses; i++) {
		uint64_t nr_misses = events->dcache_misses;
		uint32_t delay = memory_access_data(&core->pipeline.memory, events, &accesses[i],
						    addresses[i]);

		core->access_results.delays[i] = delay;
		if (profiler && (delay || events->dcache_misses != nr_misses))
			profiler_charge_misses(profiler, events, accesses[i].insn_index);
	}
}

/* Time the block's first @nr_insns instructions, of @size bytes, after access_memory(). */
static void time_insns(struct core *core, struct profiler *profiler, struct events *events,
		       unsigned int nr_insns, unsigned int size, struct fetch_delays fetch_delays)
{
	const struct uop_list *list = get_uops(core);
	struct pipeline *pipeline = &core->pipeline;
	unsigned int nr_uops = list->nr_uops;
	uint64_t start_ticks = events->ticks;

	pipeline->insn_ticks = profiler ? profiler->node->costs->insn_ticks : NULL;
	while (nr_insns < core->block->nr_insns && list->uops[nr_uops - 1].insn_index >= nr_insns)
		nr_uops--;
	front_end_fetch_code(&pipeline->front_end, pipeline->fetch_pc, size,
			     nr_uops == list->nr_uops ? list->branch_size : 0, fetch_delays);
	pipeline_update_stack_engine(pipeline, list->stack);
	/* The emulator ends a block at a page boundary, which must not make layout matter. */
	if (core->may_fuse && core->block->nr_insns == 1 && core->block->exit == INSN_COND)
		pipeline_execute_fused_branch(pipeline, events, list->uops, &core->access_results);
	else
		pipeline_execute_uops(pipeline, events, list->uops, nr_uops, &core->access_results);
	core->may_fuse = list->fusible_end == nr_insns;
	if (profiler)
		profiler_record_time(profiler, events->ticks - start_ticks);
}

/* Pass the first @size bytes of the current block through the iTLB and the caches. */
static struct fetch_delays fetch_code(struct core *core, struct profiler *profiler,
				      struct events *events, unsigned int size)
{
	struct layout_sampler *sampler = &core->layout_sampler;
	struct layout_position position = core->block->position;
	struct memory *memory = &core->pipeline.memory;
	uint64_t fixed_pc = layout_get_address(sampler->fixed_salt, position, core->pc);
	uint64_t fetch_pc = layout_get_address(sampler->fetch_salt, position, core->pc);
	uint32_t tlb_ticks = memory_translate_code(memory, events, core->pc);
	struct fetch_delays delays = { .tlb_ticks = tlb_ticks };
	uint64_t miss_mask = icache_fetch_lines(&core->icache, events, fetch_pc, fetch_pc + size);
	uint64_t fixed_miss_mask = miss_mask;

	core->pipeline.fixed_pc = fixed_pc;
	core->pipeline.fetch_pc = fetch_pc;
	if (sampler->is_enabled) {
		fixed_miss_mask = icache_fetch_lines(&sampler->fixed_icache, &(struct events){},
						     fixed_pc, fixed_pc + size);
	}
	if (fixed_miss_mask) {
		delays.miss_ticks = memory_refill_icache(memory, events, fixed_pc, fixed_miss_mask);
		/* A line that L2 lacks is missing in every layout. */
		miss_mask = miss_mask ?: !!delays.miss_ticks;
		events->miss_ticks += delays.miss_ticks;
	}
	for (; miss_mask; miss_mask &= miss_mask - 1) {
		delays.nr_missing_lines++;
		events->miss_ticks += core->pipeline.front_end.line_fill_ticks;
	}
	delays.miss_ticks += memory->icache_miss_ticks;
	events->miss_ticks += delays.tlb_ticks;
	if (profiler && (delays.nr_missing_lines || delays.tlb_ticks))
		profiler_charge_misses(profiler, events, 0);
	return delays;
}

void core_clear_front_end(struct core *core)
{
	cache_clear(&core->icache.cache);
	core->icache.last_line = 0;
	uop_cache_clear(&core->pipeline.front_end.uop_cache);
}

void core_warm_up_front_end(struct core *core, struct block *block, uint64_t pc, unsigned int age)
{
	uint64_t fetch_pc = layout_get_address(core->layout_sampler.fetch_salt, block->position, pc);
	struct uop_cache *uop_cache = &core->pipeline.front_end.uop_cache;

	icache_fetch_lines(&core->icache, &(struct events){}, fetch_pc, fetch_pc + block->size);
	if (age < WARM_BLOCKS_PER_WAY * cache_get_capacity(&uop_cache->cache))
		uop_cache_fetch_code(uop_cache, fetch_pc, fetch_pc + block->size, 0);
}

static void write_trace(struct core *core, unsigned int nr_insns, bool is_taken)
{
	if (!core->trace_writer.file || !core->in_region)
		return;
	get_uops(core);
	champsim_write_block(&core->trace_writer, core->block, core->pc, nr_insns,
			     &core->access_results, is_taken);
}

static void retire_partial_block(struct core *core, struct profiler *profiler,
				 struct events *events, uint64_t next_pc, bool is_fault,
				 const uint64_t *addresses)
{
	const struct block *block = core->block;
	unsigned int size = next_pc - core->pc, nr_insns = 0;
	/* A rep instruction restarts after each iteration, and is counted when it completes. */
	bool is_rep_iteration = block->exit == INSN_REP && size + block->exit_size == block->size &&
				!is_fault;
	struct fetch_delays fetch_delays = {};

	if (size) {
		fetch_delays = fetch_code(core, profiler, events, size);
		nr_insns = count_insns(core, profiler, events, size);
	}
	if (is_rep_iteration)
		events->rep_bytes += block->operand;
	access_memory(core, profiler, events, addresses, nr_insns + is_rep_iteration);
	if (size && core->detail_level == DETAIL_TIMED)
		time_insns(core, profiler, events, nr_insns + is_rep_iteration, size, fetch_delays);
	if (profiler) {
		profiler_count_insns(profiler, block, nr_insns, false);
		profiler->stack.has_branched = true;
	}
	write_trace(core, nr_insns, false);
}

static void retire_block(struct core *core, uint64_t next_pc, bool is_fault, bool next_in_stub,
			 const uint64_t *addresses)
{
	struct profiler *profiler = get_active_profiler(core);
	struct events *events = &core->events[get_cpu_mode(core->pc)];
	const struct block *block = core->block;
	uint64_t nr_btb_misses = events->btb_misses;
	enum prediction_result prediction;
	struct fetch_delays fetch_delays;

	if (!block)
		return;
	if (profiler)
		profiler_begin_block(profiler, block, get_cpu_mode(core->pc), events);
	if (next_pc - core->pc < block->size &&
	    (is_fault || !is_branch_into_block(core, next_pc))) {
		retire_partial_block(core, profiler, events, next_pc, is_fault, addresses);
		return;
	}

	fetch_delays = fetch_code(core, profiler, events, block->size);
	if (block->has_special_insn)
		count_insns(core, profiler, events, block->size);
	else
		events->instructions += block->nr_insns;
	prediction = resolve_terminator(core, events, next_pc, next_in_stub);
	if (profiler && (prediction >= PREDICTION_REDIRECT || events->btb_misses != nr_btb_misses))
		profiler_charge_misses(profiler, events, block->nr_insns - 1);
	/* The last execution of a rep instruction finds RCX at 0, and accesses no memory. */
	access_memory(core, profiler, events, addresses,
		      block->nr_insns - (block->exit == INSN_REP));
	if (core->detail_level == DETAIL_TIMED) {
		time_insns(core, profiler, events, block->nr_insns, block->size, fetch_delays);
		if (prediction == PREDICTION_TAKEN &&
		    (block->exit == INSN_CALL || block->exit == INSN_INDIRECT_CALL))
			prediction = PREDICTION_CALL_OR_RETURN;
		pipeline_resolve_branch(&core->pipeline, core->pipeline.fixed_pc + block->size,
					prediction);
	}
	if (profiler)
		profile_terminator(core, events, next_pc, prediction, addresses);
	write_trace(core, block->nr_insns, next_pc != core->pc + block->size);
}

void core_set_detail_level(struct core *core, enum detail_level detail_level)
{
	core->detail_level = detail_level;
	core->bpu.is_bypassed = detail_level == DETAIL_COUNTED;
	profile_detail_level(core);
}

void core_enter_block(struct core *core, struct block *block, uint64_t pc,
		      const uint64_t *addresses)
{
	retire_block(core, pc, false, block->in_stub, addresses);
	core->block = block;
	core->pc = pc;
}

void core_take_interrupt(struct core *core, uint64_t resume_address, enum interrupt_cause cause,
			 const uint64_t *addresses)
{
	/* The block at @resume_address is unknown, so assume that it may be in a stub. */
	retire_block(core, resume_address, cause == CAUSE_FAULT, true, addresses);
	if (get_active_profiler(core))
		profile_interrupt(core, resume_address, cause);
	pipeline_drain(&core->pipeline);
	core->block = NULL;
	core->events[MODE_KERNEL].interrupts++;
	core->in_ipi = cause == CAUSE_IPI;
	core->events[MODE_KERNEL].ipis += core->in_ipi;
	site_tracker_save_origin(&core->site_tracker, resume_address);
}

void core_issue_ibpb(struct core *core)
{
	bpu_flush_indirect_targets(&core->bpu);
	pipeline_drain(&core->pipeline);
	core->events[MODE_KERNEL].barriers++;
	core->profiler.has_barrier = true;
}

void core_update_estimates(struct core *core)
{
	for (enum cpu_mode mode = 0; mode < NR_MODES; mode++)
		estimator_update_events(&core->estimators[mode], &core->events[mode],
					core->cpu_profile, core->detail_level);
}

void core_reset_events(struct core *core)
{
	for (enum cpu_mode mode = 0; mode < NR_MODES; mode++) {
		struct charged_costs *charged = &core->profiler.charged[mode];

		core->events[mode] = core->estimators[mode].previous_events = (struct events){};
		*charged = (struct charged_costs){ .correction = charged->correction };
	}
}

void core_begin_region(struct core *core)
{
	memset(core->estimators, 0, sizeof(core->estimators));
	core_reset_events(core);
	core->in_region = true;
	core->profiler.prepaid_ticks = 0;
	if (core->profiler.stack.profile)
		call_stack_reset(&core->profiler.stack);
}

void core_end_region(struct core *core)
{
	core_reset_events(core);
	core->in_region = false;
}

void core_copy_current_block(struct core *core)
{
	const struct block *block = core->block;

	core->layout_sampler.history.nr_blocks = 0;
	if (!block)
		return;
	core->block = memmove(core->block_copy, block,
			      block_get_alloc_size(block->nr_insns, block->size));
	core->block->uops = NULL;
	if (block->nr_accesses) {
		core->block->accesses = memmove(core->accesses_copy, block->accesses,
						block->nr_accesses * sizeof(*block->accesses));
	}
}
