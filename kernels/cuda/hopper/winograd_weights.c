/* Winograd's filters: transformed, scaled, split into parts, and packed as they will lie in shared memory. */
#include "kernels/cuda/hopper/winograd.h"

#include "kernels/cpu/thread_pool.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TAPS = 9, LEAST_EXPONENT = -100 };
enum { TASK_CHANNELS = 16, MOST_THREADS = 8, WEIGHTS_A_THREAD = 1 << 19 };

/* Of one output channel: a block of input channels for each tap. */
typedef struct filter_block {
    float taps[TAPS][BLOCK_CHANNELS];
} filter_block;

typedef void block_packer(const problem *p, const filter_block *filter, int64_t k, int64_t block,
                          char *weights);

static int64_t output_channels(const problem *p)
{
    return p->inputs[CONV_FILTER].dims[0];
}

static int64_t input_blocks(const problem *p)
{
    return ceil_div(p->inputs[CONV_FILTER].dims[1], BLOCK_CHANNELS);
}

size_t winograd_weights_offset(const problem *p)
{
    return (size_t)round_up(output_channels(p), 256) * sizeof(float);
}

static int largest_exponent(const float *values, int64_t count)
{
    float largest = ldexpf(1, LEAST_EXPONENT);
    for (int64_t i = 0; i < count; i++)
        if (fabsf(values[i]) > largest && isfinite(values[i])) largest = fabsf(values[i]);
    return ilogbf(largest);
}

typedef struct packing_job {
    const problem *problem;
    const float *const *constants;
    block_packer *packer;
    float *rows; /* One filter for each thread. */
    void *packed;
} packing_job;

static void pack_channel(const packing_job *job, int k, float *row)
{
    const problem *p = job->problem;
    const int64_t channels = p->inputs[CONV_FILTER].dims[1];
    conv_filter_row(p, job->constants, CONV_FILTER, k, row);
    const float scale = ldexpf(1, SCALED_EXPONENT - largest_exponent(row, channels * TAPS));
    ((float *)job->packed)[k] = 1 / scale;
    for (int64_t first = 0; first < channels; first += BLOCK_CHANNELS) {
        filter_block filter = {0};
        for (int tap = 0; tap < TAPS; tap++)
            for (int64_t c = 0; c < min_i64(BLOCK_CHANNELS, channels - first); c++)
                filter.taps[tap][c] = row[tap * channels + first + c] * scale;
        job->packer(p, &filter, k, first / BLOCK_CHANNELS, (char *)job->packed + winograd_weights_offset(p));
    }
}

static void pack_task(const void *context, int64_t task, int thread)
{
    const packing_job *job = context;
    float *row = job->rows + thread * job->problem->inputs[CONV_FILTER].dims[1] * TAPS;
    const int64_t end = min_i64((task + 1) * TASK_CHANNELS, output_channels(job->problem));
    for (int64_t k = task * TASK_CHANNELS; k < end; k++) pack_channel(job, (int)k, row);
}

/* One large filter would take longer than all the rest of an engine, so several threads share it. */
static bool pack_blocks(const problem *p, const float *const *constants, block_packer *packer, void *packed)
{
    const int64_t row_elems = p->inputs[CONV_FILTER].dims[1] * TAPS;
    const int threads = (int)min_i64(min_i64(usable_cores(), MOST_THREADS),
                                     1 + output_channels(p) * row_elems / WEIGHTS_A_THREAD);
    const packing_job job = {p, constants, packer, malloc((size_t)(threads * row_elems) * sizeof(float)),
                             packed};
    if (!job.rows) return false;
    thread_pool *pool = thread_pool_create(threads); /* With none, this thread packs all. */
    thread_pool_for(pool, threads, ceil_div(output_channels(p), TASK_CHANNELS), pack_task, &job);
    thread_pool_destroy(pool);
    free(job.rows);
    return true;
}

/* to = factors[0] * taps[0] + factors[1] * taps[stride] + factors[2] * taps[2 * stride], for a block. */
static void combine(const float factors[3], const float *taps, int64_t stride, float *restrict to)
{
    stride *= BLOCK_CHANNELS;
    for (int c = 0; c < BLOCK_CHANNELS; c++)
        to[c] = factors[0] * taps[c] + factors[1] * taps[stride + c] + factors[2] * taps[2 * stride + c];
}

/* Leaves in the first half what fp16 holds of it, and puts the rest in the second. */
static void split_into_parts(float halves[2 * BLOCK_CHANNELS])
{
    uint16_t high[BLOCK_CHANNELS];
    float *low = halves + BLOCK_CHANNELS;
    elems_from_float(ELEM_F16, halves, BLOCK_CHANNELS, high);
    elems_to_float(ELEM_F16, high, BLOCK_CHANNELS, low);
    for (int c = 0; c < BLOCK_CHANNELS; c++) low[c] = halves[c] - low[c];
}

/* The swizzle exchanges the row's 16-byte pieces by its number. */
static void write_row(elem_type type, const float halves[2 * BLOCK_CHANNELS], int64_t row, char *operand)
{
    char pieces[OPERAND_ROW_BYTES / 16][16];
    elems_from_float(type, halves, 2 * (size_t)BLOCK_CHANNELS, pieces);
    for (int64_t i = 0; i < OPERAND_ROW_BYTES / 16; i++)
        memcpy(operand + row * OPERAND_ROW_BYTES + (i ^ row % 8) * 16, pieces[i], 16);
}

/* A point's powers, over the product of its distances to the other finite points. */
#define AT_POINT(x, other)                                                                                   \
    {                                                                                                        \
        1 / DISTANCES(x, other), (x) / DISTANCES(x, other), (x) * (x) / DISTANCES(x, other)                  \
    }
