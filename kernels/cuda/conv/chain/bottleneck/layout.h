/* How one launch of a bottleneck chain divides its work and its shared memory. See chain.cuh. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_LAYOUT_H
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_LAYOUT_H

#include "kernels/cuda/conv/implicit_gemm/wgmma/layout.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a link does, in the order of a tile's products. The side link makes the wide one's residual. */
typedef enum link_role { SPATIAL_LINK, SIDE_LINK, WIDE_LINK, NARROW_LINK, ROLE_COUNT } link_role;

enum {
    NO_LINK = -1,
    MOST_WORKERS = 3,
    BOTTLENECK_REGISTERS = 128, /* At the launch. The producers then give some to the workers. */
    WORKER_REGISTERS = 152,
    PRODUCER_REGISTERS = 56,
    MOST_WEIGHT_STAGES = 12,
    MOST_PANEL_STAGES = 4,
    NARROW_ACCUMULATORS = 64 /* Of a thread. */
};

/* What the planner chooses: the words of kernel_config.choice. */
typedef struct bottleneck_tiling {
    int pixels;  /* Of a tile. */
    int workers; /* Warpgroups of a block, each with tiles of its own. */
    int weight_stages, panel_stages;
    int blocks;
} bottleneck_tiling;

typedef struct link_layout {
    int back;   /* How many links before the last it is, or NO_LINK. */
    int groups; /* Of 64 output channels. */
    int blocks; /* Of 128 bytes of input channels. */
    int steps;
    bool is_short;  /* Its input fills at most half of one block. */
    bool loads;     /* That input comes from memory. */
    int source;     /* Where it lies among a worker's bytes, unless it is the wide map. */
    int first_term; /* Of its channel_terms, among those of all links. */
} link_layout;

typedef struct bottleneck_layout {
    link_layout links[ROLE_COUNT];
    int panel_groups, wide_panels, narrow_panels; /* A panel has 128 bytes of a tile's channels. */
    int tiles_across, tiles_down, tiles, rounds;
    int patch_width, patch_load_bytes, patch_bytes; /* With a spatial link, for one block of channels. */
    /* A stage has the weights of one row of the spatial filter, or all those of one wide panel. */
    int panel_steps, stage_bytes, spatial_stages, tile_stages;

    int panel_bytes, middle_offset, panels_offset, worker_bytes;
    int workers_offset, barriers_offset, terms, shared_bytes;
} bottleneck_layout;

/* Writes how far back each role's link is. Returns false for a chain of any other form. */
bool bottleneck_roles(const problem *p, int back[ROLE_COUNT]);
bottleneck_layout bottleneck_layout_of(const problem *p, const bottleneck_tiling *tiling);

/* In the last warpgroup, a warp moves each worker's panels, and another loads the weights. */
static inline int bottleneck_threads(const bottleneck_tiling *t)
{
    return (t->workers + 1) * 128;
}

kernel_cost bottleneck_cost(const problem *p, const device_desc *device, const bottleneck_tiling *tiling);
const char *bottleneck_launch(const problem *p, const kernel_config *config, const launch_args *args);

#ifdef __cplusplus
}
#endif

#endif
