#include "tests/bench/predictions.h"

#include "runtime/planner/choose/level_time.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

predictions predictions_create(const timings *t)
{
    return (predictions){allocate_or_exit(t->choice_count, sizeof(kernel_cost)),
                         allocate_or_exit(prediction_count(t), sizeof(double))};
}

void predictions_destroy(const predictions *p)
{
    free(p->us);
    free(p->costs);
}

int kernel_row(const kernel_def *kernel)
{
    int row = 0;
    while (kernel_at(BACKEND_CUDA, (size_t)row) != kernel) row++;
    return row;
}

/* Costs the choices from first on that share its problem and its kernel. Returns the index after them. */
static int cost_choices(const timings *t, int first, bool wanted, kernel_cost *costs)
{
    static kernel_config configs[MAX_CONFIGS];
    const timed_choice *choices = t->choices, *own = &choices[first];
    const int count = own->kernel && wanted
                          ? kernel_configure(own->kernel, &t->problems[own->problem], &t->device, configs)
                          : 0;
    int end = first;
    for (;
         end < t->choice_count && choices[end].problem == own->problem && choices[end].kernel == own->kernel;
         end++)
        for (int i = 0; i < count; i++)
            if (count == 1 || strcmp(configs[i].label, choices[end].label) == 0) costs[end] = configs[i].cost;
    return end;
}

typedef struct predictor {
    const timings *timings;
    const predictions *out;
    const kernel_cost *earlier; /* What depends only on costs that equal these is left as it is. Or NULL. */
} predictor;

static bool has_changed(const predictor *p, const kernel_cost *cost)
{
    const kernel_cost *earlier = p->earlier ? p->earlier + (cost - p->out->costs) : NULL;
    return !earlier || cost->time_us != earlier->time_us || cost->early_bytes != earlier->early_bytes;
}

static bool any_has_changed(const predictor *p, const level_costs *level)
{
    for (int i = 0; i < level->count; i++)
        if (has_changed(p, level->of[i])) return true;
    return false;
}

/* Empty past the case's end, or if one has no cost. */
static level_costs planned_costs(const predictor *p, const timed_case *c, int index)
{
    const timings *t = p->timings;
    level_costs costs = {0};
    for (; index < c->first_level + c->levels && costs.count < t->levels[index].steps; costs.count++) {
        const timed_step *s = &t->steps[t->levels[index].first_step + costs.count];
        costs.of[costs.count] = &p->out->costs[t->swaps[s->first_swap].choice];
        if (costs.of[costs.count]->time_us == 0) return (level_costs){0};
    }
    return costs;
}

static void predict_level(const predictor *p, const neighbourhood *n, int index)
{
    const timings *t = p->timings;
    const bool all =
        any_has_changed(p, &n->before) || any_has_changed(p, &n->own) || any_has_changed(p, &n->after);
    const double planned_us = neighbourhood_us(n);
    p->out->us[t->swap_count + index] = level_us(n->device, &n->before, &n->own);
    for (int i = 0; i < n->own.count; i++) {
        const timed_step *s = &t->steps[t->levels[index].first_step + i];
        neighbourhood swapped = *n;
        for (int at = s->first_swap; at < s->first_swap + s->swaps; at++) {
            const kernel_cost *cost = swapped.own.of[i] = &p->out->costs[t->swaps[at].choice];
            if (cost->time_us != 0 && (all || has_changed(p, cost)))
                p->out->us[at] = neighbourhood_us(&swapped) - planned_us;
        }
    }
}

static void predict_plans(const predictor *p)
{
    const timings *t = p->timings;
    for (const timed_case *c = t->cases; c != t->cases + t->case_count; c++) {
        neighbourhood n = {.device = &t->device, .after = planned_costs(p, c, c->first_level)};
        for (int i = c->first_level; i < c->first_level + c->levels; i++) {
            n = (neighbourhood){n.device, n.own, n.after, planned_costs(p, c, i + 1)};
            if (n.own.count) predict_level(p, &n, i);
        }
    }
}

void predict(const timings *t, const predictions *out)
{
    memset(out->costs, 0, (size_t)t->choice_count * sizeof *out->costs);
    for (int i = 0; i < prediction_count(t); i++) out->us[i] = NAN;
    for (int i = 0; i < t->choice_count;) i = cost_choices(t, i, true, out->costs);
    predict_plans(&(predictor){t, out, NULL});
}

void find_changed_kernels(const timings *t, const predictions *before, const predictions *scratch,
                          bool rows[MOST_KERNELS])
{
    memset(rows, 0, MOST_KERNELS * sizeof *rows);
    for (int i = 0, next; i < t->choice_count; i = next) {
        const int row = kernel_row(t->choices[i].kernel);
        scratch->costs[i] = before->costs[i];
        next = cost_choices(t, i, !rows[row], scratch->costs);
        rows[row] |= scratch->costs[i].time_us != before->costs[i].time_us;
    }
}

void predict_again(const timings *t, const predictions *before, const bool rows[MOST_KERNELS],
                   const predictions *out)
{
    memcpy(out->costs, before->costs, (size_t)t->choice_count * sizeof *out->costs);
    memcpy(out->us, before->us, (size_t)prediction_count(t) * sizeof *out->us);
    for (int i = 0; i < t->choice_count;)
        i = cost_choices(t, i, rows[kernel_row(t->choices[i].kernel)], out->costs);
    predict_plans(&(predictor){t, out, memchr(rows, true, MOST_KERNELS) ? before->costs : NULL});
}
