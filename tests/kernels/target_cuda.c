/* Trials on GPU 0, on one stream. */
#include "tests/kernels/trial.h"

#ifdef CNNRT_WITH_CUDA
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

static cudaStream_t stream;
static cudaError_t first_error;
static void *pinned;
static size_t pinned_bytes;

static void note(cudaError_t error)
{
    if (first_error == cudaSuccess) first_error = error;
}

static void require(cudaError_t error, const char *what)
{
    if (error == cudaSuccess) return;
    fprintf(stderr, "cannot get %s: %s\n", what, cudaGetErrorString(error));
    exit(EXIT_FAILURE);
}

static void open_target(launch_args *args)
{
    require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "a stream");
    args->stream = stream;
}

static void close_target(launch_args *args)
{
    cudaStreamDestroy(args->stream);
    cudaFreeHost(pinned);
    pinned = NULL;
    pinned_bytes = 0;
}

static void *allocate(size_t bytes)
{
    void *memory = NULL;
    require(cudaMalloc(&memory, bytes), "GPU memory");
    return memory;
}

static void release(void *memory)
{
    if (memory) note(cudaFree(memory));
}

static char *staging(size_t bytes)
{
    if (bytes > pinned_bytes) {
        if (pinned) note(cudaFreeHost(pinned));
        pinned_bytes = (size_t)round_up((int64_t)bytes, 16 << 20); /* Pinning is slow, so do it seldom. */
        require(cudaMallocHost(&pinned, pinned_bytes), "pinned memory");
    }
    return pinned;
}

static void copy(void *to, const void *from, size_t bytes)
{
    if (bytes) note(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

static void fill(void *to, int byte, size_t bytes)
{
    note(cudaMemsetAsync(to, byte, bytes, stream));
}

static const char *wait_for_stream(void)
{
    note(cudaStreamSynchronize(stream));
    cudaGetLastError(); /* A refused launch is reported by its own trial, and must not reach the next. */
    return first_error == cudaSuccess ? NULL : cudaGetErrorString(first_error);
}

const test_target cuda_target = {open_target, close_target, allocate, release,
                                 staging,     copy,         fill,     wait_for_stream};
#else
const test_target cuda_target = {0}; /* Never used: such a build finds no GPU. */
#endif
