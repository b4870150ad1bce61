/* What a convolution can take over from its neighbours. */
#include "kernels/quantisation.h"
#include "runtime/planner/fuse/rules.h"

/* Whether the pair meets at a convolution's input, and that is still read as it is. */
static bool meets_plain_input(step_pair pair)
{
    return pair.later->op == OP_CONV && pair.operand == CONV_INPUT &&
           !(pair.later->params.conv.fusions & INPUT_FUSIONS);
}

/* The conversion of the model's input, into the first convolution. */
bool fuse_raw_input(const builder *b, step_pair pair, pending_step *both)
{
    (void)b;
    const pending_step *copy = pair.earlier, *conv = pair.later;
    const tensor *raw = &copy->inputs[0].tensor;
    if (!meets_plain_input(pair) || !step_is_plain(copy, EW_COPY) || raw->rank != 4) return false;
    if (raw->type != ELEM_F32 && !tensor_same_type(raw, &copy->output.tensor)) return false;
    if (!tensor_is_dense(raw) && tensor_pixel_pitch(raw) != raw->dims[AXIS_C]) return false;
    *both = *conv;
    both->inputs[CONV_INPUT] = copy->inputs[0];
    both->inputs[CONV_INPUT].tensor.quantisation = copy->output.tensor.quantisation;
    both->params.conv.fusions |= FUSE_RAW_INPUT;
    return true;
}

/* A global average pool, into the classifier. */
bool fuse_averaged_input(const builder *b, step_pair pair, pending_step *both)
{
    (void)b;
    const pending_step *mean = pair.earlier, *conv = pair.later;
    const tensor *map = &mean->inputs[0].tensor, *averaged = &conv->inputs[CONV_INPUT].tensor;
    if (!meets_plain_input(pair) || !conv_is_pointwise(&conv->params.conv) || mean->op != OP_REDUCE ||
        mean->params.across.kind != REDUCE_MEAN || map->type != averaged->type ||
        !tensor_has_aligned_pixels(map) || averaged->dims[AXIS_H] != 1 || averaged->dims[AXIS_W] != 1 ||
        mean->params.across.axes != (1u << AXIS_H | 1u << AXIS_W))
        return false;
    *both = *conv;
    both->inputs[CONV_INPUT] = mean->inputs[0];
    both->params.conv.fusions |= FUSE_AVERAGED_INPUT;
    return true;
}

/* The product with a squeeze-and-excite gate, into the 1x1 convolution after it. */
bool fuse_gate(const builder *b, step_pair pair, pending_step *both)
{
    const pending_step *product = pair.earlier, *conv = pair.later;
    if (!meets_plain_input(pair) || !conv_is_pointwise(&conv->params.conv) || !step_is_plain(product, EW_MUL))
        return false;
    const int own = tensor_has_aligned_pixels(&product->inputs[1].tensor);
    view gate = product->inputs[!own];
    for (int axis = AXIS_H; axis <= AXIS_W; axis++) {
        if (gate.tensor.dims[axis] > 1 && gate.tensor.strides[axis]) return false;
        gate.tensor.dims[axis] = 1;
    }
    const view *operands[] = {&product->inputs[own], &gate};
    for (int i = 0; i < 2; i++)
        if (view_is_constant(b, operands[i]) || operands[i]->tensor.type != product->output.tensor.type ||
            !tensor_has_aligned_pixels(&operands[i]->tensor))
            return false;
    *both = *conv;
    both->inputs[CONV_INPUT] = *operands[0];
    both->inputs[CONV_GATE] = gate;
    both->params.conv.fusions |= FUSE_GATED_INPUT;
    return true;
}

/* A max pool, into the convolution before it. */
bool fuse_max_pool(const builder *b, step_pair pair, pending_step *both)
{
    (void)b;
    const pending_step *conv = pair.earlier, *pool = pair.later;
    if (pool->op != OP_POOL || pool->params.pool.kind != POOL_MAX || conv->op != OP_CONV ||
        (conv->params.conv.fusions & ~(FUSE_RAW_INPUT | FUSE_REQUANTISATION)) ||
        !step_lacks(conv, CONV_RESIDUAL))
        return false;
    *both = *conv;
    both->output = pool->output;
    both->params.conv.fusions |= FUSE_MAX_POOL;
    both->params.conv.pool = pool->params.pool.window;
    return true;
}

/* Whether the convolution's epilogue is still open for arithmetic on each of its results. */
static bool can_take_arithmetic(const pending_step *conv, const pending_step *arithmetic)
{
    if (!operation_convolves(conv->op) || conv->output.tensor.type == ELEM_Q8) return false;
    const unsigned fusions = conv->params.conv.fusions;
    const elem_type type = arithmetic->output.tensor.type;
    return !(fusions & (FUSE_MAX_POOL | FUSE_LATE_RESIDUAL)) &&
           (type == conv->output.tensor.type || (type == ELEM_Q8 && fusions & FUSE_REQUANTISATION)) &&
           tensor_has_aligned_pixels(&arithmetic->output.tensor);
}

/* A sum, into the activated convolution that is one of its operands. */
bool fuse_late_residual(const builder *b, step_pair pair, pending_step *both)
{
    const pending_step *conv = pair.earlier, *sum = pair.later;
    const view *other = &sum->inputs[!pair.operand];
    if (!step_is_plain(sum, EW_ADD) || conv->op != OP_CONV || !can_take_arithmetic(conv, sum) ||
        !step_lacks(conv, CONV_RESIDUAL) || view_is_constant(b, other) ||
        other->tensor.type != sum->output.tensor.type || !tensor_has_aligned_pixels(&other->tensor))
        return false;
    *both = *conv;
    both->inputs[CONV_RESIDUAL] = *other;
    both->output = sum->output;
    both->params.conv.fusions |= FUSE_LATE_RESIDUAL;
    return true;
}

