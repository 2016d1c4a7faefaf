// SPDX-License-Identifier: GPL-2.0-only
/*
 * Skip QEMU's TLB flush on the CR3 writes of page-table isolation (PTI).
 *
 * QEMU has no PCID, so each write to CR3 flushes its TLB and its jump cache. Under PTI
 * that happens twice per system call, and refilling them dominates the run time of a guest
 * that makes many system calls.
 *
 * A switch between the two page tables of one process needs no flush:
 *
 *  - QEMU has one TLB for user mode and others for the kernel, so user code never hits an
 *    entry that was filled from the kernel's page table.
 *  - Both page tables map the same user pages, and the user's maps a subset of the kernel.
 *    So the kernel's TLB holds no entry that its page table forbids.
 *  - Linux also accesses user pages from kernel mode, so it invalidates them when they
 *    change, by INVLPG or by reloading CR3. In QEMU both apply to all TLBs.
 *
 * No option or callback can prevent the flush, so replace the QEMU function that requests
 * it. The guest executes the same instructions as before.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "guest.h"
#include "pti.h"
#include "qemu.h"

#define PAGE_SIZE	4096UL
#define PAGE_NX		(1UL << 63)

/* The user page table is in the page after the kernel page table. */
#define PTI_USER_TABLE_OFFSET	PAGE_SIZE

/* Offsets from the start of a vCPU's struct CPUX86State. */
static ptrdiff_t cpu_offset, cr3_offset;

static cr3_callback_fn *cr3_callback;
static bool has_hook_run;

/*
 * Without PTI, adjacent page tables may belong to two processes, but then they share no
 * entry. With PTI the entries differ only in NX, since the kernel must not execute user
 * code.
 */
static bool is_pti_switch(uint64_t old_cr3, uint64_t new_cr3)
{
	return (old_cr3 ^ new_cr3) == PTI_USER_TABLE_OFFSET &&
	       (guest_read_stack_entry(old_cr3) ^ guest_read_stack_entry(new_cr3)) == PAGE_NX;
}

static void update_cr3(struct CPUX86State *env, uint64_t new_cr3)
{
	uint64_t *cr3 = (void *)env + cr3_offset, old_cr3 = *cr3;

	*cr3 = new_cr3;
	if (is_pti_switch(old_cr3, new_cr3))
		return;
	has_hook_run = true;
	tlb_flush((void *)env + cpu_offset);
	cr3_callback((const uint64_t *)env, old_cr3, new_cr3);
}

/*
 * Overwrite the start of @function with a jump to @replacement. The original code never
 * runs again, and must be at least as long as the jump.
 */
static void redirect_function(void *function, void *replacement)
{
	const struct __attribute__((packed)) {
		uint8_t movabs_rax[2];
		void *target;
		uint8_t jmp_rax[2];
	} jump = { { 0x48, 0xb8 }, replacement, { 0xff, 0xe0 } };
	void *page = (void *)((uintptr_t)function & -PAGE_SIZE);
	size_t size = function + sizeof(jump) - page;

	/* QEMU's other threads may be running code in the same page. */
	if (mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC))
		err(EXIT_FAILURE, "model: cannot make QEMU's code at %p writable", function);
	memcpy(function, &jump, sizeof(jump));
	mprotect(page, size, PROT_READ | PROT_EXEC);
}

bool pti_has_hook_run(void)
{
	return has_hook_run;
}

void pti_install_hook(cr3_callback_fn *callback)
{
	/* struct CPUX86State begins with the general-purpose registers. */
	const void *env = guest_locate_register(0, GUEST_RAX);

	cpu_offset = (const void *)qemu_get_cpu(0) - env;
	cr3_offset = (const void *)guest_locate_register(0, GUEST_CR3) - env;
	cr3_callback = callback;
	redirect_function(cpu_x86_update_cr3, update_cr3);
}
