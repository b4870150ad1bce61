/* Fits the resource model to measured times. It needs no GPU.
 *
 *     fit_costs < timings.txt > sm90.inc    the table, and on stderr how well it does
 *     fit_costs NAME... < timings.txt       the same, but moves only the constants whose names start so
 *     fit_costs --check < timings.txt       fails if the build's own table no longer describes the timings
 *
 * Each round is a Levenberg-Marquardt step in the constants' logarithms. A ridge holds them near the build's
 * table, as strongly as suits networks that are left out of the first step. Those ask for no move from a
 * table that was fitted to the same timings. */
#include "tests/bench/loss.h"
#include "tests/bench/predictions.h"
#include "tests/bench/regression.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CONSTANT(name, value) {#name, offsetof(calibration, name)},
static const struct {
    const char *name;
    size_t offset;
} CONSTANTS[] = {
#include "kernels/calibration/sm90.inc"
};
enum { UNKNOWNS = COUNT_OF(CONSTANTS), FOLDS = 6 };
_Static_assert(UNKNOWNS * sizeof(double) == sizeof(calibration), "sm90.inc must list every constant");

static const double NUDGE = 0.02, LONGEST_MOVE = 0.4; /* Of a logarithm. */
static const double RIDGES[] = {0.01, 0.03, 0.1, 0.3, 1, 10, 100}, DAMPINGS[] = {0, 0.03, 0.3, 3};
static const double LEAST_GAIN = 0.005; /* Of a round that may move every constant. */
/* As shares of a level's time. The higher temperature keeps the choices that are far behind in their place.
 */
static const double TEMPERATURES[] = {0.03, 0.15}, LEVEL_SCALE = 0.1;
/* The planner mostly ranks choices. Whole times decide only whether steps are fused or chained. */
static const double LEVEL_WEIGHT = 0.2;
static const double NOTABLE_BIAS = 0.1, LEAST_LEVELS = 8;

typedef struct fit {
    timings data;
    calibration start, table;
    double ridge; /* 0 until the first round has chosen it. */
    predictions predicted;
    loss_term *terms; /* For each prediction. */
    char **prefixes;  /* Of the constants that may move, up to a NULL. None stands for all. */
} fit;

/* In percent of a case's time, on average. */
typedef struct verdict {
    double loss;
    double known;  /* The levels whose choices are still offered. */
    double error;  /* Of the levels' times. */
    double regret; /* What the predicted best choices lose against the quickest, noise included. */
} verdict;

static double *constant(calibration *table, int index)
{
    return (double *)((char *)table + CONSTANTS[index].offset);
}

static double percent_per_us(const fit *f, const timed_case *c)
{
    return 100 / c->us / f->data.case_count;
}

static void judge_step(const fit *f, const timed_step *s, double level_us, double weight, verdict *v)
{
    double predicted[MOST_SWAPS + 1], measured[MOST_SWAPS + 1], quickest = 0;
    int count = 0, picked = 0;
    for (int at = s->first_swap; at < s->first_swap + s->swaps; at++) {
        if (isnan(f->predicted.us[at])) continue;
        predicted[count] = f->predicted.us[at], measured[count] = f->data.swaps[at].added_us;
        if (predicted[count] < predicted[picked]) picked = count;
        quickest = fmin(quickest, measured[count++]);
    }
    if (count == 0) return;
    loss_term terms[MOST_SWAPS + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(TEMPERATURES); i++)
        v->loss += weight * ranking_loss(predicted, measured, count, TEMPERATURES[i] * level_us, terms);
    v->regret += weight * (measured[picked] - quickest);
    for (int at = s->first_swap, i = 0; i < count; at++)
        if (!isnan(f->predicted.us[at])) f->terms[at] = terms[i++];
}

static verdict judge(const fit *f)
{
    const timings *t = &f->data;
    predict(t, &f->predicted);
    memset(f->terms, 0, (size_t)prediction_count(t) * sizeof *f->terms);
    verdict v = {0};
    for (const timed_case *c = t->cases; c != t->cases + t->case_count; c++) {
        const double weight = percent_per_us(f, c);
        for (int i = c->first_level; i < c->first_level + c->levels; i++) {
            const timed_level *level = &t->levels[i];
            const double error = f->predicted.us[t->swap_count + i] - level->us, scale_us = level->us + 1;
            if (isnan(error)) continue;
            v.known += weight * level->us;
            v.error += weight * fabs(error);
            v.loss += weight * LEVEL_WEIGHT *
                      absolute_loss(error, LEVEL_SCALE * scale_us, &f->terms[t->swap_count + i]);
            for (int j = 0; j < level->steps; j++)
                judge_step(f, &t->steps[level->first_step + j], scale_us, weight, &v);
        }
    }
    return v;
}

static bool share_a_group(int a, int b)
{
    return strncmp(CONSTANTS[a].name, CONSTANTS[b].name, strcspn(CONSTANTS[a].name, ".") + 1) == 0;
}

