#include "kernels/cuda/conv/chain/inverted/chain.cuh"

inverted_kernel inverted_bf16_kernel(int instance, bool plain)
{
    return plain ? inverted_instance_at<bfloat, true>(instance)
                 : inverted_instance_at<bfloat, false>(instance);
}
