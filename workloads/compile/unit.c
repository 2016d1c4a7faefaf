// SPDX-License-Identifier: GPL-2.0-only
/* Something to compile: a table of words. */
#include <string.h>

struct word {
	struct word *next;
	unsigned long count;
	char text[];
};

static struct word *buckets[1024];

static struct word **find(const char *text)
{
	unsigned long hash = 0;
	struct word **link;

	for (const char *c = text; *c; c++)
		hash = hash * 31 + *c;
	for (link = &buckets[hash % 1024]; *link && strcmp((*link)->text, text);)
		link = &(*link)->next;
	return link;
}

unsigned long count_word(struct word *spare, const char *text)
{
	struct word **link = find(text);

	if (!*link) {
		*link = memset(spare, 0, sizeof(*spare));
		strcpy(spare->text, text);
	}
	return ++(*link)->count;
}
