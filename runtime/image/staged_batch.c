#include "runtime/image/staged_batch.h"

#include "runtime/base/error.h"
#include "runtime/image/prepare.h"
#include "runtime/image/taps.h"

#include <stdlib.h>
#include <string.h>

/* A slot of as many bytes as a float item takes the crop of a photo with up to four times the item's pixels.
 */
enum { SLOT_BYTES_A_PIXEL = 12, LEAST_SLOT_BYTES = 64 << 10, SLOT_ALIGNMENT = 256 };

cnnrt_status staged_batch_create(const cnnrt_engine *engine, size_t input_index,
                                 const cnnrt_preprocess *options, bool is_for_gpu, staged_batch *out)
{
    *out = (staged_batch){.input = cnnrt_engine_input(engine, input_index)};
    if (!out->input) return set_error(CNNRT_ERR_ARGUMENT, "the model has no input %zu", input_index);
    cnnrt_preprocess *own = &out->preprocess;
    TRY(preprocess_resolve(options, own));
    TRY(image_recipe_make(&(cnnrt_image_info){.width = 1, .height = 1}, own, out->input, &out->recipe));
    const image_layout *layout = &out->recipe.layout;
    const size_t channel_bytes = (size_t)layout->channels * sizeof(float);
    if (own->mean) own->mean = memcpy(out->mean, own->mean, channel_bytes);
    if (own->deviation) own->deviation = memcpy(out->deviation, own->deviation, channel_bytes);

    out->capacity = (size_t)layout->batch;
    out->slot_bytes = out->item_bytes = out->input->bytes / out->capacity;
    out->used_bytes = calloc(out->capacity, sizeof *out->used_bytes);
    if (!out->used_bytes) return out_of_memory();
    if (is_for_gpu) {
        const int64_t wanted = (int64_t)layout->width * layout->height * SLOT_BYTES_A_PIXEL;
        out->slot_bytes = (size_t)round_up(max_i64(wanted, LEAST_SLOT_BYTES), SLOT_ALIGNMENT);
        TRY(cnnrt_host_buffer_create(engine, out->capacity * sizeof(picture), (void **)&out->pictures));
    }
    return cnnrt_host_buffer_create(engine, out->capacity * out->slot_bytes, (void **)&out->slots);
}

void staged_batch_release(staged_batch *staged)
{
    cnnrt_host_buffer_destroy(staged->slots);
    cnnrt_host_buffer_destroy(staged->pictures);
    free(staged->used_bytes);
}

pixel_box staged_batch_pixels_read(const staged_batch *staged, int width, int height)
{
    image_recipe recipe;
    const cnnrt_image_info image = {.width = width, .height = height};
    if (image_recipe_make(&image, &staged->preprocess, staged->input, &recipe) != CNNRT_OK)
        return (pixel_box){{0, width}, {0, height}};
    return (pixel_box){axis_taps_span(&recipe.x, recipe.filter), axis_taps_span(&recipe.y, recipe.filter)};
}

static bool append_taps(const staged_batch *staged, size_t place, const axis_crop *crop, picture_taps *out,
                        pixel_span *read)
{
    axis_taps taps;
    if (axis_taps_create(crop, staged->recipe.filter, &taps) != CNNRT_OK) return false;
    const size_t at = place * staged->slot_bytes + staged->used_bytes[place], bytes = axis_taps_bytes(&taps);
    const bool fits = staged->used_bytes[place] + bytes <= staged->slot_bytes;
    if (fits) {
        memcpy(staged->slots + at, taps.first, bytes);
        staged->used_bytes[place] += bytes;
        *out = (picture_taps){(int64_t)at, taps.outputs, taps.pitch};
        *read = (pixel_span){taps.begin, taps.span};
    }
    axis_taps_release(&taps);
    return fits;
}

static bool describe_picture(const staged_batch *staged, size_t place, const cnnrt_image_info *image,
                             pixel_span *columns, pixel_span *rows)
{
    image_recipe recipe;
    if (!staged->pictures ||
        image_recipe_make(image, &staged->preprocess, staged->input, &recipe) != CNNRT_OK)
        return false;
    picture *out = &staged->pictures[place];
    *out = (picture){.left = recipe.x.padding, .top = recipe.y.padding};
    memcpy(out->source_byte, recipe.source_byte, sizeof out->source_byte);
    memcpy(out->luma_weights, recipe.luma_weights, sizeof out->luma_weights);
    staged->used_bytes[place] = 0;
    return append_taps(staged, place, &recipe.x, &out->across, columns) &&
           append_taps(staged, place, &recipe.y, &out->down, rows);
}

bool staged_batch_put_taps(const staged_batch *staged, size_t place, const pixel_walk *pixels)
{
    const cnnrt_image_info image = {
        .width = pixels->width, .height = pixels->height, .format = CNNRT_PIXELS_RGB};
    pixel_span columns, rows;
    if (!describe_picture(staged, place, &image, &columns, &rows)) return false;
    picture *out = &staged->pictures[place];
    out->pixels_at = pixels->corner + columns.begin * pixels->x_step + rows.begin * pixels->y_step;
    out->x_step = pixels->x_step;
    out->y_step = pixels->y_step;
    return true;
}

/* Without their alpha, which nothing reads: with it, the crop of a common square photo would not fit its
 * slot. */
static void copy_colours(const uint8_t *from, size_t count, char *to)
{
    for (size_t x = 0; x + 1 < count; x++) memcpy(to + 3 * x, from + 4 * x, 4); /* A word moves at once. */
    memcpy(to + 3 * (count - 1), from + 4 * (count - 1), 3);
}

static bool put_pixels(const staged_batch *staged, size_t place, const cnnrt_image_info *image)
{
    pixel_span columns, rows;
    if (!describe_picture(staged, place, image, &columns, &rows)) return false;
    const size_t step = (size_t)pixel_bytes(image->format), kept = step == 4 ? 3 : step;
    const size_t row_bytes = (size_t)columns.count * kept;
    const size_t at = place * staged->slot_bytes + staged->used_bytes[place];
    staged->used_bytes[place] += (size_t)rows.count * row_bytes;
    if (staged->used_bytes[place] > staged->slot_bytes) return false;
    const uint8_t *corner =
        image->pixels + (size_t)rows.begin * image->row_bytes + (size_t)columns.begin * step;
    for (size_t y = 0; y < (size_t)rows.count; y++) {
        char *row = staged->slots + at + y * row_bytes;
        if (kept == step)
            memcpy(row, corner + y * image->row_bytes, row_bytes);
        else
            copy_colours(corner + y * image->row_bytes, (size_t)columns.count, row);
    }
    picture *out = &staged->pictures[place];
    out->pixels_at = (int64_t)at;
    out->x_step = (int64_t)kept;
    out->y_step = (int64_t)row_bytes;
    return true;
}

static char *slot_for_item(const staged_batch *staged, size_t place)
{
    if (staged->pictures) staged->pictures[place] = (picture){0};
    staged->used_bytes[place] = staged->item_bytes;
    return staged->slots + place * staged->slot_bytes;
}

cnnrt_status staged_batch_put_image(const staged_batch *staged, size_t place, const cnnrt_image_info *image)
{
    if (put_pixels(staged, place, image)) return CNNRT_OK;
    return image_prepare(image, &staged->preprocess, staged->input, 0, slot_for_item(staged, place));
}

void staged_batch_put_zeros(const staged_batch *staged, size_t place)
{
    memset(slot_for_item(staged, place), 0, staged->item_bytes);
}
