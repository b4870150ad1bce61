/* Executors run a plan: one on the CPU, and one on a GPU. */
#ifndef CNNRT_RUNTIME_EXECUTOR_EXECUTOR_H
#define CNNRT_RUNTIME_EXECUTOR_EXECUTOR_H

#include "runtime/executor/weights.h"

typedef struct executor_options {
    int device_index;
    int copy_threads; /* The most that stage a GPU's copies. 0: one for each core. */
    /* NULL, or an executor on that device, whose context, threads and arena this one uses in turn with it. */
    const struct executor *lender;
} executor_options;

/* What both executors have. Each one's own struct starts with it. */
typedef struct executor {
    const struct executor_calls *calls;
    const graph *graph;
    const plan *plan;
    executor_options options;
    device_context context;
    plan_weights weights;
    char *arena;
    bool borrows_arena; /* Not if the lender's is too small, as it may be for another kernel's workspace. */
    uint64_t io_bytes;
    int32_t *faults; /* A run_fault for each step, in host memory that the device can write. */
} executor;

/* Inputs and outputs are in host memory, except for enqueue. */
typedef struct executor_calls {
    size_t own_struct_bytes;
    cnnrt_status (*init)(executor *e, weight_cache *cache);
    void (*release)(executor *e); /* Safe at every stage of init. */
    cnnrt_status (*run)(executor *e, const void *const *inputs, void *const *outputs);
    cnnrt_status (*enqueue)(executor *e, const void *const *inputs, void *const *outputs, void *stream);
    /* Takes count samples: of the whole run into run_us, or else of each step in turn into step_us. */
    cnnrt_status (*time)(executor *e, const void *const *inputs, size_t count, double *run_us,
                         double *step_us);
} executor_calls;

extern const executor_calls cpu_executor_calls, cuda_executor_calls;

/* The graph, the plan and any lender must outlive the executor. */
cnnrt_status executor_create(const graph *g, const plan *p, const executor_options *options,
                             weight_cache *cache, executor **out);
void executor_destroy(executor *e); /* Accepts NULL. */

/* For init, once io_bytes is known: takes the lender's arena, if there is one with room for both. */
bool executor_borrow_arena(executor *e);

/* The addresses of a step's tensors, given those of the model's inputs and outputs on the same device. The
 * first of args is the step's own, and leads to those of its earlier links. */
void executor_step_args(const executor *e, int index, const void *const *inputs, void *const *outputs,
                        launch_args args[MAX_LINKS]);

/* Launches the step, and names it if that fails. */
cnnrt_status executor_launch(const executor *e, int index, const launch_args *args);

#endif
