/* Which chains the inverted residual takes, its tilings, and their times. */
#include "kernels/activation.h"
#include "kernels/cuda/conv/chain/inverted/layout.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const inverted_instance INSTANCES[] = INVERTED_INSTANCES;
static const int TILE_COLUMNS[] = {8, 16, 32};
enum { LARGEST_STRIDE = 2, LARGEST_HALO = 8 };

inverted_layout inverted_layout_of(const problem *p, const inverted_tiling *t)
{
    const problem *depthwise = inverted_depthwise(p), *expansion = inverted_expansion(p);
    const window *w = &depthwise->params.conv.window;
    const conv_sizes z = conv_sizes_of(depthwise);
    const int bytes = elem_bytes(conv_operand_type(p));
    inverted_layout l = {.instance = INSTANCES[t->instance],
                         .registers =
                             INSTANCES[t->instance].registers[bytes == 1 || !all_epilogues_are_plain(p)],
                         .tiles = {(int)ceil_div(z.p, t->tile[0]), (int)ceil_div(z.q, t->tile[1])},
                         .phase_cells = t->tile[1] + (int)window_halo(w, 1) / w->stride[1],
                         .slab_pieces = SLAB_CHANNELS * bytes / PIECE_BYTES,
                         .slabs = (int)ceil_div(z.k, SLAB_CHANNELS),
                         .groups = (int)ceil_div(p->output.dims[AXIS_C], SLAB_CHANNELS),
                         .taps = z.r * z.s};
    l.row_cells = l.phase_cells * w->stride[1];
    l.cells =
        (int)round_up(((t->tile[0] - 1) * w->stride[0] + window_reach(w, 0)) * l.row_cells, STRIP_PIXELS);
    if (expansion)
        l.expand_steps = (int)ceil_div(expansion->inputs[CONV_INPUT].dims[AXIS_C] * bytes, 2 * PIECE_BYTES);
    l.input_pieces = expansion ? 2 * l.expand_steps : l.slabs * l.slab_pieces;

    l.depthwise_at = l.expand_steps * FRAGMENT_WEIGHT_BYTES;
    l.project_at = l.depthwise_at + l.taps * SLAB_CHANNELS * bytes;
    l.stage_bytes = l.project_at + l.groups * l.slab_pieces / 2 * FRAGMENT_WEIGHT_BYTES;
    l.inside_offset = (l.groups + 2 * l.slabs) * SLAB_CHANNELS * (bytes == 1 ? 3 : 1) * (int)sizeof(float);
    l.input_offset = (int)round_up(l.inside_offset + l.cells, 128);
    l.wide_offset = l.input_offset + l.cells * (l.input_pieces + 1) * PIECE_BYTES;
    l.stages_offset = l.wide_offset + (expansion ? l.cells * (l.slab_pieces + 1) * PIECE_BYTES : 0);
    l.shared_bytes = l.stages_offset + (int)min_i64(l.slabs, 2) * l.stage_bytes;
    return l;
}

/* The channels that pad a slab must stay finite, since the next product multiplies them by zero. */
static bool takes_inner_link(const problem *link, const problem *last)
{
    return link->link.stays_on_chip && !problem_has(link, CONV_RESIDUAL) &&
           !(link->params.conv.fusions & EPILOGUE_FUSIONS) &&
           link->params.conv.activation.kind <= ACT_SOFTSIGN &&
           conv_is_quantised(link) == conv_is_quantised(last) &&
           tensor_has_aligned_pixels(&link->inputs[CONV_INPUT]) &&
           (!conv_is_quantised(link) || requantisation_is_plain(link));
}

static bool takes_depthwise(const problem *link)
{
    const window *w = &link->params.conv.window;
    const conv_sizes z = conv_sizes_of(link);
    for (int axis = 0; axis < 2; axis++)
        if (w->stride[axis] > LARGEST_STRIDE || window_halo(w, axis) > LARGEST_HALO) return false;
    return link->params.conv.groups == z.c && z.c == z.k && z.c > 1 && z.r * z.s <= MOST_TAPS &&
           (int64_t)z.n * z.h * z.w < INT32_MAX;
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
           tensor_has_aligned_pixels(&p->output) &&
           tensor_writable_channels(&p->output) % RUN_CHANNELS == 0 &&
           (!residual->rank || tensor_has_aligned_pixels(residual));
}

/* Instructions, for one strip of a slab. */
static double strip_epilogue(const device_desc *device, const problem *link)
{
    const inverted_constants *fit = &device->calibration->inverted;
    return STRIP_PIXELS * SLAB_CHANNELS / 32.0 *
           (fit->activation_factor * conv_activation_instructions(device, link) +
            (conv_is_quantised(link) ? fit->requantise : 0));
}

