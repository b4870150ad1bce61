/* Which problems the wgmma stem takes, how it tiles them, and its weights. */
#include "kernels/cuda/conv/stem/wgmma_layout.h"

#include "kernels/activation.h"
#include "kernels/cuda/conv/common/scaled_parts.h"

#include <math.h>
#include <stdio.h>

enum { PIXEL_CHANNELS = 4, LARGEST_FILTER = 2 * PRODUCT_TAPS };

static int products_per_row(const problem *p)
{
    return (int)ceil_div(p->inputs[CONV_FILTER].dims[3], PRODUCT_TAPS);
}

static bool is_wide(const problem *p)
{
    return conv_operand_type(p) == ELEM_F32;
}

static int parts_of(const problem *p)
{
    return is_wide(p) && p->precision == PRECISION_FP32 ? 2 : 1;
}

static int filter_part_bytes(const problem *p)
{
    return (int)p->inputs[CONV_FILTER].dims[2] * products_per_row(p) * PRODUCT_WEIGHT_BYTES;
}

/* For floats, the factors that undo the filters' scales follow the parts. */
static int tile_weight_bytes(const problem *p)
{
    return parts_of(p) * filter_part_bytes(p) + (is_wide(p) ? STEM_CHANNELS * (int)sizeof(float) : 0);
}

static int channel_tiles(const problem *p)
{
    return (int)ceil_div(p->inputs[CONV_FILTER].dims[0], STEM_CHANNELS);
}

stem_layout stem_layout_of(const problem *p, int tile_rows)
{
    const conv_params *conv = &p->params.conv;
    const window no_pool = {.size = {1, 1}, .stride = {1, 1}};
    stem_layout l = {.pool = conv->fusions & FUSE_MAX_POOL ? conv->pool : no_pool};
    const int most_columns = (STEM_COLUMNS - l.pool.size[1]) / l.pool.stride[1] + 1;
    l.tiles[0] = (int)ceil_div(p->output.dims[AXIS_H], tile_rows);
    l.tiles[1] = (int)ceil_div(p->output.dims[AXIS_W], most_columns);
    l.tile[0] = tile_rows;
    l.tile[1] = (int)ceil_div(p->output.dims[AXIS_W], l.tiles[1]);
    l.conv_rows = (tile_rows - 1) * l.pool.stride[0] + l.pool.size[0];
    l.products_per_row = products_per_row(p);
    l.patch_cells[0] = (l.conv_rows - 1) * conv->window.stride[0] + conv->window.size[0];
    l.patch_cells[1] = STEM_COLUMNS + (l.products_per_row * PRODUCT_TAPS - 2) / conv->window.stride[1];
    l.output_row_bytes =
        is_wide(p) ? 0 : STEM_COLUMNS / l.pool.stride[1] * STEM_CHANNELS * elem_bytes(p->output.type);
    /* The patch is not last, because compute-sanitizer takes an operand whose halves overlap for a dense one.
     */
    l.patch_offset = tile_rows * l.output_row_bytes;
    l.plane_bytes = (int)round_up((int64_t)l.patch_cells[0] * l.patch_cells[1] * CELL_BYTES, 128);
    l.filter_part_bytes = filter_part_bytes(p);
    l.weights_offset = l.patch_offset + (is_wide(p) ? 2 : 1) * l.plane_bytes;
    l.barrier_offset = l.weights_offset + tile_weight_bytes(p);
    l.table_offset = l.barrier_offset + STEM_MAXIMA_OFFSET + STEM_THREADS / 32 * (int)sizeof(float);
    l.shared_bytes = l.table_offset + requantisation_table_bytes(p);
    return l;
}

/* Every window must hold a pixel of the map. */
static bool supports_pool(const problem *p)
{
    const window *w = &p->params.conv.pool;
    const conv_sizes z = conv_sizes_of(p);
    for (int axis = 0; axis < 2; axis++)
        if (w->dilation[axis] != 1 || w->stride[axis] != 2 || w->size[axis] < 2 || w->size[axis] > 3 ||
            w->pad_begin[axis] >= w->size[axis] ||
            (p->output.dims[AXIS_H + axis] - 1) * 2 - w->pad_begin[axis] >= (axis ? z.q : z.p))
            return false;
    return activation_is_clip(p->params.conv.activation);
}

