// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_profile.h"
#include "indirect_predictor.h"
#include "tage.h"

#define MAX_SIZE	65536
#define MAX_COST	1e6

static const struct key_descriptor {
	const char *name;
	size_t offset;
	bool is_integer;
	double min, max;
} keys[] = {
#define KEY_OFFSET(name)	offsetof(struct cpu_profile, name)
#define SIZE_KEY(name)		{ #name, KEY_OFFSET(name), true, 1, MAX_SIZE },
#define UNSIGNED_KEY(name)	{ #name, KEY_OFFSET(name), true, 0, UINT16_MAX },
#define FLAG_KEY(name)		{ #name, KEY_OFFSET(name), true, 0, 1 },
#define COST_KEY(name)		{ #name, KEY_OFFSET(name), false, 0, MAX_COST },
	FOR_EACH_SIZE_KEY(SIZE_KEY)
	FOR_EACH_UNSIGNED_KEY(UNSIGNED_KEY)
	FOR_EACH_FLAG_KEY(FLAG_KEY)
	FOR_EACH_COST_KEY(COST_KEY)
	{}
};

struct cpu_profile cpu_profile_create_unset(void)
{
#define UNSET_INTEGER(name)	.name = UINT_MAX,
#define UNSET_COST(name)	.name = NAN,
	return (struct cpu_profile){
		FOR_EACH_SIZE_KEY(UNSET_INTEGER)
		FOR_EACH_UNSIGNED_KEY(UNSET_INTEGER)
		FOR_EACH_FLAG_KEY(UNSET_INTEGER)
		FOR_EACH_COST_KEY(UNSET_COST)
	};
}

bool cpu_profile_set_key(struct cpu_profile *cpu_profile, const char *name, const char *value)
{
	const struct key_descriptor *key = keys;
	char *end;
	double number = strtod(value, &end);

	while (key->name && strcmp(key->name, name))
		key++;
	if (!key->name || end == value || *end || !(number >= key->min && number <= key->max))
		return false;

	if (!key->is_integer)
		*(double *)((char *)cpu_profile + key->offset) = number;
	else if (number == (unsigned int)number)
		*(unsigned int *)((char *)cpu_profile + key->offset) = number;
	else
		return false;
	return true;
}

static bool is_key_set(const struct cpu_profile *cpu_profile, const struct key_descriptor *key)
{
	const void *value = (const char *)cpu_profile + key->offset;

	if (key->is_integer)
		return *(const unsigned int *)value != UINT_MAX;
	return !isnan(*(const double *)value);
}

static bool is_power_of_2(unsigned int number)
{
	return __builtin_popcount(number) == 1;
}

const char *cpu_profile_find_invalid_key(const struct cpu_profile *cpu_profile)
{
	for (const struct key_descriptor *key = keys; key->name; key++) {
		if (!is_key_set(cpu_profile, key))
			return key->name;
	}
	if (!is_power_of_2(cpu_profile->btb_sets))
		return "btb_sets";
	if (!is_power_of_2(cpu_profile->icache_sets))
		return "icache_sets";
	if (!is_power_of_2(cpu_profile->dcache_sets))
		return "dcache_sets";
	if (!is_power_of_2(cpu_profile->l2_sets))
		return "l2_sets";
	if (!is_power_of_2(cpu_profile->decode_bytes) ||
	    cpu_profile->decode_bytes > 1 << LINE_SHIFT)
		return "decode_bytes";
	if (cpu_profile->direction_entries < NR_TAGE_TABLES)
		return "direction_entries";
	if (cpu_profile->indirect_entries < NR_TAGE_TABLES)
		return "indirect_entries";
	if (cpu_profile->history_length > MAX_PATH_LENGTH)
		return "history_length";
	if (cpu_profile->recent_targets > MAX_RECENT_TARGETS)
		return "recent_targets";
	return NULL;
}
