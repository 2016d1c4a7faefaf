/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _UM_BENCH_FILTERS_H
#define _UM_BENCH_FILTERS_H

/* As many as the filters of the Redis workloads. */
#define BENCH_NR_FILTERS	17

/* Each starts on the next page, at a different offset, as the BPF JIT's images do. */
#define BENCH_FILTER_STRIDE	(4096 + 208)

#ifndef __ASSEMBLY__

struct seccomp_data;

typedef u32 filter_fn_t(const struct seccomp_data *data, const void *insns);

extern filter_fn_t bench_slot_0;
extern u8 bench_filter_text[];

#endif /* __ASSEMBLY__ */

#endif /* _UM_BENCH_FILTERS_H */
