#include "runtime/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[4096];

/* The length of the printable UTF-8 character at text, or 0. */
static int printable_length(const unsigned char *text)
{
    const int first = text[0];
    if (first < 0x80) return first >= 0x20 && first != 0x7f;
    if (first < 0xc2 || first > 0xf4) return 0;
    const int length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    long code = first & (0x7f >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    const long least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000; /* Under 0xa0: C1 controls. */
    return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

void text_make_printable(char *text)
{
    while (*text) {
        const int length = printable_length((const unsigned char *)text);
        if (length == 0) *text = '?';
        text += length ? length : 1;
    }
}

void error_write(const char *format, ...)
{
    char message[sizeof last_error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_make_printable(message);
    memcpy(last_error, message, strlen(message) + 1);
}

const char *cnnrt_last_error(void)
{
    return last_error;
}
