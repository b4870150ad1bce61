#include "kernels/cuda/conv/chain/bottleneck/chain.cuh"

chain_kernel bottleneck_fp16_kernel(int pixels, bool plain)
{
    return plain ? bottleneck_kernel<half, true>(pixels) : bottleneck_kernel<half, false>(pixels);
}
