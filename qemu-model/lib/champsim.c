// SPDX-License-Identifier: GPL-2.0-only
#define _DEFAULT_SOURCE
#include "champsim.h"

static_assert(sizeof(struct champsim_record) == 64);

/* No instruction writes this. It marks an indirect branch whose target is at a fixed address. */
#define CONSTANT_REGISTER	1
#define FIRST_VECTOR_REGISTER	32

/* Store @value in the first element of @array that is 0, unless @array has it or is full. */
#define ADD_UNIQUE(array, value) do {							\
	for (size_t i_ = 0; i_ < _Countof(array) && (array)[i_] != (value); i_++) {	\
		if (!(array)[i_]) {							\
			(array)[i_] = (value);						\
			break;								\
		}									\
	}										\
} while (0)

/* Return ChampSim's number for @operand, or 0 if it is no register. */
static uint8_t get_register_number(enum operand operand)
{
	if (operand < OPERAND_VECTOR)
		return operand - REGISTER_RSP + CHAMPSIM_SP;
	if (operand < OPERAND_FLAGS)
		return operand - OPERAND_VECTOR + FIRST_VECTOR_REGISTER;
	return operand == OPERAND_FLAGS ? CHAMPSIM_FLAGS : 0;
}

static void add_registers(struct champsim_record *record, const struct uop *uop)
{
	for (size_t i = 0; i < _Countof(uop->sources); i++)
		ADD_UNIQUE(record->sources, get_register_number(uop->sources[i]));
	for (size_t i = 0; i < _Countof(uop->results); i++)
		ADD_UNIQUE(record->results, get_register_number(uop->results[i]));
}

/* Return the first of @record's sources that has no special meaning. */
static uint8_t get_target_register(const struct champsim_record *record)
{
	for (size_t i = 0; i < _Countof(record->sources); i++) {
		uint8_t source = record->sources[i];

		if (source && source != CHAMPSIM_SP && source != CHAMPSIM_FLAGS)
			return source;
	}
	return CONSTANT_REGISTER;
}

static void describe_branch(struct champsim_record *record, enum insn_kind kind, bool is_taken)
{
	uint8_t target = get_target_register(record);
	const uint8_t sources[][_Countof(record->sources)] = {
		[INSN_COND] = { CHAMPSIM_IP, CHAMPSIM_FLAGS },
		[INSN_JUMP] = { CHAMPSIM_IP },
		[INSN_CALL] = { CHAMPSIM_IP, CHAMPSIM_SP },
		[INSN_INDIRECT_JUMP] = { target },
		[INSN_INDIRECT_CALL] = { CHAMPSIM_IP, CHAMPSIM_SP, target },
		[INSN_RETURN] = { CHAMPSIM_SP },
	};
	bool uses_stack = kind == INSN_CALL || kind == INSN_INDIRECT_CALL || kind == INSN_RETURN;

	record->is_branch = true;
	record->is_taken = is_taken || kind != INSN_COND;
	record->results[0] = CHAMPSIM_IP;
	record->results[1] = uses_stack ? CHAMPSIM_SP : 0;
	memcpy(record->sources, sources[kind], sizeof(record->sources));
}

/* Not inlined: the caller is on the fast path, and rarely calls this. */
[[gnu::noinline]]
void champsim_write_block(struct champsim_writer *writer, const struct block *block, uint64_t pc,
			  unsigned int nr_insns, const struct access_results *accesses,
			  bool is_taken)
{
	const struct uop *uop = block->uops->uops, *uops_end = uop + block->uops->nr_uops;
	const struct block_insn *insn = block_get_first_insn(block);
	unsigned int access_index = 0;

	for (unsigned int i = 0; i < block->nr_insns && i <= nr_insns; i++) {
		struct champsim_record record = { .pc = pc };

		for (; uop < uops_end && uop->insn_index == i; uop++)
			add_registers(&record, uop);
		for (; access_index < accesses->nr_accesses &&
		       block->accesses[access_index].insn_index == i; access_index++) {
			if (block->accesses[access_index].kind == ACCESS_LOAD)
				ADD_UNIQUE(record.loads, accesses->addresses[access_index]);
			else if (block->accesses[access_index].kind == ACCESS_STORE)
				ADD_UNIQUE(record.stores, accesses->addresses[access_index]);
		}
		if (i == nr_insns) {
			if (insn->kind == INSN_REP)
				writer->iteration = record;
			return;
		}
		if (insn->kind == INSN_REP) {
			record = writer->iteration.pc == pc ? writer->iteration : record;
			writer->iteration.pc = 0;
		}
		if (insn_is_branch(insn->kind))
			describe_branch(&record, insn->kind, is_taken);
		fwrite_unlocked(&record, sizeof(record), 1, writer->file);
		pc += insn->size;
		insn = block_get_next_insn(insn);
	}
}
