/* SPDX-License-Identifier: GPL-2.0-only */
/* The return thunks. UML lacks those of x86. */
#include <linux/linkage.h>

	.text

/* The compiler's returns jump here, until bench_init_sites() has patched them. */
SYM_CODE_START(__x86_return_thunk)
SYM_INNER_LABEL(bench_compiled_return_thunk, SYM_L_GLOBAL)
	ret
	int3
SYM_CODE_END(__x86_return_thunk)

/* Safe RET: the call makes the return stack predict a trap, and its return address is dropped. */
	.balign	64, 0xcc
SYM_CODE_START(bench_safe_ret)
	call	1f
	ud2
1:	leaq	8(%rsp), %rsp
	ret
	int3
SYM_CODE_END(bench_safe_ret)
