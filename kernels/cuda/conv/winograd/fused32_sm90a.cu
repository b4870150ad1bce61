/* Winograd's F(2, 3) along the rows of a map of floats, in one kernel: two thirds of the products, at fp16's
 * rate, and no workspace.
 *
 * Computes  y = pool(act(conv(x, w) + bias + residual)), with fp32 accumulators.
 * Tile      16 x 16 pixels of a phase, as 128 pairs, by 64 or 128 channels. Channels are the product's rows.
 * Step      One position of 32 input channels, for the filter's three rows, which read the same transformed
 *           pixels at an offset. Its sum goes straight into the pair's two outputs, so a thread needs three
 *           sets of accumulators. The 2D form would need five, or sixteen, and leave too small a tile.
 * Budget    Two warpgroups multiply, with up to 192 sums a thread, and two transform. One block an SM.
 * Weak at   Few tiles, since a sum is never split, and phases much smaller than a tile. */
#include "kernels/cuda/conv/winograd/fused32_input.cuh"
#include "kernels/cuda/conv/winograd/fused_output.cuh"

namespace
{

/* A warpgroup has 64 channels of all pairs, or else all channels of half the rows. So its product is as wide
 * as the tile has channels. */
template <int PARTS, int CHANNELS> struct fused_acc {
    using memory = fused_memory<CHANNELS>;
    static constexpr int ACCS = CHANNELS / 2, ROWS = CHANNELS / PATCH_PAIRS;
    const fused_job &job;
    const int warp;
    pair_outputs<float, ROWS> outputs;

    __device__ int channel_group() const { return memory::GROUPS == 2 ? warp / 4 : 0; }
    __device__ int first_row() const { return memory::GROUPS == 2 ? 0 : warp / 4 * ROWS; }
    __device__ output_place place_in(int index) const
    {
        const fused_tile t(job, index);
        return {job, t, first_row(), t.channel_tile * CHANNELS + channel_group() * GROUP_ROWS};
    }

    __device__ void multiply(uint32_t stage, int half, float (&running)[ACCS]) const
    {
        const operand weights = dense_operand(stage + memory::WEIGHTS + channel_group() * STEP_WEIGHT_BYTES +
                                              half * HALF_ROW_BYTES);
        const operand pixels = dense_operand(stage + first_row() * PIXEL_ROW_BYTES + half * HALF_ROW_BYTES);
        wgmma_fence();
#pragma unroll
        for (int r = 0; PARTS == 2 && r < 3; r++)
            multiply_corrections<CHANNELS>(running, weights.moved(r * TAP_WEIGHT_BYTES),
                                           pixels.moved(r * PIXEL_ROW_BYTES), r > 0);
#pragma unroll
        for (int r = 0; r < 3; r++)
            multiply_halves<CHANNELS>(running, weights.moved(r * TAP_WEIGHT_BYTES),
                                      pixels.moved(r * PIXEL_ROW_BYTES), PARTS == 2 || r > 0);
        wgmma_commit();
    }

    /* left = m0 + m1 + m2, and right = m1 - m2 + m3. */
    __device__ void add_block(ring &steps, float2 weight_inverse)
    {
        float running[ACCS];
        float2 inverse;
#pragma unroll
        for (int position = 0; position < PAIR_POSITIONS; position++) {
            const int half = PARTS == 2 ? 0 : position % 2;
            if (half == 0) steps.wait_until_full();
            multiply(steps.buffer, half, running);
            if (position == 0)
                inverse = shared_at<float2>(steps.buffer + memory::INVERSES + threadIdx.x % 4 * 8);
            wgmma_wait(running);
            if (PARTS == 2 || half == 1) {
                arrive_as_warp(steps.empty());
                steps.advance();
            }
#pragma unroll
            for (int i = 0; i < ACCS; i++) {
                const float factor =
                    (i % 2 ? inverse.y : inverse.x) * (i / 2 % 2 ? weight_inverse.y : weight_inverse.x);
                if (position < 3) outputs.left[i] += running[i] * factor;
                if (position > 0) outputs.right[i] += running[i] * (position == 2 ? -factor : factor);
            }
        }
    }

    template <bool PLAIN> __device__ void run(uint32_t base)
    {
        ring steps = memory::steps(base);
#pragma unroll 1
        for (int index = blockIdx.x; index < job.tile_count; index += gridDim.x) {
            const float2 weight_inverse = place_in(index).weight_inverses();
#pragma unroll
            for (int i = 0; i < ACCS; i++) outputs.left[i] = outputs.right[i] = 0;
            /* The residual arrives during the first step. */
            outputs.with_residual(place_in(index), [](float &output, float residual) { output = residual; });
#pragma unroll 1
            for (int block = 0; block < job.input_blocks; block++) add_block(steps, weight_inverse);
            outputs.scale_and_add({1, 1}, place_in(index).bias());
            outputs.template finish<PLAIN>(place_in(index));
        }
    }
};

template <int PARTS, int CHANNELS, bool PLAIN>
__global__ void __launch_bounds__(FUSED_THREADS, 1) winograd_fused32(const __grid_constant__ fused_job job)
{
    extern __shared__ __align__(1024) char shared[];
    using memory = fused_memory<CHANNELS>;
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    const uint32_t base = uint32_t(__cvta_generic_to_shared(shared));
    /* A step is full after each transforming warp's pixels and the weights. */
    init_ring_barriers(base + memory::BARRIERS, memory::STAGES, PIXEL_WARPS + 1, PRODUCT_WARPS);
    pdl_wait_and_trigger();
    if (warp >= PRODUCT_WARPS) {
        if constexpr (memory::GROUPS == 2) give_up_registers_to<40>();
        fused_input<PARTS, CHANNELS>{job, base, warp - PRODUCT_WARPS}.run();
    } else {
        if constexpr (memory::GROUPS == 2) take_registers_to<216>();
        fused_acc<PARTS, CHANNELS>{job, warp}.template run<PLAIN>(base);
    }
}

template <int CHANNELS> auto kernel_for(const problem *p)
{
    if (epilogue_is_plain(p))
        return fused_parts(p) == 2 ? winograd_fused32<2, CHANNELS, true>
                                   : winograd_fused32<1, CHANNELS, true>;
    return fused_parts(p) == 2 ? winograd_fused32<2, CHANNELS, false> : winograd_fused32<1, CHANNELS, false>;
}

} // namespace

const char *fused32_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const fused_tiling tiling = fused_tiling_of(config);
    return launch_fused(tiling.channels == GROUP_ROWS ? kernel_for<GROUP_ROWS>(p)
                                                      : kernel_for<2 * GROUP_ROWS>(p),
                        p, tiling, args);
}
