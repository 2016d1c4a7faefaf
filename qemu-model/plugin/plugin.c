// SPDX-License-Identifier: GPL-2.0-only
/*
 * The plugin's entry point and QEMU callbacks. They record the blocks that QEMU executes
 * in the trace of each vCPU.
 *
 * QEMU retranslates code that is written to, so patched code is decoded again. It does not
 * retranslate code that is mapped at another address, as a shared library is in each
 * process, so a block's address must be read when the block executes.
 *
 * With -icount, one thread runs all vCPUs round-robin, so the plugin's state needs no lock.
 */
#include <inttypes.h>

#include "assumptions.h"
#include "capture.h"
#include "guest.h"
#include "idt.h"
#include "lockstep.h"
#include "options.h"
#include "pti.h"
#include "qemu.h"
#include "vcpu.h"

#define GPR_RCX			1
#define MSR_PRED_CMD		0x49

static struct options options;
static struct register_map register_map;
static struct layout_groups layout_groups;

/* Blocks live as long as their translations, so QEMU's code cache bounds their number. */
static struct arena arena;

static void handle_code_cache_flush(void)
{
	vcpu_release_blocks();
	arena_clear(&arena);
}

/* For a block with no accesses. It does not dereference @block, which avoids a host cache miss. */
static void handle_block_without_accesses(unsigned int index, void *block)
{
	struct vcpu *vcpu = &vcpus[guest_get_vcpu_index(index)];

	if (vcpu != last_vcpu)
		vcpu_switch_to(vcpu);
	trace_record_block(vcpu->trace, block, *vcpu->rip);
	if (!--vcpu->nr_blocks_left)
		vcpu_end_batch(vcpu);
}

[[gnu::flatten]] static void handle_block(unsigned int index, void *block)
{
	struct vcpu *vcpu = &vcpus[guest_get_vcpu_index(index)];

	handle_block_without_accesses(index, block);
	trace_capture_addresses(vcpu->trace, block, vcpu->gprs);
}

static void handle_probe(unsigned int index, void *probe)
{
	struct vcpu *vcpu = &vcpus[guest_get_vcpu_index(index)];

	address_run_probe(probe, vcpu->gprs, trace_get_addresses(vcpu->trace));
}

/* Linux flushes the current address space by reloading CR3 with the same value. */
static void handle_cr3_write(const uint64_t *state, uint64_t old_cr3, uint64_t new_cr3)
{
	for (struct vcpu *vcpu = vcpus; vcpu < vcpus + nr_vcpus; vcpu++) {
		if (vcpu->gprs != state)
			continue;
		trace_switch_address_space(vcpu->trace, new_cr3);
		if (old_cr3 == new_cr3 || asid_switch_address_space(&vcpu->asids, new_cr3))
			trace_flush_address_space(vcpu->trace);
	}
}

/* End the batch at the next block: only its address shows whether this one reached its mark. */
static void handle_marked_block(unsigned int index, void *block)
{
	handle_block(index, block);
	vcpus[guest_get_vcpu_index(index)].at_mark = true;
	vcpus[guest_get_vcpu_index(index)].nr_blocks_left = 1;
}

static void handle_idt_entry(unsigned int index, void *block, enum interrupt_cause cause)
{
	struct vcpu *vcpu = &vcpus[guest_get_vcpu_index(index)];
	uint64_t resume_address;

	if (!idt_read_resume_address(vcpu->gprs[REGISTER_RSP], &resume_address))
		errx(EXIT_FAILURE, "model: cannot read the interrupt frame at RSP %#" PRIx64,
		     vcpu->gprs[REGISTER_RSP]);
	trace_record_interrupt(vcpu->trace, resume_address, cause);
	handle_block(index, block);
}

static void handle_interrupt(unsigned int index, void *block)
{
	handle_idt_entry(index, block, CAUSE_INTERRUPT);
}

static void handle_fault(unsigned int index, void *block)
{
	handle_idt_entry(index, block, CAUSE_FAULT);
}

