// SPDX-License-Identifier: GPL-2.0-only
/* A live patch of the torture's most frequently returning function. */
#include <linux/livepatch.h>
#include <linux/module.h>

static bool has_run;
module_param(has_run, bool, 0444);

static unsigned long livepatch_echo(unsigned long value)
{
	WRITE_ONCE(has_run, true);
	return value;
}

static struct klp_func functions[] = {
	{ .old_name = "jumpswitch_torture_echo", .new_func = livepatch_echo },
	{}
};

static struct klp_object objects[] = {
	{ .name = "jumpswitch_torture", .funcs = functions },
	{}
};

static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objects };

static int __init livepatch_init(void)
{
	return klp_enable_patch(&patch);
}
module_init(livepatch_init);

static void __exit livepatch_exit(void)
{
}
module_exit(livepatch_exit);

MODULE_DESCRIPTION("A live patch for the JumpSwitch torture test");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
