/* Which chains the bottleneck kernel takes, and the tilings that it offers. */
#include "kernels/activation.h"
#include "kernels/cuda/conv/chain/bottleneck/layout.h"

#include <stdio.h>
#include <string.h>

enum { LARGEST_HALO = 4 };

/* The channels that pad a group must stay finite, since the next product multiplies them by zero. */
static bool takes_link(const problem *link, const problem *last, link_role role)
{
    const conv_params *conv = &link->params.conv;
    const window *w = &conv->window;
    if (conv->groups != 1 || !wgmma_moves_maps(link) || !tensor_has_aligned_pixels(&link->output) ||
        conv_is_quantised(link) != conv_is_quantised(last) || conv->activation.kind > ACT_SOFTSIGN)
        return false;
    if (role < WIDE_LINK && !epilogue_is_plain(link)) return false;
    if (w->stride[0] > 1 || w->stride[1] > 1 || window_halo(w, 0) > LARGEST_HALO ||
        window_halo(w, 1) > LARGEST_HALO)
        return false;
    return conv_is_quantised(link) ? requantisation_is_plain(link) && !conv_pads_with_codes(link)
                                   : elem_bytes(link->output.type) == 2;
}

static bool supports(const problem *p, const device_desc *device)
{
    int back[ROLE_COUNT];
    if (device->architecture != 90 || !p->link.before || !bottleneck_roles(p, back)) return false;
    for (int role = 0; role < ROLE_COUNT; role++)
        if (back[role] != NO_LINK && !takes_link(problem_back(p, back[role]), p, (link_role)role))
            return false;
    if (back[SIDE_LINK] != NO_LINK && !conv_is_quantised(p) &&
        !wgmma_can_join_sums(problem_back(p, back[WIDE_LINK])))
        return false;
    return tensor_elems(&p->output) / p->output.dims[AXIS_C] < INT32_MAX / 2;
}

static int offer(const problem *p, const device_desc *device, const bottleneck_tiling *t,
                 kernel_config *config)
{
    config->cost = bottleneck_cost(p, device, t);
    memcpy(config->choice, t, sizeof *t);
    snprintf(config->label, sizeof config->label, "%dx%d %d/%d x%d", t->workers, t->pixels, t->weight_stages,
             t->panel_stages, t->blocks);
    return 1;
}

/* For each depth of the panels' ring, as deep a ring of weights as fits. */
static int offer_tile(const problem *p, const device_desc *device, bottleneck_tiling t,
                      kernel_config *configs)
{
    const bottleneck_layout bare = bottleneck_layout_of(p, &t);
    const int64_t blocks = ceil_div(bare.tiles, t.workers);
    if (bare.links[NARROW_LINK].groups * t.pixels / 2 > NARROW_ACCUMULATORS) return 0;
    t.blocks = (int)min_i64(blocks, device->sm_count);
    int count = 0;
    for (t.panel_stages = 2; t.panel_stages <= MOST_PANEL_STAGES; t.panel_stages++) {
        t.weight_stages = 0;
        const bottleneck_layout l = bottleneck_layout_of(p, &t);
        const int64_t room = (device->shared_bytes_per_block - l.shared_bytes) / l.stage_bytes;
        t.weight_stages =
            (int)min_i64(min_i64(room, MOST_WEIGHT_STAGES), max_i64((int64_t)l.rounds * l.tile_stages, 2));
        if (t.weight_stages >= 2) count += offer(p, device, &t, configs + count);
    }
    return count;
}

static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    int count = 0;
    if (!supports(p, device)) return 0;
    for (int pixels = 32; pixels <= 64; pixels *= 2)
        for (int workers = 1; workers <= MOST_WORKERS; workers++)
            count +=
                offer_tile(p, device, (bottleneck_tiling){pixels, workers, .blocks = 1}, configs + count);
    return count;
}

const kernel_def conv_bottleneck_kernel = {
    .name = "conv_bottleneck_sm90",
    .family = "chain",
    .op = OP_CONV,
    .types = REAL_CONV_KERNEL,
    .fusions = EPILOGUE_FUSIONS | FUSE_REQUANTISATION,
    .takes_chains = true,
    .packing = &wgmma_packing,
    .configure = configure,
    .launch = bottleneck_launch,
};
