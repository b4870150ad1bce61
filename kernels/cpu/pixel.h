/* Places in a channels-last map. */
#ifndef CNNRT_KERNELS_CPU_PIXEL_H
#define CNNRT_KERNELS_CPU_PIXEL_H

#include "kernels/tensor.h"

typedef struct pixel {
    int64_t n, h, w;
} pixel;

static inline int64_t pixel_count(const tensor *map)
{
    return map->dims[AXIS_N] * map->dims[AXIS_H] * map->dims[AXIS_W];
}

static inline pixel pixel_at(const tensor *map, int64_t index)
{
    const int64_t row = index / map->dims[AXIS_W];
    return (pixel){row / map->dims[AXIS_H], row % map->dims[AXIS_H], index % map->dims[AXIS_W]};
}

static inline bool pixel_is_inside(const tensor *map, pixel at)
{
    return at.h >= 0 && at.h < map->dims[AXIS_H] && at.w >= 0 && at.w < map->dims[AXIS_W];
}

/* Of the pixel's first channel, in elements. */
static inline int64_t pixel_offset(const tensor *map, pixel at)
{
    return at.n * map->strides[AXIS_N] + at.h * map->strides[AXIS_H] + at.w * map->strides[AXIS_W];
}

#endif
