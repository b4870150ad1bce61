/* A case's operands in guarded host buffers, and the outputs that count as right. */
#ifndef CNNRT_TESTS_KERNELS_FIXTURE_H
#define CNNRT_TESTS_KERNELS_FIXTURE_H

#include "tests/kernels/cases.h"

/* Whatever is not an element of the tensor is a NaN: the gaps, and a guard at each end. */
typedef struct guarded_buffer {
    char *bytes;
    size_t size;
    size_t origin; /* Of the first element: as aligned as the tensor claims, and no more. */
} guarded_buffer;

typedef struct fixture {
    const test_case *c;
    size_t guard_bytes;
    guarded_buffer inputs[MAX_OPERANDS];
    guarded_buffer output;         /* As it is before a launch. */
    int shared_input;              /* The input that lives in the output's buffer, or -1. */
    struct allowed_range *allowed; /* For every place in the output's buffer. */
    struct fixture *before;        /* The link before, in a chain. */
} fixture;

/* guard_bytes is a multiple of 256. With 0, a memory checker sees the smallest overrun. */
fixture *fixture_create(const test_case *c, uint64_t seed, size_t guard_bytes);
void fixture_destroy(fixture *f); /* Accepts NULL. */

/* Operand i's first element, or NULL if it is absent. */
const void *fixture_input(const fixture *f, int operand);

/* got is the whole of the output's buffer after a launch. */
bool fixture_accepts(const fixture *f, const char *got);
/* Puts right the NaNs of a convolution's output that lie within this many pixels of the planted one. */
void fixture_undo_nan_spread(const fixture *f, int pixels, char *got);
/* Says what is wrong with an output that is not accepted. */
void fixture_explain(const fixture *f, const char *got, size_t size, char *text);

#endif
