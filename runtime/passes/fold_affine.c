/* Conv -> BatchNorm becomes Conv, if only the BatchNorm reads the output. So does any other x * scale +
 * shift with one constant a channel, after a Conv, ConvTranspose, Linear or another such node.
 *
 * The filter stays as it is, for other nodes may share it. The scale joins it when it is packed. */
#include "runtime/passes/rewrite.h"

#include <math.h>

/* One number a channel. */
typedef struct per_channel {
    const float *data;
    int64_t stride;
} per_channel;

/* x * multiplier / divisor * sign + addend * addend_sign */
typedef struct affine {
    int x;
    per_channel multiplier, divisor, addend;
    float sign, addend_sign;
} affine;

static const float ZERO = 0, ONE = 1;

static bool read_per_channel(const graph *g, int v, const shape *full, int channel_axis, per_channel *out)
{
    if (!is_per_channel(g, v, full->rank, channel_axis)) return false;
    *out = (per_channel){g->values[v].constant, shape_elems(&g->values[v].shape) > 1};
    return true;
}

static bool read_affine(const graph *g, const node *n, int channel_axis, affine *out)
{
    if (!node_computes(n, OP_ELEMENTWISE) || n->input_count < 2) return false;
    const shape *full = &g->values[n->output].shape;
    const bool swapped = g->values[n->inputs[0]].constant;
    const int other = n->inputs[!swapped];
    *out = (affine){n->inputs[swapped], {&ONE, 0}, {&ONE, 0}, {&ZERO, 0}, 1, 1};
    if (g->values[out->x].constant || !same_shape(g, out->x, n->output)) return false;
    switch (n->params.elementwise.kind) {
    case EW_SUB:
        *(swapped ? &out->sign : &out->addend_sign) = -1;
        return read_per_channel(g, other, full, channel_axis, &out->addend);
    case EW_ADD: return read_per_channel(g, other, full, channel_axis, &out->addend);
    case EW_MUL: return read_per_channel(g, other, full, channel_axis, &out->multiplier);
    case EW_DIV: return !swapped && read_per_channel(g, other, full, channel_axis, &out->divisor);
    case EW_MUL_ADD:
        return read_per_channel(g, other, full, channel_axis, &out->multiplier) &&
               read_per_channel(g, n->inputs[2], full, channel_axis, &out->addend);
    default: return false;
    }
}

static float at(per_channel numbers, int64_t channel)
{
    return numbers.data[channel * numbers.stride];
}

static float scale_at(const affine *a, int64_t channel)
{
    return at(a->multiplier, channel) / at(a->divisor, channel) * a->sign;
}

static float shift_at(const affine *a, int64_t channel)
{
    return at(a->addend, channel) * a->addend_sign;
}

static bool varies(const affine *a)
{
    return a->multiplier.stride || a->divisor.stride || a->addend.stride;
}

static affine filter_affine(const graph *g, const node *n)
{
    affine own = {NO_VALUE, {&ONE, 0}, {&ONE, 0}, {&ZERO, 0}, 1, 1};
    const int scale = node_input(n, CONV_SCALE), bias = node_input(n, CONV_BIAS);
    if (scale != NO_VALUE) own.multiplier = (per_channel){g->values[scale].constant, 1};
    if (bias != NO_VALUE) own.addend = (per_channel){g->values[bias].constant, 1};
    return own;
}

/* Adds the constants of second(first(x)). Leaves *scale as NO_VALUE if they are not all finite. */
static cnnrt_status compose(graph *g, const affine *first, const affine *second, const shape *s, int *scale,
                            int *shift)
{
    float *scales, *shifts;
    TRY(graph_add_constant(g, s, scale, &scales));
    TRY(graph_add_constant(g, s, shift, &shifts));
    for (int64_t c = 0; c < s->dims[0]; c++) {
        scales[c] = scale_at(first, c) * scale_at(second, c);
        shifts[c] = shift_at(first, c) * scale_at(second, c) + shift_at(second, c);
        if (!isfinite(scales[c]) || !isfinite(shifts[c])) *scale = NO_VALUE;
    }
    return CNNRT_OK;
}

static cnnrt_status fold_into(graph *g, node *earlier, node *later)
{
    const shape full = g->values[later->output].shape;
    const int channel_axis = earlier->kind == NODE_LINEAR ? full.rank - 1 : AXIS_C;
    const bool filters = ends_with_bias(earlier);
    affine first, second;
    if (channel_axis >= full.rank || !read_affine(g, later, channel_axis, &second)) return CNNRT_OK;
    if (filters)
        first = filter_affine(g, earlier);
    else if (!read_affine(g, earlier, channel_axis, &first))
        return CNNRT_OK;

    /* An elementwise node's constants broadcast, so they need the trailing axes. */
    const int64_t count = filters || varies(&first) || varies(&second) ? full.dims[channel_axis] : 1;
    const shape channels = {filters ? 1 : full.rank - channel_axis, {count, 1, 1, 1, 1, 1, 1, 1}};
    int scale, shift;
    TRY(compose(g, &first, &second, &channels, &scale, &shift));
    if (scale == NO_VALUE) return CNNRT_OK;
    if (!filters) {
        earlier->params.elementwise.kind = EW_MUL_ADD;
        earlier->inputs[0] = first.x;
    }
    set_operand(earlier, filters ? CONV_SCALE : 1, scale);
    set_operand(earlier, filters ? CONV_BIAS : 2, shift);
    absorb(earlier, later);
    return CNNRT_OK;
}

cnnrt_status pass_fold_affine(graph *g, const value_use *uses)
{
    for (node *n = g->nodes; n != g->nodes + g->node_count; n++) {
        if (!node_computes(n, OP_ELEMENTWISE) || !is_plain(n, n->params.elementwise.kind) ||
            n->input_count < 2)
            continue;
        node *earlier = sole_producer(g, uses, n->inputs[g->values[n->inputs[0]].constant != NULL]);
        if (earlier && (has_filter(earlier) || is_plain(earlier, earlier->params.elementwise.kind)))
            TRY(fold_into(g, earlier, n));
    }
    return CNNRT_OK;
}
