/* Each pass fires where it should, and leaves near misses alone. Random graphs check the results. */
#include "runtime/passes/passes.h"
#include "tests/planner/sketch.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int start(void **state)
{
    static sketch s;
    s = (sketch){0};
    add_input(&s, ELEM_F32, SHAPE(2, 16, 6, 6));
    *state = &s;
    return 0;
}

static int finish(void **state)
{
    graph_release(&((sketch *)*state)->graph);
    return 0;
}

enum { MAP = 0 }; /* The input that every test starts with. */

/* Makes v an output, runs the passes, and returns the nodes, of which there must be count. */
static const node *rewritten(sketch *s, int v, int count)
{
    add_output(s, ELEM_F32, v);
    assert_int_equal(passes_run(&s->graph), CNNRT_OK);
    assert_int_equal(s->graph.node_count, count);
    return s->graph.nodes;
}

static void test_gates_become_activations(void **state)
{
    sketch *s = *state;
    const int silu = add_binary(s, EW_MUL, MAP, add_activation(s, MAP, (activation){.kind = ACT_SIGMOID}));
    const int gate = add_activation(s, silu, (activation){ACT_HARD_SIGMOID, 0.2f, 0.5f});
    const node *n = rewritten(s, add_binary(s, EW_MUL, gate, silu), 2);
    assert_int_equal(n[0].params.elementwise.activation.kind, ACT_SILU);
    assert_int_equal(n[1].params.elementwise.activation.kind, ACT_HARD_SWISH);
    assert_true(n[1].params.elementwise.activation.alpha == 0.2f);
}

/* Otherwise a file of a few bytes could ask for gigabytes. */
static void test_joined_scalars_stay_scalars(void **state)
{
    sketch *s = *state;
    const int scaled = add_binary(s, EW_MUL, add_input(s, ELEM_F32, SHAPE(1, 1 << 24)), add_scalar(s, 2));
    const node *n = rewritten(s, add_binary(s, EW_ADD, scaled, add_scalar(s, 3)), 1);
    for (int i = 1; i < 3; i++) {
        const value *constant = &s->graph.values[n->inputs[i]];
        assert_true(shape_elems(&constant->shape) == 1 && constant->floats[0] == (float)(i + 1));
    }
}

static int add_ramp(sketch *s, int x)
{
    return add_activation(s, add_binary(s, EW_ADD, x, add_scalar(s, 3)), (activation){ACT_CLIP, 0, 6});
}

static void test_hard_swish_in_parts_joins_a_convolution(void **state)
{
    sketch *s = *state;
    int x = add_conv(s, MAP, 8, 3, 1);
    x = add_binary(s, EW_MUL, x, add_binary(s, EW_MUL, add_ramp(s, x), add_scalar(s, 1.0f / 6)));
    x = add_conv(s, x, 8, 3, 1);
    const node *n =
        rewritten(s, add_binary(s, EW_DIV, add_binary(s, EW_MUL, x, add_ramp(s, x)), add_scalar(s, 6)), 2);
    for (int i = 0; i < 2; i++) assert_int_equal(n[i].params.conv.activation.kind, ACT_HARD_SWISH);
}

static int add_gelu(sketch *s, int x, float divisor)
{
    const int erf =
        add_activation(s, add_binary(s, EW_DIV, x, add_scalar(s, divisor)), (activation){.kind = ACT_ERF});
    const int product = add_binary(s, EW_MUL, x, add_binary(s, EW_ADD, erf, add_scalar(s, 1)));
    return add_binary(s, EW_MUL, product, add_scalar(s, 0.5f));
}

static void test_gelu_joins_a_linear(void **state)
{
    sketch *s = *state;
    const node *n = rewritten(s, add_gelu(s, add_linear(s, MAP, 8, true), (float)M_SQRT2), 1);
    assert_true(n->kind == NODE_LINEAR && n->params.conv.activation.kind == ACT_GELU);
}

