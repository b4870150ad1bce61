#include "loaders/cuda/jpeg_hardware.h"

#include "kernels/cuda/device/toolkit_library.h"
#include "loaders/cuda/nvjpeg_abi.h"
#include "runtime/executor/cuda/context.h"

#include <dlfcn.h>
#include <stdlib.h>

struct jpeg_hardware {
#define DECLARE(name, ...) int (*(name))(__VA_ARGS__);
    NVJ_FUNCTIONS(DECLARE)
    nvj_handle handle;
    nvj_state state;
    nvj_parsed parsed;
    const unsigned char **files;
    size_t *sizes;
    nvj_image *pictures;
    int count, initialised_count;
};

bool jpeg_hardware_is_installed(void)
{
    return toolkit_library_is_installed("nvjpeg");
}

static cnnrt_status nvjpeg_status(int status, const char *call)
{
    if (status == NVJ_SUCCESS) return CNNRT_OK;
    return set_error(CNNRT_ERR_DEVICE, "nvjpeg%s failed with status %d", call, status);
}
#define NVJPEG_TRY(name, ...) TRY(nvjpeg_status(hardware->name(__VA_ARGS__), #name))

/* The library is never closed: it has a CUDA runtime of its own, with handlers for the process's end. */
static cnnrt_status open_hardware(jpeg_hardware *hardware)
{
    void *library = toolkit_library_open("nvjpeg");
    if (!library) return set_error(CNNRT_ERR_UNSUPPORTED, "nvJPEG is not installed");
#define FIND(name, ...)                                                                                      \
    hardware->name = dlsym(library, "nvjpeg" #name);                                                         \
    if (!hardware->name) return set_error(CNNRT_ERR_UNSUPPORTED, "this nvJPEG has no nvjpeg" #name);
    NVJ_FUNCTIONS(FIND)
    nvj_handle handle = NULL;
    const int status = hardware->CreateEx(NVJ_BACKEND_HARDWARE, NULL, NULL, 0, &handle);
    if (status == NVJ_ARCH_MISMATCH) return set_error(CNNRT_ERR_UNSUPPORTED, "this GPU has no JPEG decoder");
    TRY(nvjpeg_status(status, "CreateEx"));
    hardware->handle = handle;
    NVJPEG_TRY(JpegStateCreate, handle, &hardware->state);
    NVJPEG_TRY(JpegStreamCreate, handle, &hardware->parsed);
    return CNNRT_OK;
}

cnnrt_status jpeg_hardware_create(size_t capacity, jpeg_hardware **out)
{
    jpeg_hardware *hardware = calloc(1, sizeof *hardware);
    if (!hardware) return out_of_memory();
    hardware->files = (const unsigned char **)calloc(capacity, sizeof *hardware->files);
    hardware->sizes = calloc(capacity, sizeof *hardware->sizes);
    hardware->pictures = calloc(capacity, sizeof *hardware->pictures);
    const cnnrt_status status =
        hardware->files && hardware->sizes && hardware->pictures ? open_hardware(hardware) : out_of_memory();
    if (status == CNNRT_OK)
        *out = hardware;
    else
        jpeg_hardware_destroy(hardware, true);
    return status;
}

void jpeg_hardware_destroy(jpeg_hardware *hardware, bool has_context)
{
    if (!hardware) return;
    if (has_context && hardware->parsed) hardware->JpegStreamDestroy(hardware->parsed);
    if (has_context && hardware->state) hardware->JpegStateDestroy(hardware->state);
    if (has_context && hardware->handle) hardware->Destroy(hardware->handle);
    free((void *)hardware->files);
    free(hardware->sizes);
    free(hardware->pictures);
    free(hardware);
}

bool jpeg_hardware_add(jpeg_hardware *hardware, const uint8_t *file, size_t size, int width, void *pixels)
{
    int is_refused = 1;
    if (hardware->JpegStreamParseHeader(hardware->handle, file, size, hardware->parsed) != NVJ_SUCCESS ||
        hardware->DecodeBatchedSupported(hardware->handle, hardware->parsed, &is_refused) != NVJ_SUCCESS ||
        is_refused)
        return false;
    /* Longest first, so that the decoders finish together. An H100's then take a sixth more a second. */
    int place = hardware->count++;
    for (; place > 0 && hardware->sizes[place - 1] < size; place--) {
        hardware->files[place] = hardware->files[place - 1];
        hardware->sizes[place] = hardware->sizes[place - 1];
        hardware->pictures[place] = hardware->pictures[place - 1];
    }
    hardware->files[place] = file;
    hardware->sizes[place] = size;
    hardware->pictures[place] = (nvj_image){.planes = {pixels}, .row_bytes = {(size_t)width * 3}};
    return true;
}

static cnnrt_status enqueue_batch(jpeg_hardware *hardware, cudaStream_t stream)
{
    if (hardware->count != hardware->initialised_count)
        NVJPEG_TRY(DecodeBatchedInitialize, hardware->handle, hardware->state, hardware->count, 1,
                   NVJ_OUTPUT_RGBI);
    NVJPEG_TRY(DecodeBatched, hardware->handle, hardware->state, hardware->files, hardware->sizes,
               hardware->pictures, stream);
    return CNNRT_OK;
}

cnnrt_status jpeg_hardware_decode(jpeg_hardware *hardware, void *stream)
{
    cnnrt_status status = enqueue_batch(hardware, stream);
    const cnnrt_status waited = cuda_status(cudaStreamSynchronize(stream), "decoding JPEGs");
    if (status == CNNRT_OK) status = waited;
    /* Initialising is also what resets a batch that failed. */
    hardware->initialised_count = status == CNNRT_OK ? hardware->count : 0;
    hardware->count = 0;
    return status;
}
