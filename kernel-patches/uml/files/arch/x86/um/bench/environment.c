// SPDX-License-Identifier: GPL-2.0-only
/* What the JumpSwitch sources use from the files that UML does not compile. */
#include <asm/nops.h>
#include <asm/nospec-branch.h>

#include "bench.h"

#define NOP(size)	((const unsigned char []){ BYTES_NOP##size })

const unsigned char * const x86_nops[ASM_NOP_MAX + 1] = {
	NULL, NOP(1), NOP(2), NOP(3), NOP(4), NOP(5), NOP(6), NOP(7), NOP(8)
};

enum jumpswitch_mode jumpswitch_mode = JUMPSWITCH_MODE_TREE;
struct jumpswitch_flag jumpswitch_mask = { .value = true };
struct jumpswitch_totals jumpswitch_totals;
bool jumpswitch_returns = true;

/* The arena is written without text_poke(). */
bool jumpswitch_early = true;

size_t jumpswitch_get_arena_limit(void)
{
	return JUMPSWITCH_ARENA_SIZE;
}

bool jumpswitch_is_fault_injected(enum jumpswitch_fault fault)
{
	return false;
}

/* Every site has a profile from the start. */
struct jumpswitch_profile *jumpswitch_get_or_create_profile(struct jumpswitch_site *site)
{
	return site->profile;
}

unsigned long arch_jumpswitch_fallback(unsigned int reg, bool is_call)
{
	if (reg == JUMPSWITCH_REG_RETURN)
		return (unsigned long)bench_safe_ret;

	return (unsigned long)__x86_indirect_thunk_array[reg];
}
