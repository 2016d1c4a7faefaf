// SPDX-License-Identifier: GPL-2.0-only
/*
 * The bytes of a stub. They hold no return and no indirect branch, so return
 * thunks and ITS thunks do not concern them.
 */
#include <linux/jumpswitch_arch.h>
#include <linux/string.h>

#include <asm/insn.h>

#include "depth.h"
#include "insn.h"

enum condition { BELOW = 0x2, EQUAL = 0x4, NOT_EQUAL = 0x5, ABOVE = 0x7 };

/* incl %gs:offset */
struct count_insn {
	u8 gs, opcode, modrm, sib;
	s32 offset;
} __packed;

/* cmpq $imm, (%rsp) */
struct cmp_return_insn {
	u8 rex, opcode, modrm, sib;
	s32 imm;
} __packed;

/* cmovne disp(%rip), %rsp */
struct cmov_load_insn {
	u8 rex, escape, opcode, modrm;
	s32 disp;
} __packed;

/* lea 8(%rsp), %rsp */
static const u8 pop_return_addr[] = { 0x48, 0x8d, 0x64, 0x24, 0x08 };

/**
 * struct code - the state of the emitter
 * @next:	where the next byte is written
 * @ip:		where that byte will run
 * @misses:	for a return, the branches that are taken if no case matches
 * @nr_misses:	how many there are
 */
struct code {
	u8 *next;
	unsigned long ip;
	struct jcc_insn *misses[JUMPSWITCH_MAX_CASES];
	unsigned int nr_misses;
};

static void *emit(struct code *code, const void *insn, size_t size)
{
	void *at = memcpy(code->next, insn, size);

	code->next += size;
	code->ip += size;
	return at;
}

static void emit_accounting(struct code *code)
{
	u8 insn[MAX_INSN_SIZE];

	emit(code, insn, depth_emit_accounting(insn));
}

static void emit_branch(struct code *code, u8 opcode, unsigned long target)
{
	struct branch_insn insn = branch_insn(opcode, code->ip, target);

	emit(code, &insn, sizeof(insn));
}

/* The trap stops straight-line speculation. */
static void emit_jump(struct code *code, unsigned long target)
{
	static const u8 trap = JUMPSWITCH_TRAP;

	emit_branch(code, JMP32_INSN_OPCODE, target);
	emit(code, &trap, sizeof(trap));
}

static struct jcc_insn *emit_jcc(struct code *code, enum condition cc, unsigned long target)
{
	struct jcc_insn insn = { 0x0f, 0x80 | cc, target - (code->ip + sizeof(insn)) };

	return emit(code, &insn, sizeof(insn));
}

/* Make @jcc lead to the next instruction that is emitted. */
static void resolve_jcc(struct code *code, struct jcc_insn *jcc)
{
	jcc->disp = code->next - (u8 *)(jcc + 1);
}

/*
 * Unless ZF is set, clear the stack pointer, the return value and the
 * callee-saved registers. A caller may rely on any register that its callee does
 * not use, so there is no scratch register, and the zero comes from memory. The
 * stack pointer is first, because the next call and return depend on it.
 */
static void emit_return_mask(struct code *code)
{
	static const u8 regs[] = { 0, 2, 3, 5, 12, 13, 14, 15 };
	static const u64 zero;
	struct cmov_load_insn load = {
		0x48, 0x0f, 0x45, 0x25, (unsigned long)&zero - (code->ip + sizeof(load))
	};
	unsigned int i;

	emit(code, &load, sizeof(load));
	for (i = 0; i < ARRAY_SIZE(regs); i++) {
		/* cmovne %rsp, %reg */
		const u8 cmovne[] = {
			0x48 | regs[i] >> 3 << 2, 0x0f, 0x45, 0xc4 | (regs[i] & 7) << 3
		};

		emit(code, cmovne, sizeof(cmovne));
	}
}

static void emit_return_exit(struct code *code, const struct jumpswitch_stub *stub,
			     const struct jumpswitch_case *c)
{
	if (stub->arg_mask)
		emit_return_mask(code);
	emit(code, pop_return_addr, sizeof(pop_return_addr));
	emit_jump(code, c->target);
}

