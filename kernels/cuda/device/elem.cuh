/* Element types on the GPU, and the arithmetic helpers that all kernels share. */
#ifndef CNNRT_KERNELS_CUDA_DEVICE_ELEM_CUH
#define CNNRT_KERNELS_CUDA_DEVICE_ELEM_CUH

#include "kernels/activation.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdlib.h>
#include <type_traits>

using bfloat = __nv_bfloat16;

/* Whether the code that is being compiled has cp.async, and mma.sync on every type. See device_is_turing. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr bool IS_TURING_CODE = true;
#else
constexpr bool IS_TURING_CODE = false;
#endif

/* Calls body(T{}) for the float type that type names, and returns its result. The kernel's row has refused
 * all others. */
template <class Body> auto with_elem_type(elem_type type, Body body)
{
    switch (type) {
    case ELEM_F32: return body(float{});
    case ELEM_F16: return body(half{});
    case ELEM_BF16: return body(bfloat{});
    default: abort();
    }
}

/* uint8_t stands for ELEM_Q8. Its products with int8 weights are summed in int32. */
template <class T> constexpr bool IS_CODE = std::is_same_v<T, uint8_t>;
template <class T> using accumulator_of = std::conditional_t<IS_CODE<T>, int, float>;

/* with_elem_type, for a kernel that takes codes too. */
template <class Body> auto with_real_type(elem_type type, Body body)
{
    return type == ELEM_Q8 ? body(uint8_t{}) : with_elem_type(type, body);
}

/* Two 16-bit elements in one register, the first in the low half. */
template <class T> __device__ inline uint32_t pack_pair(float first, float second);
template <> __device__ inline uint32_t pack_pair<half>(float first, float second)
{
    const half2 pair = __floats2half2_rn(first, second);
    return reinterpret_cast<const uint32_t &>(pair);
}
template <> __device__ inline uint32_t pack_pair<bfloat>(float first, float second)
{
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    return reinterpret_cast<const uint32_t &>(pair);
}

template <class T> __device__ inline float2 unpack_pair(uint32_t pair);
template <> __device__ inline float2 unpack_pair<half>(uint32_t pair)
{
    return __half22float2(reinterpret_cast<const half2 &>(pair));
}
template <> __device__ inline float2 unpack_pair<bfloat>(uint32_t pair)
{
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
}

template <class T> using pair_of = std::conditional_t<std::is_same_v<T, half>, half2, __nv_bfloat162>;

/* Of two pairs of fp16, first's elements where x > y or where they are NaNs, and else second's. Turing has no
 * maximum of pairs, and the toolkit's goes through fp32 in four times the instructions. */
__device__ inline uint32_t select_halves(uint32_t x, uint32_t y, uint32_t first, uint32_t second)
{
    const auto pair = [](const uint32_t &bits) { return reinterpret_cast<const half2 &>(bits); };
    const uint32_t mask = __hgt2_mask(pair(x), pair(y)) | __hneu2_mask(pair(first), pair(first));
    return (first & mask) | (second & ~mask);
}

/* On packed pairs. Both pass a NaN on. */
template <class T> __device__ inline uint32_t max_pair(uint32_t a, uint32_t b)
{
    if constexpr (IS_TURING_CODE && std::is_same_v<T, half>) {
        return select_halves(a, b, a, b);
    } else {
        const pair_of<T> result =
            __hmax2_nan(reinterpret_cast<pair_of<T> &>(a), reinterpret_cast<pair_of<T> &>(b));
        return reinterpret_cast<const uint32_t &>(result);
    }
}

template <class T> __device__ inline uint32_t min_pair(uint32_t x, uint32_t high)
{
    if constexpr (IS_TURING_CODE && std::is_same_v<T, half>) {
        return select_halves(high, x, x, high);
    } else {
        const pair_of<T> result =
            __hmin2_nan(reinterpret_cast<pair_of<T> &>(x), reinterpret_cast<pair_of<T> &>(high));
        return reinterpret_cast<const uint32_t &>(result);
    }
}

template <class T> __device__ inline uint32_t clip_pair(uint32_t x, uint32_t low, uint32_t high)
{
    return min_pair<T>(max_pair<T>(x, low), high);
}

/* Multiplies a word of elements by another. */
template <class T> __device__ inline uint32_t multiply_words(uint32_t a, uint32_t b)
{
    if constexpr (sizeof(T) == 4) {
        return __float_as_uint(__uint_as_float(a) * __uint_as_float(b));
    } else {
        const pair_of<T> result =
            __hmul2(reinterpret_cast<pair_of<T> &>(a), reinterpret_cast<pair_of<T> &>(b));
        return reinterpret_cast<const uint32_t &>(result);
    }
}

template <class T> __device__ inline uint4 multiply_chunk(uint4 a, uint4 b)
{
    return {multiply_words<T>(a.x, b.x), multiply_words<T>(a.y, b.y), multiply_words<T>(a.z, b.z),
            multiply_words<T>(a.w, b.w)};
}

/* COUNT elements that move as one aligned access. */
template <class T, int COUNT> struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) elem_vector {
    T at[COUNT];
};

template <class T, int COUNT> __device__ inline void load_floats(const T *from, float (&values)[COUNT])
{
    const auto vector = *reinterpret_cast<const elem_vector<T, COUNT> *>(from);
#pragma unroll
    for (int i = 0; i < COUNT; i++) values[i] = float(vector.at[i]);
}

template <class T, int COUNT> __device__ inline void store_floats(const float (&values)[COUNT], T *to)
{
    elem_vector<T, COUNT> vector;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if constexpr (sizeof(T) == 2 && COUNT % 2 == 0) {
            if (i % 2 == 0)
                reinterpret_cast<uint32_t &>(vector.at[i]) = pack_pair<T>(values[i], values[i + 1]);
        } else {
            vector.at[i] = T(values[i]);
        }
    }
    *reinterpret_cast<elem_vector<T, COUNT> *>(to) = vector;
}

/* Division by a number that the host knows, as a multiplication and a shift. For dividends under 2^31. */
struct divisor {
    uint32_t value, multiplier, shift;

    divisor() = default;
    explicit divisor(int64_t by) : value((uint32_t)by), shift(0)
    {
        while ((INT64_C(1) << shift) < by) shift++;
        multiplier = (uint32_t)((((UINT64_C(1) << shift) - value) << 32) / value + 1);
    }
    __host__ __device__ int quotient(int n) const
    {
        return (int)(((uint32_t)((uint64_t)(uint32_t)n * multiplier >> 32) + (uint32_t)n) >> shift);
    }
    /* Divides n in place, and returns the remainder. */
    __host__ __device__ int take(int &n) const
    {
        const int whole = quotient(n), remainder = n - whole * (int)value;
        n = whole;
        return remainder;
    }
};

#endif
