/* Convolution as an implicit GEMM on Hopper's tensor cores, warp-specialised and persistent.
 *
 * Computes  y = pool(act(conv(x, w) + bias + residual)), with fp32 accumulators. In a chain, the residual is
 *           a shortcut's 1x1 convolution, whose steps join the same sum.
 * Product   Output channels are the rows and pixels the columns, since the instruction fixes the rows at 64
 *           and leaves the columns free: tiles fit any batch, and 64 channels already run at full speed.
 * Step      One tap times 128 bytes of input channels. TMA gathers the pixels, with zeros for the
 *           padding, so the main loop has no border case. In patch mode it loads a rectangle once, and each
 *           tap reads that at an offset: L2 then delivers a seventh of the bytes for a 3x3 filter.
 * Roles     One or two warpgroups multiply, 64 channels each. Three producer warps move weights, pixels and
 *           results, each through its own ring, so a block loads its next tile while it finishes this one.
 * Split-K   Where tiles are too few, the blocks of a cluster each sum a part of the steps.
 * fp32      3xTF32. Tensor cores truncate their running sum, so it is
 *           moved to ordinary registers every few steps.
 * 8 bits    Codes times int8 weights, with int32 accumulators. A step is then 128 channels.
 * Needs     groups == 1, and pixels that start on multiples of 16 bytes.
 * Weak at   Fewer than 64 channels on either side, which conv/narrow takes.
 * Rejected  Multicast of weights in a cluster: L2 keeps up without it, and the blocks wait for each other.
 *           Prefetching later layers' weights into L2: a block that starts early fetches its own in time.
 *           Marking weights to leave L2 first, warming the instruction cache with a dry epilogue, and
 *           taking over a max pool that comes before a 1x1 filter: none gains more than noise. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_CONV_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_CONV_CUH

#include "kernels/cuda/conv/implicit_gemm/wgmma/main_loop.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/producers.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/result.cuh"

/* A split-K buffer that lies over the stages is free once every warp of its block has finished its products.
 */
__device__ inline void wait_for_split_k_buffers(const conv_args &a, const block_state &block)
{
    const int lane = threadIdx.x % 32;
    if (lane < a.tiling.split) mbarrier_arrive_in_cluster(in_block(block.split_k_empty_barrier(a), lane));
    mbarrier_wait(block.split_k_empty_barrier(a), 0);
}

template <class T, int N, bool FULL_FP32, bool PLAIN>
__device__ void compute_tiles(const conv_args &a, const block_state &block, int warp)
{
    main_loop<T, N, FULL_FP32, PLAIN> products(a, block, warp / 4);
    ring outputs = block.outputs(a);
    epilogue<T> finish = {a.finish};
    const auto start_of = [&](int index, const float *bias) {
        const int channel = tile_at(a, index).first_channel + warp * 16;
        return block.part == 0 ? tile_start<T>(a.finish, bias, channel) : tile_start<T>();
    };
    tile_start<T> start = start_of(blockIdx.x, a.finish.bias); /* Loaded a tile ahead. */
    if constexpr (IS_CODE<T>) {
        finish.spare_row = block.spare_row(a);
        if (!PLAIN && a.has_table) {
            a.finish.quantised.fill_table(block.code_table(a), a.tiling.groups * 128);
            sync_multipliers(a.tiling.groups * 128);
        }
    }
    if (a.tiling.split > 1) cluster_sync(); /* Every block of the cluster has its barriers. */
    for (int index = blockIdx.x; index < a.tile_count; index += gridDim.x) {
        /* Not a tile ahead, where the sum would wait for the loads even when it is predicated off. */
        const auto shortcut =
            !IS_CODE<T> && a.shortcut_bias ? start_of(index, a.shortcut_bias) : tile_start<T>();
        accumulator_of<T> acc[N / 2];
#pragma unroll
        for (int i = 0; i < N / 2; i++) acc[i] = start.values[i % 4 / 2] + shortcut.values[i % 4 / 2];
        pin_accumulators(acc);
        wgmma_fence();
        if (a.changes_channels && index + gridDim.x < a.tile_count)
            start = start_of(index + gridDim.x, a.finish.bias);
        const int channel = tile_at(a, index).first_channel + warp * 16;
        const bool has_channels = channel - warp % 4 * 16 < a.finish.channels;
        if constexpr (IS_CODE<T>)
            if (a.changes_channels || index == blockIdx.x) finish.start_tile(channel);
        if (index == blockIdx.x) pdl_wait_and_trigger(); /* The waits below have a limit. */
        products.sum_tile(block, tile_at(a, index).pixel_tile, has_channels, acc);
        if (a.layout.split_k_over_stages) wait_for_split_k_buffers(a, block);

        outputs.wait_until_full();
        write_result<N, PLAIN>(a, block, finish, acc, outputs.buffer, warp, channel);
        fence_for_async_readers();
        __syncwarp();
        if (threadIdx.x % 32 == 0) mbarrier_arrive(outputs.empty());
        outputs.advance();
    }
}