static void emit_return_compare(struct code *code, const struct jumpswitch_case *c)
{
	struct cmp_return_insn cmp = { 0x48, 0x81, 0x3c, 0x24, c->key };

	WARN_ON_ONCE((s32)c->key != (long)c->key);
	emit(code, &cmp, sizeof(cmp));
}

/* Return the branch that is taken unless @c matches. With its mask, this fills one cache line. */
static struct jcc_insn *emit_return_case(struct code *code, const struct jumpswitch_stub *stub,
					 const struct jumpswitch_case *c)
{
	struct jcc_insn *mismatch;

	emit_return_compare(code, c);
	mismatch = emit_jcc(code, NOT_EQUAL, code->ip);
	emit_return_exit(code, stub, c);
	return mismatch;
}

#ifdef CONFIG_JUMPSWITCH_RETURNS
/*
 * At the jump of a return's exit, the stack is already that of the jump's
 * target. No other instruction of a stub ends with the bytes of the pop.
 */
unsigned long jumpswitch_get_unwind_ip(unsigned long ip)
{
	const struct branch_insn *jump = (const void *)ip;
	const u8 *pop = (const u8 *)ip - sizeof(pop_return_addr);

	if (ip - (unsigned long)__jumpswitch_arena >= JUMPSWITCH_ARENA_SIZE ||
	    jump->opcode != JMP32_INSN_OPCODE ||
	    memcmp(pop, pop_return_addr, sizeof(pop_return_addr)))
		return ip;

	return ip + sizeof(*jump) + jump->disp;
}
#endif

static void emit_register_case(struct code *code, const struct jumpswitch_stub *stub,
			       const struct jumpswitch_case *c)
{
	struct short_insn jne = { JNE8_INSN_OPCODE }, *skip;
	struct cmp_insn cmp = cmp_insn(stub->reg, c->key);
	u8 mask[MAX_MASK_SIZE];

	emit(code, &cmp, sizeof(cmp));
	if (!stub->arg_mask) {
		emit_jcc(code, EQUAL, c->target);
		return;
	}

	skip = emit(code, &jne, sizeof(jne));
	emit(code, mask, write_argument_mask(mask, stub->reg, stub->arg_mask));
	emit_jump(code, c->target);
	skip->disp = code->next - (u8 *)(skip + 1);
}

static bool is_return(const struct jumpswitch_stub *stub)
{
	return IS_ENABLED(CONFIG_JUMPSWITCH_RETURNS) && stub->reg == JUMPSWITCH_REG_RETURN;
}

/* Either way, the next instruction sees the flags of the compare. */
static void emit_case(struct code *code, const struct jumpswitch_stub *stub,
		      const struct jumpswitch_case *c)
{
	if (is_return(stub))
		resolve_jcc(code, emit_return_case(code, stub, c));
	else
		emit_register_case(code, stub, c);
}

static void emit_count(struct code *code, u32 __percpu *counter)
{
	struct count_insn insn = { 0x65, 0xff, 0x04, 0x25, (__force unsigned long)counter };

	emit(code, &insn, sizeof(insn));
}

static void emit_record(struct code *code, const struct jumpswitch_stub *stub,
			enum jumpswitch_record when)
{
	unsigned long recorder = (unsigned long)__jumpswitch_recorders[stub->reg];

	if (stub->record == when)
		emit_branch(code, CALL_INSN_OPCODE, recorder);
}

static u64 sum_weights(const struct jumpswitch_case *first, const struct jumpswitch_case *end)
{
	u64 total = 0;

	while (first < end)
		total += first++->weight;
	return total;
}

/*
 * Split at the weighted median. Each side then has at most half of the weight,
 * so a case with a share p is found within log2(1/p) + 1 compares, and the
 * recursion is no deeper than the total weight has bits.
 */
static const struct jumpswitch_case *select_root(const struct jumpswitch_case *first,
						 const struct jumpswitch_case *end,
						 bool *is_left_heavier)
{
	const struct jumpswitch_case *root = first;
	u64 below = 0, above = sum_weights(first, end);

	for (above -= root->weight; above > below + root->weight; above -= root->weight)
		below += root++->weight;

	*is_left_heavier = below > above;
	return root;
}

