// SPDX-License-Identifier: GPL-2.0-only
#include "guest.h"
#include "qemu.h"
#include "vcpu.h"

#define BATCHES_PER_TIME_SLICE	64

/*
 * Sampling: after the start of a region, and always on vCPUs that are not measured, one
 * window in WINDOWS_PER_SAMPLE is timed.
 */
#define BATCHES_PER_WINDOW	16
#define WINDOWS_PER_SAMPLE	8

struct vcpu vcpus[MAX_VCPUS];
unsigned int nr_vcpus;
struct vcpu *last_vcpu = vcpus;

static const struct options *options;
static FILE *trace_file;

/*
 * One for each CPU profile. One with a directory has a core for every vCPU, and one with a
 * name only for the measured vCPUs.
 */
static struct machine machines[MAX_CPU_PROFILES];
#define for_each_machine(m) \
	for (struct machine *m = machines; m < machines + options->nr_cpu_profiles; m++)

static void replay_vcpu_trace(struct vcpu *vcpu)
{
	unsigned int index = vcpu - vcpus;

	for_each_machine(machine) {
		if (index < machine->nr_cores)
			trace_replay(vcpu->trace, machine->cores[index]);
	}
	trace_clear(vcpu->trace);
}

void vcpu_release_blocks(void)
{
	for (unsigned int i = 0; i < nr_vcpus; i++)
		replay_vcpu_trace(&vcpus[i]);
	for_each_machine(machine) {
		for (unsigned int i = 0; i < machine->nr_cores; i++)
			core_copy_current_block(machine->cores[i]);
	}
}

static bool is_vcpu_measured(const struct vcpu *vcpu)
{
	return options->measures_all_vcpus || vcpu == vcpus;
}

/* A mark applies to the machine that owns @core. The first also marks those that lack the vCPU. */
static void handle_mark(const struct core *core, enum insn_kind mark)
{
	for_each_machine(owner) {
		for (unsigned int i = 0; i < owner->nr_cores; i++) {
			if (owner->cores[i] != core)
				continue;
			for_each_machine(machine) {
				if (machine == owner ||
				    (owner == machines && i >= machine->nr_cores))
					machine_handle_mark(machine, mark);
			}
		}
	}
}

/* A task may migrate, so the profile needs the blocks of all measured vCPUs in their order. */
[[gnu::noinline]] void vcpu_switch_to(struct vcpu *vcpu)
{
	struct vcpu *previous = last_vcpu;

	last_vcpu = vcpu;
	if (!machines->profile || !options->measures_all_vcpus || !previous->trace->in_region ||
	    previous->trace->length == previous->trace->nr_replayed)
		return;
	for_each_machine(machine)
		trace_replay_pending(previous->trace, machine->cores[previous - vcpus]);
	trace_mark_replayed(previous->trace);
}

/* The measured vCPUs share one budget, since a single thread may run on any of them. */
static bool is_within_timing_budget(void)
{
	uint64_t nr_batches = 0;

	for (const struct vcpu *vcpu = vcpus; vcpu < vcpus + nr_vcpus && is_vcpu_measured(vcpu);
	     vcpu++)
		nr_batches += vcpu->nr_batches;
	return nr_batches <= options->timed_blocks / TRACE_BATCH_BLOCKS;
}

/* Select the detail level of the next batch. The trace must be empty. */
static void select_detail_level(struct vcpu *vcpu)
{
	uint64_t batch_index = vcpu->nr_batches = machines->in_region ? vcpu->nr_batches + 1 : 0;
	struct trace *trace = vcpu->trace;

	trace->in_region = machines->in_region;
	if (!(batch_index / BATCHES_PER_WINDOW % WINDOWS_PER_SAMPLE))
		trace->detail_level = DETAIL_TIMED;
	else if (is_vcpu_measured(vcpu))
		trace->detail_level = is_within_timing_budget() ? DETAIL_TIMED : DETAIL_PREDICTED;
	else
		trace->detail_level = DETAIL_COUNTED;
}

