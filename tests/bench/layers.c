/* Every distinct step of a network, through every configuration of every kernel that supports it: checked
 * against the planner's choice, then timed. This is the data that the resource model is fitted to.
 *
 *     bench_layers MODEL.onnx PRECISION:BATCH[:FAMILIES]... > layers.csv
 *
 * With FAMILIES, the plan is made as with --kernels, and only kernels that it chooses somewhere are timed. */
#include "runtime/engine/engine.h"
#include "runtime/model/model.h"
#include "runtime/passes/passes.h"
#include "runtime/planner/describe.h"
#include "tests/bench/layer_rig.h"
#include "tests/support/devices.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Configurations predicted to be slower than this many times their kernel's best are left out. */
static const double HOPELESS_CONFIG = 2.2, HOPELESS_KERNEL = 4;
static const char *const PRECISIONS[] = {"fp32", "tf32", "fp16", "bf16"};
static const double ALLOWED_DIFFERENCE[] = {1e-4, 5e-3, 5e-3, 4e-2};

typedef struct bench {
    const char *model, *label, *families;
    plan plan;
    double chosen_us, best_us;
    int wrong;
} bench;

static void require(cnnrt_status status)
{
    if (status == CNNRT_OK) return;
    fprintf(stderr, "%s\n", cnnrt_last_error());
    exit(EXIT_FAILURE);
}

static bool same_problem(const step *a, const step *b)
{
    return memcmp((const char *)&a->problem, (const char *)&b->problem, sizeof a->problem) == 0;
}

static double measure(bench *b, layer_rig *rig, const step *s, int repeats, const kernel_def *kernel,
                      const kernel_config *config, bool chosen)
{
    char work[160];
    problem_describe(&s->problem, work, sizeof work);
    const layer_timing timing = layer_rig_run(rig, kernel, config);
    printf("%s,%s,%d,\"%s\",%d,%s,%s,\"%s\",%d,%.2f,%.2f,%.1e\n", b->model, b->label,
           (int)(s - b->plan.steps), work, repeats, kernel->name, kernel->family ? kernel->family : "",
           config->label, chosen, config->cost.time_us, timing.time_us, timing.difference);
    if (!(timing.difference <= ALLOWED_DIFFERENCE[b->plan.precision]) && b->wrong++ < 5)
        fprintf(stderr, "%s: %s %s differs by %g\n", work, kernel->name, config->label, timing.difference);
    return timing.time_us;
}

static void bench_step(bench *b, const step *s, int repeats)
{
    static kernel_config configs[MAX_CONFIGS];
    layer_rig *rig = layer_rig_create(&s->problem, &b->plan.device);
    const double chosen_us = measure(b, rig, s, repeats, s->choice.kernel, &s->choice.config, true);
    double best_us = chosen_us;
    for (size_t index = 0; kernel_at(BACKEND_CUDA, index); index++) {
        const kernel_def *kernel = kernel_at(BACKEND_CUDA, index);
        if (b->families && kernel != s->choice.kernel) continue;
        const int count = kernel_configure(kernel, &s->problem, &b->plan.device, configs);
        double cheapest_us = INFINITY;
        for (int i = 0; i < count; i++) cheapest_us = fmin(cheapest_us, configs[i].cost.time_us);
        for (int i = 0; i < count && cheapest_us < HOPELESS_KERNEL * s->choice.config.cost.time_us; i++) {
            const bool chosen = kernel == s->choice.kernel &&
                                !memcmp(configs[i].choice, s->choice.config.choice, sizeof configs[i].choice);
            if (!chosen && configs[i].cost.time_us < HOPELESS_CONFIG * cheapest_us)
                best_us = fmin(best_us, measure(b, rig, s, repeats, kernel, &configs[i], false));
        }
    }
    layer_rig_destroy(rig);
    b->chosen_us += repeats * chosen_us;
    b->best_us += repeats * best_us;
}

static void bench_plan(bench *b)
{
    for (const step *s = b->plan.steps, *end = s + b->plan.step_count; s != end; s++) {
        int earlier = 0, repeats = 0;
        for (const step *other = b->plan.steps; other != end; other++)
            *(other < s ? &earlier : &repeats) += same_problem(s, other);
        if (earlier == 0 &&
            (s->problem.op == OP_CONV || s->problem.op == OP_POOL || s->problem.op == OP_REDUCE))
            bench_step(b, s, repeats);
    }
    fprintf(stderr, "%s %s on %s: chosen %.1f us, best %.1f us (%.1f%% apart), %d wrong\n", b->model,
            b->label, b->plan.device.name, b->chosen_us, b->best_us, 100 * (b->chosen_us / b->best_us - 1),
            b->wrong);
}

static void plan_case(const cnnrt_model *model, const device_desc *device, bench *b, graph *g)
{
    size_t mode = 0;
    while (mode < COUNT_OF(PRECISIONS) && strncmp(b->label, PRECISIONS[mode], 4) != 0) mode++;
    char *end = NULL;
    const long batch = mode < COUNT_OF(PRECISIONS) && b->label[4] == ':' ? strtol(b->label + 5, &end, 10) : 0;
    if (batch < 1) {
        fprintf(stderr, "%s is not PRECISION:BATCH\n", b->label);
        exit(2);
    }
    b->families = *end == ':' ? end + 1 : NULL;
    shape *shapes = allocate_or_exit((int64_t)cnnrt_model_input_count(model), sizeof *shapes);
    require(resolve_input_shapes(model, &(cnnrt_options){.batch = (int32_t)batch}, shapes));
    require(model_build_graph(model, shapes, g));
    require(passes_run(g));
    require(plan_build(g, device, &(plan_options){.precision = (precision)mode, .families = b->families},
                       &b->plan));
    free(shapes);
}

int main(int argc, char **argv)
{
    if (argc < 3) return fprintf(stderr, "usage: bench_layers MODEL.onnx PRECISION:BATCH[:FAMILIES]...\n"), 2;
    const device_desc device = require_gpu();
    cnnrt_model *model;
    require(cnnrt_model_load_file(argv[1], &model));
    puts("model,case,step,work,repeats,kernel,family,config,chosen,predicted_us,us,difference");
    int wrong = 0;
    for (int i = 2; i < argc; i++) {
        bench b = {.model = basename(argv[1]), .label = argv[i]};
        graph g = {0};
        plan_case(model, &device, &b, &g);
        bench_plan(&b);
        wrong += b.wrong;
        plan_release(&b.plan);
        graph_release(&g);
    }
    cnnrt_model_destroy(model);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
