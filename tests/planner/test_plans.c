/* The steps that well-known blocks become: for the eager device, and for an H100 in a build with CUDA. */
#include "runtime/passes/passes.h"
#include "tests/planner/eager_device.h"
#include "tests/planner/graph_trial.h"
#include "tests/planner/plan_audit.h"
#include "tests/support/devices.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const device_desc *device;
static sketch block;
static plan planned;

/* Shows the plan, which is what explains a failure. */
#define assert_of_plan(condition)                                                                            \
    do {                                                                                                     \
        if (condition) break;                                                                                \
        plan_print(&planned);                                                                                \
        fail_msg("%s", #condition);                                                                          \
    } while (0)

static int release(void **state)
{
    (void)state;
    plan_release(&planned);
    graph_release(&block.graph);
    block = (sketch){0};
    return 0;
}

static void plan_with(plan_options options)
{
    plan_release(&planned);
    must(plan_for(&block.graph, device, &options, &planned));
    const char *fault = audit_plan(&block.graph, &planned);
    if (fault) fail_msg("%s", fault);
}

static void plan_in_fp16(int output)
{
    add_output(&block, ELEM_F32, output);
    must(passes_run(&block.graph));
    plan_with((plan_options){.precision = PRECISION_FP16});
}

static int count_fusions(unsigned any_of)
{
    int count = 0;
    for (const step *s = planned.steps; s != planned.steps + planned.step_count; s++)
        count += s->problem.op == OP_CONV && (s->problem.params.conv.fusions & any_of);
    return count;
}

/* Those that convert the model's input and output do not count. */
static int count_inner_copies(void)
{
    int count = 0;
    for (const step *s = planned.steps; s != planned.steps + planned.step_count; s++)
        count += s->problem.op == OP_ELEMENTWISE && s->problem.params.elementwise.kind == EW_COPY &&
                 planned.buffers[s->inputs[0].buffer].kind == BUFFER_ARENA &&
                 planned.buffers[s->output.buffer].kind == BUFFER_ARENA;
    return count;
}

/* All but a last copy to the model's output, which some kernels make needless. */
static int inner_steps(void)
{
    const problem *last = &planned.steps[planned.step_count - 1].problem;
    return planned.step_count - (last->op == OP_ELEMENTWISE && !problem_has(last, 1));
}

/* A map that a step has written, as in the middle of a network. It takes two steps. */
static int inner_map(shape dims)
{
    return add_pool(&block, add_input(&block, ELEM_F32, dims), POOL_AVERAGE, square_window(3, 1));
}

static int add_stem(int64_t batch)
{
    const int image = add_input(&block, ELEM_F32, SHAPE(batch, 3, 224, 224));
    return add_pool(&block, add_conv_unit(&block, image, 64, 7, 2), POOL_MAX, square_window(3, 2));
}

static int add_classifier(int map)
{
    return add_linear(&block, add_flatten(&block, add_global_average(&block, map)), 1000, false);
}

static void test_the_stem_converts_and_pools(void **state)
{
    (void)state;
    plan_in_fp16(add_stem(1));
    assert_of_plan(inner_steps() == 1 && count_fusions(FUSE_RAW_INPUT) && count_fusions(FUSE_MAX_POOL));
    plan_with((plan_options){.precision = PRECISION_FP16, .keep_steps_apart = true});
    assert_of_plan(planned.step_count == 4 && !count_fusions(~0u));
}

static void test_the_stem_converts_and_pools_floats_too(void **state)
{
    (void)state;
    plan_in_fp16(add_stem(8));
    for (precision mode = PRECISION_FP32; mode <= PRECISION_TF32; mode++) {
        plan_with((plan_options){.precision = mode});
        assert_of_plan(inner_steps() == 1 && count_fusions(FUSE_RAW_INPUT) && count_fusions(FUSE_MAX_POOL));
    }
}

static void test_a_pool_joins_its_convolution(void **state)
{
    (void)state;
    const int conv = add_conv_unit(&block, inner_map(SHAPE(8, 64, 224, 224)), 64, 3, 1);
    plan_in_fp16(add_pool(&block, conv, POOL_MAX, square_window(2, 2)));
    assert_of_plan(count_fusions(FUSE_MAX_POOL) == 1);
}

static void test_bottlenecks_take_three_steps_each_at_most(void **state)
{
    (void)state;
    const int first = add_bottleneck(&block, inner_map(SHAPE(8, 256, 56, 56)), 128, 512, 2);
    plan_in_fp16(
        add_pool(&block, add_bottleneck(&block, first, 128, 512, 1), POOL_AVERAGE, square_window(3, 1)));
    assert_of_plan(inner_steps() + planned.link_count == 2 + 4 + 3 + 1);
    int made_residuals = 0, sums_in_place = 0;
    for (const step *s = planned.steps; s != planned.steps + planned.step_count + planned.link_count; s++) {
        made_residuals += s->problem.link.residual_from > 0;
        sums_in_place += s->problem.op == OP_CONV && problem_loads(&s->problem, CONV_RESIDUAL) &&
                         planned.buffers[s->inputs[CONV_RESIDUAL].buffer].arena_offset ==
                             planned.buffers[s->output.buffer].arena_offset;
    }
    assert_of_plan(made_residuals == (device != &eager_device) && sums_in_place == 2 - made_residuals);
}

static void test_a_skip_is_added_after_the_activation(void **state)
{
    (void)state;
    const int skip = inner_map(SHAPE(1, 64, 128, 128));
    const int first = add_binary(&block, EW_ADD, add_conv_unit(&block, skip, 64, 1, 1), skip);
    plan_in_fp16(add_binary(&block, EW_ADD, first, add_conv_unit(&block, first, 64, 1, 1)));
    assert_of_plan(count_fusions(FUSE_LATE_RESIDUAL) >= 1 && inner_steps() == 2 + 2);
}

static void test_an_activation_a_scale_and_a_skip_are_one_step(void **state)
{
    (void)state;
    const int skip = inner_map(SHAPE(8, 64, 40, 40));
    const int activated =
        add_activation(&block, add_conv(&block, skip, 64, 3, 1), (activation){.kind = ACT_SILU});
    plan_in_fp16(add_binary(&block, EW_ADD, skip, add_batch_norm(&block, activated)));
    assert_of_plan(inner_steps() == 2 + 1 && count_fusions(FUSE_RAMP) && count_fusions(FUSE_LATE_RESIDUAL));
}

static void test_elementwise_steps_form_a_chain(void **state)
{
    (void)state;
    const int x = inner_map(SHAPE(8, 64, 40, 40));
    const int prelu =
        add_binary(&block, EW_PRELU, add_batch_norm(&block, x), add_constant(&block, SHAPE(64, 1, 1), 0, 1));
    plan_in_fp16(add_pool(&block, add_binary(&block, EW_SUB, x, prelu), POOL_AVERAGE, square_window(3, 1)));
    assert_of_plan(inner_steps() == 2 + 1 + 1);
}

static void test_squeeze_and_excite_reads_its_map_once(void **state)
{
    (void)state;
    const int map =
        add_general_conv(&block, inner_map(SHAPE(64, 144, 56, 56)), 144, square_window(3, 1), 144);
    const int gate =
        add_conv(&block, add_conv_unit(&block, add_global_average(&block, map), 8, 1, 1), 144, 1, 1);
    plan_in_fp16(add_conv(&block, add_binary(&block, EW_MUL, map, gate), 24, 1, 1));
    assert_of_plan(count_fusions(FUSE_TILE_MEANS) == 1 && count_fusions(FUSE_GATED_INPUT) == 1);
}

static void test_inception_modules_copy_nothing(void **state)
{
    (void)state;
    plan_in_fp16(add_inception(&block, add_inception(&block, inner_map(SHAPE(1, 192, 28, 28)), 64), 96));
    assert_of_plan(count_inner_copies() == 0 && planned.step_count == 2 + 5 + 5 + 1);
    assert_of_plan(planned.steps[planned.step_count - 1].level == 2 + 2 + 2);
}

static void test_branches_wait_only_where_they_meet(void **state)
{
    (void)state;
    plan_in_fp16(add_inception(&block, add_inception(&block, inner_map(SHAPE(1, 192, 28, 28)), 64), 96));
    assert_of_plan(planned.steps[planned.step_count - 1].segment == 2 + 1 + 1);
    int followers = 0;
    for (const step *s = planned.steps; s != planned.steps + planned.step_count; s++) {
        if (s->follows == NO_STEP) continue;
        followers++;
        assert_of_plan(planned.steps[s->follows].output.buffer == s->inputs[CONV_INPUT].buffer);
    }
    assert_of_plan(followers == 3 + 3);
}

static void test_a_dense_block_copies_nothing(void **state)
{
    (void)state;
    plan_in_fp16(add_dense_block(&block, inner_map(SHAPE(1, 64, 56, 56)), 6, 32));
    assert_of_plan(count_inner_copies() == 0 && planned.step_count == 2 + 2 * 6 + 1);
}

static void test_flatten_and_linear_are_one_step(void **state)
{
    (void)state;
    plan_in_fp16(add_linear(&block, add_flatten(&block, inner_map(SHAPE(1, 64, 7, 7))), 256, false));
    assert_of_plan(planned.step_count == 2 + 1 && count_fusions(FUSE_FP32_OUTPUT) == 1);
}

static void test_a_long_sum_with_few_outputs_stays_ours(void **state)
{
    for (int batch = 16; batch <= 32; batch *= 2) {
        plan_in_fp16(
            add_linear(&block, add_flatten(&block, inner_map(SHAPE(batch, 512, 7, 7))), 4096, false));
        plan_with((plan_options){.precision = PRECISION_FP32});
        assert_of_plan(strcmp(planned.steps[planned.step_count - 1].choice.kernel->name, "conv_cublas") != 0);
        release(state);
    }
}

static void test_the_classifier_averages(void **state)
{
    (void)state;
    plan_in_fp16(add_classifier(inner_map(SHAPE(1, 2048, 7, 7))));
    assert_of_plan(planned.step_count == 2 + 1 && count_fusions(FUSE_AVERAGED_INPUT) == 1);
}

static void test_resnet50s_arena_is_small(void **state)
{
    static const int blocks[] = {3, 4, 6, 3}, batches[] = {1, 64};
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        int x = add_stem(batches[i]);
        for (int part = 0; part < 4; part++)
            for (int j = 0; j < blocks[part]; j++)
                x = add_bottleneck(&block, x, 64 << part, 256 << part, part > 0 && j == 0 ? 2 : 1);
        plan_in_fp16(add_classifier(x));
        print_message("batch %d: %d steps, %lld bytes an image\n", batches[i], planned.step_count,
                      (long long)(planned.arena_bytes / batches[i]));
        assert_of_plan(planned.arena_bytes < INT64_C(6000000) * batches[i] && count_inner_copies() == 0);
        release(state);
    }
}

