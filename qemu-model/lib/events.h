/* SPDX-License-Identifier: GPL-2.0-only */
/* The event counters. Their names are the columns of counts.csv, which docs/model.md defines. */
#ifndef MODEL_EVENTS_H
#define MODEL_EVENTS_H

#include <stdint.h>

/* At DETAIL_COUNTED the branch predictor is bypassed, and these events are extrapolated. */
#define FOR_EACH_PREDICTOR_EVENT(X)	\
	X(cond_misses)			\
	X(btb_misses)			\
	X(redirects)			\
	X(indirect_misses)

#define FOR_EACH_EVENT(X)	\
	X(instructions)		\
	X(branches)		\
	X(taken_branches)	\
	X(cond_branches)	\
	X(btb_lookups)		\
	X(returns)		\
	X(rsb_misses)		\
	X(rsb_fallbacks)	\
	X(indirect_branches)	\
	X(retpolines)		\
	X(retpoline_calls)	\
	X(syscalls)		\
	X(sysrets)		\
	X(interrupts)		\
	X(irets)		\
	X(cr3_writes)		\
	X(cr4_writes)		\
	X(invlpgs)		\
	X(tlb_flushes)		\
	X(ipis)			\
	X(shootdowns)		\
	X(fences)		\
	X(atomics)		\
	X(barriers)		\
	X(rep_strings)		\
	X(rep_bytes)		\
	X(timed_instructions)	\
	FOR_EACH_PREDICTOR_EVENT(X)	\
	X(icache_misses)	\
	X(icache_stalls)	\
	X(accesses)		\
	X(unknown_accesses)	\
	X(dcache_misses)	\
	X(l2_misses)		\
	X(l3_misses)		\
	X(tlb_misses)

enum cpu_mode { MODE_USER, MODE_KERNEL, NR_MODES };

static inline enum cpu_mode get_cpu_mode(uint64_t pc)
{
	return pc >> 63 ? MODE_KERNEL : MODE_USER;
}

struct events {
#define DECLARE_COUNTER(name)	uint64_t name;
	FOR_EACH_EVENT(DECLARE_COUNTER)
#undef DECLARE_COUNTER
	uint64_t ticks;		/* elapsed time in the pipeline */
	uint64_t miss_ticks;	/* sum of all fetch and load delays, ignoring overlap */
};

#endif
