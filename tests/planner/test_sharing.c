/* The steps of a wave leave each other room, where that shortens the wave. */
#include "runtime/planner/builder.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { WIDE, NARROW, MOST_STEPS = 4 };

/* A problem's first dimension is its time in microseconds on the whole GPU. A quarter of it takes twice that.
 */
static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    (void)device;
    const double wide_us = (double)p->output.dims[0];
    configs[WIDE] = (kernel_config){{WIDE}, .cost = {.time_us = wide_us, .waves = 1}};
    configs[NARROW] = (kernel_config){{NARROW}, .cost = {.time_us = 2 * wide_us, .waves = 0.25}};
    return 2;
}

static const kernel_def two_widths = {.name = "two_widths", .op = OP_POOL, .configure = configure};

static void assert_shared_as(int count, const int *waves, const int *wide_us, const int *expected)
{
    static kernel_config configs[MAX_CONFIGS];
    step steps[MOST_STEPS];
    plan p = {.steps = steps, .step_count = count};
    for (int i = 0; i < count; i++) {
        steps[i] = (step){.problem = {.op = OP_POOL, .output.dims = {wide_us[i]}}, .stage = waves[i]};
        configure(&steps[i].problem, &p.device, configs);
        steps[i].choice = (kernel_choice){.kernel = &two_widths, .config = configs[WIDE]};
    }
    region scratch = {0};
    assert_int_equal(share_waves(&p, &scratch), CNNRT_OK);
    region_release(&scratch);
    for (int i = 0; i < count; i++) assert_int_equal(steps[i].choice.config.choice[0], expected[i]);
}

static void test_steps_in_turn_keep_the_whole_gpu(void **state)
{
    (void)state;
    assert_shared_as(3, (int[]){0, 1, 2}, (int[]){10, 10, 10}, (int[]){WIDE, WIDE, WIDE});
}

static void test_equal_steps_divide_the_gpu(void **state)
{
    (void)state;
    assert_shared_as(4, (int[]){0, 0, 0, 0}, (int[]){10, 10, 10, 10},
                     (int[]){NARROW, NARROW, NARROW, NARROW});
}

static void test_a_long_step_is_not_slowed_for_a_short_one(void **state)
{
    (void)state;
    assert_shared_as(3, (int[]){0, 1, 1}, (int[]){10, 100, 10}, (int[]){WIDE, WIDE, NARROW});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steps_in_turn_keep_the_whole_gpu),
        cmocka_unit_test(test_equal_steps_divide_the_gpu),
        cmocka_unit_test(test_a_long_step_is_not_slowed_for_a_short_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
