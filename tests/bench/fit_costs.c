/* Fits the resource model to measured times. It needs no GPU.
 *
 *     fit_costs < timings.txt > sm90.inc    the table, and on stderr how well it does
 *     fit_costs NAME... < timings.txt       the same, but moves only the constants whose names start so
 *     fit_costs --check < timings.txt       fails if the build's own table no longer describes the timings
 *
 * Each round is a Gauss-Newton step in the constants' logarithms, from the build's table. A ridge holds them
 * back, as strongly as suits networks that are left out of the fit. The planner only ranks choices, so an
 * error that all runs of a level share counts for little, and so does a run that is far from the best. */
#include "runtime/planner/choose/level_time.h"
#include "tests/bench/regression.h"
#include "tests/bench/timings.h"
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
enum { UNKNOWNS = COUNT_OF(CONSTANTS), ROUNDS = 2, MOST_KERNELS = 128, PROBED_PROBLEMS = 32 };
_Static_assert(UNKNOWNS * sizeof(double) == sizeof(calibration), "sm90.inc must list every constant");

static const double NUDGE = 0.02, LONGEST_MOVE = 0.4; /* Of a logarithm. */
static const double SHARED_ERROR_WEIGHT = 0.3, OUTLIER = 0.1;
static const double HALVING_LAG = 0.1; /* A run this much behind its level's best has half the weight. */
static const double NOTABLE_BIAS = 0.1, LEAST_LEVELS = 8;
static const double RIDGES[] = {1, 3, 10, 30, 100, 1e9};

typedef struct fit {
    timings data;
    calibration table;
    kernel_cost *costs;       /* For each choice. Its time is 0 if no kernel offers it any more. */
    double *errors, *weights; /* For each level. */
    char **prefixes;          /* Of the constants that may move, up to a NULL. None stands for all. */
} fit;

static double *constant(calibration *table, int index)
{
    return (double *)((char *)table + CONSTANTS[index].offset);
}

/* Costs the choices from first on that share its problem and its kernel. Returns the index after them. */
static int cost_choices(const fit *f, int first, bool wanted, kernel_cost *costs)
{
    static kernel_config configs[MAX_CONFIGS];
    const timed_choice *choices = f->data.choices, *own = &choices[first];
    const int count = own->kernel && wanted ? kernel_configure(own->kernel, &f->data.problems[own->problem],
                                                               &f->data.device, configs)
                                            : 0;
    int end = first;
    for (; end < f->data.choice_count && choices[end].problem == own->problem &&
           choices[end].kernel == own->kernel;
         end++)
        for (int i = 0; i < count; i++)
            if (count == 1 || strcmp(configs[i].label, choices[end].label) == 0) costs[end] = configs[i].cost;
    return end;
}

static int row_of(const kernel_def *kernel)
{
    int row = 0;
    while (kernel_at(BACKEND_CUDA, (size_t)row) != kernel) row++;
    return row;
}

/* rows says which kernels to ask, or is NULL for all. */
static void cost_all_choices(const fit *f, const bool *rows, kernel_cost *costs)
{
    for (int i = 0; i < f->data.choice_count;)
        i = cost_choices(f, i, !rows || rows[row_of(f->data.choices[i].kernel)], costs);
}

static bool find_costs(const timed_level *level, const kernel_cost *costs, level_costs *out)
{
    for (out->count = 0; out->count < level->width; out->count++) {
        out->of[out->count] = &costs[level->choices[out->count]];
        if (out->of[out->count]->time_us == 0) return false;
    }
    return true;
}

/* NAN if a kernel is unknown. */
static double predicted_us(const fit *f, const kernel_cost *costs, const timed_case *c, int run, int level)
{
    const timed_level *own = &f->data.levels[c->first_level + run * c->levels + level];
    level_costs before = {0}, steps;
    if (level > 0 && !find_costs(own - 1, costs, &before)) before.count = 0;
    return find_costs(own, costs, &steps) ? level_us(&f->data.device, &before, &steps) : NAN;
}

