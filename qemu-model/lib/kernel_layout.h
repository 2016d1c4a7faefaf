/* SPDX-License-Identifier: GPL-2.0-only */
/* Linux's address ranges: see Documentation/x86/x86_64/mm.rst. */
#ifndef MODEL_KERNEL_LAYOUT_H
#define MODEL_KERNEL_LAYOUT_H

#include <stdint.h>

#define DIRECT_MAP_START	0xffff888000000000
#define DIRECT_MAP_END	0xffffc88000000000
#define VMEMMAP_START	0xffffea0000000000
#define VMEMMAP_END	0xffffeb0000000000
#define KERNEL_IMAGE_START	0xffffffff80000000
#define KERNEL_IMAGE_END	0xffffffffc0000000
/* ASLR puts a process's stack in the top 16 GiB of its address space. */
#define USER_STACK_START	0x7ffc00000000

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

static inline bool is_kernel_image_address(uint64_t address)
{
	return address >= KERNEL_IMAGE_START && address < KERNEL_IMAGE_END;
}

/* Return whether @address is in the vmalloc or the module area, whose pages are scattered. */
static inline bool is_vmalloc_address(uint64_t address)
{
	return (address >= DIRECT_MAP_END && address < VMEMMAP_START) ||
	       address >= KERNEL_IMAGE_END;
}

static inline bool is_user_stack_address(uint64_t address)
{
	return address >= USER_STACK_START && !is_kernel_address(address);
}

#endif
