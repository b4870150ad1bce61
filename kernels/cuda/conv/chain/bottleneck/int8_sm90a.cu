#include "kernels/cuda/conv/chain/bottleneck/chain.cuh"

chain_kernel bottleneck_int8_kernel(int pixels)
{
    return bottleneck_kernel<uint8_t, true>(pixels);
}
