#include "kernels/kernel.h"

#include <string.h>

static const kernel_def *const *const cpu_lists[] = {cpu_kernels, NULL};
static const kernel_def *const *const cuda_lists[] = {
#ifdef CNNRT_WITH_CUDA
    cuda_hopper_kernels, cuda_conv_kernels, cuda_op_kernels,
#endif
    NULL};

const kernel_def *kernel_at(backend target, size_t index)
{
    for (const kernel_def *const *const *list = target == BACKEND_CPU ? cpu_lists : cuda_lists; *list; list++)
        for (const kernel_def *const *row = *list; *row; row++)
            if (index-- == 0) return *row;
    return NULL;
}

int kernel_configure(const kernel_def *kernel, const problem *p, const device_desc *device,
                     kernel_config configs[MAX_CONFIGS])
{
    if (kernel->op != p->op) return 0;
    if (p->op == OP_CONV && (p->params.conv.fusions & ~kernel->fusions)) return 0;
    memset(configs, 0, MAX_CONFIGS * sizeof *configs);
    return kernel->configure(p, device, configs);
}
