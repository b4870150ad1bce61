#include "kernels/cuda/conv/chain/inverted/chain.cuh"

inverted_kernel inverted_fp16_kernel(int stride, activation_kind act)
{
    return inverted_kernel_for<half>(stride, act);
}
