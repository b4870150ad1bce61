/* A map that is split or joined at channels that are no multiple of 8 gets spare channels after each part.
 * Every part then starts on 16 bytes, so it is read and written in place by the fast kernels, with no copy.
 *
 * The maps that share channels through slices, Concats and operations on single channels form a web. It
 * changes as a whole, if dense convolutions are all that lead in and out: those give a spare channel zero
 * weights, as an output and as an input. Res2Net, GhostNet, MixNet and InceptionNeXt are full of such webs.
 */
#include "runtime/passes/rewrite.h"

#include <string.h>

enum { ALIGNMENT = 8, MOST_CHANNELS = 4096, MOST_ROUNDS = 64 };
static const double MOST_GROWTH = 1.5; /* Of a web's maps together. One alone may double. */

typedef struct map_state {
    int web; /* A value of the same web, which leads to the one that stands for it. */
    bool
        *cuts; /* Whether a part starts at this channel, up to the one past the last. NULL if it is no map. */
    /* Of the web. */
    bool is_pinned, has_odd_cut;
    double elems, spread_elems;
} map_state;

/* The channels of part are those of whole, from first on. */
typedef struct tie {
    int part, whole;
    int64_t first;
} tie;

typedef struct aligner {
    graph *g;
    region scratch;
    map_state *maps;
    tie *ties;
    int value_count, tie_count, tie_capacity;
} aligner;

static int64_t channels_of(const graph *g, int v)
{
    return g->values[v].shape.dims[AXIS_C];
}

static map_state *web_of(const aligner *a, int v)
{
    while (a->maps[v].web != v) v = a->maps[v].web = a->maps[a->maps[v].web].web;
    return &a->maps[v];
}

static void pin(const aligner *a, int v)
{
    if (v != NO_VALUE) web_of(a, v)->is_pinned = true;
}

static cnnrt_status add_tie(aligner *a, int part, int whole, int64_t first)
{
    if (part == NO_VALUE) return CNNRT_OK;
    map_state *absorbed = web_of(a, part), *kept = web_of(a, whole);
    kept->is_pinned |= absorbed->is_pinned;
    absorbed->web = kept->web;
    if (!a->maps[part].cuts || !a->maps[whole].cuts) return CNNRT_OK;
    a->ties = region_grow(&a->scratch, a->ties, a->tie_count, &a->tie_capacity, sizeof *a->ties);
    if (!a->ties) return out_of_memory();
    a->ties[a->tie_count++] = (tie){part, whole, first};
    return CNNRT_OK;
}

/* Of an elementwise operand: the axis that meets the result's channels, or -1 if one number serves them all.
 */
static int channel_axis(const graph *g, int operand)
{
    const shape *s = &g->values[operand].shape;
    return s->rank >= 3 && s->dims[s->rank - 3] > 1 ? s->rank - 3 : -1;
}

static bool is_dense_conv(const node *n)
{
    return node_computes(n, OP_CONV) && n->params.conv.groups == 1;
}

/* Whether it takes spare channels, and leaves finite numbers in them. */
static bool takes_spares(const graph *g, const node *n)
{
    if (g->values[n->output].shape.rank != 4 || n->extra_outputs) return false;
    if (n->kind != NODE_COMPUTE)
        return n->kind == NODE_CONCAT || (n->kind == NODE_SLICE && n->step[AXIS_C] == 1);
    const elementwise_params *arithmetic = &n->params.elementwise;
    const resize_axis *resized = &n->params.resize.axes[AXIS_C];
    switch (n->op) {
    case OP_CONV: {
        const shape *filter = &g->values[n->inputs[CONV_FILTER]].shape;
        return node_input(n, CONV_STEP) == NO_VALUE && n->params.conv.activation.kind <= ACT_ERF &&
               shape_elems(filter) < MAX_TENSOR_ELEMS / 256 &&
               (is_dense_conv(n) || (filter->dims[0] == n->params.conv.groups && filter->dims[1] == 1));
    }
    case OP_ELEMENTWISE:
        return arithmetic->kind != EW_DIV && arithmetic->kind != EW_POW &&
               arithmetic->activation.kind <= ACT_ERF;
    case OP_POOL: return true;
    case OP_REDUCE: return !(n->params.across.axes >> AXIS_C & 1);
    case OP_RESIZE:
        return channels_of(g, n->inputs[0]) == channels_of(g, n->output) &&
               resized->numerator == resized->denominator && resized->shift + resized->offset == 0;
    default: return false;
    }
}