/* A run matters if it is among its level's fastest, or is predicted to be. */
static void weigh_runs(const fit *f, const timed_case *c, int level)
{
    double least_predicted = INFINITY, fastest = INFINITY;
    for (int run = 0, at = c->first_level + level; run < c->runs; run++, at += c->levels) {
        least_predicted = fmin(least_predicted, predicted_us(f, f->costs, c, run, level));
        fastest = fmin(fastest, f->data.levels[at].us);
    }
    for (int run = 0, at = c->first_level + level; run < c->runs; run++, at += c->levels) {
        const double lag = fmin(predicted_us(f, f->costs, c, run, level) / least_predicted,
                                (f->data.levels[at].us + 1) / (fastest + 1)) -
                           1;
        f->weights[at] = 1 / (1 + pow(lag / HALVING_LAG, 2));
    }
}

/* Relative to the geometric mean of the level's time and an average level's, so that long ones weigh more. */
static void find_errors(const fit *f, const kernel_cost *costs, double *errors)
{
    for (const timed_case *c = f->data.cases; c != f->data.cases + f->data.case_count; c++) {
        const timed_level *levels = f->data.levels + c->first_level;
        const double *weights = f->weights + c->first_level;
        double *own = errors + c->first_level, usual_us = 0;
        for (int i = 0; i < c->levels; i++) usual_us += levels[i].us / c->levels;
        for (int i = 0; i < c->levels; i++) {
            double sum = 0, known = 0;
            for (int run = 0, at = i; run < c->runs; run++, at += c->levels) {
                own[at] =
                    (predicted_us(f, costs, c, run, i) - levels[at].us) / sqrt((levels[i].us + 1) * usual_us);
                if (isfinite(own[at])) sum += weights[at] * own[at], known += weights[at];
            }
            for (int run = 0, at = i; run < c->runs; run++, at += c->levels)
                own[at] = isfinite(own[at]) ? own[at] - (1 - SHARED_ERROR_WEIGHT) * sum / known : 0;
        }
    }
}

static size_t group_length(int index)
{
    return strcspn(CONSTANTS[index].name, ".") + 1;
}

static bool share_a_group(int a, int b)
{
    return strncmp(CONSTANTS[a].name, CONSTANTS[b].name, group_length(a)) == 0;
}

/* Which kernels read a constant's group, going by some problems of each. The rest need not be asked. */
static void find_readers(fit *f, int index, kernel_cost *scratch, bool rows[MOST_KERNELS])
{
    const calibration kept = f->table;
    int probes[MOST_KERNELS] = {0};
    memset(rows, 0, MOST_KERNELS * sizeof *rows);
    for (int i = 0; i < UNKNOWNS; i++) *constant(&f->table, i) *= share_a_group(i, index) ? 1 + NUDGE : 1;
    for (int i = 0, next; i < f->data.choice_count; i = next) {
        const int row = row_of(f->data.choices[i].kernel);
        scratch[i] = f->costs[i];
        next = cost_choices(f, i, !rows[row] && probes[row]++ < PROBED_PROBLEMS, scratch);
        rows[row] |= scratch[i].time_us != f->costs[i].time_us;
    }
    f->table = kept;
}

static bool may_move(const fit *f, int index)
{
    for (char **prefix = f->prefixes; *prefix; prefix++)
        if (strncmp(CONSTANTS[index].name, *prefix, strlen(*prefix)) == 0) return true;
    return !*f->prefixes;
}

