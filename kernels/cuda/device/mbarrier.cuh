/* Hopper's mbarriers, the pipelines made of them, and distributed shared memory. Shared memory is named by
 * 32-bit addresses. */
#ifndef CNNRT_KERNELS_CUDA_DEVICE_MBARRIER_CUH
#define CNNRT_KERNELS_CUDA_DEVICE_MBARRIER_CUH

#include "kernels/cuda/device/cluster.cuh"
#include "kernels/cuda/device/ptx.cuh"

#include <stdint.h>

/* True in one thread of the warp. Under this test, and no other, the assembler knows that a thread is alone,
 * and issues barrier and copy instructions without a loop over the lanes. */
__device__ inline bool elected()
{
    int chosen;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.s32 %0, 1, 0, p; }" : "=r"(chosen));
    return chosen;
}

__device__ inline void mbarrier_init(uint32_t barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ inline void mbarrier_arrive(uint32_t barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* Arrives, and makes the phase wait for this many bytes too. */
__device__ inline void mbarrier_expect(uint32_t barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

/* After some seconds it traps: a mistake ends the run, and never hangs the GPU. */
__device__ inline void mbarrier_wait(uint32_t barrier, int parity)
{
    asm volatile("{ .reg .pred p; .reg .u32 tries;\n"
                 "  mov.u32 tries, 0;\n"
                 "again:\n"
                 "  mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                 "  @p bra done;\n"
                 "  add.u32 tries, tries, 1;\n"
                 "  setp.lt.u32 p, tries, 0x10000000;\n"
                 "  @p bra again;\n"
                 "  trap;\n"
                 "done: }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

/* Orders this thread's writes to shared memory before TMA's or the tensor cores' reads. */
__device__ inline void fence_for_async_readers()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Buffers that one side fills and the other empties, in turn. Each side keeps its own copy of this. */
struct ring {
    uint32_t first_buffer, first_barrier, buffer_stride;
    int stages;
    int lap_flip = 1; /* 0 for a ring that is filled once and read many times. */
    uint32_t buffer = first_buffer, full = first_barrier, end_barrier = first_barrier + 16 * stages;
    int parity = 0;
    bool lapped = false;

    __device__ uint32_t empty() const { return full + 8; }
    __device__ void wait_until_full() const { mbarrier_wait(full, parity); }
    __device__ void wait_until_empty() const
    {
        if (lapped) mbarrier_wait(empty(), parity ^ 1);
    }
    __device__ void advance()
    {
        buffer += buffer_stride, full += 16;
        if (full == end_barrier)
            buffer = first_buffer, full = first_barrier, parity ^= lap_flip, lapped = true;
    }
};

__device__ inline void cluster_sync()
{
    arrive_in_cluster();
    wait_for_cluster();
}

/* The same address in another block of the cluster. */
__device__ inline uint32_t in_block(uint32_t address, int rank)
{
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

/* The address comes from in_block. */
__device__ inline void mbarrier_arrive_in_cluster(uint32_t barrier)
{
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* Both addresses come from in_block. */
__device__ inline void send(uint32_t to, const float *four, uint32_t barrier)
{
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::
            "r"(to),
        "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]), "r"(barrier)
        : "memory");
}

__device__ inline void send(uint32_t to, const int *four, uint32_t barrier)
{
    const float bits[] = {__int_as_float(four[0]), __int_as_float(four[1]), __int_as_float(four[2]),
                          __int_as_float(four[3])};
    send(to, bits, barrier);
}

#endif