static void test_another_constant_is_no_gelu(void **state)
{
    sketch *s = *state;
    rewritten(s, add_gelu(s, MAP, 1.42f), 4); /* Only the Erf joins its Div. */
}

static void test_gelu_of_an_fp16_export_is_one_node(void **state)
{
    sketch *s = *state;
    rewritten(s, add_gelu(s, MAP, 1.4140625f), 1);
}

static void test_a_layer_norm_in_parts_is_one_node(void **state)
{
    sketch *s = *state;
    const int centred = add_binary(s, EW_SUB, MAP, add_reduce(s, MAP, REDUCE_MEAN, 1u << AXIS_C));
    const int squares = add_binary(s, EW_POW, centred, add_scalar(s, 2));
    const int sum =
        add_binary(s, EW_ADD, add_reduce(s, squares, REDUCE_MEAN, 1u << AXIS_C), add_scalar(s, 0.25f));
    const int unit = add_binary(s, EW_DIV, centred, add_activation(s, sum, (activation){.kind = ACT_SQRT}));
    const int scaled = add_binary(s, EW_MUL, add_constant(s, SHAPE(16, 1, 1), 0, 1), unit);
    const node *n = rewritten(s, add_binary(s, EW_ADD, scaled, add_constant(s, SHAPE(16, 1, 1), 0, 1)), 1);
    assert_true(node_computes(n, OP_LAYER_NORM) && n->params.across.epsilon == 0.25f);
}

static int add_softmax(sketch *s, int x, int axis)
{
    return add_unary(s, OP_SOFTMAX, (op_params){.across = {.axes = 1u << axis}}, x, shape_of(s, x));
}

static void test_weighted_sums_of_a_softmax_are_one_node(void **state)
{
    sketch *s = *state;
    int x = add_conv(s, add_softmax(s, MAP, AXIS_C), 1, 1, 1);
    x = add_linear(s, add_softmax(s, x, AXIS_W), 1, true);
    x = add_binary(s, EW_MUL, add_softmax(s, x, AXIS_H), add_constant(s, SHAPE(6, 1), 0, 1));
    x = add_binary(s, EW_MUL, add_scalar(s, 6), add_reduce(s, x, REDUCE_MEAN, 1u << AXIS_H));
    const node *n = rewritten(s, x, 3);
    for (int i = 0; i < 3; i++) assert_true(node_computes(&n[i], OP_SOFT_ARGMAX));
}

static void test_a_sum_along_another_axis_is_no_soft_argmax(void **state)
{
    sketch *s = *state;
    rewritten(s, add_conv(s, add_softmax(s, MAP, AXIS_W), 1, 1, 1), 2);
}

static void test_only_pads_of_zeros_fold(void **state)
{
    sketch *s = *state;
    pad_params pad = {.begin = {0, 0, 1, 2}};
    const int folded = add_conv(s, add_pad(s, MAP, pad, (int64_t[]){0, 0, 3, 0}), 8, 3, 1);
    pad.value = 1;
    const node *n = rewritten(s, add_conv(s, add_pad(s, folded, pad, pad.begin), 8, 3, 1), 3);
    const window *w = &n[0].params.conv.window;
    assert_true(w->pad_begin[0] == 2 && w->pad_begin[1] == 3 && w->pad_end[0] == 4 && w->pad_end[1] == 1);
    assert_true(node_computes(&n[1], OP_PAD));
}

static void test_affine_chains_fold(void **state)
{
    sketch *s = *state;
    const int centred = add_binary(s, EW_SUB, MAP, add_constant(s, SHAPE(16, 1, 1), 0, 1));
    const int conv = add_conv(s, add_binary(s, EW_DIV, centred, add_scalar(s, 2)), 8, 3, 1);
    const node *n = rewritten(s, add_batch_norm(s, add_batch_norm(s, conv)), 2);
    assert_int_equal(n[0].params.elementwise.kind, EW_MUL_ADD);
    assert_true(node_computes(&n[1], OP_CONV) && node_input(&n[1], CONV_SCALE) != NO_VALUE);
}

