/* Softmax -> a weighted sum along its axis becomes a soft argmax, if only that sum reads the probabilities.
 * The sum is a Mul and a mean, or a Conv or a Linear with one output, and a Transpose may come between.
 * YOLOv8 and its successors find each side of a box so. */
#include "runtime/passes/rewrite.h"

/* The sum over one axis of x * numbers * scale, plus the shift. */
typedef struct weighted_sum {
    int x, axis;
    const float *numbers;
    float scale, shift;
} weighted_sum;

static bool read_filter(const graph *g, const node *n, weighted_sum *out)
{
    const shape *result = &g->values[n->output].shape;
    const int axis = n->kind == NODE_LINEAR ? result->rank - 1 : AXIS_C;
    const window *w = &n->params.conv.window;
    if (n->kind != NODE_LINEAR &&
        (n->op != OP_CONV || !conv_is_pointwise(&n->params.conv) || w->stride[0] > 1 || w->stride[1] > 1))
        return false;
    if (axis < 0 || result->dims[axis] != 1) return false;
    *out = (weighted_sum){n->inputs[CONV_INPUT], axis, g->values[n->inputs[CONV_FILTER]].floats,
                          number_for(g, node_input(n, CONV_SCALE), 0, 1),
                          number_for(g, node_input(n, CONV_BIAS), 0, 0)};
    return true;
}

static bool read_mean(const graph *g, const value_use *uses, const node *n, weighted_sum *out)
{
    if (!node_computes(n, OP_REDUCE) || n->params.across.kind != REDUCE_MEAN ||
        __builtin_popcount(n->params.across.axes) != 1)
        return false;
    const node *product = sole_producer(g, uses, n->inputs[0]);
    if (!is_plain(product, EW_MUL)) return false;
    const bool constant_is_first = g->values[product->inputs[0]].constant;
    const value *table = &g->values[product->inputs[!constant_is_first]];
    const shape *terms = &g->values[product->output].shape;
    const int axis = __builtin_ctz(n->params.across.axes), own_axis = axis - terms->rank + table->shape.rank;
    const int64_t count = terms->dims[axis];
    *out = (weighted_sum){product->inputs[constant_is_first], axis, table->floats, 1 / (float)count, 0};
    return table->constant && table->type == ELEM_F32 && own_axis >= 0 &&
           table->shape.dims[own_axis] == count && shape_elems(&table->shape) == count &&
           same_shape(g, out->x, product->output);
}

/* The probabilities add up to 1, so a shift of the sum is one of every entry. */
static cnnrt_status set_table(graph *g, node *n, const weighted_sum *sum)
{
    shape s = g->values[n->inputs[0]].shape;
    for (int axis = 0; axis < s.rank; axis++)
        if (axis != sum->axis) s.dims[axis] = 1;
    int table;
    float *entries;
    TRY(graph_add_constant(g, &s, &table, &entries));
    for (int64_t i = 0; i < s.dims[sum->axis]; i++) entries[i] = sum->numbers[i] * sum->scale + sum->shift;
    set_operand(n, 1, table);
    return CNNRT_OK;
}

static cnnrt_status recognise(graph *g, const value_use *uses, node *n)
{
    weighted_sum sum;
    if (!(ends_with_bias(n) ? read_filter(g, n, &sum) : read_mean(g, uses, n, &sum))) return CNNRT_OK;
    node *before = sole_producer(g, uses, sum.x);
    const bool is_turned = before && before->kind == NODE_TRANSPOSE;
    const node *softmax = is_turned ? sole_producer(g, uses, before->inputs[0]) : before;
    if (!softmax || !node_computes(softmax, OP_SOFTMAX) ||
        softmax->params.across.axes != 1u << (is_turned ? before->permutation[sum.axis] : sum.axis))
        return CNNRT_OK;

    *n = (node){.op = OP_SOFT_ARGMAX,
                .name = softmax->name,
                .inputs = n->inputs,
                .output = n->output,
                .params.across.axes = 1u << sum.axis};
    set_operand(n, 0, is_turned ? sum.x : softmax->inputs[0]);
    if (is_turned) before->inputs[0] = softmax->inputs[0];
    return set_table(g, n, &sum);
}

/* A ReduceSum is a mean times its count. */
static cnnrt_status take_factor(graph *g, const value_use *uses, node *product)
{
    const bool factor_is_first = scalar_of(g, product->inputs[0]);
    const float *factor = scalar_of(g, product->inputs[!factor_is_first]);
    node *earlier = sole_producer(g, uses, product->inputs[factor_is_first]);
    if (!factor || !earlier || !node_computes(earlier, OP_SOFT_ARGMAX) ||
        !same_shape(g, earlier->output, product->output))
        return CNNRT_OK;
    const weighted_sum sum = {.axis = __builtin_ctz(earlier->params.across.axes),
                              .numbers = g->values[earlier->inputs[1]].floats,
                              .scale = *factor};
    absorb(earlier, product);
    return set_table(g, product, &sum);
}

cnnrt_status pass_recognise_soft_argmax(graph *g, const value_use *uses)
{
    for (node *n = g->nodes; n != g->nodes + g->node_count; n++)
        TRY(is_plain(n, EW_MUL) ? take_factor(g, uses, n) : recognise(g, uses, n));
    return CNNRT_OK;
}
