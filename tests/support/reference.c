/* From tensors in memory to the dense floats that the reference's operations take, and back. */
#include "tests/support/reference_parts.h"

#include <stdio.h>
#include <stdlib.h>

void *allocate_or_exit(int64_t count, size_t item_bytes)
{
    void *memory = calloc(count > 0 ? (size_t)count : 1, item_bytes);
    if (memory) return memory;
    fputs("the test ran out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

typedef struct narrow_format {
    int fraction_bits, least_exponent; /* Of a normal number. */
    int infinity;
} narrow_format;

static narrow_format format_of(elem_type type)
{
    return type == ELEM_F16 ? (narrow_format){10, -14, 0x7c00} : (narrow_format){7, -126, 0x7f80};
}

double reference_load(elem_type type, const void *data, int64_t offset)
{
    if (type == ELEM_F32) return ((const float *)data)[offset];
    if (type == ELEM_U8 || type == ELEM_Q8) return ((const uint8_t *)data)[offset];
    if (type == ELEM_I32) return ((const int32_t *)data)[offset];
    if (type == ELEM_I8) return ((const int8_t *)data)[offset];
    if (type == ELEM_I64) return (double)((const int64_t *)data)[offset];
    if (type == ELEM_BOOL) return ((const uint8_t *)data)[offset] != 0;
    const narrow_format format = format_of(type);
    const int bits = ((const uint16_t *)data)[offset], size = bits & 0x7fff;
    if (size > format.infinity) return NAN;
    const int binade = size >> format.fraction_bits ? (size >> format.fraction_bits) - 1 : 0;
    const int steps = size - (binade << format.fraction_bits);
    const double value = size == format.infinity
                             ? INFINITY
                             : ldexp(steps, format.least_exponent + binade - format.fraction_bits);
    return bits & 0x8000 ? -value : value;
}

static uint16_t narrow(narrow_format format, double value)
{
    if (isnan(value)) return 0x7fff;
    int size = format.infinity;
    if (isfinite(value)) {
        const int exponent = ilogb(value) > format.least_exponent ? ilogb(value) : format.least_exponent;
        const int steps = (int)rint(ldexp(fabs(value), format.fraction_bits - exponent));
        size = ((exponent - format.least_exponent) << format.fraction_bits) + steps;
    }
    return (uint16_t)((signbit(value) ? 0x8000 : 0) | (size < format.infinity ? size : format.infinity));
}

void reference_store(elem_type type, void *data, int64_t offset, double value)
{
    if (type == ELEM_F32)
        ((float *)data)[offset] = (float)value;
    else if (type == ELEM_U8 || type == ELEM_Q8)
        ((uint8_t *)data)[offset] = (uint8_t)rint(fmin(fmax(value, 0), 255));
    else if (type == ELEM_I32)
        ((int32_t *)data)[offset] = (int32_t)rint(fmin(fmax(value, INT32_MIN), INT32_MAX));
    else if (type == ELEM_I8)
        ((int8_t *)data)[offset] = (int8_t)rint(fmin(fmax(value, INT8_MIN), INT8_MAX));
    else if (type == ELEM_I64)
        ((int64_t *)data)[offset] = llrint(fmin(fmax(value, -0x1p62), 0x1p62));
    else if (type == ELEM_BOOL)
        ((uint8_t *)data)[offset] = value >= 0.5;
    else
        ((uint16_t *)data)[offset] = narrow(format_of(type), value);
}

bool reference_next(const tensor *t, int64_t index[MAX_RANK], int64_t *offset)
{
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        if (++index[axis] < t->dims[axis]) {
            *offset += t->strides[axis];
            return true;
        }
        *offset -= (t->dims[axis] - 1) * t->strides[axis];
        index[axis] = 0;
    }
    return false;
}

static bool is_dense_floats(const tensor *t)
{
    for (int axis = 0; axis < t->rank; axis++)
        if (t->dims[axis] > 1 && t->strides[axis] != count_of_dims(t->dims + axis + 1, t->rank - axis - 1))
            return false;
    return t->type == ELEM_F32 && t->quantisation.scale == 0;
}

double reference_code(quantisation q, double x)
{
    return fmin(fmax(rint(x / q.scale) + q.zero_point, 0), 255);
}

/* Floats with a quantisation are a raw input, whose quotient is rounded to a float, as in ONNX. */
static float number_at(const tensor *t, const void *data, int64_t offset)
{
    const quantisation q = t->quantisation;
    double x = reference_load(t->type, data, offset);
    if (q.scale == 0) return (float)x;
    if (t->type != ELEM_Q8) x = reference_code((quantisation){1, q.zero_point}, (float)x / q.scale);
    return (float)(x - q.zero_point) * q.scale;
}

static float *to_dense_floats(const tensor *t, const void *data)
{
    float *values = allocate_or_exit(count_of_dims(t->dims, t->rank), sizeof *values), *next = values;
    int64_t index[MAX_RANK] = {0}, offset = 0;
    do *next++ = number_at(t, data, offset);
    while (reference_next(t, index, &offset));
    return values;
}

reference_value *reference_compute(const problem *p, const void *const *inputs)
{
    static reference_operation *const references[OP_COUNT] = {
        [OP_CONV] = reference_conv,
        [OP_CONV_TRANSPOSE] = reference_conv_transpose,
        [OP_POOL] = reference_pool,
        [OP_ELEMENTWISE] = reference_elementwise,
        [OP_REDUCE] = reference_across,
        [OP_SOFTMAX] = reference_across,
        [OP_SOFT_ARGMAX] = reference_across,
        [OP_LAYER_NORM] = reference_across,
        [OP_LRN] = reference_lrn,
        [OP_MATMUL] = reference_matmul,
        [OP_RESIZE] = reference_resize,
        [OP_PAD] = reference_pad,
        [OP_SHUFFLE] = reference_shuffle,
        [OP_GATHER] = reference_gather,
        [OP_EXACT] = reference_exact,
        [OP_FOLD] = reference_line,
        [OP_CUMSUM] = reference_line,
        [OP_NONZERO] = reference_line,
        [OP_TOP_K] = reference_line,
        [OP_TAKE] = reference_take,
        [OP_SCATTER] = reference_scatter,
        [OP_TAPS] = reference_taps,
        [OP_NMS] = reference_nms,
        [OP_GRID_SAMPLE] = reference_grid_sample,
        [OP_ROI_ALIGN] = reference_roi_align,
        [OP_POOL_INDEX] = reference_pool_index,
    };
    const float *dense[MAX_OPERANDS] = {0};
    float *copies[MAX_OPERANDS] = {0};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (p->inputs[i].rank == 0) continue;
        if (!is_dense_floats(&p->inputs[i])) copies[i] = to_dense_floats(&p->inputs[i], inputs[i]);
        dense[i] = copies[i] ? copies[i] : inputs[i];
    }
    reference_value *values = allocate_or_exit(count_of_dims(p->output.dims, p->output.rank), sizeof *values);
    references[p->op](p, dense, values);
    for (int i = 0; i < MAX_OPERANDS; i++) free(copies[i]);
    return values;
}

void reference_run(const problem *p, const void *const *inputs, void *output)
{
    reference_value *values = reference_compute(p, inputs), *next = values;
    int64_t index[MAX_RANK] = {0}, offset = 0;
    const tensor *y = &p->output;
    do {
        const double value = next++->value;
        reference_store(y->type, output, offset,
                        y->type == ELEM_Q8 ? reference_code(y->quantisation, value) : value);
    } while (reference_next(y, index, &offset));
    free(values);
}
