#include "kernels/kernel.h"

const kernel_def *const cuda_hopper_kernels[] = {NULL};
