#include "kernels/kernel.h"

const kernel_def *const cpu_kernels[] = {NULL};
