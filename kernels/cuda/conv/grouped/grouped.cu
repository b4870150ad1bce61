/* Grouped 3x3 convolution with few channels a group, on the tensor cores.
 *
 * Computes  y = act(conv(x, w) + bias + residual) in any precision, with fp32 accumulators.
 * Needs     Groups that form slabs (packing.h), strides of 1 or 2, no dilation, and aligned pixels.
 * Tile      Up to 16 columns of several output rows, which may span images, and a slab for each of 4 warps.
 * Budget    The patch of input under the tile. Other blocks on the SM hide the wait for it.
 * Why       There is so little arithmetic that gathering the input once for each tap, as mma.cuh does, would
 *           take most of the time. Here it is copied once, and ldmatrix finds each tap within the patch.
 */
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/common/fragment.cuh"
#include "kernels/cuda/conv/common/packing.h"
#include "kernels/cuda/device/launch.cuh"

#include <stdio.h>

namespace
{

constexpr int SIDE = 3, TAPS = SIDE * SIDE, WARPS = 4, THREADS = 32 * WARPS, MAX_COLUMNS = 16;
enum { CHOICE_ROWS, CHOICE_COLUMNS };

/* In the patch. An odd number of chunks puts 8 neighbours in different banks. */
__host__ __device__ constexpr int pixel_bytes(int slab_chunks)
{
    return (WARPS * slab_chunks + 1) * CHUNK_BYTES;
}
__host__ __device__ constexpr int fragments_of(int slab_chunks)
{
    return (TAPS * slab_chunks + 1) / 2;
}
__host__ __device__ constexpr int registers_of(int slab_channels, int slab_chunks, precision mode)
{
    const int weights = fragments_of(slab_chunks) * slab_channels / 4 * (mode == PRECISION_FP32 ? 2 : 1);
    return weights <= 40 ? 96 : weights <= 96 ? 168 : 255;
}

/* The batch is one tall image, in which every image has its own padding. */
struct grouped_args {
    conv_epilogue epilogue;
    const char *input;
    const uint2 *filter;
    int64_t input_pitch_bytes;
    int channels, height, width, output_width, output_rows;
    int stride[2], pad[2];
    int tile_rows, patch_columns, patch_row_bytes;
    divisor output_height, padded_height, tile_columns, channel_tiles, column_tiles;
    bool backwards;
};

/* Where the windows of one of the batch's output rows start in the tall image. */
__device__ int top_of(const grouped_args &a, int row)
{
    const int p = a.output_height.take(row);
    return row * (int)a.padded_height.value + p * a.stride[0];
}

struct tile_origin {
    int row, column, channel;
    int rows, top;
};

/* A thread takes one chunk of a column down the patch. */
template <class T, int CHUNKS> __device__ void copy_patch(const grouped_args &a, const tile_origin &tile)
{
    constexpr unsigned PIXEL_CHUNKS = WARPS * CHUNKS, COLUMNS = THREADS / PIXEL_CHUNKS;
    const int rows = top_of(a, tile.row + tile.rows - 1) + SIDE - tile.top;
    const int byte = threadIdx.x % PIXEL_CHUNKS * CHUNK_BYTES,
              in_pixel = tile.channel * (int)sizeof(T) + byte;
    const int columns = threadIdx.x < COLUMNS * PIXEL_CHUNKS ? a.patch_columns : 0;
#pragma unroll 1
    for (int column = threadIdx.x / PIXEL_CHUNKS; column < columns; column += COLUMNS) {
        const int x = tile.column * a.stride[1] + column - a.pad[1];
        const bool has_column = (unsigned)x < (unsigned)a.width && in_pixel < a.channels * (int)sizeof(T);
        char *to = dynamic_shared_memory() + column * pixel_bytes(CHUNKS) + byte;
        int first = 0;
#pragma unroll 1
        do {
            pdl_wait(); /* After all that needs no input. The other threads wait at the barrier. */
#pragma unroll
            for (int row = first; row < first + SIDE; row++) {
                int n = tile.top + row;
                const int y = a.padded_height.take(n) - a.pad[0];
                const int64_t from = ((n * a.height + y) * a.width + x) * a.input_pitch_bytes + in_pixel;
                copy_chunk_async(to + row * a.patch_row_bytes, a.input + from,
                                 has_column && (unsigned)y < (unsigned)a.height, row < rows);
            }
        } while ((first += SIDE) < rows);
    }
    commit_copies();
}

/* From a window's corner to a chunk of its sum. One past the last has zero weights, and repeats the last. */
template <int CHUNKS> __device__ int chunk_offset(const grouped_args &a, int chunk)
{
    const int real = min(chunk, TAPS * CHUNKS - 1), tap = real / CHUNKS;
    return tap / SIDE * a.patch_row_bytes + tap % SIDE * pixel_bytes(CHUNKS) + real % CHUNKS * CHUNK_BYTES;
}

/* A lane's outputs are some runs of channels from k on, for two pixels, of which a negative one is absent. */
template <class T, bool PLAIN, int BLOCKS>
__device__ void write_accumulators(const conv_epilogue &e, const int (&pixels)[2], int k,
                                   const float (&acc)[BLOCKS][4])
{
    constexpr int RUN = SLAB_RUN(8 * BLOCKS), RUNS = 2 * BLOCKS / RUN;
    float values[4 * BLOCKS];
#pragma unroll
    for (int i = 0; i < 2 * RUNS; i++) {
        const int pixel = pixels[i / RUNS], first = i % RUNS * RUN;
        float residual[RUN] = {};
        if (e.residual && pixel >= 0) load_floats(residual_at<T>(e, pixel, k + 4 * first), residual);
#pragma unroll
        for (int v = 0; v < RUN; v++)
            values[i * RUN + v] = acc[(first + v) / 2][i / RUNS * 2 + v % 2] + residual[v];
    }
    activate_all<T, PLAIN>(e.act, values);
#pragma unroll
    for (int i = 0; i < 2 * RUNS; i++) {
        float run[RUN];
#pragma unroll
        for (int v = 0; v < RUN; v++) run[v] = values[i * RUN + v];
        if (pixels[i / RUNS] >= 0)
            store_floats(run, output_at<T>(e, pixels[i / RUNS], k + 4 * (i % RUNS * RUN)));
    }
}

__device__ inline int output_pixel(const grouped_args &a, const tile_origin &tile, int index)
{
    const int column = tile.column + a.tile_columns.take(index);
    return index < tile.rows && column < a.output_width ? (tile.row + index) * a.output_width + column : -1;
}

template <precision MODE, int CHANNELS, bool PLAIN>
__global__ void __maxnreg__(registers_of(CHANNELS, CHANNELS * sizeof(storage_of<MODE>) / CHUNK_BYTES, MODE))
    conv_grouped_3x3(const __grid_constant__ grouped_args a)
{
    if (!code_has_mma<storage_of<MODE>>()) return;
    using T = storage_of<MODE>;
    constexpr int CHUNKS = CHANNELS * sizeof(T) / CHUNK_BYTES, FRAGMENTS = fragments_of(CHUNKS);
    constexpr int BLOCKS = CHANNELS / 8, RUN = SLAB_RUN(CHANNELS);
    pdl_trigger();
    int index = a.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    tile_origin tile;
    tile.channel = a.channel_tiles.take(index) * WARPS * CHANNELS;
    tile.column = a.column_tiles.take(index) * a.tile_columns.value;
    tile.row = index * a.tile_rows;
    tile.rows = min(a.tile_rows, a.output_rows - tile.row);
    tile.top = top_of(a, tile.row);

    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int slab = tile.channel / CHANNELS + warp, k = slab * CHANNELS + lane % 4 * RUN;
    const bool has_slab = slab * CHANNELS < a.channels, has_channels = k < a.channels;
    held_weights<MODE, BLOCKS> weights[FRAGMENTS];
    const uint2 *filter = a.filter + (has_slab ? (int64_t)slab * FRAGMENTS * BLOCKS * 32 : 0) + lane;
#pragma unroll
    for (int i = 0; i < FRAGMENTS * BLOCKS; i++) {
        const uint2 pair = filter[i * 32];
        weights[i / BLOCKS].words[i % BLOCKS][0] = pair.x, weights[i / BLOCKS].words[i % BLOCKS][1] = pair.y;
    }
    float biases[2 * BLOCKS];
#pragma unroll
    for (int i = 0; i < 2 * BLOCKS; i++)
        biases[i] = has_channels ? a.epilogue.bias[k + i / RUN * 4 * RUN + i % RUN] : 0;

    copy_patch<T, CHUNKS>(a, tile);
#pragma unroll
    for (auto &fragment : weights) fragment.prepare();
    wait_for_copies<0>();
    __syncthreads(); /* The patch has arrived. */

    /* Every warp does a round, or the assembler would put off its preparations until it knew. */
    const int pixels = has_slab ? tile.rows * a.tile_columns.value : 1;
    int first = 0;
#pragma unroll 1
    do {
        int row = min(first + lane % 16, pixels - 1);
        const int column = a.tile_columns.take(row);
        const char *corner = dynamic_shared_memory() +
                             (top_of(a, tile.row + row) - tile.top) * a.patch_row_bytes +
                             column * a.stride[1] * pixel_bytes(CHUNKS) + warp * CHUNKS * CHUNK_BYTES;
        float acc[BLOCKS][4];
#pragma unroll
        for (int i = 0; i < 4 * BLOCKS; i++) acc[i / 4][i % 4] = biases[i / 4 * 2 + i % 2];
#pragma unroll
        for (int i = 0; i < FRAGMENTS; i++) {
            /* The upper half of the warp names the second chunk, which as a rule is the first one's
             * neighbour. */
            const int offset = chunk_offset<CHUNKS>(a, 2 * i);
            const int to_second = CHUNKS % 2 == 0 ? CHUNK_BYTES : chunk_offset<CHUNKS>(a, 2 * i + 1) - offset;
            uint32_t inputs[4];
            load_matrices(corner + lane / 16 * to_second + offset, inputs);
            weights[i].multiply(inputs, acc);
        }
        const int own[2] = {output_pixel(a, tile, first + lane / 4),
                            output_pixel(a, tile, first + lane / 4 + 8)};
        if (has_channels) write_accumulators<T, PLAIN>(a.epilogue, own, k, acc);
        __syncwarp(); /* ldmatrix needs the whole warp. */
    } while ((first += 16) < pixels);
}

/* One size of tile, applied to a problem. */
struct patching {
    conv_sizes z;
    int slab, slab_chunks;
    int rows, columns, patch_rows, patch_columns, patch_row_bytes;
    int channel_tiles, column_tiles;
    int64_t blocks;

