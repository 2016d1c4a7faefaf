// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "cache.h"
#include "dispatch_slots.h"
#include "uops.h"

#define MAX_UOPS	(MAX_UOPS_PER_INSN * BLOCK_MAX_INSNS)

#define STATUS_FLAGS	(ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_ZF | \
			 ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF)

struct uop_builder {
	unsigned int nr_uops, nr_accesses;
	bool can_fuse, is_complex;	/* properties of the last instruction */
	struct stack_usage stack;
	struct uop uops[MAX_UOPS];
};

static const struct uop empty_uop = {
	.sources = { OPERAND_NONE, OPERAND_NONE, OPERAND_NONE },
	.results = { OPERAND_DISCARD, OPERAND_DISCARD },
};

static enum operand get_operand(ZydisRegister reg)
{
	switch (ZydisRegisterGetClass(reg)) {
	case ZYDIS_REGCLASS_GPR8 ... ZYDIS_REGCLASS_GPR64:
		return x86_get_gpr(reg);
	case ZYDIS_REGCLASS_XMM ... ZYDIS_REGCLASS_ZMM:
		return OPERAND_VECTOR + ZydisRegisterGetId(reg) % NR_VECTOR_REGISTERS;
	default:
		return OPERAND_NONE;
	}
}

static bool is_vector_register(const ZydisDecodedOperand *op)
{
	return x86_is_register(op) &&
	       ZydisRegisterGetClass(op->reg.value) >= ZYDIS_REGCLASS_XMM &&
	       ZydisRegisterGetClass(op->reg.value) <= ZYDIS_REGCLASS_ZMM;
}

static bool is_branch_insn(const struct x86_insn *decoded)
{
	return decoded->insn.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
}

/* A zeroing idiom, such as "xor %eax,%eax", has no dependency on its sources. */
static bool is_zero_idiom(const struct x86_insn *decoded)
{
	const ZydisDecodedOperand *last;

	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_XOR: case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_PXOR: case ZYDIS_MNEMONIC_XORPS: case ZYDIS_MNEMONIC_XORPD:
	case ZYDIS_MNEMONIC_VPXOR: case ZYDIS_MNEMONIC_VXORPS: case ZYDIS_MNEMONIC_VXORPD:
		last = &decoded->op[decoded->insn.operand_count_visible - 1];
		return x86_is_register(last) && x86_is_register(last - 1) &&
		       last[0].reg.value == last[-1].reg.value;
	default:
		return false;
	}
}

static bool is_float_operand(const ZydisDecodedOperand *op)
{
	return op->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
	       op->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64;
}

static enum uop_kind get_uop_kind(const struct x86_insn *decoded)
{
	switch (decoded->insn.mnemonic) {
	case ZYDIS_MNEMONIC_MUL: case ZYDIS_MNEMONIC_IMUL: case ZYDIS_MNEMONIC_MULX:
	case ZYDIS_MNEMONIC_BSF: case ZYDIS_MNEMONIC_BSR: case ZYDIS_MNEMONIC_CRC32:
		return UOP_MULTIPLY;
	case ZYDIS_MNEMONIC_DIV: case ZYDIS_MNEMONIC_IDIV:
	case ZYDIS_MNEMONIC_DIVSS: case ZYDIS_MNEMONIC_DIVSD: case ZYDIS_MNEMONIC_SQRTSD:
	case ZYDIS_MNEMONIC_VDIVSS: case ZYDIS_MNEMONIC_VDIVSD: case ZYDIS_MNEMONIC_VSQRTSD:
		return UOP_DIVIDE;
	case ZYDIS_MNEMONIC_POPFQ: case ZYDIS_MNEMONIC_CPUID: case ZYDIS_MNEMONIC_PAUSE:
		return UOP_MICROCODE;
	default:
		break;
	}

	switch (decoded->insn.meta.category) {
	case ZYDIS_CATEGORY_SYSTEM: case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_XSAVE: case ZYDIS_CATEGORY_XSAVEOPT:
		return UOP_MICROCODE;
	case ZYDIS_CATEGORY_COND_BR: case ZYDIS_CATEGORY_UNCOND_BR:
	case ZYDIS_CATEGORY_CALL: case ZYDIS_CATEGORY_RET:
	case ZYDIS_CATEGORY_PUSH: case ZYDIS_CATEGORY_POP:
		return UOP_ZERO_LATENCY;
	case ZYDIS_CATEGORY_DATAXFER:
		/* Register renaming eliminates a plain move. One that extends needs an ALU. */
		if (x86_is_register(&decoded->op[0]) && x86_is_register(&decoded->op[1]) &&
		    decoded->op[0].size != decoded->op[1].size)
			return UOP_SIMPLE;
		return UOP_ZERO_LATENCY;
	case ZYDIS_CATEGORY_LOGICAL_FP:
		return UOP_SIMPLE;
	default:
		if (decoded->insn.operand_count_visible > 1 &&
		    (is_float_operand(&decoded->op[0]) || is_float_operand(&decoded->op[1])))
			return UOP_FLOAT;
		return UOP_SIMPLE;
	}
}

