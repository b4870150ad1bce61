/* From a warp's finished products to its part of the block's output buffer: split-K, and then the epilogue
 * that suits the convolution. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_RESULT_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_RESULT_CUH

#include "kernels/cuda/conv/implicit_gemm/wgmma/block.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/quantised_epilogue.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/split_k.cuh"

/* Adds the cluster's parts, and calls then(the number of chunks that are the block's own, as a constant). */
template <int N, class Sum, class Then>
__device__ inline void add_split(const conv_args &a, Sum (&acc)[N / 2], const block_state &block, Then then)
{
    const auto among = [&](auto split) {
        if constexpr (N / 8 % split.value == 0) {
            const split_k_slots<N, split.value> slots(block.shared + a.layout.split_k_offset,
                                                      threadIdx.x / 128);
            slots.send_parts(acc, block.part, block.split_k_full_barrier(a));
            mbarrier_wait(block.split_k_full_barrier(a), 0);
            slots.add_parts(acc);
            then(std::integral_constant<int, N / 8 / split.value>{});
        }
    };
    if (a.tiling.split == 2)
        among(std::integral_constant<int, 2>{});
    else if (a.tiling.split == 4)
        among(std::integral_constant<int, 4>{});
    else
        among(std::integral_constant<int, 8>{});
}

template <int N> __device__ inline bool is_split(const conv_args &a)
{
    return N <= LARGEST_SPLIT_TILE && a.tiling.split > 1;
}

/* channel is the warp's first. */
template <int N, bool PLAIN, class T>
__device__ inline void write_result(const conv_args &a, const block_state &block, epilogue<T> &finish,
                                    accumulator_of<T> (&acc)[N / 2], uint32_t buffer, int warp, int channel)
{
    const int rows = a.layout.output_rows, chunks = is_split<N>(a) ? rows / 8 : N / 8;
    if constexpr (IS_CODE<T>) {
        if (a.pooled) {
            finish.template use_buffer<true>(buffer, rows, warp);
            return finish.template write_pooled_tile<N, PLAIN>(acc);
        }
        finish.template use_buffer<false>(buffer, rows, warp);
        if (is_split<N>(a)) add_split<N>(a, acc, block, [](auto) {});
        if (channel >= a.finish.channels) return;
        if (!PLAIN && a.has_table)
            return finish.template write_from_table<N>(acc, chunks, block.code_table(a));
        finish.template write_tile<N, PLAIN>(acc, chunks);
    } else if constexpr (PLAIN) {
        finish.use_buffer(buffer, rows, warp);
        if (a.pooled)
            finish.template write_pooled_tile<N>(acc);
        else if (!is_split<N>(a))
            finish.template write_tile<N>(acc);
        else
            add_split<N>(a, acc, block, [&](auto own) { finish.template write<own.value, false>(acc, 0); });
    } else {
        finish.use_buffer(buffer, rows, warp);
        if (is_split<N>(a)) add_split<N>(a, acc, block, [](auto) {});
        if (channel < a.finish.channels) finish.template write_activated<N>(acc, chunks, channel);
    }
}

#endif
