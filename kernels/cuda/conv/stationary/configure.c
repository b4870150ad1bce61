/* The weight-stationary convolution's layout, weights, configurations and cost. */
#include "kernels/cuda/conv/stationary/layout.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SWIZZLE_ROWS = 8, LARGEST_WINDOW = 32, MOST_CHANNELS = 384 };

static int step_channels(const problem *p)
{
    return STEP_BYTES / elem_bytes(conv_operand_type(p));
}

static int tap_steps(const problem *p)
{
    return (int)ceil_div(p->inputs[CONV_FILTER].dims[1], step_channels(p));
}

static int filter_steps(const problem *p)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims;
    return (int)(dims[2] * dims[3]) * tap_steps(p);
}

int stationary_packed_channels(const problem *p)
{
    const int64_t k = p->inputs[CONV_FILTER].dims[0];
    return (int)round_up(k, k > WIDEST_SLICE ? BUNDLE_CHANNELS : BUNDLE_CHANNELS / 2);
}

stationary_layout stationary_layout_of(const problem *p, const stationary_tiling *t)
{
    const conv_sizes z = conv_sizes_of(p);
    const window *w = &p->params.conv.window;
    stationary_layout l = {.grid = {z.p, z.q}, .tile = {TILE_SIDE, TILE_SIDE}, .tile_count = z.n};
    if (conv_keeps_pixels(p) && tensor_pixel_pitch(&p->output))
        l = (stationary_layout){.grid = {1, z.n * z.p * z.q}, .tile = {1, TILE_PIXELS}, .tile_count = 1};
    for (int axis = 0; axis < 2; axis++) {
        l.tiles[axis] = (int)ceil_div(l.grid[axis], l.tile[axis]);
        l.tile_count *= l.tiles[axis];
    }
    l.patch[0] = (l.tile[0] - 1) * w->stride[0] + (int)window_reach(w, 0);
    l.patch[1] = l.tile[1] + (int)window_halo(w, 1) / w->stride[1];
    const int pixel_steps = tap_steps(p);
    l.row_bytes = STEP_BYTES * (pixel_steps % 4 == 0 ? 4 : pixel_steps % 2 == 0 ? 2 : 1);
    l.panels = pixel_steps * STEP_BYTES / l.row_bytes;
    l.panel_bytes = (int)round_up((int64_t)l.patch[0] * l.patch[1], SWIZZLE_ROWS) * l.row_bytes;
    l.slices = (int)ceil_div(stationary_packed_channels(p), t->slice_channels);
    l.steps = filter_steps(p);
    l.weight_bytes = t->slice_channels * l.steps * STEP_BYTES;
    l.loaded_bytes = w->stride[1] * l.panels * l.patch[0] * l.patch[1] * l.row_bytes;
    l.stage_bytes = w->stride[1] * l.panels * l.panel_bytes;
    l.patches_offset = (int)round_up(l.weight_bytes, (int64_t)SWIZZLE_ROWS * l.row_bytes);
    l.terms_offset = l.patches_offset + t->groups * t->stages * l.stage_bytes;
    l.table_offset =
        l.terms_offset + t->slice_channels * (conv_is_quantised(p) ? CODE_TERMS : 1) * (int)sizeof(float);
    l.barriers_offset = l.table_offset + requantisation_table_bytes(p);
    l.shared_bytes = l.barriers_offset + 16 * (t->groups * t->stages + 1);
    return l;
}

static size_t packed_bytes(const problem *p)
{
    return filter_terms_bytes(p) +
           (size_t)stationary_packed_channels(p) * (size_t)filter_steps(p) * STEP_BYTES;
}

/* {blocks of 8 columns, chunks of 16 bytes, the 8 columns}, so any slice is one run of bytes. wgmma gives a
 * lane two columns of every block, and a bundle's channels are dealt out in a way that makes those one run.
 */
