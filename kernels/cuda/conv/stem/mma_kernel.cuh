/* A network's first convolution, with the conversion of its input and the max pool after it, on mma.sync.
 *
 * Computes  y = pool(act(conv(x, w) + bias)), for up to 4 input channels in any layout, fp32 or stored.
 *           A quantised one goes from fp32 or codes to codes. Rounding is monotonic, so it pools the codes.
 * Tile      A rectangle of output pixels by 64 channels. The block converts the input under it into shared
 *           memory as pixels of 4 channels, convolves into shared memory, and pools from there.
 * Product   One step is 4 taps of 4 channels. The order of a sum's terms is free, so each thread of a quad
 *           loads one whole pixel: any filter, stride or dilation is only a table of offsets.
 * Budget    A warp takes 32 pixels, with 64 accumulators a thread. Blocks stay, and load their weights once.
 */
#ifndef CNNRT_KERNELS_CUDA_CONV_STEM_MMA_KERNEL_CUH
#define CNNRT_KERNELS_CUDA_CONV_STEM_MMA_KERNEL_CUH

#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/device/activate.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/ptx.cuh"

namespace
{

constexpr int PIXEL_CHANNELS = 4, STEP_TAPS = 4, TILE_CHANNELS = 64, WARP_PIXELS = 32, MAX_WARPS = 8;
constexpr int MAX_TAPS = 128, REGISTERS = 128;
constexpr int STEP_WEIGHTS = STEP_TAPS * PIXEL_CHANNELS * TILE_CHANNELS;

/* Index 0 is rows, and 1 is columns. */
struct stem_job {
    window conv, pool;
    gpu_activation act;
    activation clip;
    int input_size[2], conv_size[2], output_size[2], output_tile[2];
    int input_channels, output_channels, steps, tile_count;
    int patch_pixels, conv_pixels, output_pixels; /* Of a tile. */
    divisor patch_columns, conv_columns, output_columns, tiles_across, tiles_down;
    int patch_offset, result_offset, taps_offset, shared_bytes;
    unsigned input_strides[4];
    int64_t output_pitch;
    bool input_is_float;
    const void *input, *weights;
    const float *bias;
    void *output;
    code_scale input_codes;
    requantisation quantised;
};

template <class T> struct alignas(PIXEL_CHANNELS * sizeof(T)) pixel {
    static constexpr int WORDS = sizeof(T);
    uint32_t words[WORDS];
};

/* Padded, so that the pixels of a warp's store fall into different banks. */
__host__ __device__ constexpr int result_pitch(int element_bytes)
{
    return TILE_CHANNELS + (element_bytes == 1 ? 32 : 16 / element_bytes);
}

/* The channel of column `column` of product `product`. A thread's accumulators are then two runs of 8
 * channels. */
__host__ __device__ constexpr int channel_of(int product, int column)
{
    return product / 4 * 32 + column / 2 * 8 + product % 4 * 2 + column % 2;
}

constexpr int LOADS_IN_FLIGHT = 6;

/* The tile's first pixel in the output, in the convolution's result and in the input. */
struct tile_corners {
    int image, output[2], conv[2], input[2];

    __device__ tile_corners(const stem_job &job, int tile) : image(tile)
    {
        output[1] = job.tiles_across.take(image) * job.output_tile[1];
        output[0] = job.tiles_down.take(image) * job.output_tile[0];
#pragma unroll
        for (int axis = 0; axis < 2; axis++) {
            conv[axis] = output[axis] * job.pool.stride[axis] - job.pool.pad_begin[axis];
            input[axis] = conv[axis] * job.conv.stride[axis] - job.conv.pad_begin[axis];
        }
    }
};

/* Some pixels of a patch, on their way from the input to shared memory. A code waits as a float's bits. */
template <class T> struct patch_pixels {
    float values[LOADS_IN_FLIGHT][PIXEL_CHANNELS];

    template <class Input> __device__ static float held(Input x)
    {
        if constexpr (IS_CODE<Input>)
            return __uint_as_float(x);
        else
            return float(x);
    }

    template <class Input> __device__ void load_as(const stem_job &job, const tile_corners &tile, int first)
    {
        const Input *source =
            static_cast<const Input *>(job.input) + int64_t(tile.image) * job.input_strides[AXIS_N];
        const float padding = IS_CODE<Input> ? __int_as_float(job.quantised.input_zero) : 0;
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
            int y = first + i * blockDim.x + threadIdx.x;
            if (first + i * blockDim.x >= job.patch_pixels) break;
            const bool wanted = y < job.patch_pixels;
            const int x = tile.input[1] + job.patch_columns.take(y);
            y += tile.input[0];
            const bool inside = wanted && unsigned(y) < job.input_size[0] && unsigned(x) < job.input_size[1];
            const unsigned at =
                unsigned(y) * job.input_strides[AXIS_H] + unsigned(x) * job.input_strides[AXIS_W];
#pragma unroll
            for (int c = 0; c < PIXEL_CHANNELS; c++)
                values[i][c] = inside && c < job.input_channels
                                   ? held(source[at + c * job.input_strides[AXIS_C]])
                                   : padding;
        }
    }

