/* Conv(x) + Conv(x) becomes one Conv, if one filter's taps are all among the other's, and only the sum reads
 * them. So does Conv(x) + BatchNorm(x). These are the blocks of RepVGG, MobileOne and FastViT as they are
 * trained. */
#include "runtime/passes/rewrite.h"

typedef struct branch {
    int x;
    const node *conv; /* NULL for one that only scales and shifts x. */
    int scale, shift; /* Constants of one number, or of one for each channel. Either may be NO_VALUE. */
    struct window window;
} branch;

static branch branch_of(const graph *g, const value_use *uses, int v)
{
    const node *n = sole_producer(g, uses, v);
    if (ends_with_bias(n) && node_computes(n, OP_CONV) && !g->values[n->inputs[CONV_FILTER]].steps)
        return (branch){n->inputs[CONV_INPUT], n, node_input(n, CONV_SCALE), node_input(n, CONV_BIAS),
                        n->params.conv.window};
    if (is_plain(n, EW_MUL_ADD) && same_shape(g, n->inputs[0], v) &&
        is_per_channel(g, n->inputs[1], 4, AXIS_C) && is_per_channel(g, n->inputs[2], 4, AXIS_C))
        return (branch){n->inputs[0], NULL, n->inputs[1], n->inputs[2], ONE_TAP};
    return (branch){v, NULL, NO_VALUE, NO_VALUE, ONE_TAP};
}

/* Which of the wide window's taps reads the same pixel as this one of the other's, or -1. */
static int same_tap(const window *wide, const window *other, int axis, int tap)
{
    const int64_t distance =
        (int64_t)tap * other->dilation[axis] - other->pad_begin[axis] + wide->pad_begin[axis];
    const bool exists =
        distance >= 0 && distance <= window_halo(wide, axis) && distance % wide->dilation[axis] == 0;
    return exists ? (int)(distance / wide->dilation[axis]) : -1;
}

static bool covers(const graph *g, const branch *wide, const branch *other)
{
    if (wide->x != other->x) return false;
    for (int axis = 0; axis < 2; axis++) {
        if (wide->window.stride[axis] != other->window.stride[axis]) return false;
        for (int tap = 0; tap < other->window.size[axis]; tap++)
            if (same_tap(&wide->window, &other->window, axis, tap) < 0) return false;
    }
    if (other->conv) return other->conv->params.conv.groups == wide->conv->params.conv.groups;
    /* A bare x is a residual, which costs little. A weight of about 1 in 16 bits would lose its last digits,
     * but depthwise weights stay fp32. */
    return other->scale != NO_VALUE || g->values[wide->conv->inputs[CONV_FILTER]].shape.dims[1] == 1;
}

static void add_branch(const graph *g, const branch *b, const window *wide, const shape *s, float *filter,
                       float *bias)
{
    const float *weight = b->conv ? g->values[b->conv->inputs[CONV_FILTER]].floats : NULL;
    for (int64_t k = 0; k < s->dims[0]; k++) {
        const float scale = number_for(g, b->scale, k, 1);
        bias[k] += number_for(g, b->shift, k, 0);
        for (int64_t c = 0; c < s->dims[1]; c++, filter += s->dims[2] * s->dims[3])
            for (int row = 0; row < b->window.size[0]; row++)
                for (int column = 0; column < b->window.size[1]; column++)
                    filter[same_tap(wide, &b->window, 0, row) * s->dims[3] +
                           same_tap(wide, &b->window, 1, column)] +=
                        scale * (weight ? *weight++ : (float)(c == k % s->dims[1]));
    }
}

static cnnrt_status merge(graph *g, const branch *wide, const branch *other, node *sum)
{
    const shape s = g->values[wide->conv->inputs[CONV_FILTER]].shape;
    int filter, bias;
    float *weights, *shifts;
    TRY(graph_add_constant(g, &s, &filter, &weights));
    TRY(graph_add_constant(g, &(shape){1, {s.dims[0]}}, &bias, &shifts));
    add_branch(g, wide, &wide->window, &s, weights, shifts);
    add_branch(g, other, &wide->window, &s, weights, shifts);
    absorb(&g->nodes[wide->conv - g->nodes], sum);
    sum->inputs[CONV_FILTER] = filter;
    set_operand(sum, CONV_BIAS, bias);
    set_operand(sum, CONV_SCALE, NO_VALUE);
    return CNNRT_OK;
}

cnnrt_status pass_merge_branches(graph *g, const value_use *uses)
{
    for (node *n = g->nodes; n != g->nodes + g->node_count; n++) {
        if (!is_plain(n, EW_ADD) || !same_shape(g, n->inputs[0], n->inputs[1])) continue;
        const branch both[] = {branch_of(g, uses, n->inputs[0]), branch_of(g, uses, n->inputs[1])};
        const branch *wide = &both[0], *other = &both[1];
        if (!wide->conv || !covers(g, wide, other)) wide = &both[1], other = &both[0];
        if (wide->conv && covers(g, wide, other)) TRY(merge(g, wide, other, n));
    }
    return CNNRT_OK;
}
