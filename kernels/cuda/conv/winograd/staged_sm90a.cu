/* Winograd's F(4x4, 3x3) as three kernels: a quarter of the products, for 5.5 times the memory traffic.
 *
 * Computes  y = pool(act(conv(x, w) + bias + residual)), to fp32 accuracy in every precision.
 * Input     A warp takes a 6x6 tile of a phase by 64 channels, transforms, scales and splits it.
 * Product   For each of the 36 positions, tiles x input channels x output channels. A block's tile is 64 to
 *           192 tiles by 128 channels. One thread loads. The others have 64 running sums and 64 totals each.
 * Output    A warp takes a tile's 36 products by 64 channels, and writes 4x4 pixels.
 * Weak at   Few channels, where the traffic binds, and few pixels, where four times the weights do. A NaN
 *           spreads over its tiles. */
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/winograd/parts.cuh"

#include <string.h>

namespace
{

constexpr int TRANSFORM_WARPS = 4, WEIGHT_STAGE_BYTES = PRODUCT_CHANNELS * OPERAND_ROW_BYTES;
constexpr float NEAR = NEAR_POINT, FAR = FAR_POINT, NEAR_2 = NEAR * NEAR, FAR_2 = FAR * FAR;

/* Index 0 is rows, and 1 is columns. */
struct staged_job {
    staged_tiling tiling;
    divisor tiles_along[2], dilation[2], scale_blocks, output_blocks, channel_tiles, tile_groups;
    int pad[2], input_size[2], output_size[2];
    int tiles, padded_tiles, input_channels, output_channels, stage_bytes, product_tiles;
    bool pooled, backwards;
    int64_t input_pitch, input_position_bytes, product_pitch, position_products;
    const void *input;
    const char *weights;
    const float *weight_inverses;
    char *transformed;
    float *products, *inverses;
    conv_epilogue epilogue;
};

/* What one warp of a transform works on. */
struct warp_tile {
    int index, block, channel; /* The channel is this thread's first. */
    int image, first[2];       /* Its first output pixel. */

    __device__ warp_tile(const staged_job &job, const divisor &blocks)
    {
        index = job.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
        block = blocks.take(index);
        channel = block * SCALE_CHANNELS + threadIdx.x % 32 * 2;
        image = index = index * TRANSFORM_WARPS + threadIdx.x / 32;
        for (int axis = 1; axis >= 0; axis--) {
            int along = job.tiles_along[axis].take(image);
            const int phase = job.dilation[axis].take(along);
            first[axis] = along * TILE_OUTPUTS * job.dilation[axis].value + phase;
        }
    }
};

/* Of six values that lie STRIDE apart, in place. */
template <int STRIDE> __device__ void transform_inputs(float *d)
{
    const float d0 = d[0], d1 = d[STRIDE], d2 = d[2 * STRIDE], d3 = d[3 * STRIDE], d4 = d[4 * STRIDE];
    const float near_even = d4 - FAR_2 * d2, near_odd = d3 - FAR_2 * d1;
    const float far_even = d4 - NEAR_2 * d2, far_odd = d3 - NEAR_2 * d1;
    d[0] = near_even - NEAR_2 * (d2 - FAR_2 * d0);
    d[STRIDE] = near_even + NEAR * near_odd;
    d[2 * STRIDE] = near_even - NEAR * near_odd;
    d[3 * STRIDE] = far_even + FAR * far_odd;
    d[4 * STRIDE] = far_even - FAR * far_odd;
    d[5 * STRIDE] = d[5 * STRIDE] - FAR_2 * d3 - NEAR_2 * near_odd;
}

/* Leaves four outputs in the first places of six products. */
template <int STRIDE> __device__ void transform_products(float *m)
{
    const float near_sum = m[STRIDE] + m[2 * STRIDE], near_difference = m[STRIDE] - m[2 * STRIDE];
    const float far_sum = m[3 * STRIDE] + m[4 * STRIDE], far_difference = m[3 * STRIDE] - m[4 * STRIDE];
    m[0] += near_sum + far_sum;
    m[STRIDE] = NEAR * near_difference + FAR * far_difference;
    m[2 * STRIDE] = NEAR_2 * near_sum + FAR_2 * far_sum;
    m[3 * STRIDE] = m[5 * STRIDE] + NEAR_2 * NEAR * near_difference + FAR_2 * FAR * far_difference;
}

template <class T>
__device__ void load_tile(const staged_job &job, const warp_tile &t, float (&values)[POSITIONS][2])
{
    const T *input = static_cast<const T *>(job.input) + t.channel;
#pragma unroll
    for (int i = 0; i < POSITIONS; i++) {
        const int row = t.first[0] - job.pad[0] + i / TILE_INPUTS * job.dilation[0].value;
        const int column = t.first[1] - job.pad[1] + i % TILE_INPUTS * job.dilation[1].value;
        values[i][0] = values[i][1] = 0;
        if (t.channel < job.input_channels && unsigned(row) < unsigned(job.input_size[0]) &&
            unsigned(column) < unsigned(job.input_size[1]))
            load_floats(input + ((t.image * job.input_size[0] + row) * job.input_size[1] + column) *
                                    job.input_pitch,
                        values[i]);
    }
}

template <class T>
__global__ void __launch_bounds__(TRANSFORM_WARPS * 32, 4)
    winograd_input(const __grid_constant__ staged_job job)
{
    const warp_tile t(job, job.scale_blocks);
    pdl_wait_and_trigger();
    if (t.index >= job.tiles) return;
    float values[POSITIONS][2], largest = 0;
    load_tile<T>(job, t, values);
#pragma unroll
    for (int i = 0; i < 2 * TILE_INPUTS; i++) transform_inputs<2 * TILE_INPUTS>(&values[i / 2][i % 2]);
#pragma unroll
    for (int i = 0; i < 2 * TILE_INPUTS; i++) transform_inputs<2>(&values[i / 2 * TILE_INPUTS][i % 2]);
#pragma unroll
    for (const auto &pair : values) largest = fmaxf(largest, fmaxf(fabsf(pair[0]), fabsf(pair[1])));
    const block_scale scale(__int_as_float(__reduce_max_sync(~0u, __float_as_int(largest))));

    const int lane = threadIdx.x % 32, high = (lane % 16 * 4) ^ (t.index % 8 * 16);
    if (lane == 0) job.inverses[t.block * job.padded_tiles + t.index] = scale.inverse;
    char *row =
        job.transformed + (int64_t(2 * t.block + lane / 16) * job.padded_tiles + t.index) * OPERAND_ROW_BYTES;
#pragma unroll
    for (int i = 0; i < POSITIONS; i++, row += job.input_position_bytes) {
        const part_pair parts = split_pair(values[i][0] * scale.factor, values[i][1] * scale.factor);
        *reinterpret_cast<uint32_t *>(row + high) = parts.high;
        *reinterpret_cast<uint32_t *>(row + (high ^ HALF_ROW_BYTES)) = parts.low;
    }
}

struct product_tile {
    int channel_tile, first_tile, position;

