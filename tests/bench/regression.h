/* Ridge regression, judged on folds of the rows that it was not fitted to. */
#ifndef CNNRT_TESTS_BENCH_REGRESSION_H
#define CNNRT_TESTS_BENCH_REGRESSION_H

#include <stdbool.h>

enum { NO_UNKNOWN = -1 };

/* The sum of (error + slopes . x)^2 over each fold's rows, as a quadratic form in (x, 1). */
typedef struct regression {
    int unknowns, folds;
    double *forms;
} regression;

regression regression_create(int unknowns, int folds);
void regression_destroy(regression *r);

/* row has the slopes, and then the error. */
void regression_add(regression *r, int fold, const double *row, double weight);

/* Whether any row has a slope for it. */
bool regression_involves(const regression *r, int unknown);

typedef struct penalty {
    double ridge; /* Times the sum of the squares of x. */
    int pinned;   /* An unknown that is held at pinned_value, or NO_UNKNOWN. */
    double pinned_value;
} penalty;

/* The best x for all folds but left_out, which may be none of them. */
void regression_solve(const regression *r, penalty p, int left_out, double *x);

/* Each fold's sum of squares under the x that the other folds give, added up. */
double regression_held_out_loss(const regression *r, penalty p);

#endif
