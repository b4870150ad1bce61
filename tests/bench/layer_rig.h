/* One problem on the GPU, with random operands, for timing any kernel on it. Failures end the program. */
#ifndef CNNRT_TESTS_BENCH_LAYER_RIG_H
#define CNNRT_TESTS_BENCH_LAYER_RIG_H

#include "kernels/kernel.h"

typedef struct layer_rig layer_rig;

layer_rig *layer_rig_create(const problem *p, const device_desc *device);
void layer_rig_destroy(layer_rig *rig);

typedef struct layer_result {
    double time_us; /* Of one launch in a chain of them. */
    double error;   /* From sums in double, over the largest of them, on a sample of the outputs. */
} layer_result;

/* For an OP_CONV with no fusion, scale or residual, and no gaps in its output. */
layer_result layer_rig_measure(layer_rig *rig, const kernel_def *kernel, const kernel_config *config);

#endif
