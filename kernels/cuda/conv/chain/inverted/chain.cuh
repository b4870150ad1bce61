/* An inverted residual in one kernel, on mma.sync: the expanded map never leaves the registers.
 *
 * Computes  y = conv1x1(depthwise3x3(conv1x1(x))) + residual, each with its own epilogue.
 *           The first may be missing.
 * Tile      The images lie side by side, each with its padding, so that any width fills a warp. A block
 *           takes a strip of 30 such columns down a band of rows, a chunk of rows at a time.
 * Roles     For each 16 wide channels, a warp expands and filters, with its weights in registers. Up to
 *           five more load the input, and project the filtered rows out of shared memory.
 * Why       A row of the depthwise filter is a product with a banded matrix, whose left operand is the
 *           expansion's result as it lies, and one shuffled word. That takes half the products of a
 *           diagonal matrix for each tap, and none of its reads of shared memory.
 * Needs     Ampere or later, 16 or 8 bits, a stride of 1 or 2, and up to 240 wide channels.
 * Weak at   Few rows for each SM: a band's first rows only fill its pipeline.
 * Rejected  Letting the filtering warps project the last chunk, which spills, and dealing the roles out to
 *           other schedulers in an SM's second block, which gains nothing. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_CHAIN_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_CHAIN_CUH

#include "kernels/cuda/conv/chain/inverted/filter_warp.cuh"
#include "kernels/cuda/conv/chain/inverted/project_warp.cuh"

template <class T, int STRIDE, activation_kind ACT>
__global__ void __maxnreg__(INVERTED_REGISTERS) conv_inverted(const __grid_constant__ inverted_args a)
{
#if __CUDA_ARCH__ >= 800
    pdl_trigger();
    const inverted_layout &l = a.layout;
    const inverted_block<STRIDE> block(a);
    block.load_filter(l.expansion_offset, l.projection_offset, a.expansion.weights);
    block.load_filter(l.projection_offset, l.wide_offset, a.project_weights);
    commit_copies();
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (warp < l.filtering_warps)
        filter_warp<T, STRIDE, ACT>(block, warp).run();
    else
        project_warp<T, STRIDE, ACT != ANY_ACTIVATION>(block, warp - l.filtering_warps).run();
#endif
}

template <class T, activation_kind ACT> inverted_kernel inverted_kernel_of(int stride)
{
    return stride == 1 ? conv_inverted<T, 1, ACT> : conv_inverted<T, 2, ACT>;
}

template <class T> inverted_kernel inverted_kernel_for(int stride, activation_kind act)
{
    return (act == ACT_CLIP         ? inverted_kernel_of<T, ACT_CLIP>
            : act == ACT_SILU       ? inverted_kernel_of<T, ACT_SILU>
            : act == ACT_HARD_SWISH ? inverted_kernel_of<T, ACT_HARD_SWISH>
                                    : inverted_kernel_of<T, ANY_ACTIVATION>)(stride);
}

#endif
