/* Page-locked host memory, which every GPU can read and write with no staging copy. */
#ifndef CNNRT_RUNTIME_EXECUTOR_CUDA_LOCKED_MEMORY_H
#define CNNRT_RUNTIME_EXECUTOR_CUDA_LOCKED_MEMORY_H

#include "cnnrt.h"

/* The device only lends its context, so that none is made on another. */
cnnrt_status cuda_allocate_locked(int device_index, size_t bytes, void **out);
void cuda_free_locked(int device_index, void *memory);

#endif
