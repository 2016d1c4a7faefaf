// SPDX-License-Identifier: GPL-2.0-only
/* /sys/kernel/debug/jumpswitch. It reveals kernel addresses, so only root may read it. */
#include <linux/debugfs.h>
#include <linux/seq_file.h>

#include "internal.h"

static const char *const form_names[] = {
	[JUMPSWITCH_FORM_INLINE]	= "inline",
	[JUMPSWITCH_FORM_CALL]		= "call",
	[JUMPSWITCH_FORM_TAIL]		= "tail",
	[JUMPSWITCH_FORM_RETURN]	= "return",
};

static const char *const state_names[] = {
	[JUMPSWITCH_LEARNING]	= "learning",
	[JUMPSWITCH_STABLE]	= "stable",
	[JUMPSWITCH_OUTLINE]	= "outline",
	[JUMPSWITCH_FALLBACK]	= "fallback",
	[JUMPSWITCH_PROFILING]	= "survey",
};

static void show_site(struct jumpswitch_site *site, void *arg)
{
	const struct jumpswitch_profile *profile = site->profile;
	struct seq_file *m = arg;
	unsigned int i;

	if (!profile || !profile->samples)
		return;

	seq_printf(m, "%pS\t%s\t%s\t%llu", (void *)site->addr, form_names[site->form],
		   profile->is_disabled ? "disabled" : state_names[profile->history.state],
		   profile->samples);
	for (i = 0; i < profile->history.nr_promoted; i++) {
		const struct jumpswitch_target *t = &profile->history.targets[i];

		seq_printf(m, jumpswitch_is_return(site) ? "\t%pS=%u" : "\t%ps=%u",
			   (void *)t->addr, t->calls);
	}
	seq_putc(m, '\n');
}

static int sites_show(struct seq_file *m, void *unused)
{
	seq_puts(m, "# site\tform\tstate\tsamples\ttarget=weight...\n");

	mutex_lock(&jumpswitch_mutex);
	jumpswitch_walk_sites(show_site, m);
	mutex_unlock(&jumpswitch_mutex);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(sites);

static int summary_show(struct seq_file *m, void *unused)
{
	mutex_lock(&jumpswitch_mutex);
	seq_printf(m, "epochs %lu\n", jumpswitch_totals.epochs);
	seq_printf(m, "sites %u\n", jumpswitch_totals.sites);
	seq_printf(m, "patched_sites %u\n", jumpswitch_totals.patched_sites);
	seq_printf(m, "patches %llu\n", jumpswitch_totals.patches);
	seq_printf(m, "chains %llu\n", jumpswitch_totals.chains);
	seq_printf(m, "trees %llu\n", jumpswitch_totals.trees);
	seq_printf(m, "returns %llu\n", jumpswitch_totals.returns);
	seq_printf(m, "samples %llu\n", jumpswitch_totals.samples);
	seq_printf(m, "stub_bytes %zu\n", jumpswitch_arena_get_used_size());
	seq_printf(m, "instances %u\n", jumpswitch_instances_count());
	seq_printf(m, "failures %llu\n", jumpswitch_totals.failures);
	seq_printf(m, "patching_epochs %llu\n", jumpswitch_totals.patching_epochs);
	seq_printf(m, "grace_periods %llu\n", jumpswitch_totals.grace_periods);
	seq_printf(m, "sweeps %llu\n", jumpswitch_totals.sweeps);
	seq_printf(m, "evicted_stubs %llu\n", jumpswitch_totals.evicted_stubs);
	seq_printf(m, "evicted_instances %llu\n", jumpswitch_totals.evicted_instances);
	seq_printf(m, "commit_pending %d\n", jumpswitch_is_commit_pending());
	seq_printf(m, "worker_ns %llu\n", jumpswitch_totals.worker_ns);
	mutex_unlock(&jumpswitch_mutex);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(summary);

static int __init stats_init(void)
{
	struct dentry *dir = debugfs_create_dir("jumpswitch", NULL);

	debugfs_create_file("sites", 0400, dir, NULL, &sites_fops);
	debugfs_create_file("summary", 0400, dir, NULL, &summary_fops);
	return 0;
}
late_initcall(stats_init);
