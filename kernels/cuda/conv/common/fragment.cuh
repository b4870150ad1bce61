/* A warp's product of 32 bytes of 16 pixels with 32 bytes of several blocks of 8 channels, in any precision.
 */
#ifndef CNNRT_KERNELS_CUDA_CONV_COMMON_FRAGMENT_CUH
#define CNNRT_KERNELS_CUDA_CONV_COMMON_FRAGMENT_CUH

#include "kernels/cuda/conv/common/resources.cuh"
#include "kernels/cuda/device/ptx.cuh"

enum { FRAGMENT_BYTES = 32 };

/* A precision, or ON_CODES: codes times int8 weights, whatever the precision of the network's floats. */
using product_mode = int;
constexpr product_mode ON_CODES = -1;

inline product_mode product_mode_of(const problem *p)
{
    return conv_is_quantised(p) ? ON_CODES : product_mode(p->precision);
}

template <product_mode MODE>
using storage_of =
    std::conditional_t<MODE == ON_CODES, uint8_t,
                       std::conditional_t<MODE == PRECISION_FP16, half,
                                          std::conditional_t<MODE == PRECISION_BF16, bfloat, float>>>;

/* value = high + low, of which the tensor cores see all of high and 11 bits of low. A NaN stays in low. */
template <int COUNT>
__device__ inline void split_tf32(const uint32_t (&values)[COUNT], uint32_t (&high)[COUNT],
                                  uint32_t (&low)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        high[i] = (values[i] + 0x1000) & 0xffffe000;
        low[i] = __float_as_uint(__uint_as_float(values[i]) - __uint_as_float(high[i]));
    }
}

/* high may be the weights themselves. */
template <int BLOCKS>
__device__ inline void split_weights(const uint32_t (&w)[BLOCKS][2], uint32_t (&high)[BLOCKS][2],
                                     uint32_t (&low)[BLOCKS][2])
{
#pragma unroll
    for (int j = 0; j < BLOCKS; j++) split_tf32({w[j][0], w[j][1]}, high[j], low[j]);
}

/* 3xTF32: fp32 accuracy from three tf32 products. The tensor cores truncate their running sum, which over a
 * long sum loses more than the split does, so they start from zero each time and ordinary cores keep the
 * total. */
template <int BLOCKS>
__device__ inline void multiply_3xtf32(const uint32_t (&x)[4], const uint32_t (&w_high)[BLOCKS][2],
                                       const uint32_t (&w_low)[BLOCKS][2], float (&acc)[BLOCKS][4])
{
    uint32_t x_high[4], x_low[4];
    split_tf32(x, x_high, x_low);
    float products[BLOCKS][4] = {};
#pragma unroll
    for (int term = 0; term < 3; term++) /* The small ones first. */
#pragma unroll
        for (int j = 0; j < BLOCKS; j++) {
            const uint32_t *factor = term == 1 ? w_low[j] : w_high[j];
            mma_16x8<float>(products[j], term == 0 ? x_low : x_high, factor[0], factor[1]);
        }
#pragma unroll
    for (int j = 0; j < BLOCKS; j++)
#pragma unroll
        for (int v = 0; v < 4; v++) acc[j][v] += products[j][v];
}

template <product_mode MODE, int BLOCKS>
__device__ inline void multiply_fragment(const uint32_t (&x)[4], const uint32_t (&w)[BLOCKS][2],
                                         accumulator_of<storage_of<MODE>> (&acc)[BLOCKS][4])
{
    if constexpr (MODE == PRECISION_FP32) {
        uint32_t high[BLOCKS][2], low[BLOCKS][2];
        split_weights(w, high, low);
        multiply_3xtf32(x, high, low, acc);
    } else {
        uint32_t rounded[4]; /* The weights were rounded when they were packed. */
#pragma unroll
        for (int v = 0; v < 4; v++) rounded[v] = MODE == PRECISION_TF32 ? round_to_tf32(x[v]) : x[v];
#pragma unroll
        for (int j = 0; j < BLOCKS; j++) mma_16x8<storage_of<MODE>>(acc[j], rounded, w[j][0], w[j][1]);
    }
}

/* A fragment of weights that stays in registers. */
template <product_mode MODE, int BLOCKS> struct held_weights {
    uint32_t words[BLOCKS][2], low[BLOCKS][2];

    /* Splits them for 3xTF32. It is a call of its own so that it can fill a wait. */
    __device__ void prepare()
    {
        if constexpr (MODE == PRECISION_FP32) split_weights(words, words, low);
    }

    __device__ void multiply(const uint32_t (&x)[4], float (&acc)[BLOCKS][4]) const
    {
        if constexpr (MODE == PRECISION_FP32)
            multiply_3xtf32(x, words, low, acc);
        else
            multiply_fragment<MODE>(x, words, acc);
    }
};

/* The work of count fragments, each of pixels x channels, with the loads of their inputs. */
inline warp_work fragments_work(int count, int pixels, int channels, product_mode mode,
                                const device_desc *device)
{
    const int bytes = mode == ON_CODES ? 1 : elem_bytes(precision_storage(precision(mode)));
    const int pieces = !device_is_turing(device) ? 1 : mode == ON_CODES ? 4 : 2; /* Of one product. */
    const double loads = pixels / 16, blocks = loads * channels / 8,
                 products = mode == PRECISION_FP32 ? 3 : 1;
    double instructions = loads + blocks * products * pieces + 1;
    if (mode == PRECISION_TF32) instructions += 4 * loads * (device->architecture >= 90 ? 1 : 3);
    if (mode == PRECISION_FP32) instructions += 12 * (pixels + channels) / 16.0 + 4 * blocks;
    const double rate = device->calibration->mma.rate_share;
    return {bytes == 4   ? MATH_TENSOR_TF32
            : bytes == 2 ? MATH_TENSOR_16BIT
                         : MATH_TENSOR_8BIT,
            count * products * pixels * channels * (FRAGMENT_BYTES / bytes) / rate,
            (double)count * pixels * FRAGMENT_BYTES, count * instructions};
}

#endif
