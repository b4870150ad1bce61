/* A file's way to a network's input: its format, the JPEG survey, what feeds the decoders, the turn upright
 * and the resize. */
#include "loaders/image_decode.h"
#include "loaders/jpeg_baseline.h"
#include "loaders/jpeg_survey.h"
#include "runtime/image/image.h"
#include "runtime/image/prepare.h"
#include "tests/fuzz/fuzz.h"

enum { SIDE = 6, ITEM_BYTES = 3 * SIDE * SIDE };

static pixel_box middle_third(const void *context, int width, int height)
{
    (void)context;
    return (pixel_box){{width / 3, width / 3 + 1}, {height / 3, height / 3 + 1}};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const image_format *format;
    jpeg_survey survey;
    if (image_format_of(data, size, &format) != CNNRT_OK) return 0;
    if (format->codec == CODEC_JPEG && survey_jpeg(format, data, size, &survey) == CNNRT_OK) {
        REQUIRE(survey.last_scan_end <= survey.after_last_scan && survey.after_last_scan < size);
        decoded_image decoded = {0}; /* As in a build without libjpeg-turbo. */
        if (decode_with_stb(format, data, size, &decoded) == CNNRT_OK) REQUIRE(decoded.pixels);
        free(decoded.pixels);
    }

    int width, height;
    const bool is_intact = jpeg_is_intact_baseline(data, size, &width, &height);
    cnnrt_image *image;
    const cnnrt_status status = image_load(data, size, &(wanted_pixels){middle_third, NULL}, &image);
    cnnrt_image_destroy(image);
    REQUIRE(cnnrt_image_load_memory(data, size, &image) == status);
    if (status != CNNRT_OK) {
        REQUIRE(!image && *cnnrt_last_error());
        REQUIRE(!is_intact || (int64_t)width * height > MAX_IMAGE_PIXELS);
        return 0;
    }
    static const int64_t dims[] = {1, 3, SIDE, SIDE};
    const cnnrt_tensor_info input = {"x", CNNRT_UINT8, 4, dims, ITEM_BYTES};
    cnnrt_preprocess options = CNNRT_PREPROCESS_INIT;
    options.resize = (cnnrt_resize)(size % (CNNRT_RESIZE_CORNER + 1));
    uint8_t item[ITEM_BYTES];
    REQUIRE(image_prepare(cnnrt_image_describe(image), &options, &input, 0, item) == CNNRT_OK);
    cnnrt_image_destroy(image);
    return 0;
}
