/* From a warp's accumulators to its 16 channels of the block's output buffer, which holds a row for each
 * pixel. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_EPILOGUE_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_EPILOGUE_CUH

#include "kernels/cuda/conv/implicit_gemm/wgmma/epilogue_args.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/layout.h"
#include "kernels/cuda/device/mbarrier.cuh"

/* What a thread's accumulators start from, for its two channels. first is the warp's first. */
template <class T> struct tile_start {
    accumulator_of<T> values[2] = {};

    tile_start() = default;
    __device__ tile_start(const epilogue_args &a, const float *bias, int first)
    {
        for (int half = 0; half < 2; half++) {
            const int channel = first + half * 8 + threadIdx.x % 32 / 4;
            if constexpr (IS_CODE<T>)
                values[half] = a.quantised.of_channel(first + threadIdx.x % 32 / 4 * 2 + half).start;
            else if (channel < a.channels)
                values[half] = bias[channel];
        }
    }
};

/* A pooled chunk holds two rows of four pixels, in alternate columns. */
template <bool POOLED> __device__ inline int row_of_column(int column)
{
    return POOLED ? column % 2 * 4 + column / 2 : column;
}

/* A chunk is a row of the patch, so a thread holds whole 2x2 windows. The accumulators of value i of a pooled
 * chunk are this one, the next, and those a chunk further on. */
__device__ constexpr int pooled_corner(int chunk, int i)
{
    return 16 * chunk + i % 2 * 8 + i / 2 * 2;
}

template <class T> struct epilogue {
    static constexpr int PIECE_CHANNELS = 16 / sizeof(T), WARP_PIECES = 16 / PIECE_CHANNELS;
    static constexpr int BATCH = 4; /* Chunks whose residuals are in flight together. */
    static constexpr int CHUNK_BYTES = 8 * ROW_BYTES;
    const epilogue_args &a;
    uint32_t panel;

    /* The buffer has a panel of so many rows for each 128 bytes of the block's channels. */
    __device__ void use_buffer(uint32_t buffer, int rows, int warp)
    {
        panel = buffer + warp * WARP_PIECES / 8 * rows * ROW_BYTES;
    }

    /* Of the warp's 16-byte piece of a row. */
    __device__ uint32_t address(int row, int piece) const
    {
        return panel + row * ROW_BYTES + ((threadIdx.x / 32 * WARP_PIECES + piece) % 8 ^ row % 8) * 16;
    }

    /* Where a lane's row of a chunk's two 8x8 matrices starts. */
    template <bool POOLED> __device__ uint32_t matrix_row(int chunk) const
    {
        return address(row_of_column<POOLED>(threadIdx.x % 8), threadIdx.x / 8 % 2) + chunk * CHUNK_BYTES;
    }

    /* Where a thread's accumulator number i goes, if the output holds floats. */
    template <bool POOLED> __device__ float &cell(int i) const
    {
        const int lane = threadIdx.x % 32;
        return shared_at<float>(
            address(row_of_column<POOLED>(lane % 4 * 2 + i % 2), i % 4 / 2 * 2 + lane / 16) +
            lane / 4 % 4 * 4 + i / 4 * CHUNK_BYTES);
    }

    __device__ void add_residual(int chunk, float *values) const
    {
        if constexpr (sizeof(T) == 2) {
            add_transposed(matrix_row<false>(chunk), values);
        } else {
#pragma unroll
            for (int i = 0; i < 4; i++) values[i] += cell<false>(4 * chunk + i);
        }
    }

    template <bool POOLED, bool CLIPS> __device__ void store(int chunk, const float *values) const
    {
        if constexpr (sizeof(T) == 2) {
            uint32_t pairs[] = {pack_pair<T>(values[0], values[1]), pack_pair<T>(values[2], values[3])};
            for (int i = 0; i < 2 && CLIPS; i++)
                pairs[i] = clip_pair<T>(pairs[i], pack_pair<T>(a.clip.alpha, a.clip.alpha),
                                        pack_pair<T>(a.clip.beta, a.clip.beta));
            asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(
                             matrix_row<POOLED>(chunk)),
                         "r"(pairs[0]), "r"(pairs[1])
                         : "memory");
        } else {
#pragma unroll
            for (int i = 0; i < 4; i++)
                cell<POOLED>(4 * chunk + i) = CLIPS ? clip(values[i], a.clip.alpha, a.clip.beta) : values[i];
        }
    }

    template <int CHUNKS, bool POOLED> __device__ void write(const float *acc, int first_chunk) const
    {
        float values[CHUNKS][4];
#pragma unroll
        for (int i = 0; i < 4 * CHUNKS; i++) values[i / 4][i % 4] = acc[i];
        if (!POOLED && a.has_residual) {
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++) add_residual(first_chunk + chunk, values[chunk]);
        }
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) store<POOLED, true>(first_chunk + chunk, values[chunk]);
    }

    __device__ void add_transposed(uint32_t row, float *values) const
    {
        uint32_t pairs[2];
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(pairs[0]), "=r"(pairs[1])
                     : "r"(row)
                     : "memory");
        for (int half = 0; half < 2; half++) {
            const float2 residual = unpack_pair<T>(pairs[half]);
            values[2 * half] += residual.x;
            values[2 * half + 1] += residual.y;
        }
    }

    /* A residual and then a clip, which works on packed pairs. */
    template <int N> __device__ void write_tile(const float (&acc)[N / 2]) const
    {
#pragma unroll
        for (int chunk = 0; chunk < N / 8; chunk += BATCH) write<BATCH, false>(acc + 4 * chunk, chunk);
    }

    /* The clip may follow the maximum. */
    template <int N> __device__ void write_pooled_tile(const float (&acc)[N / 2]) const
    {
#pragma unroll
        for (int chunk = 0; chunk < N / 32; chunk++) {
            float largest[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float *corner = acc + pooled_corner(chunk, i);
                largest[i] = max_or_nan(max_or_nan(corner[0], corner[1]), max_or_nan(corner[4], corner[5]));
            }
            write<1, true>(largest, chunk);
        }
    }

    /* Any other epilogue, for the first chunks. channel is the warp's first. */
    template <int N> __device__ void write_activated(const float (&acc)[N / 2], int chunks, int channel) const
    {
#pragma unroll
        for (int first = 0; first < N / 8; first += BATCH) {
            if (first >= chunks) break;
            float values[4 * BATCH];
#pragma unroll
            for (int i = 0; i < 4 * BATCH; i++) values[i] = acc[4 * first + i];
            const auto each_chunk = [&](auto use) {
#pragma unroll
                for (int i = 0; i < BATCH; i++)
                    if (first + i < chunks) use(first + i, values + 4 * i);
            };
            const auto add = [&](int chunk, float *four) { add_residual(chunk, four); };
            if (a.has_residual && !a.late_residual) each_chunk(add);
            activate_all<T>(a.activation, values);
            if (a.ramps) {
#pragma unroll
                for (int half = 0; half < 2; half++) {
                    const channel_ramp ramp = load_ramp(
                        a.ramps + min(channel + half * 8 + int(threadIdx.x % 32 / 4), a.channels - 1));
#pragma unroll
                    for (int i = 2 * half; i < 4 * BATCH; i += 4)
                        values[i] = apply_ramp(ramp, values[i]),
                        values[i + 1] = apply_ramp(ramp, values[i + 1]);
                }
            }
            if (a.late_residual) each_chunk(add);
            each_chunk([&](int chunk, const float *four) { store<false, false>(chunk, four); });
        }
    }
};

#endif
