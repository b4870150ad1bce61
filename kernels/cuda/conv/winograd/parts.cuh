/* What Winograd's kernels share: the products of scaled parts, and their warps' roles. */
#ifndef CNNRT_KERNELS_CUDA_CONV_WINOGRAD_PARTS_CUH
#define CNNRT_KERNELS_CUDA_CONV_WINOGRAD_PARTS_CUH

#include "kernels/cuda/conv/common/scaled_parts.cuh"
#include "kernels/cuda/conv/winograd/winograd.h"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/tma.cuh"
#include "kernels/cuda/device/wgmma.cuh"

constexpr int SLICE_BYTES = 32; /* What one instruction multiplies of each row. */

__device__ inline operand dense_operand(uint32_t address)
{
    return {address / 16, 8 * OPERAND_ROW_BYTES / 16};
}

/* Over one block of channels. */
template <int N>
__device__ inline void multiply_halves(float (&acc)[N / 2], operand rows, operand columns, bool accumulate)
{
    wgmma_async<half, N>(acc, rows, columns, accumulate);
    wgmma_async<half, N>(acc, rows.moved(SLICE_BYTES), columns.moved(SLICE_BYTES), true);
}

/* High by low and low by high. They go first, while the sum that is truncated is small. */
template <int N>
__device__ inline void multiply_corrections(float (&acc)[N / 2], operand rows, operand columns,
                                            bool accumulate)
{
    multiply_halves<N>(acc, rows, columns.moved(HALF_ROW_BYTES), accumulate);
    multiply_halves<N>(acc, rows.moved(HALF_ROW_BYTES), columns, true);
}

__device__ inline void arrive_as_warp(uint32_t barrier)
{
    __syncwarp();
    if (threadIdx.x % 32 == 0) mbarrier_arrive(barrier);
}

/* Every thread waits for the ring's barriers, which start at first. */
__device__ inline void init_ring_barriers(uint32_t first, int stages, int fillers, int readers)
{
    if (threadIdx.x < 2 * stages) mbarrier_init(first + 8 * threadIdx.x, threadIdx.x % 2 ? readers : fillers);
    fence_for_async_readers();
    __syncthreads();
}

#endif
