#include "runtime/model/batch.h"

cnnrt_status batch_keep_apart(const term *x, unsigned axes)
{
    return x->batch_bit & axes ? invalid("it works across the batch's axis") : CNNRT_OK;
}

cnnrt_status batch_reshaped(const batch_change *change, const model_node *n, const term *x, shape *out)
{
    /* Samples stay whole if the batch's axis has as many elements in front of it as before. */
    int64_t outer = 1, seen = 1;
    for (int axis = 0; !(x->batch_bit >> axis & 1); axis++) outer *= x->shape.dims[axis];
    *out = change->reference[n->outputs[0]].shape;
    for (int axis = 0; axis < out->rank && seen <= outer; seen *= out->dims[axis++]) {
        if (seen != outer || out->dims[axis] % change->from != 0) continue;
        out->dims[axis] = out->dims[axis] / change->from * change->to;
        return CNNRT_OK;
    }
    return invalid("its result, %s, has no axis for the batch", SHAPE_TEXT(*out));
}

cnnrt_status batch_follow(const batch_change *change, int id, bool expected, term *t)
{
    const shape *before = &change->reference[id].shape;
    t->batch_bit = 0;
    if (t->data || (!expected && shape_equal(before, &t->shape))) return CNNRT_OK;

    for (int axis = 0; axis < before->rank; axis++) {
        if (before->dims[axis] % change->from != 0) continue;
        shape grown = *before;
        grown.dims[axis] = before->dims[axis] / change->from * change->to;
        if (!shape_equal(&grown, &t->shape)) continue;
        t->batch_bit = 1U << axis;
        return CNNRT_OK;
    }
    return invalid("its result is %s at batch %" PRId64 ", and would be %s at batch %" PRId64,
                   SHAPE_TEXT(*before), change->from, SHAPE_TEXT(t->shape), change->to);
}
