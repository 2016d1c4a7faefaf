// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "block.h"

/* An upper bound on "pause; lfence; jmp", padded to 16 bytes. */
#define MAX_CAPTURE_LOOP_SIZE	32

void block_append_insn(struct block *block, const uint8_t *code, size_t size)
{
	size_t used_size = block->nr_insns * sizeof(struct block_insn) + block->size;
	struct block_insn *last = (void *)(block->insns + used_size);
	struct insn insn = decode_insn(code, size);

	last->size = size;
	last->kind = insn.kind;
	memcpy(last->code, code, size);

	block->nr_insns++;
	block->size += size;
	block->operand = insn.operand;
	block->exit = insn_is_block_terminator(insn.kind) ? insn.kind : INSN_OTHER;
	block->exit_size = size;
	block->has_special_insn |= insn.kind != block->exit;
	block->has_mark |= insn.kind >= INSN_MARK_BEGIN && insn.kind <= INSN_MARK_END;
}

void block_set_code_address(struct block *block, uint64_t code_address)
{
	size_t size = block_get_alloc_size(block->nr_insns, block->size) - sizeof(*block);
	uint64_t hash = hash_mix(code_address);

	for (size_t i = 0; i < size; i++)
		hash = hash_u64(hash + block->insns[i]);
	block->code_address = code_address;
	block->code_key = hash_mix(hash);
}

/* jumpswitch.profiling.user_code computes the same hash for the pages of the image's files. */
uint64_t block_hash_page(const uint64_t page[static WORDS_PER_PAGE])
{
	uint64_t sum = 0;

	for (uint64_t i = 0; i < WORDS_PER_PAGE; i++)
		sum += (page[i] ^ page[i] >> 32) * hash_u64(2 * i + 1);
	return sum >> 1 & -(WORDS_PER_PAGE * sizeof(*page));
}

bool block_may_call_retpoline(const struct block *block)
{
	return block->exit == INSN_CALL &&
	       block->operand >= 0 && block->operand <= MAX_CAPTURE_LOOP_SIZE;
}

bool block_ends_in_wrmsr(const struct block *block)
{
	const uint8_t *end = block->insns + block_get_alloc_size(block->nr_insns, block->size) -
			     sizeof(*block);

	return block->exit_size == 2 && end[-2] == 0x0f && end[-1] == 0x30;
}

/* MSR numbers are constants, so only "mov $number,%ecx" (opcode 0xb9) is recognized. */
uint32_t block_get_msr(const struct block *block, uint32_t ecx)
{
	const struct block_insn *insn = block_get_first_insn(block);

	for (unsigned int i = 0; i < block->nr_insns; i++, insn = block_get_next_insn(insn)) {
		if (insn->code[0] == 0xb9)
			memcpy(&ecx, insn->code + 1, sizeof(ecx));
	}
	return ecx;
}
