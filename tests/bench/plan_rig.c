#include "tests/bench/plan_rig.h"

#include "runtime/model/model.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void require(cnnrt_status status)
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

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* The arena has no room for other kernels' workspaces. So each step gets a buffer for one, which is listed as
 * a constant, since those may lie anywhere. */
static void add_workspace_buffers(const bench *b)
{
    plan *p = &b->engine->plan;
    plan_weights *weights = &b->cuda->base.weights;
    const size_t old_count = (size_t)p->buffer_count, count = old_count + (size_t)p->step_count;
    buffer *buffers = region_alloc(&p->memory, count, sizeof *buffers);
    const void **constants = (const void **)realloc((void *)weights->constants, count * sizeof(void *));
    if (!buffers || !constants) require(out_of_memory());
    p->buffers = memcpy(buffers, p->buffers, old_count * sizeof *buffers);
    weights->constants = constants;
    for (step *s = p->steps; s != p->steps + p->step_count; s++) {
        s->workspace = (place){p->buffer_count++, 0};
        buffers[s->workspace.buffer].kind = BUFFER_CONSTANT;
        constants[s->workspace.buffer] = NULL;
    }
}

static void resize_workspace(const bench *b, const step *s, size_t bytes)
{
    void **address = (void **)&b->cuda->base.weights.constants[s->workspace.buffer];
    CUDA_REQUIRE(cudaFree(*address));
    *address = NULL;
    if (bytes) require(device_allocate(bytes, address));
    b->engine->plan.buffers[s->workspace.buffer].bytes = (int64_t)bytes;
}

/* Through the model's cache, so that each layout is packed once. */
static void pack_step(const bench *b, int index)
{
    plan alone = b->engine->plan;
    alone.steps += index;
    alone.step_count = 1;
    alone.link_count = 0; /* A chain never changes its kernel. */
    plan_weights weights = {0};
    const weight_store store = cuda_weight_store(b->cuda);
    require(weights_bind(&alone, &store, model_weight_cache(b->model), &weights));
    b->cuda->base.weights.packed[index] = weights.packed[0];
    weights_release(&weights);
}

void install(const bench *b, int index, const candidate *c)
{
    const plan *p = &b->engine->plan;
    step *s = &p->steps[index];
    const bool same_kernel = s->choice.kernel == c->kernel;
    s->choice.kernel = c->kernel;
    s->choice.config = c->config;
    if (!same_kernel) pack_step(b, index);
    if ((int64_t)c->config.workspace_bytes > p->buffers[s->workspace.buffer].bytes)
        resize_workspace(b, s, c->config.workspace_bytes);
}

candidate *save_plan(const plan *p)
{
    candidate *saved = allocate_or_exit(p->step_count, sizeof *saved);
    for (int i = 0; i < p->step_count; i++)
        saved[i] = (candidate){.kernel = p->steps[i].choice.kernel, .config = p->steps[i].choice.config};
    return saved;
}

void restore_plan(const bench *b, const candidate *saved)
{
    for (int i = 0; i < b->engine->plan.step_count; i++) install(b, i, &saved[i]);
}

/* Zeros would draw less power and run faster. */
static void upload_random_input(const bench *b)
{
    const cnnrt_engine *engine = b->engine;
    if (engine->graph.input_count != 1 || engine->inputs[0].type != CNNRT_FLOAT32)
        require(set_error(CNNRT_ERR_UNSUPPORTED, "the model must have one float32 input"));
    const int64_t count = (int64_t)(engine->inputs[0].bytes / sizeof(float));
    float *input = allocate_or_exit(count, sizeof *input);
    random_fill(&(random_stream){1}, -2, 2, count, input);
    require(cuda_upload_inputs(b->cuda, (const void *[]){input}));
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

bench bench_create(const cnnrt_model *model, const char *path, const char *label)
{
    const cnnrt_options options = parse_case(label);
    bench b = {.model_name = basename(path),
               .label = label,
               .model = model,
               .keeps_kernels = options.kernels != NULL};
    require(cnnrt_engine_create(model, &options, &b.engine));
    b.cuda = (cuda_executor *)b.engine->executor;
    upload_random_input(&b);
    candidate *planned = save_plan(&b.engine->plan);
    add_workspace_buffers(&b);
    restore_plan(&b, planned);
    free(planned);
    return b;
}

void bench_destroy(const bench *b)
{
    for (int i = 0; i < b->engine->plan.step_count; i++) resize_workspace(b, &b->engine->plan.steps[i], 0);
    cnnrt_engine_destroy(b->engine);
}

bool steps_are_alike(const plan *p, int a, int b)
{
    return problems_are_equal(&p->steps[a].problem, &p->steps[b].problem);
}

bool may_replace(const bench *b, const kernel_def *planned, const kernel_def *kernel, const problem *p)
{
    /* A convolution without a packing would read constants that the plan has not uploaded. */
    return kernel == planned || (!b->keeps_kernels && (kernel->packing || p->op != OP_CONV));
}
