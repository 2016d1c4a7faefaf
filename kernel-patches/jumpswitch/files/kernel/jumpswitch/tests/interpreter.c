// SPDX-License-Identifier: GPL-2.0-only
/* See interpreter.h. */
#include <linux/cache.h>
#include <linux/jumpswitch_arch.h>

#include <asm/insn.h>
#include <asm/text-patching.h>

#include "interpreter.h"

#define TWO_BYTE(opcode)	(0x0f00 | (opcode))

/* The System V ABI's: %rdi, %rsi, %rdx, %rcx, %r8 and %r9. */
static unsigned int get_cleared_args(const struct test_cpu *cpu)
{
	static const u8 regs[] = { 7, 6, 2, 1, 8, 9 };
	unsigned int i, args = 0;

	for (i = 0; i < ARRAY_SIZE(regs); i++)
		args |= cpu->zero_regs & BIT(regs[i]) ? BIT(i) : 0;
	return args;
}

/* A return masks all or none of %rax, %rdx, %rbx, %rsp, %rbp and %r12 to %r15. */
static unsigned int get_cleared_mask(struct kunit *test, const struct test_code *code,
				     const struct test_cpu *cpu)
{
	if (!jumpswitch_test_is_return(code->reg))
		return get_cleared_args(cpu);
	if (!cpu->zero_regs)
		return 0;

	KUNIT_ASSERT_EQ(test, cpu->zero_regs, BIT(0) | GENMASK(5, 2) | GENMASK(15, 12));
	return JUMPSWITCH_ALL_ARGS;
}

static unsigned int get_reg_operand(const struct insn *insn)
{
	return X86_MODRM_REG(insn->modrm.value) + (X86_REX_R(insn->rex_prefix.value) ? 8 : 0);
}

static unsigned int get_rm_operand(const struct insn *insn, u8 byte)
{
	return X86_MODRM_RM(byte) + (X86_REX_B(insn->rex_prefix.value) ? 8 : 0);
}

static bool is_condition_true(struct kunit *test, const struct test_cpu *cpu, u8 opcode)
{
	switch (opcode & 0xf) {
	case 0x2:
		return cpu->value < cpu->key;
	case 0x4:
		return cpu->value == cpu->key;
	case 0x5:
		return cpu->value != cpu->key;
	default:
		KUNIT_ASSERT_EQ(test, opcode & 0xf, 0x7);
		return cpu->value > cpu->key;
	}
}

static void check_compare(struct kunit *test, const struct test_code *code, const struct insn *insn)
{
	KUNIT_ASSERT_EQ(test, insn->rex_prefix.value, 0x48 + code->reg / 8);
	if (jumpswitch_test_is_return(code->reg)) {
		KUNIT_ASSERT_EQ(test, insn->modrm.value, 0x3c);
		KUNIT_ASSERT_EQ(test, insn->sib.value, 0x24);
	} else {
		KUNIT_ASSERT_EQ(test, insn->modrm.value, 0xf8 + code->reg % 8);
	}
}

/* The source is a register, or memory that is relative to %rip. */
static bool is_source_zero(struct kunit *test, const struct test_cpu *cpu, const struct insn *insn)
{
	if (X86_MODRM_MOD(insn->modrm.value) == 3)
		return cpu->zero_regs & BIT(get_rm_operand(insn, insn->modrm.value));

	KUNIT_ASSERT_EQ(test, insn->modrm.value & 0xc7, 0x05);
	return !*(const u64 *)(cpu->ip + insn->displacement.value);
}

