#include "tests/engine/backend_checks.h"

#include "runtime/engine/engine.h"
#include "tests/engine/allocations.h"
#include "tests/support/random.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { THREADS = 8, RUNS_IN_A_THREAD = 4 };

cnnrt_options tested_options = CNNRT_OPTIONS_INIT;

void assert_last_error_has(const char *words)
{
    if (!strstr(cnnrt_last_error(), words)) fail_msg("\"%s\" lacks \"%s\"", cnnrt_last_error(), words);
}

cnnrt_engine *create_engine(const cnnrt_model *model, const cnnrt_options *options)
{
    cnnrt_engine *engine;
    assert_ok(cnnrt_engine_create(model, options, &engine));
    return engine;
}

/* Each has a brightness of its own, so that the scores of two are far apart. */
image seeded_image(int seed)
{
    image picture;
    random_fill(&(random_stream){(uint64_t)seed}, -1, 1 + (float)seed, IMAGE_VALUES, picture.values);
    return picture;
}

static cnnrt_status run_on_image(cnnrt_engine *engine, int image_seed, scores *out)
{
    const image picture = seeded_image(image_seed);
    memset(out, 0xff, sizeof *out);
    return cnnrt_engine_run(engine, (const void *[]){&picture}, (void *[]){out});
}

scores classify(cnnrt_engine *engine, int image_seed)
{
    scores result;
    assert_ok(run_on_image(engine, image_seed, &result));
    return result;
}

void assert_scores_close(scores got, scores expected, double tolerance, const char *what)
{
    double largest = 0;
    for (int i = 0; i < CLASSES; i++) largest = fmax(largest, fabsf(expected.values[i]));
    assert_true(largest > 0);
    for (int i = 0; i < CLASSES; i++)
        if (!(fabsf(got.values[i] - expected.values[i]) <= tolerance * largest))
            fail_msg("%s: score %d is %.9g, and should be %.9g within %g", what, i, got.values[i],
                     expected.values[i], tolerance * largest);
}

void test_engines_share_packed_weights(void **state)
{
    (void)state;
    cnnrt_model *model = load_classifier();
    cnnrt_engine *first = create_engine(model, &tested_options),
                 *second = create_engine(model, &tested_options);
    const plan_weights *a = &first->executor->weights, *b = &second->executor->weights;
    int packed_steps = 0;
    for (int i = 0; i < first->plan.step_count; i++) packed_steps += a->packed[i] != NULL;
    assert_true(packed_steps > 0 && cnnrt_engine_describe(second)->weight_bytes > 0);
    assert_memory_equal(a->packed, b->packed, (size_t)first->plan.step_count * sizeof(void *));
    assert_memory_equal(a->constants, b->constants, (size_t)first->plan.buffer_count * sizeof(void *));
    assert_ptr_not_equal(first->executor->arena, second->executor->arena);

    const scores expected = classify(first, 1);
    cnnrt_engine_destroy(first);
    assert_scores_close(classify(second, 1), expected, 0, "after the engine that packed the weights is gone");
    cnnrt_engine_destroy(second);
    cnnrt_model_destroy(model);
}

typedef struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    const cnnrt_model *model;
    int first_seed;
    scores results[RUNS_IN_A_THREAD];
    char failure[400];
} worker;

static void *work(void *argument)
{
    worker *w = argument;
    cnnrt_engine *engine;
    pthread_barrier_wait(w->start);
    cnnrt_status status = cnnrt_engine_create(w->model, &tested_options, &engine);
    for (int run = 0; run < RUNS_IN_A_THREAD && status == CNNRT_OK; run++)
        status = run_on_image(engine, w->first_seed + run, &w->results[run]);
    if (status != CNNRT_OK) snprintf(w->failure, sizeof w->failure, "%s", cnnrt_last_error());
    cnnrt_engine_destroy(engine);
    return NULL;
}

