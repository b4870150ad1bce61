#include "tests/bench/regression.h"

#include "tests/support/reference.h"

#include <stdlib.h>

static double *form_of(const regression *r, int fold)
{
    return r->forms + (size_t)fold * (r->unknowns + 1) * (r->unknowns + 1);
}

regression regression_create(int unknowns, int folds)
{
    return (regression){unknowns, folds,
                        allocate_or_exit((int64_t)folds * (unknowns + 1) * (unknowns + 1), sizeof(double))};
}

void regression_destroy(regression *r)
{
    free(r->forms);
}

void regression_add(regression *r, int fold, const double *row, double weight)
{
    const int side = r->unknowns + 1;
    double *form = form_of(r, fold);
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side && row[i] != 0; j++) form[i * side + j] += weight * row[i] * row[j];
}

bool regression_involves(const regression *r, int unknown)
{
    for (int fold = 0; fold < r->folds; fold++)
        if (form_of(r, fold)[unknown * (r->unknowns + 1) + unknown] > 0) return true;
    return false;
}

void regression_solve(const regression *r, penalty p, int left_out, double *x)
{
    const int n = r->unknowns, side = n + 1;
    double *a = allocate_or_exit((int64_t)side * side, sizeof *a);
    for (int fold = 0; fold < r->folds; fold++)
        for (int i = 0; i < side * side && fold != left_out; i++) a[i] += form_of(r, fold)[i];
    for (int i = 0; i < n; i++) a[i * side + i] += p.ridge;
    for (int j = 0; j < side && p.pinned != NO_UNKNOWN; j++)
        a[p.pinned * side + j] = j == n ? -p.pinned_value : j == p.pinned;
    /* The ridge makes the matrix positive definite, so elimination needs no pivoting. */
    for (int pivot = 0; pivot < n; pivot++) {
        for (int i = pivot + 1; i < n; i++) {
            const double factor = a[i * side + pivot] / a[pivot * side + pivot];
            for (int j = pivot; j < side && factor != 0; j++) a[i * side + j] -= factor * a[pivot * side + j];
        }
    }
    for (int i = n - 1; i >= 0; i--) {
        double sum = a[i * side + n];
        for (int j = i + 1; j < n; j++) sum += a[i * side + j] * x[j];
        x[i] = -sum / a[i * side + i];
    }
    free(a);
}

double regression_held_out_loss(const regression *r, penalty p)
{
    const int side = r->unknowns + 1;
    double *x = allocate_or_exit(side, sizeof *x), loss = 0;
    x[r->unknowns] = 1;
    for (int fold = 0; fold < r->folds; fold++) {
        regression_solve(r, p, fold, x);
        for (int i = 0; i < side; i++)
            for (int j = 0; j < side; j++) loss += x[i] * form_of(r, fold)[i * side + j] * x[j];
    }
    free(x);
    return loss;
}
