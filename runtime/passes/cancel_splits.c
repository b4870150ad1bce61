/* Split(Concat(Reshape(Concat(a, b)), ...)) becomes Concat(Reshape(a), ...) and the same of b, if the Split
 * parts just what the inner Concats joined. YOLOv8's head joins boxes and classes at each scale, then the
 * scales, and then parts the two again. Without the inner Concats, each convolution writes its final place.
 */
#include "runtime/passes/rewrite.h"

/* The one axis of which the node takes a range, or -1. */
static int sliced_axis(const graph *g, const node *n)
{
    if (n->kind != NODE_SLICE) return -1;
    const shape *from = &g->values[n->inputs[0]].shape, *to = &g->values[n->output].shape;
    int found = -1;
    for (int axis = 0; axis < to->rank; axis++) {
        if (n->step[axis] != 1 || (to->dims[axis] != from->dims[axis] && found >= 0)) return -1;
        if (to->dims[axis] != from->dims[axis]) found = axis;
    }
    return found;
}

/* The input of the inner Concat that gives v the slice's range, or NO_VALUE. */
static int inner_part(const graph *g, const value_use *uses, int v, const node *slice, int axis)
{
    const node *reshape = producer(g, uses, v);
    const node *inner =
        reshape && reshape->kind == NODE_RESHAPE ? producer(g, uses, reshape->inputs[0]) : NULL;
    if (!inner || inner->kind != NODE_CONCAT || inner->axis != axis) return NO_VALUE;
    for (int i = 0; i <= axis; i++)
        if (g->values[inner->output].shape.dims[i] != g->values[v].shape.dims[i]) return NO_VALUE;
    int64_t start = 0;
    for (const int *part = inner->inputs; part != inner->inputs + inner->input_count; part++) {
        const int64_t size = g->values[*part].shape.dims[axis];
        if (start == slice->start[axis] && size == g->values[slice->output].shape.dims[axis])
            return !g->values[*part].constant && same_type(g, *part, slice->output) &&
                           same_type(g, inner->output, slice->output)
                       ? *part
                       : NO_VALUE;
        start += size;
    }
    return NO_VALUE;
}

/* before is the graph as the pass found it. Leaves n as it is, or makes it the new Concat. */
static cnnrt_status cancel(graph *g, const graph *before, const value_use *uses, node *n)
{
    const int axis = sliced_axis(before, n);
    const node *outer = axis < 0 ? NULL : producer(before, uses, n->inputs[0]);
    if (!outer || outer->kind != NODE_CONCAT || outer->axis == axis) return CNNRT_OK;
    int *parts = region_alloc(&g->memory, (size_t)outer->input_count, sizeof *parts);
    if (!parts) return out_of_memory();
    for (int i = 0; i < outer->input_count; i++) {
        parts[i] = inner_part(before, uses, outer->inputs[i], n, axis);
        if (parts[i] == NO_VALUE) return CNNRT_OK;
    }
    for (int i = 0; i < outer->input_count; i++) {
        shape s = g->values[outer->inputs[i]].shape;
        s.dims[axis] = g->values[n->output].shape.dims[axis];
        TRY(add_view(g, (node){.kind = NODE_RESHAPE, .name = outer->name}, s, &parts[i]));
    }
    const int output = n->output;
    *n = *outer;
    n->inputs = parts;
    n->output = output;
    return CNNRT_OK;
}

cnnrt_status pass_cancel_splits(graph *g, const value_use *uses)
{
    graph before = *g;
    node *nodes, *end;
    TRY(take_nodes(g, &nodes, &end));
    for (const node *n = nodes; n != end; n++) {
        node own = *n;
        before.values = g->values;
        TRY(cancel(g, &before, uses, &own));
        TRY(graph_add_node(g, &own));
    }
    return CNNRT_OK;
}
