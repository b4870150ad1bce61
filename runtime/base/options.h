/* Reading the public option structs, which grow from release to release. */
#ifndef CNNRT_RUNTIME_BASE_OPTIONS_H
#define CNNRT_RUNTIME_BASE_OPTIONS_H

#include "cnnrt.h"

/* Copies a caller's struct, which starts with its own size as a uint32_t, into this release's struct of
 * known_bytes. given may be NULL. Fields that the caller lacks become zero. */
cnnrt_status options_read(const char *struct_name, const void *given, size_t known_bytes, void *known);

#endif
