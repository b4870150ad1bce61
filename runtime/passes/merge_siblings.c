/* 1x1 convolutions that read one tensor, with the same stride and activation, become one convolution and a
 * Slice for each: one launch, and one read of the input.
 *
 * Where a Concat starts with one of them, that one goes last. The Concat then starts with the whole merged
 * output, and a Slice drops the channels in front, so that every part is still written in place. */
#include "runtime/passes/rewrite.h"

#include <string.h>

enum { MAX_SIBLINGS = 8, CHANNEL_ALIGNMENT = 8 };

typedef struct family {
    const node *members[MAX_SIBLINGS];
    int count;
    const node *concat; /* Starts with the last member, or NULL. */
    int merged;         /* The merged output, once it exists. */
} family;

static bool can_merge(const graph *g, const node *n)
{
    return node_computes(n, OP_CONV) && conv_is_pointwise(&n->params.conv) &&
           node_input(n, CONV_RESIDUAL) == NO_VALUE && node_input(n, CONV_STEP) == NO_VALUE &&
           g->values[n->output].shape.dims[AXIS_C] % CHANNEL_ALIGNMENT == 0;
}

static bool are_alike(const node *a, const node *b)
{
    const conv_params *x = &a->params.conv, *y = &b->params.conv;
    return x->window.stride[0] == y->window.stride[0] && x->window.stride[1] == y->window.stride[1] &&
           x->activation.kind == y->activation.kind && x->activation.alpha == y->activation.alpha &&
           x->activation.beta == y->activation.beta;
}

/* Returns whether n joined. A member that a Concat reads in any other way would cost a copy. */
static bool join(const graph *g, const value_use *uses, const node *n, family *f)
{
    const value_use *use = &uses[n->output];
    const node *reader = use->last_reader == NO_NODE ? NULL : &g->nodes[use->last_reader];
    if (!reader || f->count == MAX_SIBLINGS || (f->count && !are_alike(f->members[0], n))) return false;
    const bool concatenated = reader->kind == NODE_CONCAT;
    if (concatenated && (f->concat || use->readers > 1 || is_quantised(g, reader->output) ||
                         reader->axis != AXIS_C || reader->inputs[0] != n->output))
        return false;
    f->members[f->count++] = n;
    if (f->concat) {
        f->members[f->count - 1] = f->members[f->count - 2];
        f->members[f->count - 2] = n;
    }
    if (concatenated) f->concat = reader;
    return true;
}

static cnnrt_status add_channel_slice(graph *g, const char *name, int from, int64_t first_channel, int to)
{
    return graph_add_node(g, &(node){.kind = NODE_SLICE,
                                     .name = name,
                                     .inputs = &from,
                                     .input_count = 1,
                                     .output = to,
                                     .start = {0, first_channel},
                                     .step = {1, 1, 1, 1}});
}

/* Stacks one constant operand of all members. Those that lack it get `absent` for each channel. */
static cnnrt_status stack(graph *g, const family *f, int operand, const shape *s, float absent, int *out)
{
    float *to;
    TRY(graph_add_constant(g, s, out, &to));
    for (int i = 0; i < f->count; i++) {
        const int part = node_input(f->members[i], operand);
        const int64_t count =
            g->values[f->members[i]->output].shape.dims[AXIS_C] * (shape_elems(s) / s->dims[0]);
        for (int64_t j = 0; j < count; j++) *to++ = part == NO_VALUE ? absent : g->values[part].floats[j];
    }
    return CNNRT_OK;
}

static int64_t merged_channels(const graph *g, const family *f)
{
    int64_t channels = 0;
    for (int i = 0; i < f->count; i++) channels += g->values[f->members[i]->output].shape.dims[AXIS_C];
    return channels;
}

