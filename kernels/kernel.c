#include "kernels/kernel.h"

#include <string.h>

#ifndef CNNRT_WITH_CUDA
const kernel_def *const cuda_kernels[] = {NULL};
#endif

const kernel_def *kernel_at(backend target, size_t index)
{
    for (const kernel_def *const *row = target == BACKEND_CPU ? cpu_kernels : cuda_kernels; *row; row++)
        if (index-- == 0) return *row;
    return NULL;
}

static bool takes_types(const kernel_types *types, const problem *p)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const type_set data =
            operation_has_one_type(p->op) ? types->data & TYPE_SET(p->output.type) : types->data;
        const type_set taken = operations[p->op].parameters >> i & 1 ? types->parameters : data;
        if (problem_has(p, i) && !(taken & TYPE_SET(p->inputs[i].type))) return false;
    }
    for (int i = 0; i < MAX_OUTPUTS && p->outputs[i].rank; i++)
        if (!(types->outputs & TYPE_SET(p->outputs[i].type))) return false;
    return true;
}

/* Only a quantised convolution has quantised maps, and it has few other fusions. */
static bool takes_fusions(const kernel_def *kernel, const problem *p)
{
    const unsigned fusions = p->params.conv.fusions;
    if (conv_is_quantised(p)) return !(fusions & ~(kernel->fusions & QUANTISED_FUSIONS));
    return !(fusions & ~kernel->fusions) && takes_types(&(kernel_types)FLOAT_CONV_KERNEL, p);
}

int kernel_configure(const kernel_def *kernel, const problem *p, const device_desc *device,
                     kernel_config configs[MAX_CONFIGS])
{
    if (p->link.before && !kernel->takes_chains) return 0;
    for (const problem *link = p; link; link = link->link.before) {
        if (kernel->op != link->op || !takes_types(&kernel->types, link)) return 0;
        if (operation_convolves(link->op) && !takes_fusions(kernel, link)) return 0;
    }
    memset(configs, 0, MAX_CONFIGS * sizeof *configs);
    return kernel->configure(p, device, configs);
}
