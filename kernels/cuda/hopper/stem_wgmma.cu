/* A network's first convolution in 16 bits, with the conversion of its input and the max pool after it.
 *
 * Computes  y = pool(act(conv(x, w) + bias)), for up to 4 input channels in any layout, fp32 or stored.
 * Patch     The block converts its input to cells of two neighbouring pixels, one cell for each output
 *           column. What two taps see for 8 columns is then contiguous, so the tensor cores read the patch as
 *           it lies, and one product covers 4 taps of 64 columns.
 * Pool      In registers: down the rows as they are computed, and then across with one shuffle.
 * Needs     Strides 1 or 2, no dilation, and a filter up to 8x8.
 * Budget    One warpgroup. Its phases follow each other, and the other blocks on the SM fill the gaps. */
#include "kernels/cuda/hopper/async_copy.cuh"
#include "kernels/cuda/hopper/stem_layout.h"
#include "kernels/cuda/hopper/tensor_map.h"
#include "kernels/cuda/hopper/wgmma.cuh"
#include "kernels/cuda/launch.cuh"

namespace
{

constexpr int CHUNKS = STEM_COLUMNS / 8;

/* Index 0 is rows, and 1 is columns. */
struct stem_args {
    stem_layout layout;
    window conv;
    activation act, clip;
    divisor tiles_across, tiles_down, patch_columns;
    int input_size[2], conv_size[2], input_channels, output_channels, output_rows;
    uint32_t input_strides[4];
    bool input_is_float;
    const void *input;
    const char *weights;
    const float *bias;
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

template <class T, class Input>
__device__ void load_patch(const stem_args &a, const tile_corner &tile, uint32_t patch)
{
    /* A channel that is not there has zero weights, and reads the last one again. */
    const Input *channels[4];
#pragma unroll
    for (int c = 0; c < 4; c++) {
        channels[c] = static_cast<const Input *>(a.input) + int64_t(tile.image) * a.input_strides[AXIS_N] +
                      min(c, a.input_channels - 1) * a.input_strides[AXIS_C];
        asm volatile("" : "+l"(channels[c])); /* Or it is added up anew for every load. */
        __builtin_assume(__isGlobal(channels[c]));
    }
    const int cells = a.layout.patch_cells[0] * a.layout.patch_cells[1];
    const int top = tile.conv[0] * a.conv.stride[0] - a.conv.pad_begin[0];
    const int left = tile.conv[1] * a.conv.stride[1] - a.conv.pad_begin[1];
#pragma unroll 1
    for (int first = threadIdx.x; first < cells; first += CELLS_IN_FLIGHT * STEM_THREADS) {
        Input values[CELLS_IN_FLIGHT][8] = {};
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
            if (index < cells) store_floats(cell, &shared_at<T>(patch + index * CELL_BYTES));
        }
    }
}

/* A thread's part of one row: two channels in each word, for its two columns of each chunk. */
using packed_row = uint32_t[CHUNKS][2];

template <class T, int PRODUCTS>
__device__ void convolve_row(const stem_args &a, uint32_t shared, int row, float2 bias, packed_row &out)
{
    const uint32_t row_cells = a.layout.patch_cells[1], cells_apart = a.conv.stride[1] == 1 ? 2 : 1;
    plain_operand weights = {(shared + a.layout.weights_offset) / 16, STEM_CHANNELS};
    plain_operand pixels = {(shared + a.layout.patch_offset) / 16 + row * a.conv.stride[0] * row_cells,
                            cells_apart};
    float sums[STEM_COLUMNS / 2];
#pragma unroll
    for (int i = 0; i < STEM_COLUMNS / 2; i++) sums[i] = i % 4 < 2 ? bias.x : bias.y;
    pin_sums(sums);
    begin_products();
    int taps_down = a.conv.size[0];
#pragma unroll 1
    do {
        begin_products();
#pragma unroll
        for (int i = 0; i < PRODUCTS; i++)
            multiply_async<T, STEM_COLUMNS>(sums, weights.after(i), pixels.after(i), true);
        commit_products();
        weights = weights.after(PRODUCTS);
        pixels.start += row_cells;
    } while (--taps_down > 0);
    wait_for_products(sums);
#pragma unroll
    for (int i = 0; i < 2 * CHUNKS; i++)
        out[i / 2][i % 2] = pack_pair<T>(sums[i / 2 * 4 + i % 2], sums[i / 2 * 4 + i % 2 + 2]);
}

/* The thread's two channels of a pixel, in a row of the output under the 128-byte swizzle. */
template <class T> __device__ void write_pair(const stem_args &a, uint32_t row, int column, uint32_t pair)
{
    const int word = threadIdx.x / 4;
    shared_at<uint32_t>(row + column * 128 + (word / 4 ^ column % 8) * 16 + word % 4 * 4) =
        clip_pair<T>(pair, pack_pair<T>(a.clip.alpha, a.clip.alpha), pack_pair<T>(a.clip.beta, a.clip.beta));
}

/* A window starts at each of the thread's even columns. Its third column is the next lane's. */
template <class T>
__device__ void pool_across(const stem_args &a, const tile_corner &tile, packed_row &values, uint32_t row)
{
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * CHUNKS; i++)
        if (unsigned(tile.conv[1] + i / 2 * 8 + lane % 4 * 2 + i % 2) >= a.conv_size[1])
            values[i / 2][i % 2] = pack_pair<T>(-INFINITY, -INFINITY);
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        const uint32_t offered = lane % 4 ? values[chunk][0] : values[(chunk + 1) % CHUNKS][0];
        const uint32_t third = __shfl_sync(~0u, offered, lane + 1, 4),
                       two = max_pair<T>(values[chunk][0], values[chunk][1]);
        write_pair<T>(a, row, chunk * 4 + lane % 4,
                      a.layout.pool.size[1] == 3 ? max_pair<T>(two, third) : two);
    }
}

