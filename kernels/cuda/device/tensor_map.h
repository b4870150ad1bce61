/* Descriptions of maps for TMA. A copy moves rows of 128 bytes, one for each pixel, under
 * the 128-byte swizzle. What lies outside the map reads as zero, and is never written. */
#ifndef CNNRT_KERNELS_CUDA_DEVICE_TENSOR_MAP_H
#define CNNRT_KERNELS_CUDA_DEVICE_TENSOR_MAP_H

#include "kernels/problem.h"

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mapped_tensor {
    const tensor *tensor; /* Aligned pixels. For rectangles, its rows may lie apart. */
    const void *address;
    bool round_to_tf32; /* As it is loaded. */
    int row_bytes;      /* 32 or 64 for shorter rows, under the swizzle of that width. Otherwise 0 or 128. */
} mapped_tensor;

/* Each returns NULL, or what failed. Coordinates are channel, column, row and image. */

/* Copies a rectangle of one image. */
const char *map_rectangles(mapped_tensor of, int columns, int rows, CUtensorMap *out);
/* Copies a run of pixels, as if all images were one long row. */
const char *map_runs(mapped_tensor of, int pixels, CUtensorMap *out);
/* Copies what one tap of the window sees, for a run of output pixels. */
const char *map_windows(mapped_tensor of, const window *w, int pixels, CUtensorMap *out);

#ifdef __cplusplus
}
#endif

#endif
