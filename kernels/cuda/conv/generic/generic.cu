/* The convolution that takes every valid problem.
 *
 * Computes  y = act(conv(x, w) + bias + residual), in any storage type, with fp32 or int32 sums.
 * Needs     Nothing: any groups, dilation, pads, channel counts and alignment.
 * Tile      64 pixels x 64 or 16 channels of one group, 16 terms of the sum at a time.
 * Budget    256 threads, up to 9 KiB of shared memory.
 * Weak at   Speed. It moves one element at a time, and uses no tensor cores.
 */
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/common/geometry.cuh"
#include "kernels/cuda/conv/common/packing.h"
#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/device/launch.cuh"

#include <stdio.h>

namespace
{

constexpr int SIDE = 16, THREADS = SIDE * SIDE; /* The threads form a square. A step has SIDE terms. */
constexpr int THREAD_PIXELS = 4, TILE_PIXELS = SIDE * THREAD_PIXELS;
constexpr int WIDE = 4, NARROW = 1; /* A thread's channels. */

struct generic_args {
    conv_geometry geometry;
    conv_epilogue epilogue;
    quantised_epilogue quantised;
    const void *input, *filter;
    int64_t input_pitch, filter_pitch;
    int terms, group_outputs;
    divisor group_inputs, groups, group_tiles;
};

/* The input that a term of a window's sum multiplies, or what stands for 0 in the padding. */
template <class T>
__device__ accumulator_of<T> input_term(const generic_args &a, window_corner corner, int group, int term)
{
    const conv_geometry &g = a.geometry;
    const int c = group * (int)a.group_inputs.value + a.group_inputs.take(term);
    const int s = g.filter_width.take(term), r = term;
    const int y = corner.y + r * g.window.dilation[0], x = corner.x + s * g.window.dilation[1];
    if (!g.has_row(y) || !g.has_column(x)) return IS_CODE<T> ? a.quantised.input_zero : 0;
    return accumulator_of<T>(
        static_cast<const T *>(a.input)[((corner.n * g.height + y) * g.width + x) * a.input_pitch + c]);
}

template <class T, int THREAD_CHANNELS>
__global__ void __launch_bounds__(THREADS) conv_generic(const __grid_constant__ generic_args a)
{
    constexpr int TILE_CHANNELS = SIDE * THREAD_CHANNELS;
    using Sum = accumulator_of<T>;
    using Weight = std::conditional_t<IS_CODE<T>, int8_t, T>;
    __shared__ Sum inputs[TILE_PIXELS][SIDE + 1], weights[TILE_CHANNELS][SIDE + 1];
    pdl_trigger();
    const int column = threadIdx.x % SIDE, row = threadIdx.x / SIDE;
    int tile = blockIdx.x;
    const int first_in_group = a.group_tiles.take(tile) * TILE_CHANNELS, group = a.groups.take(tile);
    const int first_pixel = tile * TILE_PIXELS, first_channel = group * a.group_outputs + first_in_group;
    const int pixels = a.geometry.pixels - first_pixel, channels = a.group_outputs - first_in_group;
    const Weight *filter = static_cast<const Weight *>(a.filter) + first_channel * a.filter_pitch;
    window_corner corners[THREAD_PIXELS];
#pragma unroll
    for (int i = 0; i < THREAD_PIXELS; i++) corners[i] = a.geometry.corner_of(first_pixel + row + i * SIDE);
    pdl_wait();

    Sum acc[THREAD_CHANNELS][THREAD_PIXELS] = {};
    for (int left = a.terms; left > 0; left -= SIDE) {
        const int term = a.terms - left + column;
#pragma unroll
        for (int i = 0, m = row; i < THREAD_PIXELS; i++, m += SIDE)
            inputs[m][column] = column < left && m < pixels ? input_term<T>(a, corners[i], group, term) : 0;
#pragma unroll
        for (int k = row, j = 0; j < THREAD_CHANNELS; j++, k += SIDE)
            weights[k][column] = column < left && k < channels ? Sum(filter[k * a.filter_pitch + term]) : 0;
        __syncthreads(); /* The step is in shared memory. */
#pragma unroll 4
        for (int t = 0; t < SIDE; t++)
#pragma unroll
            for (int j = 0; j < THREAD_CHANNELS; j++)
#pragma unroll
                for (int i = 0; i < THREAD_PIXELS; i++)
                    acc[j][i] += inputs[row + i * SIDE][t] * weights[column + j * SIDE][t];
        __syncthreads(); /* Everyone has read it. */
    }

    /* Through the thread's own slots of shared memory, which a rolled loop can index. */
#pragma unroll
    for (int j = 0, k = column; j < THREAD_CHANNELS; j++, k += SIDE) {
        if (k >= channels) return;
        const sum_scale scale = IS_CODE<T> ? a.quantised.of_channel(first_channel + k) : sum_scale{};
        const Sum start = IS_CODE<T> ? Sum(scale.start) : Sum(a.epilogue.bias[first_channel + k]);
#pragma unroll
        for (int i = 0; i < THREAD_PIXELS; i++) inputs[row + i * SIDE][column] = acc[j][i] + start;
#pragma unroll 1
        for (int m = row; m < min(pixels, TILE_PIXELS); m += SIDE) {
            if constexpr (IS_CODE<T>)
                a.quantised.finish_value(first_pixel + m, first_channel + k,
                                         scale.of(float(inputs[m][column])));
            else
                finish_value<T>(a.epilogue, first_pixel + m, first_channel + k, inputs[m][column]);
        }
    }
}

int64_t count_blocks(const problem *p, int thread_channels)
{
    const int groups = p->params.conv.groups;
    return ceil_div(geometry_of(p).pixels, TILE_PIXELS) * groups *
           ceil_div(p->output.dims[AXIS_C] / groups, SIDE * thread_channels);
}

kernel_cost estimate(const problem *p, const device_desc *device, int thread_channels)
{
    const auto &fit = device->calibration->generic;
    const int channels = SIDE * thread_channels;
    const double steps = (double)ceil_div(packed_row_pitch(p), SIDE), warps = THREADS / 32;
    const double shared_loads = SIDE * (THREAD_PIXELS + thread_channels);
    kernel_demand demand = {count_blocks(p, thread_channels), THREADS, 64,
                            (TILE_PIXELS + channels) * (SIDE + 1) * (int)sizeof(float), problem_bytes(p)};
    demand.unit = MATH_FP32;
    demand.multiply_adds = steps * SIDE * TILE_PIXELS * channels;
    demand.l2_bytes = (steps * SIDE * (TILE_PIXELS + channels) + TILE_PIXELS * channels) * sizeof(float);
    demand.shared_traffic_bytes = steps * warps * (shared_loads + THREAD_PIXELS + thread_channels) * 128;
    demand.warp_instructions = demand.multiply_adds / 32 +
                               warps * (steps * (shared_loads + fit.step) + fit.warp) +
                               TILE_PIXELS * channels / 32 * epilogue_instructions(device, p);
    demand.stall_clocks = fit.step_stall * steps + fit.start; /* Nothing is fetched ahead. */
    return cost_estimate(device, &demand);
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (!conv_has_pixels(p)) return 0;
    const int widths[] = {NARROW, WIDE};
    const int count = p->output.dims[AXIS_C] / p->params.conv.groups > SIDE * NARROW ? 2 : 1;
    for (int i = 0; i < count; i++) {
        configs[i].choice[0] = widths[i];
        configs[i].cost = estimate(p, device, widths[i]);
        snprintf(configs[i].label, sizeof configs[i].label, "%dx%d", TILE_PIXELS, SIDE * widths[i]);
    }
    return count;
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const conv_sizes z = conv_sizes_of(p);
    const int groups = p->params.conv.groups, thread_channels = config->choice[0];
    const generic_args a = {geometry_of(p),
                            epilogue_of(p, args),
                            quantised_epilogue(p, args),
                            args->inputs[CONV_INPUT],
                            packed_filter(p, args),
                            tensor_pixel_pitch(&p->inputs[CONV_INPUT]),
                            packed_row_pitch(p),
                            z.c / groups * z.r * z.s,
                            z.k / groups,
                            divisor(z.c / groups),
                            divisor(groups),
                            divisor(ceil_div(z.k / groups, SIDE * thread_channels))};
    return with_real_type(conv_operand_type(p), [&](auto elem) {
        using T = decltype(elem);
        return launch_kernel(thread_channels == WIDE ? conv_generic<T, WIDE> : conv_generic<T, NARROW>,
                             {dim3((unsigned)count_blocks(p, thread_channels)), THREADS}, args, a);
    });
}

} // namespace

extern "C" const kernel_def conv_generic_kernel = {
    .name = "conv_generic",
    .family = "generic",
    .op = OP_CONV,
    .types = REAL_CONV_KERNEL,
    .fusions = FUSE_FP32_OUTPUT | FUSE_REQUANTISATION,
    .packing = &row_packing,
    .configure = configure,
    .launch = launch,
};
