/* A bottleneck chain's roles, steps and shared memory. */
#include "kernels/cuda/conv/chain/bottleneck/layout.h"

enum { SWIZZLE_BYTES = 8 * ROW_BYTES };

bool bottleneck_roles(const problem *p, int back[ROLE_COUNT])
{
    const bool narrows =
        p->link.input_from && conv_keeps_pixels(p) && conv_keeps_pixels(problem_back(p, p->link.input_from));
    back[NARROW_LINK] = narrows ? 0 : NO_LINK;
    back[WIDE_LINK] = narrows ? p->link.input_from : 0;
    const problem *wide = problem_back(p, back[WIDE_LINK]);
    back[SIDE_LINK] = wide->link.residual_from ? back[WIDE_LINK] + wide->link.residual_from : NO_LINK;
    back[SPATIAL_LINK] = NO_LINK;
    for (int role = SIDE_LINK; role <= WIDE_LINK; role++) {
        if (back[role] == NO_LINK) continue;
        const problem *link = problem_back(p, back[role]);
        if (!conv_keeps_pixels(link) || (link->link.input_from && back[SPATIAL_LINK] != NO_LINK))
            return false;
        if (link->link.input_from) back[SPATIAL_LINK] = back[role] + link->link.input_from;
    }
    int links = 0;
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (back[role] == NO_LINK) continue;
        const problem *link = problem_back(p, back[role]);
        if (role < WIDE_LINK && (!link->link.stays_on_chip || problem_has(link, CONV_RESIDUAL))) return false;
        links++;
    }
    return links == problem_links(p) && (narrows ? !p->link.residual_from : back[SPATIAL_LINK] != NO_LINK);
}

static void divide_work(const problem *p, const bottleneck_tiling *t, bottleneck_layout *l)
{
    const link_layout *spatial = &l->links[SPATIAL_LINK], *narrow = &l->links[NARROW_LINK];
    const conv_sizes z = conv_sizes_of(p);
    l->panel_groups = conv_is_quantised(p) ? 2 : 1;
    l->wide_panels = (int)ceil_div(l->links[WIDE_LINK].groups, l->panel_groups);
    l->narrow_panels = (int)ceil_div(narrow->groups, l->panel_groups);
    l->tiles_across = l->tiles_down = 1;
    l->tiles = (int)ceil_div((int64_t)z.n * z.p * z.q, t->pixels);
    if (spatial->back != NO_LINK) {
        const window *w = &problem_back(p, spatial->back)->params.conv.window;
        l->tiles_across = (int)ceil_div(z.q, PATCH_COLUMNS);
        l->tiles_down = (int)ceil_div(z.p, t->pixels / PATCH_COLUMNS);
        l->tiles = z.n * l->tiles_down * l->tiles_across;
        l->patch_width = PATCH_COLUMNS + (int)window_halo(w, 1);
        l->patch_load_bytes =
            l->patch_width * (t->pixels / PATCH_COLUMNS + (int)window_halo(w, 0)) * ROW_BYTES;
        l->patch_bytes = (int)round_up(l->patch_load_bytes, SWIZZLE_BYTES);
    }
    l->rounds = (int)ceil_div(l->tiles, (int64_t)t->blocks * t->workers);
    const int row_steps =
        spatial->back == NO_LINK ? 1 : problem_back(p, spatial->back)->params.conv.window.size[1];
    l->panel_steps =
        l->panel_groups * (l->links[SIDE_LINK].steps + l->links[WIDE_LINK].steps) + narrow->groups;
    l->stage_bytes = (int)max_i64(row_steps, l->panel_steps) * GROUP_WEIGHT_BYTES;
    l->spatial_stages = spatial->groups * spatial->steps / row_steps;
    l->tile_stages = l->spatial_stages + l->wide_panels;
}

bottleneck_layout bottleneck_layout_of(const problem *p, const bottleneck_tiling *t)
{
    bottleneck_layout l = {.panel_bytes = t->pixels * ROW_BYTES};
    int back[ROLE_COUNT];
    bottleneck_roles(p, back);
    for (int role = 0; role < ROLE_COUNT; role++) {
        link_layout *own = &l.links[role];
        *own = (link_layout){.back = back[role], .first_term = l.terms};
        if (back[role] == NO_LINK) continue;
        const problem *link = problem_back(p, back[role]);
        const conv_sizes z = conv_sizes_of(link);
        own->groups = (int)ceil_div(z.k, GROUP_CHANNELS);
        own->steps = wgmma_filter_steps(link);
        own->blocks = own->steps / (z.r * z.s);
        own->is_short = own->blocks == 1 && wgmma_last_slices(link) <= STEP_SLICES / 2;
        own->loads = !link->link.input_from;
        l.terms += own->groups * GROUP_CHANNELS;
    }
    divide_work(p, t, &l);

    int bytes = l.links[SPATIAL_LINK].blocks * l.patch_bytes;
    for (link_layout *link = &l.links[SIDE_LINK]; link <= &l.links[WIDE_LINK]; link++) {
        link->source = bytes;
        if (!link->loads && link->back != NO_LINK) l.middle_offset = bytes;
        bytes += link->blocks * l.panel_bytes;
    }
    l.panels_offset = bytes;
    l.worker_bytes = bytes + t->panel_stages * l.panel_bytes;
    l.workers_offset = t->weight_stages * l.stage_bytes;
    l.barriers_offset = l.workers_offset + t->workers * l.worker_bytes;
    l.shared_bytes =
        l.barriers_offset + BARRIER_BYTES + l.terms * (conv_is_quantised(p) ? 3 : 1) * (int)sizeof(float);
    return l;
}
