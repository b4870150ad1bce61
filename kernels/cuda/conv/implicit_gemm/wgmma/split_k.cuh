/* Split-K over a cluster. Each block owns a run of a tile's chunks, and gets everyone's accumulators for
 * them, which it adds in a fixed order. A thread's accumulators go to the same thread there. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_SPLIT_K_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_SPLIT_K_CUH

#include "kernels/cuda/device/elem.cuh"
#include "kernels/cuda/device/mbarrier.cuh"

/* One thread's places in a split-K buffer, for 64 channels of N pixels. */
template <int N, int SPLIT> struct split_k_slots {
    static constexpr int CHUNKS = N / 8, OWN_CHUNKS = CHUNKS / SPLIT, SLOT_BYTES = 128 * sizeof(float4);
    static_assert(CHUNKS % SPLIT == 0);
    uint32_t first;

    __device__ split_k_slots(uint32_t buffer, int channel_group)
        : first(buffer + channel_group * CHUNKS * SLOT_BYTES + threadIdx.x % 128 * sizeof(float4))
    {
    }

    template <class Sum> __device__ void send_parts(const Sum (&acc)[N / 2], int part, uint32_t barrier) const
    {
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            const int owner = chunk / OWN_CHUNKS;
            send(in_block(first + part * OWN_CHUNKS * SLOT_BYTES, owner) + chunk % OWN_CHUNKS * SLOT_BYTES,
                 acc + 4 * chunk, in_block(barrier, owner));
        }
    }

    /* Once the barrier has them all. The totals become the first chunks. */
    template <class Sum> __device__ void add_parts(Sum (&acc)[N / 2]) const
    {
#pragma unroll
        for (int slot = 0; slot < CHUNKS; slot++) {
            const auto received = shared_at<elem_vector<Sum, 4>>(first + slot * SLOT_BYTES);
            Sum *total = acc + slot % OWN_CHUNKS * 4;
#pragma unroll
            for (int i = 0; i < 4; i++)
                total[i] = slot < OWN_CHUNKS ? received.at[i] : total[i] + received.at[i];
        }
    }
};

#endif
