/* Engines through the public interface, on the CPU. */
#include "tests/engine/allocations.h"
#include "tests/engine/backend_checks.h"

#include <string.h>

static cnnrt_model *classifier, *shifter;

static int load_models(void **state)
{
    (void)state;
    classifier = load_classifier();
    shifter = load_shifter();
    return 0;
}

static int destroy_models(void **state)
{
    (void)state;
    cnnrt_model_destroy(classifier);
    cnnrt_model_destroy(shifter);
    return 0;
}

/* Creates an engine only to see whether that works. */
static cnnrt_status try_options(const cnnrt_model *model, const cnnrt_options *options)
{
    cnnrt_engine *engine = (cnnrt_engine *)&engine;
    const cnnrt_status status = cnnrt_engine_create(model, options, &engine);
    assert_int_equal(engine != NULL, status == CNNRT_OK);
    cnnrt_engine_destroy(engine);
    return status;
}

#define assert_option_refused(field, value, words)                                                           \
    do {                                                                                                     \
        cnnrt_options changed = tested_options;                                                              \
        changed.field = value;                                                                               \
        assert_refused(try_options(classifier, &changed), CNNRT_ERR_ARGUMENT, words);                        \
    } while (0)

static void test_bad_options_are_named(void **state)
{
    (void)state;
    assert_option_refused(struct_size, 0, "struct_size");
    assert_option_refused(backend, (cnnrt_backend)3, "cnnrt_backend");
    assert_option_refused(precision, (cnnrt_precision)-1, "cnnrt_precision");
    assert_option_refused(batch, -1, "batch");
    assert_option_refused(cpu_threads, -1, "cpu_threads");
    assert_option_refused(cpu_threads, 1 << 20, "cpu_threads");
    assert_option_refused(shape_count, 1, "shapes is NULL");
    assert_option_refused(kernels, "generic,fastest", "\"fastest\" is not a kernel family");
    assert_last_error_has("wgmma");
}

static void test_options_may_be_older_or_newer(void **state)
{
    (void)state;
    cnnrt_options older = tested_options;
    older.struct_size = offsetof(cnnrt_options, batch);
    older.batch = -1; /* Past its end, so never read. */
    assert_ok(try_options(classifier, &older));

    struct {
        cnnrt_options known;
        uint64_t unknown;
    } newer = {tested_options, 0};
    newer.known.struct_size = sizeof newer;
    assert_ok(try_options(classifier, &newer.known));
    newer.unknown = 1;
    assert_refused(try_options(classifier, &newer.known), CNNRT_ERR_ARGUMENT, "does not have");
}

static cnnrt_options with_shapes(const cnnrt_shape *shapes, size_t count)
{
    cnnrt_options options = tested_options;
    options.shapes = shapes;
    options.shape_count = count;
    return options;
}

static const int64_t map_dims[] = {2, 2, 1, 2}, shift_dims[] = {1, 2, 1, 1};

static void test_shapes_go_by_name_or_position(void **state)
{
    (void)state;
    const cnnrt_shape ways[][2] = {{{"shift", shift_dims, 4}, {"map", map_dims, 4}},
                                   {{NULL, map_dims, 4}, {NULL, shift_dims, 4}}};
    const float map[] = {1, 2, 3, 4, 5, 6, 7, 8}, shift[] = {10, 20};
    const float expected[] = {11, 12, 23, 24, 15, 16, 27, 28};
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        const cnnrt_options options = with_shapes(ways[way], 2 - way);
        cnnrt_engine *engine = create_engine(shifter, &options);
        const cnnrt_tensor_info *output = cnnrt_engine_output(engine, 0);
        assert_string_equal(cnnrt_engine_input(engine, 1)->name, "shift");
        assert_true(output->rank == 4 && output->type == CNNRT_FLOAT32 && output->bytes == sizeof expected);
        assert_memory_equal(output->dims, map_dims, sizeof map_dims);
        assert_true(!cnnrt_engine_input(engine, 2) && !cnnrt_engine_output(engine, 1));
        float sum[COUNT_OF(expected)];
        assert_ok(cnnrt_engine_run(engine, (const void *[]){map, shift}, (void *[]){sum}));
        assert_memory_equal(sum, expected, sizeof sum);
        cnnrt_engine_destroy(engine);
    }
}

