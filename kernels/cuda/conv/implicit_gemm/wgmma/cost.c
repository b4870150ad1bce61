/* The time of a wgmma convolution. It has the limits of kernels/cost.h, but a block here is a pipeline that
 * lives as long as the launch, so its start, its rings and its last store are counted one by one. */
#include "kernels/activation.h"
#include "kernels/cuda/conv/implicit_gemm/wgmma/layout.h"

#include <math.h>

enum { WIDE_TILE_PIXELS = 64 };

/* One tile of a block that has its SM to itself. */
typedef struct tile_work {
    double loaded_bytes;
    double math, shared, issue; /* Limits on the main loop. */
    double conversion, loop, activation, writing, store;
} tile_work;

/* A ring that is refilled delivers the stages that are not held in the time that a load takes. */
static double ring_clocks(const wgmma_constants *fit, double latency, double fills, int stages, double tiles)
{
    return latency * (tiles > 1 ? fills : fmax(fills - stages, 0)) / (fmax(stages, 2) - fit->held_stages);
}

static double all_weight_bytes(const problem *p)
{
    return (double)(wgmma_packed_bytes(p) + (wgmma_shortcut(p) ? wgmma_packed_bytes(wgmma_shortcut(p)) : 0));
}

/* Of the maps. The rest is still in L2 from the step before. */
static double bytes_from_memory(const problem *p, const device_desc *device)
{
    const wgmma_constants *fit = &device->calibration->wgmma;
    return fmax(problem_bytes(p) - all_weight_bytes(p) - fit->cached_share * (double)device->l2_bytes, 0);
}

static bool loads_taps(const problem *p, const wgmma_tiling *t)
{
    return !t->patch && p->params.conv.window.size[0] * p->params.conv.window.size[1] > 1;
}

static double writing_clocks(const wgmma_constants *fit, const problem *p, const wgmma_tiling *t)
{
    return fit->epilogue_pixel * t->pixels / t->split *
           (elem_bytes(p->output.type) == 4 ? fit->wide_pixel_factor : 1) *
           (t->groups > 1 ? fit->two_group_pixel_factor : 1);
}

/* crowding is the share of SMs that are busy, which lowers their clock, and uncached that of the bytes which
 * come from memory. */
static tile_work work_of_tile(const device_desc *device, const problem *p, const wgmma_tiling *t,
                              const wgmma_layout *l, double tiles, double crowding, double uncached)
{
    const wgmma_constants *fit = &device->calibration->wgmma;
    const bool full_fp32 = wgmma_precision(p) == PRECISION_FP32;
    const double loads = (double)ceil_div(l->loads, t->split), steps = loads * l->steps_per_load;
    const int64_t pixel_bytes = p->inputs[CONV_INPUT].dims[AXIS_C] * elem_bytes(conv_operand_type(p));
    const double filled = (double)round_up(pixel_bytes, 32) / (double)round_up(pixel_bytes, ROW_BYTES);
    const double products = steps * STEP_SLICES * filled * (full_fp32 ? 3 : 1) * t->groups;
    const double weight_bytes = steps * l->weight_stage_bytes / (l->weights_stay ? tiles : 1);
    const double input_bytes = loads * l->load_bytes;
    const double operand_bytes = products * (GROUP_CHANNELS + t->pixels) * ROW_BYTES / STEP_SLICES;
    const double step = l->refills ? fit->refilling_step : fit->step;

    const double instructions =
        requantisation_is_table(p)
            ? fit->table_value
            : epilogue_instructions(device, p) + (epilogue_is_plain(p) ? 0 : fit->general_value);
    const double activating = fit->activation_factor * instructions * t->groups * t->pixels / 2 / t->split;

    tile_work w = {
        .loaded_bytes = weight_bytes + input_bytes * filled * (loads_taps(p, t) ? fit->tap_load_factor : 1) +
                        (problem_loads(p, CONV_RESIDUAL) ? l->output_stage_bytes : 0),
        .math = products * t->pixels / 2 * (fit->math_factor + fit->crowded_math_factor * crowding),
        .shared = (operand_bytes + weight_bytes + input_bytes) / fit->shared_rate,
        .issue = steps * step * (t->groups > 1 ? fit->two_group_step_factor : 1),
        .conversion = full_fp32 ? loads * fit->conversion + input_bytes / (fit->conversion_rate * t->groups)
                      : conv_pads_with_codes(p) ? loads * fit->padding_fill
                                                : 0,
        .activation = activating,
        .writing = writing_clocks(fit, p, t) + activating,
        .store = l->output_stage_bytes / fit->store_rate,
    };
    const double limits[] = {
        w.math + w.conversion,
        w.shared + w.conversion,
        w.issue + w.conversion,
        w.loaded_bytes / fit->load_rate,
        ring_clocks(fit, fit->pixel_latency + fit->memory_latency * uncached, loads, t->pixel_stages, tiles),
        l->weights_stay ? 0 : ring_clocks(fit, fit->weight_latency, steps, t->weight_stages, tiles),
    };
    w.loop = cost_soft_maximum(limits, COUNT_OF(limits), 3);
    return w;
}

