/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One core's branch prediction unit (BPU): the BTB, the return stack, and the direction and
 * indirect predictors.
 *
 * A branch enters the BTB when it is first taken, and is predicted to repeat its outcome.
 * The history-based predictors apply only after it has had a different outcome.
 */
#ifndef MODEL_BRANCH_PREDICTOR_H
#define MODEL_BRANCH_PREDICTOR_H

#include "btb.h"
#include "indirect_predictor.h"
#include "return_stack.h"
#include "tage.h"

/* The result of predicting one branch. */
enum prediction_result {
	PREDICTION_NONE,	/* no branch, or a not-taken one that is not in the BTB */
	PREDICTION_NOT_TAKEN,
	/* In these two, the history-based predictor overrode the direction in the BTB. */
	PREDICTION_LATE_NOT_TAKEN,
	PREDICTION_LATE_TAKEN,
	PREDICTION_TAKEN,
	PREDICTION_CALL_OR_RETURN,	/* taken, and uses the return stack */
	PREDICTION_INDIRECT,	/* taken, to one of several targets */
	PREDICTION_REDIRECT,	/* the decoder had to supply the target */
	PREDICTION_MISS,
	PREDICTION_RETURN_MISS,
	NR_PREDICTION_RESULTS
};

struct branch_predictor {
	/* Only count branches, and assume that all except returns are predicted correctly. */
	bool is_bypassed;
	struct btb btb;
	struct return_stack return_stack;
	bool has_rsb_fallback;
	struct tage direction_predictor;
	struct indirect_predictor indirect_predictor;
	struct path_history path;
	uint16_t path_target_mask;	/* the bits of a target that enter the path history */
	bool path_has_all_branches;
};

void bpu_init(struct branch_predictor *bpu, const struct cpu_profile *cpu_profile);
void bpu_free(struct branch_predictor *bpu);

/* Predict the branch at address @branch, train on its outcome, and add to @events. */
enum prediction_result bpu_predict_conditional(struct branch_predictor *bpu, struct events *events,
					       uint64_t branch, uint64_t target, bool is_taken);
enum prediction_result bpu_predict_direct(struct branch_predictor *bpu, struct events *events,
					  uint64_t branch, uint64_t target);
enum prediction_result bpu_predict_indirect(struct branch_predictor *bpu, struct events *events,
					    uint64_t branch, uint64_t target);
enum prediction_result bpu_predict_return(struct branch_predictor *bpu, struct events *events,
					  uint64_t branch, uint64_t target);

/* Push @address on the return stack. A call needs this in addition to its prediction. */
void bpu_push_return_address(struct branch_predictor *bpu, uint64_t address);

/* Invalidate the predictions of all indirect branches, as an IBPB does. */
void bpu_flush_indirect_targets(struct branch_predictor *bpu);

#endif