template <class T, int PRODUCTS>
__device__ void compute_rows(const stem_args &a, const tile_corner &tile, uint32_t shared, float2 bias)
{
    const window &pool = a.layout.pool;
    const uint32_t lowest = pack_pair<T>(-INFINITY, -INFINITY);
    packed_row largest, latest;
#pragma unroll
    for (int i = 0; i < 2 * CHUNKS; i++) largest[i / 2][i % 2] = lowest;
    uint32_t output = shared;
#pragma unroll 1
    for (int row = 0, window_end = pool.size[0] - 1; row < a.layout.conv_rows; row++) {
#pragma unroll
        for (int i = 0; i < 2 * CHUNKS; i++) latest[i / 2][i % 2] = lowest;
        if (unsigned(tile.conv[0] + row) < a.conv_size[0])
            convolve_row<T, PRODUCTS>(a, shared, row, bias, latest);
        if (pool.size[0] == 1) {
#pragma unroll
            for (int i = 0; i < 2 * CHUNKS; i++)
                write_pair<T>(a, output, i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2, latest[i / 2][i % 2]);
        } else {
#pragma unroll
            for (int i = 0; i < 2 * CHUNKS; i++)
                largest[i / 2][i % 2] = max_pair<T>(largest[i / 2][i % 2], latest[i / 2][i % 2]);
            if (row < window_end) continue;
            pool_across<T>(a, tile, largest, output);
            window_end += 2;
#pragma unroll
            for (int i = 0; i < 2 * CHUNKS; i++)
                largest[i / 2][i % 2] = pool.size[0] == 3 ? latest[i / 2][i % 2] : lowest;
        }
        output += a.layout.output_row_bytes;
    }
}

/* Activations other than a clip, in a loop over the finished tile. */
template <class T> __device__ void activate_tile(const stem_args &a, uint32_t shared)
{
    __syncthreads();
#pragma unroll 2
    for (int offset = threadIdx.x * sizeof(T); offset < a.layout.patch_offset;
         offset += STEM_THREADS * sizeof(T))
        shared_at<T>(shared + offset) = T(activate(a.act, float(shared_at<T>(shared + offset))));
}

