// SPDX-License-Identifier: GPL-2.0-only
/*
 * An LD_PRELOAD library that makes zlib write files uncompressed, which it can also read. In the
 * emulated host, gem5 would take a minute to compress the memory of each checkpoint.
 */
#define _GNU_SOURCE
#include <dlfcn.h>

void *gzopen(const char *path, const char *mode)
{
	typeof(gzopen) *real_gzopen = dlsym(RTLD_NEXT, "gzopen");

	return real_gzopen(path, *mode == 'w' ? "wT" : mode);
}

[[gnu::alias("gzopen")]] typeof(gzopen) gzopen64;
