/* Gives each value the type in which the plan keeps it. Integers stay as they are, so that an index never
 * passes through a float. Real numbers follow the precision, but for two kinds that stay fp32 in a 16-bit
 * plan:
 *
 * - In fp16, what is often past 65504 in a sound network: a mean and the sum made of it, a square, a power
 *   or an exponential. So does what is computed from them, until they are spread over a larger tensor again.
 * - Positions: numbers that were integers, or that become integers or sampling coordinates.
 *
 * A value that a convolution, a product or a normalisation reads or writes is always narrow. */
#include "runtime/planner/lower/types.h"

#include "runtime/planner/builder.h"

#include <math.h>
#include <stdlib.h>

typedef enum width { UNDECIDED, WIDE_RANGE, WIDE_POSITION, NARROW } width;

float constant_magnitude(const value *constant)
{
    float largest = 0;
    for (int64_t i = 0, count = shape_elems(&constant->shape); i < count; i++)
        if (!(fabsf(constant->floats[i]) <= largest)) largest = fabsf(constant->floats[i]);
    return largest;
}

static bool needs_narrow(const node *n)
{
    if (n->kind != NODE_COMPUTE) return n->kind == NODE_LINEAR;
    return n->op == OP_CONV || n->op == OP_CONV_TRANSPOSE || n->op == OP_MATMUL || n->op == OP_SOFTMAX ||
           n->op == OP_LAYER_NORM || n->op == OP_LRN;
}

/* Whether its inputs and its output are best of one type. */
static bool keeps_type(const node *n)
{
    if (n->kind != NODE_COMPUTE) return true;
    return n->op == OP_POOL || n->op == OP_RESIZE || n->op == OP_PAD || n->op == OP_GATHER ||
           n->op == OP_SHUFFLE;
}

static bool is_real(const graph *g, int v)
{
    return v != NO_VALUE && g->values[v].type == ELEM_F32;
}

static bool is_computed(const graph *g, int v)
{
    return is_real(g, v) && !g->values[v].constant;
}

static bool casts_index(const graph *g, const node *n, int integer)
{
    return node_computes(n, OP_EXACT) && n->params.exact.kind == EXACT_CAST &&
           (g->values[integer].type == ELEM_I32 || g->values[integer].type == ELEM_I64);
}

static void find_narrow_values(const graph *g, width *widths)
{
    for (int index = g->node_count - 1; index >= 0; index--) {
        const node *n = &g->nodes[index];
        for (int i = 0; needs_narrow(n) && i <= n->extra_outputs; i++) widths[n->outputs[i]] = NARROW;
        for (int i = 0; i < n->input_count; i++)
            if (is_real(g, n->inputs[i]) &&
                (needs_narrow(n) || (keeps_type(n) && widths[n->output] == NARROW)))
                widths[n->inputs[i]] = NARROW;
    }
}

/* Back through the arithmetic that computes them. A node that only moves numbers follows its input. */
static void find_positions(const graph *g, width *widths)
{
    for (int index = g->node_count - 1; index >= 0; index--) {
        const node *n = &g->nodes[index];
        const bool samples = node_computes(n, OP_GRID_SAMPLE) || node_computes(n, OP_ROI_ALIGN);
        const bool passes_on = widths[n->output] == WIDE_POSITION &&
                               (n->kind != NODE_COMPUTE || n->op == OP_ELEMENTWISE || n->op == OP_EXACT ||
                                n->op == OP_TAKE || n->op == OP_SHUFFLE);
        for (int i = 0; i < n->input_count; i++) {
            const int v = n->inputs[i];
            const bool is_position = samples ? i == 1 : passes_on || casts_index(g, n, n->output);
            if (is_position && is_computed(g, v) && widths[v] == UNDECIDED) widths[v] = WIDE_POSITION;
        }
    }
}

