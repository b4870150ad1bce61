/* Engines on a GPU: results, streams, captures, threads and memory. */
#include "runtime/executor/cuda/cuda_executor.h"
#include "tests/engine/allocations.h"
#include "tests/engine/backend_checks.h"
#include "tests/support/devices.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define assert_cuda(call)                                                                                    \
    do {                                                                                                     \
        const cudaError_t error_ = (call);                                                                   \
        if (error_ != cudaSuccess) fail_msg("%s failed: %s", #call, cudaGetErrorString(error_));             \
    } while (0)

enum { ADDRESS_SETS = 2 * REMEMBERED_BINDINGS + 1, ROUNDS = 1000, REPEATED_RUNS = 10000 };

/* An engine, and a caller's stream and device buffers. Set i holds the image of seed i. */
typedef struct caller {
    cnnrt_model *model;
    cnnrt_engine *engine;
    cudaStream_t stream;
    void *inputs[ADDRESS_SETS], *outputs[ADDRESS_SETS];
    scores expected[ADDRESS_SETS];
} caller;

static void upload_image(const caller *c, int set, int seed)
{
    const image picture = seeded_image(seed);
    assert_cuda(cudaMemcpyAsync(c->inputs[set], &picture, sizeof picture, cudaMemcpyHostToDevice, c->stream));
    assert_cuda(cudaStreamSynchronize(c->stream));
}

static int open_caller(void **state)
{
    static caller c;
    *state = &c;
    c.model = load_classifier();
    c.engine = create_engine(c.model, &tested_options);
    assert_cuda(cudaStreamCreateWithFlags(&c.stream, cudaStreamNonBlocking));
    for (int set = 0; set < ADDRESS_SETS; set++) {
        assert_cuda(cudaMalloc(&c.inputs[set], sizeof(image)));
        assert_cuda(cudaMalloc(&c.outputs[set], sizeof(scores)));
        assert_cuda(cudaMemsetAsync(c.outputs[set], 0xff, sizeof(scores), c.stream));
        upload_image(&c, set, set);
        c.expected[set] = classify(c.engine, set);
    }
    return 0;
}

static int close_caller(void **state)
{
    const caller *c = *state;
    cudaDeviceSynchronize();
    for (int set = 0; set < ADDRESS_SETS; set++) {
        cudaFree(c->inputs[set]);
        cudaFree(c->outputs[set]);
    }
    cudaStreamDestroy(c->stream);
    cnnrt_engine_destroy(c->engine);
    cnnrt_model_destroy(c->model);
    return 0;
}

static cnnrt_status enqueue(const caller *c, int set, cudaStream_t stream)
{
    return cnnrt_engine_enqueue(c->engine, (const void *[]){c->inputs[set]}, &c->outputs[set], stream);
}

/* Also poisons the output, so that the next run must write it again. */
static void check_output(const caller *c, int set, int seed, const char *what)
{
    scores got;
    assert_cuda(cudaMemcpyAsync(&got, c->outputs[set], sizeof got, cudaMemcpyDeviceToHost, c->stream));
    assert_cuda(cudaMemsetAsync(c->outputs[set], 0xff, sizeof got, c->stream));
    assert_cuda(cudaStreamSynchronize(c->stream));
    assert_scores_close(got, c->expected[seed], 0, what);
}

static void test_every_precision_agrees_with_the_cpu(void **state)
{
    static const struct {
        const char *name;
        double tolerance;
    } precisions[] = {{"fp32", 1e-4}, {"tf32", 5e-3}, {"fp16", 5e-3}, {"bf16", 4e-2}};
    const caller *c = *state;
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.backend = CNNRT_BACKEND_CPU;
    cnnrt_engine *engine = create_engine(c->model, &options);
    const scores expected = classify(engine, 1);
    cnnrt_engine_destroy(engine);
    options.backend = CNNRT_BACKEND_AUTO;
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        options.precision = (cnnrt_precision)i;
        engine = create_engine(c->model, &options);
        assert_int_equal(cnnrt_engine_describe(engine)->backend, CNNRT_BACKEND_CUDA);
        assert_null(cnnrt_engine_describe(engine)->fallback_reason);
        assert_scores_close(classify(engine, 1), expected, precisions[i].tolerance, precisions[i].name);
        cnnrt_engine_destroy(engine);
    }
}

