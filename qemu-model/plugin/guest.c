// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <stdlib.h>

#include "guest.h"
#include "qemu.h"

/* The last top-level entry of user space. It maps the stack, so it is in use. */
#define STACK_PML4_INDEX	255

#define REGISTER_SEARCH_WORDS	8192

/*
 * RIP is needed for every block, which is too often to call the GDB stub. So write a
 * sentinel value through the stub once, and search the vCPU's state for it. QEMU 10 runs
 * the vCPU init callback after the reset, so restore the old value.
 */
const uint64_t *guest_locate_register(unsigned int vcpu, enum guest_register reg)
{
	struct CPUState *cpu = qemu_get_cpu(vcpu);
	struct GByteArray *old_value = g_byte_array_new();
	const uint64_t *state = (const uint64_t *)cpu;
	uint64_t sentinel = 0x4a53a500 + reg;
	int word_index = 0;

	x86_cpu_gdb_read_register(cpu, old_value, reg);
	if (old_value->len != sizeof(sentinel))
		errx(EXIT_FAILURE, "model: QEMU's GDB register %d has %u bytes, not %zu", reg,
		     old_value->len, sizeof(sentinel));
	x86_cpu_gdb_write_register(cpu, (uint8_t *)&sentinel, reg);
	while (state[word_index] != sentinel) {
		if (++word_index == REGISTER_SEARCH_WORDS)
			errx(EXIT_FAILURE, "model: cannot find register %d in QEMU's CPUState",
			     reg);
	}
	x86_cpu_gdb_write_register(cpu, old_value->data, reg);
	g_byte_array_unref(old_value);
	return &state[word_index];
}

/*
 * When one thread runs all vCPUs, QEMU 10.0 and later pass the index of the one that
 * translated the block: see gen_cpu_index(). Their scoreboards use that index too.
 */
unsigned int guest_get_vcpu_index(unsigned int reported_index)
{
	static const struct CPUState *cached_cpu;
	static unsigned int index;

	if (QEMU_MAJOR == 7)
		return reported_index;
	if (cached_cpu != current_cpu) {
		cached_cpu = current_cpu;
		for (index = 0; qemu_get_cpu(index) != cached_cpu; index++)
			;
	}
	return index;
}

uint64_t guest_read_stack_entry(uint64_t table_address)
{
	uint64_t entry;

	physical_memory_read(table_address + STACK_PML4_INDEX * sizeof(entry), &entry,
			     sizeof(entry));
	return entry;
}

bool guest_read_memory(uint64_t address, void *buffer, size_t size)
{
	return !cpu_memory_rw_debug(current_cpu, address, buffer, size, false);
}
