/* Transposed convolution whose filter is as large as its stride, as one 1x1 convolution on wgmma.
 *
 * Each input pixel makes a block of output pixels on its own. So all phases are channels of one product, and
 * TMA stores each 128 bytes of them in its place.
 *
 * Needs     groups == 1, no pads, and output pixels of whole steps. */
#include "kernels/cuda/conv/implicit_gemm/wgmma/layout.h"

#include <stdlib.h>

enum { PACKED_ALIGNMENT = 1024, MOST_PHASES = 64 };

static int64_t all_channels(const problem *p)
{
    const int64_t *filter = p->inputs[CONV_FILTER].dims;
    return filter[1] * filter[2] * filter[3];
}

/* The images are one tall one. Rows of the output that lie apart make the convolution tile it in patches. */
static problem product_of(const problem *p)
{
    const tensor *x = &p->inputs[CONV_INPUT];
    const int64_t channels = all_channels(p), rows = x->dims[AXIS_N] * x->dims[AXIS_H];
    problem conv = {.op = OP_CONV, .precision = p->precision, .params = p->params};
    conv.params.conv.window = ONE_TAP;
    conv.inputs[CONV_INPUT] =
        tensor_pixels(x->type, (int64_t[]){1, x->dims[AXIS_C], rows, x->dims[AXIS_W]}, tensor_pixel_pitch(x));
    conv.inputs[CONV_FILTER] = tensor_dense(ELEM_F32, 4, (int64_t[]){channels, x->dims[AXIS_C], 1, 1});
    conv.inputs[CONV_BIAS] = tensor_dense(ELEM_F32, 1, &channels);
    conv.output = tensor_pixels(x->type, (int64_t[]){1, channels, rows, x->dims[AXIS_W]}, channels);
    conv.output.strides[AXIS_H] *= 2;
    return conv;
}

static size_t bias_bytes(const problem *p)
{
    return (size_t)round_up(all_channels(p) * (int64_t)sizeof(float), PACKED_ALIGNMENT);
}

static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    const window *w = &p->params.conv.window;
    const tensor *x = &p->inputs[CONV_INPUT], *y = &p->output;
    for (int axis = 0; axis < 2; axis++)
        if (w->size[axis] != w->stride[axis] || w->dilation[axis] != 1 || w->pad_begin[axis] ||
            x->dims[AXIS_H + axis] == 1 || y->dims[AXIS_H + axis] != x->dims[AXIS_H + axis] * w->stride[axis])
            return 0;
    if (p->params.conv.groups != 1 || !tensor_has_aligned_pixels(x) || !tensor_has_aligned_pixels(y) ||
        y->dims[AXIS_C] * elem_bytes(y->type) % ROW_BYTES || all_channels(p) > MOST_PHASES * y->dims[AXIS_C])
        return 0;
    const problem conv = product_of(p);
    return wgmma_configure(&conv, device, configs);
}

static const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const int *stride = p->params.conv.window.stride;
    const problem conv = product_of(p);
    const int64_t pitch = tensor_pixel_pitch(&p->output), row = pitch * p->output.dims[AXIS_W];
    const int64_t channels = p->output.dims[AXIS_C], *dims = conv.output.dims;
    const wgmma_scatter scatter = {
        .output = {.type = p->output.type,
                   .rank = 4,
                   .dims = {stride[0], (stride[1] - 1) * pitch + channels, dims[AXIS_H], dims[AXIS_W]},
                   .strides = {row, 1, stride[0] * row, stride[1] * pitch}},
        .channels = (int)channels,
        .columns = stride[1],
        .pitch = (int)pitch};
    launch_args own = *args;
    own.inputs[CONV_BIAS] = args->packed;
    own.packed = (const char *)args->packed + bias_bytes(p);
    return wgmma_launch_scattered(&conv, config, &own, &scatter);
}

static size_t packed_bytes(const problem *p)
{
    const problem conv = product_of(p);
    return bias_bytes(p) + wgmma_packing.bytes(&conv);
}

static bool pack(const problem *p, const float *const *constants, void *packed)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims, taps = dims[2] * dims[3];
    const problem conv = product_of(p);
    float *filter = malloc((size_t)tensor_bytes(&conv.inputs[CONV_FILTER]));
    if (!filter) return false;
    for (int64_t row = 0; row < all_channels(p); row++) {
        const int64_t k = row % dims[1], tap = row / dims[1];
        const float scale = problem_has(p, CONV_SCALE) ? constants[CONV_SCALE][k] : 1;
        ((float *)packed)[row] = constants[CONV_BIAS][k];
        for (int64_t c = 0; c < dims[0]; c++)
            filter[row * dims[0] + c] = constants[CONV_FILTER][(c * dims[1] + k) * taps + tap] * scale;
    }
    const bool done = wgmma_packing.pack(&conv, (const float *[MAX_OPERANDS]){[CONV_FILTER] = filter},
                                         (char *)packed + bias_bytes(p));
    free(filter);
    return done;
}

const kernel_def conv_transpose_by_blocks = {
    .name = "conv_transpose_blocks_sm90",
    .op = OP_CONV_TRANSPOSE,
    .types = FLOAT_CONV_KERNEL,
    .packing = &(const weight_packing){.bytes = packed_bytes, .pack = pack},
    .configure = configure,
    .launch = launch,
};
