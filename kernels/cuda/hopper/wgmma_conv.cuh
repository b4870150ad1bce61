/* Convolution on Hopper's tensor cores, with no im2col buffer.
 *
 * Computes  y = pool(act(conv(x, w) + conv1x1(side, w') + bias + residual)), with fp32 sums.
 * Product   Output channels are the rows and pixels the columns, since the instruction fixes the rows at 64
 *           and leaves the columns free: tiles fit any batch, and 64 channels already run at full speed.
 * Step      One tap times 128 bytes of input channels. The copy engine gathers the pixels, with zeros for the
 *           padding, so the main loop has no border case. In patch mode it loads a rectangle once, and each
 *           tap reads that at an offset: L2 then delivers a seventh of the bytes for a 3x3 filter.
 * Roles     One or two warpgroups multiply, 64 channels each. Three more warps move weights, pixels and
 *           results, each through its own ring, so a block loads its next tile while it finishes this one.
 * Split     Where tiles are too few, the blocks of a cluster each sum a part of the steps.
 * fp32      Three tf32 products of high and low parts. Tensor cores truncate their running sum, so it is
 *           moved to ordinary registers every few steps.
 * Needs     groups == 1, and pixels that start on multiples of 16 bytes.
 * Weak at   Fewer than 32 input channels, which still take a whole step for each tap.
 * Rejected  Multicast of weights in a cluster: L2 keeps up without it, and the blocks wait for each other. */
#ifndef CNNRT_KERNELS_CUDA_HOPPER_WGMMA_CONV_CUH
#define CNNRT_KERNELS_CUDA_HOPPER_WGMMA_CONV_CUH

#include "kernels/cuda/hopper/wgmma_copies.cuh"
#include "kernels/cuda/hopper/wgmma_epilogue.cuh"
#include "kernels/cuda/hopper/wgmma_main_loop.cuh"

template <class T, int N, bool FULL_FP32>
__device__ void compute_tiles(const conv_args &a, const block_state &block, int warp)
{
    main_loop<T, N, FULL_FP32> products(a, block, warp / 4);
    ring outputs = block.outputs(a);
    const bool split = a.tiling.split > 1;
    for (int index = blockIdx.x; index < a.tile_count; index += gridDim.x) {
        const tile t = tile_at(a, index);

        epilogue<T> finish(a, t, warp);
        if (index == blockIdx.x) wait_for_previous_kernel(); /* The waits below have a limit. */
        float sums[N / 2];
        products.sum_tile(block, warp / 4 < t.groups, sums);
        if (a.layout.inbox_over_stages) cluster_sync(); /* Every block has finished with its stages. */
        if (split) finish.template send_sums<N>(sums, block);

        outputs.wait_until_full();
        finish.use_buffer(outputs.buffer, warp);
        if (split)
            finish.write_received_sums(block);
        else if (a.pooled)
            finish.template write_pooled_tile<N>(sums);
        else
            finish.template write_tile<N>(sums);
        if (!activation_is_clip(a.activation)) finish.activate_buffer();
        fence_for_async_readers();
        __syncwarp();
        if (threadIdx.x % 32 == 0) barrier_arrive(outputs.empty());
        outputs.advance();
    }
}

/* A full barrier waits for the thread that fills the stage, and an empty one for every multiplying warp. */
__device__ inline void init_barriers(const conv_args &a, const block_state &block)
{
    constexpr int RING_BARRIERS = block_state::RINGS * 2 * MAX_STAGES;
    static_assert(RING_BARRIERS < 128, "a thread for each barrier");
    const int readers = a.tiling.groups * 4;
    if (threadIdx.x <= RING_BARRIERS)
        barrier_init(block.barriers(a, 0) + 8 * threadIdx.x, threadIdx.x % 2 ? readers : 1);
    if (threadIdx.x == RING_BARRIERS) barrier_expect(block.inbox_barrier(a), a.layout.inbox_bytes);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    fence_for_async_readers();
    __syncthreads();
    if (a.tiling.split > 1) cluster_sync();
}

template <class T, int N, bool FULL_FP32>
__global__
__maxnreg__(WGMMA_REGISTERS(FULL_FP32 ? N : N / 2)) void conv_wgmma(const __grid_constant__ conv_maps maps,
                                                                    const __grid_constant__ conv_args a)
{
    extern __shared__ __align__(1024) char shared[];
    start_next_kernel();
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), copier = warp - a.tiling.groups * 4;
    const int part = blockIdx.z;
    const block_state block = {uint32_t(__cvta_generic_to_shared(shared)), part,
                               a.split.quotient(a.layout.loads * part),
                               a.split.quotient(a.layout.loads * (part + 1))};
    if (copier == 1 && threadIdx.x % 32 < 4) prefetch_map((&maps.input)[threadIdx.x % 32]);
    init_barriers(a, block);
    if (copier < 0) {
        compute_tiles<T, N, FULL_FP32>(a, block, warp);
    } else {
        if (a.layout.inbox_over_stages) cluster_arrive();
        if (threadIdx.x % 32 == 0) {
            if (copier == 0) load_weights(a, block);
            if (copier == 1) load_pixels<T>(maps, a, block);
            if (copier == 2) move_outputs<T>(maps, a, block);
        }
        __syncwarp();
        if (a.layout.inbox_over_stages) cluster_wait();
    }
}

template <class T, bool FULL_FP32, int... SIZES> conv_kernel kernel_among(int pixels)
{
    conv_kernel found = nullptr;
    ((found = pixels == SIZES ? conv_wgmma<T, SIZES, FULL_FP32> : found), ...);
    return found;
}

#endif
