/* Which chains the inverted residual takes, its tilings, and their times. */
#include "kernels/activation.h"
#include "kernels/cuda/conv/chain/inverted/layout.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const int CHUNK_ROWS[] = {2, 3, 4, 5, 6, 8}, BLOCKS_PER_SM[] = {1, 2, 3, 4, 6, 8};
enum { MOST_PROJECTING_WARPS = 5, MOST_CHANNELS = 512 };

activation_kind inverted_activation(const problem *p)
{
    if (all_epilogues_are_plain(p)) return ACT_CLIP;
    const problem *expansion = inverted_expansion(p);
    const activation_kind first = expansion ? expansion->params.conv.activation.kind : ACT_NONE;
    const activation second = inverted_depthwise(p)->params.conv.activation;
    const bool is_usual = (first == ACT_SILU || first == ACT_HARD_SWISH) &&
                          (second.kind == first || activation_is_clip(second)) && epilogue_is_plain(p);
    return is_usual ? first : ANY_ACTIVATION;
}

inverted_layout inverted_layout_of(const problem *p, const inverted_tiling *t)
{
    const problem *depthwise = inverted_depthwise(p), *expansion = inverted_expansion(p);
    const conv_sizes z = conv_sizes_of(depthwise);
    const int bytes = elem_bytes(conv_operand_type(p)), stride = depthwise->params.conv.window.stride[0];
    /* A pair of outputs multiplies its whole window, if partly by zeros. So no pair may see two images. */
    inverted_layout l = {.stride = stride,
                         .lag = (FILTER_SIDE - 1) / stride,
                         .period = (int)round_up(z.q, 2) + 2,
                         .bands = (int)ceil_div(z.p, t->band_rows),
                         .filtering_warps = (int)ceil_div(z.k, WARP_CHANNELS),
                         .groups = (int)ceil_div(p->output.dims[AXIS_C], GROUP_CHANNELS)};
    l.strips = (int)ceil_div((z.n - 1L) * l.period + z.q, USEFUL_COLUMNS);
    l.pixel_bytes = (int)round_up(
        (expansion ? expansion : depthwise)->inputs[CONV_INPUT].dims[AXIS_C] * bytes, STEP_BYTES);
    l.run_bytes = RUN_COLUMNS * stride * l.pixel_bytes + PIECE_BYTES;
    l.row_bytes = STRIP_COLUMNS / RUN_COLUMNS * l.run_bytes;
    l.stage_bytes = t->chunk_rows * stride * l.row_bytes;
    l.wide_pixel_bytes = (int)round_up((int64_t)z.k * bytes, STEP_BYTES);
    l.wide_row_bytes = l.filtering_warps * WARP_CHANNELS * STRIP_COLUMNS * bytes;

    const int64_t chunks = ceil_div(t->band_rows + l.lag, t->chunk_rows);
    l.starts_offset = l.groups * GROUP_CHANNELS * (bytes == 1 ? 3 : 1) * (int)sizeof(float);
    l.expansion_offset = l.starts_offset + l.filtering_warps * STARTS_BYTES;
    l.projection_offset = l.expansion_offset +
                          (expansion ? FILTER_ROW_AT(l.filtering_warps * WARP_CHANNELS, l.pixel_bytes) : 0);
    l.wide_offset = l.projection_offset + FILTER_ROW_AT(l.groups * GROUP_CHANNELS, l.wide_pixel_bytes);
    l.input_offset = l.wide_offset + (int)min_i64(chunks, 2) * t->chunk_rows * l.wide_row_bytes;
    l.shared_bytes = l.input_offset + (int)min_i64(chunks, INPUT_STAGES) * l.stage_bytes;
    return l;
}

/* The channels that pad a warp's must stay finite, since the next product multiplies them by zero. */
static bool takes_inner_link(const problem *link, const problem *last)
{
    return link->link.stays_on_chip && !problem_has(link, CONV_RESIDUAL) &&
           !(link->params.conv.fusions & EPILOGUE_FUSIONS) &&
           link->params.conv.activation.kind <= ACT_SOFTSIGN &&
           conv_is_quantised(link) == conv_is_quantised(last) &&
           tensor_has_aligned_pixels(&link->inputs[CONV_INPUT]) &&
           link->inputs[CONV_INPUT].dims[AXIS_C] <= MOST_CHANNELS &&
           link->inputs[CONV_INPUT].dims[AXIS_W] * tensor_pixel_pitch(&link->inputs[CONV_INPUT]) <
               INT32_MAX / 2 &&
           (!conv_is_quantised(link) || requantisation_is_plain(link));
}

