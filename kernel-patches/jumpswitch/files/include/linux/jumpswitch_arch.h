/* SPDX-License-Identifier: GPL-2.0-only */
/* The interface between the policy in kernel/jumpswitch/ and the architecture's machine code. */
#ifndef _LINUX_JUMPSWITCH_ARCH_H
#define _LINUX_JUMPSWITCH_ARCH_H

#include <linux/jumpswitch.h>
#include <linux/percpu.h>

struct jumpswitch_profile;
struct mm_struct;
struct page;

enum jumpswitch_form {
	JUMPSWITCH_FORM_INLINE,		/* From the compiler plugin. */
	JUMPSWITCH_FORM_CALL,		/* A plain call that objtool found. */
	JUMPSWITCH_FORM_TAIL,		/* A tail jump that objtool found. */
	JUMPSWITCH_FORM_RETURN,		/* A jump to the return thunk that objtool found. */
};

/**
 * struct jumpswitch_site - an indirect branch, and what it is patched to do
 * @addr:	its slow branch, which every form has
 * @head:	its inline compare and call, or 0 if it has none
 * @slow:	where that goes: the fallback, the learner or a stub
 * @inline_target: the target of the inline call, or 0 if that is the fallback
 * @profile:	what has been learned, or NULL if the site has not run
 * @stub_size:	the size of the stub at @slow, or 0
 * @head_size:	the size of the code at @head
 * @prologue_size: how far before @inline_target the inline call enters it
 * @reg:	the register that holds the target
 * @form:	an enum jumpswitch_form
 * @arg_mask:	the arguments that are cleared if a compare is mispredicted
 * @is_inline_enabled: the inline compare runs, and is not skipped
 */
struct jumpswitch_site {
	unsigned long addr;
	unsigned long head;
	unsigned long slow;
	unsigned long inline_target;
	struct jumpswitch_profile *profile;
	u16 stub_size;
	u8 head_size;
	u8 prologue_size;
	u8 reg;
	u8 form;
	u8 arg_mask;
	bool is_inline_enabled;
};

static inline bool jumpswitch_is_call(const struct jumpswitch_site *site)
{
	return site->form == JUMPSWITCH_FORM_INLINE || site->form == JUMPSWITCH_FORM_CALL;
}

static inline bool jumpswitch_is_return(const struct jumpswitch_site *site)
{
	return IS_ENABLED(CONFIG_JUMPSWITCH_RETURNS) && site->form == JUMPSWITCH_FORM_RETURN;
}

#define JUMPSWITCH_MAX_CASES	64

/* "If the register holds @key, go to @target." */
struct jumpswitch_case {
	unsigned long key;
	unsigned long target;
	u64 weight;
};

enum jumpswitch_record {
	JUMPSWITCH_RECORD_NONE,
	JUMPSWITCH_RECORD_MISSES,
	JUMPSWITCH_RECORD_ALL,
};

/**
 * struct jumpswitch_stub - a description of generated code
 * @reg:	the register to compare
 * @arg_mask:	the arguments that are cleared if a compare is mispredicted
 * @is_called:	it is entered by a call, and not by a tail jump
 * @cases:	the first @nr_ordered are tried in turn; the others, sorted by key, form a tree
 * @nr_cases:	how many there are in all
 * @nr_ordered:	see @cases
 * @counter:	if set, counts each branch that gets past the ordered cases
 * @record:	which branches the learner is told of
 * @miss:	where a branch goes if no case matches
 *
 * A stub clobbers the flags, and on the way to a target a scratch register that
 * no function expects to be set. It leaves by a jump, so it has no frame to
 * unwind, and no task sleeps with a return address in it.
 *
 * If @reg is JUMPSWITCH_REG_RETURN, it compares the return address, and pops that
 * on the way to a target. It then clobbers only the flags, and any @arg_mask
 * stands for all registers that a caller reads after a return.
 */
