/* What tensors and problems say about themselves. */
#include "kernels/kernel.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static tensor pixels(int64_t n, int64_t c, int64_t h, int64_t w, int64_t pitch)
{
    return tensor_pixels(ELEM_F16, (int64_t[]){n, c, h, w}, pitch);
}

static int64_t pitch_of(tensor t)
{
    return tensor_pixel_pitch(&t);
}

static void density_ignores_axes_of_size_one(void **state)
{
    (void)state;
    tensor t = tensor_dense(ELEM_F16, 3, (int64_t[]){2, 1, 5});
    assert_int_equal(tensor_bytes(&t), 20);
    t.strides[1] = 99;
    assert_true(tensor_is_dense(&t));
    t.strides[0] = 6;
    assert_false(tensor_is_dense(&t));
    t = pixels(2, 8, 1, 1, 8);
    assert_true(tensor_is_dense(&t));
    t = pixels(2, 8, 2, 1, 8);
    assert_false(tensor_is_dense(&t));
}

static void the_pitch_comes_from_any_axis_that_has_neighbours(void **state)
{
    (void)state;
    assert_int_equal(pitch_of(pixels(2, 5, 3, 4, 7)), 7);
    assert_int_equal(pitch_of(pixels(1, 5, 3, 1, 7)), 7);
    assert_int_equal(pitch_of(pixels(2, 5, 1, 1, 7)), 7);
    assert_int_equal(pitch_of(pixels(1, 5, 1, 1, 7)), 8);
    assert_int_equal(pitch_of(tensor_dense(ELEM_F32, 4, (int64_t[]){2, 1, 3, 4})), 1);
}

static void other_layouts_have_no_pitch(void **state)
{
    (void)state;
    assert_int_equal(pitch_of(tensor_dense(ELEM_F32, 4, (int64_t[]){2, 5, 3, 4})), 0);
    assert_int_equal(pitch_of(tensor_dense(ELEM_F32, 2, (int64_t[]){2, 5})), 0);
    assert_int_equal(pitch_of(pixels(2, 5, 3, 4, 0)), 0);
    assert_int_equal(pitch_of(pixels(2, 5, 3, 4, -8)), 0);
    tensor cropped = pixels(2, 5, 3, 4, 8);
    cropped.dims[AXIS_W] = 3;
    assert_int_equal(pitch_of(cropped), 0);
}

static void aligned_pixels_need_both_address_and_pitch(void **state)
{
    (void)state;
    tensor t = pixels(2, 5, 3, 4, 12);
    assert_false(tensor_has_aligned_pixels(&t));
    t.type = ELEM_F32;
    assert_true(tensor_has_aligned_pixels(&t));
    t.alignment_bytes = 8;
    assert_false(tensor_has_aligned_pixels(&t));
}

/* From {2, 8, 6, 6} to 16 channels, with no padding. */
static problem conv_problem(int size, int stride)
{
    const int side = (6 - size) / stride + 1;
    problem p = {.op = OP_CONV, .precision = PRECISION_FP16, .output = pixels(2, 16, side, side, 16)};
    p.params.conv = (conv_params){
        .window = {.size = {size, size}, .stride = {stride, stride}, .dilation = {1, 1}}, .groups = 1};
    p.inputs[CONV_INPUT] = pixels(2, 8, 6, 6, 8);
    p.inputs[CONV_FILTER] = tensor_dense(ELEM_F32, 4, (int64_t[]){16, 8, size, size});
    p.inputs[CONV_BIAS] = tensor_dense(ELEM_F32, 1, (int64_t[]){16});
    return p;
}

static bool is_product(problem p)
{
    return conv_is_product(&p);
}

