/* What the warps of a bottleneck chain share: the arguments, the tiles, and the rings. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_BLOCK_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_BLOCK_CUH

#include "kernels/cuda/conv/chain/bottleneck/layout.h"
#include "kernels/cuda/conv/implicit_gemm/wgmma/epilogue_args.cuh"
#include "kernels/cuda/device/tma.cuh"

/* By role. The narrow link loads no input, and the results are the wide link's and the narrow one's. */
struct chain_maps {
    CUtensorMap inputs[NARROW_LINK], residuals[2], outputs[2];
};

struct chain_args {
    bottleneck_tiling tiling;
    bottleneck_layout layout;
    divisor across, down;
    struct window window; /* The spatial link's. */
    bool backwards;
    bool loads_residual[2], stores[2];
    const char *weights[ROLE_COUNT];
    epilogue_args finish[ROLE_COUNT];

    __device__ bool has(link_role role) const { return layout.links[role].back != NO_LINK; }
};

using chain_kernel = void (*)(chain_maps, chain_args);
/* A file for each type, so that they compile side by side. */
chain_kernel bottleneck_fp16_kernel(int pixels, bool plain), bottleneck_bf16_kernel(int pixels, bool plain),
    bottleneck_int8_kernel(int pixels);

/* Every worker takes a tile in every round, so that they stay in step with the weights. One past the last
 * lies outside the maps, where TMA loads zeros and stores nothing. */
__device__ inline map_point tile_corner(const chain_args &a, int round, int worker)
{
    int tile = (round * gridDim.x + blockIdx.x) * a.tiling.workers + worker;
    if (a.backwards && tile < a.layout.tiles) tile = a.layout.tiles - 1 - tile;
    if (!a.has(SPATIAL_LINK)) return {0, tile * a.tiling.pixels, 0, 0};
    const int column = a.across.take(tile) * PATCH_COLUMNS;
    const int row = a.down.take(tile) * (a.tiling.pixels / PATCH_COLUMNS);
    return {0, column, row, tile};
}

struct chain_block {
    uint32_t shared;

    /* Each worker has the barriers of its panels, and then a full one for each of two kinds of input. */
    enum { WORKER_BARRIER_BYTES = 16 * MOST_PANEL_STAGES + 16 };
    static_assert(16 * MOST_WEIGHT_STAGES + MOST_WORKERS * WORKER_BARRIER_BYTES <= BARRIER_BYTES);

    __device__ uint32_t worker_barriers(const chain_args &a, int worker) const
    {
        return shared + a.layout.barriers_offset + 16 * MOST_WEIGHT_STAGES + worker * WORKER_BARRIER_BYTES;
    }
    __device__ uint32_t worker_memory(const chain_args &a, int worker) const
    {
        return shared + a.layout.workers_offset + worker * a.layout.worker_bytes;
    }
    __device__ ring weights(const chain_args &a) const
    {
        return {shared, shared + a.layout.barriers_offset, uint32_t(a.layout.stage_bytes),
                a.tiling.weight_stages};
    }
    /* Full: free for a result, with the residual in it if there is one. Empty: the result is there, and no
     * product reads it any more. */
    __device__ ring panels(const chain_args &a, int worker) const
    {
        return {worker_memory(a, worker) + a.layout.panels_offset, worker_barriers(a, worker),
                uint32_t(a.layout.panel_bytes), a.tiling.panel_stages};
    }
    __device__ uint32_t input_barrier(const chain_args &a, int worker, bool is_patch) const
    {
        return worker_barriers(a, worker) + 16 * MOST_PANEL_STAGES + 8 * is_patch;
    }
    __device__ uint32_t terms(const chain_args &a) const
    {
        return shared + a.layout.barriers_offset + BARRIER_BYTES;
    }
};

/* The end of its groups of 64 channels. */
__device__ inline int end_of_wide_panel(const chain_args &a, int panel)
{
    return min((panel + 1) * a.layout.panel_groups, a.layout.links[WIDE_LINK].groups);
}

#endif
