/* The epilogue of every quantised convolution: from int32 accumulators to codes or to real numbers.
 *
 * The accumulators sum raw codes, with the input's zero point in the padding, and start from what makes up
 * for that zero point. One multiply-add then brings a sum into the steps of its first rounding. A plain
 * epilogue goes on in the steps of its output, and any other in real numbers. */
#ifndef CNNRT_KERNELS_CUDA_CONV_COMMON_REQUANTISE_CUH
#define CNNRT_KERNELS_CUDA_CONV_COMMON_REQUANTISE_CUH

#include "kernels/cuda/device/ptx.cuh"
#include "kernels/cuda/ops/packet.cuh"
#include "kernels/kernel.h"

/* Of one output channel. */
struct sum_scale {
    int start; /* Of its accumulators. */
    float factor, offset;

    __device__ float of(float sum) const { return fmaf(sum, factor, offset); }
    /* For accumulators that started from 0. */
    __device__ float of_products(int sum) const { return of(float(sum + start)); }
};

/* What an epilogue keeps of each output channel: that, or its bias. T is the input's type. */
template <class T> using channel_terms = std::conditional_t<IS_CODE<T>, sum_scale, float>;

struct requantisation {
    const filter_terms *terms;
    const float *bias;
    int channels, input_zero;
    float sum_factor, bias_factor;
    bool rounds, has_residual, late_residual, table_holds_codes;
    bool clips = false; /* To fewer codes than saturation leaves. */
    float low, high, after_rounding;
    float below_zero;            /* ROUNDING_BIAS less the output's zero point. */
    code_scale residual, output; /* Their scales and inverses count in the units of the epilogue. */
    gpu_activation act;

    requantisation() = default;
    /* The packing starts with the filter_terms. */
    requantisation(const problem *p, const launch_args *args)
        : terms(static_cast<const filter_terms *>(args->packed)),
          bias(static_cast<const float *>(args->inputs[CONV_BIAS])), channels(int(p->output.dims[AXIS_C])),
          input_zero(p->inputs[CONV_INPUT].quantisation.zero_point),
          has_residual(problem_has(p, CONV_RESIDUAL)),
          late_residual(p->params.conv.fusions & FUSE_LATE_RESIDUAL),
          table_holds_codes(requantisation_table_bytes(p) == HIGHEST_CODE + 1),
          residual(p->inputs[CONV_RESIDUAL].quantisation), output(p->output.quantisation),
          act(gpu_activation_of(p->params.conv.activation, p->precision))
    {
        const rounding first = p->params.conv.rounding;
        const float unit = requantisation_is_plain(p) ? output.scale : 1;
        rounds = first.step != 0, low = first.low, high = first.high, after_rounding = first.step / unit;
        bias_factor = 1 / (rounds ? first.step : unit);
        sum_factor = p->inputs[CONV_INPUT].quantisation.scale / (rounds ? first.step : unit);
        residual.scale /= unit;
        below_zero = ROUNDING_BIAS - output.zero;
        if (!requantisation_is_plain(p)) return;
        const rounding clipped = rounding_after_clip(rounding_of(p->output.quantisation), act);
        clips = clipped.low != output.low || clipped.high != output.high;
        output.low = clipped.low, output.high = clipped.high, output.inverse = 1;
        act.kind = ACT_NONE;
    }

    /* A channel past the last gets the last one's. */
    __device__ sum_scale of_channel(int k) const
    {
        k = min(k, channels - 1);
        const filter_terms own = terms[k];
        return {-input_zero * own.sum, own.unit * sum_factor, bias[k] * bias_factor};
    }

    __device__ float plus_code(float value, uint32_t word, int byte) const
    {
        return fmaf(residual.steps_in(word, byte), residual.scale, value);
    }

    /* values come from sum_scale::of, and become real numbers, or else what saturated_codes takes. PLAIN
     * is a promise that the epilogue is, and spares a short kernel the activations' code. */
    template <bool PLAIN, int COUNT, class AddResidual>
    __device__ void finish(float (&values)[COUNT], AddResidual add_residual) const
    {
        if (rounds) {
#pragma unroll
            for (float &value : values)
                value = nearest_integer(fminf(fmaxf(value, low), high)) * after_rounding;
        }
        if (has_residual && (PLAIN || !late_residual)) add_residual();
        if constexpr (!PLAIN) {
            activate_all<uint8_t>(act, values);
            if (late_residual) add_residual();
        }
        to_output_steps<PLAIN>(values);
    }

    template <bool PLAIN, int COUNT> __device__ void to_output_steps(float (&values)[COUNT]) const
    {
#pragma unroll
        for (int i = 0; !PLAIN && i < COUNT; i++) values[i] *= output.inverse;
        if (clips) {
#pragma unroll
            for (float &value : values) value = fminf(fmaxf(value, output.low), output.high);
        }
        if (output.zero != 0) { /* After the rounding, or an odd one would turn the ties. */
#pragma unroll
            for (float &value : values) value = value + ROUNDING_BIAS - below_zero;
        }
    }

