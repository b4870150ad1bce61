/* stb_image's JPEG decoder, which a build without libjpeg-turbo uses, and the reasons that stb_image gives.
 */
#include "loaders/file_bytes.h"
#include "loaders/image_decode.h"
#include "loaders/jpeg_segments.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static int read_photo(void **state)
{
    static file_bytes photo;
    *state = &photo;
    return file_bytes_read(CNNRT_SOURCE_DIR "/samples/cat.jpg", MAX_IMAGE_FILE_BYTES, &photo);
}

static int free_photo(void **state)
{
    free(((file_bytes *)*state)->data);
    return 0;
}

static cnnrt_status decode(const file_bytes *file, decoded_image *out)
{
    const image_format *format;
    *out = (decoded_image){0};
    assert_int_equal(image_format_of(file->data, file->size, &format), CNNRT_OK);
    return decode_with_stb(format, file->data, file->size, out);
}

static void expect_refusal(const file_bytes *file, const char *message)
{
    decoded_image image;
    assert_int_not_equal(decode(file, &image), CNNRT_OK);
    free(image.pixels);
    if (!strstr(cnnrt_last_error(), message)) fail_msg("\"%s\" lacks \"%s\"", cnnrt_last_error(), message);
}

static uint8_t *find_body(const file_bytes *file, int marker)
{
    jpeg_segment segment = {0};
    while (segment.marker != marker) assert_true(jpeg_next_segment(file->data, file->size, &segment));
    return file->data + segment.body_at;
}

static void it_agrees_with_the_usual_decoder(void **state)
{
    enum {
        LEVELS = 3
    }; /* Decoders differ in their inverse transform, and in how they enlarge the colours. */
    const file_bytes *photo = *state;
    decoded_image got, expected;
    assert_int_equal(decode(photo, &got), CNNRT_OK);
    assert_int_equal(image_decode(photo->data, photo->size, NULL, &expected), CNNRT_OK);
    assert_true(got.width == 451 && got.height == 300 && got.channels == expected.channels);
    for (int i = 0; i < got.width * got.height * got.channels; i++)
        assert_in_range(abs(got.pixels[i] - expected.pixels[i]), 0, LEVELS);
    free(got.pixels);
    free(expected.pixels);
}

static void a_cut_file_is_refused_even_with_an_end_marker(void **state)
{
    file_bytes *photo = *state;
    photo->size /= 2;
    expect_refusal(photo, "truncated");
    photo->data[photo->size++] = 0xff;
    photo->data[photo->size++] = JPEG_END_OF_IMAGE;
    expect_refusal(photo, "truncated");
}

static void a_damaged_huffman_table_never_reaches_it(void **state)
{
    memset(find_body(*state, 0xc4) + 1, 0xff, 16);
    expect_refusal(*state, "Huffman table is damaged");
}

static void a_failure_without_a_reason_gets_no_stale_one(void **state)
{
    find_body(*state, JPEG_START_OF_SCAN)[1] = 99; /* A component that the frame lacks. */
    expect_refusal(*state, "JPEG cannot be decoded: its data is damaged");
}

#define photo_test(test) cmocka_unit_test_setup_teardown(test, read_photo, free_photo)

int main(void)
{
    const struct CMUnitTest tests[] = {
        photo_test(it_agrees_with_the_usual_decoder),
        photo_test(a_cut_file_is_refused_even_with_an_end_marker),
        photo_test(a_damaged_huffman_table_never_reaches_it),
        photo_test(a_failure_without_a_reason_gets_no_stale_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
