/* A network's first convolution, with the conversion of its input and the max pool after it.
 *
 * Computes  y = pool(act(conv(x, w) + bias)), for up to 4 input channels in any layout, fp32 or stored.
 * Patch     The block converts its input to cells of two neighbouring pixels, one cell for each output
 *           column. What two taps see for 8 columns is then contiguous, so the tensor cores read the patch as
 *           it lies, and one product covers 4 taps of 64 columns.
 * Pool      In registers: down the rows as they are computed, and then across with one shuffle.
 * Needs     Strides 1 or 2, no dilation, and a filter up to 8x8.
 * Budget    One warpgroup. Its phases follow each other, and the other blocks on the SM fill the gaps. */
#ifndef CNNRT_KERNELS_CUDA_CONV_STEM_WGMMA_TILE_CUH
#define CNNRT_KERNELS_CUDA_CONV_STEM_WGMMA_TILE_CUH

#include "kernels/cuda/conv/stem/wgmma_layout.h"
#include "kernels/cuda/device/activate.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/scheduling.cuh"
#include "kernels/cuda/device/tma.cuh"
#include "kernels/cuda/device/wgmma.cuh"

constexpr int CHUNKS = STEM_COLUMNS / 8;

/* Index 0 is rows, and 1 is columns. */
struct stem_args {
    stem_layout layout;
    window conv;
    gpu_activation act;
    activation clip;
    divisor tiles_across, tiles_down, patch_columns;
    int input_size[2], conv_size[2], input_channels, output_channels, output_rows;
    uint32_t input_strides[4];
    bool input_is_float;
    const void *input;
    const char *weights;
    const float *bias;

    stem_args(const problem *p, const kernel_config *config, const launch_args *args)
        : layout(stem_layout_of(p, config->choice[0])), conv(p->params.conv.window),
          act(gpu_activation_of(p->params.conv.activation, p->precision)), clip(activation_clip_part(act)),
          tiles_across(layout.tiles[1]), tiles_down(layout.tiles[0]), patch_columns(layout.patch_cells[1]),
          input_is_float(p->inputs[CONV_INPUT].type == ELEM_F32), input(args->inputs[CONV_INPUT]),
          weights(packed_filter(p, args)), bias(static_cast<const float *>(args->inputs[CONV_BIAS]))
    {
        const conv_sizes z = conv_sizes_of(p);
        input_size[0] = z.h, input_size[1] = z.w, conv_size[0] = z.p, conv_size[1] = z.q;
        input_channels = z.c, output_channels = z.k, output_rows = int(p->output.dims[AXIS_H]);
        for (int axis = 0; axis < 4; axis++) input_strides[axis] = p->inputs[CONV_INPUT].strides[axis];
    }
};

/* The tile's first pixel in the output and in the convolution's result. */
struct tile_corner {
    int image, output[2], conv[2];

    __device__ tile_corner(const stem_args &a) : image(blockIdx.x)
    {
        output[1] = a.tiles_across.take(image) * a.layout.tile[1];
        output[0] = a.tiles_down.take(image) * a.layout.tile[0];
        for (int axis = 0; axis < 2; axis++)
            conv[axis] = output[axis] * a.layout.pool.stride[axis] - a.layout.pool.pad_begin[axis];
    }
};

inline launch_shape stem_shape(const problem *p, const stem_layout &l)
{
    return {dim3(p->output.dims[AXIS_N] * l.tiles[0] * l.tiles[1],
                 ceil_div(p->output.dims[AXIS_C], STEM_CHANNELS)),
            STEM_THREADS, l.shared_bytes};
}

/* By one thread. The barrier then waits for the weights. */
__device__ inline void load_stem_weights(const stem_args &a, uint32_t shared)
{
    const uint32_t barrier = shared + a.layout.barrier_offset;
    const int bytes = a.layout.barrier_offset - a.layout.weights_offset;
    mbarrier_init(barrier, 1);
    mbarrier_expect(barrier, bytes);
    fence_for_async_readers();
    tma_load_bulk(shared + a.layout.weights_offset, a.weights + blockIdx.y * bytes, bytes, barrier);
}

/* The first of the thread's two. */
__device__ inline int own_channel()
{
    return blockIdx.y * STEM_CHANNELS + threadIdx.x / 4 * 2;
}

