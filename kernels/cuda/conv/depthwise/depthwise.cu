/* Depthwise convolution: one filter for each channel.
 *
 * Computes  y = act(conv(x, w) + bias + residual). FP32 weights and sums. Those of codes are
 *           integers, which are exact there for filters of up to 514 taps.
 * Needs     groups == C == K, and aligned pixels.
 * Tile      A thread makes four channels of a few neighbouring pixels, and converts each input once.
 * Why       Eight 16-bit channels would make 16-byte accesses, but their 3x3 weights take 72 registers, which
 *           leaves none for reuse. A warp still reads whole cache lines. */
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/conv/depthwise/packing.h"
#include "kernels/cuda/conv/depthwise/tile_means.cuh"
#include "kernels/cuda/ops/pixel_tiles.cuh"

namespace
{

constexpr int CHANNELS = 4, DEPTHWISE_THREADS = 128;

struct depthwise_job {
    pixel_tiles tiles;
    pixel_map from, to;
    struct window window;
    int tap_stride; /* Of the weights, in float4s. */
    const float4 *weights;
    source input;
    conv_epilogue epilogue;
    tile_means means;
    quantised_epilogue quantised;
    uint32_t padding; /* Four codes. */
};

/* Four channels of one pixel. */
template <class T> struct quad {
    uint2 bits = {0, 0};

    __device__ void load(const T *from) { bits = *(const uint2 *)from; }
    __device__ float4 values(const code_scale &) const
    {
        const float2 low = unpack_pair<T>(bits.x), high = unpack_pair<T>(bits.y);
        return {low.x, low.y, high.x, high.y};
    }
};

template <> struct quad<float> {
    float4 bits = {0, 0, 0, 0};

    __device__ void load(const float *from) { bits = *(const float4 *)from; }
    __device__ float4 values(const code_scale &) const { return bits; }
};

template <> struct quad<uint8_t> {
    uint32_t bits = 0;

    __device__ void load(const uint8_t *from) { bits = *(const uint32_t *)from; }
    __device__ float4 values(const code_scale &of) const
    {
        return {of.steps_in(bits, 0), of.steps_in(bits, 1), of.steps_in(bits, 2), of.steps_in(bits, 3)};
    }
};

__device__ inline void multiply_add(float4 x, float4 w, float4 &sum)
{
    sum = {fmaf(x.x, w.x, sum.x), fmaf(x.y, w.y, sum.y), fmaf(x.z, w.z, sum.z), fmaf(x.w, w.w, sum.w)};
}

/* A thread's outputs, from before the previous kernel ends until they are stored. */
template <class T, int ROWS, int COLUMNS> struct output_tile {
    const depthwise_job &job;
    tile_origin at;
    int top, left; /* Of the first window. */
    int64_t from, to;
    float4 acc[ROWS][COLUMNS];
    sum_scale scales[CHANNELS]; /* For codes. */

    __device__ explicit output_tile(const depthwise_job &job)
        : job(job), at(job.tiles.origin<CHANNELS, ROWS, COLUMNS>()),
          top(at.y * job.window.stride[0] - job.window.pad_begin[0]),
          left(at.x * job.window.stride[1] - job.window.pad_begin[1]),
          from(job.from.offset(at.n, at.channel, top, left)), to(job.to.offset(at.n, at.channel, at.y, at.x))
    {
        const auto bias = [&](int i) { return job.epilogue.bias[min(at.channel + i, job.to.channels - 1)]; };
        const float4 biases = IS_CODE<T> ? float4{} : float4{bias(0), bias(1), bias(2), bias(3)};
#pragma unroll
        for (int i = 0; IS_CODE<T> && i < CHANNELS; i++) scales[i] = job.quantised.of_channel(at.channel + i);
#pragma unroll
        for (int i = 0; i < ROWS * COLUMNS; i++) acc[i / COLUMNS][i % COLUMNS] = biases;
    }

    /* Waits for the previous kernel, and returns whether this thread has outputs. */
    __device__ bool begin() const
    {
        compute_now(from), compute_now(to);
        pdl_wait();
        return job.tiles.has_work();
    }

    __device__ float4 weight(int tap) const
    {
        return job.weights[tap * job.tap_stride + (int)((unsigned)at.channel / CHANNELS)];
    }

    /* From (y, x) of the first window on. Those outside the image stand for zeros. */
    template <int INPUT_ROWS, int INPUT_COLUMNS>
    __device__ void load(int y, int x, quad<T> (&inputs)[INPUT_ROWS][INPUT_COLUMNS]) const
    {
        if constexpr (IS_CODE<T>) {
#pragma unroll
            for (int i = 0; i < INPUT_ROWS * INPUT_COLUMNS; i++)
                inputs[i / INPUT_COLUMNS][i % INPUT_COLUMNS].bits = job.padding;
        }
        const char *corner =
            (const char *)job.input.at<T>(from) + y * job.from.row_bytes + x * job.from.pixel_bytes;
        job.from.for_each_in_patch<INPUT_ROWS, INPUT_COLUMNS>(
            corner, top + y, left + x,
            [&](int row, int column, const char *pixel) { inputs[row][column].load((const T *)pixel); });
    }

    /* Adds one row of inputs, times one row of the filter, to one row of outputs. */
    template <int STRIDE, int SIZE, int INPUTS>
    __device__ void add_row(const quad<T> (&inputs)[INPUTS], const float4 (&weights)[SIZE], int row)
    {
#pragma unroll
        for (int s = 0; s < SIZE; s++) {
#pragma unroll
            for (int x = 0; x < COLUMNS; x++)
                multiply_add(inputs[x * STRIDE + s].values(job.input.type), weights[s], acc[row][x]);
        }
    }

    /* The clip is all that a plain kernel does, for whole quads of channels. */
    __device__ void store_clipped() const
    {
        const activation &act = job.epilogue.act;
        elem_vector<T, CHANNELS> results[ROWS][COLUMNS];
#pragma unroll
        for (int i = 0; i < ROWS * COLUMNS; i++) {
            const float4 y = acc[i / COLUMNS][i % COLUMNS];
            const auto limit = [&](float v) { return clip(v, act.alpha, act.beta); };
            const float run[] = {limit(y.x), limit(y.y), limit(y.z), limit(y.w)};
            store_floats(run, results[i / COLUMNS][i % COLUMNS].at);
        }
        char *corner = reinterpret_cast<char *>(static_cast<T *>(job.epilogue.output) + to);
        job.to.for_each_in_patch<ROWS, COLUMNS>(corner, at.y, at.x, [&](int y, int x, char *pixel) {
            *reinterpret_cast<elem_vector<T, CHANNELS> *>(pixel) = results[y][x];
        });
    }

    template <bool PLAIN> __device__ void store_quantised() const
    {
        const quantised_epilogue &e = job.quantised;
        const int room = PLAIN ? CHANNELS : job.to.writable_channels - at.channel;
        const int first = (at.n * job.to.height + at.y) * job.to.width + at.x;
        float values[ROWS * COLUMNS * CHANNELS];
#pragma unroll
        for (int i = 0; i < ROWS * COLUMNS * CHANNELS; i++)
            values[i] = scales[i % CHANNELS].of(
                (&acc[i / CHANNELS / COLUMNS][i / CHANNELS % COLUMNS].x)[i % CHANNELS]);
        const auto each_pixel = [&](auto use) {
            job.to.for_each_in_patch<ROWS, COLUMNS>(
                e.output_map.at<char>(0), at.y, at.x, [&](int y, int x, char *) {
                    use(first + y * job.to.width + x, values + (y * COLUMNS + x) * CHANNELS);
                });
        };
        e.finish<PLAIN>(values, [&] {
            each_pixel([&](int pixel, float *four) { e.add_four<PLAIN>(pixel, at.channel, four); });
        });
        each_pixel([&](int pixel, const float *four) { e.store_four<PLAIN>(pixel, at.channel, room, four); });
    }

    template <bool PLAIN = false> __device__ void store() const
    {
        if constexpr (IS_CODE<T>)
            store_quantised<PLAIN>();
        else
            PLAIN ? store_clipped() : store_activated();
    }

    __device__ void store_activated() const
    {
        const conv_epilogue &e = job.epilogue;
        const int room = e.writable_channels - at.channel;
        float values[ROWS * COLUMNS * CHANNELS];
        const auto run = [&](int y, int x) { return values + (y * COLUMNS + x) * CHANNELS; };
#pragma unroll
        for (int i = 0; i < ROWS * COLUMNS; i++) {
            const float4 sum = acc[i / COLUMNS][i % COLUMNS];
            values[4 * i] = sum.x, values[4 * i + 1] = sum.y, values[4 * i + 2] = sum.z,
                       values[4 * i + 3] = sum.w;
        }
        char *corner = reinterpret_cast<char *>(static_cast<T *>(e.output) + to);
        finish_runs<T, CHANNELS>(e, at.channel, values, [&] {
            const int first = (at.n * job.to.height + at.y) * job.to.width + at.x;
            job.to.for_each_in_patch<ROWS, COLUMNS>(corner, at.y, at.x, [&](int y, int x, char *) {
                add_run<CHANNELS>(residual_at<T>(e, first + y * job.to.width + x, at.channel), CHANNELS,
                                  run(y, x));
            });
        });
        const auto store_all = [&](int channels) {
            job.to.for_each_in_patch<ROWS, COLUMNS>(corner, at.y, at.x, [&](int y, int x, char *pixel) {
                store_run<CHANNELS>(run(y, x), channels, reinterpret_cast<T *>(pixel));
            });
        };
        room >= CHANNELS ? store_all(CHANNELS) : store_all(room);
        if (!job.means.base) return;
        float sums[CHANNELS] = {};
        job.to.for_each_in_patch<ROWS, COLUMNS>(corner, at.y, at.x, [&](int y, int x, char *) {
#pragma unroll
            for (int i = 0; i < CHANNELS; i++) sums[i] += run(y, x)[i];
        });
        job.means.store<T>(at.n, unsigned(at.y) / ROWS, unsigned(at.x) / COLUMNS, at.channel, sums);
    }
};

/* The whole filter is in registers, and all the tile's inputs are in flight at once. */
template <class T, int SIZE, int STRIDE, int ROWS, int COLUMNS, bool PLAIN>
__global__ void __launch_bounds__(DEPTHWISE_THREADS, sizeof(T) <= 2 ? 4 : 3)
    depthwise_unrolled(const __grid_constant__ depthwise_job job)
{
    constexpr int INPUT_ROWS = (ROWS - 1) * STRIDE + SIZE, INPUT_COLUMNS = (COLUMNS - 1) * STRIDE + SIZE;
    pdl_trigger();
    output_tile<T, ROWS, COLUMNS> tile(job);
    float4 weights[SIZE][SIZE];
#pragma unroll
    for (int tap = 0; tap < SIZE * SIZE; tap++) weights[tap / SIZE][tap % SIZE] = tile.weight(tap);

    if (!tile.begin()) return;
    quad<T> inputs[INPUT_ROWS][INPUT_COLUMNS];
    tile.load(0, 0, inputs);
    issue_loads_now();
#pragma unroll
    for (int y = 0; y < INPUT_ROWS; y++) {
#pragma unroll
        for (int r = 0; r < SIZE; r++)
            if (y >= r && (y - r) % STRIDE == 0 && (y - r) / STRIDE < ROWS)
                tile.template add_row<STRIDE>(inputs[y], weights[r], (y - r) / STRIDE);
    }
    tile.template store<PLAIN>();
}

/* A filter too large for registers goes by a row at a time, while the next row is in flight. */
template <class T, int SIZE, int STRIDE, int COLUMNS>
__global__ void __launch_bounds__(DEPTHWISE_THREADS, sizeof(T) <= 2 ? 3 : 2)
    depthwise_by_rows(const __grid_constant__ depthwise_job job)
{
    constexpr int INPUT_COLUMNS = (COLUMNS - 1) * STRIDE + SIZE;
    pdl_trigger();
    output_tile<T, 1, COLUMNS> tile(job);
    struct {
        float4 weights[SIZE];
        quad<T> inputs[1][INPUT_COLUMNS];
    } next;
    const auto load_weights = [&](int r) {
#pragma unroll
        for (int s = 0; s < SIZE; s++) next.weights[s] = tile.weight(r * SIZE + s);
    };
    const auto load_inputs = [&](int r) {
#pragma unroll
        for (quad<T> &input : next.inputs[0]) input = {};
        tile.load(r * job.window.dilation[0], 0, next.inputs);
    };
    load_weights(0);

    if (!tile.begin()) return;
    load_inputs(0);
#pragma unroll 1
    for (int r = 1; r <= job.window.size[0]; r++) {
        const auto row = next;
        if (r < job.window.size[0]) load_weights(r), load_inputs(r);
        issue_loads_now();
        tile.template add_row<STRIDE>(row.inputs[0], row.weights, 0);
    }
    tile.store();
}

constexpr int LOOP_TAPS = 3; /* Of a row, in flight at once. */

template <class T>
__global__ void __launch_bounds__(DEPTHWISE_THREADS)
    depthwise_any_window(const __grid_constant__ depthwise_job job)
{
    pdl_trigger();
    const window &w = job.window;
    output_tile<T, 1, 1> tile(job);
    if (!tile.begin()) return;
#pragma unroll 1
    for (int r = 0; r < w.size[0]; r++) {
#pragma unroll 1
        for (int first = 0; first < w.size[1]; first += LOOP_TAPS) {
            float4 weights[LOOP_TAPS] = {};
            quad<T> inputs[LOOP_TAPS];
#pragma unroll
            for (int i = 0; i < LOOP_TAPS; i++) {
                if (first + i >= w.size[1]) break;
                weights[i] = tile.weight(r * w.size[1] + first + i);
                quad<T> input[1][1];
                tile.load(r * w.dilation[0], (first + i) * w.dilation[1], input);
                inputs[i] = input[0][0];
            }
            tile.template add_row<1>(inputs, weights, 0);
        }
    }
    tile.store();
}

/* A size or stride of 0 stands for any. */
constexpr struct depthwise_variant {
    int size, stride, rows, columns;

    constexpr bool is_unrolled() const { return size == 3; }
    constexpr bool fits_registers(int elem_bytes) const { return elem_bytes <= 2 || rows * columns <= 8; }
} VARIANTS[] = {{0, 0, 1, 1}, {3, 0, 1, 1}, {3, 1, 2, 2}, {3, 1, 4, 2}, {3, 1, 7, 2},
                {3, 2, 2, 2}, {5, 1, 1, 4}, {5, 2, 1, 4}, {7, 1, 1, 4}, {7, 2, 1, 2}};

template <class T, bool PLAIN, int VARIANT = COUNT_OF(VARIANTS) - 1> auto kernel_of(int variant)
{
    constexpr depthwise_variant v = VARIANTS[VARIANT];
    if constexpr (v.size == 0) {
        return &depthwise_any_window<T>;
    } else if constexpr (!v.fits_registers(sizeof(T))) {
        return kernel_of<T, PLAIN, VARIANT - 1>(variant);
    } else {
        if (variant != VARIANT) return kernel_of<T, PLAIN, VARIANT - 1>(variant);
        if constexpr (v.is_unrolled())
            return &depthwise_unrolled < T, v.size, v.stride ? v.stride : 1, v.rows, v.columns, PLAIN > ;
        else
            return &depthwise_by_rows<T, v.size, v.stride, v.columns>;
    }
}

bool supports(const problem *p, const depthwise_variant &v)
{
    const window &w = p->params.conv.window;
    if (!v.fits_registers(elem_bytes(conv_operand_type(p))) || !suits_tile_means(p, v.rows, v.columns))
        return false;
    const auto fits = [&](int axis) {
        return w.size[axis] == v.size && w.dilation[axis] == 1 &&
               (v.stride == 0 || w.stride[axis] == v.stride);
    };
    return v.size == 0 || (fits(1) && (fits(0) || !v.is_unrolled()));
}

pixel_tiles tiles_of(const problem *p, const depthwise_variant &v)
{
    return {&p->output, CHANNELS, v.rows, v.columns};
}

kernel_cost cost_of(const problem *p, const device_desc *device, const depthwise_variant &v)
{
    const auto &fit = device->calibration->depthwise;
    const conv_params &conv = p->params.conv;
    const window &w = conv.window;
    const int threads = tiles_of(p, v).threads, outputs = v.rows * v.columns,
              bytes = elem_bytes(conv_operand_type(p));
    const int input_rows = (v.rows - 1) * v.stride + w.size[0],
              input_columns = (v.columns - 1) * v.stride + w.size[1];
    const double taps = (double)w.size[0] * w.size[1], loads = (double)input_rows * input_columns;
    /* A block's patch shares most of its inputs through L1. */
    const double halo = fmin(fit.largest_halo, sqrt(fmax(1, loads / (outputs * w.stride[0] * w.stride[1]))));
    thread_work work = {
        v.is_unrolled() ? (int)min_i64(56 + (int)loads * bytes + 2 * outputs, bytes <= 2 ? 128 : 168)
        : v.size        ? 128
                        : 56,
        fit.thread + loads * (bytes <= 2 ? fit.narrow_load : fit.wide_load) +
            (v.is_unrolled() ? 0 : taps * fit.streamed_tap) +
            outputs * (CHANNELS * taps + fit.output + CHANNELS * epilogue_instructions(device, p)),
        problem_bytes(p) / threads * halo, v.is_unrolled() ? 1 : fit.row_trips * w.size[0]};
    if (v.size == 0) work.round_trips = (double)(w.size[0] * ceil_div(w.size[1], LOOP_TAPS));
    return cost_of_threads(device, problem_bytes(p), threads, work, DEPTHWISE_THREADS);
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (!is_aligned_depthwise(p)) return 0;
    int count = 0;
    for (int variant = COUNT_OF(VARIANTS) - 1; variant >= 0; variant--) {
        const depthwise_variant &v = VARIANTS[variant];
        if (!supports(p, v) || (v.size == 0 && count > 0)) continue;
        kernel_config *config = &configs[count++];
        config->choice[0] = variant;
        config->cost = cost_of(p, device, v);
        snprintf(config->label, sizeof config->label, "%dx%d%s", v.rows, v.columns,
                 v.size ? "" : " any window");
    }
    return count;
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const int variant = config->choice[0];
    depthwise_job job = {tiles_of(p, VARIANTS[variant]),
                         pixel_map(&p->inputs[CONV_INPUT]),
                         pixel_map(&p->output),
                         p->params.conv.window,
                         (int)ceil_div(p->output.dims[AXIS_C], CHANNELS),
                         (const float4 *)packed_filter(p, args),
                         input_of(p, args, CONV_INPUT),
                         epilogue_of(p, args),
                         tile_means_of(p, args),
                         quantised_epilogue(p, args),
                         padding_codes(p->inputs[CONV_INPUT].quantisation)};
    job.tiles.backwards = args->backwards;
    const conv_epilogue &e = job.epilogue;
    const bool plain = (conv_is_quantised(p) ? requantisation_is_plain(p) : e.is_plain) && !e.residual &&
                       !job.means.base && e.writable_channels % CHANNELS == 0;
    const auto kernel = with_real_type(conv_operand_type(p), [&](auto zero) {
        return plain ? kernel_of<decltype(zero), true>(variant) : kernel_of<decltype(zero), false>(variant);
    });
    return launch_kernel(kernel, shape_for(job.tiles.threads, DEPTHWISE_THREADS), args, job);
}

} // namespace

extern "C" const kernel_def cuda_depthwise = {
    .name = "conv_depthwise",
    .family = "depthwise",
    .op = OP_CONV,
    .types = REAL_CONV_KERNEL,
    .fusions = EPILOGUE_FUSIONS | FUSE_TILE_MEANS | FUSE_REQUANTISATION,
    .packing = &depthwise_packing,
    .configure = configure,
    .launch = launch,
};