static bool outgrows_fp16(const graph *g, const value_use *uses, const node *n)
{
    if (n->kind != NODE_COMPUTE) return false;
    if (n->op == OP_REDUCE) return n->params.across.kind == REDUCE_MEAN;
    if (n->op == OP_FOLD || n->op == OP_CUMSUM || n->op == OP_SOFT_ARGMAX) return true;
    if (n->op != OP_ELEMENTWISE && n->op != OP_EXACT) return false;
    for (int i = 0; i < n->input_count; i++)
        if (is_real(g, n->inputs[i]) && g->values[n->inputs[i]].constant &&
            constant_magnitude(&g->values[n->inputs[i]]) > elem_traits_of(ELEM_F16)->highest)
            return true;
    if (n->op == OP_EXACT) return false;
    const elementwise_params *params = &n->params.elementwise;
    if (params->kind == EW_POW || params->activation.kind == ACT_EXP) return true;
    if (params->kind != EW_MUL) return false;
    /* A square, or the terms of a dot product. */
    const value_use *use = &uses[n->output];
    return n->inputs[0] == n->inputs[1] ||
           (use->readers == 1 && use->last_reader != NO_NODE &&
            node_computes(&g->nodes[use->last_reader], OP_REDUCE) &&
            shape_equal(&g->values[n->inputs[0]].shape, &g->values[n->inputs[1]].shape));
}

static width width_of_result(const graph *g, const value_use *uses, precision mode, const node *n,
                             const width *widths)
{
    const bool accumulates = node_computes(n, OP_SCATTER) && n->params.line.fold != FOLD_NONE;
    const bool moves = keeps_type(n) && n->kind != NODE_CONCAT;
    if (accumulates || casts_index(g, n, n->inputs[0]) || (widths[n->output] == WIDE_POSITION && !moves))
        return WIDE_POSITION;
    width found = mode == PRECISION_FP16 && outgrows_fp16(g, uses, n) ? WIDE_RANGE : UNDECIDED;
    const bool samples = node_computes(n, OP_GRID_SAMPLE) || node_computes(n, OP_ROI_ALIGN);
    const bool broadcasts = n->kind == NODE_COMPUTE && operations[n->op].layout == LAYOUT_BROADCAST;
    for (int i = 0; i < (samples ? 1 : n->input_count); i++) {
        const int v = n->inputs[i];
        if (!is_computed(g, v)) continue;
        if (widths[v] == WIDE_POSITION) return WIDE_POSITION;
        const bool is_spread =
            broadcasts && shape_elems(&g->values[v].shape) < shape_elems(&g->values[n->output].shape);
        if (widths[v] == WIDE_RANGE && !is_spread) found = WIDE_RANGE;
    }
    return found;
}

static cnnrt_status find_widths(const graph *g, precision mode, width *widths)
{
    value_use *uses;
    TRY(graph_find_uses(g, &uses));
    find_narrow_values(g, widths);
    find_positions(g, widths);
    for (int index = 0; index < g->node_count; index++) {
        const node *n = &g->nodes[index];
        if (is_real(g, n->output) && widths[n->output] != NARROW)
            widths[n->output] = width_of_result(g, uses, mode, n, widths);
    }
    free(uses);
    return CNNRT_OK;
}

cnnrt_status choose_types(const graph *g, precision mode, elem_type *types)
{
    const elem_type storage = precision_storage(mode);
    width *widths = calloc((size_t)g->value_count + 1, sizeof *widths);
    if (!widths) return out_of_memory();
    const cnnrt_status status = storage == ELEM_F32 ? CNNRT_OK : find_widths(g, mode, widths);
    for (int v = 0; v < g->value_count; v++) {
        const bool is_wide = widths[v] == WIDE_RANGE || widths[v] == WIDE_POSITION;
        types[v] = is_real(g, v) && !is_wide ? storage : g->values[v].type;
    }
    free(widths);
    return status;
}

cnnrt_status assign_types(builder *b)
{
    b->types = region_alloc(&b->scratch, (size_t)b->graph->value_count, sizeof *b->types);
    return b->types ? choose_types(b->graph, b->plan->precision, b->types) : out_of_memory();
}
