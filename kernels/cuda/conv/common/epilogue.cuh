/* From a convolution's sums to its output: the residual, the activation, the ramp and the output's type. */
#ifndef CNNRT_KERNELS_CUDA_CONV_COMMON_EPILOGUE_CUH
#define CNNRT_KERNELS_CUDA_CONV_COMMON_EPILOGUE_CUH

#include "kernels/cuda/device/activate.cuh"
#include "kernels/cuda/device/elem.cuh"
#include "kernels/kernel.h"

struct conv_epilogue {
    void *output;
    const void *residual; /* Or NULL. It may be the output, so a thread reads just what it then writes. */
    const float *bias;
    const channel_ramp *ramps; /* Or NULL. */
    int64_t output_pitch, residual_pitch;
    int channels, writable_channels;
    gpu_activation act; /* Without an activation, it holds the bounds of a clip that does nothing. */
    bool is_plain, late_residual, fp32_output;
    bool moves_vectors; /* Both maps have aligned pixels and, unless quantised, the storage type. */
};

inline bool epilogue_moves_vectors(const problem *p)
{
    return (conv_is_quantised(p) || p->output.type == precision_storage(p->precision)) &&
           tensor_has_aligned_pixels(&p->output) &&
           (!problem_has(p, CONV_RESIDUAL) || tensor_has_aligned_pixels(&p->inputs[CONV_RESIDUAL]));
}

inline conv_epilogue epilogue_of(const problem *p, const launch_args *args)
{
    const bool has_residual = problem_has(p, CONV_RESIDUAL);
    const activation act = p->params.conv.activation;
    return {args->output,
            has_residual ? args->inputs[CONV_RESIDUAL] : nullptr,
            static_cast<const float *>(args->inputs[CONV_BIAS]),
            problem_has(p, CONV_RAMP) ? static_cast<const channel_ramp *>(args->inputs[CONV_RAMP]) : nullptr,
            tensor_pixel_pitch(&p->output),
            has_residual ? tensor_pixel_pitch(&p->inputs[CONV_RESIDUAL]) : 0,
            (int)p->output.dims[AXIS_C],
            (int)tensor_writable_channels(&p->output),
            gpu_activation_of(act.kind == ACT_NONE ? activation{ACT_NONE, -INFINITY, INFINITY} : act,
                              p->precision),
            epilogue_is_plain(p),
            (p->params.conv.fusions & FUSE_LATE_RESIDUAL) != 0,
            p->output.type == ELEM_F32,
            epilogue_moves_vectors(p)};
}

template <class T> __device__ inline const T *residual_at(const conv_epilogue &e, int pixel, int k)
{
    return static_cast<const T *>(e.residual) + pixel * e.residual_pitch + k;
}

template <class T> __device__ inline T *output_at(const conv_epilogue &e, int pixel, int k)
{
    return static_cast<T *>(e.output) + pixel * e.output_pitch + k;
}

/* A run is some neighbouring channels of one pixel, aligned to its size. Only the first room of them exist.
 */
template <int RUN, class T> __device__ inline void add_run(const T *from, int room, float *values)
{
    float addends[RUN] = {};
    if (room >= RUN) load_floats(from, addends);
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        if (room < RUN && i < room) addends[i] = float(from[i]);
        values[i] += addends[i];
    }
}

template <int RUN, class T> __device__ inline void store_run(const float *values, int room, T *to)
{
    float run[RUN];
#pragma unroll
    for (int i = 0; i < RUN; i++) run[i] = values[i];
    if (room >= RUN) return store_floats(run, to);
#pragma unroll
    for (int i = 0; i < RUN - 1; i++)
        if (i < room) to[i] = T(run[i]);
}

/* Finishes runs that all start at channel k, and already hold their bias. T is the storage type. */
template <class T, int RUN, bool PLAIN = false, int COUNT, class AddResidual>
__device__ inline void finish_runs(const conv_epilogue &e, int k, float (&values)[COUNT],
                                   AddResidual add_residual)
{
    if (e.residual && (PLAIN || !e.late_residual)) add_residual();
    if constexpr (PLAIN) {
#pragma unroll
        for (float &value : values) value = clip(value, e.act.alpha, e.act.beta);
        return;
    }
    activate_all<T>(e.act, values);
    if (e.ramps) {
#pragma unroll
        for (int j = 0; j < RUN; j++) {
            const channel_ramp ramp = load_ramp(e.ramps + min(k + j, e.channels - 1));
#pragma unroll
            for (int i = j; i < COUNT; i += RUN) values[i] = apply_ramp(ramp, values[i]);
        }
    }
    if (e.late_residual) add_residual();
}

/* Finishes and stores one sum. Call it from a rolled loop. */
template <class T> __device__ inline void finish_value(const conv_epilogue &e, int pixel, int k, float sum)
{
    float y[1] = {sum};
    finish_runs<T, 1>(e, k, y, [&] { y[0] += float(*residual_at<T>(e, pixel, k)); });
    if (e.fp32_output)
        *output_at<float>(e, pixel, k) = y[0];
    else
        *output_at<T>(e, pixel, k) = T(y[0]);
}

#endif
