/* Each rule writes the step that does the work of two, or returns false. */
#ifndef CNNRT_RUNTIME_PLANNER_FUSE_RULES_H
#define CNNRT_RUNTIME_PLANNER_FUSE_RULES_H

#include "runtime/planner/builder.h"

/* later's operand is earlier's whole output, which nothing else reads. */
typedef struct step_pair {
    const pending_step *earlier, *later;
    int operand;
} step_pair;

typedef bool fusion_rule(const builder *b, step_pair pair, pending_step *both);
/* Makes the new constants of a fused step, once it is known to pay. */
typedef cnnrt_status fusion_constants(builder *b, step_pair pair, pending_step *both);

/* convolutions.c */
fusion_rule fuse_raw_input, fuse_averaged_input, fuse_gate, fuse_max_pool, fuse_late_residual, fuse_ramp,
    fuse_requantised;
fusion_constants make_ramps;
/* Makes the codes that a convolution writes a rounding within its epilogue, if that has room for one. */
bool round_in_epilogue(pending_step *conv);

/* elementwise.c. Only fuse_copy allows for a reshape between the two. */
fusion_rule fuse_chain, fuse_copy;

/* tile_means.c: the one fusion that leaves two steps. */
cnnrt_status fuse_tile_means(builder *b, pending_step *mean);

static inline bool step_lacks(const pending_step *d, int operand)
{
    return d->inputs[operand].tensor.rank == 0;
}

/* Whether the step is this arithmetic, and nothing more. */
static inline bool step_is_plain(const pending_step *d, elementwise_kind kind)
{
    return d->op == OP_ELEMENTWISE && d->params.elementwise.kind == kind &&
           d->params.elementwise.activation.kind == ACT_NONE && step_lacks(d, elementwise_arity(kind));
}

#endif
