#include "kernels/cuda/conv/chain/inverted/chain.cuh"

inverted_kernel inverted_int8_kernel(int instance)
{
    return inverted_instance_at<uint8_t, true>(instance);
}
