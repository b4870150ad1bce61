/* What the convolutions ask of a device, for choosing between them. */
#ifndef CNNRT_KERNELS_CUDA_CONV_RESOURCES_CUH
#define CNNRT_KERNELS_CUDA_CONV_RESOURCES_CUH

#include "kernels/cost.h"

/* What one warp spends on a piece of a sum. */
struct warp_work {
    math_unit unit;
    double multiply_adds, shared_bytes, instructions;
};

/* The architecture whose code this build runs on the device, which may be older than the device's own. */
inline int code_architecture(const device_desc *device)
{
    const int built[] = {__CUDA_ARCH_LIST__}; /* In rising order, with 900 for 9.0. */
    int architecture = device->architecture;
    for (const int candidate : built)
        if (candidate / 10 <= device->architecture) architecture = candidate / 10;
    return architecture;
}

#endif
