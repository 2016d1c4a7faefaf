// SPDX-License-Identifier: GPL-2.0-only
/* The sites of the kernel and of each module. */
#include <linux/bsearch.h>
#include <linux/elf.h>
#include <linux/kallsyms.h>
#include <linux/module.h>
#include <linux/rculist.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include <asm/sections.h>

#include "internal.h"

/* A table of addresses, each relative to its own entry. */
struct section {
	s32 *start, *end;
};

struct sections {
	struct section inlined;		/* From the compiler plugin. */
	struct section retpolines;	/* From objtool. */
	struct section returns;		/* Likewise. */
	struct section handwritten;	/* Those that JMP_NOSPEC, CALL_NOSPEC and RET made. */
};

#define for_each_entry(entry, section) \
	for (entry = (section)->start; entry < (section)->end; entry++)

struct site_table {
	struct list_head list;
	struct rcu_head rcu;
	struct module *mod;
	unsigned int nr;
	struct jumpswitch_site sites[];	/* Sorted by address. */
};

/* Only one CPU runs, and the kernel's text is still writable. */
bool jumpswitch_early __ro_after_init = true;

/* Also read under RCU, by kprobes. */
static LIST_HEAD(tables);

#define for_each_table(table) \
	list_for_each_entry_rcu(table, &tables, list, lockdep_is_held(&jumpswitch_mutex))

#define for_each_site(site, table) \
	for (site = (table)->sites; site < (table)->sites + (table)->nr; site++)

static unsigned long get_entry_addr(const s32 *entry)
{
	return (unsigned long)offset_to_ptr(entry);
}

static bool is_in_range(unsigned long addr, const void *start, const void *end)
{
	return addr >= (unsigned long)start && addr < (unsigned long)end;
}

static bool is_module_kprobes_text(unsigned long addr, const struct module *mod)
{
#if defined(CONFIG_MODULES) && defined(CONFIG_KPROBES)
	return is_in_range(addr, mod->kprobes_text_start,
			   mod->kprobes_text_start + mod->kprobes_text_size);
#else
	return false;
#endif
}

/* Entry code, noinstr code and the learner must not call the learner, and init text is freed. */
static bool is_ordinary_text(unsigned long addr, const struct module *mod)
{
	if (mod)
		return within_module_core(addr, mod) &&
		       !is_in_range(addr, mod->noinstr_text_start,
				    mod->noinstr_text_start + mod->noinstr_text_size) &&
		       !is_module_kprobes_text(addr, mod);

	return is_kernel_text(addr) && !jumpswitch_is_own_text((void *)addr) &&
	       !is_in_range(addr, __entry_text_start, __entry_text_end) &&
	       !is_in_range(addr, __noinstr_text_start, __noinstr_text_end) &&
	       !is_in_range(addr, __kprobes_text_start, __kprobes_text_end);
}

static size_t count_entries(const struct section *section)
{
	return section->end - section->start;
}

static int compare_with_entry(const void *key, const void *entry)
{
	unsigned long addr = (unsigned long)key;

	return addr < get_entry_addr(entry) ? -1 : addr > get_entry_addr(entry);
}

static int compare_entries(const void *a, const void *b)
{
	return compare_with_entry(offset_to_ptr(a), b);
}

static void swap_entries(void *a, void *b, int size)
{
	s32 *x = a, *y = b, distance = b - a, old_x = *x;

	*x = *y + distance;
	*y = old_x - distance;
}

/* Assembly code may have live flags, as KVM's emulator does, or a stack of its own. */
static bool is_handwritten(unsigned long addr, const struct sections *sections)
{
	return __inline_bsearch((void *)addr, sections->handwritten.start,
				count_entries(&sections->handwritten), sizeof(s32),
				compare_with_entry);
}

