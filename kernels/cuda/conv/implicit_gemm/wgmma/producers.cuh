/* The three threads of a wgmma convolution that drive TMA, each in a warp of its own. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_PRODUCERS_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_PRODUCERS_CUH

#include "kernels/cuda/conv/implicit_gemm/wgmma/block.cuh"
#include "kernels/cuda/device/launch.cuh"

/* Weights depend on no earlier kernel, so the ring's first lap is loaded while that still runs. */
__device__ inline void load_weights(const conv_args &a, const block_state &block)
{
    const wgmma_layout &l = a.layout;
    ring stages = block.weights(a);
#pragma unroll 1
    for (int index = blockIdx.x; index < a.tile_count; index += gridDim.x) {
        const tile t = tile_at(a, index);
        const int main_steps = l.main_loads * l.steps_per_load, end = block.end_load * l.steps_per_load;
        int step = block.first_load * l.steps_per_load;
        const auto load_filter = [&](const char *filter, int first_step, int steps) {
            const size_t group_bytes = size_t(steps) * l.group_weight_bytes;
            const char *from = filter + t.first_channel / GROUP_CHANNELS * group_bytes +
                               size_t(step - first_step) * l.group_weight_bytes;
#pragma unroll 1
            for (const int last = min(end, first_step + steps); step < last;
                 step++, from += l.group_weight_bytes) {
                if (stages.lapped && stages.full == stages.first_barrier)
                    pdl_wait_and_trigger(); /* The next wait has a limit. */
                stages.wait_until_empty();
                mbarrier_expect(stages.full, t.groups * l.group_weight_bytes);
                tma_load_bulk(stages.buffer, from, l.group_weight_bytes, stages.full);
                static_assert(MAX_GROUPS == 2);
                if (t.groups > 1)
                    tma_load_bulk(stages.buffer + l.group_weight_bytes, from + group_bytes,
                                  l.group_weight_bytes, stages.full);
                stages.advance();
            }
        };
        load_filter(a.weights, 0, main_steps);
        if (step < end) load_filter(a.shortcut_weights, main_steps, l.steps - main_steps);
        if (l.weights_stay) break;
    }
}

template <class T>
__device__ inline void load_pixels(const conv_maps &maps, const conv_args &a, const block_state &block)
{
    constexpr int STEP_CHANNELS = ROW_BYTES / sizeof(T);
    const window &w = a.window;
    ring stages = block.pixels(a);
#pragma unroll 1
    for (int index = blockIdx.x; index < a.tile_count; index += gridDim.x) {
        const tile t = tile_at(a, index);
        const map_point pixel = first_pixel(a, t);
        map_point corner = {0, pixel.column * w.stride[1] - w.pad_begin[1],
                            pixel.row * w.stride[0] - w.pad_begin[0], pixel.image};
        if (a.input_is_run) corner = {0, t.pixel_tile * a.tiling.pixels, 0, 0};
        int load = block.first_load, channel_block = load, tap_row = a.taps_per_block.take(channel_block);
        int tap_column = a.filter_width.take(tap_row);
        corner.channel = channel_block * STEP_CHANNELS;
        const int main_end = min(block.end_load, a.layout.main_loads);
        if (index == blockIdx.x) pdl_wait_and_trigger();
        /* A loop for each kind of load: a small tile multiplies faster than one general loop can issue. */
        const auto load_until = [&](int end, auto issue) {
#pragma unroll 1
            for (; load < end; load++) {
                stages.wait_until_empty();
                mbarrier_expect(stages.full, a.layout.load_bytes);
                issue();
                stages.advance();
            }
        };
        if (a.tiling.patch || a.input_is_run) {
            load_until(main_end, [&] {
                tma_load(stages.buffer, maps.input, corner, stages.full);
                corner.channel += STEP_CHANNELS;
            });
        } else {
            load_until(main_end, [&] {
                tma_load_im2col(stages.buffer, maps.input, corner, tap_column * w.dilation[1],
                                tap_row * w.dilation[0], stages.full);
                if (++tap_column == w.size[1]) tap_column = 0, tap_row++;
                if (tap_row == w.size[0]) tap_row = 0, corner.channel += STEP_CHANNELS;
            });
        }
        load_until(block.end_load, [&] {
            const map_point at = {(load - a.layout.main_loads) * STEP_CHANNELS,
                                  pixel.column * a.shortcut_stride[1], pixel.row * a.shortcut_stride[0],
                                  pixel.image};
            tma_load_im2col(stages.buffer, maps.shortcut_input, at, 0, 0, stages.full);
        });
    }
}

