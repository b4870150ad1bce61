#include "tests/bench/layer_rig.h"

#include "runtime/executor/cuda/cuda_executor.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PATTERN_ELEMS = 65537, SAMPLES = 3, SAMPLE_ELEMS = 32768, EXACT_ELEMS = 170, TIMED_CHAINS = 3 };
static const double CHAIN_US = 60;

struct layer_rig {
    problem problem;
    launch_args args;
    float *constants[MAX_OPERANDS];
    const weight_packing *packing;
    size_t workspace_bytes;
    bool has_exact;
    double exact[SAMPLES][EXACT_ELEMS];
};

/* Every operand repeats one of these. */
static float activations[PATTERN_ELEMS], weights[PATTERN_ELEMS];

static void require(const char *failure)
{
    if (!failure) return;
    fprintf(stderr, "%s\n", failure);
    exit(EXIT_FAILURE);
}

#define CUDA_REQUIRE(call) require(cuda_status(call, #call) == CNNRT_OK ? NULL : cnnrt_last_error())

static int64_t span_elems(const tensor *t)
{
    int64_t span = 1;
    for (int axis = 0; axis < t->rank; axis++) span += (t->dims[axis] - 1) * llabs(t->strides[axis]);
    return span;
}

/* A random pattern of odd length, repeated by doubling. */
static void *random_operand(const tensor *t, const float *pattern)
{
    static char converted[PATTERN_ELEMS * sizeof(float)];
    const size_t bytes = (size_t)(span_elems(t) * elem_bytes(t->type));
    size_t filled = (size_t)(min_i64(span_elems(t), PATTERN_ELEMS) * elem_bytes(t->type));
    void *device;
    elems_from_float(t->type, pattern, PATTERN_ELEMS, converted);
    CUDA_REQUIRE(cudaMalloc(&device, bytes + 16));
    CUDA_REQUIRE(cudaMemcpy(device, converted, filled, cudaMemcpyHostToDevice));
    for (; filled < bytes; filled *= 2)
        CUDA_REQUIRE(cudaMemcpy((char *)device + filled, device,
                                filled < bytes - filled ? filled : bytes - filled, cudaMemcpyDeviceToDevice));
    return device;
}

layer_rig *layer_rig_create(const problem *p, const device_desc *device)
{
    random_stream random = {1};
    random_fill(&random, -1, 1, PATTERN_ELEMS, activations);
    random_fill(&random, -0.1f, 0.1f, PATTERN_ELEMS, weights);
    /* Half of a network's activations are zeros, after ReLU, and zeros draw less power. */
    for (int i = 0; i < PATTERN_ELEMS; i++) activations[i] = fmaxf(activations[i], 0);

    layer_rig *rig = allocate_or_exit(1, sizeof *rig);
    rig->problem = *p;
    rig->args = (launch_args){.device = device, .output = random_operand(&p->output, activations)};
    CUDA_REQUIRE(cudaStreamCreate((cudaStream_t *)&rig->args.stream));
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!problem_has(p, i)) continue;
        const bool is_constant = p->op == OP_CONV && i != CONV_INPUT && i != CONV_RESIDUAL;
        rig->args.inputs[i] = random_operand(&p->inputs[i], is_constant ? weights : activations);
        if (!is_constant) continue;
        const int64_t count = tensor_elems(&p->inputs[i]);
        rig->constants[i] = allocate_or_exit(count, sizeof(float));
        for (int64_t j = 0; j < count; j++) rig->constants[i][j] = weights[j % PATTERN_ELEMS];
    }
    return rig;
}

void layer_rig_destroy(layer_rig *rig)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        cudaFree((void *)rig->args.inputs[i]);
        free(rig->constants[i]);
    }
    cudaFree(rig->args.output);
    cudaFree((void *)rig->args.packed);
    cudaFree(rig->args.workspace);
    cudaStreamDestroy(rig->args.stream);
    free(rig);
}

static void equip(layer_rig *rig, const kernel_def *kernel, const kernel_config *config)
{
    if (kernel->packing && kernel->packing != rig->packing) {
        rig->packing = kernel->packing;
        const size_t bytes = rig->packing->bytes(&rig->problem);
        void *packed = allocate_or_exit((int64_t)bytes, 1);
        if (!rig->packing->pack(&rig->problem, (const float *const *)rig->constants, packed))
            require("out of memory");
        cudaFree((void *)rig->args.packed);
        CUDA_REQUIRE(cudaMalloc((void **)&rig->args.packed, bytes));
        CUDA_REQUIRE(cudaMemcpy((void *)rig->args.packed, packed, bytes, cudaMemcpyHostToDevice));
        free(packed);
    }
    if (config->workspace_bytes > rig->workspace_bytes) {
        rig->workspace_bytes = config->workspace_bytes;
        cudaFree(rig->args.workspace);
        CUDA_REQUIRE(cudaMalloc(&rig->args.workspace, rig->workspace_bytes));
    }
    if (kernel->prepare) require(kernel->prepare(&rig->problem, config));
}

