/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A basic block: a sequence of instructions of which only the last may branch. It stores
 * no virtual address, since the same block may be mapped at several.
 */
#ifndef MODEL_BLOCK_H
#define MODEL_BLOCK_H

#include "decode.h"
#include "layout.h"

#define BLOCK_MAX_INSNS	512
#define BLOCK_MAX_SIZE	(BLOCK_MAX_INSNS * 15)
#define BLOCK_MAX_ACCESSES	(BLOCK_MAX_INSNS * 2)

#define WORDS_PER_PAGE	512

struct block_insn {
	uint8_t size;
	uint8_t kind;
	uint8_t code[];
};

struct block {
	const struct uop_list *uops;	/* decoded when the block is first timed */
	const struct access *accesses;	/* set by address_analyse_block() */
	struct layout_position position;
	uint64_t code_key;	/* a hash of the code address and the instructions */
	uint64_t code_address;	/* see block_set_code_address() */
	int32_t operand;	/* of the last instruction: see struct insn */
	uint16_t size;
	uint16_t nr_insns;
	uint16_t nr_accesses;
	uint8_t exit;		/* kind of the last instruction, if it is a terminator */
	uint8_t exit_size;	/* length of the last instruction */
	uint8_t retpoline_ret_offset;	/* from a retpoline call's target to its ret, or 0 */
	bool has_special_insn;	/* has a non-terminator other than INSN_OTHER */
	bool has_mark;
	bool in_stub;		/* its jumps are attributed to the site that entered the stub */
	uint8_t insns[];	/* consecutive variable-length struct block_insn */
};

/* Return the bytes to allocate for a block of @nr_insns instructions and @size bytes of code. */
static inline size_t block_get_alloc_size(unsigned int nr_insns, unsigned int size)
{
	return sizeof(struct block) + nr_insns * sizeof(struct block_insn) + size;
}

static inline const struct block_insn *block_get_first_insn(const struct block *block)
{
	return (const struct block_insn *)block->insns;
}

static inline const struct block_insn *block_get_next_insn(const struct block_insn *insn)
{
	return (const struct block_insn *)(insn->code + insn->size);
}

/* Append the instruction at @code to @block, which must initially be zeroed. */
void block_append_insn(struct block *block, const uint8_t *code, size_t size);

/*
 * Set the address by which a profile knows the complete @block. For the kernel it is the
 * virtual address. For user code it is the result of block_hash_page(), plus the offset in
 * the page, which is the same in every process that maps the file.
 */
void block_set_code_address(struct block *block, uint64_t code_address);

/* Return a page-aligned user address that identifies the content of @page. */
uint64_t block_hash_page(const uint64_t page[static WORDS_PER_PAGE]);

/* Return whether @block ends in a forward call that skips at most a capture loop. */
bool block_may_call_retpoline(const struct block *block);

bool block_ends_in_wrmsr(const struct block *block);

/* Return the MSR that @block's final wrmsr writes, given @ecx at the block's entry. */
uint32_t block_get_msr(const struct block *block, uint32_t ecx);

#endif
