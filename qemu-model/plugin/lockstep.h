/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PLUGIN_LOCKSTEP_H
#define PLUGIN_LOCKSTEP_H

/* Allow QEMU's main loop to run only while the vCPU thread sleeps. Call it from the main loop. */
void lockstep_install_hooks(void);

/* Return the name of a hook that QEMU has not called from the expected thread, or NULL. */
const char *lockstep_find_uncalled_hook(void);

#endif
