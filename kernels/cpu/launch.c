#include "kernels/cpu/launch.h"

#include <stdio.h>

enum { CHOICE_THREADS };
enum { TASK_ELEMS = 16384 }; /* Less work than this is not worth waking a thread for. */

/* Round figures for one core. They only rank the CPU's own kernels. */
static const double FLOPS_PER_US = 5e4, BYTES_PER_US = 5e3;

int cpu_configure_with(const problem *p, const device_desc *device, size_t scratch_bytes, double flops,
                       kernel_config *configs)
{
    const int threads = (int)max_i64(device->sm_count, 1);
    const double math_us = flops / FLOPS_PER_US / threads;
    const double memory_us = problem_bytes(p) / BYTES_PER_US / threads;
    configs->choice[CHOICE_THREADS] = threads;
    configs->workspace_bytes = scratch_bytes * (size_t)threads;
    configs->cost = (kernel_cost){
        .time_us = math_us + memory_us,
        .limit_us = {[LIMIT_MATH] = math_us, [LIMIT_MEMORY] = memory_us},
        .binding = math_us > memory_us ? LIMIT_MATH : LIMIT_MEMORY,
        .blocks_per_sm = 1,
        .waves = 1,
    };
    snprintf(configs->label, sizeof configs->label, "%d thread%s", threads, threads == 1 ? "" : "s");
    return 1;
}

int cpu_configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    return cpu_configure_with(p, device, 0, problem_flops(p), configs);
}

typedef struct division {
    cpu_task whole;
    int64_t items_per_task;
    size_t scratch_bytes;
    void (*run)(const cpu_task *);
} division;

static void run_part(const void *context, int64_t index, int thread)
{
    const division *parts = context;
    cpu_task task = parts->whole;
    task.first = index * parts->items_per_task;
    task.end = min_i64(task.first + parts->items_per_task, task.end);
    if (parts->scratch_bytes) task.scratch = (char *)task.args->workspace + thread * parts->scratch_bytes;
    parts->run(&task);
}

const char *cpu_launch(const problem *p, const kernel_config *config, const launch_args *args,
                       const void *shared, int64_t count, int64_t item_elems, void (*run)(const cpu_task *))
{
    const int threads = config->choice[CHOICE_THREADS];
    const division parts = {
        .whole = {.p = p, .args = args, .shared = shared, .end = count},
        .items_per_task = max_i64(TASK_ELEMS / item_elems, 1),
        .scratch_bytes = config->workspace_bytes / (size_t)threads,
        .run = run,
    };
    thread_pool_for(args->threads, threads, ceil_div(count, parts.items_per_task), run_part, &parts);
    return NULL;
}
