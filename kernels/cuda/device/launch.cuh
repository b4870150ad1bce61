/* How every CUDA kernel is launched and chained to its neighbours.
 *
 * On Hopper and later, PDL (programmatic dependent launch) starts a kernel while the one before it runs. So
 * every kernel calls pdl_trigger, as a rule at its top, and every block calls pdl_wait before it reads an
 * activation or writes anything, and before it exits: otherwise the arena's reuse is not safe. Constants
 * may be read before the wait. Activations are never read with __ldg or through a const __restrict__
 * pointer, which lets the compiler move the load above the wait.
 *
 * Asking for the same split of L1 and shared memory in every launch gains nothing. Touching each line of a
 * kernel's arguments before the wait, to warm the constant cache, loses 1%. */
#ifndef CNNRT_KERNELS_CUDA_DEVICE_LAUNCH_CUH
#define CNNRT_KERNELS_CUDA_DEVICE_LAUNCH_CUH

#include "kernels/kernel.h"

#include <cuda_runtime.h>

__device__ inline void pdl_trigger()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void pdl_wait()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Instead of those two, for a kernel that runs long enough to hide the next one's start. The next one's
 * blocks are then placed once the kernel before has left, and do not pile up on the SMs that it happened to
 * spare. */
__device__ inline void pdl_wait_and_trigger()
{
    pdl_wait();
    pdl_trigger();
}

struct launch_shape {
    dim3 grid;
    int threads;
    int shared_bytes = 0; /* Dynamic. */
    dim3 cluster = {1, 1, 1};
};

inline const char *cuda_failure(cudaError_t error)
{
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

/* Enqueues the kernel. Returns NULL, or what failed. */
template <class... Params, class... Args>
const char *launch_kernel(void (*kernel)(Params...), const launch_shape &shape, const launch_args *args,
                          const Args &...kernel_args)
{
    if (shape.shared_bytes > 32 * 1024) {
        /* A GPU that is held to a card would not refuse this itself. */
        if (shape.shared_bytes > args->device->shared_bytes_per_block) return "too much shared memory";
        /* Always the device's limit, so that threads which launch other sizes cannot undo each other. */
        cudaFuncAttributes attributes;
        cudaError_t error = cudaFuncGetAttributes(&attributes, kernel);
        const int limit = args->device->opt_in_shared_bytes - (int)attributes.sharedSizeBytes;
        if (error == cudaSuccess && attributes.maxDynamicSharedSizeBytes != limit)
            error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit);
        if (error != cudaSuccess) return cuda_failure(error);
    }
    cudaLaunchAttribute attributes[2];
    unsigned count = 0;
    if (args->pdl) {
        attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[count++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster.x * shape.cluster.y * shape.cluster.z > 1) {
        attributes[count].id = cudaLaunchAttributeClusterDimension;
        attributes[count++].val.clusterDim = {shape.cluster.x, shape.cluster.y, shape.cluster.z};
    }
    const cudaLaunchConfig_t config = {
        shape.grid, dim3(shape.threads), (size_t)shape.shared_bytes, (cudaStream_t)args->stream, attributes,
        count};
    return cuda_failure(cudaLaunchKernelEx(&config, kernel, kernel_args...));
}

#endif
