// SPDX-License-Identifier: GPL-2.0-only
/* Adapt the callbacks whose signatures changed in version 7 of the plugin API (QEMU 11.1). */
#include "qemu.h"

int qemu_plugin_version = QEMU_PLUGIN_VERSION;

static struct qemu_callbacks callbacks;

#if QEMU_PLUGIN_VERSION >= 7
#define CALLBACK_PARAMETERS(...)	(__VA_ARGS__ __VA_OPT__(,) void *)
#define USER_DATA_PARAMETER		, void *user_data
#define USER_DATA_ARGUMENT		, NULL
#else
#define CALLBACK_PARAMETERS(...)	(qemu_plugin_id_t __VA_OPT__(,) __VA_ARGS__)
#define USER_DATA_PARAMETER
#define USER_DATA_ARGUMENT
#endif

static void forward_vcpu_init CALLBACK_PARAMETERS(unsigned int vcpu)
{
	callbacks.init_vcpu(vcpu);
}

static void forward_translation CALLBACK_PARAMETERS(struct qemu_plugin_tb *tb)
{
	callbacks.translate_block(tb);
}

static void forward_flush CALLBACK_PARAMETERS()
{
	callbacks.flush_code_cache();
}

#if QEMU_PLUGIN_VERSION >= 7
static void forward_exit(void *)
#else
static void forward_exit(qemu_plugin_id_t, void *)
#endif
{
	callbacks.exit();
}

void qemu_plugin_register_vcpu_init_cb(qemu_plugin_id_t id,
				       typeof(&forward_vcpu_init) cb USER_DATA_PARAMETER);
void qemu_plugin_register_vcpu_tb_trans_cb(qemu_plugin_id_t id,
					   typeof(&forward_translation) cb USER_DATA_PARAMETER);
void qemu_plugin_register_flush_cb(qemu_plugin_id_t id,
				   typeof(&forward_flush) cb USER_DATA_PARAMETER);
void qemu_plugin_register_atexit_cb(qemu_plugin_id_t id, typeof(&forward_exit) cb,
				    void *user_data);

void qemu_register_callbacks(qemu_plugin_id_t id, struct qemu_callbacks plugin_callbacks)
{
	callbacks = plugin_callbacks;
	if (callbacks.init_vcpu)
		qemu_plugin_register_vcpu_init_cb(id, forward_vcpu_init USER_DATA_ARGUMENT);
	if (callbacks.translate_block)
		qemu_plugin_register_vcpu_tb_trans_cb(id, forward_translation USER_DATA_ARGUMENT);
	if (callbacks.flush_code_cache)
		qemu_plugin_register_flush_cb(id, forward_flush USER_DATA_ARGUMENT);
	if (callbacks.exit)
		qemu_plugin_register_atexit_cb(id, forward_exit, NULL);
}
