/* SPDX-License-Identifier: GPL-2.0-only */
/* What the JumpSwitch sources need in order to compile for UML. It precedes every C file here. */
#ifndef _UM_BENCH_COMPAT_H
#define _UM_BENCH_COMPAT_H

/* Kconfig offers JumpSwitches only for SMP x86. No shared structure depends on this option. */
#define CONFIG_JUMPSWITCH 1

/* UML has its own definitions of pages. */
#define _ASM_X86_PAGE_DEFS_H

/* For a function in nospec-branch.h that nothing here calls. */
#define __KERNEL_DS 0

/* There are no processes, and so no instances. */
#define _LINUX_JUMPSWITCH_INSTANCE_H
struct jumpswitch_search;

#define pr_fmt(fmt) "jumpswitch: " fmt

#include <linux/sched.h>
#include <linux/string.h>
#include <linux/jumpswitch_chain.h>

#include <asm/text-patching.h>

/* Text is writable, and the only CPU does not run it while it is patched. */
#define text_poke(addr, code, size)			memcpy(addr, code, size)
#define text_poke_early(addr, code, size)		memcpy(addr, code, size)
#define text_poke_queue(addr, code, size, emulate)	((void)(emulate), memcpy(addr, code, size))

#endif /* _UM_BENCH_COMPAT_H */
