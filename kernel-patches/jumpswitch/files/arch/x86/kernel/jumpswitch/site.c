// SPDX-License-Identifier: GPL-2.0-only
/*
 * The bytes of a site.
 *
 * Every form has a five-byte slow branch, which text_poke_bp() can retarget at
 * any time. An inline site keeps that out of line, so that a hit takes no more
 * branches than a plain call does:
 *
 *	enabled:				disabled:
 *		cmp	$target, %reg			jmp	1f
 *							nop
 *		jne	1f				jne	1f
 *		<argument mask>				<argument mask>
 *		call	target				call	fallback
 *	2:	...				2:	...
 *
 *	1:	call	slow			1:	call	slow
 *		jmp	2b				jmp	2b
 *
 * Without masking, the argument mask is replaced by NOPs when the site is armed.
 *
 * Neither return address ever moves, so a task may sleep in a callee through any
 * number of changes. Between the two states the function does not decode, but
 * kprobes decodes under text_mutex, and never sees that.
 */
#define pr_fmt(fmt) "jumpswitch: " fmt

#include <linux/export.h>
#include <linux/jumpswitch_arch.h>
#include <linux/memory.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/uaccess.h>

#include <asm/insn.h>
#include <asm/nops.h>

#include "depth.h"
#include "insn.h"

#define CS_PREFIX		0x2e
#define OPERAND_SIZE_PREFIX	0x66
#define NR_REGS			16

/* The first instruction of an inline site. Only five of its bytes can change while it runs. */
union guard_insn {
	struct cmp_insn enabled;
	struct {
		struct branch_insn jump;
		u8 nop[2];
	} __packed disabled;
};

