#include "kernels/kernel.h"

extern const kernel_def conv_mma_kernel, conv_one_pass_kernel, conv_grouped_kernel, conv_grouped_3x3_kernel,
    conv_direct_kernel, conv_generic_kernel, conv_stem_kernel, conv_thin_kernel;
extern const kernel_def conv_cublas_kernel, matmul_cublas_kernel;

const kernel_def *const cuda_conv_kernels[] = {&conv_mma_kernel,
                                               &conv_one_pass_kernel,
                                               &conv_grouped_3x3_kernel,
                                               &conv_grouped_kernel,
                                               &conv_direct_kernel,
                                               &conv_cublas_kernel,
                                               &conv_generic_kernel,
                                               &matmul_cublas_kernel,
                                               &conv_stem_kernel,
                                               &conv_thin_kernel,
                                               NULL};
