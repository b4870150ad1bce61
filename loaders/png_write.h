/* Writing a picture as PNG. */
#ifndef CNNRT_LOADERS_PNG_WRITE_H
#define CNNRT_LOADERS_PNG_WRITE_H

#include "cnnrt.h"

/* pixels has 1 or 3 channels, and no gaps. A message names the path. */
cnnrt_status png_write(const char *path, const uint8_t *pixels, int width, int height, int channels);

#endif
