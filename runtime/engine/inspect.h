/* An engine's plan and timings, for infer and the tests. Not part of the ABI. */
#ifndef CNNRT_RUNTIME_ENGINE_INSPECT_H
#define CNNRT_RUNTIME_ENGINE_INSPECT_H

#include "cnnrt.h"
#include "kernels/cost.h"

typedef struct step_report {
    const char *name; /* From the model, so untrusted. */
    const char *kernel;
    const char *config;       /* Tile, stages and split. May be empty. */
    char work[256];           /* "conv 3x3/2 1x64x56x56 -> 1x128x28x28 +residual relu" */
    char types[32];           /* "q8,q8>f16" */
    const char *float_reason; /* Why it runs in floats although the model quantises it, or NULL. */
    int level;                /* Steps of one level do not depend on each other, and may run side by side. */
    double flops, bytes;
    double roofline_us;    /* 0 on the CPU. */
    kernel_cost cost;      /* What the resource model predicts. Meaningless on the CPU. */
    const char *runner_up; /* The next cheapest kernel that supports the step, or NULL. */
    double runner_up_us;
} step_report;

/* As cnnrt_engine_create, but for options->card itself, which need not be there. The engine can be described
 * and destroyed, and never run. */
cnnrt_status engine_plan_for_card(const cnnrt_model *model, const cnnrt_options *options, cnnrt_engine **out);

size_t engine_step_count(const cnnrt_engine *engine);
step_report engine_step_report(const cnnrt_engine *engine, size_t index);

typedef enum output_source { SOURCE_OTHER, SOURCE_SIGMOID, SOURCE_ARG_MAX } output_source;

/* What makes the output's values, which may be moved, cast or resized after it. */
output_source engine_output_source(const cnnrt_engine *engine, size_t index);

/* Times count runs of the inputs, queued back to back, each from the inputs in device memory to the outputs
 * there: between two events on a GPU, and by the wall clock on the CPU. inputs are in host memory. */
cnnrt_status engine_time_runs(cnnrt_engine *engine, const void *const *inputs, size_t count, double *run_us);

/* The median time of each step, in a run that takes them one at a time. step_us has engine_step_count
 * entries. */
cnnrt_status engine_time_steps(cnnrt_engine *engine, const void *const *inputs, double *step_us);

/* Starts the GPU's driver and context, which takes longer than loading a model. Call it on another thread
 * meanwhile. Failures are left for cnnrt_engine_create to report. */
void engine_warm_up_gpu(int device_index);

#endif