/* The errors, as a linear function of the constants' logarithms. Each network is a fold. */
static regression linearise(fit *f)
{
    const size_t levels = (size_t)f->data.level_count,
                 cost_bytes = f->data.choice_count * sizeof(kernel_cost);
    float *slopes = allocate_or_exit((int64_t)levels * UNKNOWNS, sizeof *slopes);
    double *nudged = allocate_or_exit((int64_t)levels, sizeof *nudged), row[UNKNOWNS + 1];
    kernel_cost *costs = allocate_or_exit((int64_t)cost_bytes, 1);
    bool rows[MOST_KERNELS];
    for (int j = 0; j < UNKNOWNS; j++) {
        if (j == 0 || !share_a_group(j - 1, j)) find_readers(f, j, costs, rows);
        if (!may_move(f, j)) continue;
        const double kept = *constant(&f->table, j);
        *constant(&f->table, j) *= exp(NUDGE);
        cost_all_choices(f, rows, memcpy(costs, f->costs, cost_bytes));
        find_errors(f, costs, nudged);
        *constant(&f->table, j) = kept;
        for (size_t i = 0; i < levels; i++)
            slopes[i * UNKNOWNS + j] = (float)((nudged[i] - f->errors[i]) / NUDGE);
    }
    regression r = regression_create(UNKNOWNS, f->data.network_count);
    for (const timed_case *c = f->data.cases; c != f->data.cases + f->data.case_count; c++) {
        for (int i = c->first_level; i < c->first_level + c->runs * c->levels; i++) {
            for (int j = 0; j < UNKNOWNS; j++) row[j] = slopes[(size_t)i * UNKNOWNS + j];
            row[UNKNOWNS] = f->errors[i];
            const double huber = OUTLIER / fmax(fabs(f->errors[i]), OUTLIER);
            regression_add(&r, c->network, row, f->weights[i] * huber);
        }
    }
    free(costs);
    free(nudged);
    free(slopes);
    return r;
}

typedef struct verdict {
    double known_share; /* Of the levels, those whose kernels are still offered. */
    double error;       /* The mean size of the errors. */
    double regret;      /* How much longer than a level's fastest run the one predicted to be so takes. */
} verdict;

static verdict judge(fit *f)
{
    cost_all_choices(f, NULL, f->costs);
    for (const timed_case *c = f->data.cases; c != f->data.cases + f->data.case_count; c++)
        for (int i = 0; i < c->levels; i++) weigh_runs(f, c, i);
    find_errors(f, f->costs, f->errors);
    verdict v = {0};
    for (const timed_case *c = f->data.cases; c != f->data.cases + f->data.case_count; c++) {
        double picked_total = 0, fastest_total = 0;
        for (int i = 0; i < c->levels; i++) {
            double least_predicted = INFINITY, picked = 0, fastest = INFINITY;
            for (int run = 0, at = c->first_level + i; run < c->runs; run++, at += c->levels) {
                const double predicted = predicted_us(f, f->costs, c, run, i), us = f->data.levels[at].us;
                if (!isfinite(predicted)) continue;
                if (predicted < least_predicted) least_predicted = predicted, picked = us;
                fastest = fmin(fastest, us);
                v.known_share += 1.0 / f->data.level_count;
                v.error += fabs(f->errors[at]) / f->data.level_count;
            }
            if (isfinite(fastest)) picked_total += picked, fastest_total += fastest;
        }
        v.regret += (picked_total / fastest_total - 1) / f->data.case_count;
    }
    fprintf(stderr, "%d levels of %d networks, %.1f%% known: error %.2f%%, regret %.2f%%\n",
            f->data.level_count, f->data.network_count, 100 * v.known_share, 100 * v.error, 100 * v.regret);
    return v;
}

/* Whether steps are fused or chained depends on whole times, which the fit and the regret count for little.
 * So this names each kernel whose levels take longer or shorter than predicted, with floats or with codes. */
