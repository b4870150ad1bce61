/* A trial runs one kernel on one fixture, in several of its configurations. */
#ifndef CNNRT_TESTS_KERNELS_TRIAL_H
#define CNNRT_TESTS_KERNELS_TRIAL_H

#include "kernels/kernel.h"
#include "tests/kernels/fixture.h"

/* A device's memory and queue. Copies, fills and launches happen in order, by the time wait returns. */
typedef struct test_target {
    void (*open)(launch_args *args); /* Sets the stream or the threads. */
    void (*close)(launch_args *args);
    void *(*allocate)(size_t bytes); /* Aligned to 256 bytes. */
    void (*release)(void *memory);
    char *(*staging)(size_t bytes); /* Host memory that copies reach quickly. Valid until the next call. */
    void (*copy)(void *to, const void *from, size_t bytes);
    void (*fill)(void *to, int byte, size_t bytes);
    const char *(*wait)(void); /* NULL, or the error after which this process cannot use the device. */
} test_target;

extern const test_target cpu_target, cuda_target;

typedef struct trial_result {
    int configs_run, configs_failed;
    bool device_lost;
    char running[64];  /* The label of the latest configuration, in case the process dies. */
    char passed[64];   /* Of one that was right. */
    char failure[512]; /* The label and the fault of the first that was wrong. */
} trial_result;

/* Takes the cheapest configuration, and others at random up to max_configs. */
void trial_run(const test_target *target, const launch_args *opened, const kernel_def *kernel,
               const fixture *f, int max_configs, uint64_t seed, trial_result *result);

#endif
