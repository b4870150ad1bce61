/* Weight-stationary convolution on Hopper's tensor cores, for large maps of up to about 128 channels.
 *
 * Computes  y = act(conv(x, w) + bias + residual) in 16 bits, with fp32 accumulators.
 * Needs     groups == 1, strides of 1 or 2, aligned pixels, and a slice of the filter that fits in shared
 *           memory.
 * Product   Pixels are the rows and output channels the columns, the other way round from
 *           implicit_gemm/wgmma. So 16, 48 or 80 channels waste nothing, and a lane ends with runs of
 *           channels that it stores straight from its registers.
 * Tile      8 x 8 pixels. TMA loads their patch once, and each step reads it at an offset from a table.
 * Roles     None. Up to four warpgroups share the block's weights, and each loads, multiplies and finishes
 *           tiles of its own. So one's epilogue runs beside the others' products.
 * Weak at   Small batches, which do not repay each SM's copy of the filter. Under 64 channels a step waits
 * for shared memory, since it reads 64 pixels however few its columns are. */
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/stationary/layout.h"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/tensor_map.h"
#include "kernels/cuda/device/tma.cuh"
#include "kernels/cuda/device/wgmma.cuh"

#include <string.h>

namespace
{

/* Of the input's even columns and its odd ones at a stride of 2. Otherwise the first has them all. */
struct input_maps {
    CUtensorMap of_parity[2];
};

/* Index 0 is rows, and 1 is columns. */
struct stationary_args {
    stationary_tiling tiling;
    stationary_layout layout;
    conv_epilogue epilogue;
    divisor slices, tiles[2];
    int stride[2], pad[2];
    int eight_step[2]; /* From each 8 pixels of a tile to the next. */
    int eight_bytes;   /* The same, in a panel. */
    int packed_channels;
    int64_t image_stride, output_strides[2];
    bool backwards;
    const char *weights;
    uint16_t offsets[MOST_STEPS]; /* Of each step's first pixel in a patch, in units of 16 bytes. */
};

/* Its first output pixel. */
__device__ inline map_point tile_at(const stationary_args &a, int index)
{
    if (a.backwards) index = a.layout.tile_count - 1 - index;
    const int column = a.tiles[1].take(index) * a.layout.tile[1],
              row = a.tiles[0].take(index) * a.layout.tile[0];
    return {0, column, row, index};
}

__device__ inline void load_patch(const input_maps &maps, const stationary_args &a, int index,
                                  const ring &stage)
{
    const stationary_layout &l = a.layout;
    const map_point tile = tile_at(a, index);
    const int halving = a.stride[1] - 1;
    uint32_t to = stage.buffer;
    mbarrier_expect(stage.full, l.loaded_bytes);
#pragma unroll 1
    for (int left = -a.pad[1]; left < a.stride[1] - a.pad[1]; left++) {
        map_point corner = {0, tile.column + (left >> halving), tile.row * a.stride[0] - a.pad[0],
                            tile.image};
#pragma unroll 1
        for (int panel = 0; panel < l.panels; panel++, to += l.panel_bytes, corner.channel += l.row_bytes / 2)
            tma_load(to, maps.of_parity[left & halving], corner, stage.full);
    }
}

/* A lane has two pixels of a tile, and a run of channels in each bundle. */
template <class T, int N> struct lane_outputs {
    static constexpr int BUNDLES = (N + BUNDLE_CHANNELS - 1) / BUNDLE_CHANNELS;
    const stationary_args &a;
    int first_channel;
    bool inside[2];
    T *to[2];
    uint32_t residuals[2][N / 8] = {};

    /* Calls visit(run, first, offset) for each bundle: the run's length as a type, the first of the lane's
     * channels that are in it, and where it starts in the slice. */
    template <int BUNDLE = 0, class Visit> __device__ static void for_each_run(Visit visit)
    {
        constexpr int START = BUNDLE * BUNDLE_CHANNELS, RUN = N - START < BUNDLE_CHANNELS ? 4 : 8;
        visit(std::integral_constant<int, RUN>(), START / 4, START + int(threadIdx.x % 4) * RUN);
        if constexpr (BUNDLE + 1 < BUNDLES) for_each_run<BUNDLE + 1>(visit);
    }

    /* Of the lane's channel number c, in its first or its second pixel. */
    __device__ static constexpr int accumulator(int pixel, int c) { return c / 2 * 4 + pixel * 2 + c % 2; }

    /* The residual is on its way while the warpgroup multiplies. */
    __device__ lane_outputs(const stationary_args &a, int index, int first_channel)
        : a(a), first_channel(first_channel)
    {
        const conv_epilogue &e = a.epilogue;
        const map_point tile = tile_at(a, index);
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const int eight = threadIdx.x / 32 % 4 * 2 + i, y = tile.row + eight * a.eight_step[0],
                      x = tile.column + eight * a.eight_step[1] + threadIdx.x % 32 / 4;
            inside[i] = (y < a.layout.grid[0]) & (x < a.layout.grid[1]);
            to[i] = static_cast<T *>(e.output) + tile.image * a.image_stride + y * a.output_strides[0] +
                    x * a.output_strides[1] + first_channel;
            if (!e.residual || !inside[i]) continue;
            const T *from =
                residual_at<T>(e, (tile.image * a.layout.grid[0] + y) * a.layout.grid[1] + x, first_channel);
            for_each_run([&](auto run, int first, int offset) {
                constexpr int WORDS = decltype(run)::value / 2;
                using words = elem_vector<uint32_t, WORDS>;
                if (first_channel + offset >= e.channels) return;
                const words loaded = *reinterpret_cast<const words *>(from + offset);
#pragma unroll
                for (int j = 0; j < WORDS; j++) residuals[i][first / 2 + j] = loaded.at[j];
            });
        }
    }

