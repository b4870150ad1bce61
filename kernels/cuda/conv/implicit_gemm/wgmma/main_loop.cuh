/* The products of one warpgroup of a wgmma convolution.
 *
 * A step of a small tile takes the tensor cores about 100 clocks, so every instruction in its loop counts.
 * What does not change from step to step is decided outside, by template arguments. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_MAIN_LOOP_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_MAIN_LOOP_CUH

#include "kernels/cuda/conv/implicit_gemm/wgmma/block.cuh"
#include "kernels/cuda/device/wgmma.cuh"

template <class T, int N, bool FULL_FP32, bool PLAIN> struct main_loop {
    using Sum = accumulator_of<T>;
    static constexpr int STEPS_PER_RUNNING_SUM = 2, ACCS = N / 2, DENSE_GROUPS = 8 * ROW_BYTES / 16;
    const conv_args &a;
    /* That multiply. Through a shuffle it stays in a register, and is not read anew after each fence. */
    const int threads = __shfl_sync(~0u, a.tiling.groups * 128, 0);
    ring weights, pixels; /* Their buffers are counted in units of 16 bytes, as operands are. */
    /* The stages of a step are released one step later, when its products are known to be done. */
    uint32_t held_weights, held_pixels;
    int summed_steps;
    int pixel_tile, next_load; /* For fill_padding. */
    Sum running[ACCS];         /* With FULL_FP32, what the tensor cores sum into. */

    __device__ static ring in_operand_units(const ring &r, int offset, bool stays)
    {
        /* An address in a cluster also holds the rank, which an operand has no room for. */
        return {(r.first_buffer + offset) % OPERAND_ADDRESSES / 16, r.first_barrier, r.buffer_stride / 16,
                r.stages, !stays};
    }

    __device__ main_loop(const conv_args &args, const block_state &block, int group)
        : a(args), weights(in_operand_units(block.weights(a), group * a.layout.group_weight_bytes,
                                            a.layout.weights_stay)),
          pixels(in_operand_units(block.pixels(a), 0, false))
    {
    }

    __device__ static float low_part(float value)
    {
        const float dropped = value - __uint_as_float(__float_as_uint(value) & 0xffffe000);
        return __uint_as_float(__float_as_uint(dropped) + 0x1000); /* Truncating this rounds it. */
    }

    __device__ uint32_t stage_address() const
    {
        return pixels.buffer * 16 + pixels.full / OPERAND_ADDRESSES * OPERAND_ADDRESSES;
    }

    /* Both warpgroups read all of a stage, so each waits for what the other has written there. */
    __device__ void publish_stage() const
    {
        fence_for_async_readers();
        sync_multipliers(threads);
    }

    /* TMA pads with zeros, so any other zero point is written over the rows that lie outside the image. */
    __device__ void fill_padding()
    {
        const window &w = a.window;
        const map_point first = first_pixel(a, {0, 0, pixel_tile});
        int channel_block = next_load++, tap_row = a.taps_per_block.take(channel_block);
        const int tap_column = a.filter_width.take(tap_row);
        const int top = tap_row * w.dilation[0] - w.pad_begin[0],
                  left = tap_column * w.dilation[1] - w.pad_begin[1];
        /* Some taps never leave the image, as most do not at a stride of 2. Nor does a patch from its middle.
         */
        const int bottom = a.tiling.patch ? first.row + a.layout.patch_height - 1 : a.last_corner[0],
                  right = a.tiling.patch ? first.column + a.layout.patch_width - 1 : a.last_corner[1];
        if (top + (a.tiling.patch ? first.row : 0) >= 0 && left + (a.tiling.patch ? first.column : 0) >= 0 &&
            top + bottom < a.input_size[0] && left + right < a.input_size[1])
            return;
#pragma unroll 1
        for (int row = threadIdx.x; row < a.layout.load_bytes / ROW_BYTES; row += threads) {
            int rest = a.tiling.patch ? row : pixel_tile * a.tiling.pixels + row;
            const int x =
                a.tiling.patch ? first.column + a.patch_width.take(rest) : a.across.take(rest) * w.stride[1];
            const int y = a.tiling.patch ? first.row + rest : a.down.take(rest) * w.stride[0];
            if (unsigned(top + y) < a.input_size[0] && unsigned(left + x) < a.input_size[1]) continue;
#pragma unroll
            for (int piece = 0; piece < 8; piece++) /* Neighbouring rows start in different banks. */
                shared_at<uint4>(stage_address() + row * ROW_BYTES +
                                 (piece ^ row % 8) * 16) = {a.padding, a.padding, a.padding, a.padding};
        }
        publish_stage();
    }

    /* In fp32 the tensor cores take the pixels as they are for the high part. What they drop is written
     * beside. */
    __device__ void wait_for_pixels()
    {
        pixels.wait_until_full();
        if (IS_CODE<T> && !PLAIN && a.padding) fill_padding();
        if constexpr (FULL_FP32) {
            const uint32_t high = stage_address();
#pragma unroll 2
            for (int offset = threadIdx.x * 16; offset < a.layout.load_bytes; offset += threads * 16) {
                const float4 x = shared_at<float4>(high + offset);
                store_shared(high + a.layout.pixel_stage_bytes / 2 + offset,
                             {low_part(x.x), low_part(x.y), low_part(x.z), low_part(x.w)});
            }
            publish_stage();
        }
    }

    __device__ void release_held_stages()
    {
        if (threadIdx.x % 32 == 0 && held_weights) mbarrier_arrive(held_weights);
        if (threadIdx.x % 32 == 0 && held_pixels) mbarrier_arrive(held_pixels);
        held_weights = held_pixels = 0;
    }

    __device__ void settle(Sum (&totals)[ACCS])
    {
        wgmma_wait(FULL_FP32 ? running : totals);
#pragma unroll
        for (int i = 0; FULL_FP32 && i < ACCS; i++) totals[i] += running[i];
        summed_steps = 0;
    }

    /* With no branch between the fence and the commit, or the assembler adds fences of its own. */
    template <int SLICES> __device__ void step(operand x, Sum (&totals)[ACCS])
    {
        Sum(&acc)[ACCS] = FULL_FP32 ? running : totals;
        const operand w = {weights.buffer, DENSE_GROUPS};
        weights.wait_until_full();
        if (FULL_FP32 && summed_steps == STEPS_PER_RUNNING_SUM) settle(totals);
        wgmma_fence();
#pragma unroll
        for (int offset = 0; FULL_FP32 && offset < SLICES * 32; offset += 32) {
            /* The small products go first, while the sum that is truncated is small too. */
            wgmma_async<T, N>(acc, w.moved(offset + GROUP_WEIGHT_BYTES), x.moved(offset),
                              offset > 0 || summed_steps > 0);
            wgmma_async<T, N>(acc, w.moved(offset), x.moved(offset + a.layout.pixel_stage_bytes / 2), true);
        }
#pragma unroll
        for (int offset = 0; offset < SLICES * 32; offset += 32)
            wgmma_async<T, N>(acc, w.moved(offset), x.moved(offset), true);
        wgmma_commit();
        summed_steps++;
        if (a.layout.refills) {
            wgmma_wait_for_all_but_last();
            release_held_stages();
        }
        held_weights = weights.empty();
        weights.advance();
    }

    template <int SLICES> __device__ void sum_patch(Sum (&totals)[ACCS])
    {
        operand row = {pixels.buffer, uint32_t(a.layout.patch_width * (ROW_BYTES / 16))};
#pragma unroll 1
        for (int r = a.window.size[0]; r > 0; r--, row.start += a.window.dilation[0] * row.group_stride) {
            operand tap = row;
#pragma unroll 1
            for (int s = a.window.size[1]; s > 0; s--, tap.start += a.window.dilation[1] * (ROW_BYTES / 16))
                step<SLICES>(tap, totals);
        }
    }

    template <int SLICES, bool PATCH> __device__ void sum_loads(int count, Sum (&totals)[ACCS])
    {
#pragma unroll 1
        do {
            wait_for_pixels();
            if constexpr (PATCH)
                sum_patch<SLICES>(totals);
            else
                step<SLICES>({pixels.buffer, DENSE_GROUPS}, totals);
            held_pixels = pixels.empty();
            pixels.advance();
        } while (--count > 0);
    }

    template <bool PATCH> __device__ void sum_loads(int count, int slices, Sum (&totals)[ACCS])
    {
        if (slices == 1)
            sum_loads<1, PATCH>(count, totals);
        else if (slices == 2)
            sum_loads<2, PATCH>(count, totals);
        else
            sum_loads<STEP_SLICES, PATCH>(count, totals);
    }

    /* Adds to totals. The loads come in runs: of full blocks of channels, and of a short last block, for each
     * input. A warpgroup past the last output channel multiplies one slice of whatever is there, to keep in
     * step. */
    __device__ void sum_tile(const block_state &block, int pixel_tile_index, bool has_channels,
                             Sum (&totals)[ACCS])
    {
        held_weights = held_pixels = summed_steps = 0;
        pixel_tile = pixel_tile_index;
        int load = next_load = block.first_load;
#pragma unroll 1
        for (const load_run *run = a.runs; run == a.runs || load < block.end_load; run++) {
            const int count = min(run->end, block.end_load) - load, slices = has_channels ? run->slices : 1;
            if (count <= 0) continue;
            if (a.tiling.patch)
                sum_loads<true>(count, slices, totals);
            else
                sum_loads<false>(count, slices, totals);
            load += count;
        }
        settle(totals);
        if (a.layout.refills) release_held_stages();
    }
};

#endif
