// SPDX-License-Identifier: GPL-2.0-only
/* The jumpswitch= boot parameter, and /sys/module/jumpswitch/parameters. */
#include <linux/delay.h>
#include <linux/moduleparam.h>
#include <linux/sched/isolation.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "internal.h"

#define OUTLINE_SLOTS	7	/* One inline and six outline. */
#define MAX_EPOCH_MS	(3600 * MSEC_PER_SEC)

static const char *const mode_names[] = {
	[JUMPSWITCH_MODE_OFF]		= "off",
	[JUMPSWITCH_MODE_INLINE]	= "inline",
	[JUMPSWITCH_MODE_OUTLINE]	= "outline",
	[JUMPSWITCH_MODE_REGISTRATION]	= "registration",
	[JUMPSWITCH_MODE_SEARCH]	= "search",
	[JUMPSWITCH_MODE_TAILS]		= "tails",
	[JUMPSWITCH_MODE_TREE]		= "tree",
};

enum jumpswitch_mode jumpswitch_mode __ro_after_init;
static bool is_mode_explicit __ro_after_init;

/* An invalid @name turns JumpSwitches off. */
static int parse_mode(const char *name, const struct kernel_param *kp)
{
	int mode = match_string(mode_names, ARRAY_SIZE(mode_names), name);

	if (!strcmp(name, "on"))
		mode = JUMPSWITCH_MODE_TREE;

	jumpswitch_mode = max_t(int, mode, JUMPSWITCH_MODE_OFF);
	is_mode_explicit = true;
	return mode < 0 ? -EINVAL : 0;
}

/* core_param(), with a setter. Unlike one of __setup(), it can reject a value. */
static const struct kernel_param_ops boot_mode_ops = { .set = parse_mode };
__module_param_call("", jumpswitch, &boot_mode_ops, NULL, 0, -1, 0);

bool jumpswitch_returns __ro_after_init;
module_param_named(returns, jumpswitch_returns, bool, 0444);

#ifdef CONFIG_JUMPSWITCH_RETURNS
const char *jumpswitch_get_srso_state(void)
{
	if (!jumpswitch_returns)
		return "";

	return jumpswitch_mask.value ? "; JumpSwitches: returns promoted, registers masked" :
				       "; JumpSwitches: returns promoted, registers unmasked";
}
#endif

static void __init select_returns(void)
{
	const char *reason = arch_jumpswitch_get_returns_off_reason();

	if (!reason && !jumpswitch_is_tree_mode())
		reason = "the mode is not tree";

	if (jumpswitch_returns && reason) {
		jumpswitch_returns = false;
		pr_info("returns off: %s\n", reason);
	}
}

void __init jumpswitch_select_mode(void)
{
	const char *reason = arch_jumpswitch_get_unsupported_reason();

	if (!is_mode_explicit) {
		jumpswitch_mode = JUMPSWITCH_MODE_TREE;
		reason = reason ?: arch_jumpswitch_get_default_off_reason();
	}

	if (reason) {
		jumpswitch_mode = JUMPSWITCH_MODE_OFF;
		pr_info("mode off: %s\n", reason);
	} else {
		pr_info("mode %s\n", mode_names[jumpswitch_mode]);
	}
	select_returns();
}

static int flag_set(const char *val, const struct kernel_param *kp)
{
	struct jumpswitch_flag *flag = container_of(kp->arg, struct jumpswitch_flag, value);
	int err = param_set_bool(val, kp);

	flag->is_explicit |= !err;
	return err;
}

static const struct kernel_param_ops flag_ops = {
	.flags	= KERNEL_PARAM_OPS_FL_NOARG,
	.set	= flag_set,
	.get	= param_get_bool,
};

struct jumpswitch_flag jumpswitch_automatic __read_mostly;
struct jumpswitch_flag jumpswitch_instances __ro_after_init;
struct jumpswitch_flag jumpswitch_mask __ro_after_init;
module_param_cb(automatic, &flag_ops, &jumpswitch_automatic.value, 0644);
module_param_cb(instances, &flag_ops, &jumpswitch_instances.value, 0444);
module_param_cb(mask, &flag_ops, &jumpswitch_mask.value, 0444);

static void __init set_default(struct jumpswitch_flag *flag, bool value)
{
	if (!flag->is_explicit)
		flag->value = value;
}

static char spectre_v2_state[64] __ro_after_init;

const char *jumpswitch_get_spectre_v2_state(void)
{
	return spectre_v2_state;
}

