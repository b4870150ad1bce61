/* The outputs that a thread of a fused Winograd convolution holds: two channels of two pairs in each row. */
#ifndef CNNRT_KERNELS_CUDA_CONV_WINOGRAD_FUSED_OUTPUT_CUH
#define CNNRT_KERNELS_CUDA_CONV_WINOGRAD_FUSED_OUTPUT_CUH

#include "kernels/cuda/conv/winograd/fused_block.cuh"

/* A warpgroup's share of a tile. */
struct output_place {
    const fused_job &job;
    fused_tile tile;
    int first_row, first_channel;

    /* The first of this thread's. */
    __device__ int channel() const { return first_channel + threadIdx.x % 128 / 4 * 2; }
    __device__ float2 weight_inverses() const
    {
        return *reinterpret_cast<const float2 *>(job.weight_inverses + channel());
    }
    __device__ float2 bias() const
    {
        const float *own = reinterpret_cast<const float *>(channels_in<float>(job.epilogue.bias));
        return {own[0], own[1]};
    }

    /* Of the thread's channels in the first pixel of a map. Threads past the last get the last two. */
    template <class T> __device__ const char *channels_in(const void *map) const
    {
        return static_cast<const char *>(map) + min(channel(), job.output_channels - 2) * sizeof(T);
    }

    /* Calls visit(row, column, pixel), also for pixels outside the map. It should not branch on that: with
     * two warps a scheduler, the work of several pixels has to mingle. */
    template <int ROWS, bool POOLED, int UNROLLED = ROWS, class Visit>
    __device__ void for_each_pixel(Visit visit) const
    {
        const int lane = threadIdx.x % 32;
        const int lanes_row = job.rows.output_pixel(tile.row_patch, first_row + lane, POOLED);
        int columns[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            columns[i] = channel() < job.output_channels
                             ? job.columns.output_pixel(tile.column_patch, lane % 4 * 4 + i, POOLED)
                             : OUTSIDE;
#pragma unroll UNROLLED
        for (int row = 0; row < ROWS; row += 1 + POOLED) {
            const int start = __shfl_sync(~0u, lanes_row, row);
#pragma unroll
            for (int i = 0; i < 4; i += 1 + POOLED) visit(row, i, start + columns[i]);
        }
    }
};

template <class T, int ROWS> struct pair_outputs {
    float left[4 * ROWS], right[4 * ROWS]; /* As {rows, channels, pairs}. */

    __device__ float &at(int row, int column, int channel)
    {
        return (column % 2 ? right : left)[4 * row + 2 * channel + column / 2];
    }

    /* Calls use(output, residual) for each, if there is a residual. */
    template <class Use> __device__ void with_residual(const output_place &place, Use use)
    {
        if (!place.job.epilogue.residual) return;
        const char *channels = place.channels_in<T>(place.job.epilogue.residual);
        const uint32_t pixel_bytes = place.job.epilogue.residual_pitch * sizeof(T);
        place.for_each_pixel<ROWS, false>([&](int row, int column, int pixel) {
            float residual[2];
            load_floats(reinterpret_cast<const T *>(pixel_address(channels, max(pixel, 0), pixel_bytes)),
                        residual);
            use(at(row, column, 0), residual[0]);
            use(at(row, column, 1), residual[1]);
        });
    }

    /* It tests the sign itself: through store_words_if the kernels grow by 40 to 120 instructions. */
    __device__ static void store_if_inside(int pixel, float first, float second, float low, float high,
                                           const char *to)
    {
        if constexpr (sizeof(T) == 2)
            asm volatile("{ .reg .pred p; setp.ge.s32 p, %0, 0; @p st.global.b32 [%1], %2; }" ::"r"(pixel),
                         "l"(to),
                         "r"(clip_pair<T>(pack_pair<T>(first, second), pack_pair<T>(low, low),
                                          pack_pair<T>(high, high)))
                         : "memory");
        else
            asm volatile(
                "{ .reg .pred p; setp.ge.s32 p, %0, 0; @p st.global.v2.f32 [%1], {%2, %3}; }" ::"r"(pixel),
                "l"(to), "f"(clip(first, low, high)), "f"(clip(second, low, high))
                : "memory");
    }

    __device__ void store(const output_place &place, float low, float high)
    {
        const conv_epilogue &e = place.job.epilogue;
        const char *channels = place.channels_in<T>(e.output);
        const uint32_t pixel_bytes = e.output_pitch * sizeof(T);
        if (place.job.pooled) {
            return place.for_each_pixel<ROWS, true>([&](int row, int column, int pixel) {
                const auto largest = [&](int c) {
                    return max_or_nan(max_or_nan(at(row, column, c), at(row, column + 1, c)),
                                      max_or_nan(at(row + 1, column, c), at(row + 1, column + 1, c)));
                };
                store_if_inside(pixel, largest(0), largest(1), low, high,
                                pixel_address(channels, pixel, pixel_bytes));
            });
        }
        place.for_each_pixel<ROWS, false>([&](int row, int column, int pixel) {
            store_if_inside(pixel, at(row, column, 0), at(row, column, 1), low, high,
                            pixel_address(channels, pixel, pixel_bytes));
        });
    }

    /* The outputs already hold their bias and residual. The activations double a kernel's code, and fetching
     * across them costs its first launch in a run 5 us, so a PLAIN instance does without. */
    template <bool PLAIN> __device__ void finish(const output_place &place)
    {
        const conv_epilogue &e = place.job.epilogue;
        if (PLAIN) return store(place, e.act.alpha, e.act.beta);
        activate_tile<T>(e.act, left), activate_tile<T>(e.act, right);
        store(place, -INFINITY, INFINITY);
    }

    /* Multiplies each of the two channels by its factor, and adds its bias. */
    __device__ void scale_and_add(float2 factor, float2 bias)
    {
#pragma unroll
        for (int i = 0; i < 4 * ROWS; i++) {
            left[i] = i / 2 % 2 ? left[i] * factor.y + bias.y : left[i] * factor.x + bias.x;
            right[i] = i / 2 % 2 ? right[i] * factor.y + bias.y : right[i] * factor.x + bias.x;
        }
    }
};

#endif
