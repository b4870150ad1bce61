#ifndef CNNRT_KERNELS_CUDA_HOPPER_SUBPIXEL_H
#define CNNRT_KERNELS_CUDA_HOPPER_SUBPIXEL_H

#include "kernels/kernel.h"

extern const kernel_def conv_transpose_by_pixels, conv_transpose_by_rows;

#endif
