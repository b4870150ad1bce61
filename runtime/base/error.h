/* Failures. The message is written where the cause is known, and callers pass the status up. */
#ifndef CNNRT_RUNTIME_BASE_ERROR_H
#define CNNRT_RUNTIME_BASE_ERROR_H

#include "cnnrt.h"

/* Control codes become '?', because messages quote names from untrusted files. The arguments may include
 * cnnrt_last_error() itself, to put context in front of it. */
void error_write(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Records the message and yields status. A macro, so that analysers see the value. */
#define set_error(status, ...) (error_write(__VA_ARGS__), (status))
#define out_of_memory() set_error(CNNRT_ERR_MEMORY, "out of host memory")

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        const cnnrt_status tried_ = (call);                                                                  \
        if (tried_ != CNNRT_OK) return tried_;                                                               \
    } while (0)

/* Replaces control codes, and bytes that are not UTF-8, with '?'. */
void text_make_printable(char *text);

#endif