    __device__ product_tile(const staged_job &job, int index)
    {
        channel_tile = job.channel_tiles.take(index);
        first_tile = job.tile_groups.take(index) * job.tiling.groups * GROUP_ROWS;
        position = index;
    }
};

/* A stage is one block of channels: the weights, and then the tiles. */
__device__ void load_stages(const staged_job &job, ring stages)
{
    const int blocks = 2 * job.scale_blocks.value;
#pragma unroll 1
    for (int index = blockIdx.x; index < job.product_tiles; index += gridDim.x) {
        const product_tile t(job, index);
        const char *weights = job.weights + int64_t(t.position * job.channel_tiles.value + t.channel_tile) *
                                                blocks * WEIGHT_STAGE_BYTES;
        const char *tiles = job.transformed + t.position * job.input_position_bytes +
                            int64_t(t.first_tile) * OPERAND_ROW_BYTES;
#pragma unroll 1
        for (int block = 0; block < blocks; block++) {
            stages.wait_until_empty();
            mbarrier_expect(stages.full, job.stage_bytes);
            tma_load_bulk(stages.buffer, weights, WEIGHT_STAGE_BYTES, stages.full);
            tma_load_bulk(stages.buffer + WEIGHT_STAGE_BYTES, tiles, job.stage_bytes - WEIGHT_STAGE_BYTES,
                          stages.full);
            weights += WEIGHT_STAGE_BYTES;
            tiles += int64_t(job.padded_tiles) * OPERAND_ROW_BYTES;
            stages.advance();
        }
    }
}

/* Returns the barrier that releases the stage. */
__device__ uint32_t multiply_stage(ring &stages, int group, bool accumulate,
                                   float (&acc)[PRODUCT_CHANNELS / 2])
{
    const operand weights = dense_operand(stages.buffer);
    const operand tiles = weights.moved(WEIGHT_STAGE_BYTES + group * GROUP_ROWS * OPERAND_ROW_BYTES);
    const uint32_t empty = stages.empty();
    stages.wait_until_full();
    wgmma_fence();
    multiply_corrections<PRODUCT_CHANNELS>(acc, tiles, weights, accumulate);
    multiply_halves<PRODUCT_CHANNELS>(acc, tiles, weights, true);
    wgmma_commit();
    stages.advance();
    return empty;
}

/* Tiles past the last are whatever the workspace held, and stay in rows of their own. */
__device__ void multiply_tiles(const staged_job &job, ring stages, int warp)
{
    constexpr int ACCS = PRODUCT_CHANNELS / 2;
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    for (int index = blockIdx.x; index < job.product_tiles; index += gridDim.x) {
        const product_tile t(job, index);
        const int tile = t.first_tile + warp * 16 + lane / 4;
        float totals[ACCS] = {}, running[ACCS];
#pragma unroll 1
        for (int block = 0; block < job.scale_blocks.value; block++) {
            const float *inverses = job.inverses + block * job.padded_tiles + tile;
            const float inverse[2] = {inverses[0], inverses[8]};
            const uint32_t first = multiply_stage(stages, warp / 4, false, running);
            const uint32_t second = multiply_stage(stages, warp / 4, true, running);
            wgmma_wait_for_all_but_last();
            arrive_as_warp(first);
            wgmma_wait(running);
            arrive_as_warp(second);
#pragma unroll
            for (int i = 0; i < ACCS; i++) totals[i] += running[i] * inverse[i / 2 % 2];
        }
        float *to = job.products + t.position * job.position_products + tile * job.product_pitch +
                    t.channel_tile * PRODUCT_CHANNELS + lane % 4 * 4;
#pragma unroll
        for (int half = 0; half < 2; half++, to += 8 * job.product_pitch) {
            if (tile + 8 * half >= job.tiles) break;
#pragma unroll
            for (int i = 2 * half; i < ACCS; i += 8)
                store_floats({totals[i], totals[i + 1], totals[i + 4], totals[i + 5]}, to + i / 8 * 16);
        }
    }
}

__global__ void __launch_bounds__((MAX_PRODUCT_GROUPS + 1) * 128, 1)
    winograd_product(const __grid_constant__ staged_job job)
{
    extern __shared__ __align__(1024) char shared[];
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), readers = 4 * job.tiling.groups;
    const uint32_t base = uint32_t(__cvta_generic_to_shared(shared));
    const ring stages = {base, base + job.tiling.stages * job.stage_bytes, uint32_t(job.stage_bytes),
                         job.tiling.stages};
    init_ring_barriers(stages.first_barrier, stages.stages, 1, readers);
    pdl_wait_and_trigger();
    if (warp >= readers) {
        give_up_registers_to<32>();
        if (threadIdx.x == 32 * readers) load_stages(job, stages);
    } else {
        take_registers_to<160>();
        multiply_tiles(job, stages, warp);
    }
}

