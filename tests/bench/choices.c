/* How well the planner chooses: every distinct step of a network through every configuration of every kernel,
 * timed between its two neighbours, because steps overlap and compete for room on the SMs. The resource model
 * is fitted to these rows.
 *
 *     bench_choices MODEL.onnx PRECISION:BATCH[:FAMILIES]... > choices.csv
 *
 * With FAMILIES, the plan is made as with --kernels, and each step keeps its kernel. */
#include "runtime/engine/engine.h"
#include "runtime/executor/cuda/cuda_executor.h"
#include "runtime/model/model.h"
#include "runtime/planner/describe.h"
#include "tests/support/devices.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Configurations predicted to be slower than this many times the planner's choice are left out. */
static const double HOPELESS = 1.8;
static const double CHAIN_US = 50;
enum { QUICK_RUNS = 3, CAREFUL_RUNS = 9, FINALISTS = 3, WORKSPACE_BYTES = 1 << 30 };

typedef struct bench {
    const char *model_name, *label;
    const cnnrt_model *model;
    bool keeps_kernels;
    cnnrt_engine *engine;
    cuda_executor *cuda;
    void *workspace;
    double chosen_us, best_us;
} bench;

typedef struct candidate {
    const kernel_def *kernel;
    kernel_config config;
    const void *packed;
    double time_us;
} candidate;

static void require(cnnrt_status status)
{
    if (status == CNNRT_OK) return;
    fprintf(stderr, "%s\n", cnnrt_last_error());
    exit(EXIT_FAILURE);
}

#define CUDA_REQUIRE(call) require(cuda_status(call, #call))

