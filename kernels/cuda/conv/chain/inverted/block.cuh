/* The arguments of an inverted residual, and what its block brings into shared memory. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_BLOCK_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_BLOCK_CUH

#include "kernels/cuda/conv/chain/inverted/layout.h"
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/device/ptx.cuh"

/* A link whose result stays on the chip. */
struct inner_link {
    const char *weights;
    const float *bias;
    gpu_activation act;
    activation clip;
    requantisation quantised;
};

struct inverted_args {
    inverted_tiling tiling;
    inverted_layout layout;
    divisor tiles[2], tile_columns, row_cells, phase_cells;
    struct window window;
    int input_size[2], output_size[2];
    int input_bytes, wide_channels; /* Of a pixel. */
    int64_t input_pitch_bytes;
    int expand_group_bytes, project_group_bytes;
    int wide_cell_bytes, row_bytes; /* Of what the depthwise filter reads. */
    bool backwards, is_three_by_three;
    uint32_t padding;         /* A word of what the depthwise filter sees outside the image. */
    int tap_bytes[MOST_TAPS]; /* From a window's first cell. */
    const char *input, *project_weights;
    inner_link expansion, depthwise;
    conv_epilogue epilogue;
    quantised_epilogue quantised;
};

using inverted_kernel = void (*)(inverted_args);
/* A file for each type, so that they compile side by side. */
inverted_kernel inverted_fp16_kernel(int instance, bool plain),
    inverted_bf16_kernel(int instance, bool plain), inverted_int8_kernel(int instance);

template <class T> struct inverted_block {
    using Terms = channel_terms<T>;
    static constexpr int SLAB_PIECES = SLAB_CHANNELS * sizeof(T) / PIECE_BYTES, WORD_CHANNELS = 4 / sizeof(T);
    static constexpr int SLAB_BYTES = SLAB_PIECES * PIECE_BYTES, WIDE_CELL_BYTES = SLAB_BYTES + PIECE_BYTES;
    const inverted_args &a;
    char *const memory = dynamic_shared_memory();
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    int image, corner[2]; /* Of the tile's first output. */

    __device__ explicit inverted_block(const inverted_args &args)
        : a(args), image(a.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x)
    {
        corner[1] = a.tiles[1].take(image) * a.tiling.tile[1];
        corner[0] = a.tiles[0].take(image) * a.tiling.tile[0];
    }

    __device__ Terms *output_terms() const { return reinterpret_cast<Terms *>(memory); }
    /* The expansion's, and then the depthwise filter's. Each lane % 4 has 8 of each. */
    __device__ Terms *slab_terms(int slab) const
    {
        return output_terms() + (a.layout.groups + 2 * slab) * SLAB_CHANNELS;
    }
    __device__ char *stage(int slab) const
    {
        return memory + a.layout.stages_offset + slab % 2 * a.layout.stage_bytes;
    }

    __device__ static Terms terms_of(const requantisation &quantised, const float *bias, int k, int channels)
    {
        if constexpr (IS_CODE<T>)
            return quantised.of_channel(k);
        else
            return k < channels ? bias[k] : 0;
    }

    __device__ void load_terms() const
    {
#pragma unroll 1
        for (int i = threadIdx.x; i < a.layout.slabs * SLAB_CHANNELS; i += blockDim.x) {
            const int slab = i / SLAB_CHANNELS, own = i % SLAB_CHANNELS, first = slab * SLAB_CHANNELS;
            /* Of the depthwise result, a lane has one word of each piece. */
            const int filtered =
                (own % 8 / WORD_CHANNELS * 4 + own / 8) * WORD_CHANNELS + own % WORD_CHANNELS;
            if (a.layout.expand_steps)
                slab_terms(slab)[own] =
                    terms_of(a.expansion.quantised, a.expansion.bias, first + own, a.wide_channels);
            slab_terms(slab)[SLAB_CHANNELS + own] =
                terms_of(a.depthwise.quantised, a.depthwise.bias, first + filtered, a.wide_channels);
        }
#pragma unroll 1
        for (int k = threadIdx.x; k < a.layout.groups * SLAB_CHANNELS; k += blockDim.x)
            output_terms()[k] = terms_of(a.quantised, a.epilogue.bias, k, a.epilogue.channels);
    }

    __device__ void load_weights(int slab) const
    {
        constexpr int PROJECT_BYTES = SLAB_PIECES / 2 * FRAGMENT_WEIGHT_BYTES;
        const inverted_layout &l = a.layout;
#pragma unroll 1
        for (int at = threadIdx.x * PIECE_BYTES; at < l.stage_bytes; at += blockDim.x * PIECE_BYTES) {
            const unsigned projecting = at - l.project_at;
            const char *from =
                at < l.depthwise_at ? a.expansion.weights + (slab * a.expand_group_bytes + at)
                : at < l.project_at
                    ? a.depthwise.weights + (slab * (l.project_at - l.depthwise_at) + at - l.depthwise_at)
                    : a.project_weights + (projecting / PROJECT_BYTES * a.project_group_bytes +
                                           slab * PROJECT_BYTES + projecting % PROJECT_BYTES);
            copy_chunk_async(stage(slab) + at, from, true, true);
        }
    }

    /* Also marks the cells that lie inside the image. The others of the wide map get its padding, for good.
     */
    __device__ void load_input() const
    {
        const inverted_layout &l = a.layout;
        const window &w = a.window;
        const int top = corner[0] * w.stride[0] - w.pad_begin[0],
                  left = corner[1] * w.stride[1] - w.pad_begin[1];
        const uint4 padding = {a.padding, a.padding, a.padding, a.padding};
        const int side = threadIdx.x % 2 * PIECE_BYTES; /* Two threads share a cell, and so each sector. */
#pragma unroll 1
        for (int cell = threadIdx.x / 2; cell < l.cells; cell += blockDim.x / 2) {
            int row = cell, phase = a.row_cells.take(row);
            const int column = a.phase_cells.take(phase), y = top + row,
                      x = left + column * w.stride[1] + phase;
            const bool inside = unsigned(y) < a.input_size[0] && unsigned(x) < a.input_size[1];
            const int pixel = (image * a.input_size[0] + y) * a.input_size[1] + x,
                      bytes = inside ? a.input_bytes : 0;
            const char *from = a.input + pixel * a.input_pitch_bytes;
            char *to = memory + l.input_offset + cell * (l.input_pieces + 1) * PIECE_BYTES;
            if (side == 0) memory[l.inside_offset + cell] = inside;
#pragma unroll 1
            for (int byte = side; byte < l.input_pieces * PIECE_BYTES; byte += 2 * PIECE_BYTES) {
                if (byte < bytes)
                    copy_chunk_start_async(shared_address(to + byte), from + byte,
                                           min(bytes - byte, PIECE_BYTES));
                else
                    *reinterpret_cast<uint4 *>(to + byte) = padding;
            }
            for (int byte = side; l.expand_steps && !inside && byte < SLAB_BYTES; byte += 2 * PIECE_BYTES)
                *reinterpret_cast<uint4 *>(memory + l.wide_offset + cell * WIDE_CELL_BYTES + byte) = padding;
        }
    }
};

#endif
