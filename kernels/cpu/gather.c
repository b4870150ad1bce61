/* Picks entries along one axis, by constant indices. */
#include "kernels/cpu/resample.h"

static double position(const problem *p, const launch_args *args, int axis, int64_t index)
{
    const float *indices = args->inputs[1];
    return axis == p->params.gather.axis ? indices[index * p->inputs[1].strides[0]] : (double)index;
}

static const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    return resample_launch(p, config, args, (resampling){.position = position});
}

const kernel_def cpu_gather = {
    .name = "gather_cpu",
    .op = OP_GATHER,
    .configure = cpu_configure,
    .launch = launch,
};