struct jumpswitch_stub {
	unsigned int reg;
	unsigned int arg_mask;
	bool is_called;
	const struct jumpswitch_case *cases;
	unsigned int nr_cases;
	unsigned int nr_ordered;
	u32 __percpu *counter;
	enum jumpswitch_record record;
	unsigned long miss;
};

/* Code is written to @buf, to run at @ip. Both return its size, which does not depend on @ip. */
size_t arch_jumpswitch_emit_stub(u8 *buf, unsigned long ip, const struct jumpswitch_stub *stub);
size_t arch_jumpswitch_emit_slot(u8 *buf, unsigned long ip, const void *target);

/* Why JumpSwitches cannot be safe on this machine, or NULL. */
const char *arch_jumpswitch_get_unsupported_reason(void);
/* Why they are off unless jumpswitch= is given, or NULL. */
const char *arch_jumpswitch_get_default_off_reason(void);
/* Why returns cannot be promoted, or NULL. */
const char *arch_jumpswitch_get_returns_off_reason(void);
/* Whether the kernel's indirect branches are retpolines. */
bool arch_jumpswitch_has_retpolines(void);
/* Whether an indirect call to this function would pass the CPU's own checks. */
bool arch_jumpswitch_may_promote(unsigned long function);
/* The protected indirect branch or return that was selected at boot, to call or to jump to. */
unsigned long arch_jumpswitch_fallback(unsigned int reg, bool is_call);
/* The same for a call, but the learner is told first. */
unsigned long arch_jumpswitch_learner(unsigned int reg);

/* Fill in @site from the code at @addr, unless that cannot be a JumpSwitch. */
bool arch_jumpswitch_decode_inline(struct jumpswitch_site *site, unsigned long addr);
bool arch_jumpswitch_decode_retpoline(struct jumpswitch_site *site, unsigned long addr);
bool arch_jumpswitch_decode_return(struct jumpswitch_site *site, unsigned long addr);

/* For text that is still writable, and that no other CPU runs. */
void arch_jumpswitch_arm(struct jumpswitch_site *site, unsigned long slow);
void arch_jumpswitch_remove_mask(struct jumpswitch_site *site);
/* Likewise. These inline sites become plain calls for good. Needs jumpswitch_mutex. */
void arch_jumpswitch_disarm(struct module *mod, const struct jumpswitch_site *sites,
			    unsigned int nr);

/*
 * For live text. Changes need text_mutex, and take effect by text_poke_finish().
 * After that, and before the mutex is dropped, a disable must be finished.
 */
bool arch_jumpswitch_verify(const struct jumpswitch_site *site);
void arch_jumpswitch_disable_inline(struct jumpswitch_site *site);
void arch_jumpswitch_finish_disable_inline(const struct jumpswitch_site *site);
void arch_jumpswitch_set_slow(struct jumpswitch_site *site, unsigned long slow);
void arch_jumpswitch_set_inline_target(struct jumpswitch_site *site, unsigned long target);
/* Send every branch of @site to its retpoline, whatever its bytes are now. */
void arch_jumpswitch_revert(struct jumpswitch_site *site, unsigned long fallback);
/* For live text that no CPU executes. Needs text_mutex, and takes effect at once. */
void arch_jumpswitch_write_text(void *addr, const void *code, size_t size);

/* Select jumpswitch_instance_addr. Return why instances cannot be used, or NULL. */
const char *arch_jumpswitch_init_instances(void);
int arch_jumpswitch_map(struct mm_struct *mm, struct jumpswitch_page_tables *tables,
			struct page *page);
void arch_jumpswitch_unmap(struct mm_struct *mm);
void arch_jumpswitch_free_tables(struct jumpswitch_page_tables *tables);

/* Called by the architecture's thunks. */
extern bool jumpswitch_learning;
void jumpswitch_record(unsigned long target, unsigned long return_addr);

#endif /* _LINUX_JUMPSWITCH_ARCH_H */
