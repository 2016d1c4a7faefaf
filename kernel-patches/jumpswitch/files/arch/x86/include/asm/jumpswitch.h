/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ASM_X86_JUMPSWITCH_H
#define _ASM_X86_JUMPSWITCH_H

/* A slot is a chain's jump, padded. Call-depth tracking adds an instruction to both. */
#ifdef CONFIG_CALL_THUNKS
#define JUMPSWITCH_THUNK_SIZE		64
#define JUMPSWITCH_SLOT_SIZE		16
#else
#define JUMPSWITCH_THUNK_SIZE		32
#define JUMPSWITCH_SLOT_SIZE		8
#endif

#define JUMPSWITCH_ARENA_SIZE		(CONFIG_JUMPSWITCH_ARENA_KB * 1024)

#ifndef __ASSEMBLY__

#include <asm/jumpswitch_compat.h>
#include <asm/page_types.h>

#define JUMPSWITCH_INSTANCE_SIZE	PAGE_SIZE

#define JUMPSWITCH_BRANCH_SIZE		5	/* A site's slow branch. */
#define JUMPSWITCH_TRAP			0xcc	/* Fills unused text. */
#define JUMPSWITCH_REG_ARG2		6	/* %rsi */
#define JUMPSWITCH_REG_RETURN		4	/* %rsp: the target is the return address. */

/* Bit n of an argument mask stands for the register of argument n. */
#define JUMPSWITCH_NR_ARG_REGS		6
#define JUMPSWITCH_ALL_ARGS		((1 << JUMPSWITCH_NR_ARG_REGS) - 1)

/* Upper bounds for the code that clears @nr_args registers, and for a stub that has it. */
#define JUMPSWITCH_MASK_SIZE(nr_args)	(6 + 4 * (nr_args))
#define JUMPSWITCH_STUB_SIZE(nr_cases, nr_args) \
	(40 + (32 + JUMPSWITCH_MASK_SIZE(nr_args)) * (nr_cases))

/* The same for a return, whose mask clears nine registers. */
#define JUMPSWITCH_RETURN_STUB_SIZE(nr_cases)	(40 + 71 * (nr_cases))

struct jumpswitch_page_tables {
	void *p4d, *pud, *pmd, *pte;
};

/* Where every process maps its instance page. Selected at boot. */
extern unsigned long jumpswitch_instance_addr;

extern s32 __retpoline_sites[], __retpoline_sites_end[];
extern s32 __return_sites[], __return_sites_end[];
extern s32 __jumpswitch_sites[], __jumpswitch_sites_end[];
extern s32 __jumpswitch_skip[], __jumpswitch_skip_end[];

/* The thunks, then the arena. */
extern u8 __jumpswitch_text_start[], __jumpswitch_arena[], __jumpswitch_text_end[];

typedef u8 jumpswitch_thunk_t[JUMPSWITCH_THUNK_SIZE];

/* Indexed by register. */
extern jumpswitch_thunk_t __jumpswitch_thunks[], __jumpswitch_learners[], __jumpswitch_recorders[];

#endif /* __ASSEMBLY__ */

#endif /* _ASM_X86_JUMPSWITCH_H */
