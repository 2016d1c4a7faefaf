// SPDX-License-Identifier: GPL-2.0-only
/* Repatch the hot sites for one of the modes. */
#include <asm/nops.h>

#include "bench.h"
#include "insn.h"

#define REX_B_PREFIX		0x41
#define INDIRECT_OPCODE		0xff
#define CALL_REG_MODRM		0xd0
#define JMP_REG_MODRM		0xe0

enum return_form { RETURN_PLAIN, RETURN_SAFE, RETURN_PROMOTED };

/**
 * struct bench_mode - a form of the indirect branches and returns
 * @name:	its name in the results
 * @patch_branch: if set, rewrites a site's branch to its retpoline
 * @is_promoted: sites branch to their learned targets, and chains use their slots
 * @is_inline:	the plugin's sites keep their compares. Otherwise they become plain calls
 * @is_masked:	a mispredicted compare clears the arguments, or a return's registers
 * @returns:	the form of the returns
 */
struct bench_mode {
	const char *name;
	void (*patch_branch)(const struct jumpswitch_site *site, unsigned long start);
	bool is_promoted;
	bool is_inline;
	bool is_masked;
	enum return_form returns;
};

/* Write what patch_retpoline() does for spectre_v2=off. @start includes any prefix. */
static void write_indirect_branch(const struct jumpswitch_site *site, unsigned long start)
{
	u8 *code = (u8 *)start, *end = (u8 *)site->addr + JUMPSWITCH_BRANCH_SIZE;

	if (site->reg >= 8)
		*code++ = REX_B_PREFIX;
	*code++ = INDIRECT_OPCODE;
	*code++ = (jumpswitch_is_call(site) ? CALL_REG_MODRM : JMP_REG_MODRM) | (site->reg & 7);
	memcpy(code, x86_nops[end - code], end - code);
}

#define INLINE		.is_promoted = true, .is_inline = true
#define INLINE_MASKED	INLINE, .is_masked = true

static const struct bench_mode modes[] = {
	{ "retpoline" },
	{ "indirect",		.patch_branch = write_indirect_branch },
	{ "inline",		INLINE },
	{ "inline-masked",	INLINE_MASKED },
	{ "stub",		.is_promoted = true },
	{ "stub-masked",	.is_promoted = true, .is_masked = true },
	{ "safe-ret",		.returns = RETURN_SAFE },
	{ "safe-ret-calls",	INLINE_MASKED, .returns = RETURN_SAFE },
	{ "safe-ret-jumpswitch", INLINE_MASKED, .returns = RETURN_PROMOTED },
	{ "safe-ret-unmasked",	INLINE, .returns = RETURN_PROMOTED },
};

const char *bench_get_mode_name(unsigned int index)
{
	return index < ARRAY_SIZE(modes) ? modes[index].name : NULL;
}

static void promote_site(struct jumpswitch_site *site, bool is_masked)
{
	unsigned long inline_target;

	if (!is_masked)
		arch_jumpswitch_remove_mask(site);
	arch_jumpswitch_arm(site, jumpswitch_build_slow(site->profile));

	inline_target = jumpswitch_select_inline_target(site->profile);
	if (inline_target)
		arch_jumpswitch_set_inline_target(site, inline_target);

	if (site->profile->missing_stub_size || !arch_jumpswitch_verify(site))
		panic("cannot promote the site at %#lx", site->addr);
}

/* Init text is never freed, since the initcall does not return. */
static void __ref patch_branch_site(struct bench_site *s, const struct bench_mode *mode)
{
	unsigned long start = s->addr;

	if (s->is_inline && !mode->is_inline) {
		/* This leaves NOPs, and a call to the retpoline with a one-byte prefix. */
		arch_jumpswitch_disarm(NULL, &s->site, 1);
		start += s->size - JUMPSWITCH_BRANCH_SIZE - 1;
		if (!mode->is_promoted && !mode->patch_branch)
			return;

		arch_jumpswitch_decode_retpoline(&s->site, start);
		s->site.profile = &s->profile;
	}

	if (mode->patch_branch)
		mode->patch_branch(&s->site, start);
	if (mode->is_promoted)
		promote_site(&s->site, mode->is_masked);
}

static void patch_return_site(struct bench_site *s, const struct bench_mode *mode)
{
	if (mode->returns != RETURN_PLAIN)
		bench_protect_return(s);

	/* The others ran too rarely to be promoted, and are not part of every pass. */
	if (mode->returns == RETURN_PROMOTED && s->profile.history.nr_promoted)
		promote_site(&s->site, mode->is_masked);
}

static void apply_mode(const struct bench_mode *mode)
{
	struct bench_site *s;

	/* The branches of this function are not part of the path. */
	jumpswitch_learning = false;
	bench_restore_hot_sites();
	bench_for_each_hot_site(s) {
		if (s->is_return)
			patch_return_site(s, mode);
		else
			patch_branch_site(s, mode);
	}
	bench_set_slots_enabled(mode->is_promoted);
	jumpswitch_learning = true;
}

void bench_select_mode(unsigned int index)
{
	apply_mode(&modes[index]);
}

void bench_promote_branches(void)
{
	apply_mode(&(struct bench_mode){ INLINE_MASKED });
}
