#include "loaders/file_batch.h"

#include "loaders/exif.h"
#include "loaders/image_decode.h"
#include "loaders/jpeg_baseline.h"
#include "runtime/base/error.h"

#include <stdlib.h>
#include <string.h>

/* The CPU is done with a thumbnail at once, and a larger file would hold too much memory as it waits. */
enum { LEAST_DEFERRED_SIDE = 32, MOST_DEFERRED_BYTES = 8 << 20, RGB_BYTES = 3 };

cnnrt_status file_batch_create(const cnnrt_engine *engine, size_t input_index,
                               const cnnrt_preprocess *options, bool is_for_gpu, file_batch *out)
{
    *out = (file_batch){0};
    TRY(staged_batch_create(engine, input_index, options, is_for_gpu, &out->staged));
    out->results = calloc(out->staged.capacity, sizeof *out->results);
    out->messages = (char **)calloc(out->staged.capacity, sizeof *out->messages);
    out->deferred = calloc(out->staged.capacity, sizeof *out->deferred);
    return out->results && out->messages && out->deferred ? CNNRT_OK : out_of_memory();
}

void file_batch_release(file_batch *f)
{
    for (size_t i = 0; f->messages && i < f->staged.capacity; i++) free(f->messages[i]);
    free((void *)f->messages);
    free(f->results);
    free(f->deferred);
    staged_batch_release(&f->staged);
}

void file_batch_put_failure(const file_batch *f, size_t place, cnnrt_status status)
{
    free(f->messages[place]);
    const char *message = f->messages[place] = strdup(cnnrt_last_error());
    f->results[place] =
        (cnnrt_fed_image){.status = status, .error = message ? message : "out of host memory"};
    f->deferred[place] = (deferred_jpeg){0};
    staged_batch_put_zeros(&f->staged, place);
}

static bool defer_to_gpu(const file_batch *f, size_t place, const uint8_t *bytes, size_t size)
{
    int width, height;
    if (size > MOST_DEFERRED_BYTES || !jpeg_is_intact_baseline(bytes, size, &width, &height) ||
        min_i64(width, height) < LEAST_DEFERRED_SIDE ||
        (int64_t)width * height * RGB_BYTES > GPU_DECODED_BYTES)
        return false;
    const pixel_walk upright = exif_walk(exif_orientation(bytes, size), width, height, RGB_BYTES);
    if (!staged_batch_put_taps(&f->staged, place, &upright)) return false;
    f->deferred[place] = (deferred_jpeg){bytes, size, width, height};
    f->results[place] =
        (cnnrt_fed_image){.width = upright.width, .height = upright.height, .decoded_on_gpu = 1};
    return true;
}

static pixel_box pixels_read(const void *staged, int width, int height)
{
    return staged_batch_pixels_read(staged, width, height);
}

bool file_batch_put(const file_batch *f, size_t place, const uint8_t *bytes, size_t size, bool may_defer)
{
    if (may_defer && defer_to_gpu(f, place, bytes, size)) return true;
    f->deferred[place] = (deferred_jpeg){0};
    cnnrt_image *image;
    cnnrt_status status = image_load(bytes, size, &(wanted_pixels){pixels_read, &f->staged}, &image);
    if (status == CNNRT_OK) status = staged_batch_put_image(&f->staged, place, &image->info);
    if (status == CNNRT_OK)
        f->results[place] = (cnnrt_fed_image){.width = image->info.width, .height = image->info.height};
    else
        file_batch_put_failure(f, place, status);
    cnnrt_image_destroy(image);
    return false;
}