    __device__ static void start_from(const float *bias, float (&acc)[N / 2])
    {
        for_each_run([&](auto run, int first, int offset) {
            constexpr int RUN = decltype(run)::value;
            float own[RUN];
            load_floats(bias + offset, own);
#pragma unroll
            for (int i = 0; i < 2 * RUN; i++) acc[accumulator(i / RUN, first + i % RUN)] = own[i % RUN];
        });
    }

    __device__ void write(const float (&acc)[N / 2]) const
    {
        for_each_run([&](auto run, int first, int offset) {
            constexpr int RUN = decltype(run)::value;
            const int k = first_channel + offset, room = a.epilogue.writable_channels - k;
            float values[2 * RUN];
#pragma unroll
            for (int i = 0; i < 2 * RUN; i++) values[i] = acc[accumulator(i / RUN, first + i % RUN)];
            finish_runs<T, RUN>(a.epilogue, k, values, [&] {
#pragma unroll
                for (int i = 0; i < 2 * RUN; i += 2) {
                    const float2 pair = unpack_pair<T>(residuals[i / RUN][(first + i % RUN) / 2]);
                    values[i] += pair.x, values[i + 1] += pair.y;
                }
            });
#pragma unroll
            for (int i = 0; i < 2; i++)
                if (inside[i]) store_run<RUN>(values + i * RUN, room, to[i] + offset);
        });
    }
};

/* With no branch between a fence and its commit, or the assembler adds fences of its own. */
template <int AT_ONCE, class T, int N>
__device__ inline void multiply_steps(const stationary_args &a, any_operand pixels, any_operand weights,
                                      int &step, float (&acc)[N / 2])
{
#pragma unroll 1
    for (; step + AT_ONCE <= a.layout.steps; step += AT_ONCE) {
        wgmma_fence();
#pragma unroll
        for (int i = step; i < step + AT_ONCE; i++)
            wgmma_async<T, N>(acc, pixels.moved(a.offsets[i]), weights.moved(i * 8 * STEP_BYTES / 16), true);
        wgmma_commit();
    }
}

template <class T, int N>
__global__ void __maxnreg__(STATIONARY_REGISTERS(N))
    conv_stationary(const __grid_constant__ input_maps maps, const __grid_constant__ stationary_args a)
{
    extern __shared__ __align__(1024) char shared[];
    const stationary_layout &l = a.layout;
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), group = warp / 4, stages = a.tiling.stages;
    int first_tile = blockIdx.x;
    const int first_channel = a.slices.take(first_tile) * N, tile_step = a.tiling.groups * a.tiling.blocks;
    first_tile += group * a.tiling.blocks;
    const uint32_t base = shared_address(shared), weights_barrier = base + l.barriers_offset;
    ring patches = {base + l.patches_offset + group * stages * l.stage_bytes,
                    weights_barrier + 16 + group * stages * 16, uint32_t(l.stage_bytes), stages};
    if (warp % 4 < stages && elected()) mbarrier_init(patches.full + warp % 4 * 16, 1);
    if (warp == 0 && elected()) {
        const int channel_bytes = l.steps * STEP_BYTES,
                  bytes = min(a.packed_channels - first_channel, N) * channel_bytes;
        mbarrier_init(weights_barrier, 1);
        fence_for_async_readers();
        mbarrier_expect(weights_barrier, bytes);
        tma_load_bulk(base, a.weights + first_channel * channel_bytes, bytes, weights_barrier);
        for (int i = 0; i < a.stride[1]; i++) tma_prefetch_map(maps.of_parity[i]);
    }
    float *bias = reinterpret_cast<float *>(shared + l.bias_offset);
    if (threadIdx.x < N)
        bias[threadIdx.x] = a.epilogue.bias[min(first_channel + int(threadIdx.x), a.epilogue.channels - 1)];
    fence_for_async_readers();
    __syncthreads(); /* The barriers and the bias are there. */

    pdl_wait_and_trigger();
    if (warp % 4 == 0 && elected()) {
        ring first_lap = patches;
#pragma unroll 1
        for (int index = first_tile; !first_lap.lapped && index < l.tile_count; index += tile_step) {
            load_patch(maps, a, index, first_lap);
            first_lap.advance();
        }
    }
    __syncwarp();
    mbarrier_wait(weights_barrier, 0);
    const any_operand weights = any_operand::plain(base, 8 * 16, l.steps * 8 * STEP_BYTES);