bool round_in_epilogue(pending_step *conv)
{
    conv_params *params = &conv->params.conv;
    if (conv->op != OP_CONV || conv->output.tensor.type != ELEM_Q8 || params->rounding.step != 0 ||
        !activation_is_clip(params->activation) || !step_lacks(conv, CONV_RESIDUAL))
        return false;
    params->rounding = rounding_after_clip(rounding_of(conv->output.tensor.quantisation), params->activation);
    params->activation = (activation){ACT_NONE, 0, 0};
    return true;
}

/* A shortcut that strides is ready long before the block's last convolution, so it is the one to stay alone.
 */
static bool leaves_sum_to(const builder *b, const pending_step *conv, const view *other)
{
    if (conv->op != OP_CONV || other->writer == NO_STEP) return false;
    pending_step rival = b->steps[other->writer];
    return round_in_epilogue(&rival) && !(rival.params.conv.fusions & FUSE_MAX_POOL) &&
           rival.params.conv.window.stride[0] < conv->params.conv.window.stride[0];
}

/* A sum or an activation between two quantisations, into the convolution that makes the first. */
bool fuse_requantised(const builder *b, step_pair pair, pending_step *both)
{
    const pending_step *d = pair.later;
    const elementwise_params *own = &d->params.elementwise;
    const view *other = &d->inputs[!pair.operand];
    if (d->op != OP_ELEMENTWISE || (own->kind != EW_ADD && own->kind != EW_COPY) ||
        !step_lacks(d, elementwise_arity(own->kind)) || step_is_plain(d, EW_COPY) ||
        own->activation.kind == ACT_EXP || !tensor_has_aligned_pixels(&d->output.tensor))
        return false;
    if (own->kind == EW_ADD &&
        (view_is_constant(b, other) || other->tensor.type != d->output.tensor.type ||
         !tensor_has_aligned_pixels(&other->tensor) || leaves_sum_to(b, pair.earlier, other)))
        return false;
    *both = *pair.earlier;
    if (!round_in_epilogue(both) || both->params.conv.fusions & FUSE_MAX_POOL) return false;
    both->inputs[CONV_RESIDUAL] = *other;
    both->params.conv.activation = own->activation;
    both->output = d->output;
    const elem_type type = d->output.tensor.type;
    return type == ELEM_Q8 || type == precision_storage(b->plan->precision);
}

static bool is_channel_constant(const builder *b, const view *v)
{
    bool varies_otherwise = false;
    for (int axis = 0; axis < 4; axis++)
        varies_otherwise |= axis != AXIS_C && v->tensor.dims[axis] > 1 && v->tensor.strides[axis];
    return view_is_constant(b, v) && v->tensor.type == ELEM_F32 && !varies_otherwise;
}

/* A PRelu, a scale or a shift with one constant a channel, into the convolution's ramp. */
bool fuse_ramp(const builder *b, step_pair pair, pending_step *both)
{
    const pending_step *conv = pair.earlier, *d = pair.later;
    const elementwise_kind kind = d->params.elementwise.kind;
    const bool commutes = kind == EW_ADD || kind == EW_MUL;
    const bool fits = commutes || (pair.operand == 0 &&
                                   (kind == EW_MUL_ADD || (kind == EW_PRELU && step_lacks(conv, CONV_RAMP))));
    if (!step_is_plain(d, kind) || !fits || !can_take_arithmetic(conv, d)) return false;
    for (int i = 0; i < elementwise_arity(kind); i++)
        if (i != pair.operand && !is_channel_constant(b, &d->inputs[i])) return false;
    *both = *conv;
    both->inputs[CONV_RAMP].tensor = tensor_dense(ELEM_F32, 2, (int64_t[]){d->output.tensor.dims[AXIS_C], 4});
    both->output = d->output;
    both->params.conv.fusions |= FUSE_RAMP;
    return true;
}

static const void *constant_of(const builder *b, const view *v)
{
    return (const char *)b->plan->buffers[v->place.buffer].constant + v->place.offset_bytes;
}

static float channel_number(const builder *b, const view *v, int64_t k)
{
    return ((const float *)constant_of(b, v))[k * v->tensor.strides[AXIS_C]];
}

cnnrt_status make_ramps(builder *b, step_pair pair, pending_step *both)
{
    const pending_step *d = pair.later;
    const elementwise_kind kind = d->params.elementwise.kind;
    const int64_t channels = both->output.tensor.dims[AXIS_C];
    const channel_ramp *before =
        step_lacks(pair.earlier, CONV_RAMP) ? NULL : constant_of(b, &pair.earlier->inputs[CONV_RAMP]);
    channel_ramp *ramps = region_alloc(&b->plan->memory, (size_t)channels, sizeof *ramps);
    if (!ramps) return out_of_memory();
    for (int64_t k = 0; k < channels; k++) {
        const channel_ramp old = before ? before[k] : (channel_ramp){.below = 1, .above = 1};
        const float number = channel_number(b, &d->inputs[!pair.operand], k);
        const float scale = kind == EW_MUL || kind == EW_MUL_ADD ? number : 1;
        const float shift = kind == EW_ADD       ? number
                            : kind == EW_MUL_ADD ? channel_number(b, &d->inputs[2], k)
                                                 : 0;
        ramps[k] = (channel_ramp){.below = kind == EW_PRELU ? number : old.below * scale,
                                  .above = old.above * scale,
                                  .shift = before ? old.shift * scale + shift : shift};
    }
    return new_constant_view(b, &(value){.shape = {2, {channels, 4}}, .constant = ramps},
                             &both->inputs[CONV_RAMP]);
}