/* A full barrier waits for the thread that fills the stage, and an empty one for every multiplying warp.
 * A warp sets up one barrier at a time, however many of its lanes ask, so each warp takes a few. */
__device__ inline void init_barriers(const conv_args &a, const block_state &block, int warp)
{
    const int readers = a.tiling.groups * 4, warps = readers + TMA_THREADS / 32;
    const int stages = max(max(a.tiling.weight_stages, a.tiling.pixel_stages), a.tiling.output_stages);
    if (elected()) {
#pragma unroll 1
        for (int stage = warp; stage < stages; stage += warps)
#pragma unroll
            for (int i = 0; i < 2 * block_state::RINGS; i++)
                mbarrier_init(block.barriers(a, i / 2) + 16 * stage + i % 2 * 8, i % 2 ? readers : 1);
        if (warp == warps - 1 && a.tiling.split > 1) {
            mbarrier_init(block.split_k_empty_barrier(a), readers * a.tiling.split);
            mbarrier_init(block.split_k_full_barrier(a), 1);
            mbarrier_expect(block.split_k_full_barrier(a), a.layout.split_k_bytes);
        }
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncthreads();
}

template <class T, int N, bool FULL_FP32, bool PLAIN>
__global__ __maxnreg__(WGMMA_REGISTERS(N, FULL_FP32)) void conv_wgmma(const __grid_constant__ conv_maps maps,
                                                                      const __grid_constant__ conv_args a)
{
    extern __shared__ __align__(1024) char shared[];
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), producer = warp - a.tiling.groups * 4;
    const int part = blockIdx.z;
    const block_state block = {uint32_t(__cvta_generic_to_shared(shared)), part,
                               a.split.quotient(a.layout.loads * part),
                               a.split.quotient(a.layout.loads * (part + 1))};
    if (producer == 1 && elected()) tma_prefetch_map(maps.input);
    init_barriers(a, block, warp);
    if (producer < 0) return compute_tiles<T, N, FULL_FP32, PLAIN>(a, block, warp);
    if (a.tiling.split > 1) arrive_in_cluster();
    if (elected()) {
        if (producer == 0) load_weights(a, block);
        if (producer == 1) load_pixels<T>(maps, a, block);
        if (producer == 2) move_outputs<T, PLAIN>(maps, a, block);
    }
    __syncwarp();
    if (a.tiling.split > 1) wait_for_cluster();
}

template <class T, bool FULL_FP32, int... SIZES> conv_kernel kernel_among(int pixels, bool plain)
{
    conv_kernel found = nullptr;
    ((found = pixels != SIZES ? found
              : plain         ? conv_wgmma<T, SIZES, FULL_FP32, true>
                              : conv_wgmma<T, SIZES, FULL_FP32, false>),
     ...);
    return found;
}

#endif
