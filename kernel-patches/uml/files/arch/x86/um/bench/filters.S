/* SPDX-License-Identifier: GPL-2.0-only */
/* Callbacks in the shape of JIT-compiled seccomp filters, and the text of their slots. */
#include <linux/linkage.h>
#include <asm/jumpswitch.h>
#include <asm/nops.h>

#include "filters.h"

#define AUDIT_ARCH_X86_64	0xc000003e
#define SECCOMP_RET_ALLOW	0x7fff0000
/* No system call has this number or a greater one. */
#define FIRST_DENIED_NR		1000

/* Check the architecture, and deny two system calls. %rdi points to a struct seccomp_data. */
.macro FILTER
	.byte	BYTES_NOP5
	pushq	%rbp
	movq	%rsp, %rbp
	pushq	%rbx
	pushq	%r13
	xorl	%eax, %eax
	xorl	%r13d, %r13d
	movq	%rdi, %rbx
	movl	4(%rbx), %eax
	cmpl	$AUDIT_ARCH_X86_64, %eax
	jne	2f
	movl	(%rbx), %eax
	cmpq	$FIRST_DENIED_NR, %rax
	je	2f
	cmpq	$FIRST_DENIED_NR + 1, %rax
	je	2f
	movl	$SECCOMP_RET_ALLOW, %eax
1:	popq	%r13
	popq	%rbx
	leave
	RET
2:	xorl	%eax, %eax
	jmp	1b
.endm

	.text
	.balign	4096, 0xcc
	.irp slot, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23
SYM_INNER_LABEL(bench_slot_\slot, SYM_L_GLOBAL)
	.fill	JUMPSWITCH_SLOT_SIZE, 1, 0xcc
	.endr

	.balign	4096, 0xcc
SYM_CODE_START(bench_filter_text)
	.rept	BENCH_NR_FILTERS
3:	FILTER
	.org	3b + BENCH_FILTER_STRIDE, 0xcc
	.endr
SYM_CODE_END(bench_filter_text)
