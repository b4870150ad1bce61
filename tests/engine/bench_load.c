/* How the time to load and to plan grows with a model's nodes. The GPU is a described one, so none is needed.
 */
#include "runtime/model/model.h"
#include "runtime/passes/passes.h"
#include "runtime/planner/plan.h"
#include "tests/engine/onnx_writer.h"
#include "tests/support/devices.h"
#include "tests/support/reference.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CHANNELS = 16, BLOCK_NODES = 5, ROUNDS = 5 };
enum { LOAD, PASSES, CPU_PLAN, GPU_PLAN, STAGES };

static const shape input_shape = {4, {1, CHANNELS, 14, 14}};

static tensor_name conv_relu(onnx_writer *w, tensor_name x)
{
    const tensor_name inputs[] = {x, write_weights(w, 4, (int64_t[]){CHANNELS, CHANNELS, 3, 3})};
    const tensor_name y = write_node(w, "Conv", 2, inputs, (int_attribute[]){{"pads", 1, 4}, {0}});
    return write_node(w, "Relu", 1, &y, NULL);
}

/* Each block is added to its own input, or else to its mirror image in the chain, which keeps all alive. */
static void write_network(onnx_writer *w, int node_count, bool is_mirrored)
{
    const int blocks = node_count / BLOCK_NODES;
    tensor_name x = write_input(w, "x", input_shape.rank, input_shape.dims);
    tensor_name *skips = allocate_or_exit(blocks, sizeof *skips);
    for (int i = 0; i < blocks; i++) {
        skips[i] = x;
        const int from = is_mirrored && i >= blocks / 2 ? blocks - 1 - i : i;
        x = write_node(w, "Add", 2, (tensor_name[]){conv_relu(w, conv_relu(w, x)), skips[from]}, NULL);
    }
    write_output(w, x);
    free(skips);
}

/* Keeps the least processor time since *last, and restarts the clock. */
static void lap(cnnrt_status status, clock_t *last, double *least_ms)
{
    if (status != CNNRT_OK) {
        fprintf(stderr, "%s\n", cnnrt_last_error());
        exit(EXIT_FAILURE);
    }
    *least_ms = fmin(*least_ms, 1e3 * (double)(clock() - *last) / CLOCKS_PER_SEC);
    *last = clock();
}

static void time_round(int node_count, bool is_mirrored, double *least_ms)
{
    const device_desc cpu = {BACKEND_CPU, .sm_count = 1, .clock_ghz = 3, .memory_gb_per_s = 20};
    onnx_writer w = {0};
    graph g;
    plan on_cpu, on_gpu = {0};
    write_network(&w, node_count, is_mirrored);
    malloc_trim(0); /* So that small models pay for fresh pages, as large ones do. */

    clock_t last = clock();
    cnnrt_model *model = load_written_model(&w);
    lap(model_build_graph(model, &input_shape, &g), &last, &least_ms[LOAD]);
    lap(passes_run(&g), &last, &least_ms[PASSES]);
    lap(plan_build(&g, &cpu, &(plan_options){0}, &on_cpu), &last, &least_ms[CPU_PLAN]);
    const plan_options fp16 = {.precision = PRECISION_FP16};
    if (kernel_at(BACKEND_CUDA, 0))
        lap(plan_build(&g, &described_h100, &fp16, &on_gpu), &last, &least_ms[GPU_PLAN]);

    plan_release(&on_gpu);
    plan_release(&on_cpu);
    graph_release(&g);
    cnnrt_model_destroy(model);
}

int main(void)
{
    printf("%-9s %6s %9s %9s %9s %9s  (ms)\n", "skips", "nodes", "load", "passes", "CPU plan", "H100 plan");
    for (int is_mirrored = 0; is_mirrored < 2; is_mirrored++) {
        for (int node_count = 1000; node_count <= 100000; node_count *= 10) {
            double least_ms[STAGES] = {NAN, NAN, NAN, NAN};
            for (int round = 0; round < ROUNDS; round++) time_round(node_count, is_mirrored, least_ms);
            printf("%-9s %6d", is_mirrored ? "mirrored" : "residual", node_count);
            for (int stage = 0; stage < STAGES; stage++) printf(" %9.1f", least_ms[stage]);
            printf("\n");
        }
    }
    return EXIT_SUCCESS;
}