    __device__ void load(const stem_job &job, const tile_corners &tile, int first)
    {
        if (sizeof(T) == 4 || job.input_is_float)
            load_as<float>(job, tile, first);
        else
            load_as<T>(job, tile, first);
    }

    __device__ void store(const stem_job &job, int first, pixel<T> *patch) const
    {
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
            const int index = first + i * blockDim.x + threadIdx.x;
            if (index >= job.patch_pixels) continue;
            if constexpr (IS_CODE<T>) {
                const auto code = [&](int c) {
                    return job.input_is_float ? job.input_codes.code_of(values[i][c])
                                              : __float_as_uint(values[i][c]);
                };
                patch[index] = {pack_codes(code(0), code(1), code(2), code(3))};
            } else {
                store_floats(values[i], reinterpret_cast<T *>(&patch[index]));
            }
        }
    }
};

__device__ uint32_t low_part(uint32_t bits)
{
    /* It has either sign, so the tensor cores may truncate it. */
    return __float_as_uint(__uint_as_float(bits) - __uint_as_float(round_to_tf32(bits)));
}

template <class T, bool FULL_FP32>
__device__ void multiply(float (&acc)[4], const pixel<T> &upper, const pixel<T> &lower,
                         const pixel<T> &weights)
{
    /* Tensor cores truncate their running sum, so in fp32 it covers one step. */
    float step_acc[4] = {};
#pragma unroll
    for (int i = 0; i < pixel<T>::WORDS; i += 2) {
        const uint32_t x[] = {upper.words[i], lower.words[i], upper.words[i + 1], lower.words[i + 1]};
        const uint32_t *w = weights.words + i;
        if constexpr (sizeof(T) == 2) {
            mma_16x8<T>(acc, x, w[0], w[1]);
        } else {
            const uint32_t high[] = {round_to_tf32(x[0]), round_to_tf32(x[1]), round_to_tf32(x[2]),
                                     round_to_tf32(x[3])};
            if constexpr (FULL_FP32) {
                const uint32_t low[] = {low_part(x[0]), low_part(x[1]), low_part(x[2]), low_part(x[3])};
                mma_16x8<T>(step_acc, low, round_to_tf32(w[0]), round_to_tf32(w[1]));
                mma_16x8<T>(step_acc, high, low_part(w[0]), low_part(w[1]));
            }
            mma_16x8<T>(FULL_FP32 ? step_acc : acc, high, round_to_tf32(w[0]), round_to_tf32(w[1]));
        }
    }
#pragma unroll
    for (int i = 0; FULL_FP32 && i < 4; i++) acc[i] += step_acc[i];
}

/* A step of codes is only 16 bytes deep. */
template <class T, bool>
__device__ void multiply(int (&acc)[4], const pixel<T> &upper, const pixel<T> &lower, const pixel<T> &weights)
{
    shallow_mma_16x8<T>(acc, upper.words[0], lower.words[0], weights.words[0]);
}

/* A thread's accumulators are two runs of 8 channels, for each of four pixels. */
template <class Sum> __device__ Sum sum_at(const Sum (&acc)[2][8][4], int own_pixel, int run, int c)
{
    return acc[own_pixel / 2][run * 4 + c / 2][own_pixel % 2 * 2 + c % 2];
}

template <class T> __device__ T *result_at(T *result, int own_pixel, int run)
{
    const int lane = threadIdx.x % 32, row = threadIdx.x / 32 * WARP_PIXELS + own_pixel * 8 + lane / 4;
    return result + row * result_pitch(sizeof(T)) + channel_of(run * 4, lane % 4 * 2);
}

/* Its sums started from the bias. */
template <class T>
__device__ void store_result(const stem_job &job, const float *, float (&acc)[2][8][4], T *result)
{
    if (!activation_is_clip(job.act)) activate_tile<T>(job.act, reinterpret_cast<float(&)[64]>(acc));
#pragma unroll
    for (int i = 0; i < 8; i++) {
        float values[8];
#pragma unroll
        for (int c = 0; c < 8; c++) values[c] = sum_at(acc, i / 2, i % 2, c);
        store_floats(values, result_at(result, i / 2, i % 2));
    }
}

