/* The weights of an antialiased resize along one axis, in the fixed point that gives Pillow's results. */
#ifndef CNNRT_RUNTIME_IMAGE_TAPS_H
#define CNNRT_RUNTIME_IMAGE_TAPS_H

#include "runtime/image/recipe.h"

/* A byte times a weight leaves an int32_t two bits for the sign and for a bicubic's overshoot. */
enum { WEIGHT_BITS = 22, WEIGHT_HALF = 1 << (WEIGHT_BITS - 1) };

/* Output i is the sum over t < count[i] of source[begin + first[i] + t] * weights[i * pitch + t]. */
typedef struct axis_taps {
    int outputs, pitch;
    int begin, span;                  /* The source pixels that any output reads. */
    int32_t *first, *count, *weights; /* End to end, in one allocation. */
} axis_taps;

static inline size_t axis_taps_bytes(const axis_taps *taps)
{
    return (size_t)taps->outputs * (2 + (size_t)taps->pitch) * sizeof(int32_t);
}

/* The begin and the span that the taps would have. */
pixel_span axis_taps_span(const axis_crop *crop, cnnrt_filter filter);

/* For the kept pixels only, so a long strip costs no more than a square. */
cnnrt_status axis_taps_create(const axis_crop *crop, cnnrt_filter filter, axis_taps *out);
void axis_taps_release(axis_taps *taps);

#endif
