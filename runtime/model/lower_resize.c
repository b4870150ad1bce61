/* Resize: the output's size, and each coordinate rule as the one formula of resize_axis. */
#include "runtime/model/batch.h"
#include "runtime/model/operators.h"

#include <math.h>

/* Output length over input length, as a fraction so that ties between two pixels stay exact. */
typedef struct ratio {
    double out, in;
} ratio;

/* A file holds 0.6 as 0.60000002, and 3 over that falls just short of pixel 5. So prefer the simple fraction
 * that the float stands for, as arithmetic in float would. */
static ratio ratio_of_scale(float scale)
{
    for (int in = 1; in <= 1000; in++) {
        const double out = round((double)scale * in);
        if ((float)(out / in) == scale) return (ratio){out, in};
    }
    return (ratio){scale, 1};
}

static cnnrt_status apply_scales(const term *scales, const axis_list *axes, ratio *ratios, shape *s)
{
    for (int i = 0; i < axes->count; i++) {
        const int axis = axes->axes[i];
        const float scale = scales->floats[i];
        if (scale == 1) continue;
        const float size = floorf(scale * (float)s->dims[axis]);
        if (!(scale > 0 && size < 0x1p62F)) return invalid("its scale on axis %d is %g", axis, scale);
        ratios[axis] = ratio_of_scale(scale);
        s->dims[axis] = (int64_t)size;
    }
    return CNNRT_OK;
}

static cnnrt_status apply_sizes(const int64_t *sizes, const axis_list *axes, aspect_rule aspect,
                                ratio *ratios, shape *s)
{
    ratio common = {0};
    for (int i = 0; i < axes->count; i++) {
        const int axis = axes->axes[i];
        if (sizes[i] < 1 || sizes[i] > MAX_TENSOR_ELEMS)
            return invalid("its size on axis %d is %" PRId64, axis, sizes[i]);
        const ratio own = {(double)sizes[i], (double)s->dims[axis]};
        const bool smaller = own.out * common.in < common.out * own.in;
        if (i == 0 || smaller == (aspect == ASPECT_NOT_LARGER)) common = own;
        ratios[axis] = own;
    }
    for (int i = 0; i < axes->count; i++) {
        const int axis = axes->axes[i];
        if (aspect != ASPECT_STRETCH) ratios[axis] = common;
        s->dims[axis] = llround((double)s->dims[axis] * ratios[axis].out / ratios[axis].in);
    }
    return CNNRT_OK;
}

static resize_axis coordinates(coordinate_rule rule, ratio r, double from, double to)
{
    const resize_axis first_pixel = {0, 0, 1, 0};
    const resize_axis half_pixel = {0.5, r.in, r.out, -0.5};
    switch (rule) {
    case COORDINATES_HALF_PIXEL: break;
    case COORDINATES_HALF_PIXEL_SYMMETRIC: return (resize_axis){(1 - to) / 2, r.in, r.out, (from - 1) / 2};
    case COORDINATES_PYTORCH_HALF_PIXEL: return to > 1 ? half_pixel : first_pixel;
    case COORDINATES_ALIGN_CORNERS: return to > 1 ? (resize_axis){0, from - 1, to - 1, 0} : first_pixel;
    case COORDINATES_ASYMMETRIC: return (resize_axis){0, r.in, r.out, 0};
    case COORDINATES_TF_HALF_PIXEL: return (resize_axis){0.5, r.in, r.out, 0};
    }
    return half_pixel;
}

static cnnrt_status read_target(const builder *b, const model_node *n, const term *in, ratio *ratios,
                                shape *s)
{
    const term *scales = &in[2], *sizes = &in[3];
    axis_list axes;
    TRY(axis_list_resolve(&in[4], s->rank, s->rank, &axes));
    if (!term_elems(scales) == !term_elems(sizes))
        return invalid("it needs either scales or sizes, and not both");
    const int64_t count = term_elems(scales) + term_elems(sizes);
    if (count != axes.count)
        return invalid("it has %" PRId64 " scales or sizes for %d axes", count, axes.count);
    if (term_elems(scales)) return apply_scales(scales, &axes, ratios, s);

    int64_t wanted[MAX_RANK];
    for (int i = 0; i < axes.count; i++) {
        const int axis = axes.axes[i];
        const bool is_own_batch = in->batch_bit >> axis & 1 &&
                                  sizes->integers[i] == b->change->reference[n->inputs[0]].shape.dims[axis];
        wanted[i] = is_own_batch ? s->dims[axis] : sizes->integers[i];
    }
    return apply_sizes(wanted, &axes, n->attributes.resize.aspect, ratios, s);
}

cnnrt_status lower_resize(builder *b, const model_node *n, const term *in, term *out)
{
    const resize_attributes *a = &n->attributes.resize;
    if (term_elems(in) == 0) return unsupported("its input is empty, and empty tensors are not supported");
    ratio ratios[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) ratios[axis] = (ratio){1, 1};
    shape s = in->shape;
    TRY(read_target(b, n, in, ratios, &s));

    node resize = {.op = OP_RESIZE, .input_count = 1, .params.resize.kind = a->kind};
    unsigned changed = 0;
    for (int axis = 0; axis < s.rank; axis++) {
        const ratio r = ratios[axis];
        resize_axis *map = &resize.params.resize.axes[axis];
        *map = (resize_axis){0, 1, 1, 0};
        if (r.out == r.in) continue;
        changed |= 1U << axis;
        *map = coordinates(a->coordinates, r, (double)in->shape.dims[axis], (double)s.dims[axis]);
        if (r.out > r.in) continue;
        if (a->antialias) return unsupported("antialias is not supported where an axis shrinks");
        /* Coordinates are multiples of 1 / r.out, so this makes the floor a ceiling. */
        if (a->rounds_up_when_shrinking) map->offset = 1 - 0.5 / fmax(r.out, 1000);
    }
    TRY(batch_keep_apart(in, changed));
    return changed ? builder_emit(b, resize, in, &s, out) : lower_identity(b, n, in, out);
}