/* They reach the GPU's packing in several runs of channels. */
static void test_large_filters_are_packed_whole(void **state)
{
    (void)state;
    static const char *const families[] = {"wgmma", "winograd", "winograd-fused"};
    cnnrt_model *model = load_heavy_classifier();
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.backend = CNNRT_BACKEND_CPU;
    cnnrt_engine *engine = create_engine(model, &options);
    const scores expected = classify(engine, 1);
    cnnrt_engine_destroy(engine);
    options.backend = CNNRT_BACKEND_CUDA;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        options.kernels = families[i];
        engine = create_engine(model, &options);
        assert_scores_close(classify(engine, 1), expected, 1e-4, families[i]);
        cnnrt_engine_destroy(engine);
    }
    cnnrt_model_destroy(model);
}

static enum cudaMemoryType memory_type(const void *address)
{
    struct cudaPointerAttributes attributes;
    assert_cuda(cudaPointerGetAttributes(&attributes, address));
    return attributes.type;
}

static void test_host_buffers_are_locked_until_destroyed(void **state)
{
    enum { BYTES = 8 << 20 }; /* So large that the driver does not keep it in a pool. */
    const caller *c = *state;
    void *memory;
    assert_ok(cnnrt_host_buffer_create(c->engine, BYTES, &memory));
    assert_int_equal(memory_type((char *)memory + BYTES - 1), cudaMemoryTypeHost);
    cnnrt_host_buffer_destroy(memory);
    assert_int_equal(memory_type(memory), cudaMemoryTypeUnregistered);
}

static void test_enqueue_reads_the_buffers_anew_each_time(void **state)
{
    static const char *const calls[] = {"the first enqueue", "the second, which captures",
                                        "the third, which replays"};
    const caller *c = *state;
    const long gpu_calls = allocations_so_far().gpu_calls;
    for (int call = 0; call < 3; call++) {
        upload_image(c, 0, call);
        assert_ok(enqueue(c, 0, c->stream));
        check_output(c, 0, call, calls[call]);
    }
    assert_int_equal(allocations_so_far().gpu_calls, gpu_calls);
    for (int call = 0; call < 3; call++) {
        assert_ok(enqueue(c, 1, NULL));
        assert_cuda(cudaStreamSynchronize(NULL));
        check_output(c, 1, 1, "on the default stream");
    }
    const void *unaligned = (const char *)c->inputs[0] + 4;
    assert_refused(cnnrt_engine_enqueue(c->engine, &unaligned, c->outputs, c->stream), CNNRT_ERR_ARGUMENT,
                   "16 bytes");
}

/* With no wait in between, so graphs are forgotten while they are still queued. */
static void test_enqueue_takes_more_addresses_than_it_remembers(void **state)
{
    const caller *c = *state;
    for (int repeats = 1; repeats <= 3; repeats++) {
        for (int i = 0; i < ADDRESS_SETS * repeats; i++) assert_ok(enqueue(c, i / repeats, c->stream));
        for (int set = 0; set < ADDRESS_SETS; set++) check_output(c, set, set, "among many addresses");
    }
}

static void test_enqueue_joins_the_callers_capture(void **state)
{
    const caller *c = *state;
    /* Every remembered set gets a graph. The capture then uses one of those sets, and a new one. */
    const int new_set = REMEMBERED_BINDINGS;
    for (int i = 0; i < 2 * REMEMBERED_BINDINGS; i++) assert_ok(enqueue(c, i / 2, c->stream));
    check_output(c, 0, 0, "before the capture");

    cudaGraph_t captured;
    cudaGraphExec_t runnable;
    assert_cuda(cudaStreamBeginCapture(c->stream, cudaStreamCaptureModeGlobal));
    cudaMemcpyAsync(c->inputs[0], c->inputs[2], sizeof(image), cudaMemcpyDeviceToDevice, c->stream);
    cnnrt_status status = enqueue(c, 0, c->stream);
    if (status == CNNRT_OK) status = enqueue(c, new_set, c->stream);
    const cudaError_t end_of_capture = cudaStreamEndCapture(c->stream, &captured);
    assert_ok(status);
    assert_cuda(end_of_capture);
    assert_cuda(cudaGraphInstantiate(&runnable, captured, 0));
    for (int seed = 2; seed < 5; seed++) {
        upload_image(c, 2, seed);
        assert_cuda(cudaGraphLaunch(runnable, c->stream));
        check_output(c, 0, seed, "the first run in the caller's graph");
        check_output(c, new_set, new_set, "the second run in the caller's graph");
    }
    assert_cuda(cudaGraphExecDestroy(runnable));
    assert_cuda(cudaGraphDestroy(captured));
}

