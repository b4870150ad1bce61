/* Weight-stationary convolution on Hopper's tensor cores, for large maps of up to about 128 channels.
 *
 * Computes  y = act(conv(x, w) + bias + residual) in 16 bits with fp32 accumulators, or from codes with
 *           int32 ones.
 * Needs     groups == 1, strides of 1 or 2, aligned pixels, and a slice of the filter that fits in shared
 *           memory.
 * Product   Pixels are the rows and output channels the columns, the other way round from
 *           implicit_gemm/wgmma. So 16, 48 or 80 channels waste nothing, and a lane ends with runs of
 *           channels that it stores straight from its registers.
 * Tile      8 x 8 pixels. TMA loads their patch once, and each step reads it at an offset from a table.
 * Roles     None. Up to four warpgroups share the block's weights, and each loads, multiplies and finishes
 *           tiles of its own. So one's epilogue runs beside the others' products.
 * Weak at   Small batches, which do not repay each SM's copy of the filter. Under 64 channels a step
 *           waits for shared memory, since it reads 64 pixels however few its columns are. */
#include "kernels/cuda/conv/stationary/outputs.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/tensor_map.h"
#include "kernels/cuda/device/wgmma.cuh"

#include <string.h>

namespace
{

/* Of the input's even columns and its odd ones at a stride of 2. Otherwise the first has them all. */
struct input_maps {
    CUtensorMap of_parity[2];
};

template <class T>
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
        for (int panel = 0; panel < l.panels;
             panel++, to += l.panel_bytes, corner.channel += l.row_bytes / sizeof(T))
            tma_load(to, maps.of_parity[left & halving], corner, stage.full);
    }
}

/* TMA pads with zeros, so any other zero point is written over the pixels that lie outside the image. */
__device__ inline void fill_padding(const stationary_args &a, int index, uint32_t patch, int group)
{
    const stationary_layout &l = a.layout;
    const map_point tile = tile_at(a, index);
    const int top = tile.row * a.stride[0] - a.pad[0], left = tile.column * a.stride[1] - a.pad[1];
    if (top >= 0 && left >= 0 && top + l.patch[0] <= a.input_size[0] &&
        left + l.patch[1] * a.stride[1] <= a.input_size[1])
        return;
#pragma unroll 1
    for (int i = threadIdx.x % 128; i < l.patch[0] * l.patch[1] * a.stride[1]; i += 128) {
        int row = i;
        const int column = a.patch_columns.take(row), halving = a.stride[1] - 1;
        if (unsigned(top + row) < a.input_size[0] && unsigned(left + column) < a.input_size[1]) continue;
        uint32_t to = patch + (column & halving) * l.panels * l.panel_bytes +
                      (row * l.patch[1] + (column >> halving)) * l.row_bytes;
#pragma unroll 1
        for (int panel = 0; panel < l.panels; panel++, to += l.panel_bytes)
#pragma unroll 1
            for (int byte = 0; byte < l.row_bytes; byte += 16)
                shared_at<uint4>(to + byte) = {a.padding, a.padding, a.padding, a.padding};
    }
    fence_for_async_readers();
    sync_warpgroup(group);
}

/* With no branch between a fence and its commit, or the assembler adds fences of its own. */
template <int AT_ONCE, class T, int N>
__device__ inline void multiply_steps(const stationary_args &a, any_operand pixels, any_operand weights,
                                      int &step, accumulator_of<T> (&acc)[N / 2])
{
#pragma unroll 1
    for (; step + AT_ONCE <= a.layout.steps; step += AT_ONCE) {
        wgmma_fence();
#pragma unroll
        for (int i = step; i < step + AT_ONCE; i++)
            wgmma_async<T, N, true>(acc, pixels.moved(a.offsets[i]), weights.moved(i * 8 * STEP_BYTES / 16),
                                    true);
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
    lane_outputs<T, N>::write_terms(a, first_channel, shared);
    fence_for_async_readers();
    __syncthreads(); /* The barriers and the terms are there. */

    pdl_wait_and_trigger();
    if (warp % 4 == 0 && elected()) {
        ring first_lap = patches;
#pragma unroll 1
        for (int index = first_tile; !first_lap.lapped && index < l.tile_count; index += tile_step) {
            load_patch<T>(maps, a, index, first_lap);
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
        accumulator_of<T> acc[N / 2];
        outputs.start(shared, acc);
        pin_accumulators(acc);
        patches.wait_until_full();
        if (IS_CODE<T> && a.padding) fill_padding(a, index, patches.buffer, group);
        int step = 0;
        multiply_steps<3, T, N>(a, pixels, weights, step, acc);
        multiply_steps<1, T, N>(a, pixels, weights, step, acc);
        wgmma_wait(acc);
        if (const int next = index + stages * tile_step; next < l.tile_count) {
            sync_warpgroup(group); /* The warp that refills the stage waits until all four have read it. */
            if (warp % 4 == 0 && elected()) load_patch<T>(maps, a, next, patches);
            __syncwarp();
        }
        outputs.write(shared, acc);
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
        const char *first = static_cast<const char *>(args->inputs[CONV_INPUT]) +
                            parity * columns.strides[AXIS_W] * elem_bytes(x.type);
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
    const tensor &x = p->inputs[CONV_INPUT];
    if (conv_is_quantised(p)) {
        a.quantised = requantisation(p, args);
        a.has_table = requantisation_is_table(p), a.writes_codes = y.type == ELEM_Q8;
        a.padding = conv_pads_with_codes(p) ? padding_codes(x.quantisation) : 0;
        a.input_size[0] = (int)x.dims[AXIS_H], a.input_size[1] = (int)x.dims[AXIS_W];
        a.patch_columns = divisor(l.patch[1] * w.stride[1]);
    }
    input_maps maps = {};
    if (const char *failure = map_input(p, args, l, &maps)) return failure;
    return launch_kernel(x.type == ELEM_Q8    ? kernel_of<uint8_t>(t.slice_channels)
                         : x.type == ELEM_F16 ? kernel_of<half>(t.slice_channels)
                                              : kernel_of<bfloat>(t.slice_channels),
                         {dim3(t.blocks * l.slices), 128 * t.groups, config->cost.grid.shared_bytes}, args,
                         maps, a);
}
