/* How one launch of an inverted residual divides its work and its shared memory. See chain.cuh. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_LAYOUT_H
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_LAYOUT_H

#include "kernels/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SLAB_CHANNELS = 32, /* Of the wide map at a time, and of one group of outputs. */
    STRIP_PIXELS = 16,  /* The rows of one product. */
    PIECE_BYTES = 16,   /* Of a pixel: a row of one of ldmatrix's matrices. */
    FRAGMENT_WEIGHT_BYTES = SLAB_CHANNELS * 2 * PIECE_BYTES,
    RUN_CHANNELS = 8, /* A lane's neighbouring outputs. */
    MOST_TAPS = 25
};

/* A warp has accumulators for so many strips, and so many groups of output channels. */
typedef struct inverted_instance {
    int strips, groups, registers[2]; /* For floats that are only clipped, and for anything else. */
} inverted_instance;

/* clang-format off */
#define INVERTED_INSTANCES {{2, 1, {128, 128}}, {2, 2, {128, 168}}, {1, 3, {128, 128}}}
/* clang-format on */

/* What the planner chooses: the words of kernel_config.choice. */
typedef struct inverted_tiling {
    int instance, warps;
    int tile[2]; /* Rows and columns of output pixels. */
} inverted_tiling;

typedef struct inverted_layout {
    inverted_instance instance;
    int registers;
    int tiles[2];
    /* A cell is a pixel of the patch under a tile. Those of a row are sorted by their column's remainder
     * after the stride, so that what a tap sees of neighbouring outputs is contiguous. */
    int phase_cells, row_cells, cells;
    /* A cell has a spare piece after these, so that 8 cells lie in different banks. */
    int input_pieces, slab_pieces;
    int slabs, groups, taps;
    int expand_steps; /* Of 32 bytes. 0 if there is no such link. */

    /* A stage has one slab's weights: the expanding ones, the depthwise ones, and the projecting ones. */
    int depthwise_at, project_at, stage_bytes;
    /* Shared memory starts with the channel_terms: of the outputs, and then two sets for each slab. */
    int inside_offset, input_offset, wide_offset, stages_offset, shared_bytes;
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

inverted_layout inverted_layout_of(const problem *p, const inverted_tiling *tiling);
const char *inverted_launch(const problem *p, const kernel_config *config, const launch_args *args);

extern const weight_packing inverted_packing;
/* Of a pointwise link's packing: the fragments from one group of outputs to the next. */
int inverted_group_fragments(const problem *link);

#ifdef __cplusplus
}
#endif

#endif
