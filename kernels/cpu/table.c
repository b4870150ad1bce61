#include "kernels/kernel.h"

extern const kernel_def cpu_conv, cpu_conv_depthwise, cpu_conv_transpose, cpu_conv_transpose_depthwise,
    cpu_pool, cpu_elementwise, cpu_reduce, cpu_softmax, cpu_layer_norm, cpu_lrn, cpu_matmul, cpu_resize,
    cpu_pad, cpu_gather;

const kernel_def *const cpu_kernels[] = {
    &cpu_conv,
    &cpu_conv_depthwise,
    &cpu_conv_transpose,
    &cpu_conv_transpose_depthwise,
    &cpu_pool,
    &cpu_elementwise,
    &cpu_reduce,
    &cpu_softmax,
    &cpu_layer_norm,
    &cpu_lrn,
    &cpu_matmul,
    &cpu_resize,
    &cpu_pad,
    &cpu_gather,
    NULL,
};
