/* SPDX-License-Identifier: GPL-2.0-only */
/* The interfaces that differ between the supported versions of Linux. */
#ifndef _ASM_X86_JUMPSWITCH_COMPAT_H
#define _ASM_X86_JUMPSWITCH_COMPAT_H

#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 16, 0)

#define text_poke_queue			smp_text_poke_batch_add
#define text_poke_finish		smp_text_poke_batch_finish
#define text_poke_sync			smp_text_poke_sync_each_cpu
#define JUMPSWITCH_CALL_DEPTH		__x86_call_depth
#define jumpswitch_seal_its_thunks	its_fini_core

#else

#define JUMPSWITCH_CALL_DEPTH		pcpu_hot.call_depth

/* Each of the kernel's ITS thunks is sealed when it is written. */
#define jumpswitch_seal_its_thunks()	do { } while (0)

#define hrtimer_setup(timer, callback, clock, mode) do {	\
	hrtimer_init(timer, clock, mode);			\
	(timer)->function = callback;				\
} while (0)

#endif

#endif /* _ASM_X86_JUMPSWITCH_COMPAT_H */
