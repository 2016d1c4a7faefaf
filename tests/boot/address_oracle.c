// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that computes addresses as the model does, and compares each
 * with the one that QEMU's memory callback reports. It prints each mismatch, and
 * at exit the number of accesses compared and of probes run.
 */
#include <inttypes.h>
#include <stdio.h>

#include "capture.h"
#include "guest.h"

#define QEMU_PLUGIN_MEM_RW	3
#define MAX_MISMATCHES		20
/* Firmware and the trampoline, which are not 64-bit code, lie below this. */
#define FIRST_USER_ADDRESS	0x400000

void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *insn,
				      void (*cb)(unsigned int, uint32_t, uint64_t, void *),
				      int flags, int rw, void *data);
bool qemu_plugin_mem_is_store(uint32_t info);

static struct arena arena;
static struct register_map register_map;
static const uint64_t *vcpu_states[2], *state;
static bool kernel_started;
static uint64_t nr_compared, nr_probes, nr_mismatches;

static const struct block *current_block;
static uint64_t current_pc, addresses[BLOCK_MAX_ACCESSES];
static bool is_compared[BLOCK_MAX_ACCESSES];

static void on_block(unsigned int vcpu, void *block)
{
	current_block = block;
	state = vcpu_states[guest_get_vcpu_index(vcpu)];
	current_pc = state[register_map.indexes[REGISTER_PC]];
	address_capture(current_block, state, addresses);
	memset(is_compared, 0, current_block->nr_accesses);
}

static void on_probe(unsigned int, void *probe)
{
	address_run_probe(probe, state, addresses);
	nr_probes++;
}

static void on_access(unsigned int, uint32_t info, uint64_t address, void *data)
{
	const struct access *access = data;
	size_t index = access - current_block->accesses;

	/* QEMU 7.2 also calls this for the helpers of later instructions, and of interrupts. */
	if (index >= current_block->nr_accesses || is_compared[index] ||
	    qemu_plugin_mem_is_store(info) != (access->kind == ACCESS_STORE))
		return;
	is_compared[index] = true;
	nr_compared++;
	if (address - addresses[index] >= access->size && nr_mismatches++ < MAX_MISMATCHES) {
		fprintf(stderr, "mismatch in instruction %d of the block at %" PRIx64
			": expected %" PRIx64 ", got %" PRIx64 "\n",
			access->insn_index, current_pc, address, addresses[index]);
	}
}

static bool is_comparable(const struct block *block, const struct access *access)
{
	const struct access *last = &block->accesses[block->nr_accesses - 1];
	/* The callback cannot distinguish the two loads of a "rep cmps". */
	bool is_rep_compare = block->exit == INSN_REP && last->kind == ACCESS_LOAD;

	return access->kind <= ACCESS_STORE && !is_rep_compare;
}

static void on_translation(struct qemu_plugin_tb *tb)
{
	struct block *block = capture_translate(tb, &register_map, &arena, on_probe);
	uint64_t pc = qemu_plugin_tb_vaddr(tb);

	qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, QEMU_PLUGIN_CB_R_REGS, block);
	kernel_started |= pc >> 63;
	if (!kernel_started || pc < FIRST_USER_ADDRESS)
		return;
	for (unsigned int i = 0; i < block->nr_accesses; i++) {
		const struct access *access = &block->accesses[i];

		if (is_comparable(block, access)) {
			qemu_plugin_register_vcpu_mem_cb(
				qemu_plugin_tb_get_insn(tb, access->insn_index),
				on_access, 0, QEMU_PLUGIN_MEM_RW, (void *)access);
		}
	}
}

static void on_vcpu_init(unsigned int vcpu)
{
	vcpu_states[vcpu] = guest_locate_register(vcpu, GUEST_RAX);
	if (!vcpu)
		register_map = capture_map_registers();
}

[[gnu::destructor]] static void print_totals(void)
{
	fprintf(stderr, "compared=%" PRIu64 " probes=%" PRIu64 " mismatches=%" PRIu64 "\n",
		nr_compared, nr_probes, nr_mismatches);
}

int qemu_plugin_install(qemu_plugin_id_t id, const struct qemu_info *, int, char **)
{
	qemu_register_callbacks(id, (struct qemu_callbacks){
		.init_vcpu = on_vcpu_init,
		.translate_block = on_translation,
	});
	return 0;
}