static void test_hundreds_of_live_tensors_stay_apart(void **state)
{
    (void)state;
    enum { SKIPS = 300, STRIDE = 7, MAP_BYTES = 16 * 8 * 8 * 2 };
    int skips[SKIPS], x = inner_map(SHAPE(1, 16, 8, 8));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < SKIPS; i++) x = skips[i] = add_pool(&block, x, POOL_MAX, square_window(3, 1));
        for (int i = 0; i < SKIPS; i++) x = add_binary(&block, EW_SUB, x, skips[i * STRIDE % SKIPS]);
    }
    plan_in_fp16(x);
    /* Joined extents waste a little, but the second round must reuse the bytes of the first. */
    assert_of_plan(planned.arena_bytes < (int64_t)SKIPS * MAP_BYTES * 5 / 4);
}

/* The eager device takes any problem, so a maximum can stand for an operation that also gives indices. */
static void test_every_output_gets_its_type_and_its_life(void **state)
{
    (void)state;
    const int largest = add_reduce(&block, inner_map(SHAPE(1, 16, 8, 8)), REDUCE_MAX, 1u << AXIS_C);
    int indices;
    must(graph_add_value(&block.graph, &SHAPE(1, 1, 8, 8), &indices));
    block.graph.values[indices].type = ELEM_I32;
    newest_node(&block)->outputs[1] = indices;
    newest_node(&block)->extra_outputs = 1;
    add_output(&block, ELEM_I32, indices);
    must(passes_run(&block.graph)); /* Nothing reads the first output, yet the node stays. */
    assert_int_equal(newest_node(&block)->output, largest);
    must(plan_for(&block.graph, &eager_device, &(plan_options){.precision = PRECISION_FP16}, &planned));

    assert_of_plan(planned.step_count == 2 + 1 + 1);
    const step *both = &planned.steps[2], *copy = &planned.steps[3];
    assert_of_plan(both->problem.outputs[0].type == ELEM_F16 && both->problem.outputs[1].type == ELEM_I32);
    assert_of_plan(copy->inputs[0].buffer == both->outputs[1].buffer && copy->segment > both->segment);
    const buffer *first = &planned.buffers[both->outputs[0].buffer],
                 *second = &planned.buffers[both->outputs[1].buffer];
    assert_of_plan(second->first_segment == both->segment && second->last_segment == copy->segment);
    assert_of_plan(first->arena_offset != second->arena_offset);
}

