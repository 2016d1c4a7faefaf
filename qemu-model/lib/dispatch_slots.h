/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The dispatch slots of an instruction: its uops, after micro-fusion and macro-fusion. The
 * counts are those of Skylake, and serve for every CPU profile.
 */
#ifndef MODEL_DISPATCH_SLOTS_H
#define MODEL_DISPATCH_SLOTS_H

#include "x86.h"

unsigned int count_dispatch_slots(const struct x86_insn *decoded);

/* Return whether, of Intel's legacy decoders, only the first can decode @decoded. */
bool needs_complex_decoder(const struct x86_insn *decoded);

/* Return whether a conditional branch that follows @decoded needs no slot of its own. */
bool can_fuse_with_branch(const struct x86_insn *decoded);

/*
 * The stack engine accumulates the changes that pushes, pops, calls and returns make to RSP.
 * Return whether @decoded uses RSP in another way, which takes a uop to apply that offset.
 */
bool needs_stack_offset(const struct x86_insn *decoded);

#endif
