/* What keeps a GPU fed: one engine at any batch, staged copies, and a graph that follows new addresses. */
#include "runtime/engine/engine.h"
#include "runtime/executor/cuda/cuda_executor.h"
#include "tests/engine/allocations.h"
#include "tests/engine/batch_checks.h"
#include "tests/engine/onnx_writer.h"
#include "tests/support/devices.h"
#include "tests/support/reference.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define assert_cuda(call) assert_ok(cuda_status(call, #call))

/* The linker routes these calls here, to count them, and to refuse one: see tests.cmake. */
typedef struct watched_call {
    atomic_int count, refused;
} watched_call;
static watched_call updates, event_records;

#define WATCH(watched, name, parameters, arguments)                                                          \
    cudaError_t real_##name parameters __asm__("__real_" #name);                                             \
    cudaError_t wrapped_##name parameters __asm__("__wrap_" #name);                                          \
    cudaError_t wrapped_##name parameters                                                                    \
    {                                                                                                        \
        return ++(watched).count == (watched).refused ? cudaErrorInvalidValue : real_##name arguments;       \
    }

WATCH(updates, cudaGraphExecKernelNodeSetParams,
      (cudaGraphExec_t runnable, cudaGraphNode_t own, const struct cudaKernelNodeParams *fresh),
      (runnable, own, fresh))
WATCH(event_records, cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), (event, stream))

static void watch(watched_call *call, int refused_ordinal)
{
    call->count = 0;
    call->refused = refused_ordinal;
}

enum { ROW = 300001, ROWS = 5, ADDRESS_SETS = REMEMBERED_BINDINGS + 4 };

/* Four rows are staged, in a number of bytes that no piece divides, and two rows are too few. */
static void check_negation(cnnrt_engine *engine, int rows, float *input, float *output, uint64_t seed)
{
    random_fill(&(random_stream){seed}, -1, 1, (size_t)rows * ROW, input);
    memset(output, 0, (size_t)ROWS * ROW * sizeof *output);
    assert_ok(cnnrt_engine_run(engine_at(engine, rows), (const void *[]){input}, (void *[]){output}));
    for (int i = 0; i < ROWS * ROW; i++)
        if (output[i] != (i < rows * ROW ? -input[i] : 0))
            fail_msg("element %d of %d rows is wrong", i, rows);
}

static void test_large_pageable_buffers_are_staged(void **state)
{
    (void)state;
    onnx_writer w = {0};
    write_output(
        &w, write_node(&w, "Neg", 1, (tensor_name[]){write_input(&w, "x", 2, (int64_t[]){0, ROW})}, NULL));
    cnnrt_model *model = load_written_model(&w);
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.batch = ROWS;
    options.cpu_threads = 3;
    cnnrt_engine *engine = create_engine(model, &options);
    float *input = allocate_or_exit(ROWS * ROW, sizeof(float)),
          *output = allocate_or_exit(ROWS * ROW, sizeof(float));
    const int pieces = (int)ceil_div(4 * ROW * sizeof(float), STAGED_PIECE_BYTES);

    engine_at(engine, 4);
    const allocation_counts before = allocations_so_far();
    watch(&event_records, 0);
    check_negation(engine, 4, input, output, 1);
    assert_int_equal(event_records.count, 2 * pieces);
    assert_int_equal(allocations_so_far().host_calls, before.host_calls);
    assert_int_equal(allocations_so_far().gpu_calls, before.gpu_calls);
    check_negation(engine, ROWS, input, output, 2);
    for (int refused = 2; refused < 2 * pieces; refused += pieces) { /* On the way in, and on the way out. */
        watch(&event_records, refused);
        check_negation(engine, 4, input, output, (uint64_t)refused);
    }

    float *locked;
    assert_ok(cnnrt_host_buffer_create(engine, (size_t)2 * ROWS * ROW * sizeof(float), (void **)&locked));
    watch(&event_records, 0);
    check_negation(engine, 2, input, output, 3);
    check_negation(engine, 4, locked, locked + ROWS * ROW, 4);
    cnnrt_engine_destroy(engine);
    options.cpu_threads = 1;
    engine = create_engine(model, &options);
    check_negation(engine, 4, input, output, 5);
    assert_int_equal(event_records.count, 0);
    cnnrt_host_buffer_destroy(locked);
    cnnrt_engine_destroy(engine);
    cnnrt_model_destroy(model);
    free(input), free(output);
}

