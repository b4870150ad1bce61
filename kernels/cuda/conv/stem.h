#ifndef CNNRT_KERNELS_CUDA_CONV_STEM_H
#define CNNRT_KERNELS_CUDA_CONV_STEM_H

#include "kernels/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif
extern const kernel_def conv_stem;
#ifdef __cplusplus
}
#endif

#endif
