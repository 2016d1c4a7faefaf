/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Call-depth tracking (retbleed=stuff) wants each call accounted for once. A
 * direct call enters its callee through the padding that does so. Every other
 * call from a site goes to code of ours, which does it itself and then jumps.
 */
#ifndef _X86_JUMPSWITCH_DEPTH_H
#define _X86_JUMPSWITCH_DEPTH_H

#include <linux/string.h>

#include <asm/alternative.h>
#include <asm/cpufeature.h>
#include <asm/current.h>
#include <asm/jumpswitch.h>
#include <asm/nospec-branch.h>

#ifdef CONFIG_CALL_THUNKS

static inline retpoline_thunk_t *get_retpolines(bool is_call)
{
	if (!cpu_feature_enabled(X86_FEATURE_CALL_DEPTH))
		return __x86_indirect_thunk_array;

	return is_call ? __x86_indirect_call_thunk_array : __x86_indirect_jump_thunk_array;
}

/* How far before @function a direct call enters it. Needs text_mutex. */
static inline unsigned int depth_prologue_size(unsigned long function)
{
	return function - (unsigned long)callthunks_translate_call_dest((void *)function);
}

/*
 * INCREMENT_CALL_DEPTH, with an absolute address. Linux's own template is
 * relative to %rip, and from the instance page that does not reach.
 */
static inline size_t depth_emit_accounting(u8 *buf)
{
	struct {
		u8 gs, rex, opcode, modrm, sib;
		s32 offset;
		u8 shift;
	} __packed sarq = {
		0x65, 0x48, 0xc1, 0x3c, 0x25,
		(__force unsigned long)&JUMPSWITCH_CALL_DEPTH, RET_DEPTH_SHIFT
	};

	if (!cpu_feature_enabled(X86_FEATURE_CALL_DEPTH))
		return 0;

	memcpy(buf, &sarq, sizeof(sarq));
	return sizeof(sarq);
}

#else /* !CONFIG_CALL_THUNKS */

static inline retpoline_thunk_t *get_retpolines(bool is_call)
{
	return __x86_indirect_thunk_array;
}

static inline unsigned int depth_prologue_size(unsigned long function)
{
	return 0;
}

static inline size_t depth_emit_accounting(u8 *buf)
{
	return 0;
}

#endif /* CONFIG_CALL_THUNKS */

#endif /* _X86_JUMPSWITCH_DEPTH_H */
