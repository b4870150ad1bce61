#include "kernels/kernel.h"

extern const kernel_def conv_generic_kernel;

const kernel_def *const cuda_conv_kernels[] = {&conv_generic_kernel, NULL};
