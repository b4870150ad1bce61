/* Small convolutions on the tensor cores, with a single trip to L2.
 *
 * Computes  y = act(conv(x, w) + bias + residual) in fp16 or bf16, with fp32 accumulators.
 * Needs     groups == 1, aligned pixels of whole chunks, and a sum short enough for a block's registers.
 * Tile      From 8 x 16 to 32 x 32. The warps share out the sum, and each takes a few strips of 64 bytes.
 * Why       A small layer's time is a chain of waits. Here the weights are in registers and the addresses are
 *           known before the previous kernel ends, and all inputs are then loaded at once, as mma takes them.
 * Weak at   Everything larger: small tiles read their operands from L2 many times over.
 */
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/common/fragment.cuh"
#include "kernels/cuda/conv/common/geometry.cuh"
#include "kernels/cuda/conv/common/packing.h"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/scheduling.cuh"

#include <stdio.h>
#include <string.h>

namespace
{

constexpr int STRIP_CHUNKS = 4, CHUNK_ELEMS = CHUNK_BYTES / 2, MIN_WARPS = 4, MAX_WARPS = 16;
constexpr int MAX_STRIPS = 8, MAX_SUM_CHUNKS = MAX_WARPS * MAX_STRIPS * STRIP_CHUNKS;
constexpr int PART_PADDING = 4; /* Floats after each pixel's sums, against bank conflicts. */
enum { CHOICE_TILE };

struct one_pass_args {
    conv_geometry geometry;
    conv_epilogue epilogue;
    const uint4 *input, *filter;
    int channels, strips, chunks, pixel_chunks;
    divisor tap_chunks, channel_tiles;
    const uint4 *gate; /* Or NULL. */
    int gate_chunks;
};

struct one_pass_tile {
    int pixels, channels, strips; /* The strips are one warp's. */
    int registers;
};

/* A lane's part of one strip of 16 channels, as the first operands of two products. */
struct strip_weights {
    uint4 halves[2] = {};

    __device__ void load(const one_pass_args &a, int channel_block, int strip)
    {
        if (strip >= a.strips) return;
        const uint4 *from = a.filter + (channel_block * a.strips + strip) * 64 + threadIdx.x % 32;
        halves[0] = from[0], halves[1] = from[32];
    }
    template <class T> __device__ void multiply(int half, uint4 x, float (&acc)[4]) const
    {
        const uint4 w = halves[half];
        mma_16x8<T>(acc, {w.x, w.y, w.z, w.w}, half ? x.z : x.x, half ? x.w : x.y);
    }
};

/* NULL where the chunk is zeros. */
__device__ const uint4 *input_address(const one_pass_args &a, int pixel, int chunk)
{
    const conv_geometry &g = a.geometry;
    const window_corner corner = g.corner_of(pixel);
    int r = chunk;
    const int in_tap = a.tap_chunks.take(r), s = g.filter_width.take(r);
    const int y = corner.y + r * g.window.dilation[0], x = corner.x + s * g.window.dilation[1];
    const bool exists = (pixel < g.pixels) & (chunk < a.chunks) & g.has_row(y) & g.has_column(x);
    return exists ? a.input + (((corner.n * g.height + y) * g.width + x) * a.pixel_chunks + in_tap) : nullptr;
}

/* Four channels of one pixel, which one thread finishes. */
template <class T> struct output_quad {
    void *to = nullptr; /* Stays NULL past the output's end. */
    const T *residual = nullptr;
    int channel = 0;
    uint2 residual_bits = {};
    float values[4] = {};

    __device__ void locate(const conv_epilogue &e, int pixel, int k)
    {
        to = e.fp32_output ? (void *)output_at<float>(e, pixel, k) : output_at<T>(e, pixel, k);
        channel = k;
        if (e.residual) residual = residual_at<T>(e, pixel, k);
#pragma unroll
        for (int i = 0; i < 4; i++) values[i] = e.bias[k + i];
    }
    __device__ void load_residual()
    {
        if (residual) residual_bits = *reinterpret_cast<const uint2 *>(residual);
    }
    __device__ void add(float4 x)
    {
        values[0] += x.x, values[1] += x.y, values[2] += x.z, values[3] += x.w;
    }
    __device__ void add_parts(const float *first, int pitch, int count)
    {
#pragma unroll 1
        for (; count > 0; count -= MIN_WARPS, first += MIN_WARPS * pitch)
#pragma unroll
            for (int i = 0; i < MIN_WARPS; i++) add(*reinterpret_cast<const float4 *>(first + i * pitch));
    }
    template <bool PLAIN> __device__ void finish(const conv_epilogue &e)
    {
        const float2 low = unpack_pair<T>(residual_bits.x), high = unpack_pair<T>(residual_bits.y);
        finish_runs<T, 4, PLAIN>(e, channel, values, [&] { add({low.x, low.y, high.x, high.y}); });
        if (e.fp32_output)
            store_floats(values, static_cast<float *>(to));
        else
            store_floats(values, static_cast<T *>(to));
    }
};

template <class T, int PIXELS, int CHANNELS, int STRIPS, int REGISTERS, bool PLAIN>
__global__ void __maxnreg__(REGISTERS) conv_one_pass(const __grid_constant__ one_pass_args a)
{
    if (!code_has_mma<T>()) return;
    constexpr int ROWS = PIXELS / 8, BLOCKS = CHANNELS / 16, PITCH = CHANNELS + PART_PADDING;
    constexpr unsigned ROW_QUADS = CHANNELS / 4, OWN_QUADS = (PIXELS * ROW_QUADS - 1) / (32 * MIN_WARPS) + 1;
    pdl_trigger();
    const int lane = threadIdx.x % 32;
    int tile = blockIdx.x;
    const int first_channel = a.channel_tiles.take(tile) * CHANNELS, first_pixel = tile * PIXELS;

    strip_weights weights[STRIPS][BLOCKS];
    const uint4 *addresses[STRIPS][ROWS];
    uintptr_t all_addresses = 0;
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
        const int in_sum = threadIdx.x / 32 * STRIPS + strip, chunk = in_sum * STRIP_CHUNKS + lane % 4;
#pragma unroll
        for (int j = 0; j < BLOCKS; j++) weights[strip][j].load(a, first_channel / 16 + j, in_sum);
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            addresses[strip][row] = input_address(a, first_pixel + row * 8 + lane / 4, chunk);
            all_addresses |= (uintptr_t)addresses[strip][row];
        }
    }
    output_quad<T> quads[OWN_QUADS];