/* SIDE x SIDE pixels from the corner of values, which already hold their bias. */
template <class T, int SIDE, bool PLAIN>
__device__ void write_pixels(const staged_job &job, const warp_tile &t, float (&values)[POSITIONS][2])
{
    constexpr int SHRINK = TILE_OUTPUTS / SIDE;
    const conv_epilogue &e = job.epilogue;
    const auto pixel_at = [&](int i) {
        const int row = t.first[0] / SHRINK + i / SIDE * job.dilation[0].value;
        const int column = t.first[1] / SHRINK + i % SIDE * job.dilation[1].value;
        const bool inside = row < job.output_size[0] && column < job.output_size[1];
        return inside ? (t.image * job.output_size[0] + row) * job.output_size[1] + column : -1;
    };
    float results[2 * SIDE * SIDE];
#pragma unroll
    for (int i = 0; i < 2 * SIDE * SIDE; i++)
        results[i] = values[i / 2 / SIDE * TILE_INPUTS + i / 2 % SIDE][i % 2];
    if (SHRINK == 1 && e.residual) {
        /* With no branch between the loads, they are in flight together. */
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++) {
            float residual[2];
            load_floats(residual_at<T>(e, max(pixel_at(i), 0), t.channel), residual);
            for (int c = 0; c < 2; c++) results[2 * i + c] += residual[c];
        }
    }
    activate_all<float, PLAIN>(e.act, results);
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; i++)
        if (pixel_at(i) >= 0)
            store_floats({results[2 * i], results[2 * i + 1]}, output_at<T>(e, pixel_at(i), t.channel));
}