static int by_value(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The candidate of the step, with its weights packed through the model's cache. */
static candidate equipped(const bench *b, int index, const kernel_def *kernel)
{
    plan alone = b->engine->plan;
    step changed = alone.steps[index];
    changed.choice.kernel = kernel;
    alone.steps = &changed;
    alone.step_count = 1;
    plan_weights weights = {0};
    const weight_store store = cuda_weight_store(0);
    require(weights_bind(&alone, &store, model_weight_cache(b->model), &weights));
    const candidate c = {.kernel = kernel, .packed = weights.packed[0]};
    weights_release(&weights);
    return c;
}

static void launch(const bench *b, int index, const candidate *instead, bool overlap)
{
    const executor *e = &b->cuda->base;
    void *const *ports = b->cuda->own.ports;
    launch_args args =
        executor_step_args(e, index, (const void *const *)ports, ports + e->graph->input_count);
    args.stream = b->cuda->stream;
    args.workspace = b->workspace;
    args.overlap = overlap && e->plan->device.architecture >= 90;
    args.backwards = e->plan->steps[index].stage % 2;
    if (!instead) {
        require(executor_launch(e, index, &args));
        return;
    }
    args.packed = instead->packed;
    const char *failure = instead->kernel->launch(&e->plan->steps[index].problem, &instead->config, &args);
    if (failure) require(set_error(CNNRT_ERR_DEVICE, "%s: %s", instead->kernel->name, failure));
}

/* Of the step's neighbours, with c between them unless it is NULL. */
static double time_between_neighbours(const bench *b, int index, const candidate *c, size_t runs)
{
    const plan *p = &b->engine->plan;
    const int first = index > 0 ? index - 1 : 0, end = index + 1 < p->step_count ? index + 2 : index + 1;
    double predicted_us = 0, run_us[CAREFUL_RUNS];
    for (int i = first; i < end; i++) predicted_us += p->steps[i].choice.config.cost.time_us;
    const int rounds = (int)ceil(CHAIN_US / predicted_us);
    cudaGraph_t captured;
    cudaGraphExec_t chain;
    CUDA_REQUIRE(cudaStreamBeginCapture(b->cuda->stream, cudaStreamCaptureModeThreadLocal));
    for (int round = 0, launched = 0; round < rounds; round++)
        for (int i = first; i < end; i++)
            if (i != index || c) launch(b, i, i == index ? c : NULL, launched++ > 0);
    CUDA_REQUIRE(cudaStreamEndCapture(b->cuda->stream, &captured));
    CUDA_REQUIRE(cudaGraphInstantiate(&chain, captured, 0));
    require(cuda_time_graph(chain, b->cuda->stream, runs, run_us));
    cudaGraphExecDestroy(chain);
    cudaGraphDestroy(captured);
    qsort(run_us, runs, sizeof *run_us, by_value);
    return run_us[runs / 2] / rounds;
}

static void keep_if_among_fastest(candidate c, candidate finalists[FINALISTS])
{
    for (int i = 0; i < FINALISTS; i++) {
        if (finalists[i].kernel && finalists[i].time_us <= c.time_us) continue;
        const candidate displaced = finalists[i];
        finalists[i] = c;
        c = displaced;
        if (!c.kernel) return;
    }
}

static void print_row(const bench *b, int index, int repeats, const candidate *c, bool chosen)
{
    char work[160];
    problem_describe(&b->engine->plan.steps[index].problem, work, sizeof work);
    printf("%s,%s,%d,\"%s\",%d,%s,\"%s\",%d,%.2f,%.2f\n", b->model_name, b->label, index, work, repeats,
           c->kernel->name, c->config.label, chosen, c->config.cost.time_us, c->time_us);
}

static void try_kernel(const bench *b, int index, int repeats, const kernel_def *kernel, double neighbours_us,
                       candidate finalists[FINALISTS])
{
    static kernel_config configs[MAX_CONFIGS];
    const step *s = &b->engine->plan.steps[index];
    const int count = kernel_configure(kernel, &s->problem, &b->engine->plan.device, configs);
    candidate c = {0};
    for (const kernel_config *config = configs; config != configs + count; config++) {
        if (config->cost.time_us > HOPELESS * s->choice.config.cost.time_us ||
            config->workspace_bytes > WORKSPACE_BYTES)
            continue;
        if (kernel->prepare && kernel->prepare(&s->problem, config)) continue;
        if (!c.kernel) c = equipped(b, index, kernel);
        c.config = *config;
        c.time_us = time_between_neighbours(b, index, &c, QUICK_RUNS) - neighbours_us;
        print_row(b, index, repeats, &c,
                  kernel == s->choice.kernel &&
                      !memcmp(config->choice, s->choice.config.choice, sizeof config->choice));
        keep_if_among_fastest(c, finalists);
    }
}

/* The fastest of many quick timings is partly luck, so the finalists are timed again, as is the choice. */
static void bench_step(bench *b, int index, int repeats)
{
    const kernel_choice *choice = &b->engine->plan.steps[index].choice;
    const double neighbours_us = time_between_neighbours(b, index, NULL, CAREFUL_RUNS);
    candidate finalists[FINALISTS] = {0};
    for (size_t i = 0; kernel_at(BACKEND_CUDA, i); i++) {
        const kernel_def *kernel = kernel_at(BACKEND_CUDA, i);
        /* One without a packing reads constants that another's plan has not uploaded. */
        if (kernel == choice->kernel || (kernel->packing && !b->keeps_kernels))
            try_kernel(b, index, repeats, kernel, neighbours_us, finalists);
    }
    candidate chosen = equipped(b, index, choice->kernel);
    chosen.config = choice->config;
    const double chosen_us = time_between_neighbours(b, index, &chosen, CAREFUL_RUNS) - neighbours_us;
    double best_us = chosen_us;
    for (int i = 0; i < FINALISTS && finalists[i].kernel; i++)
        best_us =
            fmin(best_us, time_between_neighbours(b, index, &finalists[i], CAREFUL_RUNS) - neighbours_us);
    b->chosen_us += repeats * chosen_us;
    b->best_us += repeats * best_us;
}

/* Steps are timed one after the other, so each gets the configuration that it would have alone in a wave. */
static void undo_sharing(plan *p)
{
    static kernel_config configs[MAX_CONFIGS];
    for (step *s = p->steps; s != p->steps + p->step_count; s++)
        for (int i = kernel_configure(s->choice.kernel, &s->problem, &p->device, configs); i-- > 0;)
            if (configs[i].cost.time_us <= s->choice.config.cost.time_us) s->choice.config = configs[i];
}

static void bench_plan(bench *b)
{
    const plan *p = &b->engine->plan;
    undo_sharing(&b->engine->plan);
    for (int index = 0; index < p->step_count; index++) {
        int earlier = 0, repeats = 0;
        for (int other = 0; other < p->step_count; other++)
            *(other < index ? &earlier : &repeats) +=
                !memcmp((const char *)&p->steps[index].problem, (const char *)&p->steps[other].problem,
                        sizeof(problem));
        if (earlier == 0) bench_step(b, index, repeats);
    }
    fprintf(stderr, "%s %s on %s: chosen %.1f us, best %.1f us, %.1f%% apart\n", b->model_name, b->label,
            p->device.name, b->chosen_us, b->best_us, 100 * (b->chosen_us / b->best_us - 1));
}

/* Leaves real activations in the arena: zeros would draw less power and run faster. */
static void run_on_random_input(const bench *b)
{
    const cnnrt_engine *engine = b->engine;
    if (engine->graph.input_count != 1 || engine->inputs[0].type != CNNRT_FLOAT32)
        require(set_error(CNNRT_ERR_UNSUPPORTED, "the model must have one float32 input"));
    const int64_t count = (int64_t)(engine->inputs[0].bytes / sizeof(float));
    float *input = allocate_or_exit(count, sizeof *input);
    random_fill(&(random_stream){1}, -2, 2, count, input);
    require(cuda_upload_inputs(b->cuda, (const void *[]){input}));
    require(cuda_enqueue_steps(b->cuda, b->cuda->own.ports, engine->plan.step_count, b->cuda->stream));
    CUDA_REQUIRE(cudaStreamSynchronize(b->cuda->stream));
    free(input);
}

static cnnrt_options parse_case(const char *text)
{
    static const char *const precisions[] = {[CNNRT_PRECISION_FP32] = "fp32:",
                                             [CNNRT_PRECISION_TF32] = "tf32:",
                                             [CNNRT_PRECISION_FP16] = "fp16:",
                                             [CNNRT_PRECISION_BF16] = "bf16:"};
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        if (strncmp(text, precisions[i], strlen(precisions[i])) != 0) continue;
        char *end;
        options.precision = (cnnrt_precision)i;
        options.batch = (int32_t)strtol(text + strlen(precisions[i]), &end, 10);
        options.kernels = *end == ':' ? end + 1 : NULL;
    }
    if (options.batch < 1) require(set_error(CNNRT_ERR_ARGUMENT, "%s is not PRECISION:BATCH", text));
    return options;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return fprintf(stderr, "usage: bench_choices MODEL.onnx PRECISION:BATCH[:FAMILIES]...\n"), 2;
    require_gpu();
    cnnrt_model *model;
    void *workspace;
    require(cnnrt_model_load_file(argv[1], &model));
    require(device_allocate(WORKSPACE_BYTES, &workspace));
    puts("model,case,step,work,repeats,kernel,config,chosen,predicted_us,us");
    for (int i = 2; i < argc; i++) {
        const cnnrt_options options = parse_case(argv[i]);
        bench b = {basename(argv[1]), argv[i], model, options.kernels != NULL, .workspace = workspace};
        require(cnnrt_engine_create(model, &options, &b.engine));
        b.cuda = (cuda_executor *)b.engine->executor;
        run_on_random_input(&b);
        bench_plan(&b);
        cnnrt_engine_destroy(b.engine);
    }
    cudaFree(workspace);
    cnnrt_model_destroy(model);
    return EXIT_SUCCESS;
}