static kernel_cost cost_of(const problem *p, const device_desc *device, const inverted_tiling *t,
                           const inverted_layout *l)
{
    const inverted_constants *fit = &device->calibration->inverted;
    const problem *expansion = inverted_expansion(p);
    const double steps = l->slab_pieces / 2.0;
    const double patch_strips = expansion ? (double)l->cells / STRIP_PIXELS : 0, strips = l->instance.strips;
    const double busy_warps =
        (double)ceil_div((int64_t)t->tile[0] * t->tile[1], (int64_t)l->instance.strips * STRIP_PIXELS);

    /* Instructions: of one strip of the patch and one warp's outputs for each slab, and of a warp's ends. */
    const double expanding = fit->expanded + l->expand_steps * fit->expand_step +
                             (expansion ? strip_epilogue(device, expansion) : 0);
    const double filtering = l->taps * fit->tap * (1 + strips) / 2 +
                             l->groups * steps * fit->project_step * (1 + strips) / 2 +
                             strips * (fit->filtered + strip_epilogue(device, inverted_depthwise(p)));
    const double copies = (double)l->cells * l->input_pieces / 32,
                 stage_copies = l->stage_bytes / (32.0 * PIECE_BYTES);
    const double ending = strips * l->groups * (fit->output + strip_epilogue(device, p));
    const double own_instructions = l->slabs * (ceil(patch_strips / t->warps) * expanding + filtering) +
                                    copies / t->warps * fit->copy + ending;

    const double strip_bytes = STRIP_PIXELS * l->slab_pieces * PIECE_BYTES,
                 input_bytes = copies * 32 * PIECE_BYTES;
    const double slab_bytes =
        patch_strips *
            (strip_bytes + l->expand_steps * 512 + fmax(l->expand_steps - 2, 0) * FRAGMENT_WEIGHT_BYTES) +
        busy_warps *
            (l->taps * ((1 + strips) / 2 * strip_bytes + 128) + l->groups * steps * FRAGMENT_WEIGHT_BYTES) +
        l->stage_bytes;
    const double products =
        patch_strips * l->expand_steps + busy_warps * strips * (l->taps / 2.0 + l->groups * steps);
    const double output_bytes = (double)t->tile[0] * t->tile[1] * l->groups * l->slab_pieces * PIECE_BYTES;
    const kernel_demand demand = {
        .blocks = p->output.dims[AXIS_N] * l->tiles[0] * l->tiles[1],
        .threads = t->warps * 32,
        .registers = l->registers,
        .shared_bytes = l->shared_bytes,
        .memory_bytes = fit->memory_factor * problem_bytes(p),
        .unit = MATH_TENSOR_16BIT,
        .multiply_adds = fit->math_factor * l->slabs * products * STRIP_PIXELS * SLAB_CHANNELS * 16 /
                         device->calibration->mma.rate_share,
        .l2_bytes = input_bytes + (double)l->slabs * l->stage_bytes +
                    output_bytes * (1 + problem_has(p, CONV_RESIDUAL)),
        .shared_traffic_bytes = fit->shared_factor * (input_bytes + l->slabs * slab_bytes),
        .warp_instructions = t->warps * fit->warp + copies * fit->copy + busy_warps * ending +
                             l->slabs * (t->warps * fit->chunk + stage_copies * 4 + patch_strips * expanding +
                                         busy_warps * filtering),
        .stall_clocks = fit->start + l->slabs * fit->chunk_wait + own_instructions * fit->instruction_wait,
        .counts_its_ends = true};
    return cost_estimate(device, &demand);
}

/* The same number of tiles, as even as they can be. */
static int evened(int64_t size, int64_t most)
{
    return (int)ceil_div(size, ceil_div(size, most));
}

static int offer(const problem *p, const device_desc *device, const inverted_tiling *t, kernel_config *config)
{
    const inverted_layout l = inverted_layout_of(p, t);
    if (l.groups > l.instance.groups) return 0;
    config->cost = cost_of(p, device, t, &l);
    memcpy(config->choice, t, sizeof *t);
    snprintf(config->label, sizeof config->label, "%dx%d pixels %dx%d strips/%d", t->tile[0], t->tile[1],
             t->warps, l.instance.strips, l.instance.groups);
    return config->cost.blocks_per_sm > 0;
}

static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    const int64_t *dims = p->output.dims;
    int count = 0;
    if (!supports(p, device)) return 0;
    for (inverted_tiling t = {0}; t.instance < (int)COUNT_OF(INSTANCES); t.instance++) {
        for (t.warps = 4; t.warps <= 8; t.warps *= 2) {
            for (size_t i = 0; i < COUNT_OF(TILE_COLUMNS) && (i == 0 || TILE_COLUMNS[i - 1] < dims[AXIS_W]);
                 i++) {
                t.tile[1] = evened(dims[AXIS_W], TILE_COLUMNS[i]);
                const int strips = INSTANCES[t.instance].strips; /* They lie below each other. */
                t.tile[0] =
                    strips * evened(ceil_div(dims[AXIS_H], strips), t.warps * STRIP_PIXELS / t.tile[1]);
                count += offer(p, device, &t, configs + count);
            }
        }
    }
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
