/* The GPU prepares a frame to the same bits as the CPU, from any memory, and writes nothing else. */
#include "runtime/base/host_type.h"
#include "runtime/executor/cuda/context.h"
#include "runtime/image/image.h"
#include "runtime/image/prepare.h"
#include "runtime/image/preparer.h"
#include "tests/support/devices.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <cuda_runtime_api.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define assert_cuda(call) assert_string_equal(cudaGetErrorName(call), "cudaSuccess")
#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        if ((call) != CNNRT_OK) fail_msg("%s failed: %s", #call, cnnrt_last_error());                        \
    } while (0)

enum { TRIALS = 200, BATCH = 3, UNTOUCHED = 0xa5 };
typedef enum memory_kind { PAGEABLE, PINNED, DEVICE, MANAGED, MEMORY_KINDS } memory_kind;

typedef struct trial {
    random_stream random;
    cnnrt_image_info frame;
    size_t frame_bytes, place;
    cnnrt_preprocess options;
    int64_t dims[4];
    cnnrt_tensor_info input;
    memory_kind kind;
    void *pixels, *batch;
    cudaStream_t stream;
    cnnrt_preparer *preparer;
} trial;

/* Mostly small, with strips, and now and then a video's size. */
static int random_side(random_stream *random)
{
    const int64_t kind = random_int(random, 0, 9);
    return (int)random_int(random, 1, kind == 0 ? 3 : kind == 1 ? 1920 : 200);
}

static void choose_shapes(trial *t)
{
    random_stream *random = &t->random;
    const cnnrt_pixel_format format = (cnnrt_pixel_format)random_int(random, 0, CNNRT_PIXELS_GREY);
    t->frame = (cnnrt_image_info){.width = random_side(random), .format = format};
    t->frame.height = random_side(random);
    const size_t packed_bytes = (size_t)t->frame.width * (size_t)pixel_bytes(format);
    t->frame.row_bytes = packed_bytes + (size_t)max_i64(0, random_int(random, -7, 7));
    t->frame_bytes = (size_t)(t->frame.height - 1) * t->frame.row_bytes + packed_bytes;

    const int channel_axis = random_int(random, 0, 1) ? 1 : 3;
    for (int axis = 1; axis < 4; axis++) t->dims[axis] = random_int(random, 4, 150);
    t->dims[0] = BATCH;
    t->dims[channel_axis] = random_int(random, 0, 2) ? 3 : 1;
    const cnnrt_type type = (cnnrt_type)random_int(random, 0, CNNRT_UINT8);
    const size_t bytes = (size_t)(BATCH * t->dims[1] * t->dims[2] * t->dims[3]) * host_type_bytes(type);
    t->input = (cnnrt_tensor_info){"x", type, 4, t->dims, bytes};
    t->place = (size_t)random_int(random, 0, BATCH - 1);
    t->options = (cnnrt_preprocess)CNNRT_PREPROCESS_INIT;
    t->options.preset = (cnnrt_preset)random_int(random, 0, CNNRT_PRESET_YOLOX);
    t->options.resize = (cnnrt_resize)random_int(random, 0, CNNRT_RESIZE_CORNER);
    t->options.filter = (cnnrt_filter)random_int(random, 0, CNNRT_FILTER_BICUBIC);
}

static void trial_open(trial *t, uint64_t seed, memory_kind kind)
{
    *t = (trial){.random = {seed}, .kind = kind};
    choose_shapes(t);
    if (kind == PAGEABLE) t->pixels = allocate_or_exit((int64_t)t->frame_bytes, 1);
    if (kind == PINNED) assert_cuda(cudaMallocHost(&t->pixels, t->frame_bytes));
    if (kind == DEVICE) assert_cuda(cudaMalloc(&t->pixels, t->frame_bytes));
    if (kind == MANAGED) assert_cuda(cudaMallocManaged(&t->pixels, t->frame_bytes, cudaMemAttachGlobal));
    assert_cuda(cudaMalloc(&t->batch, t->input.bytes));
    assert_cuda(cudaStreamCreateWithFlags(&t->stream, cudaStreamNonBlocking));
    device_context context;
    assert_ok(context_choose(0, &context));
    assert_ok(preparer_create(&t->frame, &t->options, &t->input, &context, &t->preparer));
}

static void trial_close(const trial *t)
{
    cnnrt_preparer_destroy(t->preparer);
    assert_cuda(cudaStreamDestroy(t->stream));
    assert_cuda(cudaFree(t->batch));
    if (t->kind == PAGEABLE)
        free(t->pixels);
    else
        assert_cuda(t->kind == PINNED ? cudaFreeHost(t->pixels) : cudaFree(t->pixels));
}

