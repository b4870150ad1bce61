/* What resize, pad and gather share: on each axis, an output index names a position in the input. */
#ifndef CNNRT_KERNELS_CPU_RESAMPLE_H
#define CNNRT_KERNELS_CPU_RESAMPLE_H

#include "kernels/cpu/launch.h"

typedef struct resampling {
    /* A fraction blends two neighbours. A negative position gives the fill. */
    double (*position)(const problem *p, const launch_args *args, int axis, int64_t index);
    float fill;
} resampling;

const char *resample_launch(const problem *p, const kernel_config *config, const launch_args *args,
                            resampling how);

#endif