/* The model is fresh, so the threads also race to pack its weights. */
void test_threads_give_the_same_bits(void **state)
{
    (void)state;
    cnnrt_model *shared = load_classifier(), *own = load_classifier();
    pthread_barrier_t start;
    worker workers[THREADS];
    assert_int_equal(pthread_barrier_init(&start, NULL, THREADS), 0);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.start = &start, .model = shared, .first_seed = i};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&start);

    cnnrt_engine *alone = create_engine(own, &tested_options);
    for (int i = 0; i < THREADS; i++) {
        if (workers[i].failure[0]) fail_msg("thread %d: %s", i, workers[i].failure);
        for (int run = 0; run < RUNS_IN_A_THREAD; run++)
            assert_scores_close(workers[i].results[run], classify(alone, i + run), 0,
                                "on one of many threads");
    }
    cnnrt_engine_destroy(alone);
    cnnrt_model_destroy(own);
    cnnrt_model_destroy(shared);
}

void test_a_run_allocates_nothing(void **state)
{
    (void)state;
    cnnrt_model *model = load_classifier();
    const allocation_counts loaded = allocations_so_far();
    cnnrt_engine *engine = create_engine(model, &tested_options);
    const allocation_counts created = allocations_so_far();
    assert_true(created.host_calls > loaded.host_calls); /* The counters work. */
    assert_int_equal(created.gpu_calls > loaded.gpu_calls, tested_options.backend == CNNRT_BACKEND_CUDA);
    for (int run = 0; run < 3; run++) classify(engine, run);
    const allocation_counts ran = allocations_so_far();
    if (ran.host_calls != created.host_calls || ran.gpu_calls != created.gpu_calls)
        fail_msg("three runs allocated %ld times on the host, and %ld times on the GPU",
                 ran.host_calls - created.host_calls, ran.gpu_calls - created.gpu_calls);
    cnnrt_engine_destroy(engine);
    cnnrt_model_destroy(model);
}

void test_host_buffers_serve_a_run_and_outlive_the_engine(void **state)
{
    (void)state;
    const allocation_counts before = allocations_so_far();
    cnnrt_model *model = load_classifier();
    cnnrt_engine *engine = create_engine(model, &tested_options);
    void *input, *output, *refused = engine;
    assert_ok(cnnrt_host_buffer_create(engine, sizeof(image), &input));
    assert_ok(cnnrt_host_buffer_create(engine, sizeof(scores), &output));
    assert_int_equal(((uintptr_t)input | (uintptr_t)output) % 256, 0);
    assert_memory_equal(input, &(image){0}, sizeof(image));
    assert_int_equal(cnnrt_host_buffer_create(engine, SIZE_MAX, &refused), CNNRT_ERR_MEMORY);
    assert_null(refused);
    assert_refused(cnnrt_host_buffer_create(NULL, 1, &refused), CNNRT_ERR_ARGUMENT, "NULL");

    const scores expected = classify(engine, 1);
    *(image *)input = seeded_image(1);
    assert_ok(cnnrt_engine_run(engine, (const void *[]){input}, &output));
    cnnrt_engine_destroy(engine);
    cnnrt_model_destroy(model);
    assert_scores_close(*(scores *)output, expected, 0, "in a host buffer");
    cnnrt_host_buffer_destroy(input);
    cnnrt_host_buffer_destroy(output);
    cnnrt_host_buffer_destroy(NULL);
    assert_int_equal(allocations_so_far().host_live, before.host_live);
}

static scores one_round(const cnnrt_model *classifier)
{
    cnnrt_engine *engine = create_engine(classifier, &tested_options);
    const scores result = classify(engine, 1);
    cnnrt_engine_destroy(engine);
    return result;
}

void check_rounds_free_all_they_allocate(const cnnrt_model *classifier, int rounds)
{
    const scores expected = one_round(classifier); /* This one leaves the packed weights with the model. */
    const allocation_counts before = allocations_so_far();
    for (int i = 1; i < rounds; i++)
        assert_scores_close(one_round(classifier), expected, 0, "in a later round");
    const allocation_counts after = allocations_so_far();
    if (after.host_live != before.host_live || after.gpu_live != before.gpu_live)
        fail_msg("%d rounds left %ld blocks on the host, and %ld on the GPU", rounds,
                 after.host_live - before.host_live, after.gpu_live - before.gpu_live);
}
