/* The operators that work on each element alone. */
#include "runtime/model/operators.h"

#include <math.h>

cnnrt_status lower_activation(builder *b, const model_node *n, const term *in, term *out)
{
    return builder_activation(b, in, n->attributes.activation, out);
}

cnnrt_status lower_clip(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    float bounds[2] = {-INFINITY, INFINITY};
    for (int i = 0; i < 2; i++) {
        const term *bound = &in[1 + i];
        if (!term_is_present(bound)) continue;
        if (term_elems(bound) != 1)
            return invalid("its %s is %s, not one number", i ? "max" : "min", SHAPE_TEXT(bound->shape));
        bounds[i] = bound->floats[0];
    }
    return builder_activation(b, in, (activation){ACT_CLIP, bounds[0], bounds[1]}, out);
}

static cnnrt_status cast_to_float(builder *b, const term *x, term *out)
{
    term result = *x;
    result.kind = NUMBER_FLOAT; /* The graph holds a uint8 input as floats from the start. */
    if (x->data && x->kind == NUMBER_INTEGER) {
        void *data;
        TRY(builder_constant(b, NUMBER_FLOAT, &x->shape, &result, &data));
        for (int64_t i = 0, count = term_elems(x); i < count; i++) ((float *)data)[i] = (float)x->integers[i];
    }
    *out = result;
    return CNNRT_OK;
}

static cnnrt_status cast_to_integer(builder *b, const term *x, cast_target target, term *out)
{
    if (!x->data) return unsupported("only constants and shapes can be cast to integers");
    void *data;
    TRY(builder_constant(b, NUMBER_INTEGER, &x->shape, out, &data));
    int64_t *result = data;
    for (int64_t i = 0, count = term_elems(x); i < count; i++) {
        if (x->kind == NUMBER_INTEGER)
            result[i] = x->integers[i];
        else if (target == CAST_TO_BOOL)
            result[i] = x->floats[i] != 0;
        else if (fabsf(x->floats[i]) < 0x1p63F)
            result[i] = (int64_t)x->floats[i];
        else
            return invalid("%g does not fit an integer", x->floats[i]);
        if (target == CAST_TO_INT32) result[i] = (int32_t)result[i];
        if (target == CAST_TO_BOOL) result[i] = result[i] != 0;
    }
    return CNNRT_OK;
}

cnnrt_status lower_cast(builder *b, const model_node *n, const term *in, term *out)
{
    const cast_target target = n->attributes.cast;
    return target == CAST_TO_FLOAT ? cast_to_float(b, in, out) : cast_to_integer(b, in, target, out);
}

cnnrt_status lower_cast_like(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    return in[1].kind == NUMBER_FLOAT ? cast_to_float(b, in, out)
                                      : cast_to_integer(b, in, CAST_TO_INT64, out);
}

/* Appends axes of size 1 to y, so that NumPy's rule puts its first axis at this axis of x. */
static cnnrt_status align_at_axis(builder *b, const term *x, int64_t axis, term *y)
{
    if (term_elems(y) == 1 || y->shape.rank == x->shape.rank) return CNNRT_OK;
    int first;
    TRY(axis_resolve(axis, x->shape.rank, &first));
    if (first + y->shape.rank > x->shape.rank)
        return invalid("%s does not fit into %s at axis %d", SHAPE_TEXT(y->shape), SHAPE_TEXT(x->shape),
                       first);
    shape s = y->shape;
    while (first + s.rank < x->shape.rank) s.dims[s.rank++] = 1;
    return builder_reshape(b, y, &s, y);
}

cnnrt_status lower_arithmetic(builder *b, const model_node *n, const term *in, term *out)
{
    const elementwise_kind kind = n->attributes.arithmetic.kind;
    term operands[2] = {in[0], in[1]};
    if (kind == EW_POW) TRY(cast_to_float(b, &in[1], &operands[1]));
    for (int i = 0; i < 2; i++) TRY(check_arithmetic_operand(&operands[i]));
    if (operands[0].kind != operands[1].kind)
        return unsupported("it mixes integers and floating-point numbers");
    if (n->attributes.arithmetic.aligns_at_axis)
        TRY(align_at_axis(b, &in[0], n->attributes.arithmetic.axis, &operands[1]));
    if (kind == EW_PRELU && !shape_broadcasts_to(&operands[1].shape, &in[0].shape))
        return invalid("its slope, %s, does not broadcast to its input, %s", SHAPE_TEXT(in[1].shape),
                       SHAPE_TEXT(in[0].shape));
    return builder_elementwise(b, kind, operands, 2, out);
}

cnnrt_status lower_sum(builder *b, const model_node *n, const term *in, term *out)
{
    *out = in[0];
    for (int i = 1; i < n->input_count; i++)
        TRY(builder_elementwise(b, EW_ADD, (term[]){*out, in[i]}, 2, out));
    return CNNRT_OK;
}

cnnrt_status lower_neg(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    term operands[2] = {[1] = *in};
    void *zero;
    TRY(check_arithmetic_operand(in));
    TRY(builder_constant(b, in->kind, &(shape){0}, &operands[0], &zero));
    return builder_elementwise(b, EW_SUB, operands, 2, out);
}

cnnrt_status lower_reciprocal(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    return builder_with_scalar(b, 1, EW_DIV, in, out);
}

cnnrt_status lower_exp(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    return builder_with_scalar(b, (float)M_E, EW_POW, in, out);
}

/* max(x, 0) + alpha (exp(min(x, 0)) - 1) */
cnnrt_status lower_elu(builder *b, const model_node *n, const term *in, term *out)
{
    const float alpha = n->attributes.activation.alpha;
    term above, below;
    TRY(builder_activation(b, in, (activation){ACT_CLIP, 0, INFINITY}, &above));
    TRY(builder_activation(b, in, (activation){ACT_CLIP, -INFINITY, 0}, &below));
    TRY(lower_exp(b, n, &below, &below));
    TRY(builder_with_scalar(b, alpha, EW_MUL, &below, &below));
    TRY(builder_with_scalar(b, -alpha, EW_ADD, &below, &below));
    return builder_elementwise(b, EW_ADD, (term[]){above, below}, 2, out);
}

/* x sigmoid(alpha x) */
cnnrt_status lower_swish(builder *b, const model_node *n, const term *in, term *out)
{
    const float alpha = n->attributes.activation.alpha;
    if (alpha == 1) return builder_activation(b, in, (activation){.kind = ACT_SILU}, out);
    term gate;
    TRY(builder_with_scalar(b, alpha, EW_MUL, in, &gate));
    TRY(builder_activation(b, &gate, (activation){.kind = ACT_SIGMOID}, &gate));
    return builder_elementwise(b, EW_MUL, (term[]){*in, gate}, 2, out);
}

cnnrt_status lower_identity(builder *b, const model_node *n, const term *in, term *out)
{
    (void)b, (void)n;
    *out = in[0];
    return CNNRT_OK;
}

cnnrt_status lower_dropout(builder *b, const model_node *n, const term *in, term *out)
{
    const term *training = &in[2];
    if (term_elems(training) > 0 && training->integers[0])
        return unsupported("training mode is not supported: export the model for inference");
    return lower_identity(b, n, in, out);
}
