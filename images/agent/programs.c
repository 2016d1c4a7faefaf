// SPDX-License-Identifier: GPL-2.0-only
/* Send the programs that were built in the guest, so that the host can name their functions. */
#include <elf.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>

#include "agent.h"

/* The report's channel takes microseconds for each byte. */
#define MAX_TOTAL_SIZE		(1 << 20)
#define MAX_OPEN_DIRECTORIES	16

static long remaining_size = MAX_TOTAL_SIZE;
static struct timespec image_time;

static char *format_hex(const unsigned char *bytes, size_t size)
{
	char *text = calloc(2 * size + 1, 1);

	for (size_t i = 0; text && i < 2 * size; i++)
		text[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
	return text ?: "";
}

/* A workload's files keep the image's modification time when they are copied. */
static int report_program(const char *path, const struct stat *status, int, struct FTW *)
{
	static unsigned char content[MAX_TOTAL_SIZE];
	FILE *file;

	if (!S_ISREG(status->st_mode) || !(status->st_mode & S_IXUSR) ||
	    !memcmp(&status->st_mtim, &image_time, sizeof(image_time)) ||
	    status->st_size < SELFMAG || status->st_size > remaining_size ||
	    !(file = fopen(path, "re")))
		return 0;
	if (fread(content, status->st_size, 1, file) && !memcmp(content, ELFMAG, SELFMAG)) {
		report_event("\"event\": \"program\", \"path\": %s, \"content\": \"%s\"",
			     quote_json_string(path), format_hex(content, status->st_size));
		remaining_size -= status->st_size;
	}
	fclose(file);
	return 0;
}

void programs_report(void)
{
	struct stat status;

	if (!stat("/init", &status))
		image_time = status.st_mtim;
	nftw("/tmp", report_program, MAX_OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT);
	nftw("/root", report_program, MAX_OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT);
}