static void test_a_value_that_is_also_an_output_stays(void **state)
{
    sketch *s = *state;
    const int conv = add_conv(s, MAP, 8, 3, 1);
    add_output(s, ELEM_F32, conv);
    const node *n = rewritten(s, add_activation(s, add_batch_norm(s, conv), RELU), 2);
    assert_true(node_input(n, CONV_SCALE) == NO_VALUE && n->params.conv.activation.kind == ACT_NONE);
}

static void test_a_bottleneck_is_four_convolutions(void **state)
{
    sketch *s = *state;
    const node *n = rewritten(s, add_bottleneck(s, MAP, 8, 32, 2), 4);
    for (int i = 0; i < 4; i++) assert_true(node_computes(&n[i], OP_CONV));
    assert_true(n[2].inputs[CONV_INPUT] == MAP && n[2].params.conv.activation.kind == ACT_NONE);
    assert_true(node_input(&n[3], CONV_RESIDUAL) == n[2].output &&
                n[3].params.conv.activation.kind == ACT_CLIP);
}

static void test_a_broadcast_is_no_residual(void **state)
{
    sketch *s = *state;
    const int conv = add_conv(s, MAP, 16, 3, 1);
    rewritten(s, add_binary(s, EW_ADD, conv, add_global_average(s, MAP)), 3);
}

static void test_flatten_and_linear_become_a_convolution(void **state)
{
    sketch *s = *state;
    const node *n = rewritten(s, add_linear(s, add_flatten(s, MAP), 10, false), 2);
    assert_true(node_computes(n, OP_CONV) && n->params.conv.window.size[0] == 6 && n[1].kind == NODE_RESHAPE);
}

static void test_an_inception_modules_1x1s_merge(void **state)
{
    sketch *s = *state;
    /* One for three convolutions, two slices of it, four other nodes, and the Concat with its slice. */
    const node *n = rewritten(s, add_inception(s, MAP, 32), 9);
    assert_int_equal(shape_of(s, n->output).dims[AXIS_C], 32 + 16 + 8);
}

static void test_a_dense_blocks_concats_nest(void **state)
{
    sketch *s = *state;
    const node *n = rewritten(s, add_dense_block(s, MAP, 4, 8), 3 * 4 + 1);
    for (int i = 3; i < s->graph.node_count; i += 3)
        assert_true(n[i].kind == NODE_CONCAT && n[i].input_count == 2 && n[i].inputs[0] == n[i - 3].output);
}

static void test_a_blocks_branches_are_one_convolution(void **state)
{
    sketch *s = *state;
    const int sum =
        add_binary(s, EW_ADD, add_batch_norm(s, MAP), add_batch_norm(s, add_conv(s, MAP, 16, 1, 1)));
    const node *n =
        rewritten(s, add_activation(s, add_binary(s, EW_ADD, sum, add_conv(s, MAP, 16, 3, 1)), RELU), 1);
    assert_true(n->params.conv.window.size[0] == 3 && node_input(n, CONV_RESIDUAL) == NO_VALUE);
}

static void test_a_plain_residual_stays_one(void **state)
{
    sketch *s = *state;
    const node *n = rewritten(s, add_binary(s, EW_ADD, MAP, add_conv(s, MAP, 16, 3, 1)), 1);
    assert_int_equal(node_input(n, CONV_RESIDUAL), MAP);
}

static void test_a_pictures_patches_become_pixels(void **state)
{
    sketch *s = *state;
    const window w = {.size = {16, 16}, .stride = {16, 16}, .dilation = {1, 1}};
    const node *n =
        rewritten(s, add_general_conv(s, add_input(s, ELEM_F32, SHAPE(2, 3, 32, 48)), 8, w, 1), 4);
    assert_true(conv_is_pointwise(&n[3].params.conv));
    assert_int_equal(shape_of(s, n[3].inputs[CONV_INPUT]).dims[AXIS_C], 3 * 16 * 16);
}