static bool supports(const problem *p, const device_desc *device)
{
    const conv_params *conv = &p->params.conv;
    const conv_sizes z = conv_sizes_of(p);
    for (int axis = 0; axis < 2; axis++)
        if (conv->window.stride[axis] > 2 || conv->window.dilation[axis] != 1 ||
            conv->window.size[axis] > LARGEST_FILTER)
            return false;
    /* Offsets within an image are 32 bits. */
    if ((int64_t)z.h * z.w * max_i64(tensor_pixel_pitch(&p->inputs[CONV_INPUT]), z.c) > INT32_MAX)
        return false;
    /* TMA stores whole pieces of 16 bytes. */
    if (conv_is_quantised(p) && (p->output.type != ELEM_Q8 || tensor_writable_channels(&p->output) % 16))
        return false;
    return device->architecture == 90 && conv->groups == 1 && z.c <= PIXEL_CHANNELS && z.k % 8 == 0 &&
           channel_tiles(p) <= 64 && tensor_has_aligned_pixels(&p->output) &&
           !problem_has(p, CONV_RESIDUAL) && (!(conv->fusions & FUSE_MAX_POOL) || supports_pool(p));
}

static kernel_cost estimate(const problem *p, const device_desc *device, const stem_layout *l)
{
    const wgmma_stem_constants *fit = &device->calibration->wgmma_stem;
    const double products =
        (double)l->conv_rows * l->filter_part_bytes / PRODUCT_WEIGHT_BYTES * (parts_of(p) == 2 ? 3 : 1);
    const int cells = l->patch_cells[0] * l->patch_cells[1];
    const double output_bytes = (double)l->tile[0] * l->tile[1] * STEM_CHANNELS * elem_bytes(p->output.type);
    const double row_values = STEM_CHANNELS * STEM_COLUMNS / 32.0 / (l->pool.stride[0] * l->pool.stride[1]);
    const double value_instructions =
        requantisation_is_table(p) ? 0 : fit->activation_factor * conv_activation_instructions(device, p);
    const kernel_demand demand = {
        .blocks = p->output.dims[AXIS_N] * l->tiles[0] * l->tiles[1] * channel_tiles(p),
        .threads = STEM_THREADS,
        .registers = STEM_REGISTERS,
        .shared_bytes = l->shared_bytes,
        .memory_bytes = problem_bytes(p),
        .unit = MATH_TENSOR_16BIT,
        .multiply_adds = products * STEM_CHANNELS * STEM_COLUMNS * 16,
        .l2_bytes = tile_weight_bytes(p) + cells * fit->cell_bytes + fit->output_factor * output_bytes,
        /* Cells that start off a 128-byte line cost as much as two. */
        .shared_traffic_bytes = products * fit->operand_factor * PRODUCT_WEIGHT_BYTES + l->shared_bytes +
                                (is_wide(p) ? 4.0 * l->plane_bytes : output_bytes),
        .warp_instructions = cells * fit->cell[is_wide(p)] +
                             l->conv_rows * (fit->row[is_wide(p)] + row_values * value_instructions),
        .stall_clocks = fit->start[is_wide(p)] +
                        fit->load_stall * (double)ceil_div(cells, (int64_t)CELLS_IN_FLIGHT * STEM_THREADS) +
                        fit->row_stall[is_wide(p)] * l->conv_rows,
    };
    return cost_estimate(device, &demand);
}

static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    static const int tile_rows[] = {1, 2, 3, 4}; /* Taller ones leave too few blocks on an SM. */
    if (!supports(p, device)) return 0;
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(tile_rows) && tile_rows[i] <= p->output.dims[AXIS_H]; i++) {
        const stem_layout l = stem_layout_of(p, tile_rows[i]);
        if (p->output.dims[AXIS_N] * l.tiles[0] * l.tiles[1] > INT32_MAX) continue;
        configs[count] = (kernel_config){.choice = {tile_rows[i]}, .cost = estimate(p, device, &l)};
        snprintf(configs[count++].label, sizeof configs->label, "%dx%d pixels", l.tile[0], l.tile[1]);
    }
    return count;
}

