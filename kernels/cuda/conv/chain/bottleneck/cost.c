/* The time of a bottleneck chain. A worker does one thing at a time, and the others fill its waits. */
#include "kernels/cuda/conv/chain/bottleneck/layout.h"

#include <math.h>

/* Of one worker's tile. */
typedef struct tile_work {
    double steps, slices, finishes, value_instructions, weight_bytes, map_bytes, panel_waits;
} tile_work;

static tile_work work_of_tile(const problem *p, const device_desc *device, const bottleneck_tiling *t,
                              const bottleneck_layout *l)
{
    const bottleneck_constants *fit = &device->calibration->bottleneck;
    const double epilogue_factor = conv_is_quantised(p) ? fit->requantise_factor : fit->activation_factor;
    tile_work w = {0};
    for (int role = 0; role < ROLE_COUNT; role++) {
        const link_layout *own = &l->links[role];
        if (own->back == NO_LINK) continue;
        const problem *link = problem_back(p, own->back);
        const double filled = own->is_short ? 0.5 : 1;
        const double groups = own->groups;
        const double panels = groups / l->panel_groups, loads_residual = problem_loads(link, CONV_RESIDUAL);
        const double steps = groups * own->steps;
        w.steps += steps;
        w.slices += steps * STEP_SLICES * filled;
        w.weight_bytes += steps * GROUP_WEIGHT_BYTES;
        if (own->loads)
            w.map_bytes +=
                own->blocks * filled * (role == SPATIAL_LINK ? l->patch_load_bytes : l->panel_bytes);
        if (role == SIDE_LINK && !conv_is_quantised(p)) continue;
        w.finishes += groups;
        w.value_instructions +=
            groups * t->pixels / 2 * (fit->value + epilogue_factor * epilogue_instructions(device, link));
        if (role < WIDE_LINK) continue;
        w.map_bytes += panels * l->panel_bytes * (loads_residual + !link->link.stays_on_chip);
        w.panel_waits += panels * (fit->panel_latency * !link->link.stays_on_chip +
                                   fit->residual_latency * loads_residual);
    }
    return w;
}

kernel_cost bottleneck_cost(const problem *p, const device_desc *device, const bottleneck_tiling *t)
{
    const bottleneck_constants *fit = &device->calibration->bottleneck;
    const bottleneck_layout l = bottleneck_layout_of(p, t);
    const tile_work w = work_of_tile(p, device, t, &l);
    const int threads = bottleneck_threads(t), blocks = t->blocks;
    const int resident = cost_blocks_per_sm(device, threads, BOTTLENECK_REGISTERS, l.shared_bytes);
    kernel_cost cost = {.blocks_per_sm = resident,
                        .waves = (double)blocks / (device->sm_count * resident),
                        .grid = {blocks, threads, BOTTLENECK_REGISTERS, l.shared_bytes},
                        .early_bytes = w.weight_bytes};
    cost_spread_blocks(device, &cost);
    const double tiles = (double)l.rounds * t->workers;
    const double refills = fmax((double)l.rounds * l.tile_stages - t->weight_stages, 0);
    const double moved_bytes = tiles * w.map_bytes + l.rounds * w.weight_bytes;
    const double operand_bytes = w.slices * (GROUP_CHANNELS + t->pixels) * ROW_BYTES / STEP_SLICES;
    const double own_time = w.steps * fit->step + l.tile_stages * fit->stage + w.finishes * fit->finish +
                            w.value_instructions * fit->value_wait;
    const double waits[] = {l.rounds * own_time, l.rounds * w.panel_waits / (t->panel_stages - 1),
                            refills * fit->weight_latency / (t->weight_stages - 1)};
    const double uncached_bytes = fmax(problem_bytes(p) - fit->cached_share * (double)device->l2_bytes, 0);

    double *limit = cost.limit_us;
    limit[LIMIT_MATH] = tiles * w.slices * t->pixels / 2;
    limit[LIMIT_SHARED] = (tiles * (operand_bytes + w.map_bytes) + moved_bytes) / fit->shared_rate;
    limit[LIMIT_ISSUE] = tiles * (w.value_instructions + w.finishes * fit->finish_issue);
    limit[LIMIT_L2] =
        moved_bytes * fmax(1 / fit->load_rate, blocks / (device->sm_count * fit->crowded_l2_rate));
    limit[LIMIT_MEMORY] = fit->memory_factor * uncached_bytes * device->clock_ghz / device->memory_gb_per_s;
    limit[LIMIT_LATENCY] = cost_soft_maximum(waits, COUNT_OF(waits), 2);
    cost.time_us = fit->launch + cost_soft_maximum(limit, LIMIT_COUNT, 2);
    return cost_from_clocks(device, cost);
}