/* The start, the middle and the end of the output. */
static char *sample_address(const layer_rig *rig, int sample, int64_t *count)
{
    const int64_t span = span_elems(&rig->problem.output);
    *count = min_i64(span, SAMPLE_ELEMS);
    return (char *)rig->args.output +
           (span - *count) * sample / (SAMPLES - 1) * elem_bytes(rig->problem.output.type);
}

static double time_chain(layer_rig *rig, const kernel_def *kernel, const kernel_config *config, int launches)
{
    cudaGraph_t captured;
    cudaGraphExec_t chain;
    CUDA_REQUIRE(cudaStreamBeginCapture(rig->args.stream, cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < launches; i++) {
        rig->args.pdl = i > 0 && rig->args.device->has_pdl;
        require(kernel->launch(&rig->problem, config, &rig->args));
    }
    CUDA_REQUIRE(cudaStreamEndCapture(rig->args.stream, &captured));
    CUDA_REQUIRE(cudaGraphInstantiate(&chain, captured, 0));
    double run_us[TIMED_CHAINS];
    if (cuda_time_graph(chain, rig->args.stream, TIMED_CHAINS, run_us) != CNNRT_OK)
        require(cnnrt_last_error());
    cudaGraphExecDestroy(chain);
    cudaGraphDestroy(captured);
    return fmax(fmin(run_us[0], run_us[1]), fmin(fmax(run_us[0], run_us[1]), run_us[2]));
}

/* The difference of two chains leaves out what starting a graph costs. */
static double time_launch(layer_rig *rig, const kernel_def *kernel, const kernel_config *config)
{
    equip(rig, kernel, config);
    for (int sample = 0; sample < SAMPLES; sample++) {
        int64_t count;
        char *address = sample_address(rig, sample, &count);
        CUDA_REQUIRE(cudaMemsetAsync(address, 0, (size_t)(count * elem_bytes(rig->problem.output.type)),
                                     rig->args.stream));
    }
    const int extra = (int)fmin(ceil(CHAIN_US / config->cost.time_us), 12);
    const double short_us = time_chain(rig, kernel, config, extra),
                 long_us = time_chain(rig, kernel, config, 2 * extra);
    return (long_us - short_us) / extra;
}

/* The output at this offset. stored holds the activations as the input's type has rounded them. */
static double exact_output(const problem *p, const float *stored, int64_t offset)
{
    const conv_sizes size = conv_sizes_of(p);
    const window *w = &p->params.conv.window;
    const int64_t *strides = p->inputs[CONV_INPUT].strides;
    const int64_t k = offset % size.k, pixel = offset / size.k, channels = size.c / p->params.conv.groups;
    const int64_t first_channel = k / (size.k / p->params.conv.groups) * channels;
    double sum = weights[k % PATTERN_ELEMS];
    for (int tap = 0; tap < size.r * size.s; tap++) {
        const int64_t r = tap / size.s, s = tap % size.s;
        const int64_t y = pixel / size.q % size.p * w->stride[0] - w->pad_begin[0] + r * w->dilation[0];
        const int64_t x = pixel % size.q * w->stride[1] - w->pad_begin[1] + s * w->dilation[1];
        if (y < 0 || y >= size.h || x < 0 || x >= size.w) continue;
        const int64_t at =
            pixel / size.q / size.p * strides[AXIS_N] + y * strides[AXIS_H] + x * strides[AXIS_W];
        for (int64_t c = 0; c < channels; c++)
            sum += (double)stored[(at + first_channel + c) % PATTERN_ELEMS] *
                   weights[((k * channels + c) * size.r * size.s + tap) % PATTERN_ELEMS];
    }
    return reference_activation(p->params.conv.activation, sum);
}

static double exact_error(layer_rig *rig)
{
    static float raw[PATTERN_ELEMS], stored[PATTERN_ELEMS];
    const elem_type type = rig->problem.output.type;
    if (!rig->has_exact) {
        elems_from_float(type, activations, PATTERN_ELEMS, raw);
        elems_to_float(type, raw, PATTERN_ELEMS, stored);
    }
    double largest = 0, difference = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        int64_t count;
        const char *address = sample_address(rig, sample, &count);
        const int64_t first = (address - (const char *)rig->args.output) / elem_bytes(type);
        CUDA_REQUIRE(cudaMemcpy(raw, address, (size_t)(count * elem_bytes(type)), cudaMemcpyDeviceToHost));
        for (int i = 0; i < EXACT_ELEMS; i++) {
            const int64_t at = (count - 1) * i / (EXACT_ELEMS - 1);
            if (!rig->has_exact) rig->exact[sample][i] = exact_output(&rig->problem, stored, first + at);
            const double error = fabs(reference_load(type, raw, at) - rig->exact[sample][i]);
            difference = isnan(error) ? INFINITY : fmax(difference, error);
            largest = fmax(largest, fabs(rig->exact[sample][i]));
        }
    }
    rig->has_exact = true;
    return difference == 0 ? 0 : difference / largest;
}

layer_result layer_rig_measure(layer_rig *rig, const kernel_def *kernel, const kernel_config *config)
{
    const double time_us = time_launch(rig, kernel, config);
    return (layer_result){time_us, exact_error(rig)};
}
