#include "kernels/cuda/conv/common/packing.h"

#include "kernels/cuda/device/tf32.h"

#include <stdlib.h>
#include <string.h>

static int storage_bytes(const problem *p)
{
    return elem_bytes(conv_weight_type(p));
}

static int64_t row_length(const problem *p)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims;
    return dims[1] * dims[2] * dims[3];
}

int64_t packed_row_pitch(const problem *p)
{
    return round_up(row_length(p), CHUNK_BYTES / storage_bytes(p));
}

static size_t rows_bytes(const problem *p)
{
    return filter_terms_bytes(p) +
           (size_t)(p->inputs[CONV_FILTER].dims[0] * packed_row_pitch(p) * storage_bytes(p));
}

static bool pack_rows(const problem *p, const float *const *constants, void *packed)
{
    const size_t length = (size_t)row_length(p),
                 pitch_bytes = (size_t)(packed_row_pitch(p) * storage_bytes(p));
    float *row = malloc(length * sizeof *row);
    if (!row) return false;
    char *rows = conv_pack_terms(p, constants, packed);
    for (int k = 0; k < p->inputs[CONV_FILTER].dims[0]; k++) {
        conv_filter_row(p, constants, k, row);
        elems_from_float(conv_weight_type(p), row, length, rows + k * pitch_bytes);
    }
    free(row);
    return true;
}

const weight_packing row_packing = {.bytes = rows_bytes, .pack = pack_rows};

/* The fewest groups that make whole chunks of input and of output, repeated until they fill a panel. */
static int64_t groups_per_bundle(int64_t groups, int64_t inputs, int64_t outputs, int chunk_elems)
{
    int64_t count = 1;
    while (count * inputs % chunk_elems || count * outputs % chunk_elems) count *= 2;
    return min_i64(groups, count * max_i64(1, PANEL_CHANNELS / (count * outputs)));
}

gemm_layout gemm_layout_of(const problem *p, int step_chunks)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims, groups = p->params.conv.groups;
    gemm_layout layout = {.chunk_elems = CHUNK_BYTES / storage_bytes(p)};
    const int64_t bundled = groups_per_bundle(groups, dims[1], dims[0] / groups, layout.chunk_elems);
    layout.bundles = (int)ceil_div(groups, bundled);
    layout.bundle_inputs = (int)(bundled * dims[1]);
    layout.bundle_outputs = (int)(bundled * dims[0] / groups);
    layout.bundle_rows = (int)round_up(layout.bundle_outputs, PANEL_CHANNELS);
    layout.tap_chunks = (int)ceil_div(layout.bundle_inputs, layout.chunk_elems);
    layout.steps = ceil_div(dims[2] * dims[3] * layout.tap_chunks, step_chunks);
    return layout;
}

static size_t steps_bytes(const problem *p, int step_chunks)
{
    const gemm_layout layout = gemm_layout_of(p, step_chunks);
    const int64_t rows = layout.steps * layout.bundles * layout.bundle_rows + MAX_TILE_CHANNELS;
    return filter_terms_bytes(p) + (size_t)(rows * step_chunks * CHUNK_BYTES);
}

/* Puts one row's values for one step into that step's part of the packed weights. */
typedef void place_row(const problem *p, float *values, int64_t row, int step_chunks, void *step);

static bool pack_steps(const problem *p, const float *const *constants, int step_chunks, place_row *place,
                       void *packed)
{
    const gemm_layout layout = gemm_layout_of(p, step_chunks);
    const int64_t *dims = p->inputs[CONV_FILTER].dims, group_outputs = dims[0] / p->params.conv.groups;
    const int64_t tap_elems = (int64_t)layout.tap_chunks * layout.chunk_elems;
    const int64_t step_elems = (int64_t)step_chunks * layout.chunk_elems, length = layout.steps * step_elems;
    const int64_t step_bytes = (int64_t)layout.bundles * layout.bundle_rows * step_chunks * CHUNK_BYTES;
    float *padded = malloc((size_t)(length + row_length(p)) * sizeof *padded);
    if (!padded) return false;
    float *dense = padded + length;
    char *steps = conv_pack_terms(p, constants, packed);
    for (int k = 0; k < dims[0]; k++) {
        const int64_t in_bundle = k % layout.bundle_outputs,
                      first_input = in_bundle / group_outputs * dims[1];
        const int64_t row = (int64_t)(k / layout.bundle_outputs) * layout.bundle_rows + in_bundle;
        conv_filter_row(p, constants, k, dense);
        memset(padded, 0, (size_t)length * sizeof *padded);
        for (int64_t tap = 0; tap < dims[2] * dims[3]; tap++)
            memcpy(padded + tap * tap_elems + first_input, dense + tap * dims[1],
                   (size_t)dims[1] * sizeof *dense);
        for (int64_t step = 0; step < layout.steps; step++)
            place(p, padded + step * step_elems, row, step_chunks, steps + step * step_bytes);
    }
    free(padded);
    return true;
}

static void place_transposed(const problem *p, float *values, int64_t row, int step_chunks, void *step)
{
    enum { DEPTH = DIRECT_STEP_CHUNKS * CHUNK_BYTES / sizeof(float) };
    (void)p, (void)step_chunks;
    float *column =
        (float *)step + row / PANEL_CHANNELS * PANEL_CHANNELS * DEPTH + (row % PANEL_CHANNELS ^ 1);
    for (int64_t i = 0; i < DEPTH; i++) column[i * PANEL_CHANNELS] = values[i];
}

