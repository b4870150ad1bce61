/* (x - mean x) / sqrt(mean (x - mean x)^2 + epsilon) becomes LayerNorm, which then takes over a Mul and an
 * Add by constants. Exporters spell it so below opset 17. As separate steps the squares overflow fp16 from
 * 256 on, and the division turns that infinity into a finite, wrong 0. */
#include "runtime/passes/rewrite.h"

enum { NORM_SCALE = 1, NORM_BIAS };

static bool is_mean(const node *n)
{
    return n && node_computes(n, OP_REDUCE) && n->params.across.kind == REDUCE_MEAN;
}

/* x, if v is x less its mean across these axes. Otherwise NO_VALUE. */
static int uncentred(const graph *g, const value_use *uses, int v, unsigned axes)
{
    const node *difference = producer(g, uses, v);
    if (!is_plain(difference, EW_SUB)) return NO_VALUE;
    const node *mean = producer(g, uses, difference->inputs[1]);
    const int x = difference->inputs[0];
    return is_mean(mean) && mean->params.across.axes == axes && mean->inputs[0] == x ? x : NO_VALUE;
}

/* The value of which v is the square, or NO_VALUE. */
static int base_of_square(const graph *g, const value_use *uses, int v)
{
    const node *n = producer(g, uses, v);
    if (is_plain(n, EW_MUL) && n->inputs[0] == n->inputs[1]) return n->inputs[0];
    const float *exponent = is_plain(n, EW_POW) ? scalar_of(g, n->inputs[1]) : NULL;
    return exponent && *exponent == 2 ? n->inputs[0] : NO_VALUE;
}

static cnnrt_status add_scalar(graph *g, float number, int *id)
{
    float *data;
    TRY(graph_add_constant(g, &(shape){0}, id, &data));
    *data = number;
    return CNNRT_OK;
}

static cnnrt_status recognise(graph *g, const value_use *uses, node *division)
{
    const node *root = producer(g, uses, division->inputs[1]);
    const node *sum = lone_activation(root) == ACT_SQRT ? producer(g, uses, root->inputs[0]) : NULL;
    if (!is_plain(sum, EW_ADD)) return CNNRT_OK;
    const bool epsilon_is_first = scalar_of(g, sum->inputs[0]);
    const float *epsilon = scalar_of(g, sum->inputs[!epsilon_is_first]);
    const node *variance = producer(g, uses, sum->inputs[epsilon_is_first]);
    if (!epsilon || !is_mean(variance)) return CNNRT_OK;
    const unsigned axes = variance->params.across.axes;
    const int x = uncentred(g, uses, division->inputs[0], axes);
    if (x == NO_VALUE || x != uncentred(g, uses, base_of_square(g, uses, variance->inputs[0]), axes) ||
        !same_shape(g, x, division->output) || !same_shape(g, x, variance->inputs[0]))
        return CNNRT_OK;

    int one, zero;
    TRY(add_scalar(g, 1, &one));
    TRY(add_scalar(g, 0, &zero));
    division->op = OP_LAYER_NORM;
    division->params = (op_params){.across = {.axes = axes, .epsilon = *epsilon}};
    set_operand(division, 0, x);
    set_operand(division, NORM_SCALE, one);
    set_operand(division, NORM_BIAS, zero);
    return CNNRT_OK;
}

static bool holds(const graph *g, int v, float number)
{
    return scalar_of(g, v) && *scalar_of(g, v) == number;
}

static void take_constant(graph *g, const value_use *uses, node *later, int operand)
{
    const bool constant_is_first = g->values[later->inputs[0]].constant;
    const int constant = later->inputs[!constant_is_first];
    node *norm = sole_producer(g, uses, later->inputs[constant_is_first]);
    if (!norm || !node_computes(norm, OP_LAYER_NORM) || !g->values[constant].constant ||
        !same_shape(g, norm->output, later->output) || !holds(g, norm->inputs[NORM_BIAS], 0) ||
        (operand == NORM_SCALE && !holds(g, norm->inputs[NORM_SCALE], 1)))
        return;
    norm->inputs[operand] = constant;
    absorb(norm, later);
}

cnnrt_status pass_recognise_layer_norms(graph *g, const value_use *uses)
{
    for (node *n = g->nodes; n != g->nodes + g->node_count; n++) {
        if (is_plain(n, EW_DIV))
            TRY(recognise(g, uses, n));
        else if (is_plain(n, EW_MUL) || is_plain(n, EW_ADD))
            take_constant(g, uses, n, is_plain(n, EW_MUL) ? NORM_SCALE : NORM_BIAS);
    }
    return CNNRT_OK;
}
