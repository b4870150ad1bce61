#include "runtime/planner/choose/level_time.h"

#include <math.h>

double slowest_step_us(const level_costs *level)
{
    double slowest_us = 0;
    for (int i = 0; i < level->count; i++) slowest_us = fmax(slowest_us, level->of[i]->time_us);
    return slowest_us;
}

/* A block slows the others on its SM by more than the room that it takes there. */
double whole_gpu_us(const device_desc *device, const kernel_cost *cost)
{
    const level_constants *fit = &device->calibration->level;
    const int64_t blocks = cost->grid.blocks;
    const double cover = blocks && blocks < device->sm_count ? (double)blocks / device->sm_count : 1;
    return cost->time_us * (fit->cover_weight * cover + (1 - fit->cover_weight) * sqrt(fmin(cost->waves, 1)));
}

/* The part of a step's start that the level before does not hide. */
static double exposed_start_us(const device_desc *device, const kernel_cost *cost, double late_share,
                               double before_us)
{
    const level_constants *fit = &device->calibration->level;
    const double early_us = cost->early_bytes ? cost_roofline_us(device, MATH_FP32, 0, cost->early_bytes) : 0;
    const double hidden = (1 - sqrt(late_share)) * fmin(before_us / fit->lead_us, 1);
    return (1 - hidden) * (fit->start_us + fit->early_factor * fmin(early_us, fit->longest_early_us));
}

/* After a short level, still earlier ones hold room too. Then any blocks that can pile up are likely to. */
static double pile_up_us(const device_desc *device, const kernel_cost *cost, double pile_up, double before_us)
{
    const level_constants *fit = &device->calibration->level;
    const bool can_pile_up = device->has_pdl && cost->grid.blocks &&
                             cost->blocks_per_sm > ceil_div(cost->grid.blocks, device->sm_count);
    return fit->pile_up_us * pile_up +
           can_pile_up * fit->unseen_pile_up_us * fmax(1 - before_us / fit->short_level_us, 0);
}

/* Blocks without room follow the step's own, or else those of the steps that were launched before it. */
static double queueing_us(const level_constants *fit, const kernel_cost *cost, double queued_share,
                          double earlier_us)
{
    if (queued_share == 0) return 0;
    const double behind_own_us =
        queued_share < 1 ? cost->time_us * queued_share / (1 - queued_share) : INFINITY;
    return fit->queue_factor * fmin(fit->queue_us + behind_own_us, earlier_us);
}

double level_us(const device_desc *device, const level_costs *before, const level_costs *level)
{
    const level_constants *fit = &device->calibration->level;
    if (level->count == 0) return 0;
    placement placed[MAX_LEVEL_STEPS];
    place_level(device, before, level, placed);
    const double before_us = slowest_step_us(before);
    double limits_us[MAX_LEVEL_STEPS + 2] = {0}, earlier_us = 0;
    for (int i = 0; i < level->count; i++) {
        const kernel_cost *cost = level->of[i];
        limits_us[2 + i] = cost->time_us + exposed_start_us(device, cost, placed[i].late_share, before_us) +
                           pile_up_us(device, cost, placed[i].pile_up, before_us) +
                           queueing_us(fit, cost, placed[i].queued_share, earlier_us);
        earlier_us = fmax(earlier_us, limits_us[2 + i]);
        limits_us[0] += fit->memory_factor * cost->limit_us[LIMIT_MEMORY];
        limits_us[1] += fit->area_factor * whole_gpu_us(device, cost);
    }
    return level->count == 1 ? earlier_us : cost_soft_maximum(limits_us, 2 + (size_t)level->count, 2);
}

static level_costs costs_of_level(const plan *p, int first)
{
    level_costs costs = {0};
    if (first == p->step_count) return costs;
    for (int i = first, end = level_end(p, first); i < end; i++)
        costs.of[costs.count++] = &p->steps[i].choice.config.cost;
    return costs;
}

void neighbourhood_enter(neighbourhood *n, const plan *p, int first)
{
    n->before = n->own;
    n->own = costs_of_level(p, first);
    n->after = costs_of_level(p, first + n->own.count);
}

double neighbourhood_us(const neighbourhood *n)
{
    return level_us(n->device, &n->before, &n->own) + level_us(n->device, &n->own, &n->after);
}