#define plan_test(test) cmocka_unit_test_teardown(test, release)

int main(void)
{
    const struct CMUnitTest tests[] = {
        plan_test(test_the_stem_converts_and_pools),
        plan_test(test_the_stem_converts_and_pools_floats_too),
        plan_test(test_a_pool_joins_its_convolution),
        plan_test(test_bottlenecks_take_three_steps_each_at_most),
        plan_test(test_an_activation_a_scale_and_a_skip_are_one_step),
        plan_test(test_elementwise_steps_form_a_chain),
        plan_test(test_squeeze_and_excite_reads_its_map_once),
        plan_test(test_inception_modules_copy_nothing),
        plan_test(test_branches_wait_only_where_they_meet),
        plan_test(test_a_dense_block_copies_nothing),
        plan_test(test_flatten_and_linear_are_one_step),
        plan_test(test_a_long_sum_with_few_outputs_stays_ours),
        plan_test(test_the_classifier_averages),
        plan_test(test_resnet50s_arena_is_small),
        plan_test(test_a_skip_is_added_after_the_activation),
        plan_test(test_every_output_gets_its_type_and_its_life),
        plan_test(test_hundreds_of_live_tensors_stay_apart),
    };
    device = &eager_device;
    int failures = cmocka_run_group_tests_name(device->name, tests, NULL, NULL);
    device = &described_h100;
    if (kernel_at(BACKEND_CUDA, 0)) failures += cmocka_run_group_tests_name(device->name, tests, NULL, NULL);
    return failures;
}
