/* A Conv of a picture whose large windows lie side by side, as a vision transformer's first does, becomes a
 * copy that makes each window a pixel, and a 1x1 Conv with the same weights. Otherwise every tap would be a
 * step of its own, with its three channels padded to eight. */
#include "runtime/passes/rewrite.h"

enum { MOST_CHANNELS = 4, LEAST_SIDE = 8 };

static bool cuts_patches(const graph *g, const node *n)
{
    if (!node_computes(n, OP_CONV) || n->params.conv.groups != 1 || is_quantised(g, n->inputs[CONV_INPUT]))
        return false;
    const window *w = &n->params.conv.window;
    const int64_t *x = g->values[n->inputs[CONV_INPUT]].shape.dims, *y = g->values[n->output].shape.dims;
    for (int axis = 0; axis < 2; axis++)
        if (w->size[axis] < LEAST_SIDE || w->stride[axis] != w->size[axis] || w->dilation[axis] > 1 ||
            w->pad_begin[axis] || x[AXIS_H + axis] != y[AXIS_H + axis] * w->size[axis])
            return false;
    return x[AXIS_C] <= MOST_CHANNELS;
}

static cnnrt_status flatten(graph *g, node *conv)
{
    int *x = &conv->inputs[CONV_INPUT];
    value filter = g->values[conv->inputs[CONV_FILTER]];
    const shape y = g->values[conv->output].shape;
    const int64_t n = y.dims[AXIS_N], p = y.dims[AXIS_H], q = y.dims[AXIS_W], c = filter.shape.dims[1],
                  r = filter.shape.dims[2], s = filter.shape.dims[3];
    const node reshape = {.kind = NODE_RESHAPE, .name = conv->name},
               transpose = {.kind = NODE_TRANSPOSE, .name = conv->name, .permutation = {0, 1, 3, 5, 2, 4}};
    TRY(add_view(g, reshape, (shape){6, {n, c, p, r, q, s}}, x));
    TRY(add_view(g, transpose, (shape){6, {n, c, r, s, p, q}}, x));
    TRY(add_view(g, reshape, (shape){4, {n, c * r * s, p, q}}, x));
    filter.shape = (shape){4, {y.dims[AXIS_C], c * r * s, 1, 1}};
    TRY(graph_add_value(g, &filter.shape, &conv->inputs[CONV_FILTER]));
    g->values[conv->inputs[CONV_FILTER]] = filter;
    conv->params.conv.window = ONE_TAP;
    return CNNRT_OK;
}

cnnrt_status pass_flatten_patches(graph *g, const value_use *uses)
{
    (void)uses;
    node *nodes, *end;
    TRY(take_nodes(g, &nodes, &end));
    for (node *n = nodes; n != end; n++) {
        if (cuts_patches(g, n)) TRY(flatten(g, n));
        TRY(graph_add_node(g, n));
    }
    return CNNRT_OK;
}
