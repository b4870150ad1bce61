#include "kernels/kernel.h"

const kernel_def *const cuda_op_kernels[] = {NULL};
