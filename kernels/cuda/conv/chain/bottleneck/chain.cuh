/* A residual block's convolutions in one kernel, on Hopper's tensor cores.
 *
 * Computes  middle = conv(x), wide = conv1x1(middle) + residual, and narrow = conv1x1(wide), each with its
 *           own epilogue. The first or the last may be missing, and a side link may make the residual. The
 *           middle map is never stored, and the wide one only if another step reads it.
 * Worker    A warpgroup takes a tile through all the links. It makes the wide map a panel of 128 bytes at a
 *           time. That is the form in which TMA stores it, and in which the next product reads it. Up to
 *           three workers share an SM and its weights, and fill each other's waits.
 * Weights   Those of the wgmma convolution. They stream by once a round, for all the workers.
 * Needs     16 or 8 bits, strides of 1, and up to 128 narrow channels, or 256 on the small tile.
 * Weak at   Wide blocks. Their weights come from L2 again for every 192 pixels, which is more than the maps.
 * Rejected  At batch 1 on an H100, a cluster that shares a tile's panels: it ties with separate launches at
 *           128 narrow channels, and takes twice their time at 256. Also one persistent kernel for many
 *           layers, whose tiles wait on flags of the tiles that they read: it takes a quarter longer than
 *           the same tiles launched with PDL. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_CHAIN_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_CHAIN_CUH

#include "kernels/cuda/conv/chain/bottleneck/producers.cuh"
#include "kernels/cuda/conv/chain/bottleneck/worker.cuh"

/* A full barrier waits for the thread that fills its buffer, and an empty one for each warp that reads it. */
__device__ inline void init_chain_barriers(const chain_args &a, const chain_block &block, int warp)
{
    const int workers = a.tiling.workers;
    if (elected()) {
#pragma unroll 1
        for (int stage = warp; stage < a.tiling.weight_stages; stage += blockDim.x / 32) {
            mbarrier_init(block.weights(a).first_barrier + 16 * stage, 1);
            mbarrier_init(block.weights(a).first_barrier + 16 * stage + 8, 4 * workers);
        }
        static_assert(MOST_PANEL_STAGES == 4, "each of a worker's warps sets up one");
        if (warp < 4 * workers) {
            mbarrier_init(block.worker_barriers(a, warp / 4) + 16 * (warp % 4), 1);
            mbarrier_init(block.worker_barriers(a, warp / 4) + 16 * (warp % 4) + 8, 4);
            if (warp % 4 < 2) mbarrier_init(block.input_barrier(a, warp / 4, warp % 2), 1);
        }
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncthreads();
}

template <class T, int N, bool PLAIN>
__global__ __maxnreg__(BOTTLENECK_REGISTERS) void conv_bottleneck(const __grid_constant__ chain_maps maps,
                                                                  const __grid_constant__ chain_args a)
{
    extern __shared__ __align__(1024) char shared[];
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), producer = warp - a.tiling.workers * 4;
    const chain_block block = {shared_address(shared)};
    if (warp < NARROW_LINK && a.layout.links[warp].loads && elected()) tma_prefetch_map(maps.inputs[warp]);
    init_chain_barriers(a, block, warp);
    if (producer < 0) {
        take_registers_to<WORKER_REGISTERS>();
        return chain_worker<T, N, PLAIN>(a, block, warp).run();
    }
    give_up_registers_to<PRODUCER_REGISTERS>();
    if (elected()) {
        if (producer < a.tiling.workers) move_maps<T>(maps, a, block, producer);
        if (producer == MOST_WORKERS) load_chain_weights(a, block);
    }
}

template <class T, bool PLAIN> chain_kernel bottleneck_kernel(int pixels)
{
    return pixels == 32 ? conv_bottleneck<T, 32, PLAIN> : conv_bottleneck<T, 64, PLAIN>;
}

#endif
