/* The passes, and what they share. */
#ifndef CNNRT_RUNTIME_PASSES_REWRITE_H
#define CNNRT_RUNTIME_PASSES_REWRITE_H

#include "runtime/base/error.h"
#include "runtime/graph/uses.h"

/* uses describes the graph as the pass found it. */
cnnrt_status pass_recognise_activations(graph *g, const value_use *uses);
cnnrt_status pass_recognise_layer_norms(graph *g, const value_use *uses);
cnnrt_status pass_recognise_shuffles(graph *g, const value_use *uses);
cnnrt_status pass_recognise_soft_argmax(graph *g, const value_use *uses);
cnnrt_status pass_rejoin_splits(graph *g, const value_use *uses);
cnnrt_status pass_cancel_splits(graph *g, const value_use *uses);
cnnrt_status pass_sink_transposes(graph *g, const value_use *uses);
cnnrt_status pass_repeat_channels(graph *g, const value_use *uses);
cnnrt_status pass_fold_pads(graph *g, const value_use *uses);
cnnrt_status pass_fold_affine(graph *g, const value_use *uses);
cnnrt_status pass_merge_branches(graph *g, const value_use *uses);
cnnrt_status pass_fuse_epilogues(graph *g, const value_use *uses);
cnnrt_status pass_read_codes(graph *g, const value_use *uses);
cnnrt_status pass_write_codes(graph *g, const value_use *uses);
cnnrt_status pass_unflatten_linear(graph *g, const value_use *uses);
cnnrt_status pass_flatten_patches(graph *g, const value_use *uses);
cnnrt_status pass_align_channels(graph *g, const value_use *uses);
cnnrt_status pass_merge_siblings(graph *g, const value_use *uses);
cnnrt_status pass_nest_concats(graph *g, const value_use *uses);

/* For a pass that inserts nodes: empties the graph's list, which the pass then fills again. */
static inline cnnrt_status take_nodes(graph *g, node **first, node **end)
{
    *first = g->nodes;
    *end = g->nodes + g->node_count;
    g->node_count = g->node_capacity = 0;
    g->nodes = region_alloc(&g->memory, 0, sizeof(node));
    return g->nodes ? CNNRT_OK : out_of_memory();
}

/* Appends a Reshape or a Transpose of *v, and makes *v its result. */
static inline cnnrt_status add_view(graph *g, node view, shape result, int *v)
{
    int input = *v;
    view.inputs = &input;
    view.input_count = 1;
    TRY(add_value_like(g, input, result, &view.output));
    *v = view.output;
    return graph_add_node(g, &view);
}

/* A constant of indices, which the graph's memory already holds. */
static inline cnnrt_status add_indices(graph *g, const int32_t *indices, int64_t count, int *id)
{
    TRY(graph_add_value(g, &(shape){1, {count}}, id));
    g->values[*id].type = ELEM_I32;
    g->values[*id].constant = indices;
    return CNNRT_OK;
}

/* The node that writes v. NULL for an input, a constant or NO_VALUE. */
static inline const node *producer(const graph *g, const value_use *uses, int v)
{
    return v == NO_VALUE || uses[v].producer == NO_NODE ? NULL : &g->nodes[uses[v].producer];
}

/* NULL unless v is a constant of one number. */
static inline const float *scalar_of(const graph *g, int v)
{
    return shape_elems(&g->values[v].shape) == 1 && g->values[v].type == ELEM_F32 ? g->values[v].constant
                                                                                  : NULL;
}

/* Whether v is a constant of one number, or of one for each channel of a result of this rank. */
static inline bool is_per_channel(const graph *g, int v, int rank, int channel_axis)
{
    const value *own = &g->values[v];
    const int axis = channel_axis - (rank - own->shape.rank);
    const int64_t count = shape_elems(&own->shape);
    return own->constant && (count <= 1 || (axis >= 0 && own->shape.dims[axis] == count));
}

/* Of such a constant, which may be NO_VALUE. */
static inline float number_for(const graph *g, int v, int64_t channel, float absent)
{
    return v == NO_VALUE ? absent : g->values[v].floats[channel % shape_elems(&g->values[v].shape)];
}

/* The node that writes v, if only one operand in the whole graph reads v. Otherwise NULL. */
static inline node *sole_producer(const graph *g, const value_use *uses, int v)
{
    return uses[v].readers == 1 && uses[v].producer != NO_NODE ? &g->nodes[uses[v].producer] : NULL;
}

/* The earlier node takes the later one's place and output, where every operand of both is ready. */
static inline void absorb(node *earlier, node *later)
{
    const int output = later->output;
    *later = *earlier;
    later->output = output;
    earlier->output = NO_VALUE;
}

static inline void set_operand(node *n, int operand, int v)
{
    while (n->input_count <= operand) n->inputs[n->input_count++] = NO_VALUE;
    n->inputs[operand] = v;
}

/* Whether n has a filter, and nothing after its bias. */
static inline bool ends_with_bias(const node *n)
{
    return n && has_filter(n) && n->params.conv.activation.kind == ACT_NONE &&
           node_input(n, CONV_RESIDUAL) == NO_VALUE;
}

/* Whether n is this arithmetic, with no activation after it. */
static inline bool is_plain(const node *n, elementwise_kind kind)
{
    return n && node_computes(n, OP_ELEMENTWISE) && n->params.elementwise.kind == kind &&
           n->params.elementwise.activation.kind == ACT_NONE;
}

/* The activation that is all that n does. ACT_NONE for any other node. */
static inline activation_kind lone_activation(const node *n)
{
    const bool copies = n && node_computes(n, OP_ELEMENTWISE) && n->params.elementwise.kind == EW_COPY;
    return copies ? n->params.elementwise.activation.kind : ACT_NONE;
}

static inline bool same_shape(const graph *g, int a, int b)
{
    return shape_equal(&g->values[a].shape, &g->values[b].shape);
}

#endif
