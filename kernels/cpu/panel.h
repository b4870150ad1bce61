/* The inner loop of the CPU's matrix products: a block of rows times a panel of 16 columns. */
#ifndef CNNRT_KERNELS_CPU_PANEL_H
#define CNNRT_KERNELS_CPU_PANEL_H

#include "kernels/cpu/row.h"

/* A panel, BLOCK_DEPTH deep, stays in a 32 KiB L1 cache, and the block stays in L2. */
enum { PANEL_COLUMNS = 16, BLOCK_ROWS = 96, BLOCK_DEPTH = ROW_ELEMS, BLOCK_COLUMNS = ROW_ELEMS };

/* A thread's scratch memory. The spare floats keep rows from competing for the same cache sets. */
typedef struct product_block {
    float left[BLOCK_ROWS][BLOCK_DEPTH + 16];
    float sums[BLOCK_ROWS][BLOCK_COLUMNS + 16];
} product_block;

/* Adds left times the panel, which is {depth, PANEL_COLUMNS}, to the sums from first_column on.
 * Each sum grows in the order of depth, wherever it lies in the block. */
void panel_multiply(product_block *block, int rows, int depth, const float *panel, int first_column);

#endif
