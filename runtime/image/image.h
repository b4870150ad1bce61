/* 8-bit pictures in host memory. */
#ifndef CNNRT_RUNTIME_IMAGE_IMAGE_H
#define CNNRT_RUNTIME_IMAGE_IMAGE_H

#include "cnnrt.h"

/* The side is JPEG's own limit, and the area is above any camera's. */
enum { MAX_IMAGE_SIDE = 65535 };
#ifndef MAX_IMAGE_PIXELS /* The fuzzers set a lower one. */
#define MAX_IMAGE_PIXELS (1 << 28)
#endif
/* Anything larger is a negative stride that has passed through an unsigned type. */
enum { MAX_ROW_BYTES = INT32_MAX };

struct cnnrt_image {
    cnnrt_image_info info;
    void *owned; /* From malloc, or NULL for the caller's own pixels. */
};

/* A way through stored pixels: (x, y) lies corner + x * x_step + y * y_step bytes from their start. */
typedef struct pixel_walk {
    int width, height;
    ptrdiff_t corner, x_step, y_step;
} pixel_walk;

/* A run of a picture's columns, or of its rows. */
typedef struct pixel_span {
    int begin, count;
} pixel_span;

typedef struct pixel_box {
    pixel_span columns, rows;
} pixel_box;

static inline int pixel_bytes(cnnrt_pixel_format format)
{
    return format == CNNRT_PIXELS_GREY ? 1 : format == CNNRT_PIXELS_RGB || format == CNNRT_PIXELS_BGR ? 3 : 4;
}

cnnrt_status image_check_size(int64_t width, int64_t height);
/* Checks all but the pixels, and replaces a row_bytes of 0. */
cnnrt_status image_check_rows(cnnrt_image_info *info);

#endif
