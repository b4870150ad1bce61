/* The arguments of an inverted residual, and what all of a block's warps know of their strip and band. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_BLOCK_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_BLOCK_CUH

#include "kernels/cuda/conv/chain/inverted/layout.h"
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/device/ptx.cuh"

/* A link whose result stays on the chip. Without weights, it is the identity. */
struct inner_link {
    const char *weights;
    const float *bias;
    uint32_t low, high; /* Of its clip, each as a pair of 16-bit floats. */
    gpu_activation act;
    requantisation quantised;
};

struct inverted_args {
    inverted_tiling tiling;
    inverted_layout layout;
    divisor bands, groups, chunk_rows, pixel_steps, input_period, output_period;
    int images, input_size[2], output_size[2], pad_begin[2];
    int input_bytes, wide_channels, expand_steps; /* Of a pixel. */
    unsigned input_pitch_bytes, input_row_bytes, output_pitch_bytes, residual_pitch_bytes;
    bool backwards;
    const char *input, *project_weights;
    inner_link expansion, depthwise;
    conv_epilogue epilogue;
    quantised_epilogue quantised;
};

using inverted_kernel = void (*)(inverted_args);
/* A file for each type, so that they compile side by side. */
inverted_kernel inverted_fp16_kernel(int stride, activation_kind act),
    inverted_bf16_kernel(int stride, activation_kind act), inverted_int8_kernel(int stride);

template <int STRIDE> struct inverted_block {
    static constexpr int LAG = (FILTER_SIDE - 1) / STRIDE, NO_PIXEL = -1;
    const inverted_args &a;
    const uint32_t memory = shared_address(dynamic_shared_memory());
    int first_column, first_row; /* Of outputs. */
    int turns, chunks;           /* A turn takes STRIDE rows of input, and makes a row of outputs. */
    int top, bottom;             /* The first row of input, and the end of those that it needs and has. */

    __device__ explicit inverted_block(const inverted_args &args) : a(args)
    {
        int strip = a.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
        first_row = a.bands.take(strip) * a.tiling.band_rows;
        first_column = strip * USEFUL_COLUMNS;
        const int rows = min(a.tiling.band_rows, a.output_size[0] - first_row);
        turns = rows + LAG;
        chunks = a.chunk_rows.quotient(turns + a.tiling.chunk_rows - 1);
        top = first_row * STRIDE - a.pad_begin[0];
        bottom = min(top + (rows - 1) * STRIDE + FILTER_SIDE, a.input_size[0]);
    }

    __device__ bool has_input_row(int y) const { return unsigned(y) < unsigned(max(bottom, 0)); }

    /* Of one of the strip's columns: its pixel in its image's first row, or NO_PIXEL. */
    __device__ int input_pixel(int column) const
    {
        int image = first_column * STRIDE + column;
        const int x = a.input_period.take(image) - a.pad_begin[1];
        return image < a.images && unsigned(x) < a.input_size[1]
                   ? image * a.input_size[0] * a.input_size[1] + x
                   : NO_PIXEL;
    }
    __device__ int output_pixel(int column) const
    {
        int image = first_column + column;
        const int x = a.output_period.take(image);
        return column < USEFUL_COLUMNS && image < a.images && x < a.output_size[1]
                   ? image * a.output_size[0] * a.output_size[1] + x
                   : NO_PIXEL;
    }

    __device__ uint32_t input_stage(int chunk) const
    {
        return memory + a.layout.input_offset + unsigned(chunk) % INPUT_STAGES * a.layout.stage_bytes;
    }
    /* Filtered rows, as {rows, warps that filtered them, the fragments of those, lanes}. */
    __device__ uint32_t wide_stage(int chunk) const
    {
        return memory + a.layout.wide_offset +
               unsigned(chunk) % 2 * a.tiling.chunk_rows * a.layout.wide_row_bytes +
               threadIdx.x % 32 * sizeof(uint4);
    }

    /* For both roles, each from its own loop. */
    __device__ static void sync() { asm volatile("bar.sync 0;" ::: "memory"); }

    __device__ void load_filter(int offset, int end, const char *weights) const
    {
#pragma unroll 1
        for (int at = threadIdx.x * PIECE_BYTES; at < end - offset; at += blockDim.x * PIECE_BYTES)
            copy_chunk_async(memory + offset + at, weights + at, true, true);
    }
};

/* Of a lane's row of ldmatrix, for the weights of two blocks of 8 columns: which block, which of its columns,
 * and which byte of a step. */
struct weight_row {
    int block = threadIdx.x % 32 / 16, column = threadIdx.x % 8, byte = threadIdx.x / 8 % 2 * PIECE_BYTES;
};

#endif
