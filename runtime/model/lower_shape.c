/* The operators that read a shape, or give the same elements another one. */
#include "runtime/model/batch.h"
#include "runtime/model/operators.h"

#include <string.h>

/* The sizes are not checked. */
static cnnrt_status read_shape(const term *sizes, shape *out)
{
    TRY(rank_check(term_elems(sizes)));
    *out = (shape){.rank = (int)term_elems(sizes)};
    memcpy(out->dims, sizes->integers, (size_t)out->rank * sizeof *out->dims);
    return CNNRT_OK;
}

static int64_t clamp_axis(int64_t axis, int rank)
{
    return min_i64(max_i64(axis < 0 ? axis + rank : axis, 0), rank);
}

cnnrt_status lower_shape(builder *b, const model_node *n, const term *in, term *out)
{
    const int64_t start = clamp_axis(n->attributes.shape.start, in->shape.rank);
    const int64_t count = max_i64(clamp_axis(n->attributes.shape.end, in->shape.rank) - start, 0);
    void *data;
    TRY(builder_constant(b, NUMBER_INTEGER, &(shape){1, {count}}, out, &data));
    memcpy(data, in->shape.dims + start, (size_t)count * sizeof(int64_t));
    return CNNRT_OK;
}

/* Replaces the sizes 0 and -1. */
static cnnrt_status complete_target(const shape *from, bool zero_is_a_size, shape *target)
{
    int open_axis = -1;
    for (int axis = 0; axis < target->rank; axis++) {
        int64_t *size = &target->dims[axis];
        if (*size == 0 && !zero_is_a_size) {
            if (axis >= from->rank)
                return invalid("its shape copies axis %d, which %s lacks", axis, SHAPE_TEXT(*from));
            *size = from->dims[axis];
        } else if (*size == -1) {
            if (open_axis >= 0) return invalid("its shape has more than one -1");
            open_axis = axis;
            *size = 1;
        }
    }
    TRY(shape_check(target));
    if (open_axis < 0) return CNNRT_OK;
    const int64_t known = shape_elems(target);
    target->dims[open_axis] = -1;
    if (known == 0 || shape_elems(from) % known != 0)
        return invalid("cannot reshape %s to %s", SHAPE_TEXT(*from), SHAPE_TEXT(*target));
    target->dims[open_axis] = shape_elems(from) / known;
    return CNNRT_OK;
}

cnnrt_status lower_reshape(builder *b, const model_node *n, const term *in, term *out)
{
    shape s;
    if (in->batch_bit) {
        TRY(batch_reshaped(b->change, n, in, &s));
    } else {
        TRY(read_shape(&in[1], &s));
        TRY(complete_target(&in->shape, n->attributes.zero_is_a_size, &s));
    }
    return builder_reshape(b, in, &s, out);
}

cnnrt_status lower_flatten(builder *b, const model_node *n, const term *in, term *out)
{
    int split = in->shape.rank;
    if (n->attributes.axis != split) TRY(axis_resolve(n->attributes.axis, in->shape.rank, &split));
    shape s = {2, {1, 1}};
    for (int axis = 0; axis < in->shape.rank; axis++) s.dims[axis >= split] *= in->shape.dims[axis];
    if (in->batch_bit) TRY(batch_reshaped(b->change, n, in, &s));
    return builder_reshape(b, in, &s, out);
}

cnnrt_status lower_squeeze(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    axis_list axes;
    TRY(axis_list_resolve(&in[1], in->shape.rank, 0, &axes));
    for (int axis = 0; axis < in->shape.rank; axis++) {
        if (in->shape.dims[axis] != 1 && axes.bits >> axis & 1)
            return invalid("cannot squeeze axis %d of %s", axis, SHAPE_TEXT(in->shape));
        if (in->shape.dims[axis] == 1 && axes.count == 0) axes.bits |= 1U << axis;
    }
    const shape s = shape_without_axes(&in->shape, axes.bits);
    return builder_reshape(b, in, &s, out);
}

cnnrt_status lower_unsqueeze(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    TRY(rank_check(in->shape.rank + term_elems(&in[1])));
    shape s = {.rank = in->shape.rank + (int)term_elems(&in[1])};
    axis_list axes;
    TRY(axis_list_resolve(&in[1], s.rank, 0, &axes));
    for (int axis = 0, next = 0; axis < s.rank; axis++)
        s.dims[axis] = axes.bits >> axis & 1 ? 1 : in->shape.dims[next++];
    return builder_reshape(b, in, &s, out);
}

cnnrt_status lower_transpose(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    const int rank = in->shape.rank;
    axis_list order;
    TRY(axis_list_resolve(&in[1], rank, 0, &order));
    if (order.count && order.count != rank)
        return invalid("perm has %d axes, but its input is %s", order.count, SHAPE_TEXT(in->shape));
    for (int axis = 0; axis < rank && !order.count; axis++) order.axes[axis] = rank - 1 - axis;
    return builder_transpose(b, in, order.axes, out);
}

cnnrt_status lower_expand(builder *b, const model_node *n, const term *in, term *out)
{
    (void)n;
    shape s;
    TRY(read_shape(&in[1], &s));
    return builder_expand(b, in, &s, out);
}

cnnrt_status lower_fill(builder *b, const model_node *n, const term *in, term *out)
{
    term operands[2] = {in[1], in[0]};
    if (!term_is_present(&in[1])) TRY(builder_scalar(b, 0, &operands[0]));
    if (term_elems(&operands[0]) != 1)
        return invalid("its value is %s, not one number", SHAPE_TEXT(in[1].shape));
    operands[0].shape.rank = 0;
    return lower_expand(b, n, operands, out);
}