/* One run of two pixels at a time, or it would spill. */
__device__ void store_result(const stem_job &job, const sum_scale *scales, int (&acc)[2][8][4],
                             uint8_t *result)
{
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int first_pixel = i / 2 * 2, run = i % 2;
        const sum_scale *own = scales + channel_of(run * 4, threadIdx.x % 4 * 2);
        float steps[16];
#pragma unroll
        for (int j = 0; j < 16; j++)
            steps[j] = own[j % 8].of(float(sum_at(acc, first_pixel + j / 8, run, j % 8)));
        job.quantised.finish<false>(steps, [] {});
#pragma unroll
        for (int j = 0; j < 16; j += 8)
            *reinterpret_cast<uint2 *>(result_at(result, first_pixel + j / 8, run)) = {
                saturated_codes(steps + j), saturated_codes(steps + j + 4)};
    }
}

/* A thread has pixels lane / 4 + 8 i of its warp's 32, and windows[i] is where each one's window starts. */
template <class T, bool FULL_FP32>
__device__ void convolve(const stem_job &job, const char *shared, const int (&windows)[4], T *result)
{
    const int lane = threadIdx.x % 32;
    const auto *weights = reinterpret_cast<const pixel<T> *>(shared);
    const auto *patch = reinterpret_cast<const pixel<T> *>(shared + job.patch_offset);
    const int *taps = reinterpret_cast<const int *>(shared + job.taps_offset);
    const auto *terms = reinterpret_cast<const channel_terms<T> *>(taps + MAX_TAPS);
    accumulator_of<T> acc[2][8][4];
#pragma unroll
    for (int i = 0; i < 64; i++) {
        const auto &own = terms[channel_of(i / 4 % 8, lane % 4 * 2 + i % 2)];
        if constexpr (IS_CODE<T>)
            acc[i / 32][i / 4 % 8][i % 4] = own.start;
        else
            acc[i / 32][i / 4 % 8][i % 4] = own;
    }
    int tap = taps[lane % 4];
    for (int step = 0; step < job.steps; step++) {
        pixel<T> x[4];
#pragma unroll
        for (int i = 0; i < 4; i++) x[i] = patch[windows[i] + tap];
        tap = taps[((step + 1) * STEP_TAPS + lane % 4) % MAX_TAPS];
#pragma unroll
        for (int product = 0; product < 8; product++) {
            const pixel<T> w = weights[(step * 8 + product) * 32 + lane];
            multiply<T, FULL_FP32>(acc[0][product], x[0], x[1], w);
            multiply<T, FULL_FP32>(acc[1][product], x[2], x[3], w);
        }
    }
    store_result(job, terms, acc, result);
}

template <class T> __device__ uint32_t larger(uint32_t a, uint32_t b)
{
    if constexpr (IS_CODE<T>)
        return __vmaxu4(a, b);
    else if constexpr (sizeof(T) == 2)
        return max_pair<T>(a, b);
    else
        return __float_as_uint(max_or_nan(__uint_as_float(a), __uint_as_float(b)));
}

/* A clip follows the pool, which gives the same for less work. Codes have had theirs. */
template <class T> __device__ uint4 clipped(const stem_job &job, uint4 bits)
{
    uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (uint32_t &word : words) {
        if constexpr (sizeof(T) == 2)
            word = clip_pair<T>(word, pack_pair<T>(job.clip.alpha, job.clip.alpha),
                                pack_pair<T>(job.clip.beta, job.clip.beta));
        else if constexpr (sizeof(T) == 4)
            word = __float_as_uint(clip(__uint_as_float(word), job.clip.alpha, job.clip.beta));
    }
    return {words[0], words[1], words[2], words[3]};
}

