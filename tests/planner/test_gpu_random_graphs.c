/* Random graphs on a GPU, in every precision, with steps fused and apart. Takes "FIRST_SEED [COUNT]".
 * CNNRT_CARD in the environment holds the GPU to that card. */
#include "tests/planner/graph_trial.h"
#include "tests/support/devices.h"

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { GRAPHS = 120 };

typedef struct tally {
    int plans, faults, fused_steps;
} tally;

/* After an illegal access every CUDA call of the process fails, so going on would only bury the cause. */
static void stop_if_gpu_is_lost(uint64_t seed)
{
    if (cudaDeviceSynchronize() == cudaSuccess) return;
    printf("the GPU is lost to this process: go on from seed %llu\n", (unsigned long long)seed + 1);
    exit(EXIT_FAILURE);
}

static void try_plan(const graph_trial *t, const graph *g, const device_desc *device, plan_options options,
                     tally *counts)
{
    plan p;
    const char *fault = plan_build(g, device, &options, &p) == CNNRT_OK
                            ? execute_and_judge(g, &p, &t->expectation)
                            : cnnrt_last_error();
    for (const step *s = p.steps; s != p.steps + p.step_count; s++)
        counts->fused_steps +=
            s->problem.op == OP_CONV && (s->problem.params.conv.fusions & ~FUSE_FP32_OUTPUT);
    counts->plans++;
    if (fault) {
        counts->faults++;
        report_fault(t, g, &options, &p, fault);
        stop_if_gpu_is_lost(t->seed);
    }
    plan_release(&p);
}

int main(int argc, char **argv)
{
    /* Left to itself, the planner would give most of these small problems to a few kernels. */
    static const char *const families[] = {
        NULL, "wgmma,stem,gemv", "chain", "mma,grouped", "wgmma,stem,cublas", "winograd", "winograd-fused"};
    const device_desc device = require_gpu_as(getenv("CNNRT_CARD"));
    const seed_range seeds = seeds_from_arguments(argc, argv, GRAPHS);
    tally counts = {0};
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        graph_trial t;
        if (!graph_trial_create(seed, &t)) continue;
        for (precision mode = PRECISION_FP32; mode <= PRECISION_BF16; mode++) {
            plan_options options = {.precision = mode,
                                    .families = families[(seed + mode) % COUNT_OF(families)]};
            try_plan(&t, &t.rewritten, &device, options, &counts);
            options.keep_steps_apart = true;
            try_plan(&t, mode == seed % 4 ? &t.original : &t.rewritten, &device, options, &counts);
        }
        graph_trial_destroy(&t);
    }
    printf("%d plans with %d fused steps: %d failed\n", counts.plans, counts.fused_steps, counts.faults);
    return counts.plans && !counts.faults ? EXIT_SUCCESS : EXIT_FAILURE;
}