#pragma unroll
    for (unsigned i = 0, index = threadIdx.x; i < OWN_QUADS; i++, index += blockDim.x) {
        const int row = index / ROW_QUADS, k = first_channel + index % ROW_QUADS * 4;
        if (row < min(PIXELS, a.geometry.pixels - first_pixel) && k < a.channels)
            quads[i].locate(a.epilogue, first_pixel + row, k);
        all_addresses |= (uintptr_t)quads[i].to | (uintptr_t)quads[i].residual;
    }
    compute_now((int64_t)all_addresses);

    pdl_wait();
    uint4 inputs[STRIPS][ROWS] = {};
#pragma unroll
    for (int i = 0; i < STRIPS * ROWS; i++)
        if (addresses[i / ROWS][i % ROWS]) inputs[i / ROWS][i % ROWS] = *addresses[i / ROWS][i % ROWS];
#pragma unroll
    for (auto &quad : quads) quad.load_residual();
    if (!PLAIN && a.gate) {
#pragma unroll
        for (int i = 0; i < STRIPS * ROWS; i++) {
            const int image = a.geometry.corner_of(first_pixel + i % ROWS * 8 + lane / 4).n;
            const int chunk = (threadIdx.x / 32 * STRIPS + i / ROWS) * STRIP_CHUNKS + lane % 4;
            const uint4 gate =
                addresses[i / ROWS][i % ROWS] ? a.gate[image * a.gate_chunks + chunk] : uint4{};
            inputs[i / ROWS][i % ROWS] = multiply_chunk<T>(inputs[i / ROWS][i % ROWS], gate);
        }
    }
    issue_loads_now();
    float acc[ROWS * BLOCKS][4] = {};
#pragma unroll
    for (int half = 0; half < 2 * STRIPS; half++)
#pragma unroll
        for (int i = 0; i < ROWS * BLOCKS; i++)
            weights[half / 2][i % BLOCKS].template multiply<T>(half % 2, inputs[half / 2][i / BLOCKS],
                                                               acc[i]);

    float *parts = reinterpret_cast<float *>(dynamic_shared_memory()); /* {warps, PIXELS, PITCH} */
    float *own = parts + (threadIdx.x / 32 * PIXELS + lane % 4 * 2) * PITCH + lane / 4;
#pragma unroll
    for (int i = 0; i < ROWS * BLOCKS; i++)
#pragma unroll
        for (int v = 0; v < 4; v++)
            own[(i / BLOCKS * 8 + v % 2) * PITCH + i % BLOCKS * 16 + v / 2 * 8] = acc[i][v];
    __syncthreads(); /* Every warp's part is there. */
#pragma unroll
    for (unsigned i = 0, index = threadIdx.x; i < OWN_QUADS; i++, index += blockDim.x) {
        if (!quads[i].to) continue;
        quads[i].add_parts(parts + index / ROW_QUADS * PITCH + index % ROW_QUADS * 4, PIXELS * PITCH,
                           blockDim.x / 32);
        quads[i].template finish<PLAIN>(a.epilogue);
    }
}

