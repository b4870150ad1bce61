#include "kernels/cuda/ops/table.h"

const kernel_def *const cuda_op_kernels[] = {
    &cuda_elementwise,
    &cuda_transpose,
    &cuda_pool,
    &cuda_whole_image_pool,
    &cuda_reduce,
    &cuda_softmax,
    &cuda_layer_norm,
    &cuda_lrn,
    &cuda_resize,
    &cuda_resize_maps,
    &cuda_pad,
    &cuda_gather,
    &cuda_matmul,
    &cuda_conv_transpose,
    &cuda_depthwise,
    &cuda_gemv,
    NULL,
};
