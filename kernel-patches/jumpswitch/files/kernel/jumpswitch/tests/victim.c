// SPDX-License-Identifier: GPL-2.0-only
/* Text that the torture's sites learn, and that then dies: by unloading, or by failing to load. */
#include <linux/delay.h>
#include <linux/module.h>

#include "torture.h"

#define INIT_CALLS	20

static bool fail;
module_param(fail, bool, 0);

static bool victim_callee(const void *expected_fn)
{
	return jumpswitch_torture_echo(ULONG_MAX) == ULONG_MAX && expected_fn == victim_callee;
}

static bool __init victim_init_callee(const void *expected_fn)
{
	return expected_fn == victim_init_callee;
}

static int __init victim_init(void)
{
	unsigned int i;

	jumpswitch_torture_set_callback(victim_callee);
	for (i = 0; i < INIT_CALLS; i++) {
		jumpswitch_torture_call(victim_init_callee);
		msleep(20);
	}
	if (!fail)
		return 0;

	jumpswitch_torture_set_callback(NULL);
	return -EIO;
}
module_init(victim_init);

static void __exit victim_exit(void)
{
	jumpswitch_torture_set_callback(NULL);
}
module_exit(victim_exit);

MODULE_DESCRIPTION("Short-lived callees for the JumpSwitch torture test");
MODULE_LICENSE("GPL");