constexpr one_pass_tile TILES[] = {{8, 16, 2, 56},   {8, 16, 4, 72},  {8, 16, MAX_STRIPS, 128},
                                   {16, 32, 1, 64},  {16, 32, 2, 80}, {16, 32, 3, 104},
                                   {16, 32, 4, 128}, {32, 32, 2, 120}};

template <class T, int TILE = COUNT_OF(TILES) - 1>
auto kernel_of(int tile, bool plain) -> void (*)(one_pass_args)
{
    constexpr one_pass_tile t = TILES[TILE];
    if constexpr (TILE > 0)
        if (tile != TILE) return kernel_of<T, TILE - 1>(tile, plain);
    return plain ? conv_one_pass<T, t.pixels, t.channels, t.strips, t.registers, true>
                 : conv_one_pass<T, t.pixels, t.channels, t.strips, t.registers, false>;
}

int64_t sum_chunks(const problem *p)
{
    const int64_t *filter = p->inputs[CONV_FILTER].dims;
    return filter[1] * filter[2] * filter[3] / CHUNK_ELEMS;
}

int64_t sum_strips(const problem *p)
{
    return ceil_div(sum_chunks(p), STRIP_CHUNKS);
}

size_t packed_bytes(const problem *p)
{
    return round_up(p->inputs[CONV_FILTER].dims[0], PANEL_CHANNELS) * sum_strips(p) * STRIP_CHUNKS *
           CHUNK_BYTES;
}

/* {blocks of 16 channels, strips, halves, lanes, 4 words}. The order of a sum's terms is free, so each of the
 * four lanes that share a channel or a pixel takes one whole chunk, and two words of it for each half. */
bool pack(const problem *p, const float *const *constants, void *packed)
{
    const int64_t strips = sum_strips(p), chunks = sum_chunks(p);
    float values[MAX_SUM_CHUNKS * CHUNK_ELEMS];
    uint32_t words[MAX_SUM_CHUNKS * 4];
    for (int k = 0; k < p->inputs[CONV_FILTER].dims[0]; k++) {
        conv_filter_row(p, constants, k, values);
        elems_from_float(precision_storage(p->precision), values, chunks * CHUNK_ELEMS, words);
        for (int i = 0; i < chunks * 4; i++) {
            const int chunk = i / 4, half = i / 2 % 2, lane = k % 8 * 4 + chunk % STRIP_CHUNKS;
            const int64_t strip = k / 16 * strips + chunk / STRIP_CHUNKS;
            static_cast<uint32_t *>(packed)[((strip * 2 + half) * 32 + lane) * 4 + i % 2 * 2 + k / 8 % 2] =
                words[i];
        }
    }
    return true;
}

const weight_packing packing = {packed_bytes, pack};

int64_t warps_with_work(const problem *p, const one_pass_tile &t)
{
    return ceil_div(sum_strips(p), t.strips);
}

launch_shape shape_of(const problem *p, const one_pass_tile &t)
{
    const int64_t blocks =
        ceil_div(geometry_of(p).pixels, t.pixels) * ceil_div(p->output.dims[AXIS_C], t.channels);
    const int warps = (int)round_up(warps_with_work(p, t), MIN_WARPS);
    return {dim3((unsigned)blocks), 32 * warps,
            warps * t.pixels * (t.channels + PART_PADDING) * (int)sizeof(float)};
}

kernel_cost estimate(const problem *p, const device_desc *device, const one_pass_tile &t)
{
    const auto &fit = device->calibration->small_layer;
    const launch_shape shape = shape_of(p, t);
    const double row_bytes = (double)sum_chunks(p) * CHUNK_BYTES,
                 rows = (double)min_i64(t.pixels, geometry_of(p).pixels);
    const double output_bytes = rows * t.channels * 2 * (problem_has(p, CONV_RESIDUAL) ? 2 : 1);
    /* A block starts early only if it finds room beside the kernel before, which is taken to be as large. */
    const double registers = (double)ceil_div(shape.grid.x, device->sm_count) * shape.threads * t.registers;
    const double lateness =
        device->has_pdl ? fmin(fmax(2 * registers / device->registers_per_sm - 1, 0), 1) : 1;
    const double weight_share = fit.early_weight_share + fit.late_weight_share * lateness;
    kernel_demand demand = {shape.grid.x, shape.threads, t.registers, shape.shared_bytes, problem_bytes(p)};
    demand.unit = MATH_TENSOR_16BIT;
    demand.multiply_adds = row_bytes * t.pixels * t.channels;
    demand.l2_bytes =
        row_bytes * (fit.input_factor * rows * (problem_has(p, CONV_GATE) ? fit.gate_factor : 1) +
                     weight_share * t.channels) +
        fit.output_factor * output_bytes;
    demand.shared_traffic_bytes = 2.0 * shape.shared_bytes;
    demand.warp_instructions = shape.threads / 32 * (fit.warp + fit.load * t.strips * t.pixels / 8);
    demand.stall_clocks = fit.stall + fit.block * (double)min_i64(shape.grid.x, 2 * device->sm_count) +
                          fit.busy_sm * (double)min_i64(shape.grid.x, device->sm_count) +
                          fit.output * t.pixels * t.channels;
    demand.counts_its_ends = true;
    kernel_cost cost = cost_estimate(device, &demand);
    /* A late block also waits for its weights to come from memory. */
    cost.time_us +=
        lateness * cost_roofline_us(device, demand.unit, 0, (double)packed_bytes(p)) * fit.late_memory_share;
    return cost;
}