/* Without retpolines, boot patching has made objtool's sites plain indirect branches. */
static bool needs_retpoline_sites(void)
{
	enum jumpswitch_mode needed = IS_ENABLED(CONFIG_GCC_PLUGIN_JUMPSWITCH) ?
				      JUMPSWITCH_MODE_TAILS : JUMPSWITCH_MODE_INLINE;

	return jumpswitch_mode >= needed && arch_jumpswitch_has_retpolines();
}

static void decode_sites(struct site_table *table, const struct sections *sections)
{
	bool tails = jumpswitch_mode >= JUMPSWITCH_MODE_TAILS;
	const s32 *entry;

	sort(sections->handwritten.start, count_entries(&sections->handwritten), sizeof(*entry),
	     compare_entries, swap_entries);

	for_each_entry(entry, &sections->inlined) {
		if (arch_jumpswitch_decode_inline(&table->sites[table->nr], get_entry_addr(entry)))
			table->nr++;
	}

	for_each_entry(entry, &sections->retpolines) {
		struct jumpswitch_site *site = &table->sites[table->nr];
		unsigned long addr = get_entry_addr(entry);

		if (is_ordinary_text(addr, table->mod) && !is_handwritten(addr, sections) &&
		    arch_jumpswitch_decode_retpoline(site, addr) &&
		    (tails || jumpswitch_is_call(site)))
			table->nr++;
	}

	for_each_entry(entry, &sections->returns) {
		unsigned long addr = get_entry_addr(entry);

		if (is_ordinary_text(addr, table->mod) && !is_handwritten(addr, sections) &&
		    arch_jumpswitch_decode_return(&table->sites[table->nr], addr))
			table->nr++;
	}
}

static int compare_addresses(const void *a, const void *b)
{
	const struct jumpswitch_site *x = a, *y = b;

	return x->addr < y->addr ? -1 : 1;
}

/* If the table cannot be allocated, the sites stay as compiled, on their retpolines. */
static void __init_or_module add_sites(struct module *mod, struct sections *sections)
{
	struct jumpswitch_site *site;
	struct site_table *table;
	size_t nr;

	if (!needs_retpoline_sites())
		sections->retpolines = (struct section){};
	if (!jumpswitch_returns)
		sections->returns = (struct section){};

	nr = count_entries(&sections->inlined) + count_entries(&sections->retpolines) +
	     count_entries(&sections->returns);
	table = nr ? kvzalloc(struct_size(table, sites, nr), GFP_KERNEL) : NULL;
	if (!table)
		return;

	table->mod = mod;
	decode_sites(table, sections);
	sort(table->sites, table->nr, sizeof(*site), compare_addresses, NULL);

	mutex_lock(&jumpswitch_mutex);
	if (jumpswitch_mode == JUMPSWITCH_MODE_OFF) {
		arch_jumpswitch_disarm(mod, table->sites, table->nr);
		kvfree(table);
	} else {
		for_each_site(site, table)
			jumpswitch_arm_site(site);
		jumpswitch_totals.sites += table->nr;
		list_add_tail_rcu(&table->list, &tables);
	}
	mutex_unlock(&jumpswitch_mutex);
}

/* After boot patching, and before a second CPU or the first kprobe. */
void __init jumpswitch_add_kernel_sites(void)
{
	struct sections sections = {
		.inlined	= { __jumpswitch_sites, __jumpswitch_sites_end },
		.retpolines	= { __retpoline_sites, __retpoline_sites_end },
#ifdef CONFIG_JUMPSWITCH_RETURNS
		.returns	= { __return_sites, __return_sites_end },
#endif
		.handwritten	= { __jumpswitch_skip, __jumpswitch_skip_end },
	};

	add_sites(NULL, &sections);
	jumpswitch_early = false;
}

#ifdef CONFIG_MODULES
static struct section find_section(const Elf_Ehdr *header, const Elf_Shdr *sections,
				   const char *name)
{
	const char *names = (const char *)header + sections[header->e_shstrndx].sh_offset;
	const Elf_Shdr *s;

	for (s = sections; s < sections + header->e_shnum; s++) {
		void *start = (void *)s->sh_addr;

		if (!strcmp(names + s->sh_name, name))
			return (struct section){ start, start + s->sh_size };
	}
	return (struct section){};
}

