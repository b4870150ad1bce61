/* Walking a JPEG file's segments, without decoding them. */
#ifndef CNNRT_LOADERS_JPEG_SEGMENTS_H
#define CNNRT_LOADERS_JPEG_SEGMENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { JPEG_END_OF_IMAGE = 0xd9, JPEG_START_OF_SCAN = 0xda, JPEG_APP1 = 0xe1 };

typedef struct jpeg_segment {
    int marker;
    size_t marker_at; /* Offsets into the file. */
    size_t body_at, body_bytes;
} jpeg_segment; /* Starts as zeros. */

/* Moves to the next segment, past any compressed data. Returns false if the file ends before it does. */
bool jpeg_next_segment(const uint8_t *file, size_t size, jpeg_segment *segment);

#endif