__device__ inline float2 own_bias(const stem_args &a)
{
    const int channel = own_channel();
    return channel < a.output_channels ? float2{a.bias[channel], a.bias[channel + 1]} : float2{};
}

/* Calls keep(index, cell) for each of the thread's cells, which lie STEM_THREADS apart. */
template <class Input, class Keep>
__device__ void load_cells(const stem_args &a, const tile_corner &tile, Keep keep, Input padding = {})
{
    /* A channel that is not there has zero weights, and reads the last one again. */
    const Input *channels[4];
#pragma unroll
    for (int c = 0; c < 4; c++) {
        channels[c] = static_cast<const Input *>(a.input) + int64_t(tile.image) * a.input_strides[AXIS_N] +
                      min(c, a.input_channels - 1) * a.input_strides[AXIS_C];
        channels[c] = held_pointer(channels[c]);
    }
    const int cells = a.layout.patch_cells[0] * a.layout.patch_cells[1];
    const int top = tile.conv[0] * a.conv.stride[0] - a.conv.pad_begin[0];
    const int left = tile.conv[1] * a.conv.stride[1] - a.conv.pad_begin[1];
#pragma unroll 1
    for (int first = threadIdx.x; first < cells; first += CELLS_IN_FLIGHT * STEM_THREADS) {
        Input values[CELLS_IN_FLIGHT][8];
#pragma unroll
        for (int i = 0; i < CELLS_IN_FLIGHT * 8; i++) values[i / 8][i % 8] = padding;
#pragma unroll
        for (int i = 0; i < CELLS_IN_FLIGHT; i++) {
            int y = first + i * STEM_THREADS;
            const bool wanted = y < cells;
            const int x = left + a.patch_columns.take(y) * a.conv.stride[1];
            y += top;
#pragma unroll
            for (int pixel = 0; pixel < 2; pixel++) {
                if (!wanted || unsigned(y) >= a.input_size[0] || unsigned(x + pixel) >= a.input_size[1])
                    continue;
                const uint32_t at = y * a.input_strides[AXIS_H] + (x + pixel) * a.input_strides[AXIS_W];
#pragma unroll
                for (int c = 0; c < 4; c++)
                    if (c < 3 || a.input_channels == 4) values[i][4 * pixel + c] = channels[c][at];
            }
        }
#pragma unroll
        for (int i = 0; i < CELLS_IN_FLIGHT; i++) {
            float cell[8];
#pragma unroll
            for (int j = 0; j < 8; j++) cell[j] = float(values[i][j]);
            const int index = first + i * STEM_THREADS;
            if (index < cells) keep(index, cell);
        }
    }
}

/* Starts the products that add one row of the convolution to sums. The addresses are in shared memory. */
template <class T, int PRODUCTS>
__device__ void multiply_row(const stem_args &a, uint32_t filter, uint32_t patch, int row,
                             float (&acc)[STEM_COLUMNS / 2])
{
    const uint32_t row_cells = a.layout.patch_cells[1], cells_apart = a.conv.stride[1] == 1 ? 2 : 1;
    plain_operand weights = {filter / 16, STEM_CHANNELS};
    plain_operand pixels = {patch / 16 + row * a.conv.stride[0] * row_cells, cells_apart};
    int taps_down = a.conv.size[0];
#pragma unroll 1
    do {
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < PRODUCTS; i++)
            wgmma_async<T, STEM_COLUMNS>(acc, weights.after(i), pixels.after(i), true);
        wgmma_commit();
        weights = weights.after(PRODUCTS);
        pixels.start += row_cells;
    } while (--taps_down > 0);
}

/* A thread's part of one row: a pair of channels for its two columns of each chunk. A Rows class has the type
 * of a pair, and computes and writes them. */
template <class Rows> using row_pairs = typename Rows::pair[CHUNKS][2];

/* For the Rows that keep floats. */
struct float_pairs {
    using pair = float2;

    __device__ static pair lowest() { return {-INFINITY, -INFINITY}; }
    __device__ static pair larger(pair x, pair y) { return {max_or_nan(x.x, y.x), max_or_nan(x.y, y.y)}; }
    __device__ static pair of_next_lane(pair own)
    {
        const int next = threadIdx.x % 32 + 1;
        return {__shfl_sync(~0u, own.x, next, 4), __shfl_sync(~0u, own.y, next, 4)};
    }

