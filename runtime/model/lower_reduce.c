/* The reductions, and Max and Min. Kernels take means and maxima, and all others are made of those. */
#include "runtime/model/batch.h"
#include "runtime/model/operators.h"

#include <math.h>

static shape reduced_shape(const shape *from, unsigned axes)
{
    shape s = *from;
    for (int axis = 0; axis < s.rank; axis++)
        if (axes >> axis & 1) s.dims[axis] = 1;
    return s;
}

static cnnrt_status emit_reduce(builder *b, const term *x, reduce_kind kind, unsigned axes, term *out)
{
    const shape s = reduced_shape(&x->shape, axes);
    if (shape_equal(&s, &x->shape)) return builder_reshape(b, x, &s, out);
    const node n = {.op = OP_REDUCE, .input_count = 1, .params.across = {.axes = axes, .kind = kind}};
    return builder_emit(b, n, x, &s, out);
}

/* Divides by the largest magnitude first. Otherwise a square could overflow fp16, and a later division by
 * that infinity would hide it. */
static cnnrt_status emit_length(builder *b, const term *x, unsigned axes, float count, term *out)
{
    const float least_normal_fp16 = 0x1p-14F;
    term largest, y;
    TRY(builder_activation(b, x, (activation){ACT_LEAKY_RELU, -1, 0}, &largest));
    TRY(emit_reduce(b, &largest, REDUCE_MAX, axes, &largest));
    TRY(builder_activation(b, &largest, (activation){ACT_CLIP, least_normal_fp16, INFINITY}, &largest));
    TRY(builder_elementwise(b, EW_DIV, (term[]){*x, largest}, 2, &y));
    TRY(builder_elementwise(b, EW_MUL, (term[]){y, y}, 2, &y));
    TRY(emit_reduce(b, &y, REDUCE_MEAN, axes, &y));
    TRY(builder_with_scalar(b, count, EW_MUL, &y, &y));
    TRY(builder_activation(b, &y, (activation){.kind = ACT_SQRT}, &y));
    return builder_elementwise(b, EW_MUL, (term[]){y, largest}, 2, out);
}

/* Keeps the axes. */
static cnnrt_status reduce(builder *b, const term *x, reduction kind, unsigned axes, term *out)
{
    TRY(check_arithmetic_operand(x));
    TRY(batch_keep_apart(x, axes));
    if (term_elems(x) == 0) return unsupported("empty tensors are not supported");
    const shape s = reduced_shape(&x->shape, axes);
    if (x->kind == NUMBER_INTEGER) return fold_integer_reduction(b, kind, x, &s, out);
    const int64_t count = term_elems(x) / shape_elems(&s);
    switch (kind) {
    case REDUCTION_MEAN: return emit_reduce(b, x, REDUCE_MEAN, axes, out);
    case REDUCTION_MAX: return emit_reduce(b, x, REDUCE_MAX, axes, out);
    case REDUCTION_MIN:
        TRY(builder_with_scalar(b, -1, EW_MUL, x, out));
        TRY(emit_reduce(b, out, REDUCE_MAX, axes, out));
        return builder_with_scalar(b, -1, EW_MUL, out, out);
    case REDUCTION_SUM:
        TRY(emit_reduce(b, x, REDUCE_MEAN, axes, out));
        return builder_with_scalar(b, (float)count, EW_MUL, out, out);
    case REDUCTION_L2: return emit_length(b, x, axes, (float)count, out);
    case REDUCTION_PRODUCT: break;
    }
    return unsupported("it is supported on integers only");
}

cnnrt_status lower_reduce(builder *b, const model_node *n, const term *in, term *out)
{
    const int rank = in->shape.rank;
    axis_list axes;
    TRY(axis_list_resolve(&in[1], rank, n->attributes.reduce.no_axes_means_none ? 0 : rank, &axes));
    TRY(reduce(b, in, n->attributes.reduce.kind, axes.bits, out));
    const shape s = shape_without_axes(&out->shape, n->attributes.reduce.keeps_axes ? 0 : axes.bits);
    return builder_reshape(b, out, &s, out);
}

cnnrt_status lower_global_pool(builder *b, const model_node *n, const term *in, term *out)
{
    if (in->shape.rank < 3) return invalid("its input, %s, has no spatial axis", SHAPE_TEXT(in->shape));
    return reduce(b, in, n->attributes.reduce.kind, axes_from(AXIS_H, in->shape.rank), out);
}

/* A bound of one number is a clip, which a convolution can take over. Any other pair is stacked and reduced.
 */
static cnnrt_status extreme_of_pair(builder *b, reduction kind, term *pair, term *out)
{
    if (pair[0].kind != pair[1].kind) return invalid("it mixes integers and floating-point numbers");
    shape s;
    TRY(shape_broadcast(&pair[0].shape, &pair[1].shape, &s));
    for (int i = 0; i < 2; i++) {
        if (pair[i].kind != NUMBER_FLOAT || !pair[i].data || term_elems(&pair[i]) != 1) continue;
        const float bound = pair[i].floats[0];
        const activation clip = kind == REDUCTION_MAX ? (activation){ACT_CLIP, bound, INFINITY}
                                                      : (activation){ACT_CLIP, -INFINITY, bound};
        TRY(builder_activation(b, &pair[!i], clip, out));
        return builder_reshape(b, out, &s, out);
    }
    TRY(rank_check(s.rank + 1));
    shape stacked = shape_with_rank(&s, s.rank + 1);
    for (int i = 0; i < 2; i++) TRY(builder_expand(b, &pair[i], &stacked, &pair[i]));
    stacked.dims[0] = 2;
    TRY(builder_emit(b, (node){.kind = NODE_CONCAT, .input_count = 2}, pair, &stacked, out));
    TRY(reduce(b, out, kind, 1, out));
    return builder_reshape(b, out, &s, out);
}

cnnrt_status lower_extreme(builder *b, const model_node *n, const term *in, term *out)
{
    *out = in[0];
    for (int i = 1; i < n->input_count; i++)
        TRY(extreme_of_pair(b, n->attributes.reduce.kind, (term[]){*out, in[i]}, out));
    return CNNRT_OK;
}
