/* The system's stb_image_write, compiled privately. Its own file calls would hide a full disk. */
#include "loaders/png_write.h"

#include "loaders/file_bytes.h"
#include "runtime/base/error.h"

#include <stdbool.h>
#include <stdio.h>

#ifndef __clang_analyzer__ /* The library's own code is not ours to lint. */
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#define STBI_WRITE_NO_STDIO
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image_write.h>

static void write_bytes(void *file, void *bytes, int count)
{
    fwrite(bytes, 1, (size_t)count, file);
}

cnnrt_status png_write(const char *path, const uint8_t *pixels, int width, int height, int channels)
{
    FILE *file = fopen(path, "wbe");
    if (!file) return file_errno(path);
    const bool encoded = stbi_write_png_to_func(write_bytes, file, width, height, channels, pixels, 0);
    const bool failed = ferror(file);
    if (fclose(file) != 0 || failed) return file_errno(path);
    return encoded ? CNNRT_OK : out_of_memory();
}
