/* What must hold of an engine on any backend, as cmocka tests, and what the tests in this folder share. */
#ifndef CNNRT_TESTS_ENGINE_BACKEND_CHECKS_H
#define CNNRT_TESTS_ENGINE_BACKEND_CHECKS_H

#include "kernels/tensor.h"
#include "tests/engine/models.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        if ((call) != CNNRT_OK) fail_msg("%s failed: %s", #call, cnnrt_last_error());                        \
    } while (0)

#define assert_refused(call, status, words)                                                                  \
    do {                                                                                                     \
        assert_int_equal(call, status);                                                                      \
        assert_last_error_has(words);                                                                        \
    } while (0)

void assert_last_error_has(const char *words);

/* The backend and precision that the checks use. Set it first. */
extern cnnrt_options tested_options;

typedef struct image {
    float values[IMAGE_VALUES];
} image;

typedef struct scores {
    float values[CLASSES];
} scores;

cnnrt_engine *create_engine(const cnnrt_model *model, const cnnrt_options *options);
image seeded_image(int seed);
/* For an engine of the classifier, at batch 1. */
scores classify(cnnrt_engine *engine, int image_seed);
/* No score may differ by more than this fraction of the largest. 0 asks for equal scores. */
void assert_scores_close(scores got, scores expected, double tolerance, const char *what);

void test_engines_share_packed_weights(void **state);
void test_threads_give_the_same_bits(void **state);
void test_a_run_allocates_nothing(void **state);
void test_host_buffers_serve_a_run_and_outlive_the_engine(void **state);
/* Creates, runs and destroys an engine this many times. */
void check_rounds_free_all_they_allocate(const cnnrt_model *classifier, int rounds);

#endif