/* Whether merging is worth it, and keeps every tensor within its limit. */
static bool is_merged(const graph *g, const family *f)
{
    if (!f || f->count < 2) return false;
    const int64_t channels = merged_channels(g, f);
    const shape *widest = &g->values[f->concat ? f->concat->output : f->members[0]->output].shape;
    const int64_t inputs = g->values[f->members[0]->inputs[CONV_INPUT]].shape.dims[AXIS_C];
    return channels + widest->dims[AXIS_C] <=
           MAX_TENSOR_ELEMS / max_i64(inputs, shape_elems(widest) / widest->dims[AXIS_C]);
}

static cnnrt_status add_merged_conv(graph *g, family *f)
{
    node conv = *f->members[0];
    shape output = g->values[conv.output].shape, filter = g->values[conv.inputs[CONV_FILTER]].shape;
    output.dims[AXIS_C] = filter.dims[0] = merged_channels(g, f);
    const shape channels = {1, {filter.dims[0]}};
    int inputs[CONV_SCALE + 1] = {conv.inputs[CONV_INPUT]};
    TRY(stack(g, f, CONV_FILTER, &filter, 0, &inputs[CONV_FILTER]));
    TRY(stack(g, f, CONV_BIAS, &channels, 0, &inputs[CONV_BIAS]));
    TRY(stack(g, f, CONV_SCALE, &channels, 1, &inputs[CONV_SCALE]));
    TRY(graph_add_value(g, &output, &f->merged));
    conv.inputs = inputs;
    conv.input_count = COUNT_OF(inputs);
    conv.output = f->merged;
    TRY(graph_add_node(g, &conv));
    int64_t first_channel = 0;
    for (int i = 0; i < f->count; i++) {
        TRY(add_channel_slice(g, f->members[i]->name, f->merged, first_channel, f->members[i]->output));
        first_channel += g->values[f->members[i]->output].shape.dims[AXIS_C];
    }
    return CNNRT_OK;
}

static cnnrt_status add_widened_concat(graph *g, const family *f)
{
    node concat = *f->concat;
    shape wide = g->values[concat.output].shape;
    const int64_t extra = merged_channels(g, f) - g->values[concat.inputs[0]].shape.dims[AXIS_C];
    wide.dims[AXIS_C] += extra;
    TRY(graph_add_value(g, &wide, &concat.output));
    concat.inputs[0] = f->merged;
    TRY(graph_add_node(g, &concat));
    return add_channel_slice(g, concat.name, concat.output, extra, f->concat->output);
}

static cnnrt_status merge(graph *g, const value_use *uses, region *scratch)
{
    const node *nodes = g->nodes;
    const int node_count = g->node_count;
    family **of_input = region_alloc(scratch, (size_t)g->value_count, sizeof(family *));
    family **of_node = region_alloc(scratch, (size_t)node_count, sizeof(family *));
    if (!of_input || !of_node) return out_of_memory();
    for (int i = 0; i < node_count; i++) {
        if (!can_merge(g, &nodes[i]) || uses[nodes[i].inputs[CONV_INPUT]].readers < 2) continue;
        family **f = &of_input[nodes[i].inputs[CONV_INPUT]];
        if (!*f) *f = region_alloc(scratch, 1, sizeof **f);
        if (!*f) return out_of_memory();
        (*f)->merged = NO_VALUE;
        if (join(g, uses, &nodes[i], *f)) of_node[i] = *f;
        if ((*f)->concat) of_node[(*f)->concat - nodes] = *f;
    }

    g->nodes = NULL;
    g->node_count = g->node_capacity = 0;
    for (int i = 0; i < node_count; i++) {
        family *f = of_node[i];
        if (!is_merged(g, f))
            TRY(graph_add_node(g, &nodes[i]));
        else if (f->merged == NO_VALUE)
            TRY(add_merged_conv(g, f));
        else if (f->concat == &nodes[i])
            TRY(add_widened_concat(g, f));
    }
    return CNNRT_OK;
}

cnnrt_status pass_merge_siblings(graph *g, const value_use *uses)
{
    region scratch = {0};
    const cnnrt_status status = merge(g, uses, &scratch);
    region_release(&scratch);
    return status;
}