/* GhostNet's module. */
static int add_ghosts(sketch *s)
{
    const int first = add_conv(s, MAP, 12, 1, 1);
    return add_concat(s, AXIS_C, 2, (int[]){first, add_general_conv(s, first, 12, square_window(3, 1), 12)});
}

static void test_odd_parts_get_spare_channels(void **state)
{
    sketch *s = *state;
    const node *n = rewritten(s, add_conv(s, add_ghosts(s), 10, 1, 1), 4);
    assert_int_equal(n[1].params.conv.groups, 16);
    assert_int_equal(shape_of(s, n[2].output).dims[AXIS_C], 32);
    assert_int_equal(shape_of(s, n[3].output).dims[AXIS_C], 10);
}

static void test_an_output_gets_no_spare_channels(void **state)
{
    sketch *s = *state;
    const node *n = rewritten(s, add_ghosts(s), 3);
    assert_int_equal(shape_of(s, n[2].output).dims[AXIS_C], 24);
}

static void test_a_head_that_parts_what_it_joined_does_neither(void **state)
{
    sketch *s = *state;
    int scales[2];
    for (int i = 0; i < 2; i++) {
        const int parts[] = {add_conv(s, MAP, 8, 3, i + 1), add_conv(s, MAP, 5, 3, i + 1)};
        scales[i] = add_reshape(s, add_concat(s, AXIS_C, 2, parts), SHAPE(2, 13, i ? 9 : 36));
    }
    int all = add_concat(s, 2, 2, scales);
    const node classes = {
        .kind = NODE_SLICE, .inputs = &all, .input_count = 1, .start = {0, 8}, .step = {1, 1, 1}};
    /* Two convolutions, a Reshape of each, and one Concat. */
    assert_int_equal(rewritten(s, add_node(s, classes, SHAPE(2, 5, 45)), 5)[4].axis, 2);
}

static void test_dead_nodes_go(void **state)
{
    sketch *s = *state;
    add_conv_unit(s, MAP, 8, 3, 1);
    rewritten(s, MAP, 0);
}

#define graph_test(test) cmocka_unit_test_setup_teardown(test, start, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(test_gates_become_activations),
        graph_test(test_joined_scalars_stay_scalars),
        graph_test(test_hard_swish_in_parts_joins_a_convolution),
        graph_test(test_gelu_joins_a_linear),
        graph_test(test_another_constant_is_no_gelu),
        graph_test(test_gelu_of_an_fp16_export_is_one_node),
        graph_test(test_a_layer_norm_in_parts_is_one_node),
        graph_test(test_weighted_sums_of_a_softmax_are_one_node),
        graph_test(test_a_sum_along_another_axis_is_no_soft_argmax),
        graph_test(test_only_pads_of_zeros_fold),
        graph_test(test_affine_chains_fold),
        graph_test(test_a_value_that_is_also_an_output_stays),
        graph_test(test_a_bottleneck_is_four_convolutions),
        graph_test(test_a_broadcast_is_no_residual),
        graph_test(test_flatten_and_linear_become_a_convolution),
        graph_test(test_an_inception_modules_1x1s_merge),
        graph_test(test_a_dense_blocks_concats_nest),
        graph_test(test_a_blocks_branches_are_one_convolution),
        graph_test(test_a_plain_residual_stays_one),
        graph_test(test_a_pictures_patches_become_pixels),
        graph_test(test_odd_parts_get_spare_channels),
        graph_test(test_an_output_gets_no_spare_channels),
        graph_test(test_a_head_that_parts_what_it_joined_does_neither),
        graph_test(test_dead_nodes_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
