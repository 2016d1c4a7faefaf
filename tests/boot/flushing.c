// SPDX-License-Identifier: GPL-2.0-only
/* A QEMU plugin that flushes the TLB after every change of CR3, as QEMU does without the model. */
#include "guest.h"
#include "qemu.h"

static struct {
	const uint64_t *current;
	uint64_t previous;
} cr3[2];

static void on_block(unsigned int reported_vcpu, void *)
{
	unsigned int vcpu = guest_get_vcpu_index(reported_vcpu);

	if (cr3[vcpu].previous != *cr3[vcpu].current)
		tlb_flush(current_cpu);
	cr3[vcpu].previous = *cr3[vcpu].current;
}

static void on_translation(struct qemu_plugin_tb *tb)
{
	qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, QEMU_PLUGIN_CB_R_REGS, NULL);
}

static void on_vcpu_init(unsigned int vcpu)
{
	cr3[vcpu].current = guest_locate_register(vcpu, GUEST_CR3);
}

int qemu_plugin_install(qemu_plugin_id_t id, const struct qemu_info *, int, char **)
{
	qemu_register_callbacks(id, (struct qemu_callbacks){
		.init_vcpu = on_vcpu_init,
		.translate_block = on_translation,
	});
	return 0;
}
