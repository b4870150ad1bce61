/* The wgmma convolution's shared memory, and its weights, which are packed as they will lie there. */
#include "kernels/cuda/hopper/wgmma_layout.h"

#include <stdlib.h>
#include <string.h>

enum { SWIZZLE_BYTES = 8 * ROW_BYTES, LARGEST_OWN_INBOX = 32 * 1024 };

static int step_channels(const problem *p)
{
    return ROW_BYTES / elem_bytes(precision_storage(p->precision));
}

/* In fp32 each operand is a high and a low part. */
static int operand_parts(const problem *p)
{
    return p->precision == PRECISION_FP32 ? 2 : 1;
}

static int filter_steps(const problem *p, int filter)
{
    const int64_t *dims = p->inputs[filter].dims;
    return problem_has(p, filter) ? (int)(ceil_div(dims[1], step_channels(p)) * dims[2] * dims[3]) : 0;
}

static int last_slices(const problem *p, int filter)
{
    const int64_t channels = problem_has(p, filter) ? p->inputs[filter].dims[1] : 1;
    return (int)ceil_div((channels - 1) % step_channels(p) + 1, step_channels(p) / STEP_SLICES);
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
    l->main_loads = filter_steps(p, CONV_FILTER) / l->steps_per_load;
    l->loads = l->main_loads + filter_steps(p, CONV_SIDE_FILTER);
    l->steps = l->loads * l->steps_per_load;
    l->last_main_slices = last_slices(p, CONV_FILTER);
    l->last_side_slices = last_slices(p, CONV_SIDE_FILTER);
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
    l.inbox_bytes = t->split > 1 ? t->groups * GROUP_CHANNELS * t->pixels * (int)sizeof(float) : 0;
    l.inbox_over_stages = l.inbox_bytes * t->tenants > LARGEST_OWN_INBOX;

    l.pixels_offset = t->weight_stages * l.weight_stage_bytes;
    const int stages_end = l.pixels_offset + t->pixel_stages * l.pixel_stage_bytes;
    l.inbox_offset = l.inbox_over_stages ? 0 : stages_end;
    l.output_offset = (int)max_i64(stages_end, l.inbox_offset + l.inbox_bytes);
    l.barriers_offset = l.output_offset + t->output_stages * l.output_stage_bytes;
    l.shared_bytes = (int)max_i64(l.barriers_offset + BARRIER_BYTES, SM_SHARED_BYTES / (t->tenants + 1));
    return l;
}

static size_t packed_bytes(const problem *p)
{
    const int steps = filter_steps(p, CONV_FILTER) + filter_steps(p, CONV_SIDE_FILTER);
    return (size_t)ceil_div(p->inputs[CONV_FILTER].dims[0], GROUP_CHANNELS) * (size_t)steps *
           (size_t)operand_parts(p) * GROUP_WEIGHT_BYTES;
}

/* Tensor cores would drop the low bits instead. */
static float round_to_tf32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffff) < 0x7f7ff000) bits = (bits + 0x1000) & 0xffffe000;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The swizzle exchanges the row's 16-byte pieces by its number. */
static void write_row(const void *row, int k, char *stage)
{
    for (size_t piece = 0; piece < ROW_BYTES / 16; piece++)
        memcpy(stage + (size_t)(k % GROUP_CHANNELS) * ROW_BYTES + (piece ^ (size_t)k % 8) * 16,
               (const char *)row + piece * 16, 16);
}

static void pack_step(const problem *p, const float *values, int64_t count, int k, char *stage)
{
    float high[ROW_BYTES / sizeof(float)] = {0}, low[ROW_BYTES / sizeof(float)] = {0};
    const elem_type storage = precision_storage(p->precision);
    if (storage != ELEM_F32) elems_from_float(storage, values, (size_t)count, high);
    for (int64_t i = 0; storage == ELEM_F32 && i < count; i++) {
        high[i] = round_to_tf32(values[i]);
        low[i] = round_to_tf32(values[i] - high[i]);
    }
    write_row(high, k, stage);
    if (operand_parts(p) == 2) write_row(low, k, stage + GROUP_WEIGHT_BYTES);
}

/* Returns the stage after the filter's last. */
static char *pack_filter(const problem *p, const float *const *constants, int filter, int k, float *row,
                         char *stage)
{
    if (!problem_has(p, filter)) return stage;
    const int64_t *dims = p->inputs[filter].dims, channels = dims[1], taps = dims[2] * dims[3];
    conv_filter_row(p, constants, filter, k, row);
    for (int64_t first = 0; first < channels; first += step_channels(p)) {
        for (int64_t tap = 0; tap < taps; tap++) {
            pack_step(p, row + tap * channels + first, min_i64(step_channels(p), channels - first), k, stage);
            stage += (size_t)operand_parts(p) * GROUP_WEIGHT_BYTES;
        }
    }
    return stage;
}

/* [64 output channels][block of input channels][tap][part], each a swizzled stage of 64 rows. */
static bool pack(const problem *p, const float *const *constants, void *packed)
{
    const int64_t channels = p->inputs[CONV_FILTER].dims[0];
    const size_t group_bytes = packed_bytes(p) / (size_t)ceil_div(channels, GROUP_CHANNELS);
    const int64_t row_elems =
        max_i64(filter_steps(p, CONV_FILTER), filter_steps(p, CONV_SIDE_FILTER)) * step_channels(p);
    float *row = calloc((size_t)row_elems + 1, sizeof *row);
    if (!row) return false;
    for (int k = 0; k < channels; k++) {
        char *stage = (char *)packed + (size_t)(k / GROUP_CHANNELS) * group_bytes;
        stage = pack_filter(p, constants, CONV_FILTER, k, row, stage);
        pack_filter(p, constants, CONV_SIDE_FILTER, k, row, stage);
    }
    free(row);
    return true;
}

const weight_packing wgmma_packing = {packed_bytes, pack};
