#include "kernels/cuda/conv/chain/bottleneck/chain.cuh"

chain_kernel bottleneck_bf16_kernel(int pixels, bool plain)
{
    return plain ? bottleneck_kernel<bfloat, true>(pixels) : bottleneck_kernel<bfloat, false>(pixels);
}