static bool pack(const problem *p, const float *const *constants, void *packed)
{
    const int chunk_channels = step_channels(p) / 2;
    char *weights = conv_pack_terms(p, constants, packed);
    const int64_t *dims = p->inputs[CONV_FILTER].dims, tap_chunks = 2L * tap_steps(p),
                  chunks = 2L * filter_steps(p);
    float *row = malloc((size_t)(dims[1] * dims[2] * dims[3]) * sizeof *row);
    if (!row) return false;
    for (int k = 0; k < dims[0]; k++) {
        const int bundle = k - k % BUNDLE_CHANNELS,
                  run = (int)min_i64(stationary_packed_channels(p) - bundle, BUNDLE_CHANNELS) / 4;
        const int64_t block = bundle / 8 + k % run / 2, column = (k - bundle) / run * 2 + k % 2;
        conv_filter_row(p, constants, k, row);
        for (int64_t chunk = 0; chunk < chunks; chunk++) {
            const int64_t first = chunk % tap_chunks * chunk_channels;
            if (first < dims[1])
                elems_from_float(conv_weight_type(p), row + chunk / tap_chunks * dims[1] + first,
                                 (size_t)min_i64(dims[1] - first, chunk_channels),
                                 weights + ((block * chunks + chunk) * 8 + column) * STEP_BYTES / 2);
        }
    }
    free(row);
    return true;
}

static const weight_packing packing = {.bytes = packed_bytes, .pack = pack};

static bool takes_types(const problem *p)
{
    const elem_type operands = conv_operand_type(p), result = p->output.type;
    if (problem_has(p, CONV_RESIDUAL) && (p->inputs[CONV_RESIDUAL].type != operands || result != operands))
        return false;
    return p->inputs[CONV_INPUT].type == operands &&
           (result == operands || (operands == ELEM_Q8 && result == ELEM_F16));
}

static bool supports(const problem *p, const device_desc *device)
{
    const window *w = &p->params.conv.window;
    const tensor *x = &p->inputs[CONV_INPUT], *residual = &p->inputs[CONV_RESIDUAL], *y = &p->output;
    for (int axis = 0; axis < 2; axis++)
        if (window_reach(w, axis) > LARGEST_WINDOW || w->stride[axis] > 2 ||
            w->stride[axis] > x->dims[AXIS_H + axis])
            return false;
    return device->architecture == 90 && p->params.conv.groups == 1 && takes_types(p) &&
           x->dims[AXIS_C] <= MOST_CHANNELS && y->dims[AXIS_C] <= MOST_CHANNELS &&
           filter_steps(p) <= MOST_STEPS && tensor_has_aligned_pixels(x) && tensor_has_aligned_channels(y) &&
           (!residual->rank || tensor_has_aligned_pixels(residual));
}

static kernel_cost estimate(const problem *p, const device_desc *device, const stationary_tiling *t)
{
    const stationary_constants *fit = &device->calibration->stationary;
    const stationary_layout l = stationary_layout_of(p, t);
    const double tiles = (double)ceil_div(l.tile_count, t->blocks), values = t->slice_channels / 2.0;
    const bool has_residual = problem_has(p, CONV_RESIDUAL);
    const double multiply_adds = (double)TILE_PIXELS * t->slice_channels * l.steps * step_channels(p),
                 operand_bytes = (double)l.steps * (TILE_PIXELS + t->slice_channels) * STEP_BYTES,
                 result_bytes =
                     TILE_PIXELS * t->slice_channels * elem_bytes(p->output.type) * (1 + has_residual),
                 rows = (double)l.loaded_bytes / l.row_bytes;
    const double epilogue = requantisation_is_table(p) ? fit->table_value : epilogue_instructions(device, p);
    const double instructions = fit->tile + fit->step * l.steps + conv_pads_with_codes(p) * fit->padding +
                                values * (fit->value + epilogue);
    /* A warpgroup's own tiles follow each other, and with one stage each waits for its patch. */
    const double round = fit->round_wait + fit->load_wait / t->stages + fit->instruction_wait * instructions +
                         fit->step_wait * l.steps * values;
    const kernel_demand demand = {
        .blocks = (int64_t)t->blocks * l.slices,
        .threads = 128 * t->groups,
        .registers = STATIONARY_REGISTERS(t->slice_channels),
        .shared_bytes = l.shared_bytes,
        .memory_bytes = fit->memory_factor * problem_bytes(p),
        .unit = cost_unit_for(device, conv_operand_type(p)),
        .multiply_adds = fit->math_factor * tiles * multiply_adds,
        .l2_bytes = tiles * (fit->load_factor * l.loaded_bytes + fit->row_bytes * rows +
                             fit->result_factor * result_bytes),
        .shared_traffic_bytes = fit->shared_factor * tiles * (operand_bytes + l.loaded_bytes),
        .warp_instructions = 4 * tiles * instructions,
        .stall_clocks = ceil(tiles / t->groups) * round};
    /* One warpgroup's waits are filled by the others, so they do not add to the block's work. */
    kernel_cost cost = cost_estimate(device, &demand);
    cost.time_us = 1e-3 * (fit->start + l.weight_bytes / fit->weight_rate) / device->clock_ghz +
                   cost_soft_maximum(cost.limit_us, LIMIT_COUNT, 2);
    cost.early_bytes = (double)packed_bytes(p);
    cost_spread_blocks(device, &cost);
    return cost;
}