static cnnrt_status tie_node(aligner *a, const node *n)
{
    const graph *g = a->g;
    if (!takes_spares(g, n)) {
        for (int i = 0; i < n->input_count; i++) pin(a, n->inputs[i]);
        for (int i = 0; i <= n->extra_outputs; i++) pin(a, n->outputs[i]);
        return CNNRT_OK;
    }
    if (n->kind == NODE_SLICE) return add_tie(a, n->output, n->inputs[0], n->start[AXIS_C]);
    if (node_computes(n, OP_CONV)) {
        TRY(add_tie(a, node_input(n, CONV_RESIDUAL), n->output, 0));
        return is_dense_conv(n) ? CNNRT_OK : add_tie(a, n->inputs[CONV_INPUT], n->output, 0);
    }
    int64_t first = 0;
    for (const int *v = n->inputs; v != n->inputs + n->input_count; v++) {
        if (node_computes(n, OP_ELEMENTWISE) && g->values[*v].constant && g->values[*v].type == ELEM_F32)
            continue;
        if (node_computes(n, OP_ELEMENTWISE) && channel_axis(g, *v) < 0 && channels_of(g, n->output) > 1)
            pin(a, *v);
        else
            TRY(add_tie(a, *v, n->output, first));
        if (n->kind == NODE_CONCAT && n->axis == AXIS_C) first += channels_of(g, *v);
    }
    return CNNRT_OK;
}

static cnnrt_status find_webs(aligner *a)
{
    const graph *g = a->g;
    a->maps = region_alloc(&a->scratch, (size_t)a->value_count, sizeof *a->maps);
    if (!a->maps) return out_of_memory();
    for (int v = 0; v < a->value_count; v++) {
        const value *own = &g->values[v];
        a->maps[v].web = v;
        a->maps[v].is_pinned = own->constant || own->type != ELEM_F32 || own->shape.rank != 4 ||
                               channels_of(g, v) > MOST_CHANNELS ||
                               shape_elems(&own->shape) > MAX_TENSOR_ELEMS / 2 / ALIGNMENT;
        if (a->maps[v].is_pinned) continue;
        bool *cuts = a->maps[v].cuts = region_alloc(&a->scratch, (size_t)channels_of(g, v) + 1, sizeof *cuts);
        if (!cuts) return out_of_memory();
        cuts[0] = cuts[channels_of(g, v)] = true;
    }
    for (int i = 0; i < g->input_count; i++) pin(a, g->inputs[i].value);
    for (int i = 0; i < g->output_count; i++) pin(a, g->outputs[i].value);
    for (int i = 0; i < g->node_count; i++) TRY(tie_node(a, &g->nodes[i]));
    return CNNRT_OK;
}

/* Gives tied maps each other's cuts. Returns whether that came to an end. */
static bool share_cuts(const aligner *a)
{
    for (int round = 0; round < MOST_ROUNDS; round++) {
        bool changed = false;
        for (int i = 0; i < a->tie_count; i++) {
            const tie *t = &a->ties[round % 2 ? a->tie_count - 1 - i : i];
            bool *part = a->maps[t->part].cuts, *whole = a->maps[t->whole].cuts + t->first;
            const size_t count = (size_t)channels_of(a->g, t->part) + 1;
            if (web_of(a, t->part)->is_pinned || !memcmp(part, whole, count)) continue;
            for (size_t c = 0; c < count; c++) part[c] = whole[c] = part[c] || whole[c];
            changed = true;
        }
        if (!changed) return true;
    }
    return false;
}

/* Where a channel lies once the map has its spares. For the one past the last, that is the new count. */
static int64_t spread_position(const bool *cuts, int64_t channel)
{
    int64_t position = 0;
    for (int64_t c = 1; c <= channel; c++)
        position = cuts[c] ? round_up(position + 1, ALIGNMENT) : position + 1;
    return position;
}

