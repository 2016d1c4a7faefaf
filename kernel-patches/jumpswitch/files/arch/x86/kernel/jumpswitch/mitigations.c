// SPDX-License-Identifier: GPL-2.0-only
/* How the mitigations that were selected at boot constrain JumpSwitches. */
#include <linux/init.h>
#include <linux/jumpswitch_arch.h>

#ifdef CONFIG_FINEIBT
#include <asm/cfi.h>
#endif
#include <asm/cmdline.h>
#include <asm/ibt.h>

#include "depth.h"

const char *arch_jumpswitch_get_unsupported_reason(void)
{
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return "a Xen PV guest cannot write the instance page's tables";

#ifdef CONFIG_FINEIBT
	if (cfi_mode == CFI_FINEIBT)
		return "FineIBT calls a function's preamble, which is not promoted";
#endif

	return NULL;
}

bool arch_jumpswitch_has_retpolines(void)
{
	return cpu_feature_enabled(X86_FEATURE_RETPOLINE) &&
	       !cpu_feature_enabled(X86_FEATURE_RETPOLINE_LFENCE);
}

const char * __init arch_jumpswitch_get_default_off_reason(void)
{
	char value[sizeof("on")];

	if (!arch_jumpswitch_has_retpolines())
		return "the kernel uses no retpolines";

	if (cmdline_find_option(boot_command_line, "spectre_v2", value, sizeof(value)) ==
	    strlen("on") && !strcmp(value, "on"))
		return "spectre_v2=on requests the full mitigation";

	return NULL;
}

/*
 * A promoted return leaves its call's entry on the CPU's return stack, and so
 * does safe RET. Every other kind of return is predicted from that stack.
 */
static bool has_safe_ret(void)
{
#ifdef CONFIG_JUMPSWITCH_RETURNS
	return cpu_feature_enabled(X86_FEATURE_RETHUNK) &&
	       !cpu_feature_enabled(X86_FEATURE_CALL_DEPTH) &&
	       (x86_return_thunk == srso_return_thunk ||
		x86_return_thunk == srso_alias_return_thunk);
#else
	return false;
#endif
}

const char *arch_jumpswitch_get_returns_off_reason(void)
{
	if (!IS_ENABLED(CONFIG_JUMPSWITCH_RETURNS))
		return "CONFIG_JUMPSWITCH_RETURNS is not set";

	return has_safe_ret() ? NULL : "the kernel does not use safe RET";
}

unsigned long arch_jumpswitch_fallback(unsigned int reg, bool is_call)
{
#ifdef CONFIG_JUMPSWITCH_RETURNS
	if (reg == JUMPSWITCH_REG_RETURN)
		return (unsigned long)x86_return_thunk;
#endif

	/* With retpolines, our thunk is only a jump to this one. */
	if (arch_jumpswitch_has_retpolines())
		return (unsigned long)get_retpolines(is_call)[reg];

	return (unsigned long)__jumpswitch_thunks[reg];
}

/* The learner sees a target before IBT does, and IBT does not check a direct call. */
bool arch_jumpswitch_may_promote(unsigned long function)
{
#if HAS_KERNEL_IBT
	return *(const u32 *)function == gen_endbr();
#else
	return true;
#endif
}
