// SPDX-License-Identifier: GPL-2.0-only
/* Each CPU's table of the pairs of site and target that took the slow path. */
#include <linux/hash.h>
#include <linux/percpu.h>
#include <linux/vmalloc.h>

#include "internal.h"

#define TABLE_BITS		10
#define RETURN_TABLE_BITS	14
#define PROBES			4

/*
 * All text is in the top 2GB, so a pair fits one word and is stored in one go.
 * Whatever races there are, the table then holds only pairs that really ran.
 */
struct sample {
	u64 pair;
	u32 calls;
};

struct sample_table {
	bool used;
	struct sample samples[];
};

static DEFINE_PER_CPU_READ_MOSTLY(struct sample_table *, sample_table);

static __always_inline unsigned int get_table_bits(void)
{
	return IS_ENABLED(CONFIG_JUMPSWITCH_RETURNS) && jumpswitch_returns ? RETURN_TABLE_BITS :
									     TABLE_BITS;
}

/* How many drains have begun. */
unsigned long jumpswitch_drain_count;

/* The thunks test this. */
bool jumpswitch_learning __read_mostly;

/*
 * Runs in any context, NMI included, and takes no lock. An interrupt, a
 * migration or the worker can come between two accesses and make a count
 * inexact. A pair whose probes all collide is recorded in a later epoch, when
 * the colliding pairs have been promoted.
 */
noinstr void jumpswitch_record(unsigned long target, unsigned long return_addr)
{
	struct sample_table *table = raw_cpu_read(sample_table);
	u64 pair = return_addr << 32 | (target == (s32)target ? (u32)target : 0);
	unsigned int i, bits = get_table_bits(), hash = hash_64(pair, bits);

	for (i = 0; i < PROBES; i++) {
		struct sample *sample = &table->samples[(hash + i) & (BIT(bits) - 1)];
		u64 found = READ_ONCE(sample->pair);

		if (found == pair) {
			WRITE_ONCE(sample->calls, READ_ONCE(sample->calls) + 1);
			return;
		}
		if (!found) {
			WRITE_ONCE(sample->calls, 1);
			WRITE_ONCE(sample->pair, pair);
			/* Pairs with the xchg() in jumpswitch_drain(). */
			smp_store_release(&table->used, true);
			return;
		}
	}
}

static void drain_table(struct sample_table *table)
{
	struct sample *sample;

	for (sample = table->samples; sample < table->samples + BIT(get_table_bits()); sample++) {
		u64 pair = READ_ONCE(sample->pair);
		struct jumpswitch_site *site;
		u32 calls;

		if (!pair)
			continue;

		calls = READ_ONCE(sample->calls);
		WRITE_ONCE(sample->pair, 0);

		site = jumpswitch_find_site((s32)(pair >> 32));
		if (site)
			jumpswitch_add_samples(site, (s32)pair, calls);
	}
}

/*
 * Move all samples to their sites. This must happen before new code at a reused
 * address becomes a valid target, or an old sample would name a pair that never ran.
 */
void jumpswitch_drain(void)
{
	int cpu;

	lockdep_assert_held(&jumpswitch_mutex);

	WRITE_ONCE(jumpswitch_drain_count, jumpswitch_drain_count + 1);
	for_each_possible_cpu(cpu) {
		struct sample_table *table = per_cpu(sample_table, cpu);

		if (xchg(&table->used, false))
			drain_table(table);
	}
}

int __init jumpswitch_learn_init(void)
{
	struct sample_table *table;
	int cpu;

	/* A table for returns exceeds the limit of alloc_percpu(). */
	for_each_possible_cpu(cpu) {
		table = vzalloc_node(struct_size(table, samples, BIT(get_table_bits())),
				     cpu_to_node(cpu));
		if (!table)
			return -ENOMEM;

		per_cpu(sample_table, cpu) = table;
	}

	WRITE_ONCE(jumpswitch_learning, true);
	return 0;
}