/* From the start of one tile to that of the next: by the warpgroups, or by the ring of outputs. */
static double tile_period(const wgmma_constants *fit, const problem *p, const wgmma_tiling *t,
                          const tile_work *w)
{
    const double pause = w->writing + (t->groups > 1 ? fit->two_group_between_tiles : fit->between_tiles);
    const double residual = problem_loads(p, CONV_RESIDUAL) ? fit->residual_latency : 0;
    /* A single output stage cannot be written until the tile before has left it. */
    const double store_wait = wgmma_precision(p) == PRECISION_TF32 && t->output_stages == 1
                                  ? fit->tf32_store_wait_share * w->store
                                  : 0;
    const double limits[] = {w->loop + store_wait +
                                 fmax(pause, t->pixel_stages == 1 ? fit->single_stage_wait : 0),
                             (pause + w->store + residual) / t->output_stages, w->store};
    return cost_soft_maximum(limits, COUNT_OF(limits), 3);
}

/* What comes before a block's first product and after its last. */
static double end_clocks(const wgmma_constants *fit, const wgmma_tiling *t, const wgmma_layout *l,
                         const tile_work *w)
{
    const double exchange = fit->exchange + l->split_k_bytes / fit->exchange_rate +
                            (l->split_k_over_stages ? fit->exchange_barrier : 0);
    return l->load_bytes / fit->first_load_rate + (t->split > 1 ? exchange : 0) + fit->epilogue + w->writing +
           w->store;
}

/* Weights come from memory in every run, but an early start hides some of them. */
static double memory_clocks(const problem *p, const device_desc *device, double map_bytes)
{
    const wgmma_constants *fit = &device->calibration->wgmma;
    const double late_weights = fmax(all_weight_bytes(p) - fit->early_weight_bytes, 0);
    return (map_bytes + late_weights / fit->streaming_share) * device->clock_ghz / device->memory_gb_per_s;
}

/* The next kernel's blocks start early only on the SMs where this one's leave room. */
static double launch_clocks(const wgmma_constants *fit, const problem *p, const wgmma_tiling *t,
                            const wgmma_layout *l, int resident, double filled_sms)
{
    return fit->launch + (t->patch ? 0 : fit->unpatched_launch) + (resident > 1 ? fit->twin_launch : 0) +
           (t->groups == 1 ? fit->lone_group_launch : 0) +
           (l->last_main_slices < STEP_SLICES ? fit->short_block_launch : 0) +
           (t->pixel_stages <= 2 ? fit->shallow_ring_launch : 0) +
           (wgmma_precision(p) == PRECISION_TF32 && t->pixels < WIDE_TILE_PIXELS ? fit->tf32_narrow_launch
                                                                                 : 0) +
           (resident > 1 ? fit->twin_cluster_launch : fit->cluster_launch * fmin(filled_sms, 1)) *
               (t->split - 1) +
           (conv_is_quantised(p) && resident == 1 ? fit->lone_code_launch : 0) +
           fit->late_start * fmin(filled_sms, 1);
}

