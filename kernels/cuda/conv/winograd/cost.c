/* The time of Winograd's kernels. Their blocks are pipelines of a few fixed shapes, so each shape's pace is
 * measured, and not derived from its traffic. */
#include "kernels/cuda/conv/winograd/winograd.h"

#include <math.h>

enum { PACE_BLOCK, PACE_TILE };

static double memory_clocks(const device_desc *device, double bytes, double cached_share)
{
    return fmax(bytes - cached_share * (double)device->l2_bytes, 0) * device->clock_ghz /
           device->memory_gb_per_s;
}

static double traffic_clocks(const device_desc *device, double bytes)
{
    const winograd_staged_constants *fit = &device->calibration->winograd_staged;
    return bytes / (device->sm_count * fit->l2_rate) +
           fit->memory_factor * memory_clocks(device, bytes, fit->cached_share);
}

kernel_cost staged_cost(const problem *p, const device_desc *device, const staged_tiling *t)
{
    const winograd_staged_constants *fit = &device->calibration->winograd_staged;
    const staged_layout l = staged_layout_of(p, t->groups);
    const int sharers = staged_blocks_per_sm(t->groups);
    const double tiles = (double)ceil_div(l.product_tiles, t->blocks) * sharers;
    const double maps = (double)tensor_bytes(&p->inputs[CONV_INPUT]) +
                        (double)tensor_bytes(&p->output) * (problem_has(p, CONV_RESIDUAL) ? 2 : 1);
    /* The padding of the products is written, but not read. */
    const double channels = (double)l.scale_blocks * SCALE_CHANNELS +
                            ((double)l.channel_tiles * PRODUCT_CHANNELS + (double)p->output.dims[AXIS_C]) / 2;
    const double workspace = (double)l.tiles * POSITIONS * channels * sizeof(float);
    const double transforms = traffic_clocks(device, maps + workspace);
    const double product_traffic =
        traffic_clocks(device, workspace) +
        fit->weight_factor * memory_clocks(device, (double)staged_packing.bytes(p), 0);
    const double products =
        tiles * (l.scale_blocks * fit->scale_block[t->groups - 1] + t->groups * fit->group_store);
    const double crowding = fmin(products / product_traffic, 1);
    const kernel_cost clocks = {
        .time_us =
            fit->launches + (transforms + cost_soft_maximum((double[]){products, product_traffic}, 2, 2)) *
                                (1 + fit->crowded_factor * crowding),
        .limit_us = {[LIMIT_MATH] = products,
                     [LIMIT_MEMORY] = transforms + product_traffic,
                     [LIMIT_LATENCY] = fit->launches},
        .blocks_per_sm = sharers,
        .waves = (double)t->blocks / (sharers * device->sm_count),
        .grid = {t->blocks, 128 * t->groups, device->registers_per_sm / sharers / 128 / t->groups / 8 * 8,
                 t->stages * l.stage_bytes},
    };
    return cost_from_clocks(device, clocks);
}

kernel_cost fused_cost(const problem *p, const device_desc *device, const fused_tiling *t)
{
    const winograd_fused_constants *fit = &device->calibration->winograd_fused;
    const double(*paces)[2] = has_16_bit_maps(p) ? fit->narrow : fused_parts(p) == 2 ? fit->fp32 : fit->tf32;
    const double *pace = paces[t->channels == GROUP_ROWS || t->rows == TALL_PATCH_ROWS];
    const double all_tiles = (double)fused_tiles(p, t), tiles = ceil(all_tiles / t->blocks);
    const double blocks = (double)ceil_div(p->inputs[CONV_INPUT].dims[AXIS_C], BLOCK_CHANNELS);
    const double crowding = all_tiles / tiles / device->sm_count;
    const double activating = fit->activation_factor * epilogue_instructions(device, p) * t->channels *
                              t->rows * PATCH_OUTPUTS / 128;
    const double loop = tiles * (blocks * pace[PACE_BLOCK] + pace[PACE_TILE] + activating) *
                        (1 + fit->crowded_factor * crowding);
    /* A tile's stores and its residual overlap with no products. */
    const double tile_bytes = (double)min_i64(t->channels, p->output.dims[AXIS_C]) * t->rows * PATCH_OUTPUTS *
                              elem_bytes(p->output.type);
    const double byte_clocks = (p->params.conv.fusions & FUSE_MAX_POOL ? 0.25 : 1) / fit->store_rate +
                               (problem_has(p, CONV_RESIDUAL) ? 1 / fit->residual_rate : 0);
    const double memory = tiles * crowding * tile_bytes * byte_clocks;
    const kernel_cost clocks = {
        .time_us = fit->launch + loop + memory,
        .limit_us = {[LIMIT_MATH] = loop, [LIMIT_MEMORY] = memory, [LIMIT_LATENCY] = fit->launch},
        .blocks_per_sm = 1,
        .waves = (double)t->blocks / device->sm_count,
        .grid = {t->blocks, FUSED_THREADS, device->registers_per_sm / FUSED_THREADS, FUSED_SHARED_BYTES},
    };
    return cost_from_clocks(device, clocks);
}