static void test_bad_shapes_are_named(void **state)
{
    (void)state;
    const cnnrt_shape map = {NULL, map_dims, 4};
    const struct {
        cnnrt_shape shapes[3];
        size_t count;
        const char *words;
    } cases[] = {
        {{{0}}, 0, "\"map\" is ?x2x?x?"},
        {{{"mop", map_dims, 4}}, 1, "no input \"mop\". It has \"map\", \"shift\""},
        {{map, {"map", map_dims, 4}}, 2, "two shapes"},
        {{map, {NULL, shift_dims, 4}, map}, 3, "shape 3 has no input"},
        {{{NULL, map_dims, 3}}, 1, "cannot take 2x2x1"},
        {{{NULL, (int64_t[]){1, 3, 4, 4}, 4}}, 1, "cannot take 1x3x4x4"},
        {{{NULL, (int64_t[]){1, 2, 0, 4}, 4}}, 1, "axis 2 has size 0"},
        {{{NULL, NULL, 4}}, 1, "needs its sizes"},
        {{{NULL, map_dims, 9}}, 1, "at most 8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const cnnrt_options options = with_shapes(cases[i].shapes, cases[i].count);
        assert_refused(try_options(shifter, &options), CNNRT_ERR_ARGUMENT, cases[i].words);
    }
    const cnnrt_shape overflowing = {NULL, (int64_t[]){INT64_MAX, 2, INT64_MAX, 1 << 20}, 4};
    const cnnrt_options options = with_shapes(&overflowing, 1);
    assert_int_not_equal(try_options(shifter, &options), CNNRT_OK);
    assert_last_error_has("\"map\"");
}

static void test_a_batch_gives_each_images_own_scores(void **state)
{
    (void)state;
    const image pictures[] = {seeded_image(0), seeded_image(1), seeded_image(2)};
    scores results[COUNT_OF(pictures)];
    cnnrt_options options = tested_options;
    options.batch = COUNT_OF(pictures);
    cnnrt_engine *batched = create_engine(classifier, &options),
                 *single = create_engine(classifier, &tested_options);
    assert_int_equal(cnnrt_engine_input(single, 0)->bytes, sizeof(image));
    assert_int_equal(cnnrt_engine_input(batched, 0)->bytes, sizeof pictures);
    assert_int_equal(cnnrt_engine_output(batched, 0)->bytes, sizeof results);
    assert_ok(cnnrt_engine_run(batched, (const void *[]){pictures}, (void *[]){results}));
    for (int i = 0; i < options.batch; i++)
        assert_scores_close(results[i], classify(single, i), 1e-5, "in a batch");
    cnnrt_engine_destroy(batched);
    cnnrt_engine_destroy(single);
}

static void test_only_auto_falls_back_and_says_why(void **state)
{
    (void)state;
    cnnrt_options options = CNNRT_OPTIONS_INIT;
    options.device_index = 1000; /* Missing on any machine. */
    assert_int_equal(try_options(classifier, &options), CNNRT_ERR_DEVICE);
    options.backend = CNNRT_BACKEND_AUTO;
    cnnrt_engine *fallen = create_engine(classifier, &options),
                 *asked = create_engine(classifier, &tested_options);
    const cnnrt_engine_info *info = cnnrt_engine_describe(fallen);
    assert_int_equal(info->backend, CNNRT_BACKEND_CPU);
    assert_string_equal(info->device_name, "CPU");
    options.backend = CNNRT_BACKEND_CUDA;
    assert_true(info->fallback_reason && info->fallback_reason[0]);
    assert_refused(try_options(classifier, &options), CNNRT_ERR_DEVICE, info->fallback_reason);
    assert_null(cnnrt_engine_describe(asked)->fallback_reason);
    assert_scores_close(classify(fallen, 0), classify(asked, 0), 0, "after falling back");
    cnnrt_engine_destroy(fallen);
    cnnrt_engine_destroy(asked);
}

static void test_missing_arguments_are_refused(void **state)
{
    (void)state;
    assert_refused(try_options(NULL, NULL), CNNRT_ERR_ARGUMENT, "NULL");
    assert_refused(cnnrt_engine_create(classifier, NULL, NULL), CNNRT_ERR_ARGUMENT, "NULL");
    const cnnrt_options defaults = CNNRT_OPTIONS_INIT;
    assert_int_equal(try_options(classifier, NULL), try_options(classifier, &defaults));
    assert_true(!cnnrt_engine_describe(NULL) && !cnnrt_engine_input(NULL, 0) &&
                !cnnrt_engine_output(NULL, 0));

    cnnrt_engine *engine = create_engine(classifier, &tested_options);
    const image picture = seeded_image(0);
    scores result;
    const void *input = &picture, *unaligned = (const char *)input + 1;
    void *output = &result, *missing = NULL;
    assert_refused(cnnrt_engine_run(NULL, &input, &output), CNNRT_ERR_ARGUMENT, "engine");
    assert_refused(cnnrt_engine_run(engine, NULL, &output), CNNRT_ERR_ARGUMENT, "input \"image\" is NULL");
    assert_refused(cnnrt_engine_run(engine, &input, NULL), CNNRT_ERR_ARGUMENT, "for output");
    assert_refused(cnnrt_engine_run(engine, &input, &missing), CNNRT_ERR_ARGUMENT, "for output");
    assert_refused(cnnrt_engine_run(engine, &unaligned, &output), CNNRT_ERR_ARGUMENT, "not aligned");
    assert_refused(cnnrt_engine_enqueue(NULL, &input, &output, NULL), CNNRT_ERR_ARGUMENT, "engine");
    assert_refused(cnnrt_engine_enqueue(engine, &input, &output, NULL), CNNRT_ERR_ARGUMENT,
                   "runs on the CPU");
    assert_ok(cnnrt_engine_run(engine, &input, &output));
    cnnrt_engine_destroy(engine);
}

static void test_rounds_leak_nothing(void **state)
{
    (void)state;
    check_rounds_free_all_they_allocate(classifier, 20);
}

/* The model keeps what a failed engine had packed, so it must be whole, and be freed with the model. */
static void test_any_allocation_may_fail(void **state)
{
    (void)state;
    cnnrt_engine *engine = create_engine(classifier, &tested_options);
    const scores expected = classify(engine, 0);
    cnnrt_engine_destroy(engine);
    const long live = allocations_so_far().host_live;
    for (long ordinal = 1, calls = 1; calls >= ordinal - 1; ordinal++) {
        cnnrt_model *model = load_classifier();
        calls = allocations_so_far().host_calls;
        fail_host_allocation(ordinal);
        const cnnrt_status status = cnnrt_engine_create(model, &tested_options, &engine);
        fail_host_allocation(0);
        calls = allocations_so_far().host_calls - calls;
        assert_int_equal(status, calls >= ordinal ? CNNRT_ERR_MEMORY : CNNRT_OK);
        if (!engine) engine = create_engine(model, &tested_options);
        assert_scores_close(classify(engine, 0), expected, 0, "after a failed allocation");
        cnnrt_engine_destroy(engine);
        cnnrt_model_destroy(model);
        assert_int_equal(allocations_so_far().host_live, live);
    }
}

int main(void)
{
    tested_options.backend = CNNRT_BACKEND_CPU;
    tested_options.cpu_threads = 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bad_options_are_named),
        cmocka_unit_test(test_options_may_be_older_or_newer),
        cmocka_unit_test(test_shapes_go_by_name_or_position),
        cmocka_unit_test(test_bad_shapes_are_named),
        cmocka_unit_test(test_a_batch_gives_each_images_own_scores),
        cmocka_unit_test(test_only_auto_falls_back_and_says_why),
        cmocka_unit_test(test_missing_arguments_are_refused),
        cmocka_unit_test(test_engines_share_packed_weights),
        cmocka_unit_test(test_threads_give_the_same_bits),
        cmocka_unit_test(test_a_run_allocates_nothing),
        cmocka_unit_test(test_host_buffers_serve_a_run_and_outlive_the_engine),
        cmocka_unit_test(test_rounds_leak_nothing),
        cmocka_unit_test(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, load_models, destroy_models);
}
