/* Softmax and soft argmax, shifted by the maximum so that no exponential overflows. */
#include "kernels/cpu/launch.h"
#include "kernels/cpu/row.h"
#include "kernels/cpu/walk.h"

#include <math.h>

static void softmax_line(const problem *p, const launch_args *args, const walk *inner, const walk_row *origin)
{
    const float largest = line_max(p, args, inner, origin);
    const float refused = softmax_refused_input(p);
    double sum = 0, weighted_sum = 0;
    float x[ROW_ELEMS], table[ROW_ELEMS];
    walk_row row;
    for (int64_t at = 0; at < inner->elems; at += row.count) {
        row = walk_row_at(inner, origin, at, inner->elems);
        walk_load(p, args, &row, 0, x);
        for (int i = 0; i < row.count; i++) sum += x[i] = x[i] == refused ? NAN : expf(x[i] - largest);
        if (p->op != OP_SOFT_ARGMAX) continue;
        walk_load(p, args, &row, 1, table);
        for (int i = 0; i < row.count; i++) weighted_sum += (double)x[i] * table[i];
    }
    if (p->op == OP_SOFT_ARGMAX) {
        walk_store(p, args, origin, &(float){(float)(weighted_sum / sum)});
        return;
    }
    for (int64_t at = 0; at < inner->elems; at += row.count) {
        row = walk_row_at(inner, origin, at, inner->elems);
        walk_load(p, args, &row, 0, x);
        for (int i = 0; i < row.count; i++) x[i] = expf(x[i] - largest) / (float)sum;
        walk_store(p, args, &row, x);
    }
}

static void run(const cpu_task *task)
{
    const line_walks *walks = task->shared;
    for (int64_t line = task->first; line < task->end; line++) {
        const walk_row origin = walk_row_at(&walks->outer, NULL, line, line + 1);
        softmax_line(task->p, task->args, &walks->inner, &origin);
    }
}

static const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const line_walks walks = walk_lines(p);
    return cpu_launch(p, config, args, &walks, walks.outer.elems, walks.inner.elems, run);
}

const kernel_def cpu_softmax = {
    .name = "softmax_cpu",
    .op = OP_SOFTMAX,
    .types = FLOAT_KERNEL,
    .configure = cpu_configure,
    .launch = launch,
};

const kernel_def cpu_soft_argmax = {
    .name = "soft_argmax_cpu",
    .op = OP_SOFT_ARGMAX,
    .types = FLOAT_KERNEL,
    .configure = cpu_configure,
    .launch = launch,
};
