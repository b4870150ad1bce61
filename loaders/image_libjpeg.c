/* JPEG through libjpeg-turbo. Its standard error manager is not used: that prints and exits, and is the one
 * part of Debian's archive that does not link into a shared library. */
#include "loaders/image_decode.h"

#include "kernels/tensor.h"
#include "loaders/jpeg_survey.h"
#include "runtime/base/error.h"
#include "runtime/image/image.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* Two of the messages, which no failure uses, come from a header that is not installed. */
#define JCOPYRIGHT_SHORT ""
#define JCOPYRIGHT ""
#define JVERSION ""
static const char *const messages[] = {
#define JMESSAGE(code, text) text,
#include <jerror.h>
};

typedef struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    jmp_buf failure;
    bool passed_the_end;
    const wanted_pixels *wanted;
} decoder;

static void fail(j_common_ptr jpeg)
{
    longjmp(((decoder *)jpeg)->failure, 1);
}

/* After these warnings the decoder makes pixels up. The others are about stray bytes and odd headers. */
static void judge_warning(j_common_ptr jpeg, int level)
{
    const int code = jpeg->err->msg_code;
    if (level >= 0) return;
    ((decoder *)jpeg)->passed_the_end |= code == JWRN_JPEG_EOF;
    if (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_BOGUS_PROGRESSION)
        fail(jpeg);
}

static void do_nothing(j_common_ptr jpeg)
{
    (void)jpeg;
}

static cnnrt_status explain(const image_format *format, const decoder *d)
{
    const int code = d->errors.msg_code, *numbers = d->errors.msg_parm.i;
    if (code == JERR_OUT_OF_MEMORY) return out_of_memory();
    const bool met_a_marker = code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC;
    if (d->passed_the_end || (met_a_marker && d->jpeg.unread_marker == JPEG_EOI))
        return image_truncated(format);
    if ((size_t)code >= COUNT_OF(messages) || strstr(messages[code], "%s"))
        return image_damaged(format, "its data is damaged");
    char reason[JMSG_LENGTH_MAX];
    snprintf(reason, sizeof reason, messages[code], numbers[0], numbers[1], numbers[2], numbers[3],
             numbers[4], numbers[5], numbers[6], numbers[7]);
    return image_damaged(format, reason);
}

/* Adobe stores the inks inverted, and every writer follows it. */
static void turn_inks_to_light(decoded_image *image)
{
    uint8_t *pixel = image->pixels;
    for (size_t i = 0; i < (size_t)image->width * (size_t)image->height; i++, pixel += 4) {
        for (int colour = 0; colour < 3; colour++)
            pixel[colour] = (uint8_t)((pixel[colour] * pixel[3] + 127) / 255);
        pixel[3] = UINT8_MAX;
    }
}

/* The codes of the pixels outside are still read, so damage there shows. Only their transforms are spared. */
static void read_box(struct jpeg_decompress_struct *jpeg, pixel_box box, const decoded_image *out)
{
    enum { MARGIN = 4 }; /* At the edge of a cut, the upsampling lacks a neighbour. */
    JDIMENSION left = (JDIMENSION)max_i64(box.columns.begin - MARGIN, 0),
               columns =
                   (JDIMENSION)min_i64(box.columns.begin + box.columns.count + MARGIN, out->width) - left;
    jpeg_crop_scanline(jpeg, &left, &columns);
    const JDIMENSION end = (JDIMENSION)(box.rows.begin + box.rows.count);
    if (box.rows.begin > 0) jpeg_skip_scanlines(jpeg, (JDIMENSION)box.rows.begin);
    while (jpeg->output_scanline < jpeg->output_height) {
        /* A skip to the very end would read nothing. */
        if (jpeg->output_scanline == end) jpeg_skip_scanlines(jpeg, jpeg->output_height - 1 - end);
        JSAMPROW row =
            out->pixels + ((size_t)jpeg->output_scanline * (size_t)out->width + left) * (size_t)out->channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
}

static cnnrt_status read_picture(const image_format *format, decoder *d, decoded_image *out)
{
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    jpeg_read_header(jpeg, TRUE);
    TRY(image_check_size(jpeg->image_width, jpeg->image_height));
    if (jpeg->out_color_space != JCS_GRAYSCALE && jpeg->out_color_space != JCS_CMYK)
        jpeg->out_color_space = JCS_EXT_RGBA;
    jpeg_start_decompress(jpeg);
    /* One scan shows by itself whether it is whole. Of several, the last may be missing altogether. */
    if (d->passed_the_end && jpeg_has_multiple_scans(jpeg)) return image_truncated(format);

    const size_t row_bytes = (size_t)jpeg->output_width * (size_t)jpeg->output_components;
    *out = (decoded_image){malloc(row_bytes * jpeg->output_height), (int)jpeg->output_width,
                           (int)jpeg->output_height, jpeg->output_components};
    if (!out->pixels) return out_of_memory();
    const bool has_inks = jpeg->out_color_space == JCS_CMYK;
    /* A progressive picture's blocks may be smoothed, with neighbours that a cut takes away. */
    const bool is_cut = d->wanted && !has_inks && !jpeg->progressive_mode;
    const pixel_box all = {{0, out->width}, {0, out->height}};
    read_box(jpeg, is_cut ? d->wanted->of(d->wanted->context, out->width, out->height) : all, out);
    if (has_inks) turn_inks_to_light(out);
    return CNNRT_OK;
}

static cnnrt_status run_decoder(const image_format *format, const uint8_t *file, size_t size, decoder *d,
                                decoded_image *out)
{
    if (setjmp(d->failure)) return explain(format, d);
    jpeg_create_decompress(&d->jpeg);
    jpeg_mem_src(&d->jpeg, file, size);
    return read_picture(format, d, out);
}

cnnrt_status decode_with_libjpeg(const image_format *format, const uint8_t *file, size_t size,
                                 const wanted_pixels *wanted, decoded_image *out)
{
    jpeg_survey survey;
    TRY(survey_jpeg(format, file, size, &survey));
    decoder d = {.errors = {.error_exit = fail, .emit_message = judge_warning, .reset_error_mgr = do_nothing},
                 .wanted = wanted};
    d.jpeg.err = &d.errors;
    const cnnrt_status status = run_decoder(format, file, size, &d, out);
    jpeg_destroy_decompress(&d.jpeg);
    return status;
}
