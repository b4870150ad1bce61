/* Each step's kernel was chosen as if it had the GPU to itself. But it shares that with the rest of its
 * level, and leaves more or less room for the next level to start in. So the steps choose again, one at a
 * time. */
#include "runtime/planner/builder.h"
#include "runtime/planner/choose/level_time.h"

#include <math.h>
#include <string.h>

enum { MOST_SWEEPS = 3 };

/* The share of its time that a plan may lose to spare the memory of other packings, and the share that one
 * level may. The cheapest changes come first. */
static const double PLAN_ALLOWANCE = 0.01, LEVEL_ALLOWANCES[] = {0.02, 0.08, 0.25};

static void adopt(kernel_choice *choice, const kernel_choice *better)
{
    if (better->kernel != choice->kernel) {
        choice->runner_up = choice->kernel;
        choice->runner_up_us = choice->config.cost.time_us;
    }
    choice->kernel = better->kernel;
    choice->config = better->config;
}

/* Returns whether the choice changed. index is the step's in its level. */
static bool choose_again(neighbourhood n, int index, const shortlist *others, kernel_choice *choice)
{
    const int count = n.own.count > 1 ? others->count : others->quick_count;
    if (count == 0) return false;
    const double least_after_us = slowest_step_us(&n.after);
    const kernel_choice *best = NULL;
    double best_us = neighbourhood_us(&n);
    for (const kernel_choice *other = others->choices; other != others->choices + count; other++) {
        if (other->unwanted != choice->unwanted || other->config.cost.time_us + least_after_us >= best_us)
            continue;
        n.own.of[index] = &other->config.cost;
        const double other_us = neighbourhood_us(&n);
        if (other_us >= best_us) continue;
        best = other;
        best_us = other_us;
    }
    if (best) adopt(choice, best);
    return best != NULL;
}

static bool sweep(plan *p, const shortlist *shortlists)
{
    neighbourhood n = {.device = &p->device};
    bool changed = false;
    for (int first = 0; first < p->step_count; first += n.own.count) {
        neighbourhood_enter(&n, p, first);
        for (int i = 0; i < n.own.count; i++)
            changed |= choose_again(n, i, &shortlists[first + i], &p->steps[first + i].choice);
    }
    return changed;
}

void refine_choices(plan *p, const shortlist *shortlists)
{
    for (int i = 0; i < MOST_SWEEPS; i++)
        if (!sweep(p, shortlists)) return;
}

static bool is_same_layer(const step *a, const step *b)
{
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (channel_elems(&a->problem, i) != channel_elems(&b->problem, i)) return false;
    return a->problem.inputs[CONV_FILTER].dims[0] == b->problem.inputs[CONV_FILTER].dims[0] &&
           strcmp(a->name, b->name) == 0;
}

/* The two plans have their steps in much the same order, so the search starts after the last find. */
static const weight_packing *packing_in(const plan *other, const step *s, int *next)
{
    for (int tries = 0; tries < other->step_count; tries++) {
        const step *candidate = &other->steps[*next];
        *next = (*next + 1) % other->step_count;
        if (candidate->choice.kernel->packing && is_same_layer(candidate, s))
            return candidate->choice.kernel->packing;
    }
    return NULL;
}

static void choose_packing(neighbourhood n, int index, const shortlist *others, const weight_packing *held,
                           double limit_us, kernel_choice *choice)
{
    const kernel_choice *best = NULL;
    for (int i = 0; i < others->count; i++) {
        const kernel_choice *other = &others->choices[i];
        if (other->kernel->packing != held || other->unwanted != choice->unwanted) continue;
        n.own.of[index] = &other->config.cost;
        const double other_us = neighbourhood_us(&n);
        if (other_us > limit_us) continue;
        best = other;
        limit_us = other_us;
    }
    if (best) adopt(choice, best);
}

/* Returns the time that is still to spare. */
static double take_packings(const plan *other, plan *p, const shortlist *shortlists, double level_allowance,
                            double spare_us)
{
    neighbourhood n = {.device = &p->device};
    for (int first = 0, next = 0; first < p->step_count; first += n.own.count) {
        neighbourhood_enter(&n, p, first);
        const double before_us = neighbourhood_us(&n);
        const double limit_us = before_us + fmin(spare_us, level_allowance * slowest_step_us(&n.own));
        for (int i = 0; i < n.own.count; i++) {
            step *s = &p->steps[first + i];
            const weight_packing *own = s->choice.kernel->packing,
                                 *held = own ? packing_in(other, s, &next) : NULL;
            if (held && held != own) choose_packing(n, i, &shortlists[first + i], held, limit_us, &s->choice);
        }
        spare_us -= neighbourhood_us(&n) - before_us;
    }
    return spare_us;
}

void prefer_packings_of(const plan *other, plan *p, const shortlist *shortlists)
{
    if (p->device.backend != BACKEND_CUDA) return;
    neighbourhood n = {.device = &p->device};
    double spare_us = 0;
    for (int first = 0; first < p->step_count; first += n.own.count) {
        neighbourhood_enter(&n, p, first);
        spare_us += PLAN_ALLOWANCE * level_us(n.device, &n.before, &n.own);
    }
    for (size_t i = 0; i < COUNT_OF(LEVEL_ALLOWANCES); i++)
        spare_us = take_packings(other, p, shortlists, LEVEL_ALLOWANCES[i], spare_us);
}
