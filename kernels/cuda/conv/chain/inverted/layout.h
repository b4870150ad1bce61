/* How one launch of an inverted residual divides its work and its shared memory. See chain.cuh. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_LAYOUT_H
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_LAYOUT_H

#include "kernels/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    FILTER_SIDE = 3,
    WARP_CHANNELS = 16,  /* Of the wide map, for each warp that filters. */
    GROUP_CHANNELS = 32, /* The outputs that are projected together. */
    RUN_CHANNELS = 8,    /* A lane's neighbouring ones. */
    STRIP_COLUMNS = 32,  /* Of outputs. The last pair's windows leave the strip, so it is of no use. */
    USEFUL_COLUMNS = 30,
    RUN_COLUMNS = 4,           /* A lane's neighbouring ones. */
    PIECE_BYTES = 16,          /* A row of one of ldmatrix's matrices. */
    STEP_BYTES = 32,           /* The depth of one product. */
    STARTS_BYTES = 6 * 4 * 16, /* What a filtering warp's six products start from, for each lane % 4. */
    INPUT_STAGES = 3,
    MOST_WARPS = 16,
    INVERTED_REGISTERS = 128
};

/* Where row k of a filter starts, in its packing and in shared memory. The gaps put any 8 rows that ldmatrix
 * reads together in different banks. */
#define FILTER_ROW_AT(k, row_bytes) ((k) * ((row_bytes) + PIECE_BYTES) + (k) / 8 * 2 * PIECE_BYTES)

/* What the planner chooses: the words of kernel_config.choice. */
typedef struct inverted_tiling {
    int projecting_warps;
    int band_rows, chunk_rows; /* Of outputs: a block's, and those between two of its barriers. */
} inverted_tiling;

typedef struct inverted_layout {
    int stride;
    int lag;    /* The turns that a band takes before its first row is whole. */
    int period; /* Output columns from one image to the next, as they lie side by side. */
    int strips, bands;
    int filtering_warps, groups;

    /* A row of input has a spare piece after each lane's run of pixels. */
    int pixel_bytes, run_bytes, row_bytes, stage_bytes;
    int wide_pixel_bytes, wide_row_bytes; /* Of the projection's filter, and of a filtered row. */
    /* Shared memory starts with the outputs' channel_terms. */
    int starts_offset, expansion_offset, projection_offset, wide_offset, input_offset, shared_bytes;
} inverted_layout;

static inline const problem *inverted_depthwise(const problem *p)
{
    return p->link.before;
}

/* Or NULL. */
static inline const problem *inverted_expansion(const problem *p)
{
    return p->link.before->link.before;
}

/* The usual activations have instances of their own, where they overlap the products. Such a one is the
 * expansion's, the depthwise filter has it too or else a clip, and the projection is plain. */
static const activation_kind ANY_ACTIVATION = ACT_NONE;
activation_kind inverted_activation(const problem *p);

inverted_layout inverted_layout_of(const problem *p, const inverted_tiling *tiling);
const char *inverted_launch(const problem *p, const kernel_config *config, const launch_args *args);

extern const weight_packing inverted_packing;

#ifdef __cplusplus
}
#endif

#endif
