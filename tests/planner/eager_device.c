/* The linker sends the planner's calls of kernel_at here: see tests.cmake. */
#include "tests/planner/eager_device.h"

#include <string.h>

const kernel_def *real_kernel_at(backend target, size_t index) __asm__("__real_kernel_at");
const kernel_def *wrapped_kernel_at(backend target, size_t index) __asm__("__wrap_kernel_at");

const device_desc eager_device = {
    .backend = BACKEND_CUDA, .name = "eager device", .has_pdl = true, .calibration = &sm90_calibration};
const device_desc chaining_device = {
    .backend = BACKEND_CUDA, .name = "chaining device", .has_pdl = true, .calibration = &sm90_calibration};
static bool planning_eagerly;

/* All steps take about as long, so one is always cheaper than two. Some want a workspace. */
static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    const int64_t elems = tensor_elems(&p->output);
    if (p->link.before && strcmp(device->name, chaining_device.name) != 0) return 0;
    configs[0].cost.time_us = 100 + (double)(elems % 7);
    if (p->op == OP_CONV && p->outputs[1].rank) configs[0].cost.time_us -= 10;
    configs[0].workspace_bytes = elems % 5 ? 0 : (size_t)elems;
    return 1;
}

const kernel_def *wrapped_kernel_at(backend target, size_t index)
{
    static kernel_def rows[OP_COUNT];
    if (!planning_eagerly) return real_kernel_at(target, index);
    if (index >= OP_COUNT) return NULL;
    rows[index] = (kernel_def){.name = "eager",
                               .family = "generic",
                               .op = (operation)index,
                               .types = {~0u, ~0u, ~0u},
                               .fusions = ~0u,
                               .takes_chains = true,
                               .configure = configure};
    return &rows[index];
}

cnnrt_status plan_for(const graph *g, const device_desc *device, const plan_options *options, plan *out)
{
    planning_eagerly = device == &eager_device || device == &chaining_device;
    const cnnrt_status status = plan_build(g, device, options, out);
    planning_eagerly = false;
    return status;
}