/* With as many stages as fit, and as a warpgroup has tiles. */
static bool fill_stages(const problem *p, const device_desc *device, int blocks_per_sm, stationary_tiling *t)
{
    const int64_t tiles = ceil_div(stationary_layout_of(p, t).tile_count, t->blocks);
    for (t->stages = (int)min_i64(ceil_div(tiles, t->groups), MOST_STAGES); t->stages > 0; t->stages--)
        if (cost_blocks_per_sm(device, 128 * t->groups, STATIONARY_REGISTERS(t->slice_channels),
                               stationary_layout_of(p, t).shared_bytes) >= blocks_per_sm)
            return t->groups <= tiles;
    return false;
}

static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (!supports(p, device)) return 0;
    const int channels = stationary_packed_channels(p);
    int count = 0;
    for (int width = BUNDLE_CHANNELS / 2; width <= min_i64(channels, WIDEST_SLICE);
         width += BUNDLE_CHANNELS / 2) {
        if (width < channels && (width % BUNDLE_CHANNELS || channels % BUNDLE_CHANNELS)) continue;
        for (int blocks_per_sm = 1; blocks_per_sm <= 2; blocks_per_sm++) {
            stationary_tiling t = {.slice_channels = width};
            const stationary_layout l = stationary_layout_of(p, &t);
            t.blocks = (int)min_i64(l.tile_count, blocks_per_sm * device->sm_count / l.slices);
            if (t.blocks * l.slices <= (blocks_per_sm - 1) * device->sm_count) break;
            /* The most warpgroups that fit, and the next fewer, which may have more stages. */
            const int fewest = blocks_per_sm > 1 ? MOST_GROUPS : 1; /* Or one block would do. */
            t.groups = MOST_GROUPS;
            for (const int end = count + 2; t.groups >= fewest && count < end; t.groups--) {
                if (!fill_stages(p, device, blocks_per_sm, &t)) continue;
                kernel_config *config = &configs[count++];
                memcpy(config->choice, &t, sizeof t);
                config->cost = estimate(p, device, &t);
                snprintf(config->label, sizeof config->label, "%d channels %d groups/%d x%d", width, t.groups,
                         t.stages, t.blocks * l.slices);
            }
        }
    }
    return count;
}

const kernel_def conv_stationary_kernel = {
    .name = "conv_stationary_sm90",
    .family = "wgmma",
    .op = OP_CONV,
    .types = {NARROW_FLOAT_TYPES | TYPE_SET(ELEM_Q8), TYPE_SET(ELEM_F32),
              NARROW_FLOAT_TYPES | TYPE_SET(ELEM_Q8)},
    .fusions = FUSE_STRIDED_OUTPUT | EPILOGUE_FUSIONS | FUSE_REQUANTISATION,
    .packing = &packing,
    .configure = configure,
    .launch = stationary_launch,
};
