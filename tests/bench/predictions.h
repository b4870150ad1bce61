/* What the resource model predicts for timed plans, under their device's calibration. */
#ifndef CNNRT_TESTS_BENCH_PREDICTIONS_H
#define CNNRT_TESTS_BENCH_PREDICTIONS_H

#include "tests/bench/timings.h"

typedef struct predictions {
    kernel_cost *costs; /* For each choice. Its time is 0 if no kernel offers it any more. */
    /* What each swap adds, and then each level's time. NAN where that needs a choice that has no cost. */
    double *us;
} predictions;

static inline int prediction_count(const timings *t)
{
    return t->swap_count + t->level_count;
}

predictions predictions_create(const timings *t);
void predictions_destroy(const predictions *p);

void predict(const timings *t, const predictions *out);

enum { MOST_KERNELS = 128 };

/* The kernel's index in the table, or the table's length for NULL. */
int kernel_row(const kernel_def *kernel);

/* After a change to the calibration: which rows' costs are no longer those of before. */
void find_changed_kernels(const timings *t, const predictions *before, const predictions *scratch,
                          bool rows[MOST_KERNELS]);

/* As predict, but quick, for a small change that only those rows' kernels read, or else only the levels. */
void predict_again(const timings *t, const predictions *before, const bool rows[MOST_KERNELS],
                   const predictions *out);

#endif