static size_t direct_bytes(const problem *p)
{
    return steps_bytes(p, DIRECT_STEP_CHUNKS);
}

static bool pack_direct(const problem *p, const float *const *constants, void *packed)
{
    return pack_steps(p, constants, DIRECT_STEP_CHUNKS, place_transposed, packed);
}

const weight_packing direct_packing = {.bytes = direct_bytes, .pack = pack_direct};

/* Overwrites values. */
static void convert_for_mma(const problem *p, float *values, size_t count, void *to)
{
    if (p->precision == PRECISION_TF32 && !conv_is_quantised(p))
        for (size_t i = 0; i < count; i++) values[i] = nearest_tf32(values[i]);
    elems_from_float(conv_weight_type(p), values, count, to);
}

static void place_swizzled(const problem *p, float *values, int64_t row, int step_chunks, void *step)
{
    char chunks[MMA_STEP_CHUNKS][CHUNK_BYTES];
    convert_for_mma(p, values, (size_t)(step_chunks * CHUNK_BYTES / storage_bytes(p)), chunks);
    for (int i = 0; i < step_chunks; i++)
        memcpy((char *)step + (row * step_chunks + (i ^ MMA_SWIZZLE(row, step_chunks))) * CHUNK_BYTES,
               chunks[i], CHUNK_BYTES);
}

static size_t mma_bytes(const problem *p)
{
    return steps_bytes(p, MMA_STEP_CHUNKS);
}

static bool pack_mma(const problem *p, const float *const *constants, void *packed)
{
    return pack_steps(p, constants, MMA_STEP_CHUNKS, place_swizzled, packed);
}

const weight_packing mma_packing = {.bytes = mma_bytes, .pack = pack_mma};

static size_t mma_half_step_bytes(const problem *p)
{
    return steps_bytes(p, MMA_HALF_STEP_CHUNKS);
}

static bool pack_mma_half_steps(const problem *p, const float *const *constants, void *packed)
{
    return pack_steps(p, constants, MMA_HALF_STEP_CHUNKS, place_swizzled, packed);
}

const weight_packing mma_half_step_packing = {.bytes = mma_half_step_bytes, .pack = pack_mma_half_steps};

enum { SLAB_TAPS = 9, MAX_SLAB_CHUNKS = 4, MAX_SLAB_TERMS = SLAB_TAPS * MAX_SLAB_CHUNKS * CHUNK_BYTES / 2 };

int slab_channels(const problem *p)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims, width = dims[1], groups = p->params.conv.groups;
    if (groups == 1 || width == 1 || dims[0] != groups * width || dims[0] % 8 || dims[2] != 3 || dims[3] != 3)
        return 0;
    for (int chunks = 2; chunks <= MAX_SLAB_CHUNKS; chunks++) {
        const int channels = chunks * CHUNK_BYTES / storage_bytes(p);
        if (channels % 8 == 0 && channels % width == 0) return channels;
    }
    return 0;
}

/* Of one output channel's filter, in whole pairs. */
static int64_t slab_row_chunks(const problem *p)
{
    return round_up(SLAB_TAPS * slab_channels(p) * storage_bytes(p) / CHUNK_BYTES, 2);
}

static size_t slabs_bytes(const problem *p)
{
    return (size_t)(round_up(p->inputs[CONV_FILTER].dims[0], slab_channels(p)) * slab_row_chunks(p) *
                    CHUNK_BYTES);
}

/* dense is the filter of the slab's channel own, which has channels in all. */
static void place_in_slab(const problem *p, const float *dense, int64_t own, int64_t channels,
                          uint32_t (*pairs)[2])
{
    const int64_t width = p->inputs[CONV_FILTER].dims[1], chunks = slab_row_chunks(p),
                  run = SLAB_RUN(channels);
    float padded[MAX_SLAB_TERMS] = {0};
    uint32_t words[SLAB_TAPS * MAX_SLAB_CHUNKS][4];
    for (int64_t tap = 0; tap < SLAB_TAPS; tap++)
        memcpy(padded + tap * channels + own / width * width, dense + tap * width,
               (size_t)width * sizeof *dense);
    convert_for_mma(p, padded, (size_t)(chunks * CHUNK_BYTES / storage_bytes(p)), words);
    const int64_t block = (own / (4 * run) * run + own % run) / 2, column = own / run % 4 * 2 + own % 2;
    for (int64_t chunk = 0; chunk < chunks; chunk++)
        for (int word = 0; word < 4; word++)
            pairs[(chunk / 2 * channels + block * 8 + column) * 4 + word][chunk % 2] = words[chunk][word];
}

static bool pack_slabs(const problem *p, const float *const *constants, void *packed)
{
    const int64_t outputs = p->inputs[CONV_FILTER].dims[0], channels = slab_channels(p);
    for (int64_t first = 0; first < outputs; first += channels) {
        void *slab = (char *)packed + first * slab_row_chunks(p) * CHUNK_BYTES;
        for (int64_t own = 0; own < channels && first + own < outputs; own++) {
            float dense[MAX_SLAB_TERMS];
            conv_filter_row(p, constants, (int)(first + own), dense);
            place_in_slab(p, dense, own, channels, slab);
        }
    }
    return true;
}

const weight_packing slab_packing = {.bytes = slabs_bytes, .pack = pack_slabs};
