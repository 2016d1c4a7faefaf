// SPDX-License-Identifier: GPL-2.0-only
/*
 * With retpoline.fill_rsb, fill the return stack buffer at each context switch
 * even under spectre_v2=off, so that only the retpolines are gone.
 */
#include <linux/kstrtox.h>
#include <linux/moduleparam.h>
#include <linux/sysfs.h>

#include <asm/cpufeature.h>

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "retpoline."

/* The parameter is read-only, so this runs only at boot, before the alternatives are applied. */
static int set_fill_rsb(const char *value, const struct kernel_param *kp)
{
	bool is_enabled;

	if (kstrtobool(value, &is_enabled))
		return -EINVAL;
	if (is_enabled)
		setup_force_cpu_cap(X86_FEATURE_RSB_CTXSW);
	return 0;
}

static int get_fill_rsb(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "%c\n", boot_cpu_has(X86_FEATURE_RSB_CTXSW) ? 'Y' : 'N');
}
module_param_call(fill_rsb, set_fill_rsb, get_fill_rsb, NULL, 0444);
