#include "tests/planner/random_graph.h"

#include "runtime/graph/uses.h"

#include <stdlib.h>

enum { MAX_MOVES = 7, LARGEST_OPERAND = 8000, SPARE_PORTS = 8 };

int64_t random_channels(sketch *s, int64_t pixels)
{
    static const int64_t counts[] = {1, 2, 3, 4, 5, 7, 12, 13, 8, 8, 8, 8, 16, 16, 16, 24, 32, 32, 64, 64};
    const int64_t channels = counts[roll(s, 0, COUNT_OF(counts) - 1)];
    return channels * pixels <= LARGEST_OPERAND ? channels : min_i64(channels, pixels > 1000 ? 2 : 8);
}

int64_t pixels_of(const sketch *s, int map)
{
    const shape dims = shape_of(s, map);
    return shape_elems(&dims) / dims.dims[AXIS_C];
}

activation random_activation(sketch *s)
{
    if (one_in(s, 2)) return RELU;
    const activation_kind kind = (activation_kind)roll(s, ACT_NONE, ACT_ERF); /* A root needs a positive x. */
    if (kind == ACT_CLIP) return (activation){kind, -0.5f, one_in(s, 2) ? 1.0f : 6.0f};
    const bool has_slope = kind == ACT_LEAKY_RELU || kind == ACT_HARD_SIGMOID || kind == ACT_HARD_SWISH;
    return has_slope ? (activation){kind, one_in(s, 2) ? 0.2f : 0.3f, 0.5f} : (activation){.kind = kind};
}

static int random_input(sketch *s, shape dims)
{
    return add_input(s, one_in(s, 4) ? ELEM_F16 : one_in(s, 6) ? ELEM_U8 : ELEM_F32, dims);
}

int random_partner(sketch *s, shape dims)
{
    int partner = NO_VALUE;
    for (int v = 0, seen = 0; v < s->graph.value_count; v++)
        if (!s->graph.values[v].constant && shape_equal(&s->graph.values[v].shape, &dims) &&
            one_in(s, ++seen))
            partner = v;
    return partner == NO_VALUE ? random_input(s, dims) : partner;
}

window random_window(sketch *s, int map, bool for_pool)
{
    window w;
    for (int i = 0; i < 2; i++) {
        const int64_t side = shape_of(s, map).dims[AXIS_H + i];
        w.size[i] = roll(s, 1, min_i64(side + 1, 4));
        w.stride[i] = one_in(s, 2) ? 1 : roll(s, 1, 3);
        w.dilation[i] = 2 * w.size[i] <= side && one_in(s, 4) ? 2 : 1;
        /* Every window of a pool must touch the image. */
        const int most = for_pool ? w.size[i] / 2 : 2;
        w.pad_begin[i] = w.size[i] > side ? 1 : roll(s, 0, most);
        w.pad_end[i] = roll(s, 0, most);
    }
    return w;
}

static shape first_shape(sketch *s)
{
    shape dims = {one_in(s, 5) ? roll(s, 0, 5) : 4, {0}};
    for (int axis = 0; axis < dims.rank; axis++) dims.dims[axis] = roll(s, 1, 5);
    if (dims.rank != 4) return dims;
    dims.dims[AXIS_N] = one_in(s, 2) ? 1 : roll(s, 1, 3);
    const int longest = one_in(s, 8) ? 1 : one_in(s, 4) ? 24 : 9;
    for (int axis = AXIS_H; axis <= AXIS_W; axis++) dims.dims[axis] = roll(s, 1, longest);
    dims.dims[AXIS_C] = longest > 9 ? 3 : random_channels(s, shape_elems(&dims) / dims.dims[AXIS_C]);
    return dims;
}

/* The latest result as a rule, and else any value, also one from inside a pattern. */
static int random_operand(sketch *s, int latest)
{
    for (int v = one_in(s, 4) ? roll(s, 0, latest) : latest;; v--) {
        const value *candidate = &s->graph.values[v];
        if (!candidate->constant && shape_elems(&candidate->shape) <= LARGEST_OPERAND) return v;
    }
}

/* Nearly every value that nothing reads, and a few others: inputs, constants, intermediates, repeats. */
static void add_random_outputs(sketch *s, int latest)
{
    value_use *uses;
    must(graph_find_uses(&s->graph, &uses));
    const graph *g = &s->graph;
    for (int v = 0; v < g->value_count && g->output_count < MAX_SKETCH_PORTS - SPARE_PORTS; v++)
        if (v == latest || (!uses[v].readers && !g->values[v].constant && !one_in(s, 8)))
            add_output(s, one_in(s, 5) ? ELEM_F16 : ELEM_F32, v);
    free(uses);
    for (int i = 0; i < SPARE_PORTS / 2 && one_in(s, 3); i++) {
        const int v = one_in(s, 4) ? latest : roll(s, 0, g->value_count - 1);
        if (g->values[v].type == ELEM_F32) add_output(s, ELEM_F32, v); /* Not a Gather's indices. */
    }
}

graph random_graph(uint64_t seed)
{
    sketch s = {.random = {seed}};
    int latest = random_input(&s, first_shape(&s));
    for (int moves = roll(&s, 1, MAX_MOVES); moves > 0; moves--) {
        const int x = random_operand(&s, latest);
        latest = shape_of(&s, x).rank == 4 && one_in(&s, 2) ? random_pattern(&s, x) : random_node(&s, x);
    }
    add_random_outputs(&s, latest);
    return s.graph;
}
