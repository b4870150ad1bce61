/* An engine on the GPU whose steps can be given other kernels and configurations. A failure ends the program.
 */
#ifndef CNNRT_TESTS_BENCH_PLAN_RIG_H
#define CNNRT_TESTS_BENCH_PLAN_RIG_H

#include "runtime/engine/engine.h"
#include "runtime/executor/cuda/cuda_executor.h"

typedef struct candidate {
    const kernel_def *kernel;
    kernel_config config;
    double network_us;
} candidate;

typedef struct bench {
    const char *model_name, *label;
    const cnnrt_model *model;
    bool keeps_kernels;
    cnnrt_engine *engine;
    cuda_executor *cuda;
    size_t quick_runs;
} bench;

void require(cnnrt_status status);
double median(double *values, size_t count); /* Sorts them. */

/* label is PRECISION:BATCH[:FAMILIES]. The input is random. */
bench bench_create(const cnnrt_model *model, const char *path, const char *label);
void bench_destroy(const bench *b);

bool steps_are_alike(const plan *p, int a, int b);
bool may_replace(const bench *b, const kernel_def *planned, const kernel_def *kernel, const problem *p);
void install(const bench *b, int index, const candidate *c);

/* A plan is a candidate for each step. The caller frees it. */
candidate *save_plan(const plan *p);
void restore_plan(const bench *b, const candidate *saved);

#endif
