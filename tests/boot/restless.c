// SPDX-License-Identifier: GPL-2.0-only
/* A QEMU plugin that wakes the main loop at arbitrary times, which a busy host does rarely. */
#include <pthread.h>
#include <unistd.h>

#include "qemu.h"

void qemu_notify_event(void);

static void *wake_main_loop(void *unused)
{
	for (;;) {
		qemu_notify_event();
		usleep(100);
	}
	return unused;
}

static void on_vcpu_init(unsigned int vcpu)
{
	pthread_t thread;

	if (!vcpu)
		pthread_create(&thread, NULL, wake_main_loop, NULL);
}

int qemu_plugin_install(qemu_plugin_id_t id, const struct qemu_info *, int, char **)
{
	qemu_register_callbacks(id, (struct qemu_callbacks){ .init_vcpu = on_vcpu_init });
	return 0;
}