/* Leaves cuts only with the maps that are to change. */
static void choose_webs(const aligner *a)
{
    for (int v = 0; v < a->value_count; v++) {
        map_state *web = web_of(a, v);
        if (web->is_pinned) continue;
        const int64_t channels = channels_of(a->g, v),
                      pixels = shape_elems(&a->g->values[v].shape) / channels;
        const int64_t pitch = round_up(channels, ALIGNMENT),
                      spread = spread_position(a->maps[v].cuts, channels);
        for (int64_t c = 1; c < channels; c++) web->has_odd_cut |= a->maps[v].cuts[c] && c % ALIGNMENT;
        web->elems += (double)(pixels * pitch);
        web->spread_elems += (double)(pixels * spread);
        web->is_pinned = spread > 2 * pitch;
    }
    for (int v = 0; v < a->value_count; v++) {
        const map_state *web = web_of(a, v);
        if (web->is_pinned || !web->has_odd_cut || web->spread_elems > MOST_GROWTH * web->elems)
            a->maps[v].cuts = NULL;
    }
}

/* Replaces a constant with one that has zeros, along this axis, where the map has its spares. */
static cnnrt_status spread_constant(const aligner *a, int map, int axis, int *constant)
{
    const bool *cuts = a->maps[map].cuts;
    if (!cuts || *constant == NO_VALUE || axis < 0) return CNNRT_OK;
    const float *from = a->g->values[*constant].floats;
    shape s = a->g->values[*constant].shape;
    const int64_t channels = s.dims[axis], count = shape_elems(&s);
    int64_t run = 1;
    for (int later = axis + 1; later < s.rank; later++) run *= s.dims[later];
    s.dims[axis] = spread_position(cuts, channels);
    float *to;
    TRY(graph_add_constant(a->g, &s, constant, &to));
    for (int64_t i = 0, position = 0; i < count / run; i++) {
        memcpy(to + position++ * run, from + i * run, (size_t)run * sizeof *to);
        if (cuts[i % channels + 1]) position = round_up(position, ALIGNMENT);
    }
    return CNNRT_OK;
}

static cnnrt_status spread_node(const aligner *a, node *n)
{
    const bool *cuts = a->maps[n->output].cuts;
    if (n->kind == NODE_SLICE && cuts)
        n->start[AXIS_C] = spread_position(a->maps[n->inputs[0]].cuts, n->start[AXIS_C]);
    for (int i = 0; node_computes(n, OP_ELEMENTWISE) && i < n->input_count; i++)
        if (a->g->values[n->inputs[i]].constant)
            TRY(spread_constant(a, n->output, channel_axis(a->g, n->inputs[i]), &n->inputs[i]));
    if (!node_computes(n, OP_CONV)) return CNNRT_OK;
    for (int i = CONV_FILTER; i <= CONV_SCALE && i < n->input_count; i++)
        TRY(spread_constant(a, n->output, 0, &n->inputs[i]));
    if (is_dense_conv(n)) return spread_constant(a, n->inputs[CONV_INPUT], 1, &n->inputs[CONV_FILTER]);
    if (cuts) n->params.conv.groups = (int)spread_position(cuts, channels_of(a->g, n->output));
    return CNNRT_OK;
}

static cnnrt_status align(aligner *a)
{
    graph *g = a->g;
    TRY(find_webs(a));
    if (!share_cuts(a)) return CNNRT_OK;
    choose_webs(a);
    for (int i = 0; i < g->node_count; i++) TRY(spread_node(a, &g->nodes[i]));
    for (int v = 0; v < a->value_count; v++)
        if (a->maps[v].cuts)
            g->values[v].shape.dims[AXIS_C] = spread_position(a->maps[v].cuts, channels_of(g, v));
    return CNNRT_OK;
}

cnnrt_status pass_align_channels(graph *g, const value_use *uses)
{
    (void)uses;
    aligner a = {.g = g, .value_count = g->value_count};
    const cnnrt_status status = align(&a);
    region_release(&a.scratch);
    return status;
}
