/* CUDA engines inside someone else's program: its contexts, its captures, its streams and its forks. */
#include "tests/engine/allocations.h"
#include "tests/engine/backend_checks.h"
#include "tests/engine/forked.h"
#include "tests/support/devices.h"

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define assert_cuda(call) assert_string_equal(cudaGetErrorName(call), "cudaSuccess")
#define assert_driver(call) assert_int_equal(driver.call, CUDA_SUCCESS)

static struct {
    CUresult (*create)(CUcontext *, unsigned, CUdevice);
    PFN_cuCtxDestroy_v4000 destroy;
    PFN_cuCtxGetCurrent_v4000 get_current;
    PFN_cuCtxSetCurrent_v4000 set_current;
    PFN_cuDevicePrimaryCtxGetState_v7000 primary_state;
} driver;

static void open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    driver.create = dlsym(library, "cuCtxCreate_v2");
    driver.destroy = dlsym(library, "cuCtxDestroy_v2");
    driver.get_current = dlsym(library, "cuCtxGetCurrent");
    driver.set_current = dlsym(library, "cuCtxSetCurrent");
    driver.primary_state = dlsym(library, "cuDevicePrimaryCtxGetState");
}

static CUcontext current_context(void)
{
    CUcontext context;
    assert_driver(get_current(&context));
    return context;
}

#define assert_context_stays(call)                                                                           \
    do {                                                                                                     \
        CUcontext before_ = current_context();                                                               \
        call;                                                                                                \
        assert_ptr_equal(current_context(), before_);                                                        \
    } while (0)

static scores cpu_scores(const cnnrt_model *model)
{
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.backend = CNNRT_BACKEND_CPU;
    cnnrt_engine *engine = create_engine(model, &options);
    const scores expected = classify(engine, 1);
    cnnrt_engine_destroy(engine);
    return expected;
}

/* One of everything that holds CUDA resources. */
typedef struct objects {
    cnnrt_model *model;
    cnnrt_engine *engine;
    cnnrt_preparer *preparer;
    void *locked;
} objects;

static objects create_objects(const char *kernels)
{
    objects o = {.model = load_classifier()};
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.kernels = kernels;
    assert_context_stays(o.engine = create_engine(o.model, &options));
    assert_context_stays(assert_ok(cnnrt_host_buffer_create(o.engine, sizeof(image), &o.locked)));
    assert_context_stays(assert_ok(
        cnnrt_preparer_create(o.engine, 0, NULL, CNNRT_PIXELS_RGB, IMAGE_SIDE, IMAGE_SIDE, &o.preparer)));
    return o;
}

static void check_run(const objects *o, const char *what)
{
    scores got;
    assert_context_stays(got = classify(o->engine, 1));
    assert_scores_close(got, cpu_scores(o->model), 1e-4, what);
}

static void destroy_objects(const objects *o)
{
    assert_context_stays(cnnrt_preparer_destroy(o->preparer));
    assert_context_stays(cnnrt_host_buffer_destroy(o->locked));
    assert_context_stays(cnnrt_engine_destroy(o->engine));
    assert_context_stays(cnnrt_model_destroy(o->model));
}

/* On a stream and buffers of the current context. The third run replays a graph. */
static void check_enqueue(const objects *o)
{
    const image picture = seeded_image(1);
    cudaStream_t stream;
    void *input, *output;
    scores got;
    assert_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    assert_cuda(cudaMalloc(&input, sizeof picture));
    assert_cuda(cudaMalloc(&output, sizeof got));
    assert_context_stays(assert_ok(cnnrt_preparer_enqueue(o->preparer, o->locked, 0, 0, input, stream)));
    assert_cuda(cudaMemcpyAsync(input, &picture, sizeof picture, cudaMemcpyHostToDevice, stream));
    for (int run = 0; run < 3; run++)
        assert_context_stays(
            assert_ok(cnnrt_engine_enqueue(o->engine, (const void *[]){input}, &output, stream)));
    assert_cuda(cudaMemcpyAsync(&got, output, sizeof got, cudaMemcpyDeviceToHost, stream));
    assert_cuda(cudaStreamSynchronize(stream));
    assert_scores_close(got, cpu_scores(o->model), 1e-4, "on the caller's stream");
    assert_cuda(cudaFree(output));
    assert_cuda(cudaFree(input));
    assert_cuda(cudaStreamDestroy(stream));
}

/* It comes first, while nothing has started the primary context. */
static void test_an_engine_lives_in_the_callers_own_context(void **state)
{
    (void)state;
    CUcontext own;
    assert_driver(create(&own, 0, 0));
    const objects o = create_objects(NULL);
    check_run(&o, "in the caller's context");
    check_enqueue(&o);
    assert_driver(set_current(NULL));
    check_run(&o, "from a thread with no context");
    destroy_objects(&o);
    unsigned flags;
    int is_primary_active;
    assert_driver(primary_state(0, &flags, &is_primary_active));
    assert_false(is_primary_active);
    assert_driver(destroy(own));
}

static void test_a_thread_without_a_context_gets_none(void **state)
{
    (void)state;
    const long gpu_live = allocations_so_far().gpu_live;
    assert_null(current_context());
    const objects o = create_objects(NULL);
    check_run(&o, "in the primary context");
    destroy_objects(&o);
    assert_int_equal(allocations_so_far().gpu_live, gpu_live);
}