static void products_are_pointwise_or_cover_a_gapless_input(void **state)
{
    (void)state;
    assert_true(is_product(conv_problem(1, 1)));
    assert_true(is_product(conv_problem(6, 1)));
    assert_false(is_product(conv_problem(1, 2)));
    assert_false(is_product(conv_problem(3, 1)));
    problem gapped = conv_problem(6, 1), grouped = conv_problem(1, 1), padded = conv_problem(1, 1);
    gapped.inputs[CONV_INPUT] = pixels(2, 8, 6, 6, 16);
    grouped.params.conv.groups = 2;
    padded.params.conv.window.pad_end[1] = 1;
    assert_false(is_product(gapped) || is_product(grouped) || is_product(padded));
}

static void work_is_counted_before_a_fused_pool(void **state)
{
    (void)state;
    problem p = conv_problem(3, 1);
    const double flops = 2.0 * (2 * 4 * 4) * 16 * (8 * 3 * 3);
    assert_true(problem_flops(&p) == flops);
    assert_true(problem_bytes(&p) == 2 * (2 * 8 * 6 * 6 + 16 * 8 * 3 * 3 + 2 * 16 * 4 * 4) + 4 * 16);
    p.params.conv.fusions = FUSE_MAX_POOL;
    p.output = pixels(2, 16, 2, 2, 16);
    assert_int_equal(conv_sizes_of(&p).q, 4);
    assert_true(problem_flops(&p) == flops);
}

static void a_broadcast_input_is_read_once(void **state)
{
    (void)state;
    problem p = {.op = OP_ELEMENTWISE, .output = tensor_dense(ELEM_F32, 2, (int64_t[]){10, 3})};
    p.inputs[0] = p.output;
    p.inputs[0].strides[0] = 0;
    assert_true(problem_bytes(&p) == 4 * (30 + 3));
}

static void a_filter_row_is_scaled_and_has_channels_last(void **state)
{
    (void)state;
    problem p = {.op = OP_CONV};
    p.inputs[CONV_FILTER] = tensor_dense(ELEM_F32, 4, (int64_t[]){2, 2, 1, 3});
    p.inputs[CONV_SCALE] = tensor_dense(ELEM_F32, 1, (int64_t[]){2});
    const float filter[] = {0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6}, scale[] = {7, 10};
    const float *constants[MAX_OPERANDS] = {[CONV_FILTER] = filter, [CONV_SCALE] = scale};
    const float expected[] = {10, 40, 20, 50, 30, 60};
    float row[COUNT_OF(expected)];
    conv_filter_row(&p, constants, 1, row);
    assert_memory_equal(row, expected, sizeof row);
}

static int accept_anything(const problem *p, const device_desc *device, kernel_config *configs)
{
    (void)p, (void)device, (void)configs;
    return 1;
}

static void a_kernel_is_offered_only_its_operation_and_fusions(void **state)
{
    (void)state;
    const kernel_def kernel = {
        .op = OP_CONV, .types = FLOAT_CONV_KERNEL, .fusions = FUSE_MAX_POOL, .configure = accept_anything};
    kernel_config configs[MAX_CONFIGS];
    problem p = {.op = OP_CONV, .params.conv.fusions = FUSE_MAX_POOL};
    assert_int_equal(kernel_configure(&kernel, &p, NULL, configs), 1);
    p.params.conv.fusions |= FUSE_RAMP;
    assert_int_equal(kernel_configure(&kernel, &p, NULL, configs), 0);
    assert_int_equal(kernel_configure(&kernel, &(problem){.op = OP_POOL}, NULL, configs), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(density_ignores_axes_of_size_one),
        cmocka_unit_test(the_pitch_comes_from_any_axis_that_has_neighbours),
        cmocka_unit_test(other_layouts_have_no_pitch),
        cmocka_unit_test(aligned_pixels_need_both_address_and_pitch),
        cmocka_unit_test(products_are_pointwise_or_cover_a_gapless_input),
        cmocka_unit_test(work_is_counted_before_a_fused_pool),
        cmocka_unit_test(a_broadcast_input_is_read_once),
        cmocka_unit_test(a_filter_row_is_scaled_and_has_channels_last),
        cmocka_unit_test(a_kernel_is_offered_only_its_operation_and_fusions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