    __device__ static void pair_up(const float (&acc)[STEM_COLUMNS / 2], pair (&out)[CHUNKS][2])
    {
#pragma unroll
        for (int i = 0; i < 2 * CHUNKS; i++)
            out[i / 2][i % 2] = {acc[i / 2 * 4 + i % 2], acc[i / 2 * 4 + i % 2 + 2]};
    }
};

/* A window starts at each of the thread's even columns. Its third column is the next lane's. */
template <class Rows>
__device__ void pool_across(const stem_args &a, const tile_corner &tile, row_pairs<Rows> &values,
                            const Rows &rows)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * CHUNKS; i++)
        if (unsigned(tile.conv[1] + i / 2 * 8 + lane % 4 * 2 + i % 2) >= a.conv_size[1])
            values[i / 2][i % 2] = Rows::lowest();
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        const auto third = Rows::of_next_lane(lane % 4 ? values[chunk][0] : values[(chunk + 1) % CHUNKS][0]);
        const auto two = Rows::larger(values[chunk][0], values[chunk][1]);
        rows.write(chunk * 4 + lane % 4, a.layout.pool.size[1] == 3 ? Rows::larger(two, third) : two);
    }
}

template <class Rows> __device__ void compute_rows(const stem_args &a, const tile_corner &tile, Rows rows)
{
    const window &pool = a.layout.pool;
    row_pairs<Rows> largest, latest;
#pragma unroll
    for (int i = 0; i < 2 * CHUNKS; i++) largest[i / 2][i % 2] = Rows::lowest();
#pragma unroll 1
    for (int row = 0, window_end = pool.size[0] - 1; row < a.layout.conv_rows; row++) {
#pragma unroll
        for (int i = 0; i < 2 * CHUNKS; i++) latest[i / 2][i % 2] = Rows::lowest();
        if (unsigned(tile.conv[0] + row) < a.conv_size[0]) rows.convolve(row, latest);
        if (pool.size[0] == 1) {
#pragma unroll
            for (int i = 0; i < 2 * CHUNKS; i++)
                rows.write(i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2, latest[i / 2][i % 2]);
        } else {
#pragma unroll
            for (int i = 0; i < 2 * CHUNKS; i++)
                largest[i / 2][i % 2] = Rows::larger(largest[i / 2][i % 2], latest[i / 2][i % 2]);
            if (row < window_end) continue;
            pool_across(a, tile, largest, rows);
            window_end += 2;
#pragma unroll
            for (int i = 0; i < 2 * CHUNKS; i++)
                largest[i / 2][i % 2] = pool.size[0] == 3 ? latest[i / 2][i % 2] : Rows::lowest();
        }
        rows.start_next_output_row();
    }
}

/* The first and the last part of a kernel whose result waits in shared memory for TMA. Returns whether this
 * is the first warp. */
__device__ inline bool start_stem(const stem_args &a, const CUtensorMap &output, uint32_t shared)
{
    const bool first_warp = __shfl_sync(~0u, threadIdx.x / 32, 0) == 0;
    if (first_warp && elected()) {
        load_stem_weights(a, shared);
        tma_prefetch_map(output);
    }
    return first_warp;
}

template <class Rows>
__device__ void compute_and_store(const stem_args &a, const tile_corner &tile, const CUtensorMap &output,
                                  uint32_t shared, bool first_warp, Rows rows)
{
    fence_for_async_readers();
    __syncthreads(); /* The patch and the barrier are there. */
    mbarrier_wait(shared + a.layout.barrier_offset, 0);

    compute_rows(a, tile, rows);
    fence_for_async_readers();
    __syncthreads(); /* The result is there. */
    if (first_warp && elected()) {
        for (int row = 0; row < a.layout.tile[0] && tile.output[0] + row < a.output_rows; row++)
            tma_store(output,
                      {int(blockIdx.y * STEM_CHANNELS), tile.output[1], tile.output[0] + row, tile.image},
                      shared + row * a.layout.output_row_bytes);
        tma_wait_for_stores();
    }
}

#endif