/* Takes every set of addresses in turn, twice, with no wait in between. Each must get the bits of a run. */
static void check_new_addresses(cnnrt_engine *engine)
{
    const size_t in_bytes = cnnrt_engine_input(engine, 0)->bytes,
                 out_bytes = cnnrt_engine_output(engine, 0)->bytes;
    const size_t in_room = (size_t)round_up((int64_t)in_bytes, 16),
                 out_room = (size_t)round_up((int64_t)out_bytes, 16);
    char *inputs = allocate_or_exit(ADDRESS_SETS, in_room), *got = allocate_or_exit(ADDRESS_SETS, out_room);
    char *expected = allocate_or_exit(1, out_room), *sources, *targets;
    cudaStream_t stream;
    random_fill(&(random_stream){1}, -1, 1, ADDRESS_SETS * in_room / sizeof(float), (float *)inputs);
    assert_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    assert_cuda(cudaMalloc((void **)&sources, ADDRESS_SETS * in_room));
    assert_cuda(cudaMalloc((void **)&targets, ADDRESS_SETS * out_room));
    assert_cuda(cudaMemcpyAsync(sources, inputs, ADDRESS_SETS * in_room, cudaMemcpyHostToDevice, stream));
    for (int i = 0; i < REMEMBERED_BINDINGS + ADDRESS_SETS; i++) {
        if (i == REMEMBERED_BINDINGS) {
            assert_int_equal(updates.count, 0);
            assert_cuda(cudaMemsetAsync(targets, 0xff, ADDRESS_SETS * out_room, stream));
        }
        const size_t set = (size_t)i % ADDRESS_SETS,
                     source = set / 2; /* So at times only the output moves. */
        assert_ok(cnnrt_engine_enqueue(engine, (const void *[]){sources + source * in_room},
                                       (void *[]){targets + set * out_room}, stream));
    }
    assert_cuda(cudaMemcpyAsync(got, targets, ADDRESS_SETS * out_room, cudaMemcpyDeviceToHost, stream));
    assert_ok(cnnrt_stream_synchronize(engine, stream));
    assert_cuda(cudaPeekAtLastError());
    for (size_t set = 0; set < ADDRESS_SETS; set++) {
        /* From the device's copy in half the cases, which a run takes too. */
        const void *input = (set % 4 ? inputs : sources) + set / 2 * in_room;
        if (set % 2 == 0) assert_ok(cnnrt_engine_run(engine, &input, (void *[]){expected}));
        assert_memory_equal(got + set * out_room, expected, out_bytes);
    }
    cudaFree(sources), cudaFree(targets), cudaStreamDestroy(stream);
    free(inputs), free(got), free(expected);
}

static bool follows_addresses(const cnnrt_engine *engine)
{
    return ((const cuda_executor *)engine->executor)->updatable.bound.graph != NULL;
}

static void test_a_graph_follows_new_addresses(void **state)
{
    (void)state;
    cnnrt_model *model = load_classifier();
    cnnrt_engine *engine = create_engine(model, &tested_options);
    watch(&updates, 0);
    check_new_addresses(engine);
    assert_true(follows_addresses(engine));
    assert_in_range(updates.count, ADDRESS_SETS - 1,
                    3 * ADDRESS_SETS); /* The first steps and the last alone. */
    cnnrt_engine_destroy(engine);
    cnnrt_model_destroy(model);
}

/* Channels-last tensors are read and written in place: by tensor maps, or by a step of several kernels. */
static void test_it_follows_for_convolutions_on_the_callers_buffers(void **state)
{
    (void)state;
    static const char *const families[] = {"wgmma", "winograd", "direct"};
    cnnrt_model *model = load_channels_last_convolution();
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        cnnrt_options options = CNNRT_OPTIONS_INIT;
        options.kernels = families[i];
        cnnrt_engine *engine = create_engine(model, &options);
        watch(&updates, 0);
        check_new_addresses(engine);
        assert_true(follows_addresses(engine));
        cnnrt_engine_destroy(engine);
    }
    cnnrt_model_destroy(model);
}

static void test_a_refused_update_falls_back_to_steps(void **state)
{
    (void)state;
    cnnrt_model *model = load_classifier();
    cnnrt_engine *engine = create_engine(model, &tested_options);
    watch(&updates, 3); /* Half way through the second update. */
    check_new_addresses(engine);
    assert_false(follows_addresses(engine));
    assert_int_equal(updates.count, 3);
    cnnrt_engine_destroy(engine);
    cnnrt_model_destroy(model);
}

int main(void)
{
    require_gpu();
    tested_options.precision = CNNRT_PRECISION_FP16;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_batches_share_one_arena_and_give_their_own_scores),
        cmocka_unit_test(test_a_batch_that_has_run_allocates_nothing),
        cmocka_unit_test(test_large_pageable_buffers_are_staged),
        cmocka_unit_test(test_a_graph_follows_new_addresses),
        cmocka_unit_test(test_it_follows_for_convolutions_on_the_callers_buffers),
        cmocka_unit_test(test_a_refused_update_falls_back_to_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