static void test_one_model_serves_contexts_that_come_and_go(void **state)
{
    (void)state;
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.kernels = "cublas"; /* Its handle outlives each context too. */
    const objects primary = create_objects(options.kernels);
    for (int round = 0; round < 2; round++) {
        CUcontext own;
        assert_driver(create(&own, 0, 0));
        objects o = {primary.model, create_engine(primary.model, &options), NULL, NULL};
        assert_ok(cnnrt_host_buffer_create(o.engine, 1, &o.locked));
        check_run(&o, "a second context's engine");
        check_run(&primary, "the first context's engine, from the second");
        assert_driver(destroy(own));
        cnnrt_engine_destroy(o.engine); /* Late, as a garbage collector would. */
        cnnrt_host_buffer_destroy(o.locked);
    }
    check_run(&primary, "once the others have gone");
    destroy_objects(&primary);
}

static void *live_a_whole_life(void *inherited)
{
    destroy_objects(inherited);
    const objects o = create_objects("cublas");
    check_run(&o, "during a capture");
    destroy_objects(&o);
    return NULL;
}

static void check_capture_survives(cudaStream_t stream, bool on_another_thread)
{
    objects older = create_objects(NULL);
    check_enqueue(&older);
    int *counter, got = 0;
    cudaGraph_t captured;
    cudaGraphExec_t runnable;
    pthread_t other;
    assert_cuda(cudaMalloc((void **)&counter, sizeof got));
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    assert_cuda(cudaMemsetAsync(counter, 7, sizeof got, stream));
    if (on_another_thread) {
        assert_int_equal(pthread_create(&other, NULL, live_a_whole_life, &older), 0);
        pthread_join(other, NULL);
    } else {
        live_a_whole_life(&older);
    }
    assert_cuda(cudaStreamEndCapture(stream, &captured));
    size_t nodes;
    assert_cuda(cudaGraphGetNodes(captured, NULL, &nodes));
    assert_int_equal(nodes, 1);
    assert_cuda(cudaGraphInstantiate(&runnable, captured, 0));
    assert_cuda(cudaGraphLaunch(runnable, stream));
    assert_cuda(cudaMemcpyAsync(&got, counter, sizeof got, cudaMemcpyDeviceToHost, stream));
    assert_cuda(cudaStreamSynchronize(stream));
    assert_int_equal(got, 0x07070707);
    assert_cuda(cudaGraphExecDestroy(runnable));
    assert_cuda(cudaGraphDestroy(captured));
    assert_cuda(cudaFree(counter));
}

static void test_a_capture_survives_engines_that_come_and_go(void **state)
{
    (void)state;
    assert_cuda(cudaSetDevice(0));
    for (unsigned flags = cudaStreamDefault; flags <= cudaStreamNonBlocking; flags++) {
        cudaStream_t stream;
        assert_cuda(cudaStreamCreateWithFlags(&stream, flags));
        check_capture_survives(stream, false);
        check_capture_survives(stream, true);
        assert_cuda(cudaStreamDestroy(stream));
    }
    check_capture_survives(cudaStreamPerThread, false);
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    assert_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
    assert_int_equal(mode, cudaStreamCaptureModeGlobal);
}

static void wait_for_release(void *is_released)
{
    while (!*(atomic_bool *)is_released) sched_yield();
}

static void test_a_stream_waits_for_another(void **state)
{
    (void)state;
    const objects o = create_objects(NULL);
    cudaStream_t held, waiting;
    atomic_bool is_released = false;
    assert_cuda(cudaStreamCreateWithFlags(&held, cudaStreamNonBlocking));
    assert_cuda(cudaStreamCreateWithFlags(&waiting, cudaStreamNonBlocking));
    assert_cuda(cudaLaunchHostFunc(held, wait_for_release, &is_released));
    const cnnrt_status status = cnnrt_stream_wait(o.engine, waiting, held);
    const cudaError_t while_held = cudaStreamQuery(waiting);
    is_released = true;
    assert_cuda(cudaStreamSynchronize(waiting));
    assert_ok(status);
    assert_int_equal(while_held, cudaErrorNotReady);
    assert_cuda(cudaStreamDestroy(waiting));
    assert_cuda(cudaStreamDestroy(held));
    destroy_objects(&o);
}

static bool is_refused_and_destroys(void *inherited)
{
    const objects *o = inherited;
    const image picture = seeded_image(1);
    scores got;
    cnnrt_engine *fresh;
    const bool is_refused =
        cnnrt_engine_run(o->engine, (const void *[]){&picture}, (void *[]){&got}) == CNNRT_ERR_DEVICE &&
        strstr(cnnrt_last_error(), "fork") &&
        cnnrt_engine_create(o->model, NULL, &fresh) == CNNRT_ERR_DEVICE && strstr(cnnrt_last_error(), "fork");
    cnnrt_preparer_destroy(o->preparer);
    cnnrt_host_buffer_destroy(o->locked);
    cnnrt_engine_destroy(o->engine);
    cnnrt_model_destroy(o->model);
    return is_refused;
}

static void test_a_forked_child_is_told_and_may_destroy(void **state)
{
    (void)state;
    objects o = create_objects(NULL);
    assert_holds_in_a_child(is_refused_and_destroys, &o);
    check_run(&o, "in the parent, after the fork");
    destroy_objects(&o);
}

int main(void)
{
    require_gpu();
    open_driver();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_engine_lives_in_the_callers_own_context),
        cmocka_unit_test(test_a_thread_without_a_context_gets_none),
        cmocka_unit_test(test_one_model_serves_contexts_that_come_and_go),
        cmocka_unit_test(test_a_forked_child_is_told_and_may_destroy),
        cmocka_unit_test(test_a_stream_waits_for_another),
        cmocka_unit_test(test_a_capture_survives_engines_that_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
