/* CPU engines inside someone else's program. */
#include "tests/engine/backend_checks.h"
#include "tests/engine/forked.h"

#ifdef CNNRT_WITH_CUDA
#include "runtime/executor/cuda/locked_memory.h"

#include <pthread.h>
#include <stdatomic.h>
#endif

typedef struct inherited {
    cnnrt_model *model;
    cnnrt_engine *engine;
    scores expected;
} inherited;

static bool runs_and_destroys(void *argument)
{
    const inherited *parent = argument;
    const image picture = seeded_image(1);
    scores got;
    bool same = cnnrt_engine_run(parent->engine, (const void *[]){&picture}, (void *[]){&got}) == CNNRT_OK;
    for (int i = 0; same && i < CLASSES; i++) same = got.values[i] == parent->expected.values[i];
    cnnrt_engine_destroy(parent->engine);
    cnnrt_model_destroy(parent->model);
    return same;
}

static void test_a_forked_child_may_run_and_destroy_an_engine(void **state)
{
    (void)state;
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.backend = CNNRT_BACKEND_CPU;
    options.cpu_threads = 4;
    inherited parent = {.model = load_classifier()};
    parent.engine = create_engine(parent.model, &options);
    parent.expected = classify(parent.engine, 1);
    assert_holds_in_a_child(runs_and_destroys, &parent);
    assert_true(runs_and_destroys(&parent));
}

#ifdef CNNRT_WITH_CUDA
/* Freeing any host buffer searches the process's list of page-locked ones, under a lock. */
static bool searches_the_list(void *absent)
{
    return !cuda_free_if_locked(absent);
}

static void *keep_searching(void *argument)
{
    const atomic_bool *stopping = argument;
    while (!*stopping) searches_the_list(argument);
    return NULL;
}

static void test_a_child_may_free_a_buffer_whatever_other_threads_were_freeing(void **state)
{
    (void)state;
    static atomic_bool stopping;
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, keep_searching, &stopping), 0);
    for (int i = 0; i < 50; i++) assert_holds_in_a_child(searches_the_list, &other);
    stopping = true;
    pthread_join(other, NULL);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_forked_child_may_run_and_destroy_an_engine),
#ifdef CNNRT_WITH_CUDA
        cmocka_unit_test(test_a_child_may_free_a_buffer_whatever_other_threads_were_freeing),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
