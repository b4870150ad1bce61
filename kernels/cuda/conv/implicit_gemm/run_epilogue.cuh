/* The epilogue of a run: some neighbouring channels of one pixel, whose accumulators are in shared memory.
 *
 * A thread keeps the same channels for all its pixels. T is the input's type. Runs need pixels that are
 * aligned to 16 bytes, and any other value is finished alone. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_RUN_EPILOGUE_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_RUN_EPILOGUE_CUH

#include "kernels/cuda/conv/implicit_gemm/tiled.cuh"

template <class T> struct run_epilogue {
    static constexpr int RUN = CHUNK_BYTES / sizeof(T);
    using residual_bits = uint4;
    const conv_epilogue &e;
    int k;
    float biases[RUN];

    /* room is how many of the run's channels exist. */
    template <class Args>
    __device__ run_epilogue(const Args &a, const float *bias, int channel, int room)
        : e(a.epilogue), k(channel)
    {
        load_floats(bias, biases);
#pragma unroll
        for (int j = 1; j < RUN; j++) biases[j] = j < room ? biases[j] : 0; /* In a gap. */
    }

    template <bool PLAIN> __device__ void load_residual(int pixel, uint4 &bits) const
    {
        bits = *reinterpret_cast<const uint4 *>(residual_at<T>(e, pixel, k));
    }

    template <bool PLAIN> __device__ void write(int pixel, const float *acc, const uint4 &bits) const
    {
        float values[RUN], residual[RUN];
        load_floats(acc, values);
        load_floats(reinterpret_cast<const T *>(&bits), residual);
#pragma unroll
        for (int j = 0; j < RUN; j++) values[j] += biases[j];
        finish_runs<T, RUN, PLAIN>(e, k, values, [&] {
#pragma unroll
            for (int j = 0; j < RUN; j++) values[j] += residual[j];
        });
        store_floats(values, output_at<T>(e, pixel, k));
    }

    /* The largest of four rows, pitch apart. The activation is a clip, so it can come last. */
    __device__ void write_pooled(int pixel, const float *acc, int pitch) const
    {
        float values[4][RUN];
#pragma unroll
        for (int tap = 0; tap < 4; tap++) load_floats(acc + tap * pitch, values[tap]);
#pragma unroll
        for (int j = 0; j < RUN; j++)
            values[0][j] = biases[j] + max_or_nan(max_or_nan(values[0][j], values[1][j]),
                                                  max_or_nan(values[2][j], values[3][j]));
#pragma unroll
        for (float &value : values[0]) value = clip(value, e.act.alpha, e.act.beta);
        store_floats(values[0], output_at<T>(e, pixel, k));
    }

    __device__ static void write_value(const tiled_args &a, int pixel, int channel, float sum, float bias)
    {
        finish_value<T>(a.epilogue, pixel, channel, sum + bias);
    }
};

/* Only a plain epilogue is sure to have codes in its residual and its output. */
template <> struct run_epilogue<uint8_t> {
    static constexpr int RUN = 8;
    using residual_bits = uint2;
    const quantised_epilogue &q;
    int k, room;
    elem_vector<sum_scale, RUN> scales;

    template <class Args>
    __device__ run_epilogue(const Args &a, const sum_scale *first, int channel, int channels)
        : q(a.quantised), k(channel), room(channels),
          scales(*reinterpret_cast<const elem_vector<sum_scale, RUN> *>(first))
    {
    }

    __device__ void scale(const int *acc, float (&values)[RUN]) const
    {
        const auto sums = *reinterpret_cast<const elem_vector<int, RUN> *>(acc);
#pragma unroll
        for (int j = 0; j < RUN; j++) values[j] = scales.at[j].of_products(sums.at[j]);
    }

    template <bool PLAIN> __device__ void store(int pixel, const float (&values)[RUN]) const
    {
        if constexpr (PLAIN) {
            *reinterpret_cast<uint2 *>(q.output_map.at<uint8_t>(pixel * q.output_pitch + k)) = {
                saturated_codes(values), saturated_codes(values + 4)};
        } else {
#pragma unroll
            for (int j = 0; j < RUN; j += 4) q.store_four<false>(pixel, k + j, 4, values + j);
        }
    }

    template <bool PLAIN> __device__ void load_residual(int pixel, uint2 &bits) const
    {
        if constexpr (PLAIN)
            bits = *reinterpret_cast<const uint2 *>(q.residual_map.at<uint8_t>(pixel * q.residual_pitch + k));
    }

    template <bool PLAIN> __device__ void write(int pixel, const int *acc, const uint2 &bits) const
    {
        float values[RUN];
        scale(acc, values);
        q.finish<PLAIN>(values, [&] {
            if constexpr (PLAIN) {
#pragma unroll
                for (int j = 0; j < RUN; j++)
                    values[j] = q.plus_code(values[j], j < 4 ? bits.x : bits.y, j % 4);
            } else {
                q.add_four<false>(pixel, k, values);
                if (room > 4) q.add_four<false>(pixel, k + 4, values + 4); /* A pixel of fp32 may end here. */
            }
        });
        store<PLAIN>(pixel, values);
    }

    /* A channel's factor may be negative, so the sums are scaled first. The epilogue is plain. */
    __device__ void write_pooled(int pixel, const int *acc, int pitch) const
    {
        float largest[RUN], values[RUN];
        scale(acc, largest);
#pragma unroll
        for (int tap = 1; tap < 4; tap++) {
            scale(acc + tap * pitch, values);
#pragma unroll
            for (int j = 0; j < RUN; j++) largest[j] = fmaxf(largest[j], values[j]);
        }
        q.finish<true>(largest, [] {});
        store<true>(pixel, largest);
    }

    __device__ static void write_value(const tiled_args &a, int pixel, int channel, int sum, sum_scale own)
    {
        a.quantised.finish_value(pixel, channel, own.of_products(sum));
    }
};

#endif
