/* From an image file's bytes to its pixels as they are stored, in grey, RGB or RGBA. */
#ifndef CNNRT_LOADERS_IMAGE_DECODE_H
#define CNNRT_LOADERS_IMAGE_DECODE_H

#include "cnnrt.h"

enum { MAX_IMAGE_FILE_BYTES = 1 << 30 };

typedef struct decoded_image {
    uint8_t *pixels; /* From malloc, with no gaps. */
    int width, height, channels;
} decoded_image;

cnnrt_status image_decode(const uint8_t *file, size_t size, decoded_image *out);

#endif
