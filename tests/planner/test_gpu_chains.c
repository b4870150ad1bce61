/* Blocks planned as chains give what their steps give apart, and the same bits in every run. Takes "RUNS". */
#include "runtime/executor/executor.h"
#include "runtime/passes/passes.h"
#include "tests/planner/graph_trial.h"
#include "tests/support/devices.h"
#include "tests/support/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RUNS = 10000, FEW_SMS = 4 };

static int add_inverted_residual(sketch *s, int x, int64_t wide, int64_t narrow, int stride)
{
    const int expanded = add_conv_unit(s, x, wide, 1, 1);
    const int filtered = add_general_conv(s, expanded, wide, square_window(3, stride), (int)wide);
    const int y = add_conv(s, add_activation(s, filtered, RELU), narrow, 1, 1);
    return stride == 1 && shape_of(s, x).dims[AXIS_C] == narrow ? add_binary(s, EW_ADD, y, x) : y;
}

/* The pool keeps the conversion of the output out of the last convolution. */
static graph blocks_of_both_kinds(void)
{
    sketch s = {0};
    int x = add_input(&s, ELEM_F32, SHAPE(1, 64, 28, 28));
    x = add_bottleneck(&s, add_bottleneck(&s, x, 64, 256, 1), 64, 256, 1);
    x = add_bottleneck(&s, add_bottleneck(&s, x, 128, 512, 2), 128, 512, 1);
    x = add_inverted_residual(&s, add_conv(&s, x, 24, 1, 1), 144, 24, 1);
    x = add_inverted_residual(&s, x, 144, 64, 2);
    add_output(&s, ELEM_F32, add_pool(&s, x, POOL_AVERAGE, square_window(1, 1)));
    return s.graph;
}

static int count_steps(const plan *p, const char *kernel)
{
    int count = 0;
    for (const step *s = p->steps; s != p->steps + p->step_count; s++)
        count += !strcmp(s->choice.kernel->name, kernel);
    return count;
}

static const char *repeat(const graph *g, const plan *p, const expectation *e, long runs)
{
    const size_t bytes = (size_t)e->expected[0].count * sizeof(float);
    void *again = allocate_or_exit(1, bytes);
    weight_cache *cache = weight_cache_create();
    executor *runner;
    must(executor_create(g, p, &(executor_options){0}, cache, &runner));
    bool same = true;
    for (long run = 0; run < runs && same; run++) {
        must(runner->calls->run(runner, e->inputs, &again));
        same = memcmp(again, e->outputs[0], bytes) == 0;
    }
    executor_destroy(runner);
    weight_cache_destroy(cache);
    free(again);
    return same ? NULL : "a later run gave other bits";
}

static bool try_plan(const graph *g, const device_desc *device, plan_options options, expectation *e,
                     long runs)
{
    plan p;
    must(plan_build(g, device, &options, &p));
    const bool has_chains = count_steps(&p, "conv_inverted_mma") == 2 * !device_is_turing(device) &&
                            (device->architecture != 90 || count_steps(&p, "conv_bottleneck_sm90") >= 3);
    const char *fault =
        options.keep_steps_apart || has_chains ? execute_and_judge(g, &p, e) : "chains are missing";
    if (!fault) fault = repeat(g, &p, e, runs);
    if (fault) plan_print(&p);
    printf("%d steps on %d SMs: %s\n", p.step_count, device->sm_count, fault ? fault : "right");
    plan_release(&p);
    return !fault;
}

int main(int argc, char **argv)
{
    const long runs = argc > 1 ? strtol(argv[1], NULL, 10) : RUNS;
    const device_desc device = require_gpu_as(getenv("CNNRT_CARD"));
    device_desc small = device; /* Where persistent blocks take many tiles, and no cluster pays. */
    small.sm_count = FEW_SMS;
    graph g = blocks_of_both_kinds();
    expectation e;
    expectation_create(&g, 1, &e);
    must(passes_run(&g));
    bool right = try_plan(&g, &device, (plan_options){PRECISION_FP16, .keep_steps_apart = true}, &e, 0);
    memcpy((float *)e.expected[0].values, e.outputs[0], (size_t)e.expected[0].count * sizeof(float));
    right &= try_plan(&g, &device, (plan_options){PRECISION_FP16, .families = "chain"}, &e, runs);
    right &= try_plan(&g, &small, (plan_options){PRECISION_FP16, .families = "chain"}, &e, runs);
    expectation_destroy(&e);
    graph_release(&g);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
