// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "assumptions.h"
#include "guest.h"
#include "lockstep.h"
#include "pti.h"

/* Only vCPU 0 runs the firmware, and the bases of its code segments are page-aligned. */
#define FIRMWARE_START		0xf0000
#define FIRMWARE_END		0x100000
#define PAGE_OFFSET_MASK	0xfff

static const uint64_t *boot_vcpu_rip;

/*
 * RIP is current in a chained block only because x86 code is translated position-
 * independently (CF_PCREL). Otherwise it would keep the address of the chain's first block.
 */
static void check_rip(unsigned int, void *block_address)
{
	if ((*boot_vcpu_rip ^ (uintptr_t)block_address) & PAGE_OFFSET_MASK)
		errx(EXIT_FAILURE, "model: this QEMU's RIP is %#" PRIx64 " in the block at %p",
		     *boot_vcpu_rip, block_address);
}

/* Before any mark, the machine has been paused and Linux has switched address spaces. */
static void check_hooks(unsigned int, void *)
{
	const char *hook_name = lockstep_find_uncalled_hook();

	if (hook_name)
		errx(EXIT_FAILURE, "model: this QEMU never calls %s, so counts would vary",
		     hook_name);
	if (!pti_has_hook_run())
		errx(EXIT_FAILURE, "model: this QEMU writes CR3 without cpu_x86_update_cr3()");
}

void assumptions_check_vcpu(unsigned int index)
{
	/*
	 * With -icount, one thread runs all vCPUs, and each iteration of a rep instruction is a
	 * block. Without it, QEMU 10.0 and later loop inside the block: see do_gen_rep().
	 */
	if (!use_icount)
		errx(EXIT_FAILURE, "model: the plugin needs -icount");
	if (!index)
		boot_vcpu_rip = guest_locate_register(0, GUEST_RIP);
}

void assumptions_instrument_block(struct qemu_plugin_tb *tb, bool has_mark)
{
	uint64_t pc = qemu_plugin_tb_vaddr(tb);

	if (pc >= FIRMWARE_START && pc < FIRMWARE_END && current_cpu == qemu_get_cpu(0))
		qemu_plugin_register_vcpu_tb_exec_cb(tb, check_rip, QEMU_PLUGIN_CB_R_REGS,
						     (void *)pc);
	if (has_mark)
		qemu_plugin_register_vcpu_tb_exec_cb(tb, check_hooks, QEMU_PLUGIN_CB_R_REGS, NULL);
}
