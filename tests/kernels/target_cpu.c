/* Trials in host memory. */
#include "kernels/cpu/thread_pool.h"
#include "tests/kernels/trial.h"

#include <stdlib.h>
#include <string.h>

static char *staging_memory;

static void open_target(launch_args *args)
{
    args->threads = thread_pool_create(args->device->sm_count);
    if (!args->threads) abort();
}

static void close_target(launch_args *args)
{
    thread_pool_destroy(args->threads);
    free(staging_memory);
    staging_memory = NULL;
}

static void *allocate(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, 256, bytes) != 0) abort();
    return memory;
}

static char *staging(size_t bytes)
{
    free(staging_memory);
    return staging_memory = allocate(bytes);
}

static void copy(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

static void fill(void *to, int byte, size_t bytes)
{
    memset(to, byte, bytes);
}

static const char *wait_for_nothing(void)
{
    return NULL;
}

const test_target cpu_target = {open_target, close_target, allocate, free,
                                staging,     copy,         fill,     wait_for_nothing};