template <class T, int PRODUCTS>
__global__ __maxnreg__(STEM_REGISTERS) void conv_stem_wgmma(const __grid_constant__ CUtensorMap output,
                                                            const __grid_constant__ stem_args a)
{
    extern __shared__ __align__(1024) char memory[];
    const uint32_t shared = __cvta_generic_to_shared(memory), barrier = shared + a.layout.barrier_offset;
    const bool first_warp = __shfl_sync(~0u, threadIdx.x / 32, 0) == 0;
    if (first_warp && elected()) {
        const int bytes = a.layout.barrier_offset - a.layout.weights_offset;
        barrier_init(barrier, 1);
        barrier_expect(barrier, bytes);
        fence_for_async_readers();
        load_bytes(shared + a.layout.weights_offset, a.weights + blockIdx.y * bytes, bytes, barrier);
        prefetch_map(output);
    }
    const tile_corner tile(a);
    const int channel = blockIdx.y * STEM_CHANNELS + threadIdx.x / 4 * 2;
    const float2 bias = channel < a.output_channels ? float2{a.bias[channel], a.bias[channel + 1]} : float2{};
    wait_and_start_next_kernel();
    if (a.input_is_float)
        load_patch<T, float>(a, tile, shared + a.layout.patch_offset);
    else
        load_patch<T, T>(a, tile, shared + a.layout.patch_offset);
    fence_for_async_readers();
    __syncthreads(); /* The patch and the barrier are there. */
    barrier_wait(barrier, 0);

    compute_rows<T, PRODUCTS>(a, tile, shared, bias);
    if (!activation_is_clip(a.act)) activate_tile<T>(a, shared);
    fence_for_async_readers();
    __syncthreads(); /* The result is there. */
    if (first_warp && elected()) {
        for (int row = 0; row < a.layout.tile[0] && tile.output[0] + row < a.output_rows; row++)
            store_box(output,
                      {int(blockIdx.y * STEM_CHANNELS), tile.output[1], tile.output[0] + row, tile.image},
                      shared + row * a.layout.output_row_bytes);
        wait_for_stores_to_read();
    }
}

template <class T> auto kernel_for(const stem_layout &l)
{
    return l.products_per_row == 1 ? conv_stem_wgmma<T, 1> : conv_stem_wgmma<T, 2>;
}

} // namespace

const char *stem_wgmma_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const conv_params &conv = p->params.conv;
    const conv_sizes z = conv_sizes_of(p);
    const stem_layout l = stem_layout_of(p, config->choice[0]);
    stem_args a = {l,
                   conv.window,
                   conv.activation,
                   activation_clip_part(conv.activation),
                   divisor(l.tiles[1]),
                   divisor(l.tiles[0]),
                   divisor(l.patch_cells[1]),
                   {z.h, z.w},
                   {z.p, z.q},
                   z.c,
                   z.k,
                   int(p->output.dims[AXIS_H])};
    const tensor &x = p->inputs[CONV_INPUT];
    for (int axis = 0; axis < 4; axis++) a.input_strides[axis] = x.strides[axis];
    a.input_is_float = x.type == ELEM_F32;
    a.input = args->inputs[CONV_INPUT];
    a.weights = static_cast<const char *>(args->packed);
    a.bias = static_cast<const float *>(args->inputs[CONV_BIAS]);
    CUtensorMap output;
    if (const char *failure = map_rectangles({&p->output, args->output}, l.tile[1], 1, &output))
        return failure;
    const dim3 grid(z.n * l.tiles[0] * l.tiles[1], ceil_div(z.k, STEM_CHANNELS));
    return launch_kernel(p->output.type == ELEM_F16 ? kernel_for<half>(l) : kernel_for<bfloat>(l),
                         {grid, STEM_THREADS, l.shared_bytes}, args, output, a);
}
