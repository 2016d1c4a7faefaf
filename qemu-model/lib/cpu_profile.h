/* SPDX-License-Identifier: GPL-2.0-only */
/* A CPU profile: structure sizes and costs. The fields are the keys of profiles/NAME.toml. */
#ifndef MODEL_CPU_PROFILE_H
#define MODEL_CPU_PROFILE_H

#include "events.h"
#include "ticks.h"

#define FOR_EACH_SIZE_KEY(X)		\
	X(btb_sets)			\
	X(btb_ways)			\
	X(fast_btb_entries)		\
	X(rsb_entries)			\
	X(history_length)		\
	X(direction_entries)		\
	X(indirect_entries)		\
	X(rob_entries)			\
	X(scheduler_entries)		\
	X(fetch_width)			\
	X(uop_cache_entries)		\
	X(decode_width)			\
	X(decode_bytes)			\
	X(alu_ports)			\
	X(branch_ports)			\
	X(load_ports)			\
	X(store_ports)			\
	X(icache_sets)			\
	X(icache_ways)			\
	X(dcache_sets)			\
	X(dcache_ways)			\
	X(l2_sets)			\
	X(l2_ways)			\
	X(l3_kib)			\
	X(tlb_entries)			\
	X(l2_tlb_entries)

/* Unlike sizes, these integers may be 0. */
#define FOR_EACH_UNSIGNED_KEY(X)	\
	X(history_target_mask)		\
	X(itlb_entries)			\
	X(recent_targets)

#define FOR_EACH_FLAG_KEY(X)		\
	X(one_complex_decoder)		\
	X(jcc_erratum)			\
	X(rsb_fallback)			\
	X(history_of_all_branches)	\
	X(cr3_assumes_pcid)

#define FOR_EACH_COST_KEY(X)		\
	X(instruction_cycles)		\
	X(taken_branch_cycles)		\
	X(call_cycles)			\
	X(slow_branch_cycles)		\
	X(indirect_cycles)		\
	X(override_cycles)		\
	X(mispredict_cycles)		\
	X(return_mispredict_cycles)	\
	X(redirect_cycles)		\
	X(load_cycles)			\
	X(forward_cycles)		\
	X(slow_forward_cycles)		\
	X(blocked_load_cycles)		\
	X(divide_cycles)		\
	X(float_cycles)			\
	X(microcode_cycles)		\
	X(icache_miss_cycles)		\
	X(icache_fill_cycles)		\
	X(dcache_miss_cycles)		\
	X(l2_miss_cycles)		\
	X(l3_miss_cycles)		\
	X(itlb_restart_cycles)		\
	X(tlb_miss_cycles)		\
	X(page_walk_cycles)		\
	X(syscall_cycles)		\
	X(sysret_cycles)		\
	X(interrupt_cycles)		\
	X(iret_cycles)			\
	X(cr3_write_cycles)		\
	X(invlpg_cycles)		\
	X(shootdown_cycles)		\
	X(fence_cycles)			\
	X(atomic_cycles)		\
	X(ibpb_cycles)			\
	X(rep_start_cycles)		\
	X(rep_byte_cycles)

struct cpu_profile {
#define DECLARE_INTEGER(name)	unsigned int name;
#define DECLARE_COST(name)	double name;
	FOR_EACH_SIZE_KEY(DECLARE_INTEGER)
	FOR_EACH_UNSIGNED_KEY(DECLARE_INTEGER)
	FOR_EACH_FLAG_KEY(DECLARE_INTEGER)
	FOR_EACH_COST_KEY(DECLARE_COST)
#undef DECLARE_INTEGER
#undef DECLARE_COST
};

/* Return a CPU profile in which every key is unset. */
struct cpu_profile cpu_profile_create_unset(void);

/* Set the key @name. Return false if it is unknown, or @value has the wrong type or range. */
bool cpu_profile_set_key(struct cpu_profile *cpu_profile, const char *name, const char *value);

/* Return the name of the first key that is unset or out of range, or NULL. */
const char *cpu_profile_find_invalid_key(const struct cpu_profile *cpu_profile);

#endif