static void list_biased_kernels(const fit *f)
{
    struct {
        double log_ratios, levels;
    } sums[MOST_KERNELS][2] = {0};
    for (const timed_case *c = f->data.cases; c != f->data.cases + f->data.case_count; c++) {
        for (int i = 0; i < c->levels; i++) { /* Of the planner's own plan. */
            const timed_level *level = &f->data.levels[c->first_level + i];
            const timed_choice *choice = &f->data.choices[level->choices[0]];
            const double log_ratio = log(predicted_us(f, f->costs, c, 0, i) / level->us);
            if (level->width > 1 || !isfinite(log_ratio)) continue;
            const int row = row_of(choice->kernel),
                      has_codes = conv_is_quantised(&f->data.problems[choice->problem]);
            sums[row][has_codes].log_ratios += log_ratio;
            sums[row][has_codes].levels++;
        }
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

static penalty best_penalty(const regression *r)
{
    penalty best = {0};
    double least_loss = INFINITY;
    for (size_t i = 0; i < COUNT_OF(RIDGES); i++) {
        const penalty p = {RIDGES[i], NO_UNKNOWN, 0};
        const double loss = regression_held_out_loss(r, p);
        fprintf(stderr, "  ridge %g: loss %.1f on networks left out\n", p.ridge, loss);
        if (loss < least_loss) least_loss = loss, best = p;
    }
    return best;
}

/* To first order, a logarithm that moves by -1 takes a term to zero. The others may make up for it. */
static void list_idle_constants(const regression *r, penalty p)
{
    const double loss = regression_held_out_loss(r, p);
    fprintf(stderr, "Networks left out do as well without:");
    for (p.pinned = 0, p.pinned_value = -1; p.pinned < UNKNOWNS; p.pinned++) {
        const double change = regression_held_out_loss(r, p) / loss - 1;
        const bool is_timed = fabs(change) > 1e-9;
        if (is_timed && change <= 0) fprintf(stderr, " %s (%.2f%%)", CONSTANTS[p.pinned].name, 100 * change);
    }
    fputc('\n', stderr);
}

static void improve(fit *f, bool lists_idle)
{
    regression r = linearise(f);
    const penalty p = best_penalty(&r);
    double moves[UNKNOWNS];
    regression_solve(&r, p, r.folds, moves);
    for (int j = 0; j < UNKNOWNS; j++)
        *constant(&f->table, j) *= exp(fmin(fmax(moves[j], -LONGEST_MOVE), LONGEST_MOVE));
    f->table.wgmma.held_stages = fmin(f->table.wgmma.held_stages, 1.9);
    if (lists_idle) list_idle_constants(&r, p);
    regression_destroy(&r);
}

static void write_table(fit *f)
{
    printf("/* Written by tests/bench/refit.sh, from times on an %s. See calibration.h. */\n",
           f->data.device.name);
    for (int j = 0; j < UNKNOWNS; j++) {
        char digits[32]; /* Three of them, but written out in full. */
        snprintf(digits, sizeof digits, "%.3g", *constant(&f->table, j));
        printf("%sCONSTANT(%s, %g)\n", j && share_a_group(j - 1, j) ? "" : "\n", CONSTANTS[j].name,
               strtod(digits, NULL));
    }
}

int main(int argc, char **argv)
{
    const bool checks = argc == 2 && strcmp(argv[1], "--check") == 0;
    if (argc > 1 && !checks && argv[1][0] == '-')
        return fprintf(stderr, "usage: fit_costs [--check | NAME...] < timings.txt\n"), 2;
    fit f = {.data = read_timings(stdin), .prefixes = argv + 1};
    f.table = *calibration_for(f.data.device.architecture);
    f.data.device.calibration = &f.table;
    f.costs = allocate_or_exit(f.data.choice_count, sizeof *f.costs);
    f.errors = allocate_or_exit(f.data.level_count, sizeof *f.errors);
    f.weights = allocate_or_exit(f.data.level_count, sizeof *f.weights);
    verdict v = judge(&f);
    for (int round = 1; round <= ROUNDS && !checks; round++) {
        improve(&f, round == ROUNDS);
        v = judge(&f);
    }
    list_biased_kernels(&f);
    if (!checks) write_table(&f);
    free(f.weights);
    free(f.errors);
    free(f.costs);
    region_release(&f.data.memory);
    if (v.known_share >= 0.9 && v.error <= 0.12 && v.regret <= 0.08) return EXIT_SUCCESS;
    fprintf(stderr,
            "The model does not describe these timings: time the kernels anew with refit.sh --collect.\n");
    return EXIT_FAILURE;
}