#define DISTANCES(x, other) (2 * (x) * (x) * ((x) * (x) - (other) * (other)))
static const float TILE_TRANSFORM[TILE_INPUTS][3] = {
    {1 / (NEAR_POINT * NEAR_POINT * FAR_POINT * FAR_POINT), 0, 0},
    AT_POINT(NEAR_POINT, FAR_POINT),
    AT_POINT(-NEAR_POINT, FAR_POINT),
    AT_POINT(FAR_POINT, NEAR_POINT),
    AT_POINT(-FAR_POINT, NEAR_POINT),
    {0, 0, 1}};

static int64_t staged_position_bytes(const problem *p)
{
    return round_up(output_channels(p), PRODUCT_CHANNELS) * round_up(input_blocks(p), 2) * OPERAND_ROW_BYTES;
}

/* {positions, tiles of output channels, blocks, rows}. The rows' order gives a thread four neighbours. */
static void pack_staged_block(const problem *p, const filter_block *filter, int64_t k, int64_t block,
                              char *weights)
{
    const int64_t row = k % PRODUCT_CHANNELS / 16 * 16 + k / 2 % 2 * 8 + k / 4 % 4 * 2 + k % 2;
    const int64_t position_bytes = staged_position_bytes(p);
    weights +=
        (k / PRODUCT_CHANNELS * round_up(input_blocks(p), 2) + block) * PRODUCT_CHANNELS * OPERAND_ROW_BYTES;
    for (int i = 0; i < TILE_INPUTS; i++) {
        float columns[3][BLOCK_CHANNELS], halves[2 * BLOCK_CHANNELS];
        for (int s = 0; s < 3; s++) combine(TILE_TRANSFORM[i], filter->taps[s], 3, columns[s]);
        for (int j = 0; j < TILE_INPUTS; j++, weights += position_bytes) {
            combine(TILE_TRANSFORM[j], columns[0], 1, halves);
            split_into_parts(halves);
            write_row(ELEM_F16, halves, row, weights);
        }
    }
}

static size_t staged_bytes(const problem *p)
{
    return winograd_weights_offset(p) + (size_t)(POSITIONS * staged_position_bytes(p));
}

static bool pack_staged(const problem *p, const float *const *constants, void *packed)
{
    return pack_blocks(p, constants, pack_staged_block, packed);
}

const weight_packing staged_packing = {staged_bytes, pack_staged};

static const float PAIR_TRANSFORM[PAIR_POSITIONS][3] = {
    {1, 0, 0}, {0.5f, 0.5f, 0.5f}, {0.5f, -0.5f, 0.5f}, {0, 0, 1}};

static int64_t fused_block_bytes(const problem *p)
{
    return (int64_t)fused_parts(p) * PAIR_POSITIONS / 2 * STEP_WEIGHT_BYTES;
}

/* The rows' order gives a thread two neighbouring channels. */
static int64_t fused_row(int64_t k)
{
    return k / 16 * 16 + k % 2 * 8 + k / 2 % 8;
}

/* {groups of output channels, blocks, steps, filter rows, rows}. */
static void pack_fused32_block(const problem *p, const filter_block *filter, int64_t k, int64_t block,
                               char *weights)
{
    const int64_t row = fused_row(k % GROUP_ROWS);
    weights += (k / GROUP_ROWS * input_blocks(p) + block) * fused_block_bytes(p);
    for (int position = 0; position < PAIR_POSITIONS; position += 2 / fused_parts(p)) {
        for (int tap = 0; tap < TAPS; tap += 3, weights += TAP_WEIGHT_BYTES) {
            float halves[2 * BLOCK_CHANNELS];
            combine(PAIR_TRANSFORM[position], filter->taps[tap], 1, halves);
            if (fused_parts(p) == 2)
                split_into_parts(halves);
            else
                combine(PAIR_TRANSFORM[position + 1], filter->taps[tap], 1, halves + BLOCK_CHANNELS);
            write_row(ELEM_F16, halves, row, weights);
        }
    }
}

/* {tiles of output channels, passes, blocks, filter rows, rows}. */
static void pack_fused16_block(const problem *p, const filter_block *filter, int64_t k, int64_t block,
                               char *weights)
{
    enum { TILE_ROWS = 2 * GROUP_ROWS };
    static const int positions[2][2] = {{1, 2}, {0, 3}};
    for (int pass = 0; pass < 2; pass++) {
        const int64_t step = (k / TILE_ROWS * 2 + pass) * input_blocks(p) + block;
        for (int64_t r = 0; r < 3; r++) {
            float halves[2 * BLOCK_CHANNELS];
            combine(PAIR_TRANSFORM[positions[pass][0]], filter->taps[3 * r], 1, halves);
            combine(PAIR_TRANSFORM[positions[pass][1]], filter->taps[3 * r], 1, halves + BLOCK_CHANNELS);
            write_row(precision_storage(p->precision), halves, fused_row(k % TILE_ROWS),
                      weights + (3 * step + r) * TILE_ROWS * OPERAND_ROW_BYTES);
        }
    }
}

static size_t fused_bytes(const problem *p)
{
    const int64_t groups = round_up(ceil_div(output_channels(p), GROUP_ROWS), 2);
    return winograd_weights_offset(p) + (size_t)(groups * input_blocks(p) * fused_block_bytes(p));
}

static bool pack_fused(const problem *p, const float *const *constants, void *packed)
{
    return pack_blocks(p, constants, has_16_bit_maps(p) ? pack_fused16_block : pack_fused32_block, packed);
}

const weight_packing fused_packing = {fused_bytes, pack_fused};