/*
 * Preempt a vCPU at the end of its time slice. QEMU 7.2 gives the whole instruction budget
 * to one vCPU, so the others starve until that one halts or pauses. Time slices are long,
 * so that a client and a server usually yield before they are preempted, whichever kernel
 * they run on.
 */
static void enforce_time_slice(const struct vcpu *vcpu)
{
	static const struct vcpu *running_vcpu;
	static unsigned int nr_batches;

	if (vcpu != running_vcpu) {
		running_vcpu = vcpu;
		nr_batches = 0;
	}
	if (!(++nr_batches % BATCHES_PER_TIME_SLICE))
		cpu_exit(current_cpu);
}

[[gnu::noinline]] void vcpu_end_batch(struct vcpu *vcpu)
{
	if (vcpu->at_mark) {
		/* The other cores must be up to date when this one reaches the mark. */
		for (struct vcpu *other = vcpus; other < vcpus + nr_vcpus; other++) {
			if (other != vcpu)
				replay_vcpu_trace(other);
		}
		replay_vcpu_trace(vcpu);
		for (unsigned int i = 0; i < nr_vcpus; i++)
			select_detail_level(&vcpus[i]);
	} else if (machines->in_region) {
		replay_vcpu_trace(vcpu);
		select_detail_level(vcpu);
	} else {
		/* Restoring a snapshot sets CR3 without a write. */
		vcpu->trace->cr3 = *vcpu->cr3;
		trace_defer_batch(vcpu->trace);
	}
	vcpu->at_mark = false;
	vcpu->nr_blocks_left = TRACE_BATCH_BLOCKS;
	enforce_time_slice(vcpu);
}

void vcpu_init_machines(const struct options *plugin_options)
{
	options = plugin_options;
	for (unsigned int i = 0; i < options->nr_cpu_profiles; i++) {
		const char *directory = options->cpu_profiles[i].directory;

		machines[i].output =
			output_open_files(directory ?: options->cpu_profiles[0].directory,
					  options->cpu_profiles[i].name);
		if (directory && options->max_profile_nodes)
			machines[i].profile = profile_create(options->max_profile_nodes);
	}
	if (options->trace_file)
		trace_file = output_open_trace(options->trace_file);
}

void vcpu_finish_output(void)
{
	for (unsigned int i = 0; i < options->nr_cpu_profiles; i++) {
		if (machines[i].profile && machines[i].nr_regions)
			output_write_profile(options->cpu_profiles[i].directory,
					     machines[i].profile);
	}
	if (trace_file)
		output_close_file(trace_file);
}

void vcpu_init(unsigned int index, struct arena *arena)
{
	bool is_measured = is_vcpu_measured(&vcpus[index]);

	vcpus[index] = (struct vcpu){
		.trace = alloc_zeroed(1, sizeof(struct trace)),
		.nr_blocks_left = TRACE_BATCH_BLOCKS,
		.rip = guest_locate_register(index, GUEST_RIP),
		.gprs = guest_locate_register(index, GUEST_RAX),
		.cr3 = guest_locate_register(index, GUEST_CR3),
	};
	for (unsigned int i = 0; i < options->nr_cpu_profiles; i++) {
		struct core *core;

		if (!is_measured && !options->cpu_profiles[i].directory)
			continue;
		core = core_create(&options->cpu_profiles[i].cpu_profile, arena, handle_mark);
		core->records_edges = options->records_edges;
		core->pipeline.memory.tlb.splits_direct_map = options->splits_direct_map;
		core->profiler.stack.profile = is_measured ? machines[i].profile : NULL;
		core->trace_writer.file = !i && index == options->traced_vcpu ? trace_file : NULL;
		if (options->layout_seed)
			layout_sampler_init(core, options->layout_seed, is_measured);
		machines[i].cores[index] = core;
		machines[i].nr_cores++;
	}
	nr_vcpus++;
}
