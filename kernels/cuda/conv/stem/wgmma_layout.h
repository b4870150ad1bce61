/* How one launch of the wgmma stem divides its work and its shared memory. See wgmma_tile.cuh. */
#ifndef CNNRT_KERNELS_CUDA_CONV_STEM_WGMMA_LAYOUT_H
#define CNNRT_KERNELS_CUDA_CONV_STEM_WGMMA_LAYOUT_H

#include "kernels/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    STEM_THREADS = 128,
    STEM_REGISTERS = 96,
    STEM_CHANNELS = 64,  /* Of a tile. */
    STEM_COLUMNS = 64,   /* Of one product. */
    CELL_BYTES = 16,     /* Two pixels of four channels. */
    CELLS_IN_FLIGHT = 6, /* For each thread. */
    PRODUCT_TAPS = 4,
    PRODUCT_WEIGHT_BYTES = 2 * STEM_CHANNELS * CELL_BYTES,
    STEM_MAXIMA_OFFSET = 16, /* From the barrier. For floats, each warp leaves its largest there. */
};

/* Index 0 is rows, and 1 is columns. */
typedef struct stem_layout {
    window pool;           /* 1x1 where there is none. */
    int tile[2], tiles[2]; /* In output pixels. */
    int conv_rows, products_per_row;
    int patch_cells[2];
    int plane_bytes, filter_part_bytes;
    int output_row_bytes, patch_offset, weights_offset, barrier_offset, table_offset, shared_bytes;
} stem_layout;

/* The tile's rows are a configuration's first choice. */
stem_layout stem_layout_of(const problem *p, int tile_rows);

const char *narrow_stem_launch(const problem *p, const kernel_config *config, const launch_args *args);
const char *quantised_stem_launch(const problem *p, const kernel_config *config, const launch_args *args);
const char *wide_stem_launch(const problem *p, const kernel_config *config, const launch_args *args);

#ifdef __cplusplus
}
#endif

#endif