bool supports(const problem *p, const device_desc *device)
{
    const tensor *x = &p->inputs[CONV_INPUT], *y = &p->output, *residual = &p->inputs[CONV_RESIDUAL];
    const int64_t most_elems = INT32_MAX; /* Offsets are ints. */
    return device_has_mma(device, conv_operand_type(p)) && p->params.conv.groups == 1 &&
           tensor_has_aligned_pixels(x) && tensor_has_aligned_pixels(y) &&
           (!residual->rank || tensor_has_aligned_pixels(residual)) && x->dims[AXIS_C] % CHUNK_ELEMS == 0 &&
           y->dims[AXIS_C] % 4 == 0 && tensor_elems(&p->inputs[CONV_FILTER]) < most_elems &&
           sum_chunks(p) <= MAX_SUM_CHUNKS &&
           tensor_elems(x) / x->dims[AXIS_C] * tensor_pixel_pitch(x) < most_elems;
}

/* Spreads a configuration's blocks over the SMs, and returns whether that makes another. They cannot pile
 * up, but leave less room for other steps. */
bool spread(const device_desc *device, kernel_config *config)
{
    const int resident = config->cost.blocks_per_sm;
    cost_spread_blocks(device, &config->cost);
    config->cost.time_us += device->calibration->small_layer.spreading_us;
    strcat(config->label, ", spread");
    return config->cost.blocks_per_sm < resident;
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (!supports(p, device)) return 0;
    int count = 0;
    for (int index = 0; index < (int)COUNT_OF(TILES); index++) {
        const one_pass_tile &t = TILES[index];
        if (warps_with_work(p, t) > MAX_WARPS) continue;
        const kernel_cost cost = estimate(p, device, t);
        if (cost.blocks_per_sm == 0 || cost.waves > 2) continue;
        kernel_config config = {{index}, "", cost};
        snprintf(config.label, sizeof config.label, "%dx%d, %d strips", t.pixels, t.channels, t.strips);
        configs[count++] = config;
        if (spread(device, &config)) configs[count++] = config;
    }
    return count;
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const int index = config->choice[CHOICE_TILE];
    const conv_sizes z = conv_sizes_of(p);
    const one_pass_args a = {geometry_of(p),
                             epilogue_of(p, args),
                             static_cast<const uint4 *>(args->inputs[CONV_INPUT]),
                             static_cast<const uint4 *>(args->packed),
                             z.k,
                             (int)sum_strips(p),
                             (int)sum_chunks(p),
                             (int)(tensor_pixel_pitch(&p->inputs[CONV_INPUT]) / CHUNK_ELEMS),
                             divisor(z.c / CHUNK_ELEMS),
                             divisor(ceil_div(z.k, TILES[index].channels)),
                             problem_has(p, CONV_GATE) ? static_cast<const uint4 *>(args->inputs[CONV_GATE])
                                                       : nullptr,
                             (int)(tensor_pixel_pitch(&p->inputs[CONV_GATE]) / CHUNK_ELEMS)};
    const bool plain = a.epilogue.is_plain && !a.gate;
    const auto kernel =
        p->precision == PRECISION_FP16 ? kernel_of<half>(index, plain) : kernel_of<bfloat>(index, plain);
    launch_shape shape = shape_of(p, TILES[index]);
    shape.shared_bytes = config->cost.grid.shared_bytes;
    return launch_kernel(kernel, shape, args, a);
}

} // namespace

extern "C" const kernel_def conv_one_pass_kernel = {
    .name = "conv_mma_one_pass",
    .family = "mma",
    .op = OP_CONV,
    .types = {NARROW_FLOAT_TYPES, TYPE_SET(ELEM_F32), FLOAT_TYPES},
    .fusions = FUSE_GATED_INPUT | FUSE_FP32_OUTPUT | EPILOGUE_FUSIONS,
    .packing = &packing,
    .configure = configure,
    .launch = launch,
};
