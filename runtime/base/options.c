#include "runtime/base/options.h"

#include "runtime/base/error.h"

#include <string.h>

enum { MAX_STRUCT_BYTES = 4096 };

cnnrt_status options_read(const char *struct_name, const void *given, size_t known_bytes, void *known)
{
    memset(known, 0, known_bytes);
    if (!given) return CNNRT_OK;
    uint32_t given_bytes;
    memcpy(&given_bytes, given, sizeof given_bytes);
    if (given_bytes < sizeof given_bytes || given_bytes > MAX_STRUCT_BYTES || given_bytes % 4)
        return set_error(CNNRT_ERR_ARGUMENT, "%s.struct_size is %u: set it to sizeof(%s)", struct_name,
                         given_bytes, struct_name);
    for (size_t i = known_bytes; i < given_bytes; i++)
        if (((const char *)given)[i])
            return set_error(CNNRT_ERR_ARGUMENT, "%s sets a field that cnnrt %s does not have, at byte %zu",
                             struct_name, cnnrt_version(), i);
    memcpy(known, given, given_bytes < known_bytes ? given_bytes : known_bytes);
    return CNNRT_OK;
}
