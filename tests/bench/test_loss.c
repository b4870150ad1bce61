#include "tests/bench/loss.h"
#include "tests/support/near.h"
#include "tests/support/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { CHOICES = 4 };
static const double MEASURED_US[CHOICES] = {0, 0.3, -0.2, 9}, TEMPERATURE_US = 0.2, NUDGE_US = 1e-6;

static double loss_of(const double *predicted_us)
{
    return ranking_loss(predicted_us, MEASURED_US, CHOICES, TEMPERATURE_US, (loss_term[CHOICES]){0});
}

static void only_errors_that_change_the_pick_count(void **state)
{
    (void)state;
    assert_near(loss_of((double[]){5, 5.3, 4.8, 14}), 0, 1e-9);
    assert_near(loss_of((double[]){0, 0.3, -0.2, 5}), 0, 1e-9);
    assert_true(loss_of((double[]){0, -0.3, -0.2, 9}) > 0.1);
    assert_true(loss_of((double[]){0, 0.3, -0.2, -0.3}) > 2);
}

static void slopes_are_those_of_the_losses(void **state)
{
    (void)state;
    random_stream random = {1};
    for (int trial = 0; trial < 20; trial++) {
        double us[CHOICES];
        for (int i = 0; i < CHOICES; i++) us[i] = random_float(&random, -1, 1);
        loss_term terms[CHOICES] = {0}, term = {0}, unused = {0};
        const double ranking = ranking_loss(us, MEASURED_US, CHOICES, TEMPERATURE_US, terms),
                     absolute = absolute_loss(us[0], 0.5, &term);
        assert_near((absolute_loss(us[0] + NUDGE_US, 0.5, &unused) - absolute) / NUDGE_US, term.slope, 1e-4);
        us[trial % CHOICES] += NUDGE_US;
        assert_near((loss_of(us) - ranking) / NUDGE_US, terms[trial % CHOICES].slope, 1e-3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_errors_that_change_the_pick_count),
        cmocka_unit_test(slopes_are_those_of_the_losses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
