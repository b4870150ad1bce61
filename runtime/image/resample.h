/* The two passes of a resize. Between and after them a pixel has LANES bytes, whatever the picture's has. */
#ifndef CNNRT_RUNTIME_IMAGE_RESAMPLE_H
#define CNNRT_RUNTIME_IMAGE_RESAMPLE_H

#include "runtime/image/taps.h"

enum { LANES = 4 };

typedef struct resampler {
    /* Along a row of taps->span pixels. It reads LANES bytes of each, so the row needs as many to spare. */
    void (*across)(const axis_taps *taps, const uint8_t *row, size_t pixel_bytes, uint8_t *out);
    /* Output row y, from taps->span rows of row_bytes. sums is scratch for row_bytes values. */
    void (*down)(const axis_taps *taps, int y, const uint8_t *rows, size_t row_bytes, int32_t *sums,
                 uint8_t *out);
} resampler;

/* Both give the same bytes. */
extern const resampler portable_resampler;
const resampler *fastest_resampler(void);

#endif
