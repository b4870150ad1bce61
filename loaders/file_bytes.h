/* Reading a whole file, for the formats that are parsed from memory. */
#ifndef CNNRT_LOADERS_FILE_BYTES_H
#define CNNRT_LOADERS_FILE_BYTES_H

#include "cnnrt.h"

typedef struct file_bytes {
    uint8_t *data; /* The caller frees it. A zero byte follows the last one. */
    size_t size;
} file_bytes;

/* Also reads pipes. A message names the path. On failure, out is zeros. */
cnnrt_status file_bytes_read(const char *path, size_t max_bytes, file_bytes *out);

/* Puts the path in front of this thread's last error, unless status is CNNRT_OK. Returns status. */
cnnrt_status blame_file(const char *path, cnnrt_status status);

/* Records errno as a failure of path. */
cnnrt_status file_errno(const char *path);

#endif
