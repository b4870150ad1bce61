/* A small seeded generator, so that a test sees the same numbers on every machine. */
#ifndef CNNRT_TESTS_SUPPORT_RANDOM_H
#define CNNRT_TESTS_SUPPORT_RANDOM_H

#include <stddef.h>
#include <stdint.h>

typedef struct random_stream {
    uint64_t state; /* Starts as the seed: any number. */
} random_stream;

uint64_t random_bits(random_stream *stream);
int64_t random_int(random_stream *stream, int64_t low, int64_t high); /* Both ends included. */
float random_float(random_stream *stream, float low, float high);
void random_fill(random_stream *stream, float low, float high, size_t count, float *values);

#endif