static const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    if (conv_is_quantised(p)) return quantised_stem_launch(p, config, args);
    return (is_wide(p) ? wide_stem_launch : narrow_stem_launch)(p, config, args);
}

static size_t packed_bytes(const problem *p)
{
    return filter_terms_bytes(p) + (size_t)channel_tiles(p) * (size_t)tile_weight_bytes(p);
}

/* {filter row, pair of taps, row of the product}, each a cell. A thread gets the accumulators of rows i and i
 * + 8 of its warp's 16, so those are neighbouring channels. */
static void pack_part(const problem *p, const float *taps, int k, char *part)
{
    const int64_t *filter = p->inputs[CONV_FILTER].dims;
    const int64_t row = k % STEM_CHANNELS / 16 * 16 + k % 2 * 8 + k % 16 / 2;
    for (int64_t tap = 0; tap < filter[2] * filter[3]; tap++) {
        const int64_t slot = tap / filter[3] * products_per_row(p) * PRODUCT_TAPS + tap % filter[3];
        elems_from_float(conv_operand_type(p) == ELEM_BF16 ? ELEM_BF16 : ELEM_F16, taps + tap * filter[1],
                         (size_t)filter[1],
                         part + (slot / 2 * STEM_CHANNELS + row) * CELL_BYTES + slot % 2 * CELL_BYTES / 2);
    }
}

/* Returns the factor that undoes it. */
static float scale_taps(float *taps, size_t count)
{
    float largest = LEAST_SCALED;
    for (size_t i = 0; i < count; i++)
        if (isfinite(taps[i])) largest = fmaxf(largest, fabsf(taps[i]));
    const float scale = ldexpf(1, SCALED_EXPONENT - ilogbf(largest));
    for (size_t i = 0; i < count; i++) taps[i] *= scale;
    return 1 / scale;
}

static void keep_low_parts(float *taps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t rounded;
        float high;
        elems_from_float(ELEM_F16, &taps[i], 1, &rounded);
        elems_to_float(ELEM_F16, &rounded, 1, &high);
        taps[i] -= high;
    }
}

static void make_unit_positive(float *taps, size_t count, filter_terms *terms)
{
    if (terms->unit >= 0) return;
    for (size_t i = 0; i < count; i++) taps[i] = -taps[i];
    *terms = (filter_terms){-terms->sum, -terms->unit};
}

static bool pack(const problem *p, const float *const *constants, void *packed)
{
    const size_t count = channel_elems(p, CONV_FILTER), part_bytes = (size_t)filter_part_bytes(p);
    float taps[LARGEST_FILTER * LARGEST_FILTER * PIXEL_CHANNELS];
    char *tiles = conv_pack_terms(p, constants, packed);
    for (int k = 0; k < p->inputs[CONV_FILTER].dims[0]; k++) {
        char *tile = tiles + (int64_t)(k / STEM_CHANNELS) * tile_weight_bytes(p);
        conv_filter_row(p, constants, k, taps);
        if (conv_is_quantised(p)) make_unit_positive(taps, count, (filter_terms *)packed + k);
        if (is_wide(p))
            ((float *)(tile + parts_of(p) * part_bytes))[k % STEM_CHANNELS] = scale_taps(taps, count);
        pack_part(p, taps, k, tile);
        if (parts_of(p) == 1) continue;
        keep_low_parts(taps, count);
        pack_part(p, taps, k, tile + part_bytes);
    }
    return true;
}

const kernel_def conv_stem_wgmma = {
    .name = "conv_stem_sm90",
    .family = "stem",
    .op = OP_CONV,
    .types = REAL_CONV_KERNEL,
    .fusions = FUSE_RAW_INPUT | FUSE_MAX_POOL | FUSE_REQUANTISATION,
    .packing = &(const weight_packing){.bytes = packed_bytes, .pack = pack},
    .configure = configure,
    .launch = launch,
};
