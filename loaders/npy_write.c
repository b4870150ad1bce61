#include "loaders/npy.h"

#include "loaders/file_bytes.h"
#include "runtime/base/error.h"
#include "runtime/base/host_type.h"

#include <stdlib.h>
#include <string.h>

/* Room for any shape, so that the header can be rewritten in place once the parts are counted. */
enum { HEADER_BYTES = 256, PREAMBLE_BYTES = 10 };

static bool write_header(const npy_writer *writer)
{
    shape whole = writer->part;
    if (whole.rank > 0)
        whole.dims[0] *= writer->part_count;
    else if (writer->part_count != 1)
        whole = (shape){1, {writer->part_count}};

    char header[HEADER_BYTES] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)(HEADER_BYTES - PREAMBLE_BYTES),
                                 0};
    const char *item = writer->type == CNNRT_UINT8 ? "|u1" : writer->type == CNNRT_FLOAT16 ? "<f2" : "<f4";
    size_t used = PREAMBLE_BYTES;
    used += (size_t)snprintf(header + used, sizeof header - used,
                             "{'descr': '%s', 'fortran_order': False, 'shape': (", item);
    for (int axis = 0; axis < whole.rank; axis++)
        used += (size_t)snprintf(header + used, sizeof header - used, "%lld,", (long long)whole.dims[axis]);
    used += (size_t)snprintf(header + used, sizeof header - used, ")}");
    memset(header + used, ' ', sizeof header - used);
    header[HEADER_BYTES - 1] = '\n';
    return fseek(writer->file, 0, SEEK_SET) == 0 && fwrite(header, sizeof header, 1, writer->file) == 1;
}

cnnrt_status npy_writer_open(const char *path, cnnrt_type type, const shape *part, npy_writer *out)
{
    *out = (npy_writer){.path = strdup(path), .type = type, .part = *part};
    if (!out->path) return out_of_memory();
    out->file = fopen(path, "wbe");
    return out->file && write_header(out) ? CNNRT_OK : file_errno(path);
}

cnnrt_status npy_writer_append(npy_writer *writer, const void *part)
{
    const size_t elems = (size_t)shape_elems(&writer->part);
    if (fwrite(part, host_type_bytes(writer->type), elems, writer->file) != elems)
        return file_errno(writer->path);
    writer->part_count++;
    return CNNRT_OK;
}

cnnrt_status npy_writer_close(npy_writer *writer)
{
    cnnrt_status status = CNNRT_OK;
    if (writer->file) {
        if (!write_header(writer)) status = file_errno(writer->path);
        if (fclose(writer->file) != 0) status = file_errno(writer->path);
    }
    free(writer->path);
    *writer = (npy_writer){0};
    return status;
}