#pragma unroll 1
    for (int index = first_tile; index < l.tile_count; index += tile_step, patches.advance()) {
        const lane_outputs<T, N> outputs(a, index, first_channel);
        const any_operand pixels = any_operand::swizzled(patches.buffer, l.row_bytes, a.eight_bytes);
        float acc[N / 2];
        outputs.start_from(bias, acc);
        pin_accumulators(acc);
        patches.wait_until_full();
        int step = 0;
        multiply_steps<3, T, N>(a, pixels, weights, step, acc);
        multiply_steps<1, T, N>(a, pixels, weights, step, acc);
        wgmma_wait(acc);
        if (const int next = index + stages * tile_step; next < l.tile_count) {
            /* The warp that refills the stage waits until all four have read it. */
            asm volatile("bar.sync %0, 128;" ::"r"(1 + group) : "memory");
            if (warp % 4 == 0 && elected()) load_patch(maps, a, next, patches);
            __syncwarp();
        }
        outputs.write(acc);
    }
}

template <class T, int N = WIDEST_SLICE> auto kernel_of(int slice_channels)
{
    if constexpr (N > BUNDLE_CHANNELS / 2)
        if (slice_channels < N) return kernel_of<T, N - BUNDLE_CHANNELS / 2>(slice_channels);
    return conv_stationary<T, N>;
}

const char *map_input(const problem *p, const launch_args *args, const stationary_layout &l, input_maps *maps)
{
    const tensor &x = p->inputs[CONV_INPUT];
    const int stride = p->params.conv.window.stride[1];
    if (l.tile[0] == 1)
        return map_runs({&x, args->inputs[CONV_INPUT], false, l.row_bytes}, TILE_PIXELS, maps->of_parity);
    for (int parity = 0; parity < stride; parity++) {
        tensor columns = tensor_pixels(x.type, x.dims, tensor_pixel_pitch(&x));
        const char *first =
            static_cast<const char *>(args->inputs[CONV_INPUT]) + parity * columns.strides[AXIS_W] * 2;
        columns.dims[AXIS_W] = ceil_div(x.dims[AXIS_W] - parity, stride);
        columns.strides[AXIS_W] *= stride;
        if (const char *failure = map_rectangles({&columns, first, false, l.row_bytes}, l.patch[1],
                                                 l.patch[0], &maps->of_parity[parity]))
            return failure;
    }
    return nullptr;
}

/* In the order of the packing: by taps, and then by channels. */
void list_offsets(const window &w, const stationary_layout &l, uint16_t *offsets)
{
    for (int tap = 0; tap < w.size[0] * w.size[1]; tap++) {
        const int row = tap / w.size[1] * w.dilation[0], column = tap % w.size[1] * w.dilation[1];
        const int corner = column % w.stride[1] * l.panels * l.panel_bytes +
                           (row * l.patch[1] + column / w.stride[1]) * l.row_bytes;
        for (int byte = 0; byte < l.panels * l.row_bytes; byte += STEP_BYTES)
            *offsets++ = uint16_t((corner + byte / l.row_bytes * l.panel_bytes + byte % l.row_bytes) / 16);
    }
}

} // namespace

const char *stationary_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    stationary_tiling t;
    memcpy(&t, config->choice, sizeof t);
    const stationary_layout l = stationary_layout_of(p, &t);
    const window &w = p->params.conv.window;
    const tensor &y = p->output;
    const bool is_run = l.tile[0] == 1;
    stationary_args a = {t,
                         l,
                         epilogue_of(p, args),
                         divisor(l.slices),
                         {divisor(l.tiles[0]), divisor(l.tiles[1])},
                         {w.stride[0], w.stride[1]},
                         {w.pad_begin[0], w.pad_begin[1]},
                         {!is_run, is_run * TILE_SIDE},
                         (is_run ? TILE_SIDE : w.stride[0] * l.patch[1]) * l.row_bytes,
                         stationary_packed_channels(p),
                         y.strides[AXIS_N],
                         {y.strides[AXIS_H], is_run ? tensor_pixel_pitch(&y) : y.strides[AXIS_W]},
                         args->backwards,
                         packed_filter(p, args)};
    list_offsets(w, l, a.offsets);
    input_maps maps = {};
    if (const char *failure = map_input(p, args, l, &maps)) return failure;
    const int blocks = t.blocks * l.slices;
    return launch_kernel(
        y.type == ELEM_F16 ? kernel_of<half>(t.slice_channels) : kernel_of<bfloat>(t.slice_channels),
        {dim3(blocks), 128 * t.groups, spreading_shared_bytes(args->device, blocks, l.shared_bytes)}, args,
        maps, a);
}