/* Modules that the plugin compiled call these. */
#define EXPORT_THUNK(reg)						\
	asmlinkage void __jumpswitch_thunk_##reg(void);			\
	EXPORT_SYMBOL(__jumpswitch_thunk_##reg)

EXPORT_THUNK(rax); EXPORT_THUNK(rcx); EXPORT_THUNK(rdx); EXPORT_THUNK(rbx);
EXPORT_THUNK(rbp); EXPORT_THUNK(rsi); EXPORT_THUNK(rdi);
EXPORT_THUNK(r8);  EXPORT_THUNK(r9);  EXPORT_THUNK(r10); EXPORT_THUNK(r11);
EXPORT_THUNK(r12); EXPORT_THUNK(r13); EXPORT_THUNK(r14); EXPORT_THUNK(r15);

unsigned long arch_jumpswitch_learner(unsigned int reg)
{
	return (unsigned long)__jumpswitch_learners[reg];
}

static union guard_insn *get_guard(const struct jumpswitch_site *site)
{
	return (union guard_insn *)site->head;
}

static unsigned long get_inline_call_addr(const struct jumpswitch_site *site)
{
	return site->head + site->head_size - sizeof(struct branch_insn);
}

static union guard_insn make_enabled_guard(const struct jumpswitch_site *site)
{
	return (union guard_insn){ .enabled = cmp_insn(site->reg, site->inline_target) };
}

static union guard_insn make_disabled_guard(const struct jumpswitch_site *site)
{
	return (union guard_insn) {
		.disabled = {
			branch_insn(JMP32_INSN_OPCODE, site->head, site->addr), { BYTES_NOP2 }
		}
	};
}

static struct branch_insn make_inline_call(const struct jumpswitch_site *site)
{
	unsigned long thunk = (unsigned long)__jumpswitch_thunks[site->reg];

	return branch_insn(CALL_INSN_OPCODE, get_inline_call_addr(site),
			   site->inline_target ? site->inline_target - site->prologue_size : thunk);
}

static struct branch_insn make_slow_branch(const struct jumpswitch_site *site)
{
	/* A return that has no stub calls the learner, which identifies it by that call. */
	bool is_call = jumpswitch_is_call(site) || site->slow == arch_jumpswitch_learner(site->reg);

	return branch_insn(is_call ? CALL_INSN_OPCODE : JMP32_INSN_OPCODE, site->addr, site->slow);
}

static bool verify_text(unsigned long addr, const void *expected, int size)
{
	const void *found = (const void *)addr;

	return !WARN_ONCE(memcmp(found, expected, size),
			  pr_fmt("unexpected code at %pS: %*ph != %*ph\n"),
			  found, size, found, size, expected);
}

static bool verify_branch(unsigned long addr, struct branch_insn expected)
{
	return verify_text(addr, &expected, sizeof(expected));
}

static bool verify_head(const struct jumpswitch_site *site, union guard_insn guard)
{
	u8 mask[MAX_MASK_SIZE];
	size_t mask_size = write_argument_mask(mask, site->reg, site->arg_mask);

	return verify_text(site->head, &guard, sizeof(guard)) &&
	       verify_text(get_inline_call_addr(site) - mask_size, mask, mask_size) &&
	       verify_branch(get_inline_call_addr(site), make_inline_call(site));
}

bool arch_jumpswitch_verify(const struct jumpswitch_site *site)
{
	if (site->head && !verify_head(site, site->is_inline_enabled ? make_enabled_guard(site) :
								       make_disabled_guard(site)))
		return false;

	return verify_branch(site->addr, make_slow_branch(site));
}

/* Decode the branch at @addr into @site. Return whether its target is one of @thunks. */
static bool decode_branch(struct jumpswitch_site *site, unsigned long addr,
			  const void *thunks, size_t thunk_size)
{
	const struct branch_insn *insn = (const void *)addr;
	unsigned long offset;

	site->addr = addr;
	site->slow = addr + sizeof(*insn) + insn->disp;
	offset = site->slow - (unsigned long)thunks;
	site->reg = offset / thunk_size;

	return offset < NR_REGS * thunk_size && offset % thunk_size == 0;
}

/* Set @site->arg_mask from the argument mask at @code, and return the size of that. */
static size_t decode_argument_mask(struct jumpswitch_site *site, const void *code)
{
	u8 mask[MAX_MASK_SIZE];
	unsigned int i;

	for (i = 0; i < JUMPSWITCH_NR_ARG_REGS; i++) {
		size_t size = write_argument_mask(mask, site->reg, site->arg_mask | BIT(i));

		if (!memcmp(code, mask, size))
			site->arg_mask |= BIT(i);
	}
	return write_argument_mask(mask, site->reg, site->arg_mask);
}

bool arch_jumpswitch_decode_inline(struct jumpswitch_site *site, unsigned long addr)
{
	/* The assembler made the jne short if it could. */
	const struct short_insn *jne8 = (const void *)(addr + sizeof(union guard_insn));
	const struct jcc_insn *jne32 = (const void *)jne8;
	bool is_short = jne8->opcode == JNE8_INSN_OPCODE;
	unsigned long mask = is_short ? (unsigned long)(jne8 + 1) : (unsigned long)(jne32 + 1);
	unsigned long slow = mask + (is_short ? jne8->disp : jne32->disp);

	*site = (struct jumpswitch_site){ .head = addr, .form = JUMPSWITCH_FORM_INLINE };
	if (WARN_ON_ONCE(!decode_branch(site, slow, __jumpswitch_thunks, JUMPSWITCH_THUNK_SIZE)))
		return false;

	site->head_size = mask - addr + decode_argument_mask(site, (const void *)mask) +
			  sizeof(struct branch_insn);

	/* The compiler emits the enabled form, or objtool would find dead code. */
	return verify_head(site, make_enabled_guard(site));
}

bool arch_jumpswitch_decode_retpoline(struct jumpswitch_site *site, unsigned long addr)
{
	const u8 *opcode = (const u8 *)addr;

	if (*opcode == CS_PREFIX)
		opcode++;

	/* Clang's conditional tail jumps keep their retpolines. */
	if (*opcode != CALL_INSN_OPCODE && *opcode != JMP32_INSN_OPCODE)
		return false;

	*site = (struct jumpswitch_site) {
		.form = *opcode == CALL_INSN_OPCODE ? JUMPSWITCH_FORM_CALL : JUMPSWITCH_FORM_TAIL,
		/* objtool does not know the callee's prototype. */
		.arg_mask = JUMPSWITCH_ALL_ARGS,
	};
	if (!decode_branch(site, (unsigned long)opcode, get_retpolines(jumpswitch_is_call(site)),
			   RETPOLINE_THUNK_SIZE))
		return false;

	/* text_poke_bp() would take a six-byte branch for a Jcc. */
	if (site->addr != addr)
		text_poke_early((void *)addr, x86_nops[1], 1);
	return true;
}

bool arch_jumpswitch_decode_return(struct jumpswitch_site *site, unsigned long addr)
{
	/* static_call() rewrites its trampolines, which end with this ud1. */
	static const u8 trampoline_signature[] = { 0x0f, 0xb9, 0xcc };
	unsigned long thunk = arch_jumpswitch_fallback(JUMPSWITCH_REG_RETURN, false);
	struct branch_insn expected = branch_insn(JMP32_INSN_OPCODE, addr, thunk);
	u8 next[sizeof(trampoline_signature)];

	/* An alternative may have replaced the return. */
	if (memcmp((const void *)addr, &expected, sizeof(expected)))
		return false;

	if (!copy_from_kernel_nofault(next, (const void *)addr + sizeof(expected), sizeof(next)) &&
	    !memcmp(next, trampoline_signature, sizeof(next)))
		return false;

	*site = (struct jumpswitch_site) {
		.addr		= addr,
		.slow		= thunk,
		.reg		= JUMPSWITCH_REG_RETURN,
		.form		= JUMPSWITCH_FORM_RETURN,
		.arg_mask	= JUMPSWITCH_ALL_ARGS,
	};
	return true;
}

/* As few NOPs as possible: x86_nops ends at eight bytes, and prefixes extend that one. */
static void write_nops(u8 *buf, size_t size)
{
	while (size) {
		size_t nop_size = min_t(size_t, size, MAX_INSN_SIZE);
		size_t base_size = min_t(size_t, nop_size, 8);

		memset(buf, OPERAND_SIZE_PREFIX, nop_size - base_size);
		memcpy(buf + nop_size - base_size, x86_nops[base_size], base_size);
		buf += nop_size;
		size -= nop_size;
	}
}

/* As compiled, the jne is taken for every target but NULL, so no task is preempted behind it. */
void arch_jumpswitch_remove_mask(struct jumpswitch_site *site)
{
	u8 code[MAX_MASK_SIZE];
	size_t size = write_argument_mask(code, site->reg, site->arg_mask);

	site->arg_mask = 0;
	if (site->head && size) {
		write_nops(code, size);
		text_poke_early((void *)get_inline_call_addr(site) - size, code, size);
	}
}

void arch_jumpswitch_arm(struct jumpswitch_site *site, unsigned long slow)
{
	union guard_insn guard = make_disabled_guard(site);
	struct branch_insn insn;

	site->slow = slow;
	insn = make_slow_branch(site);
	text_poke_early((void *)site->addr, &insn, sizeof(insn));
	if (site->head)
		text_poke_early(get_guard(site), &guard, sizeof(guard));
}

/*
 * Make the head the call that the compiler would have emitted, and let boot
 * patching treat it like any other. The jne stays an instruction boundary, as a
 * task may have been preempted there.
 */
static void __init_or_module disarm(const struct jumpswitch_site *site)
{
	unsigned long thunk = (unsigned long)__x86_indirect_thunk_array[site->reg];
	struct {
		u8 prefix;
		struct branch_insn insn;
	} __packed call = {
		CS_PREFIX, branch_insn(CALL_INSN_OPCODE, get_inline_call_addr(site), thunk)
	};
	u8 code[sizeof(union guard_insn) + sizeof(struct jcc_insn) + MAX_MASK_SIZE + sizeof(call)];
	size_t gap = site->head_size - sizeof(union guard_insn) - sizeof(call);
	static s32 entry;

	write_nops(code, sizeof(union guard_insn));
	write_nops(code + sizeof(union guard_insn), gap);
	memcpy(code + sizeof(union guard_insn) + gap, &call, sizeof(call));
	text_poke_early(get_guard(site), code, site->head_size);

	entry = site->head + site->head_size - sizeof(call) - (unsigned long)&entry;
	apply_retpolines(&entry, &entry + 1);
}

void __init_or_module arch_jumpswitch_disarm(struct module *mod,
					     const struct jumpswitch_site *sites, unsigned int nr)
{
	if (mod)
		its_init_mod(mod);
	while (nr--)
		disarm(sites++);
	if (mod)
		its_fini_mod(mod);
	else
		jumpswitch_seal_its_thunks();
}

/* Unlike text_poke_queue(), text_poke() does not inform Intel PT's decoder. */
void arch_jumpswitch_write_text(void *addr, const void *code, size_t size)
{
	perf_event_text_poke(addr, addr, size, code, size);
	text_poke(addr, code, size);
}

void arch_jumpswitch_set_slow(struct jumpswitch_site *site, unsigned long slow)
{
	struct branch_insn insn;

	lockdep_assert_held(&text_mutex);
	site->slow = slow;
	insn = make_slow_branch(site);
	text_poke_queue((void *)site->addr, &insn, sizeof(insn), NULL);
}

/* A CPU that hits the breakpoint takes the slow branch, which is right for any target. */
static void queue_guard(const struct jumpswitch_site *site, union guard_insn guard)
{
	union guard_insn emulate = make_disabled_guard(site);

	lockdep_assert_held(&text_mutex);
	text_poke_queue(get_guard(site), &guard, sizeof(guard.disabled.jump), &emulate);
}

/* The last two bytes of a disabled guard never run. */
static void poke_guard_end(const struct jumpswitch_site *site, union guard_insn guard)
{
	arch_jumpswitch_write_text(get_guard(site)->disabled.nop, guard.disabled.nop,
				   sizeof(guard.disabled.nop));
}

void arch_jumpswitch_disable_inline(struct jumpswitch_site *site)
{
	site->is_inline_enabled = false;
	queue_guard(site, make_disabled_guard(site));
}

void arch_jumpswitch_finish_disable_inline(const struct jumpswitch_site *site)
{
	poke_guard_end(site, make_disabled_guard(site));
}

/*
 * The guard is disabled and no task is behind it, so plain writes suffice. Every
 * CPU is serialised by the first step of the batch that enables the guard.
 */
void arch_jumpswitch_set_inline_target(struct jumpswitch_site *site, unsigned long target)
{
	struct branch_insn call;

	site->inline_target = target;
	site->is_inline_enabled = target;
	site->prologue_size = target ? depth_prologue_size(target) : 0;
	call = make_inline_call(site);
	arch_jumpswitch_write_text((void *)get_inline_call_addr(site), &call, sizeof(call));
	if (target) {
		poke_guard_end(site, make_enabled_guard(site));
		queue_guard(site, make_enabled_guard(site));
	}
}

/*
 * Only displacements change. So this is correct in any state of the guard, and
 * even if a debugger later restores an opcode that it replaced by a breakpoint.
 */
void arch_jumpswitch_revert(struct jumpswitch_site *site, unsigned long fallback)
{
	struct branch_insn call;

	if (site->head) {
		site->inline_target = 0;
		call = make_inline_call(site);
		text_poke_queue((void *)get_inline_call_addr(site), &call, sizeof(call), NULL);
	}
	arch_jumpswitch_set_slow(site, fallback);
}
