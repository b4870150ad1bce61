#include "loaders/jpeg_segments.h"

#include "loaders/byte_order.h"

#include <string.h>

/* After 0xff, a zero is data and another 0xff is filling. Restarts and the start of the image carry nothing.
 */
static bool starts_segment(int marker)
{
    return marker > 1 && marker != 0xff && (marker < 0xd0 || marker > 0xd8);
}

bool jpeg_next_segment(const uint8_t *file, size_t size, jpeg_segment *segment)
{
    for (size_t at = segment->body_at + segment->body_bytes; at + 1 < size; at++) {
        const uint8_t *found = memchr(file + at, 0xff, size - 1 - at);
        if (!found) return false;
        at = (size_t)(found - file);
        if (!starts_segment(found[1])) continue;

        *segment = (jpeg_segment){found[1], at, at + 2, 0};
        if (segment->marker == JPEG_END_OF_IMAGE) return true;
        if (size - at < 4) return false;
        const size_t length = read_unsigned(found + 2, 2, HIGH_BYTE_FIRST); /* It counts its own two bytes. */
        segment->body_at = at + 4;
        segment->body_bytes = length < 2 ? 0 : length - 2;
        return segment->body_bytes <= size - segment->body_at;
    }
    return false;
}
