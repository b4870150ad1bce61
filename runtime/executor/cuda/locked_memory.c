#include "runtime/executor/cuda/locked_memory.h"

#include "runtime/executor/cuda/cuda_executor.h"

cnnrt_status cuda_allocate_locked(int device_index, size_t bytes, void **out)
{
    int previous;
    TRY(enter_device(device_index, &previous));
    const cudaError_t error = cudaHostAlloc(out, bytes, cudaHostAllocPortable);
    return leave_device(device_index, previous, cuda_status(error, "cudaHostAlloc"));
}

void cuda_free_locked(int device_index, void *memory)
{
    int previous;
    if (enter_device(device_index, &previous) != CNNRT_OK) return;
    cudaFreeHost(memory);
    leave_device(device_index, previous, CNNRT_OK);
}
