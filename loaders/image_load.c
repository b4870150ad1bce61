/* The public calls that load an image: decode it, then turn it upright. */
#include "loaders/exif.h"
#include "loaders/file_bytes.h"
#include "loaders/image_decode.h"
#include "runtime/base/error.h"
#include "runtime/image/image.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline void copy_pixels(const uint8_t *from, ptrdiff_t step, int count, size_t pixel, uint8_t *to)
{
    for (int x = 0; x < count; x++) memcpy(to + (size_t)x * pixel, from + x * step, pixel);
}

static cnnrt_status turn_upright(decoded_image *image, int orientation)
{
    enum { BAND_PIXELS = 64 }; /* The stored rows that a band of a transposed picture reads stay in cache. */
    const pixel_walk walk = exif_walk(orientation, image->width, image->height, image->channels);
    const ptrdiff_t pixel = image->channels, x_step = walk.x_step, y_step = walk.y_step;
    const uint8_t *corner = image->pixels + walk.corner;
    const decoded_image upright = {malloc((size_t)(pixel * walk.width * walk.height)), walk.width,
                                   walk.height, image->channels};
    if (!upright.pixels) return out_of_memory();
    for (int x = 0; x < upright.width; x += BAND_PIXELS) {
        const int count = upright.width - x < BAND_PIXELS ? upright.width - x : BAND_PIXELS;
        for (ptrdiff_t y = 0; y < upright.height; y++) {
            const uint8_t *from = corner + y * y_step + x * x_step;
            uint8_t *to = upright.pixels + (y * upright.width + x) * pixel;
            if (pixel == 4) /* Colour photos: a constant size makes each copy one instruction. */
                copy_pixels(from, x_step, count, 4, to);
            else
                copy_pixels(from, x_step, count, (size_t)pixel, to);
        }
    }
    free(image->pixels);
    *image = upright;
    return CNNRT_OK;
}

cnnrt_status image_load(const uint8_t *file, size_t size, const wanted_pixels *wanted, cnnrt_image **out)
{
    if (out) *out = NULL;
    if ((!file && size) || !out) return set_error(CNNRT_ERR_ARGUMENT, "bytes and out must not be NULL");
    const int orientation = exif_orientation(file, size);
    decoded_image image;
    TRY(image_decode(file, size, orientation == EXIF_UPRIGHT ? wanted : NULL, &image));
    const cnnrt_pixel_format format = image.channels == 1   ? CNNRT_PIXELS_GREY
                                      : image.channels == 3 ? CNNRT_PIXELS_RGB
                                                            : CNNRT_PIXELS_RGBA;
    cnnrt_status status = orientation == EXIF_UPRIGHT ? CNNRT_OK : turn_upright(&image, orientation);
    if (status == CNNRT_OK)
        status = cnnrt_image_wrap(image.pixels, format, image.width, image.height, 0, out);
    if (status == CNNRT_OK)
        (*out)->owned = image.pixels;
    else
        free(image.pixels);
    return status;
}

cnnrt_status cnnrt_image_load_memory(const void *bytes, size_t size, cnnrt_image **out)
{
    return image_load(bytes, size, NULL, out);
}

cnnrt_status cnnrt_image_load_file(const char *path, cnnrt_image **out)
{
    if (out) *out = NULL;
    if (!path || !out) return set_error(CNNRT_ERR_ARGUMENT, "path and out must not be NULL");
    file_bytes file;
    TRY(file_bytes_read(path, MAX_IMAGE_FILE_BYTES, &file));
    const cnnrt_status status = cnnrt_image_load_memory(file.data, file.size, out);
    free(file.data);
    return blame_file(path, status);
}
