/* Activations on values in registers.
 *
 * The kind is tested once for all of a thread's values. Those that whole networks are made of are unrolled,
 * in forms that spare the special function unit, which has an eighth of the ordinary cores' rate. The rest
 * are calls, because a copy of each for every value would dwarf the kernel. */
#ifndef CNNRT_KERNELS_CUDA_DEVICE_ACTIVATE_CUH
#define CNNRT_KERNELS_CUDA_DEVICE_ACTIVATE_CUH

#include "kernels/activation.h"

struct gpu_activation : activation {
    bool spoils_infinities; /* In fp16 an infinity is an overflow, which must not end as a finite value. */
};

inline gpu_activation gpu_activation_of(activation act, precision mode)
{
    const bool saturates = act.kind == ACT_SIGMOID || act.kind == ACT_HARD_SIGMOID || act.kind == ACT_TANH ||
                           act.kind == ACT_ERF;
    return {act, saturates && mode == PRECISION_FP16};
}

constexpr float LOG2_E = 1.44269504f;

__device__ inline float fast_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline float fast_reciprocal(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline float fast_sigmoid(float x)
{
    return fast_reciprocal(1 + fast_exp2(-LOG2_E * x));
}

/* Of x / 2: one special instruction and one other, for results of 16 bits. PTX promises only 11 bits of this
 * tanh. On an H100, over every float within 64 of 0, the result is off by at most 1.1e-5, and by at
 * most 4.1e-6 |x|. */
__device__ inline float silu_of_half(float half_x)
{
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(half_x));
    return fmaf(half_x, tanh, half_x);
}

/* max(x, 0) - |x| Q(|x|), where the normal distribution's tail Q is 2 to a minimax polynomial. On [0, 5.8]
 * that is within 3e-7 of Q, or with FULL_FP32 within 4e-8. */
template <bool FULL_FP32> __device__ inline float fast_gelu(float x)
{
    const float a = fminf(fabsf(x), 5.8f);
    const auto horner = [a](auto... coefficients) {
        float sum = 0;
        bool first = true;
        ((sum = first ? coefficients : fmaf(sum, a, coefficients), first = false), ...);
        return sum;
    };
    const float exponent =
        FULL_FP32
            ? horner(8.85745749e-06f, -5.76894123e-05f, -0.000407003219f, 0.00736315785f, -0.0526666294f,
                     -0.459164317f, -1.15110884f, -1.0f)
            : horner(-0.000520458526f, 0.00739751076f, -0.0525612376f, -0.459254682f, -1.15109136f, -1.0f);
    return fmaf(-a, fast_exp2(exponent), max_or_nan(x, 0));
}

/* As mish does it. */
__device__ inline float fast_mish(float x)
{
    const float e = fast_exp2(LOG2_E * fminf(x, 20)), n = e * (e + 2);
    return x * (n * fast_reciprocal(n + 2));
}

__device__ inline channel_ramp load_ramp(const channel_ramp *from)
{
    const float4 words = *reinterpret_cast<const float4 *>(from);
    return {words.x, words.y, words.z};
}

__device__ inline float apply_ramp(const channel_ramp &ramp, float x)
{
    return fmaf(x, x < 0 ? ramp.below : ramp.above, ramp.shift);
}

[[maybe_unused]] static __device__ __noinline__ float activate_one(activation act, float x)
{
    return activate(act, x);
}

/* T is the type that the results will be rounded to. Codes get the exact SiLU, so that their ties stay. Give
 * it up to 16 values at a time: with more, the assembler keeps them apart from those of the other branches,
 * and spills. PLAIN promises an activation that holds the bounds of a clip. */
template <class T = float, bool PLAIN = false, int COUNT>
__device__ inline void activate_all(const gpu_activation &act, float (&values)[COUNT])
{
    const auto each = [&](auto function) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) function(values[i]);
    };
    if (!PLAIN && act.kind == ACT_NONE) return;
    if (PLAIN || act.kind == ACT_CLIP) return each([&](float &x) { x = clip(x, act.alpha, act.beta); });
    if (act.kind == ACT_SILU)
        return each([&](float &x) { x = sizeof(T) == 2 ? silu_of_half(0.5f * x) : x * fast_sigmoid(x); });
    if (act.kind == ACT_HARD_SWISH)
        return each([&](float &x) { x *= __saturatef(fmaf(act.alpha, x, act.beta)); });
    if (act.kind == ACT_LEAKY_RELU) return each([&](float &x) { x = x < 0 ? act.alpha * x : x; });
    if (act.kind == ACT_GELU) return each([&](float &x) { x = fast_gelu<sizeof(T) == 4>(x); });
    if (act.kind == ACT_MISH) return each([&](float &x) { x = fast_mish(x); });
    if (act.spoils_infinities) each([&](float &x) { x = fmaf(x, 0, x); });
    if (act.kind == ACT_SIGMOID) return each([&](float &x) { x = fast_sigmoid(x); });
    if (act.kind == ACT_HARD_SIGMOID)
        return each([&](float &x) { x = clip(fmaf(act.alpha, x, act.beta), 0, 1); });

    each([&](float &x) { x = activate_one(act, x); });
}

/* The same for a large tile, in batches. */
template <class T, int COUNT>
__device__ inline void activate_tile(const gpu_activation &act, float (&values)[COUNT])
{
    constexpr int BATCH = COUNT % 16 == 0 ? 16 : 8;
#pragma unroll
    for (int first = 0; first < COUNT; first += BATCH)
        activate_all<T>(act, reinterpret_cast<float(&)[BATCH]>(values[first]));
}

#endif
