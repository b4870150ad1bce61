/* What the warps of a wgmma convolution share: the arguments, the block's tiles, and its three rings. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_BLOCK_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_BLOCK_CUH

#include "kernels/cuda/conv/implicit_gemm/wgmma/epilogue_args.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/layout.h"
#include "kernels/cuda/device/tma.cuh"

struct conv_maps {
    CUtensorMap input, shortcut_input, output, residual;
};

/* Loads whose channels fill the same number of slices. */
struct load_run {
    int end, slices;
};

struct conv_args {
    wgmma_tiling tiling;
    wgmma_layout layout;
    divisor channel_tiles, split;
    divisor across, down; /* Patches of an image, or else its output pixels. */
    divisor taps_per_block, filter_width;
    struct window window;
    int shortcut_stride[2];
    int tile_count;
    load_run runs[4];
    bool input_is_run, pooled, backwards;
    bool changes_channels; /* From one of a block's tiles to the next. */
    const char *weights, *shortcut_weights;
    const float *shortcut_bias; /* Or NULL. */
    epilogue_args finish;

    /* A plain kernel reads none of these. */
    divisor phase_channels, phase_columns; /* Of a wgmma_scatter. */
    int phase_pitch;
    bool has_table;   /* See requantisation_is_table. */
    uint32_t padding; /* Four codes, if the padding needs any but TMA's zeros. */
    int input_size[2], last_corner[2];
    divisor patch_width;
};

/* A file for each precision, so that they compile side by side. */
using conv_kernel = void (*)(conv_maps, conv_args);
conv_kernel wgmma_fp32_kernel(int pixels, bool plain), wgmma_tf32_kernel(int pixels, bool plain),
    wgmma_fp16_kernel(int pixels, bool plain), wgmma_bf16_kernel(int pixels, bool plain),
    wgmma_int8_kernel(int pixels, bool plain);

struct tile {
    int first_channel;
    int groups; /* Those that have channels to compute. */
    int pixel_tile;
};

__device__ inline tile tile_at(const conv_args &a, int index)
{
    const int first_channel = a.channel_tiles.take(index) * a.tiling.groups * GROUP_CHANNELS;
    const int groups_left = (a.finish.channels - first_channel + GROUP_CHANNELS - 1) / GROUP_CHANNELS;
    return {first_channel, min(groups_left, a.tiling.groups),
            a.backwards ? a.layout.pixel_tiles - 1 - index : index};
}

/* The tile's first output pixel. */
__device__ inline map_point first_pixel(const conv_args &a, const tile &t)
{
    const bool patch = a.tiling.patch;
    int rest = patch ? t.pixel_tile : t.pixel_tile * a.tiling.pixels;
    const int column = a.across.take(rest) * (patch ? PATCH_COLUMNS : 1);
    const int row = a.down.take(rest) * (patch ? a.tiling.pixels / PATCH_COLUMNS : 1);
    return {0, column, row, rest};
}

/* A barrier for the warpgroups that multiply. */
__device__ inline void sync_multipliers(int threads)
{
    asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
}

struct block_state {
    uint32_t shared;
    int part;                 /* Its rank in the cluster. */
    int first_load, end_load; /* This part's share of each tile. */

    enum { RING_BARRIER_BYTES = 16 * MAX_STAGES, RINGS = 3 };
    static_assert(RINGS * RING_BARRIER_BYTES + 16 + 16 <= BARRIER_BYTES, "the barriers must fit");

    __device__ uint32_t barriers(const conv_args &a, int ring_index) const
    {
        return shared + a.layout.barriers_offset + ring_index * RING_BARRIER_BYTES;
    }
    __device__ ring weights(const conv_args &a) const
    {
        return {shared, barriers(a, 0), uint32_t(a.layout.weight_stage_bytes), a.tiling.weight_stages};
    }
    __device__ ring pixels(const conv_args &a) const
    {
        return {shared + a.layout.pixels_offset, barriers(a, 1), uint32_t(a.layout.pixel_stage_bytes),
                a.tiling.pixel_stages};
    }
    /* Full: free for a result, with the residual in it if there is one. Empty: the result is there. */
    __device__ ring outputs(const conv_args &a) const
    {
        return {shared + a.layout.output_offset, barriers(a, 2), uint32_t(a.layout.output_stage_bytes),
                a.tiling.output_stages};
    }
    __device__ uint32_t split_k_full_barrier(const conv_args &a) const { return barriers(a, RINGS); }
    __device__ uint32_t split_k_empty_barrier(const conv_args &a) const
    {
        return split_k_full_barrier(a) + 8;
    }
    __device__ uint32_t spare_row(const conv_args &a) const { return split_k_full_barrier(a) + 16; }
    __device__ uint32_t code_table(const conv_args &a) const { return barriers(a, 0) + BARRIER_BYTES; }
};

#endif
