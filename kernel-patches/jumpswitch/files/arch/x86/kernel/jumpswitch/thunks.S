/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways out of a JumpSwitch, one for each register, and the arena for stubs.
 * All of it preserves every register but the flags.
 */
#include <linux/linkage.h>
#include <asm/jumpswitch.h>
#include <asm/nospec-branch.h>
#include <asm/unwind_hints.h>

/* See depth.h. */
.macro ACCOUNT_FOR_CALL
#ifdef CONFIG_CALL_THUNKS
	CALL_DEPTH_ACCOUNT
#endif
.endm

/* Tell the learner of \target, which is read after a push. The return address names the site. */
.macro RECORD target
	cmpb	$0, jumpswitch_learning(%rip)
	je	.Lidle_\@
	pushq	%rdi
	movq	\target, %rdi
	call	__jumpswitch_save_and_record
	popq	%rdi
.Lidle_\@:
.endm

/* Boot patching rewrites this jump to follow spectre_v2=. */
.macro thunk reg
	JMP_NOSPEC \reg
.endm

/* Called by a site. */
.macro learner reg
	RECORD %\reg
	JMP_NOSPEC \reg
.endm

/* Called by a stub, since a tail jump leaves no return address of its own. */
.macro recorder reg
	RECORD %\reg
	RET
.endm

/*
 * The entries for %rsp serve returns. Their target is the returning function's
 * own return address, which lies above %rdi and the address that names the site.
 */
.macro return_thunk
	ud2
.endm

.macro return_learner
	RECORD 16(%rsp)
	leaq	8(%rsp), %rsp
	UNWIND_HINT_FUNC
	RET
.endm

.macro return_recorder
	RECORD 16(%rsp)
	RET
.endm

.macro THUNK_ARRAY kind
	.balign	JUMPSWITCH_THUNK_SIZE, 0xcc
SYM_CODE_START(__jumpswitch_\kind\()s)
	.irp reg, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
SYM_INNER_LABEL(__jumpswitch_\kind\()_\reg, SYM_L_GLOBAL)
	UNWIND_HINT_FUNC
	ANNOTATE_NOENDBR
	.ifc \reg, rsp
#ifdef CONFIG_JUMPSWITCH_RETURNS
	return_\kind
#else
	ud2
#endif
	.else
	ACCOUNT_FOR_CALL
	\kind \reg
	.endif
	.org	__jumpswitch_\kind\()_\reg + JUMPSWITCH_THUNK_SIZE, 0xcc
	.endr
SYM_CODE_END(__jumpswitch_\kind\()s)
.endm

	.text
	.balign	JUMPSWITCH_THUNK_SIZE
SYM_INNER_LABEL(__jumpswitch_text_start, SYM_L_GLOBAL)

	THUNK_ARRAY thunk
	THUNK_ARRAY learner
	THUNK_ARRAY recorder

SYM_CODE_START_LOCAL(__jumpswitch_save_and_record)
	UNWIND_HINT_FUNC
	ACCOUNT_FOR_CALL
	.irp reg, rsi, rdx, rcx, rax, r8, r9, r10, r11
	pushq	%\reg
	.endr
	/* Above those eight are our own return address and %rdi. */
	movq	10*8(%rsp), %rsi
	call	jumpswitch_record
	.irp reg, r11, r10, r9, r8, rax, rcx, rdx, rsi
	popq	%\reg
	.endr
	RET
SYM_CODE_END(__jumpswitch_save_and_record)

/*
 * As part of the kernel's text, the arena is never writable once booted, is in
 * reach of every site, and unwinds: a stub's stack is that of a function entry.
 */
	.balign	64, 0xcc
SYM_CODE_START(__jumpswitch_arena)
	UNWIND_HINT_FUNC
	ANNOTATE_NOENDBR
	.fill	JUMPSWITCH_ARENA_SIZE, 1, 0xcc
	ud2
SYM_CODE_END(__jumpswitch_arena)

SYM_INNER_LABEL(__jumpswitch_text_end, SYM_L_GLOBAL)
	UNWIND_HINT_FUNC
	ANNOTATE_NOENDBR
	ud2