static bool takes_depthwise(const problem *link)
{
    const window *w = &link->params.conv.window;
    const conv_sizes z = conv_sizes_of(link);
    for (int axis = 0; axis < 2; axis++)
        if (w->size[axis] != FILTER_SIDE || w->dilation[axis] != 1 || w->stride[axis] != w->stride[0])
            return false;
    return link->params.conv.groups == z.c && z.c == z.k && z.c > 1 && w->stride[0] <= 2 &&
           (double)z.n * (double)max_i64(z.h, z.p) * 2 * (z.q + 3.0) < INT32_MAX / 2;
}

/* The kernel counts a pixel's bytes in 32 bits. */
static bool has_short_aligned_pixels(const tensor *t)
{
    return tensor_has_aligned_pixels(t) && tensor_pixel_pitch(t) < INT32_MAX;
}

static bool supports(const problem *p, const device_desc *device)
{
    if (device_is_turing(device) || p->link.input_from != 1 || p->link.residual_from || problem_links(p) > 3)
        return false;
    const problem *depthwise = inverted_depthwise(p), *expansion = inverted_expansion(p);
    const tensor *residual = &p->inputs[CONV_RESIDUAL];
    if (expansion &&
        (depthwise->link.input_from != 1 || !conv_keeps_pixels(expansion) || !takes_inner_link(expansion, p)))
        return false;
    return takes_depthwise(depthwise) && takes_inner_link(depthwise, p) && conv_keeps_pixels(p) &&
           (conv_is_quantised(p) ? requantisation_is_plain(p) : elem_bytes(p->output.type) == 2) &&
           has_short_aligned_pixels(&p->output) && tensor_writable_channels(&p->output) % RUN_CHANNELS == 0 &&
           p->output.dims[AXIS_C] <= MOST_CHANNELS && (!residual->rank || has_short_aligned_pixels(residual));
}

/* Instructions, for the 16 values that a lane has of one link at a time. */
static double finishing(const device_desc *device, const problem *link)
{
    const inverted_constants *fit = &device->calibration->inverted;
    if (!link) return 0;
    return 16 * (fit->activation_factor * conv_activation_instructions(device, link) +
                 (conv_is_quantised(link) ? fit->requantise : 0));
}

static kernel_cost cost_of(const problem *p, const device_desc *device, const inverted_tiling *t,
                           const inverted_layout *l)
{
    const inverted_constants *fit = &device->calibration->inverted;
    const problem *expansion = inverted_expansion(p);
    const int bytes = elem_bytes(conv_operand_type(p)), warps = l->filtering_warps + t->projecting_warps;
    const int64_t blocks = (int64_t)l->strips * l->bands;
    const double turns = t->band_rows + l->lag, chunks = ceil(turns / t->chunk_rows);
    const double steps = expansion ? (double)l->pixel_bytes / STEP_BYTES : 1, area = l->stride * l->stride;
    const bool has_residual = problem_has(p, CONV_RESIDUAL);

    /* Instructions: of a filtering warp's turn, of a row of one group of outputs, and of a chunk's copies. */
    const double general = inverted_activation(p) == ANY_ACTIVATION ? fit->general : 0;
    const double filtering =
        area * (fit->expanded + steps * fit->expand_step + general + finishing(device, expansion)) +
        fit->filtered + general + finishing(device, inverted_depthwise(p));
    const double projecting =
        fit->output + l->filtering_warps * fit->project_step + 2 * (general + finishing(device, p));
    const double pieces = (double)l->stride * l->pixel_bytes / PIECE_BYTES,
                 copying = pieces * (fit->piece + t->chunk_rows * l->stride * fit->copy);
    const double items = (double)t->band_rows * l->groups;

    /* The busiest of an SM's four schedulers sets the pace. */
    const int64_t sharers =
        min_i64(ceil_div(blocks, device->sm_count),
                cost_blocks_per_sm(device, 32 * warps, INVERTED_REGISTERS, l->shared_bytes));
    const double sm_warps = (double)max_i64(sharers * l->filtering_warps, 1);
    const double warp_turns =
        turns * l->filtering_warps * (1 + fit->imbalance * (4 * ceil(sm_warps / 4) / sm_warps - 1));
    const double products =
        warp_turns * (4 * area * steps + (l->stride == 1 ? 12 : 20)) + items * l->filtering_warps * 4 * bytes;
    const double input_bytes = turns * l->stride * l->row_bytes, weight_bytes = l->wide_offset;
    const double output_bytes = items * STRIP_COLUMNS * GROUP_CHANNELS * bytes * (1 + has_residual);

    /* The two roles wait for each other at every chunk. */
    const double own_items = ceil((double)t->chunk_rows * l->groups / t->projecting_warps),
                 item_clocks =
                     fit->item_wait + has_residual * fit->residual_wait + fit->project_wait * projecting;
    const double roles[] = {turns * (fit->turn_wait + fit->filter_wait * filtering),
                            (chunks - 1) *
                                (own_items * item_clocks + fit->project_wait * copying / t->projecting_warps),
                            (chunks - 1) * fit->load_wait};
    const kernel_demand demand = {
        .blocks = blocks,
        .threads = 32 * warps,
        .registers = INVERTED_REGISTERS,
        .shared_bytes = l->shared_bytes,
        .memory_bytes = fit->memory_factor * problem_bytes(p),
        .unit = MATH_TENSOR_16BIT,
        .multiply_adds = fit->math_factor * products * 16 * 8 * 16 / device->calibration->mma.rate_share,
        .l2_bytes = input_bytes + weight_bytes + output_bytes,
        .shared_traffic_bytes =
            fit->shared_factor *
            (input_bytes +
             turns * (l->filtering_warps * area * (1.5 * steps - 0.5) * 1024 + l->wide_row_bytes) +
             2 * items * l->wide_row_bytes),
        .warp_instructions = warp_turns * filtering + items * projecting + chunks * copying,
        .stall_clocks = cost_soft_maximum(roles, COUNT_OF(roles), 2) + chunks * fit->chunk_wait};
    /* One warp's waits are filled by the others, so they do not add to the block's work. Its two ends do. */
    kernel_cost cost = cost_estimate(device, &demand);
    const double ends =
        fit->start + l->stage_bytes / fit->first_load_rate + fit->tail_share * own_items * item_clocks;
    cost.time_us = cost_soft_maximum(cost.limit_us, LIMIT_COUNT, 2) +
                   1e-3 / device->clock_ghz * ends * (1 + fit->later_wave_share * (ceil(cost.waves) - 1));
    cost_spread_blocks(device, &cost);
    return cost;
}

