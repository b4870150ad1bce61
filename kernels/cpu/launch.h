/* How every CPU kernel is configured and spread over threads.
 *
 * One task computes a value from start to end, in a fixed order, so the thread count never changes a bit. */
#ifndef CNNRT_KERNELS_CPU_LAUNCH_H
#define CNNRT_KERNELS_CPU_LAUNCH_H

#include "kernels/cpu/thread_pool.h"

/* The configure of a kernel that takes every problem and needs no workspace. */
int cpu_configure(const problem *p, const device_desc *device, kernel_config *configs);
/* The same, for one that needs scratch_bytes for each thread, and does flops of arithmetic. */
int cpu_configure_with(const problem *p, const device_desc *device, size_t scratch_bytes, double flops,
                       kernel_config *configs);

typedef struct cpu_task {
    const problem *p;
    const launch_args *args;
    const void *shared; /* The kernel's own. */
    void *scratch;
    int64_t first, end; /* This task's items. */
} cpu_task;

/* Shares out count items, each of which touches about item_elems elements, and waits. Returns NULL, as a
 * launch does on success. */
const char *cpu_launch(const problem *p, const kernel_config *config, const launch_args *args,
                       const void *shared, int64_t count, int64_t item_elems, void (*run)(const cpu_task *));

#endif