/* The image changes, so a step that starts too early finds another image's values. */
static void test_repeated_runs_give_the_same_bits(void **state)
{
    const caller *c = *state;
    const image pictures[] = {seeded_image(0), seeded_image(1)};
    for (int run = 0; run < REPEATED_RUNS; run++) {
        scores got;
        assert_ok(cnnrt_engine_run(c->engine, (const void *[]){&pictures[run % 2]}, (void *[]){&got}));
        assert_scores_close(got, c->expected[run % 2], 0, "in a repeated run");
    }
}

typedef struct memory_use {
    long host_bytes, gpu_bytes;
} memory_use;

static memory_use memory_in_use(void)
{
    size_t free_bytes, total_bytes;
    assert_cuda(cudaMemGetInfo(&free_bytes, &total_bytes));
    const struct mallinfo2 heap = mallinfo2();
    return (memory_use){(long)(heap.uordblks + heap.hblkhd), (long)(total_bytes - free_bytes)};
}

/* A lost stream or graph is the driver's memory, which shows only in the totals. The driver also keeps
 * pools of its own, hence the warm-up and the slack. */
static void test_rounds_leak_nothing(void **state)
{
    enum { WARM_UP_ROUNDS = 50, HOST_SLACK_BYTES = 512 << 10, GPU_SLACK_BYTES = 4 << 20 };
    const caller *c = *state;
    check_rounds_free_all_they_allocate(c->model, WARM_UP_ROUNDS);
    const memory_use before = memory_in_use();
    check_rounds_free_all_they_allocate(c->model, ROUNDS);
    const memory_use after = memory_in_use();
    if (after.host_bytes > before.host_bytes + HOST_SLACK_BYTES ||
        after.gpu_bytes > before.gpu_bytes + GPU_SLACK_BYTES)
        fail_msg("over %d rounds, the heap grew by %ld bytes and the GPU's memory in use by %ld", ROUNDS,
                 after.host_bytes - before.host_bytes, after.gpu_bytes - before.gpu_bytes);
}

static void test_running_out_of_gpu_memory_is_survived(void **state)
{
    const caller *c = *state;
    size_t free_bytes, total_bytes;
    assert_cuda(cudaMemGetInfo(&free_bytes, &total_bytes));
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.batch = 1 << 20; /* 4 GiB a tensor. */
    cnnrt_model *hoarder = load_hoarder((int)(total_bytes >> 32) + 2);
    cnnrt_engine *engine;
    const long gpu_live = allocations_so_far().gpu_live;
    assert_refused(cnnrt_engine_create(hoarder, &options, &engine), CNNRT_ERR_MEMORY,
                   "bytes are needed, and ");
    assert_null(engine);
    assert_true(strtoull(strpbrk(cnnrt_last_error(), "0123456789"), NULL, 10) > total_bytes);
    const size_t said_free = strtoull(strstr(cnnrt_last_error(), "and ") + 4, NULL, 10);
    assert_in_range(said_free, 1, total_bytes);
    assert_int_equal(allocations_so_far().gpu_live, gpu_live);
    assert_cuda(cudaPeekAtLastError());
    cnnrt_model_destroy(hoarder);

    assert_scores_close(classify(c->engine, 0), c->expected[0], 0, "an old engine, after the failure");
    engine = create_engine(c->model, &tested_options);
    assert_scores_close(classify(engine, 0), c->expected[0], 0, "a new engine, after the failure");
    cnnrt_engine_destroy(engine);
}

#define caller_test(test) cmocka_unit_test_setup_teardown(test, open_caller, close_caller)

int main(void)
{
    require_gpu();
    tested_options.precision = CNNRT_PRECISION_FP16;
    const struct CMUnitTest tests[] = {
        caller_test(test_every_precision_agrees_with_the_cpu),
        cmocka_unit_test(test_large_filters_are_packed_whole),
        cmocka_unit_test(test_engines_share_packed_weights),
        cmocka_unit_test(test_a_run_allocates_nothing),
        cmocka_unit_test(test_host_buffers_serve_a_run_and_outlive_the_engine),
        caller_test(test_host_buffers_are_locked_until_destroyed),
        caller_test(test_enqueue_reads_the_buffers_anew_each_time),
        caller_test(test_enqueue_takes_more_addresses_than_it_remembers),
        caller_test(test_enqueue_joins_the_callers_capture),
        caller_test(test_repeated_runs_give_the_same_bits),
        caller_test(test_running_out_of_gpu_memory_is_survived),
        cmocka_unit_test(test_threads_give_the_same_bits),
        caller_test(test_rounds_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