/* The module is relocated and boot-patched, and its text is still writable. */
void jumpswitch_module_add(struct module *mod, const void *elf_header, const void *elf_sections)
{
	struct sections sections = {
		.inlined	= find_section(elf_header, elf_sections, ".jumpswitch_sites"),
		.retpolines	= find_section(elf_header, elf_sections, ".retpoline_sites"),
		.returns	= find_section(elf_header, elf_sections, ".return_sites"),
		.handwritten	= find_section(elf_header, elf_sections, ".jumpswitch_skip"),
	};

	/* Samples may name text that was freed where @mod is now, such as init text. */
	if (jumpswitch_mode != JUMPSWITCH_MODE_OFF) {
		mutex_lock(&jumpswitch_mutex);
		jumpswitch_drain();
		mutex_unlock(&jumpswitch_mutex);
	}

	add_sites(mod, &sections);
}

/* The module is unloading or has failed to load. Its text is about to be freed. */
void jumpswitch_module_remove(struct module *mod)
{
	struct jumpswitch_site *site;
	struct site_table *table;

	mutex_lock(&jumpswitch_mutex);
	jumpswitch_sweep();
	list_for_each_entry(table, &tables, list) {
		if (table->mod != mod)
			continue;

		for_each_site(site, table)
			jumpswitch_release_site(site);
		jumpswitch_totals.sites -= table->nr;
		list_del_rcu(&table->list);
		kvfree_rcu(table, rcu);
		break;
	}
	jumpswitch_commit();
	mutex_unlock(&jumpswitch_mutex);

	/*
	 * After a timeout, a task may still be preempted in disabled code that
	 * branches to @mod. It holds no pointer into @mod, so its compare fails.
	 */
	jumpswitch_wait_for_commit();
}
#endif

static int compare_address(const void *key, const void *element)
{
	const struct jumpswitch_site *site = element;
	unsigned long addr = (unsigned long)key;

	return addr < site->addr ? -1 : addr > site->addr;
}

/* The site that, itself or through its stub, called the learner. */
struct jumpswitch_site *jumpswitch_find_site(unsigned long return_addr)
{
	unsigned long call = return_addr - JUMPSWITCH_BRANCH_SIZE;
	struct jumpswitch_site *site = jumpswitch_arena_get_owner(call);
	struct site_table *table;

	for_each_table(table) {
		if (site)
			break;
		site = __inline_bsearch((void *)call, table->sites, table->nr, sizeof(*site),
					compare_address);
	}
	return site;
}

/* Whether [@first, @last] touches [@start, @end). */
static bool overlaps(void *first, void *last, unsigned long start, unsigned long end)
{
	return (unsigned long)last >= start && (unsigned long)first < end;
}

static bool site_overlaps(const struct jumpswitch_site *site, void *first, void *last)
{
	return overlaps(first, last, site->addr, site->addr + JUMPSWITCH_BRANCH_SIZE) ||
	       overlaps(first, last, site->head, site->head + site->head_size);
}

bool jumpswitch_text_reserved(void *start, void *end)
{
	bool reserved = overlaps(start, end, (unsigned long)__jumpswitch_text_start,
				 (unsigned long)__jumpswitch_text_end);
	struct jumpswitch_site *site;
	struct site_table *table;

	rcu_read_lock();
	for_each_table(table) {
		for_each_site(site, table)
			reserved |= site_overlaps(site, start, end);
	}
	rcu_read_unlock();

	return reserved;
}

void jumpswitch_walk_sites(void (*fn)(struct jumpswitch_site *site, void *arg), void *arg)
{
	struct jumpswitch_site *site;
	struct site_table *table;

	for_each_table(table) {
		for_each_site(site, table)
			fn(site, arg);
	}
}
