// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that violates one of the model's assumptions, as another QEMU might. Its option
 * is rip=on, lock=on or wait=on. Load it after the model.
 */
#include "guest.h"
#include "qemu.h"

typeof(*bql_mutex_lock_func) qemu_mutex_lock_impl;
typeof(*qemu_cond_wait_func) qemu_cond_wait_impl;

static uint64_t *rip;

static void corrupt_rip(unsigned int, void *)
{
	*rip ^= 1;
}

static void on_translation(struct qemu_plugin_tb *tb)
{
	if (qemu_plugin_tb_vaddr(tb) >> 16 == 0xf)
		qemu_plugin_register_vcpu_tb_exec_cb(tb, corrupt_rip, QEMU_PLUGIN_CB_R_REGS, NULL);
}

static void on_vcpu_init(unsigned int)
{
	rip = (uint64_t *)guest_locate_register(0, GUEST_RIP);
}

int qemu_plugin_install(qemu_plugin_id_t id, const struct qemu_info *, int, char **argv)
{
	if (!strcmp(argv[0], "lock=on"))
		bql_mutex_lock_func = qemu_mutex_lock_impl;
	else if (!strcmp(argv[0], "wait=on"))
		qemu_cond_wait_func = qemu_cond_wait_impl;
	else
		qemu_register_callbacks(id, (struct qemu_callbacks){
			.init_vcpu = on_vcpu_init,
			.translate_block = on_translation,
		});
	return 0;
}
