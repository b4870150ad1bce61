/* Packings that are written once, and run on the GPU or the host.
 *
 * A Packer is made from a problem, and called for each output channel by a team of threads: a block of the
 * GPU, or the one thread of the host. */
#ifndef CNNRT_KERNELS_CUDA_CONV_COMMON_CHANNEL_PACKING_CUH
#define CNNRT_KERNELS_CUDA_CONV_COMMON_CHANNEL_PACKING_CUH

#include "kernels/cuda/device/elem.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/quantisation.h"

constexpr int PACKING_THREADS = 128;

struct packing_team {
    int member, size;

    /* Of the members' values, none of which is negative or a NaN. Once for each channel. */
    __host__ __device__ float largest(float own) const
    {
#ifdef __CUDA_ARCH__
        __shared__ float of_warp[PACKING_THREADS / 32];
        for (int apart = 16; apart; apart /= 2) own = fmaxf(own, __shfl_xor_sync(~0u, own, apart));
        if (member % 32 == 0) of_warp[member / 32] = own;
        __syncthreads();
        for (const float other : of_warp) own = fmaxf(own, other);
#endif
        return own;
    }

    __host__ __device__ void add(int32_t &total, int32_t own) const
    {
#ifdef __CUDA_ARCH__
        atomicAdd(&total, own);
#else
        total += own;
#endif
    }
};

/* One output channel's filter. */
struct channel_filter {
    const float *weights;
    float scale;
    int channels, taps;
    float step; /* Of a quantised one. */

    __host__ __device__ int integer_at(int channel, int tap) const
    {
        return int(nearest_integer(weights[int64_t(channel) * taps + tap] / step));
    }
    __host__ __device__ float at(int channel, int tap) const
    {
        return weights[int64_t(channel) * taps + tap] * scale;
    }
};

/* The filters of a run of output channels. */
struct filter_run {
    const float *weights, *scales, *steps;
    int channels, taps;

    filter_run(const problem *p, const float *const *constants)
        : weights(constants[CONV_FILTER]),
          scales(problem_has(p, CONV_SCALE) ? constants[CONV_SCALE] : nullptr),
          steps(conv_is_quantised(p) ? constants[CONV_STEP] : nullptr),
          channels(int(p->inputs[CONV_FILTER].dims[1])),
          taps(int(p->inputs[CONV_FILTER].dims[2] * p->inputs[CONV_FILTER].dims[3]))
    {
    }
    __host__ __device__ channel_filter operator[](int index) const
    {
        return {weights + int64_t(index) * channels * taps, scales ? scales[index] : 1, channels, taps,
                steps ? steps[index] : 0};
    }
};

/* An operand's rows have 128 bytes, and the swizzle exchanges their 16-byte pieces by the row's number. */
template <class T> __host__ __device__ inline T &swizzled_cell(char *operand, int row, int column)
{
    return *reinterpret_cast<T *>(operand + row * 128 + (column * int(sizeof(T)) ^ row % 8 * 16));
}

template <class Packer>
__global__ void pack_channels(Packer packer, filter_run filters, int first, char *packed)
{
    packer({int(threadIdx.x), PACKING_THREADS}, filters[blockIdx.x], first + blockIdx.x, packed);
}

template <class Packer> const char *pack_on_gpu(const problem *p, const channel_run *run, void *packed)
{
    const launch_args args = {.stream = run->stream};
    return launch_kernel(pack_channels<Packer>, {dim3(run->count), PACKING_THREADS}, &args, Packer(p),
                         filter_run(p, run->constants), run->first, static_cast<char *>(packed));
}

template <class Packer> bool pack_on_host(const problem *p, const float *const *constants, void *packed)
{
    const Packer packer(p);
    const filter_run filters(p, constants);
    for (int k = 0; k < p->inputs[CONV_FILTER].dims[0]; k++)
        packer({0, 1}, filters[k], k, static_cast<char *>(packed));
    return true;
}

#endif