kernel_cost wgmma_cost(const problem *p, const device_desc *device, const wgmma_tiling *t)
{
    const wgmma_constants *fit = &device->calibration->wgmma;
    const wgmma_layout l = wgmma_layout_of(p, t);
    const int resident = cost_blocks_per_sm(device, wgmma_threads(t), wgmma_registers(p, t), l.shared_bytes);
    const double all_tiles = (double)l.channel_tiles * l.pixel_tiles, tiles = ceil(all_tiles / t->blocks);
    const double blocks = (double)t->blocks * t->split;
    /* A cluster lies within one group of SMs, and the groups' sizes leave some over. A wave more or less
     * hangs on these shares of an H100's, so they are not fitted. */
    const double sms = device->sm_count * (t->split == 8 ? 0.91 : t->split == 4 ? 0.94 : 1);
    kernel_cost cost = {.blocks_per_sm = resident,
                        .waves = blocks / (sms * resident),
                        .grid = {(int64_t)blocks, wgmma_threads(t), wgmma_registers(p, t), l.shared_bytes},
                        .early_bytes = all_weight_bytes(p)};
    const double waves = ceil(cost.waves);
    const double map_bytes = bytes_from_memory(p, device);
    const tile_work w = work_of_tile(device, p, t, &l, tiles, fmin(blocks, sms) / device->sm_count,
                                     map_bytes / problem_bytes(p));

    /* The limits on one wave, in clocks. A lone block's own are in its main loop already. */
    const double sharers = resident == 1  ? fit->lone_block_factor
                           : blocks > sms ? 2
                                          : 1 + fit->pairing * blocks / sms;
    /* A block whose twin has no last tile gets the SM to itself. */
    const double missing_tiles = resident > 1 ? tiles - all_tiles / t->blocks : 0;
    const double sm_tiles = sharers * (tiles - fit->last_tile_relief * missing_tiles);
    const double l2_bytes = all_tiles * t->split / waves * (w.loaded_bytes + l.output_stage_bytes);
    double *limit = cost.limit_us;
    limit[LIMIT_MATH] = sm_tiles * w.math;
    limit[LIMIT_SHARED] = sm_tiles * (w.shared + w.conversion);
    limit[LIMIT_L2] = fmax(fmax(sm_tiles * w.loaded_bytes / fit->load_rate, (sm_tiles - 1) * w.store),
                           l2_bytes / (device->sm_count * fit->crowded_l2_rate));
    limit[LIMIT_ISSUE] = sm_tiles * w.activation;
    limit[LIMIT_MEMORY] = memory_clocks(p, device, map_bytes) / waves;
    limit[LIMIT_LATENCY] =
        w.loop + (tiles - 1) * tile_period(fit, p, t, &w) + fit->memory_wait_share * limit[LIMIT_MEMORY];
    const double body =
        cost_soft_maximum(limit, LIMIT_COUNT, 2) *
        (wgmma_precision(p) == PRECISION_FP32 ? (resident > 1 ? fit->twin_fp32_factor : fit->fp32_factor)
                                              : 1);

    const double fixed = launch_clocks(fit, p, t, &l, resident, blocks / resident / device->sm_count) +
                         (waves - 1) * fit->further_wave + waves * end_clocks(fit, t, &l, &w);
    cost.time_us = fixed + waves * body;

    /* What a plan shows is each resource on its own. */
    limit[LIMIT_MATH] = fmax(limit[LIMIT_MATH], tiles * w.math);
    limit[LIMIT_SHARED] = fmax(limit[LIMIT_SHARED], tiles * w.shared);
    limit[LIMIT_ISSUE] = tiles * (w.issue + w.activation);
    limit[LIMIT_LATENCY] = fixed / waves;
    for (int i = 0; i < LIMIT_COUNT; i++) limit[i] *= waves;
    return cost_from_clocks(device, cost);
}
