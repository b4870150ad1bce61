/* Which problems the wgmma convolution takes, and the tilings that it offers. */
#include "kernels/cuda/conv/implicit_gemm/wgmma/layout.h"

#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(wgmma_tiling) == sizeof(int[CONFIG_WORDS]), "a tiling is a configuration's choice");

/* 96 and 192 fill 132 SMs where powers of two leave a wave part empty. 224 is a patch of 28 rows. */
static const int TILE_PIXELS[] = {32, 64, 96, 128, 192, 224, 256};
static const int SPLITS[] = {1, 2, 4, 8};
enum { LARGEST_FP32_TILE = 128, LARGEST_PATCH_HALO = 16, DEEPEST_USEFUL_STEPS = 12 };

/* TMA's limits in im2col mode. */
static bool fits_im2col(const window *w, int axis)
{
    const int64_t upper = w->pad_end[axis] - window_halo(w, axis);
    return w->stride[axis] <= 8 && w->pad_begin[axis] <= 128 && upper >= -128 && upper <= 127 &&
           window_halo(w, axis) <= 255;
}

/* Its rows or images lie apart, as in a phase of a transposed convolution. Only patches can write it. */
static bool has_spaced_output(const problem *p)
{
    return tensor_pixel_pitch(&p->output) == 0;
}

bool wgmma_moves_maps(const problem *p)
{
    const tensor *residual = &p->inputs[CONV_RESIDUAL], *y = &p->output;
    /* The residual arrives in the output's buffer. */
    if (residual->rank && (!tensor_has_aligned_pixels(residual) || residual->type != y->type)) return false;
    /* TMA stores whole pieces of 16 bytes, so a shorter one would overwrite a neighbour. */
    if (tensor_writable_channels(y) * elem_bytes(y->type) % 16) return false;
    return tensor_has_aligned_pixels(&p->inputs[CONV_INPUT]) &&
           (tensor_has_aligned_pixels(y) || (has_spaced_output(p) && tensor_has_aligned_channels(y) &&
                                             y->strides[AXIS_W] * elem_bytes(y->type) % 16 == 0));
}

/* Quantised sums have different scales, so they cannot share accumulators. */
bool wgmma_can_join_sums(const problem *p)
{
    const problem *other = problem_back(p, p->link.residual_from);
    return other != p && other->link.stays_on_chip &&
           !(p->params.conv.fusions & (FUSE_LATE_RESIDUAL | FUSE_REQUANTISATION)) &&
           !other->params.conv.fusions && other->params.conv.activation.kind == ACT_NONE &&
           !problem_has(other, CONV_RESIDUAL);
}

static bool takes_shortcut(const problem *p, const problem *shortcut)
{
    const conv_params *own = &shortcut->params.conv;
    return wgmma_can_join_sums(p) && !p->link.input_from && !shortcut->link.before &&
           conv_is_pointwise(own) && tensor_has_aligned_pixels(&shortcut->inputs[CONV_INPUT]) &&
           fits_im2col(&own->window, 0) && fits_im2col(&own->window, 1);
}

static bool supports(const problem *p, const device_desc *device)
{
    const conv_params *conv = &p->params.conv;
    if (conv->fusions & FUSE_FP32_OUTPUT && !conv_is_quantised(p)) return false;
    return device->architecture == 90 && conv->groups == 1 && wgmma_moves_maps(p) &&
           fits_im2col(&conv->window, 0) && fits_im2col(&conv->window, 1) &&
           (!wgmma_shortcut(p) || takes_shortcut(p, wgmma_shortcut(p))) &&
           (!(conv->fusions & FUSE_MAX_POOL) || conv_pools_two_by_two(p));
}

static bool suits(const problem *p, const wgmma_tiling *t)
{
    const conv_params *conv = &p->params.conv;
    const window *w = &conv->window;
    if (t->pixels / 8 % t->split || (wgmma_precision(p) == PRECISION_FP32 && t->pixels > LARGEST_FP32_TILE))
        return false;
    if (t->split > 1 && t->pixels > LARGEST_SPLIT_TILE) return false;
    if (t->groups > 1 && p->output.dims[AXIS_C] <= GROUP_CHANNELS) return false;
    if (conv->fusions & FUSE_MAX_POOL && (!t->patch || t->split > 1)) return false;
    if (has_spaced_output(p) && !t->patch) return false;
    return !t->patch || ((w->size[0] * w->size[1] > 1 || has_spaced_output(p)) && w->stride[0] == 1 &&
                         w->stride[1] == 1 && window_halo(w, 0) <= LARGEST_PATCH_HALO &&
                         window_halo(w, 1) <= LARGEST_PATCH_HALO && !wgmma_shortcut(p));
}