/* A block's share of a tile's result is a panel for each 128 bytes of channels, or for each 64 codes. */
struct panels {
    map_point first;
    int count, bytes, channels;

    __device__ map_point at(int panel) const
    {
        return {first.channel + panel * channels, first.column, first.row, first.image};
    }
};

template <class T> __device__ inline panels panels_of(const conv_args &a, const block_state &block, int index)
{
    const bool is_wide = IS_CODE<T> ? a.finish.output_type == ELEM_F32 : sizeof(T) == 4;
    const int panel_channels = is_wide ? GROUP_CHANNELS / 2 : GROUP_CHANNELS,
              row_bytes = IS_CODE<T> && a.finish.output_type == ELEM_Q8 ? CODE_ROW_BYTES : ROW_BYTES;
    const tile t = tile_at(a, index);
    const int skipped = block.part * a.layout.output_rows;
    map_point first = {t.first_channel, t.pixel_tile * a.tiling.pixels + skipped, 0, 0};
    if (a.tiling.patch) {
        const map_point pixel = first_pixel(a, t);
        first = {t.first_channel, pixel.column >> a.pooled, (pixel.row >> a.pooled) + skipped / PATCH_COLUMNS,
                 pixel.image};
    }
    const int channels = min(a.finish.channels - t.first_channel, a.tiling.groups * GROUP_CHANNELS);
    return {first, (channels + panel_channels - 1) / panel_channels, a.layout.output_rows * row_bytes,
            panel_channels};
}

__device__ inline map_point scattered(const conv_args &a, map_point at)
{
    if (a.phase_pitch == 0) return at;
    int phase = at.channel;
    const int channel = a.phase_channels.take(phase), column = a.phase_columns.take(phase);
    return {channel + column * a.phase_pitch, at.column, at.row, phase};
}

/* Hands each output buffer to the warpgroups, with the residual in it, and stores what they leave there. */
template <class T, bool PLAIN>
__device__ inline void move_outputs(const conv_maps &maps, const conv_args &a, const block_state &block)
{
    if (a.finish.has_residual) tma_prefetch_map(maps.residual);
    if (a.layout.loads > a.layout.main_loads) tma_prefetch_map(maps.shortcut_input);
    tma_prefetch_map(maps.output);
    ring offered = block.outputs(a), finished = offered;
    int next_offer = blockIdx.x;
    const auto offer = [&] {
        if (next_offer >= a.tile_count) return;
        const panels residual = panels_of<T>(a, block, next_offer);
        const int count = a.finish.has_residual ? residual.count : 0;
        mbarrier_expect(offered.full, count * residual.bytes);
        if (next_offer == blockIdx.x) pdl_wait_and_trigger();
#pragma unroll 1
        for (int i = 0; i < count; i++)
            tma_load(offered.buffer + i * residual.bytes, maps.residual, residual.at(i), offered.full);
        offered.advance();
        next_offer += gridDim.x;
    };
#pragma unroll 1
    for (int i = 0; i < offered.stages; i++) offer();
#pragma unroll 1
    for (int index = blockIdx.x; index < a.tile_count; index += gridDim.x) {
        const panels result = panels_of<T>(a, block, index);
        mbarrier_wait(finished.empty(), finished.parity);
#pragma unroll 1
        for (int i = 0; i < result.count; i++)
            tma_store(maps.output, PLAIN ? result.at(i) : scattered(a, result.at(i)),
                      finished.buffer + i * result.bytes);
        tma_wait_for_stores();
        finished.advance();
        offer();
    }
}

#endif
