/* How one launch of the wgmma convolution divides its work and its shared memory. See conv.cuh. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_LAYOUT_H
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_LAYOUT_H

#include "kernels/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ROW_BYTES = 128,                 /* Of a pixel or a filter in one step: the width of the swizzle. */
    GROUP_CHANNELS = 64,             /* The output channels of one warpgroup. */
    CODE_ROW_BYTES = GROUP_CHANNELS, /* Of a panel of quantised results. */
    GROUP_WEIGHT_BYTES = GROUP_CHANNELS * ROW_BYTES,
    STEP_SLICES = 4, /* One instruction multiplies 32 bytes of each row. */
    PATCH_COLUMNS = 8,
    MAX_GROUPS = 2,
    LARGEST_SPLIT_TILE = 128,
    SM_SHARED_BYTES = 228 * 1024,
    TMA_THREADS = 96,
    MAX_STAGES = 20,
    BARRIER_BYTES = 1024,
};

/* What the planner chooses: the words of kernel_config.choice. */
typedef struct wgmma_tiling {
    int pixels;        /* Of a tile. */
    short groups;      /* Warpgroups that multiply. */
    short patch;       /* A tile is PATCH_COLUMNS wide, and its input is loaded once for all taps. */
    int split;         /* Split-K: blocks of a cluster that share a tile's sum. */
    int blocks_per_sm; /* The GPU fills one SM before the next, so 2 may idle half. */
    int weight_stages, pixel_stages, output_stages;
    int blocks; /* For each part of the split. Each takes every blocks-th tile. */
} wgmma_tiling;

/* What follows from it. */
typedef struct wgmma_layout {
    int channel_tiles, pixel_tiles, tiles_across, tiles_down;
    int patch_width, patch_height;
    int main_loads, loads; /* Of pixels, for one tile. The shortcut's follow the main ones. */
    int steps_per_load, steps;
    int last_main_slices, last_shortcut_slices; /* Of the last block of channels, which may be short. */
    int output_rows;                            /* The pixels that a block writes for one tile. */
    bool weights_stay;                          /* All of a block's weights fit, so they are loaded once. */
    bool refills;                               /* Some stage is filled more than once. */
    bool split_k_over_stages;

    int group_weight_bytes, load_bytes;
    int weight_stage_bytes, pixel_stage_bytes, output_stage_bytes, split_k_bytes;
    int pixels_offset, output_offset, split_k_offset, barriers_offset, shared_bytes;
} wgmma_layout;

/* The one chain that it takes: a pointwise convolution that makes the residual adds its steps to the sum. */
static inline const problem *wgmma_shortcut(const problem *p)
{
    return p->link.before;
}

int wgmma_filter_steps(const problem *p);
int wgmma_last_slices(const problem *p);    /* Of the last block of input channels. */
int wgmma_fixed_bytes(const problem *p);    /* Of shared memory, after the rings. */
bool wgmma_can_join_sums(const problem *p); /* Its own, and that of the link that makes its residual. */
bool wgmma_moves_maps(const problem *p);    /* Whether TMA can load and store them. */
wgmma_layout wgmma_layout_of(const problem *p, const wgmma_tiling *tiling);

/* Small tiles leave room for the blocks of the next kernel, which can then fetch their weights early. */
#define WGMMA_REGISTERS(pixels, full_fp32)                                                                   \
    ((pixels) > ((full_fp32) ? 64 : 192) ? 168 : (full_fp32) ? (pixels) + 48 : (pixels) / 2 + 32)

/* For 3xTF32 and the like. A quantised convolution runs as a 16-bit one does, whatever the plan's floats. */
static inline precision wgmma_precision(const problem *p)
{
    return conv_is_quantised(p) ? PRECISION_FP16 : p->precision;
}

static inline int wgmma_registers(const problem *p, const wgmma_tiling *t)
{
    return WGMMA_REGISTERS(t->pixels, wgmma_precision(p) == PRECISION_FP32);
}

static inline int wgmma_threads(const wgmma_tiling *t)
{
    return t->groups * 128 + TMA_THREADS;
}

size_t wgmma_packed_bytes(const problem *p); /* Without the filter_terms. */
extern const weight_packing wgmma_packing;
kernel_cost wgmma_cost(const problem *p, const device_desc *device, const wgmma_tiling *tiling);
int wgmma_configure(const problem *p, const device_desc *device, kernel_config *configs);
const char *wgmma_launch(const problem *p, const kernel_config *config, const launch_args *args);

/* The channels are those of several phases, each a multiple of 128 bytes. Phase y * columns + x goes to image
 * y of the output, and there x * pitch channels on. */
typedef struct wgmma_scatter {
    tensor output;
    int channels, columns, pitch;
} wgmma_scatter;

const char *wgmma_launch_scattered(const problem *p, const kernel_config *config, const launch_args *args,
                                   const wgmma_scatter *scatter);

#ifdef __cplusplus
}
#endif

#endif
