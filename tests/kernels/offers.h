/* Walks through all that the kernel table offers for the test cases. A fault fails the running cmocka test.
 */
#ifndef CNNRT_TESTS_KERNELS_OFFERS_H
#define CNNRT_TESTS_KERNELS_OFFERS_H

#include "kernels/kernel.h"
#include "tests/kernels/cases.h"

/* One kernel that accepts one case. */
typedef struct offer {
    const device_desc *device;
    const kernel_def *kernel;
    const test_case *c;
    int number, count;
    kernel_config configs[MAX_CONFIGS];
} offer;

void for_each_offer(const device_desc *device, void (*check)(const offer *));
void fail_with(const offer *o, const char *fault);

#endif