/* Bands that come near to filling the SMs, once or several times. */
static int offer_bands(const problem *p, const device_desc *device, inverted_tiling t, kernel_config *configs)
{
    const int64_t rows = p->output.dims[AXIS_H];
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(BLOCKS_PER_SM); i++) {
        const int64_t bands = (int64_t)BLOCKS_PER_SM[i] * device->sm_count / inverted_layout_of(p, &t).strips;
        const int band_rows = (int)ceil_div(rows, max_i64(bands, 1));
        if (i > 0 && band_rows == t.band_rows) continue;
        t.band_rows = band_rows;
        const inverted_layout l = inverted_layout_of(p, &t);
        if (l.filtering_warps + t.projecting_warps > MOST_WARPS ||
            (t.chunk_rows > CHUNK_ROWS[0] && t.chunk_rows > band_rows + l.lag))
            break;
        kernel_config *config = &configs[count];
        config->cost = cost_of(p, device, &t, &l);
        memcpy(config->choice, &t, sizeof t);
        snprintf(config->label, sizeof config->label, "%d rows by %d, %d+%d warps", t.band_rows, t.chunk_rows,
                 l.filtering_warps, t.projecting_warps);
        count += config->cost.blocks_per_sm > 0;
    }
    return count;
}

static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    _Static_assert(MOST_PROJECTING_WARPS * COUNT_OF(CHUNK_ROWS) * COUNT_OF(BLOCKS_PER_SM) <= MAX_CONFIGS,
                   "the offers must fit");
    if (!supports(p, device)) return 0;
    const int64_t groups = ceil_div(p->output.dims[AXIS_C], GROUP_CHANNELS);
    int count = 0;
    for (int warps = 1; warps <= MOST_PROJECTING_WARPS; warps++)
        for (size_t i = 0; i < COUNT_OF(CHUNK_ROWS); i++)
            if (CHUNK_ROWS[i] * groups % warps == 0)
                count += offer_bands(p, device, (inverted_tiling){warps, 1, CHUNK_ROWS[i]}, configs + count);
    return count;
}

const kernel_def conv_inverted_kernel = {
    .name = "conv_inverted_mma",
    .family = "chain",
    .op = OP_CONV,
    .types = REAL_CONV_KERNEL,
    .fusions = EPILOGUE_FUSIONS | FUSE_REQUANTISATION,
    .takes_chains = true,
    .packing = &inverted_packing,
    .configure = configure,
    .launch = inverted_launch,
};
