/* The wgmma convolution's steps and shared memory. */
#include "kernels/cuda/conv/implicit_gemm/wgmma/layout.h"

enum { SWIZZLE_BYTES = 8 * ROW_BYTES, LARGEST_OWN_SPLIT_K_BYTES = 32 * 1024 };

static int step_channels(const problem *p)
{
    return ROW_BYTES / elem_bytes(conv_operand_type(p));
}

/* In fp32 each operand is a high and a low part, for 3xTF32. */
static int operand_parts(const problem *p)
{
    return wgmma_precision(p) == PRECISION_FP32 ? 2 : 1;
}

int wgmma_filter_steps(const problem *p)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims;
    return (int)(ceil_div(dims[1], step_channels(p)) * dims[2] * dims[3]);
}

int wgmma_last_slices(const problem *p)
{
    const int64_t channels = p->inputs[CONV_FILTER].dims[1];
    return (int)ceil_div((channels - 1) % step_channels(p) + 1, step_channels(p) / STEP_SLICES);
}

int wgmma_fixed_bytes(const problem *p)
{
    return BARRIER_BYTES + requantisation_table_bytes(p);
}

static void divide_work(const problem *p, const wgmma_tiling *t, wgmma_layout *l)
{
    const conv_sizes z = conv_sizes_of(p);
    const window *w = &p->params.conv.window;
    const bool pooled = p->params.conv.fusions & FUSE_MAX_POOL;
    l->channel_tiles = (int)ceil_div(z.k, (int64_t)t->groups * GROUP_CHANNELS);
    l->pixel_tiles = (int)ceil_div((int64_t)z.n * z.p * z.q, t->pixels);
    l->tiles_across = l->tiles_down = l->steps_per_load = 1;
    l->load_bytes = t->pixels * ROW_BYTES;
    if (t->patch) {
        l->tiles_across = (int)ceil_div(z.q, PATCH_COLUMNS);
        l->tiles_down = (int)ceil_div(z.p, t->pixels / PATCH_COLUMNS);
        l->pixel_tiles = z.n * l->tiles_down * l->tiles_across;
        l->patch_width = PATCH_COLUMNS + (z.s - 1) * w->dilation[1];
        l->patch_height = t->pixels / PATCH_COLUMNS + (z.r - 1) * w->dilation[0];
        l->steps_per_load = z.r * z.s;
        l->load_bytes = l->patch_width * l->patch_height * ROW_BYTES;
    }
    const problem *shortcut = wgmma_shortcut(p);
    l->main_loads = wgmma_filter_steps(p) / l->steps_per_load;
    l->loads = l->main_loads + (shortcut ? wgmma_filter_steps(shortcut) : 0);
    l->steps = l->loads * l->steps_per_load;
    l->last_main_slices = wgmma_last_slices(p);
    l->last_shortcut_slices = shortcut ? wgmma_last_slices(shortcut) : 1;
    l->output_rows = t->pixels / (pooled ? 4 : t->split);
    l->weights_stay = t->split == 1 && t->weight_stages == l->steps && t->blocks % l->channel_tiles == 0;
    const int64_t loads = ceil_div(l->loads, t->split);
    l->refills = (int64_t)l->channel_tiles * l->pixel_tiles > t->blocks || loads > t->pixel_stages ||
                 loads * l->steps_per_load > t->weight_stages;
}

wgmma_layout wgmma_layout_of(const problem *p, const wgmma_tiling *t)
{
    wgmma_layout l = {0};
    divide_work(p, t, &l);
    l.group_weight_bytes = operand_parts(p) * GROUP_WEIGHT_BYTES;
    l.weight_stage_bytes = t->groups * l.group_weight_bytes;
    l.pixel_stage_bytes = operand_parts(p) * (int)round_up(l.load_bytes, SWIZZLE_BYTES);
    l.output_stage_bytes = t->groups * GROUP_CHANNELS * l.output_rows * elem_bytes(p->output.type);
    l.split_k_bytes = t->split > 1 ? t->groups * GROUP_CHANNELS * t->pixels * (int)sizeof(float) : 0;
    l.split_k_over_stages = l.split_k_bytes * t->blocks_per_sm > LARGEST_OWN_SPLIT_K_BYTES;

    l.pixels_offset = t->weight_stages * l.weight_stage_bytes;
    const int stages_end = l.pixels_offset + t->pixel_stages * l.pixel_stage_bytes;
    l.split_k_offset = l.split_k_over_stages ? 0 : stages_end;
    l.output_offset = (int)max_i64(stages_end, l.split_k_offset + l.split_k_bytes);
    l.barriers_offset = l.output_offset + t->output_stages * l.output_stage_bytes;
    l.shared_bytes =
        (int)max_i64(l.barriers_offset + wgmma_fixed_bytes(p), SM_SHARED_BYTES / (t->blocks_per_sm + 1));
    return l;
}

size_t wgmma_packed_bytes(const problem *p)
{
    const int steps = wgmma_filter_steps(p);
    return (size_t)ceil_div(p->inputs[CONV_FILTER].dims[0], GROUP_CHANNELS) * (size_t)steps *
           (size_t)operand_parts(p) * GROUP_WEIGHT_BYTES;
}