    /* See requantisation_is_table. Entry i, in shared memory, is for the first rounding's i-th code. */
    __device__ void fill_table(uint32_t table, int threads) const
    {
#pragma unroll 1
        for (int i = threadIdx.x; i <= HIGHEST_CODE; i += threads) {
            float value[] = {(low + float(i)) * after_rounding};
            activate_all<uint8_t>(act, value);
            if (table_holds_codes) {
                to_output_steps<false>(value);
                shared_at<uint8_t>(table + i) = uint8_t(saturated_codes(value[0], 0, 0, 0));
            } else {
                shared_at<float>(table + i * sizeof(float)) = value[0];
            }
        }
    }

    /* steps comes from sum_scale::of. */
    template <class Entry> __device__ Entry look_up(uint32_t table, float steps) const
    {
        const uint32_t bytes = sizeof(Entry), origin = table - __float_as_uint(low + ROUNDING_BIAS) * bytes;
        return shared_at<Entry>(origin +
                                __float_as_uint(fminf(fmaxf(steps, low), high) + ROUNDING_BIAS) * bytes);
    }

    /* finish, with a table of floats. */
    template <int COUNT, class AddResidual>
    __device__ void finish_from_table(uint32_t table, float (&values)[COUNT], AddResidual add_residual) const
    {
#pragma unroll
        for (float &value : values) value = look_up<float>(table, value);
        if (has_residual) add_residual();
        to_output_steps<false>(values);
    }
};

/* With maps of any type and alignment. */
struct quantised_epilogue : requantisation {
    source residual_map;
    destination output_map;
    int64_t residual_pitch, output_pitch;

    quantised_epilogue() = default;
    quantised_epilogue(const problem *p, const launch_args *args)
        : requantisation(p, args), residual_map{args->inputs[CONV_RESIDUAL],
                                                stored_type(p->inputs[CONV_RESIDUAL])},
          output_map{args->output, stored_type(p->output)},
          residual_pitch(has_residual ? tensor_pixel_pitch(&p->inputs[CONV_RESIDUAL]) : 0),
          output_pitch(tensor_pixel_pitch(&p->output))
    {
    }

    /* These two take four channels of aligned pixels. Real numbers are rare, and go out of line. */
    template <bool PLAIN> __device__ void add_four(int pixel, int k, float *values) const
    {
        const int64_t first = pixel * residual_pitch + k;
        const bool has_codes = PLAIN || residual_map.type == ELEM_Q8;
        const uint32_t codes =
            has_codes ? *reinterpret_cast<const uint32_t *>(residual_map.at<uint8_t>(first)) : 0;
#pragma unroll
        for (int i = 0; i < 4; i++)
            values[i] =
                has_codes ? plus_code(values[i], codes, i) : values[i] + load_real(residual_map, first + i);
    }

    /* Stores no more than room of them. */
    template <bool PLAIN> __device__ void store_four(int pixel, int k, int room, const float *values) const
    {
        const int64_t first = pixel * output_pitch + k;
        if (room >= 4 && (PLAIN || output_map.type == ELEM_Q8))
            *reinterpret_cast<uint32_t *>(output_map.at<uint8_t>(first)) = saturated_codes(values);
        else
            store_some(first, room, {values[0], values[1], values[2], values[3]});
    }

    static __device__ __noinline__ float load_real(const source &from, int64_t offset)
    {
        return load_scalar(from, offset);
    }

    __device__ void store_value(int64_t offset, float value) const
    {
        if (output_map.type == ELEM_Q8)
            *output_map.at<uint8_t>(offset) = uint8_t(saturated_codes(value, 0, 0, 0));
        else
            store_scalar(value, output_map, offset);
    }

    __device__ __noinline__ void store_some(int64_t first, int room, float4 four) const
    {
        if (room >= 4 && output_map.type == ELEM_F16)
            return store_floats({four.x, four.y, four.z, four.w}, output_map.at<half>(first));
#pragma unroll 1
        for (int i = 0; i < min(room, 4); i++, four = {four.y, four.z, four.w})
            store_value(first + i, four.x);
    }

    /* Finishes and stores one value of sum_scale::of. Call it from a rolled loop. */
    __device__ void finish_value(int pixel, int k, float value) const
    {
        float y[1] = {value};
        finish<false>(y, [&] {
            packet<scalar> other;
            other.load(residual_map, pixel * residual_pitch + k);
            y[0] = residual_map.type == ELEM_Q8 ? plus_code(y[0], other.bits, 0)
                                                : y[0] + other.value(residual_map.type);
        });
        store_value(pixel * output_pitch + k, y[0]);
    }
};

#endif
