/* Printing text that comes from files, for terminals and for JSON. */
#ifndef INFER_PRINT_H
#define INFER_PRINT_H

#include <stdint.h>
#include <stdio.h>

/* "infer: " and this thread's last error, on stderr. */
void print_last_error(void);

/* Control codes and bytes that are not UTF-8 become '?'. */
void print_text(FILE *stream, const char *text);

/* One JSON object on one line. It may hold lists of objects. */
typedef struct json_writer {
    FILE *stream;
    const char *separator; /* Goes before the next field or item. */
} json_writer;

json_writer json_begin(FILE *stream);
void json_end(json_writer *json);

/* NULL becomes null. A byte that is not UTF-8 becomes \udcXX, which Python's file functions turn back. */
void json_text(json_writer *json, const char *key, const char *text);
void json_integer(json_writer *json, const char *key, int64_t number);
/* NaN and infinity become null. */
void json_number(json_writer *json, const char *key, double number);
void json_dims(json_writer *json, const char *key, int rank, const int64_t *dims);

/* Opens '[' or '{', and closes ']' or '}'. Inside a list, key is NULL. */
void json_open(json_writer *json, const char *key, char bracket);
void json_close(json_writer *json, char bracket);

#endif
