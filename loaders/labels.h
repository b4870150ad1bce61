/* Class names, one a line. */
#ifndef CNNRT_LOADERS_LABELS_H
#define CNNRT_LOADERS_LABELS_H

#include "cnnrt.h"

typedef struct labels {
    const char **names; /* In UTF-8. */
    size_t count;
    char *text;
} labels; /* Starts as zeros. */

/* Takes UTF-8, UTF-16 with a byte-order mark, or Windows-1252, and any line ends. Drops blank lines at the
 * end, and a synset id or a line number that starts every line. Release out also after a failure. */
cnnrt_status labels_parse(const void *bytes, size_t size, labels *out);
cnnrt_status labels_load(const char *path, labels *out);

/* Makes the count class_count, by adding or dropping the background class that TensorFlow's ImageNet models
 * put first. Any other difference is an error. */
cnnrt_status labels_fit(labels *list, size_t class_count);

void labels_release(labels *list);

#endif