/* The few instructions with more operands than a uop can hold lose their last operands. */
static void add_source(struct uop *uop, enum operand operand)
{
	uint8_t *free_entry = memchr(uop->sources, OPERAND_NONE, sizeof(uop->sources));

	if (free_entry)
		*free_entry = operand;
}

static void add_result(struct uop *uop, enum operand operand)
{
	uint8_t *free_entry = memchr(uop->results, OPERAND_DISCARD, sizeof(uop->results));

	if (free_entry && operand != OPERAND_NONE)
		*free_entry = operand;
}

/* A partial or conditional write merges with the old value, and so depends on it. */
static bool reads_register(const ZydisDecodedOperand *op)
{
	return op->actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE) ||
	       op->size < 32;
}

/* Return the uop for the instruction's operation, without its loads and stores. */
static struct uop build_operation_uop(const struct x86_insn *decoded)
{
	const ZydisAccessedFlags *flags = decoded->insn.cpu_flags;
	bool is_zero = is_zero_idiom(decoded);
	struct uop uop = empty_uop;

	uop.kind = is_zero ? UOP_ZERO_LATENCY : get_uop_kind(decoded);
	if (is_branch_insn(decoded))
		uop.port = PORT_BRANCH;
	else if (uop.kind != UOP_ZERO_LATENCY && !is_vector_register(&decoded->op[0]))
		uop.port = PORT_ALU;
	for (const ZydisDecodedOperand *op = decoded->op;
	     op < decoded->op + decoded->insn.operand_count; op++) {
		if (x86_is_register(op) && !x86_is_implicit_rsp_update(decoded, op)) {
			if (reads_register(op) && !is_zero)
				add_source(&uop, get_operand(op->reg.value));
			if (op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				add_result(&uop, get_operand(op->reg.value));
		} else if (op->type == ZYDIS_OPERAND_TYPE_MEMORY &&
			   op->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
			add_source(&uop, get_operand(op->mem.base));
			add_source(&uop, get_operand(op->mem.index));
		}
	}
	if (flags && flags->tested & STATUS_FLAGS)
		add_source(&uop, OPERAND_FLAGS);
	if (flags && (flags->modified | flags->set_0 | flags->undefined) & STATUS_FLAGS)
		add_result(&uop, OPERAND_FLAGS);
	return uop;
}

static struct uop *emit_uop(struct uop_builder *builder, struct uop uop)
{
	builder->uops[builder->nr_uops] = uop;
	return &builder->uops[builder->nr_uops++];
}

static struct uop *emit_access(struct uop_builder *builder, enum uop_kind kind,
			       const struct x86_insn *decoded, const ZydisDecodedOperand *op)
{
	struct uop uop = empty_uop;

	uop.access_index = builder->nr_accesses++;
	uop.kind = kind;
	uop.port = kind == UOP_LOAD ? PORT_LOAD : PORT_STORE;
	uop.width = op->size < 8 * MAX_ACCESS_WIDTH ? op->size / 8 : MAX_ACCESS_WIDTH;
	if (x86_get_rsp_delta(decoded))
		uop.width = STACK_SLOT_SIZE;	/* although iret pops five slots */
	uop.is_indexed = op->mem.index != ZYDIS_REGISTER_NONE;
	uop.sources[0] = get_operand(op->mem.base);
	uop.sources[1] = get_operand(op->mem.index);
	return emit_uop(builder, uop);
}

/* A branch's uop is emitted last, so that the pipeline knows when the branch is resolved. */
static void emit_insn(struct uop_builder *builder, const struct x86_insn *decoded)
{
	const ZydisDecodedOperand *load = decoded->nr_loads ? decoded->accesses[0] : NULL;
	const ZydisDecodedOperand *store = decoded->nr_accesses > decoded->nr_loads ?
					   decoded->accesses[decoded->nr_loads] : NULL;
	struct uop uop = build_operation_uop(decoded);
	bool is_move = uop.kind == UOP_ZERO_LATENCY && !is_branch_insn(decoded);

	if (load && is_move && decoded->nr_accesses == 1 && uop.sources[0] == OPERAND_NONE) {
		emit_access(builder, UOP_LOAD, decoded, load)->results[0] = uop.results[0];
		return;
	}
	if (store && is_move && decoded->nr_accesses == 1) {
		emit_access(builder, UOP_STORE, decoded, store)->sources[2] = uop.sources[0];
		return;
	}

	for (unsigned int i = 0; i < decoded->nr_loads; i++)
		emit_access(builder, UOP_LOAD, decoded, decoded->accesses[i])->results[0] =
			OPERAND_MEMORY;
	if (load)
		add_source(&uop, OPERAND_MEMORY);
	if (store && is_branch_insn(decoded)) {
		emit_access(builder, UOP_STORE, decoded, store);
		emit_uop(builder, uop);
	} else if (store) {
		add_result(&uop, OPERAND_MEMORY);
		emit_uop(builder, uop);
		emit_access(builder, UOP_STORE, decoded, store)->sources[2] = OPERAND_MEMORY;
	} else {
		emit_uop(builder, uop);
	}
}

/* These have a fixed cost in the CPU profile, which no other work overlaps. */
static bool is_serializing(enum insn_kind kind)
{
	return (kind >= INSN_FENCE && kind <= INSN_CR3_WRITE) || kind == INSN_REP ||
	       kind >= INSN_SYSCALL;
}

/* Return the slots of the uop, if any, that applies the stack engine's offset for @decoded. */
static unsigned int track_stack_offset(struct stack_usage *stack, const struct x86_insn *decoded)
{
	unsigned int nr_slots = 0;

	if (needs_stack_offset(decoded)) {
		/* The offset at the block's entry is known only when it runs. */
		if (!stack->is_synchronized)
			stack->offset_before_use = stack->offset;
		else
			nr_slots = !!stack->offset;
		stack->is_synchronized = true;
		stack->offset = 0;
	}
	stack->offset += x86_get_rsp_delta(decoded) / STACK_SLOT_SIZE;
	return nr_slots;
}

/* Emit the uops of @insn, and return its dispatch slots, ignoring macro-fusion. */
static unsigned int decode_and_emit_insn(struct uop_builder *builder, const struct block_insn *insn)
{
	unsigned int first_access = builder->nr_accesses;
	struct x86_insn decoded;

	builder->can_fuse = builder->is_complex = false;
	if (!x86_decode_insn(&decoded, insn)) {
		emit_uop(builder, empty_uop);
		return 1;
	}
	emit_insn(builder, &decoded);
	/* Skip the accesses that have no uop, to number them as address_analyse_block() does. */
	builder->nr_accesses = first_access + decoded.nr_accesses + (insn->kind == INSN_INVLPG);
	builder->is_complex = needs_complex_decoder(&decoded);
	builder->can_fuse = can_fuse_with_branch(&decoded);
	return track_stack_offset(&builder->stack, &decoded) +
	       (is_serializing(insn->kind) ? 1 : count_dispatch_slots(&decoded));
}

/* Not inlined: the caller is on the fast path, and rarely calls this. */
[[gnu::noinline]]
const struct uop_list *uops_decode_block(const struct block *block, struct arena *arena)
{
	const struct block_insn *insn = block_get_first_insn(block);
	struct uop_builder builder;
	struct uop_list *list;
	unsigned int end_offset = 0, fused_start = 0, fusible_end = 0;

	builder.nr_uops = builder.nr_accesses = 0;
	builder.can_fuse = false;
	builder.stack = (struct stack_usage){};
	for (unsigned int i = 0; i < block->nr_insns; i++, insn = block_get_next_insn(insn)) {
		struct uop *first = &builder.uops[builder.nr_uops];
		bool is_fused = builder.can_fuse && insn->kind == INSN_COND;
		unsigned int nr_slots = decode_and_emit_insn(&builder, insn);

		if (!is_fused) {
			first->nr_dispatch_slots = nr_slots;
			first->decode_sizes[SOURCE_LEGACY_DECODERS] =
				1 | (builder.is_complex ? COMPLEX_INSN : 0);
		}
		fused_start = is_fused ? fused_start : end_offset;
		fusible_end = builder.can_fuse ? i + 1 : fusible_end;
		end_offset += insn->size;
		if (is_fused)
			first[-1].port = PORT_NONE;
		if (is_serializing(insn->kind)) {
			/* Its cost in the CPU profile includes its microcode. */
			if (first->kind == UOP_MICROCODE)
				first->kind = UOP_ZERO_LATENCY;
			emit_uop(&builder, empty_uop)->kind = UOP_SERIALIZE;
		}
		for (struct uop *uop = first; uop < builder.uops + builder.nr_uops; uop++) {
			uop->insn_index = i;
			uop->insn_end_offset = end_offset;
		}
	}

	list = arena_alloc(arena, sizeof(*list) + builder.nr_uops * sizeof(struct uop));
	list->nr_uops = builder.nr_uops;
	list->stack = builder.stack;
	list->fusible_end = fusible_end;
	list->branch_size = insn_is_branch(block->exit) ? end_offset - fused_start : 0;
	memcpy(list->uops, builder.uops, builder.nr_uops * sizeof(struct uop));
	return list;
}
