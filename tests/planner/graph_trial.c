#include "tests/planner/graph_trial.h"

#include "runtime/executor/executor.h"
#include "runtime/passes/passes.h"
#include "runtime/planner/describe.h"
#include "tests/planner/random_graph.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef CNNRT_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

bool graph_trial_create(uint64_t seed, graph_trial *out)
{
    *out = (graph_trial){.seed = seed, .original = random_graph(seed), .rewritten = random_graph(seed)};
    expectation_create(&out->original, seed, &out->expectation);
    must(passes_run(&out->rewritten));
    if (out->expectation.fits_fp16) return true;
    graph_trial_destroy(out);
    return false;
}

void graph_trial_destroy(graph_trial *t)
{
    expectation_destroy(&t->expectation);
    graph_release(&t->original);
    graph_release(&t->rewritten);
}

seed_range seeds_from_arguments(int argc, char **argv, uint64_t count)
{
    const uint64_t first = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    return (seed_range){first, first + (argc > 2 ? strtoull(argv[2], NULL, 10) : argc > 1 ? 1 : count)};
}

static void poison_arena(const executor *e)
{
    if (e->plan->device.backend == BACKEND_CPU) memset(e->arena, 0xff, (size_t)e->plan->arena_bytes);
#ifdef CNNRT_WITH_CUDA
    if (e->plan->device.backend != BACKEND_CUDA) return;
    cudaMemset(e->arena, 0xff, (size_t)e->plan->arena_bytes + e->io_bytes); /* The ports follow the arena. */
    cudaDeviceSynchronize();
#endif
}

const char *execute_and_judge(const graph *g, const plan *p, const expectation *e)
{
    weight_cache *cache = weight_cache_create();
    executor *runner = NULL;
    if (!cache) abort();
    cnnrt_status status = executor_create(g, p, &(executor_options){0}, cache, &runner);
    if (status == CNNRT_OK) {
        poison_arena(runner);
        expectation_poison(e);
        status = runner->calls->run(runner, e->inputs, e->outputs);
    }
    static char failure[400]; /* Cleaning up after a device's failure may write another message. */
    snprintf(failure, sizeof failure, "%s", cnnrt_last_error());
    executor_destroy(runner);
    weight_cache_destroy(cache);
    return status == CNNRT_OK ? expectation_judge(e, p->precision) : failure;
}

static void print_place(const plan *p, place at, const tensor *t)
{
    static const char *const kinds[] = {"arena", "input", "output", "constant"};
    const buffer *b = &p->buffers[at.buffer];
    printf(" %s%d+%lld:%s", kinds[b->kind], b->kind == BUFFER_OUTPUT ? b->port : at.buffer,
           (long long)at.offset_bytes, elem_name(t->type));
    for (int axis = 0; axis < t->rank; axis++)
        printf("%c%lld", axis ? ',' : '/', (long long)t->strides[axis]);
}

void plan_print(const plan *p)
{
    for (const step *s = p->steps; s != p->steps + p->step_count; s++) {
        char work[256];
        problem_describe(&s->problem, work, sizeof work);
        printf("  segment %d, after step %d, %s: %s [%s %s]", s->segment, s->follows, s->name, work,
               s->choice.kernel->name, s->choice.config.label);
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (problem_loads(&s->problem, i) && p->buffers[s->inputs[i].buffer].kind != BUFFER_CONSTANT)
                print_place(p, s->inputs[i], &s->problem.inputs[i]);
        printf(" ->");
        print_place(p, s->output, &s->problem.output);
        printf("\n");
    }
}

void report_fault(const graph_trial *t, const graph *g, const plan_options *options, const plan *p,
                  const char *fault)
{
    enum { MOST_PLANS_PRINTED = 8 };
    static const char *const precisions[] = {"fp32", "tf32", "fp16", "bf16"};
    static int printed;
    static uint64_t last_seed = UINT64_MAX;
    printf("seed %llu, %s, %s, %s the passes, steps %s, kernels %s: %s\n", (unsigned long long)t->seed,
           p->device.name, precisions[options->precision], g == &t->original ? "without" : "with",
           options->keep_steps_apart ? "apart" : "fused", options->families ? options->families : "any",
           fault);
    if (t->seed != last_seed && printed++ < MOST_PLANS_PRINTED) plan_print(p);
    last_seed = t->seed;
    fflush(stdout);
}