static void handle_ipi(unsigned int index, void *block)
{
	handle_idt_entry(index, block, CAUSE_IPI);
}

/* QEMU ends a block at each wrmsr, and ignores a write to an MSR that it does not implement. */
static void handle_wrmsr(unsigned int index, void *block)
{
	struct vcpu *vcpu = &vcpus[guest_get_vcpu_index(index)];

	if (block_get_msr(block, vcpu->gprs[GPR_RCX]) == MSR_PRED_CMD)
		trace_record_ibpb(vcpu->trace);
	handle_block(index, block);
}

static typeof(&handle_block) select_block_callback(const struct block *block, uint64_t pc)
{
	switch (idt_classify_entry_point(pc)) {
	case GATE_INTERRUPT:
		return handle_interrupt;
	case GATE_FAULT:
		return handle_fault;
	case GATE_IPI:
		return handle_ipi;
	default:
		if (block->has_mark)
			return handle_marked_block;
		if (block_ends_in_wrmsr(block))
			return handle_wrmsr;
		return block->nr_accesses ? handle_block : handle_block_without_accesses;
	}
}

/* Return the KASLR offset of the kernel image, or 0 until Linux has mapped its IDT. */
static uint64_t get_kaslr_offset(void)
{
	static uint64_t gate0_address;

	if (!gate0_address && options.gate0_link_address)
		gate0_address = idt_get_handler_address(0);
	return gate0_address ? gate0_address - options.gate0_link_address : 0;
}

static uint64_t get_code_address(uint64_t pc)
{
	uint64_t page[WORDS_PER_PAGE];

	if (is_kernel_address(pc) || !guest_read_memory(pc & -sizeof(page), page, sizeof(page)))
		return pc;
	return block_hash_page(page) + pc % sizeof(page);
}

static void handle_translation(struct qemu_plugin_tb *tb)
{
	struct block *block = capture_translate(tb, &register_map, &arena, handle_probe);
	uint64_t pc = qemu_plugin_tb_vaddr(tb);
	uint8_t tail[RETPOLINE_TAIL_SIZE];

	if (block_may_call_retpoline(block) &&
	    guest_read_memory(pc + block->size + block->operand, tail, sizeof(tail)))
		block->retpoline_ret_offset = decode_retpoline(tail, sizeof(tail));
	block->in_stub = options_is_stub_address(&options, pc, get_kaslr_offset());
	block->position = layout_locate_code(&layout_groups, pc, get_kaslr_offset());
	if (options.max_profile_nodes)
		block_set_code_address(block, get_code_address(pc));

	assumptions_instrument_block(tb, block->has_mark);
	qemu_plugin_register_vcpu_tb_exec_cb(tb, select_block_callback(block, pc),
					     QEMU_PLUGIN_CB_R_REGS, block);
}

static void handle_vcpu_init(unsigned int index)
{
	assumptions_check_vcpu(index);
	vcpu_init(index, &arena);
	if (nr_vcpus == 1) {
		register_map = capture_map_registers();
		pti_install_hook(handle_cr3_write);
	}
}

int qemu_plugin_install(qemu_plugin_id_t id, const struct qemu_info *info, int argc, char **argv)
{
	if (strcmp(info->target_name, "x86_64") || !info->system_emulation ||
	    info->max_vcpus > MAX_VCPUS) {
		warnx("model: the plugin needs qemu-system-x86_64, with up to %d vCPUs", MAX_VCPUS);
		return -1;
	}
	if (!options_parse(&options, argc, argv))
		return -1;

	if (options.layout_seed)
		layout_groups = options_load_layout_groups(&options);
	vcpu_init_machines(&options);
	lockstep_install_hooks();
	qemu_register_callbacks(id, (struct qemu_callbacks){
		.init_vcpu = handle_vcpu_init,
		.translate_block = handle_translation,
		.flush_code_cache = handle_code_cache_flush,
		.exit = vcpu_finish_output,
	});
	return 0;
}
