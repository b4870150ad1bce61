/* From an image file's bytes to its pixels as they are stored, in grey, RGB or RGBA. */
#ifndef CNNRT_LOADERS_IMAGE_DECODE_H
#define CNNRT_LOADERS_IMAGE_DECODE_H

#include "loaders/image_format.h"
#include "runtime/image/image.h"

enum { MAX_IMAGE_FILE_BYTES = 1 << 30 };

typedef struct decoded_image {
    uint8_t *pixels; /* From malloc, with no gaps. */
    int width, height, channels;
} decoded_image;

/* Given a picture's size, says which of its pixels will be read. A decoder may leave the others unset. */
typedef struct wanted_pixels {
    pixel_box (*of)(const void *context, int width, int height);
    const void *context;
} wanted_pixels;

/* wanted may be NULL, for all. */
cnnrt_status image_decode(const uint8_t *file, size_t size, const wanted_pixels *wanted, decoded_image *out);
/* The same, and then upright: cnnrt_image_load_memory. */
cnnrt_status image_load(const uint8_t *file, size_t size, const wanted_pixels *wanted, cnnrt_image **out);

/* The decoders that it chooses from. The caller frees the pixels, also after a failure. */
typedef cnnrt_status image_decoder(const image_format *format, const uint8_t *file, size_t size,
                                   decoded_image *out);
image_decoder decode_with_stb, decode_with_libwebp;
cnnrt_status decode_with_libjpeg(const image_format *format, const uint8_t *file, size_t size,
                                 const wanted_pixels *wanted, decoded_image *out);

/* Their failures. */
cnnrt_status image_truncated(const image_format *format);
cnnrt_status image_damaged(const image_format *format, const char *reason);

#endif
