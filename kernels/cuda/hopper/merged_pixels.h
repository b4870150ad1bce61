#ifndef CNNRT_KERNELS_CUDA_HOPPER_MERGED_PIXELS_H
#define CNNRT_KERNELS_CUDA_HOPPER_MERGED_PIXELS_H

#include "kernels/kernel.h"

extern const kernel_def conv_merged_pixels;

#endif
