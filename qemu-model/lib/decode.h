/* SPDX-License-Identifier: GPL-2.0-only */
/* Classify x86-64 instructions into the kinds that the model distinguishes. */
#ifndef MODEL_DECODE_H
#define MODEL_DECODE_H

#include <stddef.h>
#include <stdint.h>

enum insn_kind {
	INSN_OTHER,

	/* These may occur anywhere in a block. */
	INSN_FENCE,		/* lfence */
	INSN_ATOMIC,		/* mfence and locked instructions */
	INSN_INVLPG,
	INSN_CR4_WRITE,
	INSN_CR3_WRITE,
	INSN_MARK_BEGIN,
	INSN_MARK_SAMPLE,
	INSN_MARK_END,

	/* These are terminators: they end a block. */
	INSN_REP,
	INSN_COND,
	INSN_JUMP,
	INSN_CALL,
	INSN_INDIRECT_JUMP,
	INSN_INDIRECT_CALL,
	INSN_RETURN,
	INSN_SYSCALL,
	INSN_SYSRET,
	INSN_IRET,
	INSN_FAR,
};

struct insn {
	enum insn_kind kind;
	/* The displacement of a direct branch, or the element size of a string instruction. */
	int32_t operand;
};

/* The maximum number of bytes that decode_retpoline() reads. */
#define RETPOLINE_TAIL_SIZE	9

static inline bool insn_is_block_terminator(enum insn_kind kind)
{
	return kind >= INSN_REP;
}

static inline bool insn_is_branch(enum insn_kind kind)
{
	return kind >= INSN_COND && kind <= INSN_RETURN;
}

/* Classify the instruction of @size bytes at @code. A truncated instruction is INSN_OTHER. */
struct insn decode_insn(const uint8_t *code, size_t size);

/*
 * If @code starts with "mov X,(%rsp); ret", return the offset of the ret, else 0. A jump
 * may replace the ret, as it does in a kernel with return thunks.
 */
unsigned int decode_retpoline(const uint8_t *code, size_t size);

#endif
