// SPDX-License-Identifier: GPL-2.0-only
#include "dispatch_slots.h"

/* The microcode sequencer holds up dispatch for about four cycles. */
#define CMPXCHG_SLOTS	16

static bool has_immediate(const struct x86_insn *decoded)
{
	return decoded->insn.raw.imm[0].size && !decoded->insn.raw.imm[0].is_relative;
}

/* One uop has no room for both an immediate and a displacement from RIP. */
static bool prevents_micro_fusion(const struct x86_insn *decoded)
{
	return decoded->nr_accesses && has_immediate(decoded) &&
	       decoded->accesses[0]->mem.base == ZYDIS_REGISTER_RIP;
}

static unsigned int count_operation_slots(const struct x86_insn *decoded)
{
	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_CALL: case ZYDIS_MNEMONIC_LEAVE: case ZYDIS_MNEMONIC_MUL:
	case ZYDIS_MNEMONIC_BSWAP:
		return 2;
	case ZYDIS_MNEMONIC_XCHG: case ZYDIS_MNEMONIC_XADD:
		return 3;
	case ZYDIS_MNEMONIC_CMPXCHG:
		return CMPXCHG_SLOTS;
	case ZYDIS_MNEMONIC_SHL: case ZYDIS_MNEMONIC_SHR: case ZYDIS_MNEMONIC_SAR:
	case ZYDIS_MNEMONIC_ROL: case ZYDIS_MNEMONIC_ROR:
		return x86_is_register(&decoded->op[1]) ? 3 : 1;
	case ZYDIS_MNEMONIC_INC: case ZYDIS_MNEMONIC_DEC:
	case ZYDIS_MNEMONIC_BT: case ZYDIS_MNEMONIC_BTS: case ZYDIS_MNEMONIC_BTR:
		return 1 + !!decoded->nr_loads;
	default:
		return 1;
	}
}

unsigned int count_dispatch_slots(const struct x86_insn *decoded)
{
	bool loads_and_stores = decoded->nr_loads && decoded->nr_accesses > decoded->nr_loads;

	return count_operation_slots(decoded) + loads_and_stores + prevents_micro_fusion(decoded);
}

/* Conditional moves and sets qualify because some of their conditions take two uops. */
bool needs_complex_decoder(const struct x86_insn *decoded)
{
	return count_dispatch_slots(decoded) > 1 ||
	       decoded->insn.meta.category == ZYDIS_CATEGORY_CMOV ||
	       decoded->insn.meta.category == ZYDIS_CATEGORY_SETCC;
}

bool can_fuse_with_branch(const struct x86_insn *decoded)
{
	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_CMP: case ZYDIS_MNEMONIC_TEST:
		return !decoded->nr_loads || !has_immediate(decoded);
	case ZYDIS_MNEMONIC_ADD: case ZYDIS_MNEMONIC_SUB: case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_INC: case ZYDIS_MNEMONIC_DEC:
		return x86_is_register(&decoded->op[0]);
	default:
		return false;
	}
}

bool needs_stack_offset(const struct x86_insn *decoded)
{
	for (const ZydisDecodedOperand *op = decoded->op;
	     op < decoded->op + decoded->insn.operand_count_visible; op++) {
		if (x86_is_register(op) ? op->reg.value == ZYDIS_REGISTER_RSP :
		    op->type == ZYDIS_OPERAND_TYPE_MEMORY && op->mem.base == ZYDIS_REGISTER_RSP)
			return true;
	}
	return decoded->insn.mnemonic == ZYDIS_MNEMONIC_LEAVE;
}
