/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interface between JumpSwitches and the rest of the kernel. Indirect calls
 * themselves need nothing from this file.
 */
#ifndef _LINUX_JUMPSWITCH_H
#define _LINUX_JUMPSWITCH_H

#include <linux/types.h>

struct module;
struct work_struct;
struct workqueue_struct;

#ifdef CONFIG_JUMPSWITCH

#include <asm/jumpswitch.h>

/*
 * The indirect branches of such a function keep their retpolines. It is for code
 * that runs on a CPU that is not online, which text_poke_bp() cannot serialise,
 * or without per-CPU data, which the learner reads. The function must also be noinline.
 * Neither the plugin nor objtool's list yields sites in this section.
 */
#define __nojumpswitch	__section(".kprobes.text")

/* What to append to the spectre_v2 file in sysfs. */
const char *jumpswitch_get_spectre_v2_state(void);

/* Text that must not be probed, and text that no symbol covers. */
bool jumpswitch_text_reserved(void *start, void *end);

static inline bool jumpswitch_is_instance_text(unsigned long addr)
{
	return addr - jumpswitch_instance_addr < JUMPSWITCH_INSTANCE_SIZE;
}

/* The thunks and the arena. */
static inline bool jumpswitch_is_own_text(const void *addr)
{
	return addr >= (void *)__jumpswitch_text_start && addr < (void *)__jumpswitch_text_end;
}

/* Notifications for module and BPF JIT text allocation and release. */
void jumpswitch_module_add(struct module *mod, const void *elf_header, const void *sections);
void jumpswitch_module_remove(struct module *mod);
void jumpswitch_jit_add(const void *entry, struct work_struct *free_work, bool is_classic);
bool jumpswitch_jit_retire(const void *entry, struct workqueue_struct *wq,
			   struct work_struct *free_work);

#else /* !CONFIG_JUMPSWITCH */

#define __nojumpswitch

static inline const char *jumpswitch_get_spectre_v2_state(void)
{
	return "";
}

static inline bool jumpswitch_text_reserved(void *start, void *end)
{
	return false;
}

static inline bool jumpswitch_is_instance_text(unsigned long addr)
{
	return false;
}

static inline bool jumpswitch_is_own_text(const void *addr)
{
	return false;
}

static inline void jumpswitch_module_add(struct module *mod, const void *elf_header,
					 const void *sections) { }
static inline void jumpswitch_module_remove(struct module *mod) { }
static inline void jumpswitch_jit_add(const void *entry, struct work_struct *free_work,
				      bool is_classic) { }

static inline bool jumpswitch_jit_retire(const void *entry, struct workqueue_struct *wq,
					 struct work_struct *free_work)
{
	return false;
}

#endif /* CONFIG_JUMPSWITCH */

#ifdef CONFIG_JUMPSWITCH_RETURNS

/* What to append to the spec_rstack_overflow file in sysfs. */
const char *jumpswitch_get_srso_state(void);

/* The address whose unwind information describes the stack at @ip. */
unsigned long jumpswitch_get_unwind_ip(unsigned long ip);

#else /* !CONFIG_JUMPSWITCH_RETURNS */

static inline const char *jumpswitch_get_srso_state(void)
{
	return "";
}

static inline unsigned long jumpswitch_get_unwind_ip(unsigned long ip)
{
	return ip;
}

#endif /* CONFIG_JUMPSWITCH_RETURNS */

#endif /* _LINUX_JUMPSWITCH_H */
