// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which addresses a direct branch may lead to, and for how long.
 *
 * A mispredicted compare runs its target speculatively, so a target must be
 * the entry of a function, or for a return an address that the site has returned
 * to. It must be demoted before its memory is reused.
 */
#include <linux/kallsyms.h>
#include <linux/module.h>

#include "internal.h"

/* Excludes a module's init text, which is freed without a sweep. */
static bool is_live_module_text(unsigned long addr)
{
	bool live = false;
#ifdef CONFIG_MODULES
	struct module *mod;

	preempt_disable();
	mod = __module_text_address(addr);
	live = mod && module_is_live(mod) && within_module_core(addr, mod);
	preempt_enable();
#endif
	return live;
}

/*
 * Whoever frees text makes this false, then sweeps under jumpswitch_mutex. So
 * text that is live stays in place for as long as the caller holds the mutex. A
 * JIT image must be pinned for that.
 */
bool jumpswitch_target_is_live(unsigned long addr)
{
	lockdep_assert_held(&jumpswitch_mutex);

	return is_kernel_text(addr) || jumpswitch_jit_is_live(addr) || is_live_module_text(addr);
}

static bool is_function_entry(unsigned long addr)
{
	unsigned long size, offset;

	return (is_kernel_text(addr) || is_live_module_text(addr)) &&
	       kallsyms_lookup_size_offset(addr, &size, &offset) && !offset;
}

/* Whether a chain may jump to @addr, which jumpswitch_chain_register() has pinned. */
bool jumpswitch_target_is_valid(unsigned long addr)
{
	return (jumpswitch_jit_is_live(addr) || is_function_entry(addr)) &&
	       arch_jumpswitch_may_promote(addr);
}

/* Decide on a sample from a site, which all processes share. */
enum jumpswitch_verdict jumpswitch_check_sample(unsigned long target)
{
	enum jumpswitch_verdict verdict = JUMPSWITCH_ACCEPT;

	/* The initcalls that a site made do not predict its later targets. */
	if (is_kernel_inittext(target))
		return JUMPSWITCH_DISCARD;

	if (!is_function_entry(target))
		verdict = jumpswitch_jit_check_sample(target);
	if (verdict == JUMPSWITCH_ACCEPT && !arch_jumpswitch_may_promote(target))
		return JUMPSWITCH_REJECT;
	return verdict;
}

/*
 * Decide on a sample from a return. An address at the start of a symbol follows
 * no call: it is the trampoline of a kretprobe or of the function graph tracer.
 */
enum jumpswitch_verdict jumpswitch_check_return_sample(unsigned long target)
{
	if (is_kernel_inittext(target))
		return JUMPSWITCH_DISCARD;

	if (!is_kernel_text(target) && !is_live_module_text(target))
		return JUMPSWITCH_REJECT;

	return is_function_entry(target) ? JUMPSWITCH_REJECT : JUMPSWITCH_ACCEPT;
}

/* objtool lists a computed goto, such as the BPF interpreter's, like a tail jump. */
bool jumpswitch_is_computed_goto(const struct jumpswitch_site *site, unsigned long target)
{
	unsigned long size, offset;

	return site->form == JUMPSWITCH_FORM_TAIL &&
	       kallsyms_lookup_size_offset(site->addr, &size, &offset) &&
	       target > site->addr - offset && target < site->addr - offset + size;
}
