#include "runtime/image/cuda/device_batch.h"

#include "runtime/base/host_type.h"
#include "runtime/image/taps.h"

enum { ALIGNMENT = 256 };

static size_t room_for(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, ALIGNMENT);
}

cnnrt_status device_batch_create(const staged_batch *like, device_batch *out)
{
    *out = (device_batch){0};
    const size_t batch_at = room_for(like->capacity * like->slot_bytes);
    const size_t pictures_at = batch_at + room_for(like->input->bytes);
    const size_t levels_at = pictures_at + room_for(like->capacity * sizeof(picture));
    CUDA_TRY(cudaStreamCreateWithFlags(&out->stream, cudaStreamNonBlocking));
    TRY(device_allocate(levels_at + sizeof like->recipe.levels, (void **)&out->memory));
    out->batch = out->memory + batch_at;
    out->pictures = (picture *)(out->memory + pictures_at);
    out->levels = (float *)(out->memory + levels_at);
    CUDA_TRY(cudaMemsetAsync(out->batch, 0, like->input->bytes, out->stream));
    return device_upload(out->levels, like->recipe.levels, sizeof like->recipe.levels, out->stream);
}

void device_batch_release(device_batch *device)
{
    if (device->stream) cudaStreamDestroy(device->stream);
    cudaFree(device->memory);
}

static bool is_prepared(const staged_batch *staged, size_t place)
{
    return !staged->pictures[place].across.outputs;
}

static bool is_small(const staged_batch *staged, size_t place)
{
    enum { SMALL_BYTES = 32 << 10 };
    return staged->used_bytes[place] <= SMALL_BYTES && !is_prepared(staged, place);
}

/* The slot of a picture that the GPU decoded holds only its taps, which take longer to ask for than to copy.
 * So a run of such slots goes as the rows of one copy. */
static cnnrt_status upload_slots(const device_batch *device, const staged_batch *staged, size_t first,
                                 size_t end)
{
    for (size_t place = first, next; place < end; place = next) {
        size_t width = staged->used_bytes[place];
        for (next = place + 1; next < end && is_small(staged, place) && is_small(staged, next); next++)
            width = staged->used_bytes[next] > width ? staged->used_bytes[next] : width;
        char *to = is_prepared(staged, place) ? device->batch + place * staged->item_bytes
                                              : device->memory + place * staged->slot_bytes;
        const size_t pitch = staged->slot_bytes, rows = next - place;
        const char *from = staged->slots + place * pitch;
        CUDA_TRY(rows > 1 ? cudaMemcpy2DAsync(to, pitch, from, pitch, width, rows, cudaMemcpyHostToDevice,
                                              device->stream)
                          : cudaMemcpyAsync(to, from, width, cudaMemcpyHostToDevice, device->stream));
    }
    return CNNRT_OK;
}

cnnrt_status device_batch_prepare(const device_batch *device, const staged_batch *staged, size_t first,
                                  size_t end)
{
    TRY(upload_slots(device, staged, first, end));
    CUDA_TRY(cudaMemcpyAsync(device->pictures + first, staged->pictures + first,
                             (end - first) * sizeof(picture), cudaMemcpyHostToDevice, device->stream));
    const image_layout *layout = &staged->recipe.layout;
    const pictures_job job = {.memory = (const uint8_t *)device->memory,
                              .pictures = device->pictures + first,
                              .count = (int)(end - first),
                              .weight_bits = WEIGHT_BITS,
                              .levels = device->levels,
                              .items = device->batch + first * staged->item_bytes,
                              .width = layout->width,
                              .height = layout->height,
                              .channels = layout->channels,
                              .grey = PADDING_GREY,
                              .type = host_type_elem(staged->input->type),
                              .channels_last = layout->channels_last};
    const char *failure = pictures_launch(&job, device->stream);
    if (failure) return set_error(CNNRT_ERR_DEVICE, "preparing pictures failed: %s", failure);
    CUDA_TRY(cudaStreamSynchronize(device->stream));
    return CNNRT_OK;
}
