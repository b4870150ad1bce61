/* Quantised numbers in registers. Conversions between integers and floats have an eighth of the rate of a
 * sum, so these go through the bits of ROUNDING_BIAS instead. */
#ifndef CNNRT_KERNELS_CUDA_DEVICE_CODES_CUH
#define CNNRT_KERNELS_CUDA_DEVICE_CODES_CUH

#include "kernels/quantisation.h"

#include <stdint.h>

/* A quantisation, as kernels use it. A plain uint8 has a scale of 1. */
struct code_scale {
    float scale, inverse;
    float low, high;  /* The first and the last code, in steps from the zero point. */
    float zero, base; /* The zero point, and that plus ROUNDING_BIAS. */

    code_scale() = default;
    explicit code_scale(quantisation q)
        : scale(q.scale ? q.scale : 1), inverse(1 / scale), low(float(-q.zero_point)),
          high(HIGHEST_CODE + low), zero(-low), base(ROUNDING_BIAS + zero)
    {
    }

    /* Of one byte of a word. */
    __device__ float steps_in(uint32_t word, int byte) const
    {
        return __uint_as_float(__byte_perm(word, __float_as_uint(ROUNDING_BIAS), 0x7650 + byte)) - base;
    }
    __device__ float number_in(uint32_t word, int byte) const { return steps_in(word, byte) * scale; }

    /* x / scale, saturated but not yet whole. One step of Newton's method gives the quotient that a division
     * would, so a tie stays one. */
    __device__ float steps_of(float x) const
    {
        const float clipped = fminf(fmaxf(x, low * scale), high * scale), guess = clipped * inverse;
        return fmaf(fmaf(-guess, scale, clipped), inverse, guess);
    }

    /* In the last byte. The zero point comes after the rounding, or an odd one would turn the ties. */
    __device__ uint32_t code_of(float x) const { return __float_as_uint(steps_of(x) + ROUNDING_BIAS + zero); }
};

/* The last bytes of four words, as one. */
__device__ inline uint32_t pack_codes(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
    return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
}

/* Four numbers as codes: each rounded, halves to even, and saturated. */
__device__ inline uint32_t saturated_codes(float a, float b, float c, float d)
{
#if __CUDA_ARCH__ >= 860
    uint32_t codes; /* The assembler makes one quick instruction of two conversions and their packing. */
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;"
        : "=r"(codes)
        : "r"(__float2int_rn(d)), "r"(__float2int_rn(c)));
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;"
        : "+r"(codes)
        : "r"(__float2int_rn(b)), "r"(__float2int_rn(a)));
    return codes;
#else
    const auto code = [](float x) {
        return __float_as_uint(fminf(fmaxf(x, 0), HIGHEST_CODE) + ROUNDING_BIAS);
    };
    return pack_codes(code(a), code(b), code(c), code(d));
#endif
}

__device__ inline uint32_t saturated_codes(const float *four)
{
    return saturated_codes(four[0], four[1], four[2], four[3]);
}

/* What the padding of a quantised map holds, four times. */
inline uint32_t padding_codes(quantisation q)
{
    return 0x01010101u * uint32_t(q.zero_point);
}

#endif
