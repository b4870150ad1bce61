/* The pictures of one batch in a page-locked staging buffer, on their way to an engine's input.
 *
 * Each has a slot. A batch for the host holds prepared items, and so is that input. One for a GPU holds,
 * where they fit, just a picture's taps and the pixels that they read, and leaves the resizing to the GPU.
 * Both give the same bits. Threads may fill different places at once. */
#ifndef CNNRT_RUNTIME_IMAGE_STAGED_BATCH_H
#define CNNRT_RUNTIME_IMAGE_STAGED_BATCH_H

#include "kernels/cuda/image/pictures.h"
#include "runtime/image/recipe.h"

typedef struct staged_batch {
    const cnnrt_tensor_info *input;
    cnnrt_preprocess preprocess;
    float mean[MAX_IMAGE_CHANNELS], deviation[MAX_IMAGE_CHANNELS];
    image_recipe recipe; /* Of it, only the layout and the levels hold for every picture. */
    size_t capacity, item_bytes, slot_bytes;
    char *slots;
    size_t *used_bytes; /* Of each slot. */
    picture *pictures;  /* NULL in a batch for the host. One with no taps marks a prepared item. */
} staged_batch;

/* The engine must outlive it, and it must not move. The caller releases out, also after a failure. */
cnnrt_status staged_batch_create(const cnnrt_engine *engine, size_t input_index,
                                 const cnnrt_preprocess *options, bool is_for_gpu, staged_batch *out);
void staged_batch_release(staged_batch *staged);

/* Of a picture of this size, the only pixels that the next call reads. */
pixel_box staged_batch_pixels_read(const staged_batch *staged, int width, int height);
cnnrt_status staged_batch_put_image(const staged_batch *staged, size_t place, const cnnrt_image_info *image);
void staged_batch_put_zeros(const staged_batch *staged, size_t place);
/* For RGB pixels that will be decoded on the GPU: add their offset there to the picture's pixels_at. */
bool staged_batch_put_taps(const staged_batch *staged, size_t place, const pixel_walk *pixels);

#endif
