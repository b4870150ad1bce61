#include "kernels/cuda/conv/chain/inverted/chain.cuh"

inverted_kernel inverted_int8_kernel(int stride)
{
    return inverted_kernel_of<uint8_t, ACT_CLIP>(stride);
}