static bool may_move(const fit *f, int index)
{
    for (char **prefix = f->prefixes; *prefix; prefix++)
        if (strncmp(CONSTANTS[index].name, *prefix, strlen(*prefix)) == 0) return true;
    return !*f->prefixes;
}

typedef float slopes[UNKNOWNS]; /* Of one prediction, against the constants' logarithms. */

static slopes *find_slopes(fit *f)
{
    const timings *t = &f->data;
    slopes *all = allocate_or_exit(prediction_count(t), sizeof *all);
    const predictions nudged = predictions_create(t);
    const calibration kept = f->table;
    bool readers[MOST_KERNELS]; /* Of a constant's group. The other kernels need not be asked. */
    for (int j = 0, probed = -1; j < UNKNOWNS; j++) {
        if (!may_move(f, j)) continue;
        if (probed < 0 || !share_a_group(probed, j)) {
            for (int i = 0; i < UNKNOWNS; i++) *constant(&f->table, i) *= share_a_group(i, j) ? 1 + NUDGE : 1;
            find_changed_kernels(t, &f->predicted, &nudged, readers);
            f->table = kept, probed = j;
        }
        *constant(&f->table, j) *= exp(NUDGE);
        predict_again(t, &f->predicted, readers, &nudged);
        f->table = kept;
        for (int i = 0; i < prediction_count(t); i++)
            if (fabs(nudged.us[i] - f->predicted.us[i]) > 0)
                all[i][j] = (float)((nudged.us[i] - f->predicted.us[i]) / NUDGE);
    }
    predictions_destroy(&nudged);
    return all;
}

/* A term's parabola is a row of the regression. Rows that are ranked are taken against their mean. */
static void add_rows(regression *r, int fold, slopes *rows, const loss_term *terms, int count, bool ranked,
                     double weight)
{
    double mean[UNKNOWNS] = {0}, row[UNKNOWNS + 1], total = 0;
    for (int i = 0; i < count; i++) total += terms[i].curvature;
    for (int i = 0; i < count && ranked && total > 0; i++)
        for (int j = 0; j < UNKNOWNS; j++) mean[j] += terms[i].curvature / total * rows[i][j];
    for (int i = 0; i < count; i++) {
        if (terms[i].curvature <= 1e-6 * total) continue;
        for (int j = 0; j < UNKNOWNS; j++) row[j] = rows[i][j] - mean[j];
        row[UNKNOWNS] = terms[i].slope / terms[i].curvature;
        regression_add(r, fold, row, weight * terms[i].curvature / 2);
    }
}

static regression linearise(fit *f)
{
    const timings *t = &f->data;
    slopes *all = find_slopes(f);
    regression r = regression_create(UNKNOWNS, FOLDS);
    for (const timed_case *c = t->cases; c != t->cases + t->case_count; c++) {
        const double weight = percent_per_us(f, c);
        for (int i = c->first_level, fold = c->network % FOLDS; i < c->first_level + c->levels; i++) {
            add_rows(&r, fold, all + t->swap_count + i, f->terms + t->swap_count + i, 1, false,
                     weight * LEVEL_WEIGHT);
            const timed_step *steps = t->steps + t->levels[i].first_step;
            for (const timed_step *s = steps; s != steps + t->levels[i].steps; s++)
                add_rows(&r, fold, all + s->first_swap, f->terms + s->first_swap, s->swaps, true, weight);
        }
    }
    free(all);
    return r;
}

static double best_ridge(const regression *r)
{
    double best = 0, least_loss = INFINITY;
    for (size_t i = 0; i < COUNT_OF(RIDGES); i++) {
        const double loss = regression_held_out_loss(r, (penalty){RIDGES[i], NO_UNKNOWN, 0});
        if (loss < least_loss) least_loss = loss, best = RIDGES[i];
    }
    return best;
}

static double distance_moved(fit *f, int index)
{
    return log(*constant(&f->table, index) / *constant(&f->start, index));
}

static double ridge_loss(fit *f)
{
    double sum = 0;
    for (int j = 0; j < UNKNOWNS; j++) sum += f->ridge * pow(distance_moved(f, j), 2);
    return sum;
}

/* To the three digits that the table is written with. */
static void move_constants(const regression *r, double damping, calibration *table)
{
    double moves[UNKNOWNS];
    regression_solve(r, (penalty){damping, NO_UNKNOWN, 0}, FOLDS, moves);
    for (int j = 0; j < UNKNOWNS; j++) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.3g",
                 *constant(table, j) * exp(fmin(fmax(moves[j], -LONGEST_MOVE), LONGEST_MOVE)));
        *constant(table, j) = strtod(digits, NULL);
    }
    table->wgmma.held_stages = fmin(table->wgmma.held_stages, 1.9);
}

