// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"
#include "randomized_cache.h"

#define NR_SETS		256
#define NR_WAYS		4
#define CHUNK_SHIFT	3
#define NR_ACCESSES	20000

static struct randomized_cache create_cache(uint64_t salt)
{
	struct randomized_cache cache = randomized_cache_create(cache_create(NR_SETS, NR_WAYS),
								CHUNK_SHIFT);

	randomized_cache_rekey(&cache, salt);
	return cache;
}

static bool access_line(struct randomized_cache *cache, uint64_t line)
{
	return randomized_cache_access_key(cache, line, line | CACHE_KEY_VALID, line >> 10 & 1);
}

/* The working set is half as large again as the cache, so there are many conflicts. */
static unsigned int count_misses(struct randomized_cache *cache, unsigned int seed)
{
	unsigned int nr_misses = 0;

	srand(seed);
	for (int i = 0; i < NR_ACCESSES; i++)
		nr_misses += access_line(cache, rand() % (NR_SETS * NR_WAYS * 3 / 2));
	return nr_misses;
}

static void test_rekeying_gives_contents_of_new_mapping(void)
{
	struct randomized_cache rekeyed = create_cache(1), reference = create_cache(2);

	CHECK_COMPARE(count_misses(&rekeyed, 1), !=, count_misses(&reference, 1));
	for (uint64_t salt = 5; salt >= 2; salt--)
		randomized_cache_rekey(&rekeyed, salt);
	for (int i = 0; i < NR_SETS * NR_WAYS; i++)
		CHECK_EQUAL(rekeyed.cache.entries[i].key, reference.cache.entries[i].key);
	CHECK_EQUAL(count_misses(&rekeyed, 2), count_misses(&reference, 2));
	randomized_cache_free(&rekeyed);
	randomized_cache_free(&reference);
}

static void test_contiguous_data_never_conflicts(void)
{
	struct randomized_cache cache = create_cache(7);

	for (int pass = 0; pass < 2; pass++) {
		for (uint64_t line = 0; line < NR_SETS * NR_WAYS; line++)
			CHECK_EQUAL(access_line(&cache, line), !pass);
		randomized_cache_rekey(&cache, 8);
	}
	randomized_cache_free(&cache);
}

static void test_data_keeps_its_page_offset(void)
{
	struct randomized_cache cache = create_cache(7);

	for (uint64_t line = 0; line < 4096; line++)
		CHECK_EQUAL(randomized_cache_get_rotation(&cache, line, false) % LINES_PER_PAGE, 0);
	randomized_cache_free(&cache);
}

static void test_removed_entry_does_not_return(void)
{
	struct randomized_cache cache = create_cache(0);

	/* Line 0 is evicted, and then inserted again. */
	for (uint64_t i = 0; i <= NR_WAYS + 1; i++)
		access_line(&cache, i % (NR_WAYS + 1) * 8 * NR_SETS);
	randomized_cache_remove_entry(&cache, 0, CACHE_KEY_VALID, false);
	randomized_cache_rekey(&cache, 7);
	CHECK_EQUAL(access_line(&cache, 0), true);
	randomized_cache_free(&cache);
}

int main(void)
{
	test_rekeying_gives_contents_of_new_mapping();
	test_contiguous_data_never_conflicts();
	test_data_keeps_its_page_offset();
	test_removed_entry_does_not_return();
}