/* Without a pool the window is 1x1. A tap outside the map is moved to its edge, which changes no maximum. */
template <class T, int WINDOW>
__device__ void pool_and_store(const stem_job &job, const tile_corners &tile, const T *result)
{
    constexpr int VECTOR = 16 / sizeof(T), VECTORS = TILE_CHANNELS / VECTOR;
    const int channel = threadIdx.x % VECTORS * VECTOR, output_channel = blockIdx.y * TILE_CHANNELS + channel;
    if (output_channel >= job.output_channels) return;
    T *output = static_cast<T *>(job.output) + output_channel;
    for (int i = threadIdx.x / VECTORS; i < job.output_pixels; i += blockDim.x / VECTORS) {
        int at[2] = {i};
        at[1] = tile.output[1] + job.output_columns.take(at[0]);
        at[0] += tile.output[0];
        if (at[0] >= job.output_size[0] || at[1] >= job.output_size[1]) continue;
        const auto tap = [&](int axis, int offset) {
            const int position = at[axis] * job.pool.stride[axis] - job.pool.pad_begin[axis] + offset;
            return min(max(position, 0), job.conv_size[axis] - 1) - tile.conv[axis];
        };
        uint4 best;
#pragma unroll
        for (int j = 0; j < WINDOW * WINDOW; j++) {
            const int row =
                WINDOW == 1 ? i : tap(0, j / WINDOW) * job.conv_columns.value + tap(1, j % WINDOW);
            const uint4 v =
                *reinterpret_cast<const uint4 *>(result + row * result_pitch(sizeof(T)) + channel);
            best = j == 0 ? v
                          : uint4{larger<T>(best.x, v.x), larger<T>(best.y, v.y), larger<T>(best.z, v.z),
                                  larger<T>(best.w, v.w)};
        }
        const int output_pixel = (tile.image * job.output_size[0] + at[0]) * job.output_size[1] + at[1];
        *reinterpret_cast<uint4 *>(output + output_pixel * job.output_pitch) = clipped<T>(job, best);
    }
}

template <class T> __device__ void load_constants(const stem_job &job, char *shared)
{
    const char *weights = static_cast<const char *>(job.weights) + size_t(blockIdx.y) * job.patch_offset;
    for (int i = threadIdx.x * 16; i < job.patch_offset; i += blockDim.x * 16)
        copy_chunk_async(shared + i, weights + i, 16, true);
    commit_copies();
    int *taps = reinterpret_cast<int *>(shared + job.taps_offset);
    for (int tap = threadIdx.x; tap < MAX_TAPS; tap += blockDim.x) {
        /* The taps that fill the last step have zero weights, and read a pixel that the window has anyway. */
        const int row = tap / job.conv.size[1], column = tap % job.conv.size[1];
        taps[tap] = row < job.conv.size[0]
                        ? row * job.conv.dilation[0] * job.patch_columns.value + column * job.conv.dilation[1]
                        : 0;
    }
    for (int i = threadIdx.x; i < TILE_CHANNELS; i += blockDim.x) {
        const int channel = blockIdx.y * TILE_CHANNELS + i;
        auto *terms = reinterpret_cast<channel_terms<T> *>(taps + MAX_TAPS);
        if constexpr (IS_CODE<T>)
            terms[i] = job.quantised.of_channel(channel);
        else
            terms[i] = channel < job.output_channels ? job.bias[channel] : 0;
    }
}

template <class T, bool FULL_FP32>
__global__ __launch_bounds__(MAX_WARPS * 32, 2) void conv_stem_tiles(const __grid_constant__ stem_job job)
{
    if (!code_has_mma<T>()) return;
    char *shared = dynamic_shared_memory();
    T *result = reinterpret_cast<T *>(shared + job.result_offset);
    auto *patch = reinterpret_cast<pixel<T> *>(shared + job.patch_offset);
    pdl_trigger();
    load_constants<T>(job, shared);
    int windows[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int row =
            min(int(threadIdx.x / 32 * WARP_PIXELS + i * 8 + threadIdx.x % 32 / 4), job.conv_pixels - 1);
        const int column = job.conv_columns.take(row);
        windows[i] = row * job.conv.stride[0] * job.patch_columns.value + column * job.conv.stride[1];
    }
    pdl_wait();
    /* Each round loads a tile's input while it pools and stores the tile before. */
    for (int next = blockIdx.x;; next += gridDim.x) {
        const tile_corners loading(job, next), done(job, max(next - int(gridDim.x), 0));
        patch_pixels<T> pixels;
        if (next < job.tile_count) pixels.load(job, loading, 0);
        const int window = next == blockIdx.x ? 0 : job.pool.size[0];
        if (window == 1) pool_and_store<T, 1>(job, done, result);
        if (window == 2) pool_and_store<T, 2>(job, done, result);
        if (window == 3) pool_and_store<T, 3>(job, done, result);
        if (next >= job.tile_count) return;
        pixels.store(job, 0, patch);
#pragma unroll 1
        for (int first = LOADS_IN_FLIGHT * blockDim.x; first < job.patch_pixels;
             first += LOADS_IN_FLIGHT * blockDim.x) {
            pixels.load(job, loading, first);
            pixels.store(job, first, patch);
        }
        wait_for_copies<0>();
        __syncthreads(); /* The patch is there, and the last result has been stored. */
        convolve<T, FULL_FP32>(job, shared, windows, result);
        __syncthreads(); /* The result is there, and the patch is free. */
    }
}

} // namespace

#endif
