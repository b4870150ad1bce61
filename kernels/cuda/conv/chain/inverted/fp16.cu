#include "kernels/cuda/conv/chain/inverted/chain.cuh"

inverted_kernel inverted_fp16_kernel(int instance, bool plain)
{
    return plain ? inverted_instance_at<half, true>(instance) : inverted_instance_at<half, false>(instance);
}
