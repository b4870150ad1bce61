/* The GPU decodes every kind of head to the CPU's table, which tests/cli/test_boxes.py holds to a reference.
 */
#include "tests/detect/head_rig.h"
#include "tests/support/devices.h"
#include "tests/support/reference.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static const head_case cases[] = {
    {"v8", CNNRT_FLOAT32, 1, 84, 8400, {0}, 100, 300},
    {"v8 in fp16, with ties", CNNRT_FLOAT16, 3, 84, 8400, {0}, 3000, 300},
    {"one class, every place", CNNRT_FLOAT32, 2, 5, 8400, {0}, 8400, 2000},
    {"many classes", CNNRT_FLOAT32, 1, 605, 8400, {0}, 50, 7},
    {"pose", CNNRT_FLOAT32, 2, 56, 8400, {0}, 200, 300},
    {"v5", CNNRT_FLOAT32, 2, 25200, 85, {0}, 10000, 300},
    {"YOLOX", CNNRT_FLOAT32, 2, 8400, 85, {.family = HEAD_YOLOX}, 400, 300},
    {"end to end", CNNRT_FLOAT32, 5, 300, 6, {0}, 40, 300},
};

/* Returns the first number of the table's scores. graph may be NULL. */
static float check_table(const head_rig *rig, cudaGraphExec_t graph, const char *name)
{
    const size_t bytes = rig->table_floats * sizeof(float);
    float *expected = allocate_or_exit(2, bytes), *got = expected + rig->table_floats;
    require_ok(decoder_run(&rig->on_host, rig->output, expected, NULL));
    REQUIRE_CUDA(cudaMemsetAsync(rig->device_table, 0x7f, bytes, rig->stream));
    if (graph)
        REQUIRE_CUDA(cudaGraphLaunch(graph, rig->stream));
    else
        require_ok(device_detector_enqueue(rig->on_gpu, rig->device_output, rig->device_table, rig->stream));
    REQUIRE_CUDA(cudaMemcpyAsync(got, rig->device_table, bytes, cudaMemcpyDeviceToHost, rig->stream));
    REQUIRE_CUDA(cudaStreamSynchronize(rig->stream));
    const float tolerance =
        rig->on_host.job.layout.grid_count ? 1e-3f : 0; /* The two expf differ in their last bits. */
    for (size_t i = 0; i < rig->table_floats; i++)
        if (!(fabsf(got[i] - expected[i]) <= tolerance) && !(isnan(got[i]) && isnan(expected[i])))
            fail_msg("%s: number %zu of the table is %.9g, and should be %.9g", name, i, got[i], expected[i]);
    const float first_score = expected[TABLE_SCORE];
    free(expected);
    return first_score;
}

static void test_every_head_matches_the_cpu(void **state)
{
    (void)state;
    for (const head_case *c = cases; c < cases + COUNT_OF(cases); c++) {
        const head_rig rig = head_rig_open(c);
        assert_true(check_table(&rig, NULL, c->name) > 0.5f);
        cudaGraphExec_t graph = head_rig_capture(&rig, rig.device_table, 2);
        check_table(&rig, graph, c->name);
        REQUIRE_CUDA(cudaGraphExecDestroy(graph));
        head_rig_close(&rig);
    }
}

static void test_a_nan_marks_its_own_run_alone(void **state)
{
    (void)state;
    const head_rig rig = head_rig_open(cases);
    float *score = (float *)rig.output + 41 * cases->columns + 1234;
    *score = NAN;
    head_rig_upload(&rig);
    assert_true(isnan(check_table(&rig, NULL, "with a NaN")));
    *score = 1;
    head_rig_upload(&rig);
    assert_true(check_table(&rig, NULL, "after a NaN") == 1);
    assert_int_equal(device_detector_enqueue(rig.on_gpu, rig.output, rig.device_table, rig.stream),
                     CNNRT_ERR_ARGUMENT);
    head_rig_close(&rig);
}

int main(void)
{
    require_gpu();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_head_matches_the_cpu),
        cmocka_unit_test(test_a_nan_marks_its_own_run_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
