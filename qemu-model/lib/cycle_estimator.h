/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Convert event counts to cycles.
 *
 * Timing a block in the pipeline costs several times as much as counting its events, so
 * most of a long region is not timed. For an untimed batch of blocks, a linear model of
 * the event counts gives the time. It is corrected by the ratio of pipeline time to linear
 * time in the most recent timed batches.
 */
#ifndef MODEL_CYCLE_ESTIMATOR_H
#define MODEL_CYCLE_ESTIMATOR_H

#include "cpu_profile.h"

/* How much of the core is simulated. The caches and TLBs are simulated at every level. */
enum detail_level {
	DETAIL_COUNTED,		/* of the predictors, only the return stack */
	DETAIL_PREDICTED,	/* all predictors */
	DETAIL_TIMED,		/* all predictors and the pipeline */
};

/* A zero-initialized estimator has no samples. */
struct cycle_estimator {
	struct events previous_events;

	/* Exponentially decaying sums over the timed batches. */
	double instructions, linear_ticks, ticks;
#define DECLARE_SUM(name)	double name;
	FOR_EACH_PREDICTOR_EVENT(DECLARE_SUM)
#undef DECLARE_SUM
};

/*
 * Process the batch that was added to @events since the previous call. If it was timed,
 * calibrate @estimator with it. Otherwise add the extrapolated ticks and predictor events
 * to @events.
 */
void estimator_update_events(struct cycle_estimator *estimator, struct events *events,
			     const struct cpu_profile *cpu_profile, enum detail_level detail_level);

/* Return the total cycles of @events, after estimator_update_events(). */
double estimate_cycles(const struct events *events, const struct cpu_profile *cpu_profile);

/* Return the part of those cycles that the pipeline does not time. */
double estimate_fixed_cycles(const struct events *events, const struct cpu_profile *cpu_profile);

/* Return the factor from the linear model's ticks to those of the next untimed batch. */
double estimator_get_correction(const struct cycle_estimator *estimator);

/* Return the misprediction penalty if the target is ready and no other work overlaps it. */
static inline double estimate_mispredict_cycles(const struct cpu_profile *cpu_profile,
						bool is_return)
{
	return is_return ? cpu_profile->load_cycles + cpu_profile->return_mispredict_cycles :
			   cpu_profile->mispredict_cycles;
}

/* The linear model is the sum of these two: the time without any miss, and that of the misses. */
static inline double estimate_base_ticks(int64_t nr_insns, int64_t nr_taken_branches,
					 const struct cpu_profile *cpu_profile)
{
	return TICKS_PER_CYCLE * (cpu_profile->instruction_cycles * nr_insns +
				  cpu_profile->taken_branch_cycles * nr_taken_branches);
}

static inline double estimate_stall_ticks(const struct events *events,
					  const struct cpu_profile *cpu_profile)
{
	uint64_t nr_branch_misses = events->cond_misses + events->indirect_misses;
	double cycles = cpu_profile->redirect_cycles * events->redirects +
			estimate_mispredict_cycles(cpu_profile, false) * nr_branch_misses +
			estimate_mispredict_cycles(cpu_profile, true) * events->rsb_misses;

	return events->miss_ticks + TICKS_PER_CYCLE * cycles;
}

#endif