/* To first order, a logarithm that moves by -1 takes a term to zero. The others may make up for it. */
static void list_idle_constants(const regression *r, double ridge)
{
    const double loss = regression_held_out_loss(r, (penalty){ridge, NO_UNKNOWN, 0});
    fprintf(stderr, "They do as well without:");
    for (int j = 0; j < UNKNOWNS; j++) {
        if (!regression_involves(r, j)) continue;
        const double change = regression_held_out_loss(r, (penalty){ridge, j, -1}) - loss;
        if (change <= 0) fprintf(stderr, " %s (%.4f)", CONSTANTS[j].name, change);
    }
    fputc('\n', stderr);
}

/* Returns false, with the table as it was, once no step helps. The model is far from linear, so a step that
 * does not is tried shorter. */
static bool improve(fit *f, verdict *v)
{
    regression r = linearise(f);
    if (f->ridge == 0) {
        f->ridge = best_ridge(&r);
        fprintf(stderr, "A ridge of %g suits networks that are left out. ", f->ridge);
        list_idle_constants(&r, f->ridge);
    }
    for (int j = 0; j < UNKNOWNS; j++) {
        double row[UNKNOWNS + 1] = {[UNKNOWNS] = distance_moved(f, j)};
        row[j] = 1;
        regression_add(&r, 0, row, f->ridge);
    }
    const calibration kept = f->table;
    int movable = 0;
    for (int j = 0; j < UNKNOWNS; j++) movable += may_move(f, j);
    const double enough = (1 - LEAST_GAIN * movable / UNKNOWNS) * (v->loss + ridge_loss(f));
    bool helps = false;
    for (size_t i = 0; i < COUNT_OF(DAMPINGS) && !helps; i++) {
        move_constants(&r, DAMPINGS[i], &f->table);
        helps = judge(f).loss + ridge_loss(f) < enough;
        if (!helps) f->table = kept;
    }
    regression_destroy(&r);
    *v = judge(f);
    return helps;
}

/* Names each kernel whose levels take longer or shorter than predicted, with floats or with codes. */
static void list_biased_kernels(const fit *f)
{
    const timings *t = &f->data;
    struct {
        double log_ratios, levels;
    } sums[MOST_KERNELS][2] = {0};
    for (int i = 0; i < t->level_count; i++) {
        const timed_level *level = &t->levels[i];
        const double log_ratio = log(f->predicted.us[t->swap_count + i] / level->us);
        if (level->steps != 1 || !isfinite(log_ratio)) continue;
        const timed_choice *choice = &t->choices[t->swaps[t->steps[level->first_step].first_swap].choice];
        const int row = kernel_row(choice->kernel),
                  has_codes = conv_is_quantised(&t->problems[choice->problem]);
        sums[row][has_codes].log_ratios += log_ratio;
        sums[row][has_codes].levels++;
    }
    fprintf(stderr, "Predicted over measured:");
    for (int i = 0; i < 2 * MOST_KERNELS; i++) {
        const double levels = sums[i / 2][i % 2].levels,
                     bias = sums[i / 2][i % 2].log_ratios / fmax(levels, 1);
        if (levels >= LEAST_LEVELS && fabs(bias) > NOTABLE_BIAS)
            fprintf(stderr, " %s%s %.2f", kernel_at(BACKEND_CUDA, (size_t)i / 2)->name, i % 2 ? " (q8)" : "",
                    exp(bias));
    }
    fputc('\n', stderr);
}

static void write_table(fit *f)
{
    printf("/* Written by tests/bench/refit.sh, from times on an %s. See calibration.h. */\n",
           f->data.device.name);
    for (int j = 0; j < UNKNOWNS; j++)
        printf("%sCONSTANT(%s, %g)\n", j && share_a_group(j - 1, j) ? "" : "\n", CONSTANTS[j].name,
               *constant(&f->table, j));
}

int main(int argc, char **argv)
{
    const bool checks = argc == 2 && strcmp(argv[1], "--check") == 0;
    if (argc > 1 && !checks && argv[1][0] == '-')
        return fprintf(stderr, "usage: fit_costs [--check | NAME...] < timings.txt\n"), 2;
    fit f = {.data = read_timings(stdin), .prefixes = argv + 1};
    f.start = f.table = *calibration_for(f.data.device.architecture);
    f.data.device.calibration = &f.table;
    f.predicted = predictions_create(&f.data);
    f.terms = allocate_or_exit(prediction_count(&f.data), sizeof *f.terms);
    verdict v = judge(&f);
    fprintf(stderr, "%d choices in %d plans of %d networks, %.1f%% known\n", f.data.swap_count,
            f.data.case_count, f.data.network_count, v.known);
    do fprintf(stderr, "  loss %.3f, error %.2f%%, regret %.2f%%\n", v.loss, v.error, v.regret);
    while (!checks && improve(&f, &v));
    list_biased_kernels(&f);
    if (!checks) write_table(&f);
    free(f.terms);
    predictions_destroy(&f.predicted);
    region_release(&f.data.memory);
    if (v.known >= 90 && v.error <= 12 && v.regret <= 8) return EXIT_SUCCESS;
    fprintf(stderr,
            "The model does not describe these timings: time the kernels anew with refit.sh --collect.\n");
    return EXIT_FAILURE;
}
