#include "kernels/cuda/device/tensor_map.h"

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>
#include <pthread.h>

/* Fetched through the runtime, so that a program starts on a machine with no driver. */
static struct {
    pthread_once_t once;
    PFN_cuTensorMapEncodeTiled_v12000 encode_tiled;
    PFN_cuTensorMapEncodeIm2col_v12000 encode_im2col;
    int version;
} driver = {.once = PTHREAD_ONCE_INIT};

static void open_driver(void)
{
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&driver.encode_tiled, 12000,
                                     cudaEnableDefault, NULL);
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeIm2col", (void **)&driver.encode_im2col, 12000,
                                     cudaEnableDefault, NULL);
    cudaDriverGetVersion(&driver.version);
}

/* With a window, the box is its channels and then its pixels. */
static const char *encode(mapped_tensor of, const cuuint64_t sizes[4], int columns, int rows, const window *w,
                          CUtensorMap *out)
{
    pthread_once(&driver.once, open_driver);
    if (!driver.encode_tiled || !driver.encode_im2col) return "the driver cannot describe tensors to TMA";
    const int bytes = elem_bytes(of.tensor->type);
    CUtensorMapDataType type;
    switch (of.tensor->type) {
    case ELEM_F32:
        type = of.round_to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
        break;
    case ELEM_F16:
    case ELEM_BF16: type = CU_TENSOR_MAP_DATA_TYPE_UINT16; break;
    case ELEM_Q8: type = CU_TENSOR_MAP_DATA_TYPE_UINT8; break;
    default: return "no tensor map is defined for this type";
    }
    const cuuint64_t pitch = (cuuint64_t)(tensor_pixel_pitch(of.tensor) * bytes);
    cuuint64_t strides[] = {pitch, pitch * sizes[1], pitch * sizes[1] * sizes[2]};
    for (int i = 0; i < 3 && pitch == 0; i++) /* Its rows lie apart. */
        strides[i] = sizes[i + 1] > 1 || i == 0
                         ? (cuuint64_t)(of.tensor->strides[(int[]){AXIS_W, AXIS_H, AXIS_N}[i]] * bytes)
                         : strides[i - 1] * sizes[i];
    const cuuint32_t box[] = {(of.row_bytes ? of.row_bytes : 128) / bytes, columns, rows, 1};
    const CUtensorMapSwizzle swizzle = of.row_bytes == 32   ? CU_TENSOR_MAP_SWIZZLE_32B
                                       : of.row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                            : CU_TENSOR_MAP_SWIZZLE_128B;
    const cuuint32_t steps[] = {1, w ? w->stride[1] : 1, w ? w->stride[0] : 1, 1};
    CUresult result;
    if (w) {
        const int lower[] = {-w->pad_begin[1], -w->pad_begin[0]};
        const int upper[] = {w->pad_end[1] - (int)window_halo(w, 1), w->pad_end[0] - (int)window_halo(w, 0)};
        result = driver.encode_im2col(out, type, 4, (void *)of.address, sizes, strides, lower, upper, box[0],
                                      box[1], steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    } else {
        result = driver.encode_tiled(out, type, 4, (void *)of.address, sizes, strides, box, steps,
                                     CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                     CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    }
    /* Drivers up to CUDA 13.1 set this bit wrongly for tensors under 128 KiB. */
    if (driver.version <= 13010 && strides[2] * sizes[3] < 131072) out->opaque[1] &= ~(UINT64_C(1) << 21);
    return result == CUDA_SUCCESS ? NULL : "the driver refused a tensor map";
}

static const char *encode_images(mapped_tensor of, int columns, int rows, const window *w, CUtensorMap *out)
{
    const int64_t *dims = of.tensor->dims;
    const cuuint64_t sizes[] = {dims[AXIS_C], dims[AXIS_W], dims[AXIS_H], dims[AXIS_N]};
    return encode(of, sizes, columns, rows, w, out);
}

const char *map_rectangles(mapped_tensor of, int columns, int rows, CUtensorMap *out)
{
    return encode_images(of, columns, rows, NULL, out);
}

const char *map_runs(mapped_tensor of, int pixels, CUtensorMap *out)
{
    const int64_t channels = of.tensor->dims[AXIS_C];
    const cuuint64_t sizes[] = {channels, tensor_elems(of.tensor) / channels, 1, 1};
    return encode(of, sizes, pixels, 1, NULL, out);
}

const char *map_windows(mapped_tensor of, const window *w, int pixels, CUtensorMap *out)
{
    return encode_images(of, pixels, 1, w, out);
}