/* Execute one instruction. For a conditional branch return the path not taken, otherwise 0. */
static unsigned long step(struct kunit *test, const struct test_code *code, struct test_cpu *cpu)
{
	unsigned long target;
	unsigned int opcode;
	struct insn insn;

	KUNIT_ASSERT_EQ(test, insn_decode_kernel(&insn, code->bytes + (cpu->ip - code->start)), 0);
	opcode = insn.opcode.nbytes == 2 ? TWO_BYTE(insn.opcode.bytes[1]) : insn.opcode.bytes[0];
	cpu->ip += insn.length;
	target = cpu->ip + insn.immediate.value;

	switch (opcode) {
	case 0x81:				/* cmp $imm, %reg */
		check_compare(test, code, &insn);
		cpu->key = insn.immediate.value;
		cpu->compares++;
		break;
	case 0x70 ... 0x7f:			/* jcc */
	case TWO_BYTE(0x80) ... TWO_BYTE(0x8f):
		if (is_condition_true(test, cpu, opcode))
			swap(cpu->ip, target);
		return target;
	case 0xb8 ... 0xbf:			/* mov $0, %reg */
		KUNIT_ASSERT_EQ(test, insn.immediate.value, 0);
		KUNIT_ASSERT_NE(test, get_rm_operand(&insn, opcode), code->reg);
		cpu->zero_regs |= BIT(get_rm_operand(&insn, opcode));
		break;
	case TWO_BYTE(0x45):			/* cmovne source, %reg */
		KUNIT_ASSERT_TRUE(test, X86_REX_W(insn.rex_prefix.value));
		if (is_condition_true(test, cpu, opcode)) {
			KUNIT_ASSERT_TRUE(test, is_source_zero(test, cpu, &insn));
			cpu->zero_regs |= BIT(get_reg_operand(&insn));
		}
		break;
	case 0x8d:				/* lea 8(%rsp), %rsp */
		KUNIT_ASSERT_EQ(test, insn.rex_prefix.value, 0x48);
		KUNIT_ASSERT_EQ(test, insn.modrm.value, 0x64);
		KUNIT_ASSERT_EQ(test, insn.sib.value, 0x24);
		KUNIT_ASSERT_EQ(test, insn.displacement.value, 8);
		cpu->pops++;
		break;
	case TWO_BYTE(0x1f):			/* nop */
	case 0x90:
		break;
	case 0xff:				/* incl %gs:offset */
		cpu->counter = insn.displacement.value;
		cpu->counts++;
		break;
	case 0xc1:				/* sarq $imm, %gs:offset */
		cpu->accountings++;
		break;
	case CALL_INSN_OPCODE:
		if (target == (unsigned long)__jumpswitch_recorders[code->reg])
			cpu->records++;
		else
			cpu->ip = target;
		break;
	default:
		KUNIT_ASSERT_EQ(test, opcode, JMP32_INSN_OPCODE);
		cpu->ip = target;
	}
	return 0;
}

static bool is_within(const struct test_code *code, unsigned long ip)
{
	return ip - code->start < code->size;
}

void jumpswitch_test_run(struct kunit *test, const struct test_code *code, struct test_cpu *cpu)
{
	while (is_within(code, cpu->ip))
		step(test, code, cpu);
}

unsigned int jumpswitch_test_speculate(struct kunit *test, const struct test_code *code,
				       struct test_cpu cpu, unsigned int arg_mask,
				       unsigned long expected_target, unsigned long miss)
{
	/* All branches go forward, and no path has more than three for each case. */
	static struct test_cpu pending[256];
	unsigned int pending_count = 1, path_count = 0;

	for (pending[0] = cpu; pending_count;) {
		for (cpu = pending[--pending_count]; is_within(code, cpu.ip);) {
			unsigned long other_path = step(test, code, &cpu);

			if (other_path) {
				KUNIT_ASSERT_LT(test, pending_count, ARRAY_SIZE(pending));
				pending[pending_count] = cpu;
				pending[pending_count++].ip = other_path;
			}
		}
		if (cpu.ip == miss)
			continue;

		KUNIT_ASSERT_EQ(test, get_cleared_mask(test, code, &cpu),
				cpu.ip == expected_target ? 0 : arg_mask);
		path_count++;
	}
	return path_count;
}
