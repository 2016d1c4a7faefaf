/* SPDX-License-Identifier: GPL-2.0-only */
/* Check the QEMU internals whose change would give wrong counts and no error. Each check exits. */
#ifndef PLUGIN_ASSUMPTIONS_H
#define PLUGIN_ASSUMPTIONS_H

#include "qemu.h"

/* Check QEMU's configuration. Call it when vCPU @index is initialized. */
void assumptions_check_vcpu(unsigned int index);

/* Register the checks that run when @tb executes. Only firmware and marks have any. */
void assumptions_instrument_block(struct qemu_plugin_tb *tb, bool has_mark);

#endif
