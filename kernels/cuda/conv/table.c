#include "kernels/kernel.h"

const kernel_def *const cuda_conv_kernels[] = {NULL};
