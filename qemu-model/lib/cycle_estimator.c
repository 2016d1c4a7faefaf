// SPDX-License-Identifier: GPL-2.0-only
#include "cycle_estimator.h"

/* Each timed batch multiplies the weight of the earlier ones by this factor. */
#define DECAY_FACTOR	(15.0 / 16)

/*
 * Priors for the ratios. While few instructions have been timed, as in a CPU mode that
 * rarely runs, they keep the correction factor near 1.
 */
#define PRIOR_TICKS	(1000.0 * TICKS_PER_CYCLE)
#define PRIOR_INSNS	1000.0

static double compute_linear_ticks(const struct events *events,
				   const struct cpu_profile *cpu_profile)
{
	return estimate_base_ticks(events->instructions, events->taken_branches, cpu_profile) +
	       estimate_stall_ticks(events, cpu_profile);
}

double estimator_get_correction(const struct cycle_estimator *estimator)
{
	return (estimator->ticks + PRIOR_TICKS) / (estimator->linear_ticks + PRIOR_TICKS);
}

#define GET_DELTA(name)	(events->name - estimator->previous_events.name)

static double compute_linear_delta(const struct cycle_estimator *estimator,
				   const struct events *events,
				   const struct cpu_profile *cpu_profile)
{
	return compute_linear_ticks(events, cpu_profile) -
	       compute_linear_ticks(&estimator->previous_events, cpu_profile);
}

static void record_timed_batch(struct cycle_estimator *estimator, struct events *events,
			       const struct cpu_profile *cpu_profile)
{
#define ACCUMULATE_EVENT(name)	estimator->name = DECAY_FACTOR * estimator->name + GET_DELTA(name);
	FOR_EACH_PREDICTOR_EVENT(ACCUMULATE_EVENT)
	ACCUMULATE_EVENT(instructions)
	ACCUMULATE_EVENT(ticks)
	estimator->linear_ticks = DECAY_FACTOR * estimator->linear_ticks +
				  compute_linear_delta(estimator, events, cpu_profile);
	events->timed_instructions += GET_DELTA(instructions);
}

static void extrapolate_batch(const struct cycle_estimator *estimator, struct events *events,
			      const struct cpu_profile *cpu_profile, enum detail_level detail_level)
{
	double instruction_ratio = GET_DELTA(instructions) /
				   (estimator->instructions + PRIOR_INSNS);

#define EXTRAPOLATE_EVENT(name) \
	events->name += (uint64_t)(instruction_ratio * estimator->name + 0.5);
	if (detail_level == DETAIL_COUNTED) {
		FOR_EACH_PREDICTOR_EVENT(EXTRAPOLATE_EVENT)
	}
	events->ticks += (uint64_t)(estimator_get_correction(estimator) *
				    compute_linear_delta(estimator, events, cpu_profile));
}

void estimator_update_events(struct cycle_estimator *estimator, struct events *events,
			     const struct cpu_profile *cpu_profile, enum detail_level detail_level)
{
	if (detail_level == DETAIL_TIMED)
		record_timed_batch(estimator, events, cpu_profile);
	else
		extrapolate_batch(estimator, events, cpu_profile, detail_level);
	estimator->previous_events = *events;
}

/* The pipeline is drained during these events, so their costs are additive. */
double estimate_fixed_cycles(const struct events *events, const struct cpu_profile *cpu_profile)
{
	return cpu_profile->syscall_cycles * events->syscalls +
	       cpu_profile->sysret_cycles * events->sysrets +
	       cpu_profile->interrupt_cycles * events->interrupts +
	       cpu_profile->iret_cycles * events->irets +
	       cpu_profile->cr3_write_cycles * (events->cr3_writes + events->cr4_writes) +
	       cpu_profile->invlpg_cycles * events->invlpgs +
	       cpu_profile->shootdown_cycles * events->shootdowns +
	       cpu_profile->ibpb_cycles * events->barriers +
	       cpu_profile->fence_cycles * events->fences +
	       cpu_profile->atomic_cycles * events->atomics +
	       cpu_profile->rep_start_cycles * events->rep_strings +
	       cpu_profile->rep_byte_cycles * events->rep_bytes;
}

double estimate_cycles(const struct events *events, const struct cpu_profile *cpu_profile)
{
	return (double)events->ticks / TICKS_PER_CYCLE + estimate_fixed_cycles(events, cpu_profile);
}
