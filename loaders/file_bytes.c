#include "loaders/file_bytes.h"

#include "runtime/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_PIPE_BYTES = 1 << 16 };

cnnrt_status blame_file(const char *path, cnnrt_status status)
{
    return status == CNNRT_OK ? status : set_error(status, "%s: %s", path, cnnrt_last_error());
}

cnnrt_status file_errno(const char *path)
{
    return set_error(CNNRT_ERR_IO, "%s: %m", path);
}

static cnnrt_status too_large(const char *path, size_t max_bytes)
{
    return set_error(CNNRT_ERR_UNSUPPORTED, "%s: the file is too large: the limit is %zu MiB", path,
                     max_bytes >> 20);
}

static cnnrt_status read_to_end(int descriptor, const char *path, size_t max_bytes, file_bytes *out)
{
    struct stat about;
    if (fstat(descriptor, &about) != 0) return file_errno(path);
    if ((uint64_t)about.st_size > max_bytes) return too_large(path, max_bytes);

    /* One byte more than a regular file has, so that its end is found without growing. */
    size_t capacity = about.st_size > 0 ? (size_t)about.st_size + 1 : FIRST_PIPE_BYTES;
    for (;; capacity *= 2) {
        uint8_t *grown = realloc(out->data, capacity);
        if (!grown) return blame_file(path, out_of_memory());
        out->data = grown;
        while (out->size < capacity) {
            const ssize_t got = read(descriptor, out->data + out->size, capacity - out->size);
            if (got < 0 && errno == EINTR) continue;
            if (got < 0) return file_errno(path);
            if (got == 0) {
                out->data[out->size] = 0;
                return CNNRT_OK;
            }
            out->size += (size_t)got;
            if (out->size > max_bytes) return too_large(path, max_bytes);
        }
    }
}

cnnrt_status file_bytes_read(const char *path, size_t max_bytes, file_bytes *out)
{
    *out = (file_bytes){0};
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return file_errno(path);
    const cnnrt_status status = read_to_end(descriptor, path, max_bytes, out);
    close(descriptor);
    if (status != CNNRT_OK) {
        free(out->data);
        *out = (file_bytes){0};
    }
    return status;
}