void __init jumpswitch_select_defaults(void)
{
	/* Every patch interrupts every CPU, so it is left to the administrator to request one. */
	bool has_isolated_cpus = housekeeping_enabled(HK_TYPE_DOMAIN) ||
				 housekeeping_enabled(HK_TYPE_TICK);
	/* Otherwise system calls go through a switch, and seccomp has its action cache. */
	bool has_indirect_dispatch = IS_ENABLED(CONFIG_V4_18_STYLE);

	set_default(&jumpswitch_automatic, !has_isolated_cpus);
	set_default(&jumpswitch_mask, jumpswitch_is_tree_mode());
	set_default(&jumpswitch_instances,
		    !has_isolated_cpus && (has_indirect_dispatch || !jumpswitch_is_tree_mode()));
	if (jumpswitch_mode < JUMPSWITCH_MODE_REGISTRATION)
		jumpswitch_instances.value = false;
	if (jumpswitch_mode == JUMPSWITCH_MODE_OFF)
		return;

	if (has_isolated_cpus && !jumpswitch_automatic.is_explicit)
		pr_info("automatic learning disabled: CPUs are isolated\n");
	snprintf(spectre_v2_state, sizeof(spectre_v2_state), "; JumpSwitches: %s, arguments %s",
		 mode_names[jumpswitch_mode], jumpswitch_mask.value ? "masked" : "unmasked");
}

static int mode_set(const char *val, const struct kernel_param *kp)
{
	return -EPERM;
}

static int mode_get(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "%s\n", mode_names[jumpswitch_mode]);
}
module_param_call(mode, mode_set, mode_get, NULL, 0444);

/* Every other interval is a number of epochs. */
unsigned int jumpswitch_epoch_ms = MSEC_PER_SEC;

static int epoch_set(const char *val, const struct kernel_param *kp)
{
	int err = param_set_uint_minmax(val, kp, 1, MAX_EPOCH_MS);

	if (!err)
		jumpswitch_reschedule();
	return err;
}
module_param_call(epoch_ms, epoch_set, param_get_uint, &jumpswitch_epoch_ms, 0644);

/* Applies to a site when it next changes. 0 stands for the mode's own number. */
static unsigned int slots;

struct jumpswitch_policy jumpswitch_get_policy(void)
{
	struct jumpswitch_policy policy = {
		.slots	= READ_ONCE(slots),
		.tree	= jumpswitch_is_tree_mode(),
	};

	if (jumpswitch_mode < JUMPSWITCH_MODE_OUTLINE)
		policy.slots = 1;
	else if (!policy.slots)
		policy.slots = policy.tree ? JUMPSWITCH_MAX_SLOTS : OUTLINE_SLOTS;
	return policy;
}

static int slots_set(const char *val, const struct kernel_param *kp)
{
	return param_set_uint_minmax(val, kp, 0, JUMPSWITCH_MAX_SLOTS);
}

static int slots_get(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "%u\n", jumpswitch_get_policy().slots);
}
module_param_call(slots, slots_set, slots_get, &slots, 0644);

/* The period of the check for unused targets in tree mode, or 0 for none. */
unsigned int jumpswitch_expiry_epochs = 600;

static int expiry_set(const char *val, const struct kernel_param *kp)
{
	unsigned int epochs;

	/* The check itself takes an epoch. */
	if (kstrtouint(val, 0, &epochs) || epochs == 1)
		return -EINVAL;

	WRITE_ONCE(jumpswitch_expiry_epochs, epochs);
	return 0;
}
module_param_call(expiry_epochs, expiry_set, param_get_uint, &jumpswitch_expiry_epochs, 0644);

static int relearn_set(const char *val, const struct kernel_param *kp)
{
	bool now;
	int err = kstrtobool(val, &now);

	if (!err && now)
		jumpswitch_relearn();
	return err;
}
module_param_call(relearn, relearn_set, NULL, NULL, 0200);

static unsigned int fault_mask;
static unsigned int arena_limit = JUMPSWITCH_ARENA_SIZE;
#ifdef CONFIG_JUMPSWITCH_SELFTEST
module_param_named_unsafe(sabotage, fault_mask, uint, 0600);
module_param_unsafe(arena_limit, uint, 0600);
#endif

size_t jumpswitch_get_arena_limit(void)
{
	return READ_ONCE(arena_limit);
}

bool jumpswitch_is_fault_injected(enum jumpswitch_fault fault)
{
	return IS_ENABLED(CONFIG_JUMPSWITCH_SELFTEST) && (READ_ONCE(fault_mask) & fault);
}

/* Widen a race window. */
void jumpswitch_inject_delay(enum jumpswitch_fault fault)
{
	if (jumpswitch_is_fault_injected(fault))
		mdelay(20);
}
