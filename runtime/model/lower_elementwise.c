/* The operators that work on each element alone. */
#include "runtime/model/operators.h"

#include <math.h>

static cnnrt_status emit_activation(builder *b, const term *x, activation act, term *out)
{
    const node n = {.op = OP_ELEMENTWISE, .input_count = 1, .params.elementwise = {EW_COPY, act}};
    return builder_emit(b, n, x, &x->shape, out);
}

cnnrt_status lower_activation(builder *b, const model_node *n, const term *in, term *out)
{
    return emit_activation(b, in, n->attributes.activation, out);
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
    return emit_activation(b, in, (activation){ACT_CLIP, bounds[0], bounds[1]}, out);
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
    for (int i = 0; i < 2; i++)
        if (operands[i].kind == NUMBER_INTEGER && !operands[i].data)
            return unsupported("arithmetic on uint8 is not supported: Cast the input to float first");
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

cnnrt_status lower_batch_norm(builder *b, const model_node *n, const term *in, term *out)
{
    const term *x = &in[0], *gamma = &in[1], *beta = &in[2], *mean = &in[3], *variance = &in[4];
    if (x->shape.rank < 2) return invalid("its input, %s, has no channel axis", SHAPE_TEXT(x->shape));

    /* Old files may hold statistics for each element of a sample, not for each channel. */
    shape s = shape_without_axes(&x->shape, 1U << AXIS_N);
    const shape expected = gamma->shape.rank > 1 ? s : (shape){1, {s.dims[0]}};
    for (int axis = expected.rank; axis < s.rank; axis++) s.dims[axis] = 1;
    for (int i = 1; i < 5; i++)
        if (!shape_equal(&in[i].shape, &expected))
            return invalid("input %d is %s, but its first input, %s, needs %s", i, SHAPE_TEXT(in[i].shape),
                           SHAPE_TEXT(x->shape), SHAPE_TEXT(expected));

    term operands[3] = {*x};
    void *scale, *shift;
    TRY(builder_constant(b, NUMBER_FLOAT, &s, &operands[1], &scale));
    TRY(builder_constant(b, NUMBER_FLOAT, &s, &operands[2], &shift));
    for (int64_t i = 0, count = shape_elems(&s); i < count; i++) {
        const double factor =
            gamma->floats[i] / sqrt((double)variance->floats[i] + n->attributes.norm.epsilon);
        ((float *)scale)[i] = (float)factor;
        ((float *)shift)[i] = (float)(beta->floats[i] - mean->floats[i] * factor);
    }
    return builder_elementwise(b, EW_MUL_ADD, operands, 3, out);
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
