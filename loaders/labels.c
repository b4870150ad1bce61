#include "loaders/labels.h"

#include "loaders/file_bytes.h"
#include "loaders/utf8.h"
#include "runtime/base/error.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 64 << 20, IMAGENET_CLASSES = 1000 };

static const char digits[] = "0123456789", blanks[] = " \t";

static bool is_utf8(const char *text)
{
    uint32_t code;
    for (size_t length; *text; text += length) {
        length = utf8_decode(text, &code);
        if (!length) return false;
    }
    return true;
}

/* Replaces *text by the same in UTF-8. */
static cnnrt_status recode(const char *encoding, char **text, size_t *size)
{
    size_t room = 3 * *size; /* The most that a byte grows to. */
    char *recoded = calloc(room + 1, 1), *from = *text, *to = recoded;
    if (!recoded) return out_of_memory();
    iconv_t converter = iconv_open("UTF-8", encoding);
    bool done = (intptr_t)converter != -1;
    if (done) {
        done = iconv(converter, &from, size, &to, &room) != (size_t)-1;
        iconv_close(converter);
    }
    free(*text);
    *text = recoded;
    *size = (size_t)(to - recoded);
    return done ? CNNRT_OK : set_error(CNNRT_ERR_FORMAT, "not a label file: save it as UTF-8 text");
}

static cnnrt_status read_text(const void *bytes, size_t size, char **out)
{
    *out = calloc(size + 2, 1);
    if (!*out) return out_of_memory();
    memcpy(*out, bytes, size);
    if (memcmp(*out, "\xff\xfe", 2) == 0 || memcmp(*out, "\xfe\xff", 2) == 0)
        TRY(recode("UTF-16", out, &size));
    else if (!is_utf8(*out))
        TRY(recode("WINDOWS-1252", out, &size));
    if (strlen(*out) != size) return set_error(CNNRT_ERR_FORMAT, "not a label file: save it as UTF-8 text");
    return CNNRT_OK;
}

/* Text that was copied from a web page has no-break spaces. */
static void make_spaces_plain(char *text)
{
    char *to = text;
    for (; *text; text++) {
        const bool is_no_break = text[0] == '\xc2' && text[1] == '\xa0';
        text += is_no_break;
        *to++ = is_no_break ? ' ' : *text;
    }
    *to = 0;
}

static cnnrt_status split_lines(char *text, labels *out)
{
    size_t most = 2; /* The last line, and a background class. */
    for (const char *at = text; *at; at++) most += *at == '\n' || *at == '\r';
    out->names = calloc(most, sizeof *out->names);
    if (!out->names) return out_of_memory();

    size_t line = 0;
    do {
        text += strspn(text, blanks);
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != 0);
        while (end > text && strchr(blanks, end[-1])) end--;
        *end = 0;
        out->names[line++] = text;
        if (*text) out->count = line;
        text = next;
    } while (*text);
    return out->count ? CNNRT_OK : set_error(CNNRT_ERR_FORMAT, "the file is empty");
}

/* The name after "n01440764 ", "7 ", "7: " or "7,", where 7 is number. NULL if the line starts otherwise. */
static const char *after_key(const char *line, size_t number)
{
    const size_t length = strspn(line + (*line == 'n'), digits) + (*line == 'n');
    const bool is_key =
        *line == 'n' ? length == strlen("n01440764") : length && strtoull(line, NULL, 10) == number;
    const size_t gap = strspn(line + length, " \t:,");
    return is_key && gap && line[length + gap] ? line + length + gap : NULL;
}

static bool is_background(const char *name)
{
    return strcasestr(name, "background") || strcasestr(name, "dummy") || strcmp(name, "???") == 0;
}

static void drop_keys(labels *list)
{
    /* A background class may have no synset. */
    const size_t first = !after_key(list->names[0], 0) && is_background(list->names[0]);
    for (size_t i = first; i < list->count; i++)
        if (!after_key(list->names[i], i)) return;
    for (size_t i = first; i < list->count; i++) list->names[i] = after_key(list->names[i], i);
}

cnnrt_status labels_parse(const void *bytes, size_t size, labels *out)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    *out = (labels){0};
    TRY(read_text(bytes, size, &out->text));
    char *text = out->text;
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0) text += strlen(byte_order_mark);
    if ((*text == '{' || *text == '[') && strchr("\"0", text[1 + strspn(text + 1, " \t\r\n")]))
        return set_error(CNNRT_ERR_UNSUPPORTED, "this is JSON or a Python literal: write one label a line");
    make_spaces_plain(text);
    TRY(split_lines(text, out));
    drop_keys(out);
    return CNNRT_OK;
}

cnnrt_status labels_load(const char *path, labels *out)
{
    *out = (labels){0};
    file_bytes file;
    TRY(file_bytes_read(path, MAX_FILE_BYTES, &file));
    const cnnrt_status status = labels_parse(file.data, file.size, out);
    free(file.data);
    return blame_file(path, status);
}

cnnrt_status labels_fit(labels *list, size_t class_count)
{
    const bool has_background = is_background(list->names[0]);
    if (list->count == IMAGENET_CLASSES && class_count == IMAGENET_CLASSES + 1 && !has_background) {
        memmove(list->names + 1, list->names, list->count++ * sizeof *list->names);
        list->names[0] = "background";
    } else if (list->count == IMAGENET_CLASSES + 1 && class_count == IMAGENET_CLASSES && has_background) {
        memmove(list->names, list->names + 1, --list->count * sizeof *list->names);
    }
    if (list->count == class_count) return CNNRT_OK;
    return set_error(CNNRT_ERR_ARGUMENT, "it has %zu labels, but the model has %zu classes", list->count,
                     class_count);
}

void labels_release(labels *list)
{
    free(list->names);
    free(list->text);
    *list = (labels){0};
}
