/* NumPy's .npy files. */
#ifndef CNNRT_LOADERS_NPY_H
#define CNNRT_LOADERS_NPY_H

#include "runtime/graph/graph.h"

#include <stdio.h>

typedef struct npy_array {
    shape shape;
    void *data; /* Dense and row-major. The caller frees it. */
} npy_array;

/* Reads versions 1 to 3, with floats, integers or booleans in either byte order and either axis order, and
 * converts them to type. A value that type cannot hold is an error. On failure, out->data is NULL. */
cnnrt_status npy_parse(const void *bytes, size_t size, cnnrt_type type, npy_array *out);
cnnrt_status npy_load(const char *path, cnnrt_type type, npy_array *out);

/* Writes an array in parts, stacked along the first axis, so that it never has to fit in memory. */
typedef struct npy_writer {
    FILE *file;
    char *path;
    cnnrt_type type;
    shape part;
    int64_t part_count;
} npy_writer; /* Starts as zeros. */

cnnrt_status npy_writer_open(const char *path, cnnrt_type type, const shape *part, npy_writer *out);
cnnrt_status npy_writer_append(npy_writer *writer, const void *part);
/* Completes the header. Accepts a writer that was never opened. */
cnnrt_status npy_writer_close(npy_writer *writer);

#endif
