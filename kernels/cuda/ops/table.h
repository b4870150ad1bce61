/* The rows of this folder. Each is defined beside its kernel. */
#ifndef CNNRT_KERNELS_CUDA_OPS_TABLE_H
#define CNNRT_KERNELS_CUDA_OPS_TABLE_H

#include "kernels/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const kernel_def cuda_elementwise, cuda_transpose, cuda_pool, cuda_whole_image_pool, cuda_reduce,
    cuda_softmax, cuda_layer_norm, cuda_lrn, cuda_resize, cuda_resize_maps, cuda_pad, cuda_gather,
    cuda_matmul, cuda_conv_transpose, cuda_depthwise, cuda_gemv;

#ifdef __cplusplus
}
#endif

#endif
