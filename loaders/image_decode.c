#include "loaders/image_decode.h"

#include "runtime/base/error.h"

#include <stdlib.h>

cnnrt_status image_truncated(const image_format *format)
{
    return set_error(CNNRT_ERR_FORMAT, "the %s is truncated: its data ends before the picture does",
                     format->name);
}

cnnrt_status image_damaged(const image_format *format, const char *reason)
{
    return set_error(CNNRT_ERR_FORMAT, "the %s cannot be decoded: %s", format->name, reason);
}

static cnnrt_status decode_as(const image_format *format, const uint8_t *file, size_t size,
                              const wanted_pixels *wanted, decoded_image *out)
{
    (void)wanted;
#ifdef CNNRT_WITH_LIBJPEG
    if (format->codec == CODEC_JPEG) return decode_with_libjpeg(format, file, size, wanted, out);
#endif
    if (format->codec != CODEC_WEBP) return decode_with_stb(format, file, size, out);
#ifdef CNNRT_WITH_LIBWEBP
    return decode_with_libwebp(format, file, size, out);
#else
    return set_error(CNNRT_ERR_UNSUPPORTED,
                     "WebP is not supported by a build without libwebp: convert it to JPEG or PNG");
#endif
}

cnnrt_status image_decode(const uint8_t *file, size_t size, const wanted_pixels *wanted, decoded_image *out)
{
    *out = (decoded_image){0};
    if (size > MAX_IMAGE_FILE_BYTES)
        return set_error(CNNRT_ERR_UNSUPPORTED, "the file is too large: the limit is %d MiB",
                         MAX_IMAGE_FILE_BYTES >> 20);
    const image_format *format;
    TRY(image_format_of(file, size, &format));
    const cnnrt_status status = decode_as(format, file, size, wanted, out);
    if (status == CNNRT_OK) return status;
    free(out->pixels);
    *out = (decoded_image){0};
    return status;
}
