/* How the weight-stationary convolution divides its work and its shared memory. See conv_sm90a.cu. */
#ifndef CNNRT_KERNELS_CUDA_CONV_STATIONARY_LAYOUT_H
#define CNNRT_KERNELS_CUDA_CONV_STATIONARY_LAYOUT_H

#include "kernels/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    TILE_SIDE = 8,
    TILE_PIXELS = TILE_SIDE * TILE_SIDE,
    STEP_BYTES = 32,      /* Of a pixel or a filter: what one instruction multiplies. */
    BUNDLE_CHANNELS = 32, /* Of these, each of four lanes has a run. A last bundle may be half as wide. */
    WIDEST_SLICE = 96,
    MOST_STEPS = 256,
    CODE_TERMS = 3, /* Of each output channel: a sum_scale. Floats have only their bias. */
    MOST_GROUPS = 4,
    MOST_STAGES = 4
};

#define STATIONARY_REGISTERS(slice_channels) ((slice_channels) <= 32 ? 64 : 128)

/* What the planner chooses: the words of kernel_config.choice. */
typedef struct stationary_tiling {
    int slice_channels; /* The output channels of one block. */
    int groups, stages; /* A block's warpgroups, and the patches of each. */
    int blocks;         /* For each slice. */
} stationary_tiling;

/* Index 0 is rows, and 1 is columns. A pointwise layer is one long row.
 *
 * A patch has a panel for each row_bytes of the input's channels. At a stride of 2 it has two such sets: of
 * its even columns, and of its odd ones. */
typedef struct stationary_layout {
    int grid[2], tile[2], tiles[2], tile_count;
    int patch[2], row_bytes, panels, panel_bytes;
    int slices, steps;
    int weight_bytes, loaded_bytes, stage_bytes; /* Of a block, and of a patch without and with its gaps. */
    int patches_offset, terms_offset, table_offset, barriers_offset, shared_bytes;
} stationary_layout;

stationary_layout stationary_layout_of(const problem *p, const stationary_tiling *t);
int stationary_packed_channels(const problem *p);
const char *stationary_launch(const problem *p, const kernel_config *config, const launch_args *args);

#ifdef __cplusplus
}
#endif

#endif