static void emit_miss(struct code *code, const struct jumpswitch_stub *stub)
{
	emit_record(code, stub, JUMPSWITCH_RECORD_MISSES);
	emit_jump(code, stub->miss);
}

/*
 * A workload runs hundreds of returns once in each request, so their cost is that of
 * their cache lines and BTB entries. So each node's exit directly follows its compare,
 * and all nodes share the code for a miss.
 */
static void emit_return_tree(struct code *code, const struct jumpswitch_stub *stub,
			     const struct jumpswitch_case *first, const struct jumpswitch_case *end)
{
	bool is_left_heavier;
	const struct jumpswitch_case *root = select_root(first, end, &is_left_heavier);
	struct jcc_insn *left = NULL, *right = NULL;

	if (first + 1 == end) {
		code->misses[code->nr_misses++] = emit_return_case(code, stub, root);
		return;
	}

	if (root == first) {
		right = emit_return_case(code, stub, root);
	} else if (root + 1 == end) {
		left = emit_return_case(code, stub, root);
	} else {
		emit_return_compare(code, root);
		left = emit_jcc(code, BELOW, code->ip);
		right = emit_jcc(code, ABOVE, code->ip);
		emit_return_exit(code, stub, root);
	}

	if (left && is_left_heavier) {
		resolve_jcc(code, left);
		emit_return_tree(code, stub, first, root);
	}
	if (right) {
		resolve_jcc(code, right);
		emit_return_tree(code, stub, root + 1, end);
	}
	if (left && !is_left_heavier) {
		resolve_jcc(code, left);
		emit_return_tree(code, stub, first, root);
	}
}

static void emit_return_search(struct code *code, const struct jumpswitch_stub *stub,
			       const struct jumpswitch_case *first,
			       const struct jumpswitch_case *end)
{
	if (first != end)
		emit_return_tree(code, stub, first, end);
	while (code->nr_misses)
		resolve_jcc(code, code->misses[--code->nr_misses]);
	emit_miss(code, stub);
}

static void emit_tree(struct code *code, const struct jumpswitch_stub *stub,
		      const struct jumpswitch_case *first, const struct jumpswitch_case *end)
{
	const struct jumpswitch_case *root;
	struct jcc_insn *fork;
	bool is_left_heavier;

	if (first == end)
		return emit_miss(code, stub);

	root = select_root(first, end, &is_left_heavier);
	emit_case(code, stub, root);
	if (root == first)
		return emit_tree(code, stub, root + 1, end);
	if (root + 1 == end)
		return emit_tree(code, stub, first, root);

	/* The heavier side comes next, so that it takes no branch. */
	fork = emit_jcc(code, is_left_heavier ? ABOVE : BELOW, code->ip);
	if (is_left_heavier)
		emit_tree(code, stub, first, root);
	else
		emit_tree(code, stub, root + 1, end);

	resolve_jcc(code, fork);
	if (is_left_heavier)
		emit_tree(code, stub, root + 1, end);
	else
		emit_tree(code, stub, first, root);
}

size_t arch_jumpswitch_emit_stub(u8 *buf, unsigned long ip, const struct jumpswitch_stub *stub)
{
	const struct jumpswitch_case *first = stub->cases + stub->nr_ordered;
	const struct jumpswitch_case *end = stub->cases + stub->nr_cases;
	struct code code = { buf, ip };
	unsigned int i;

	if (stub->is_called)
		emit_accounting(&code);
	emit_record(&code, stub, JUMPSWITCH_RECORD_ALL);
	for (i = 0; i < stub->nr_ordered; i++)
		emit_case(&code, stub, &stub->cases[i]);
	if (stub->counter)
		emit_count(&code, stub->counter);
	if (is_return(stub))
		emit_return_search(&code, stub, first, end);
	else
		emit_tree(&code, stub, first, end);

	return code.next - buf;
}

size_t arch_jumpswitch_emit_slot(u8 *buf, unsigned long ip, const void *target)
{
	struct code code = { buf, ip };

	memset(buf, JUMPSWITCH_TRAP, JUMPSWITCH_SLOT_SIZE);
	if (target) {
		emit_accounting(&code);
		emit_jump(&code, (unsigned long)target);
	}

	return JUMPSWITCH_SLOT_SIZE;
}