    patching(const problem *p, int tile_rows, int tile_columns)
        : z(conv_sizes_of(p)), slab(slab_channels(p)), rows(tile_rows), columns(tile_columns)
    {
        const int *stride = p->params.conv.window.stride;
        const int borders =
            z.p % rows == 0 ? 0 : (int)min_i64(z.n - 1, ceil_div(rows - 1, z.p)); /* Between images. */
        slab_chunks = slab * elem_bytes(p->output.type) / CHUNK_BYTES;
        patch_rows = (rows - 1) * stride[0] + SIDE + borders * (SIDE - stride[0]);
        patch_columns = (columns - 1) * stride[1] + SIDE;
        /* The banks run on from a row's last output to the next row's first. */
        const int ahead = (patch_columns - columns) * pixel_bytes(slab_chunks);
        patch_row_bytes = columns * pixel_bytes(slab_chunks) + (int)round_up(ahead, 128);
        channel_tiles = (int)ceil_div(z.k, (int64_t)WARPS * slab);
        column_tiles = (int)ceil_div(z.q, columns);
        blocks = ceil_div((int64_t)z.n * z.p, rows) * column_tiles * channel_tiles;
    }
    int shared_bytes() const { return patch_rows * patch_row_bytes; }
};

kernel_cost estimate(const problem *p, const device_desc *device, const patching &t)
{
    const auto &fit = device->calibration->grouped;
    const int fragments = fragments_of(t.slab_chunks), stride = p->params.conv.window.stride[1];
    const warp_work work = fragments_work(fragments, 16, t.slab, p->precision, device);
    const double rounds = (double)ceil_div((int64_t)t.rows * t.columns, 16);
    const double tile_pixel_bytes = WARPS * t.slab_chunks * CHUNK_BYTES;
    const double patch_bytes = t.patch_rows * t.patch_columns * tile_pixel_bytes;
    const double output_bytes =
        t.rows * t.columns * tile_pixel_bytes * (problem_has(p, CONV_RESIDUAL) ? 2 : 1);
    const double filter_bytes = WARPS * t.slab * fragments * FRAGMENT_BYTES;
    kernel_demand demand = {t.blocks, THREADS, registers_of(t.slab, t.slab_chunks, p->precision),
                            t.shared_bytes(), problem_bytes(p)};
    demand.unit = work.unit;
    demand.multiply_adds = WARPS * rounds * work.multiply_adds;
    demand.l2_bytes = patch_bytes + output_bytes + filter_bytes;
    demand.shared_traffic_bytes = demand.l2_bytes + WARPS * rounds * work.shared_bytes * stride;
    demand.warp_instructions =
        WARPS * rounds * (work.instructions + fit.round) + patch_bytes / 512 * fit.copy;
    demand.stall_clocks = fit.start + patch_bytes / fit.patch_rate +
                          rounds * (fit.round_stall + fit.fragment_stall * fragments);
    demand.counts_its_ends = true;
    return cost_estimate(device, &demand);
}

bool is_supported(const problem *p)
{
    const window &w = p->params.conv.window;
    const tensor *x = &p->inputs[CONV_INPUT];
    for (int axis = 0; axis < 2; axis++)
        if (w.stride[axis] > 2 || w.dilation[axis] > 1 || w.pad_begin[axis] >= SIDE ||
            w.pad_end[axis] >= SIDE)
            return false;
    /* The tall image's rows, padding and all, must fit in an int. */
    return slab_channels(p) && tensor_has_aligned_pixels(x) && epilogue_moves_vectors(p) &&
           tensor_elems(x) / x->dims[AXIS_C] < INT32_MAX / 8;
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (!device_has_mma(device, conv_operand_type(p)) || !is_supported(p)) return 0;
    const conv_sizes z = conv_sizes_of(p);
    const int columns = (int)ceil_div(z.q, ceil_div(z.q, MAX_COLUMNS));
    const int most_pixels[] = {16, 32, 64, 112, 208};
    int count = 0;
    for (const int pixels : most_pixels) {
        const int rows = (int)min_i64(pixels / columns, (int64_t)z.n * z.p);
        const kernel_cost cost = estimate(p, device, patching(p, rows, columns));
        if (cost.blocks_per_sm == 0 || (count > 0 && rows == configs[count - 1].choice[CHOICE_ROWS])) break;
        kernel_config &config = configs[count++];
        config = {{rows, columns}, "", cost};
        snprintf(config.label, sizeof config.label, "%d rows of %d", rows, columns);
    }
    return count;
}

template <precision MODE, int CHANNELS> auto instance_for(bool plain)
{
    return plain ? conv_grouped_3x3<MODE, CHANNELS, true> : conv_grouped_3x3<MODE, CHANNELS, false>;
}

template <precision MODE> auto instance_for(int slab, bool plain) -> void (*)(grouped_args)
{
    if constexpr (sizeof(storage_of<MODE>) == 4)
        return slab == 8 ? instance_for<MODE, 8>(plain) : instance_for<MODE, 16>(plain);
    else
        return slab == 16   ? instance_for<MODE, 16>(plain)
               : slab == 24 ? instance_for<MODE, 24>(plain)
                            : instance_for<MODE, 32>(plain);
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const patching t(p, config->choice[CHOICE_ROWS], config->choice[CHOICE_COLUMNS]);
    const conv_sizes &z = t.z;
    const window &w = p->params.conv.window;
    const grouped_args a = {epilogue_of(p, args),
                            static_cast<const char *>(args->inputs[CONV_INPUT]),
                            static_cast<const uint2 *>(args->packed),
                            tensor_pixel_pitch(&p->inputs[CONV_INPUT]) * elem_bytes(p->output.type),
                            z.k,
                            z.h,
                            z.w,
                            z.q,
                            z.n * z.p,
                            {w.stride[0], w.stride[1]},
                            {w.pad_begin[0], w.pad_begin[1]},
                            t.rows,
                            t.patch_columns,
                            t.patch_row_bytes,
                            divisor(z.p),
                            divisor((z.p - 1) * w.stride[0] + SIDE),
                            divisor(t.columns),
                            divisor(t.channel_tiles),
                            divisor(t.column_tiles),
                            args->backwards};
    const auto kernel =
        p->precision == PRECISION_FP32   ? instance_for<PRECISION_FP32>(t.slab, a.epilogue.is_plain)
        : p->precision == PRECISION_TF32 ? instance_for<PRECISION_TF32>(t.slab, a.epilogue.is_plain)
        : p->precision == PRECISION_FP16 ? instance_for<PRECISION_FP16>(t.slab, a.epilogue.is_plain)
                                         : instance_for<PRECISION_BF16>(t.slab, a.epilogue.is_plain);
    return launch_kernel(kernel, {dim3((unsigned)t.blocks), THREADS, t.shared_bytes()}, args, a);
}

} // namespace

extern "C" const kernel_def conv_grouped_3x3_kernel = {
    .name = "conv_grouped_3x3",
    .family = "grouped",
    .op = OP_CONV,
    .types = FLOAT_CONV_KERNEL,
    .packing = &slab_packing,
    .configure = configure,
    .launch = launch,
};