template <class T, bool PLAIN>
__global__ void __launch_bounds__(TRANSFORM_WARPS * 32, 4)
    winograd_output(const __grid_constant__ staged_job job)
{
    const warp_tile t(job, job.output_blocks);
    pdl_wait_and_trigger();
    if (t.index >= job.tiles || t.channel >= job.output_channels) return;
    float values[POSITIONS][2], inverse[2];
    const float *from = job.products + t.index * job.product_pitch + t.channel;
#pragma unroll
    for (int i = 0; i < POSITIONS; i++, from += job.position_products) load_floats(from, values[i]);
    load_floats(job.weight_inverses + t.channel, inverse);
    const float bias[2] = {job.epilogue.bias[t.channel], job.epilogue.bias[t.channel + 1]};
#pragma unroll
    for (int i = 0; i < 2 * TILE_INPUTS; i++) transform_products<2 * TILE_INPUTS>(&values[i / 2][i % 2]);
#pragma unroll
    for (int i = 0; i < 2 * TILE_OUTPUTS; i++) transform_products<2>(&values[i / 2 * TILE_INPUTS][i % 2]);
#pragma unroll
    for (int i = 0; i < 2 * POSITIONS; i++)
        values[i / 2][i % 2] = values[i / 2][i % 2] * inverse[i % 2] + bias[i % 2];
    if (!job.pooled) return write_pixels<T, TILE_OUTPUTS, PLAIN>(job, t, values);
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int to = i / 4 * TILE_INPUTS + i / 2 % 2, c = i % 2;
        const auto *top = values + 2 * to, *bottom = top + TILE_INPUTS;
        values[to][c] = max_or_nan(max_or_nan(top[0][c], top[1][c]), max_or_nan(bottom[0][c], bottom[1][c]));
    }
    write_pixels<T, TILE_OUTPUTS / 2, PLAIN>(job, t, values);
}

staged_job job_of(const problem *p, const kernel_config *config, const launch_args *args)
{
    const window &w = p->params.conv.window;
    const tensor &x = p->inputs[CONV_INPUT];
    staged_job job = {};
    memcpy(&job.tiling, config->choice, sizeof job.tiling);
    const staged_layout l = staged_layout_of(p, job.tiling.groups);
    for (int axis = 0; axis < 2; axis++) {
        job.tiles_along[axis] = divisor(l.tiles_along[axis]);
        job.dilation[axis] = divisor(w.dilation[axis]);
        job.pad[axis] = w.pad_begin[axis];
        job.input_size[axis] = int(x.dims[AXIS_H + axis]);
        job.output_size[axis] = int(p->output.dims[AXIS_H + axis]);
    }
    job.input_channels = int(x.dims[AXIS_C]);
    job.output_channels = int(p->output.dims[AXIS_C]);
    job.scale_blocks = divisor(l.scale_blocks);
    job.output_blocks = divisor(ceil_div(job.output_channels, SCALE_CHANNELS));
    job.channel_tiles = divisor(l.channel_tiles);
    job.tile_groups = divisor(l.padded_tiles / job.tiling.groups / GROUP_ROWS);
    job.tiles = int(l.tiles);
    job.padded_tiles = int(l.padded_tiles);
    job.stage_bytes = l.stage_bytes;
    job.product_tiles = int(l.product_tiles);
    job.pooled = p->params.conv.fusions & FUSE_MAX_POOL;
    job.backwards = args->backwards;
    job.input_pitch = tensor_pixel_pitch(&x);
    job.input_position_bytes = l.products_offset / POSITIONS;
    job.product_pitch = int64_t(l.channel_tiles) * PRODUCT_CHANNELS;
    job.position_products = l.tiles * job.product_pitch;
    job.input = args->inputs[CONV_INPUT];
    job.weight_inverses = static_cast<const float *>(args->packed);
    job.weights = static_cast<const char *>(args->packed) + winograd_weights_offset(p);
    job.transformed = static_cast<char *>(args->workspace);
    job.products = reinterpret_cast<float *>(job.transformed + l.products_offset);
    job.inverses = reinterpret_cast<float *>(job.transformed + l.scales_offset);
    job.epilogue = epilogue_of(p, args);
    return job;
}

} // namespace

const char *staged_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const staged_job job = job_of(p, config, args);
    const auto transform = [&](const divisor &blocks) {
        return launch_shape{dim3(unsigned(ceil_div(job.tiles, TRANSFORM_WARPS) * blocks.value)),
                            TRANSFORM_WARPS * 32};
    };
    const launch_shape product = {dim3(job.tiling.blocks), (job.tiling.groups + 1) * 128,
                                  job.tiling.stages * (job.stage_bytes + 16)};
    launch_args chained = *args;
    chained.pdl = true;
    return with_elem_type(p->output.type, [&](auto zero) {
        using T = decltype(zero);
        const char *failure = launch_kernel(winograd_input<T>, transform(job.scale_blocks), args, job);
        if (!failure) failure = launch_kernel(winograd_product, product, &chained, job);
        return failure ? failure
                       : launch_kernel(job.epilogue.is_plain ? winograd_output<T, true>
                                                             : winograd_output<T, false>,
                                       transform(job.output_blocks), &chained, job);
    });
}
