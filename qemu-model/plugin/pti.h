/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PLUGIN_PTI_H
#define PLUGIN_PTI_H

#include <stdint.h>

/* Called for each CR3 write except PTI switches. @state is the address of the vCPU's RAX. */
typedef void cr3_callback_fn(const uint64_t *state, uint64_t old_cr3, uint64_t new_cr3);

/* Preserve QEMU's TLB across PTI's page table switches. Call it before any vCPU runs. */
void pti_install_hook(cr3_callback_fn *callback);

/* Return whether the hook has seen a CR3 write other than a PTI switch. */
bool pti_has_hook_run(void);

#endif