/* Starts each ring at its least depth, then deepens whichever looks the fewest steps ahead. */
static bool fill_rings(const problem *p, bool weights_stay, int budget_bytes, wgmma_tiling *t)
{
    const wgmma_layout l = wgmma_layout_of(p, t);
    const int tiles = (int)ceil_div((int64_t)l.channel_tiles * l.pixel_tiles, t->blocks);
    const int loads = (int)ceil_div(l.loads, t->split), steps = loads * l.steps_per_load;
    const int deepest = tiles > 1 ? DEEPEST_USEFUL_STEPS : MAX_STAGES;
    struct {
        int *stages, bytes, steps_each, head_start;
        int64_t most;
    } rings[] = {
        {&t->pixel_stages, l.pixel_stage_bytes, l.steps_per_load, 0,
         min_i64((int64_t)loads * tiles, deepest)},
        {&t->weight_stages, l.weight_stage_bytes, 1, 0,
         weights_stay ? steps : min_i64((int64_t)steps * tiles, deepest)},
        {&t->output_stages, l.output_stage_bytes, steps, problem_loads(p, CONV_RESIDUAL) ? 0 : 2,
         min_i64(tiles, 3)},
    };
    /* A stage is released only once the next one is in use, so one is not enough for several. */
    t->pixel_stages = loads > 1 ? 2 : 1;
    t->weight_stages = weights_stay || steps == 1 ? steps : 2;
    t->output_stages = 1;
    int used_bytes = wgmma_fixed_bytes(p) + (l.split_k_over_stages ? 0 : l.split_k_bytes);
    for (size_t i = 0; i < COUNT_OF(rings); i++) used_bytes += *rings[i].stages * rings[i].bytes;
    for (;;) {
        int shallowest = -1, least_steps = INT32_MAX;
        for (int i = 0; i < (int)COUNT_OF(rings); i++) {
            const int ahead = (*rings[i].stages - 1) * rings[i].steps_each + rings[i].head_start;
            if (*rings[i].stages >= rings[i].most || used_bytes + rings[i].bytes > budget_bytes ||
                ahead >= least_steps)
                continue;
            shallowest = i;
            least_steps = ahead;
        }
        if (shallowest < 0) return wgmma_layout_of(p, t).shared_bytes <= budget_bytes;
        ++*rings[shallowest].stages;
        used_bytes += rings[shallowest].bytes;
    }
}

typedef struct offers {
    kernel_config *configs;
    int count;
} offers;

/* Keeps the cheapest, once the list is full. */
static void offer(const problem *p, const device_desc *device, const wgmma_tiling *t, offers *list)
{
    kernel_config config = {.cost = wgmma_cost(p, device, t)};
    memcpy(config.choice, t, sizeof *t);
    int dearest = 0;
    for (int i = 0; i < list->count; i++) {
        if (memcmp(list->configs[i].choice, t, sizeof *t) == 0) return;
        if (list->configs[i].cost.time_us > list->configs[dearest].cost.time_us) dearest = i;
    }
    if (list->count == MAX_CONFIGS && config.cost.time_us >= list->configs[dearest].cost.time_us) return;
    snprintf(config.label, sizeof config.label, "%dx%d%s split %d %s %d/%d/%d x%d",
             t->groups * GROUP_CHANNELS, t->pixels, t->patch ? " patch" : "", t->split,
             t->blocks_per_sm == 1 ? "alone" : "twin", t->weight_stages, t->pixel_stages, t->output_stages,
             t->blocks);
    list->configs[list->count < MAX_CONFIGS ? list->count++ : dearest] = config;
}

/* With a whole SM for a block or half of one, and with weights that stream or stay. */
static void offer_tile(const problem *p, const device_desc *device, wgmma_tiling t, offers *list)
{
    const wgmma_layout l = wgmma_layout_of(p, &t);
    const int64_t tiles = (int64_t)l.channel_tiles * l.pixel_tiles;
    if (tiles > INT32_MAX / 2 || t.split > l.loads || t.split > device->cluster_blocks ||
        (t.split > 1 && tiles * t.split > 2L * device->sm_count))
        return;
    for (t.blocks_per_sm = 1; t.blocks_per_sm <= 2; t.blocks_per_sm++) {
        const int budget_bytes = SM_SHARED_BYTES / t.blocks_per_sm - RESERVED_SHARED_BYTES;
        const int resident =
            cost_blocks_per_sm(device, wgmma_threads(&t), wgmma_registers(p, &t), budget_bytes);
        const int slots = device->sm_count * resident;
        t.blocks = (int)(t.split > 1 ? tiles : min_i64(tiles, slots));
        if (fill_rings(p, false, budget_bytes, &t)) offer(p, device, &t, list);
        if (t.blocks == tiles || l.steps > MAX_STAGES || l.channel_tiles > slots) continue;
        t.blocks = slots / l.channel_tiles * l.channel_tiles;
        if (fill_rings(p, true, budget_bytes, &t)) offer(p, device, &t, list);
    }
}

int wgmma_configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    offers list = {configs, 0};
    if (!supports(p, device)) return 0;
    for (size_t size = 0; size < COUNT_OF(TILE_PIXELS); size++)
        for (size_t split = 0; split < COUNT_OF(SPLITS); split++)
            for (int groups = 1; groups <= MAX_GROUPS; groups++)
                for (short patch = 0; patch < 2; patch++) {
                    const wgmma_tiling t = {TILE_PIXELS[size], (short)groups,      patch,
                                            SPLITS[split],     .blocks_per_sm = 1, .blocks = 1};
                    if (suits(p, &t)) offer_tile(p, device, t, &list);
                }
    return list.count;
}

const kernel_def conv_wgmma_kernel = {
    .name = "conv_wgmma_sm90",
    .family = "wgmma",
    .op = OP_CONV,
    .types = REAL_CONV_KERNEL,
    .fusions =
        FUSE_MAX_POOL | FUSE_STRIDED_OUTPUT | EPILOGUE_FUSIONS | FUSE_REQUANTISATION | FUSE_FP32_OUTPUT,
    .takes_chains = true,
    .packing = &wgmma_packing,
    .configure = wgmma_configure,
    .launch = wgmma_launch,
};