static cnnrt_status enqueue(const trial *t)
{
    return cnnrt_preparer_enqueue(t->preparer, t->pixels, t->frame.row_bytes, t->place, t->batch, t->stream);
}

/* Half of the bytes are black or white, so that a bicubic overshoots. graph may be NULL. */
static void check_fresh_frame(trial *t, cudaGraphExec_t graph)
{
    uint8_t *pixels = allocate_or_exit((int64_t)t->frame_bytes, 1);
    uint8_t *expected = allocate_or_exit(2, t->input.bytes), *got = expected + t->input.bytes;
    for (size_t i = 0; i < t->frame_bytes; i++)
        pixels[i] = (uint8_t)min_i64(max_i64(random_int(&t->random, -128, 383), 0), UINT8_MAX);
    t->frame.pixels = pixels;
    memset(expected, UNTOUCHED, t->input.bytes);
    assert_ok(image_prepare(&t->frame, &t->options, &t->input, t->place, expected));

    assert_cuda(cudaMemcpyAsync(t->pixels, pixels, t->frame_bytes, cudaMemcpyDefault, t->stream));
    assert_cuda(cudaMemsetAsync(t->batch, UNTOUCHED, t->input.bytes, t->stream));
    assert_cuda(cudaStreamSynchronize(t->stream));
    if (graph)
        assert_cuda(cudaGraphLaunch(graph, t->stream));
    else
        assert_ok(enqueue(t));
    assert_cuda(cudaMemcpyAsync(got, t->batch, t->input.bytes, cudaMemcpyDeviceToHost, t->stream));
    assert_cuda(cudaStreamSynchronize(t->stream));
    if (memcmp(got, expected, t->input.bytes) != 0)
        fail_msg("a %dx%d frame of format %d, in memory of kind %d, differs as %s", t->frame.width,
                 t->frame.height, t->frame.format, t->kind, host_type_name(t->input.type));
    free(expected);
    free(pixels);
}

static void test_random_frames_match_the_cpu(void **state)
{
    (void)state;
    for (int seed = 0; seed < TRIALS; seed++) {
        trial t;
        trial_open(&t, (uint64_t)seed, (memory_kind)(seed % MEMORY_KINDS));
        check_fresh_frame(&t, NULL);
        trial_close(&t);
    }
}

static void test_a_captured_graph_reads_the_frame_anew(void **state)
{
    (void)state;
    for (memory_kind kind = PINNED; kind <= DEVICE; kind++) {
        trial t;
        cudaGraph_t captured;
        cudaGraphExec_t graph;
        trial_open(&t, TRIALS, kind);
        assert_cuda(cudaStreamBeginCapture(t.stream, cudaStreamCaptureModeGlobal));
        assert_ok(enqueue(&t));
        assert_cuda(cudaStreamEndCapture(t.stream, &captured));
        assert_cuda(cudaGraphInstantiate(&graph, captured, 0));
        check_fresh_frame(&t, graph);
        check_fresh_frame(&t, graph);
        assert_cuda(cudaGraphExecDestroy(graph));
        assert_cuda(cudaGraphDestroy(captured));
        trial_close(&t);
    }
}

static void expect_refusal(trial changed, const char *message)
{
    assert_int_equal(enqueue(&changed), CNNRT_ERR_ARGUMENT);
    if (!strstr(cnnrt_last_error(), message)) fail_msg("\"%s\" lacks \"%s\"", cnnrt_last_error(), message);
}

static void test_wrong_arguments_are_errors(void **state)
{
    (void)state;
    trial t, changed[4];
    trial_open(&t, TRIALS, PAGEABLE);
    for (size_t i = 0; i < COUNT_OF(changed); i++) changed[i] = t;
    assert_true(t.frame.width > 1);
    changed[0].pixels = NULL;
    changed[1].frame.row_bytes = 1;
    changed[2].place = BATCH;
    changed[3].batch = t.pixels;
    changed[3].place = 0;
    expect_refusal(changed[0], "NULL");
    expect_refusal(changed[1], "row_bytes");
    expect_refusal(changed[2], "batch of 3");
    expect_refusal(changed[3], "host memory");
    check_fresh_frame(&t, NULL);
    trial_close(&t);
}

int main(void)
{
    require_gpu();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_frames_match_the_cpu),
        cmocka_unit_test(test_a_captured_graph_reads_the_frame_anew),
        cmocka_unit_test(test_wrong_arguments_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
