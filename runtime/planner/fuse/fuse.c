/* Fusions that depend on the device: two steps become one where a kernel takes the pair, and the resource
 * model finds it cheaper than the two. */
#include "runtime/planner/fuse/rules.h"

#include <string.h>

/* In the order in which they are tried. */
static const struct {
    fusion_rule *rule;
    fusion_constants *constants;
} RULES[] = {
    /* Into the convolution after. */
    {fuse_raw_input, NULL},
    {fuse_averaged_input, NULL},
    {fuse_gate, NULL},
    /* Into the convolution before. */
    {fuse_max_pool, NULL},
    {fuse_requantised, NULL},
    {fuse_late_residual, NULL},
    {fuse_ramp, make_ramps},
    /* Into other steps too. */
    {fuse_chain, NULL},
    {fuse_copy, NULL},
};

/* The step that writes exactly this operand, for no other reader. */
static pending_step *exclusive_writer(const builder *b, const view *operand, bool may_be_reshaped)
{
    if (operand->tensor.rank == 0 || operand->writer == NO_STEP) return NULL;
    pending_step *writer = &b->steps[operand->writer];
    const tensor *read = &operand->tensor, *written = &writer->output.tensor;
    const bool same = written->rank == read->rank &&
                      !memcmp(written->dims, read->dims, (size_t)read->rank * sizeof *read->dims);
    if (writer->outputs[1].tensor.rank || !tensor_same_type(read, written)) return NULL;
    return same || (may_be_reshaped && tensor_elems(written) == tensor_elems(read)) ? writer : NULL;
}

/* A fused stem surely spares a launch, and a trip to memory of the network's largest map. A prediction of a
 * somewhat longer time is too rough to outweigh that, above all on a card that the model was never fitted to.
 */
static double leeway_us(const builder *b, step_pair pair, const pending_step *both)
{
    const calibration *table = b->plan->device.calibration;
    if (!table || both->op != OP_CONV || !(both->params.conv.fusions & FUSE_RAW_INPUT)) return 0;
    const double leeway = table == &sm90_calibration ? 0.05 : 0.4;
    return leeway * (pair.earlier->choice.config.cost.time_us + pair.later->choice.config.cost.time_us);
}

static cnnrt_status try_rule(builder *b, size_t index, pending_step *d)
{
    for (int operand = MAX_OPERANDS - 1; operand >= 0; operand--) {
        pending_step *earlier = exclusive_writer(b, &d->inputs[operand], RULES[index].rule == fuse_copy),
                     both;
        const step_pair pair = {earlier, d, operand};
        if (!earlier || !RULES[index].rule(b, pair, &both)) continue;
        const double apart = choice_score(&earlier->choice) + choice_score(&d->choice);
        if (pending_choose(b, &both) >= apart + leeway_us(b, pair, &both)) continue;
        if (RULES[index].constants) TRY(RULES[index].constants(b, pair, &both));
        if (!both.float_reason) both.float_reason = d->float_reason;
        earlier->absorbed = true;
        *d = both;
        break;
    }
    return CNNRT_OK;
}

cnnrt_status fuse_steps(builder *b)
{
    for (pending_step *d = b->steps; d != b->steps + b->step_count && !b->options->keep_steps_apart; d++) {
        TRY(fuse_tile_means(b, d));
        for (size_t i = 0; i < COUNT_OF(RULES) && d->outputs[1].tensor.rank == 0; i++) TRY(try_rule(b, i, d));
    }
    return CNNRT_OK;
}
