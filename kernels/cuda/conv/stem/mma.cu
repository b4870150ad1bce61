/* The mma.sync stem's row in the kernel table: its tiles, its cost, its packing and its launch. */
#include "kernels/cuda/conv/stem/mma_kernel.cuh"

#include <stdio.h>

namespace
{

enum { CHOICE_ROWS, CHOICE_COLUMNS, CHOICE_BLOCKS };

int steps_of(const problem *p)
{
    const int64_t *filter = p->inputs[CONV_FILTER].dims;
    return int(ceil_div(filter[2] * filter[3], STEP_TAPS));
}

int channel_tiles_of(const problem *p)
{
    return int(ceil_div(p->inputs[CONV_FILTER].dims[0], TILE_CHANNELS));
}

bool is_full_fp32(const problem *p)
{
    return p->precision == PRECISION_FP32 && !conv_is_quantised(p);
}

int threads_of(const stem_job &job)
{
    return int(ceil_div(job.conv_pixels, WARP_PIXELS)) * 32;
}

stem_job job_of(const problem *p, int rows, int columns)
{
    const conv_params &conv = p->params.conv;
    const conv_sizes z = conv_sizes_of(p);
    const int element_bytes = elem_bytes(p->output.type);
    const window no_pool = {{1, 1}, {1, 1}, {1, 1}};
    stem_job job = {conv.window,
                    conv.fusions & FUSE_MAX_POOL ? conv.pool : no_pool,
                    gpu_activation_of(conv.activation, p->precision),
                    activation_clip_part(conv.activation),
                    {z.h, z.w},
                    {z.p, z.q},
                    {int(p->output.dims[AXIS_H]), int(p->output.dims[AXIS_W])},
                    {rows, columns},
                    z.c,
                    z.k,
                    steps_of(p)};
    int conv_tile[2], patch[2];
    for (int axis = 0; axis < 2; axis++) {
        conv_tile[axis] = (job.output_tile[axis] - 1) * job.pool.stride[axis] + job.pool.size[axis];
        patch[axis] = (conv_tile[axis] - 1) * job.conv.stride[axis] + (int)window_reach(&job.conv, axis);
    }
    job.patch_pixels = patch[0] * patch[1];
    job.conv_pixels = conv_tile[0] * conv_tile[1];
    job.output_pixels = rows * columns;
    job.patch_columns = divisor(patch[1]);
    job.conv_columns = divisor(conv_tile[1]);
    job.output_columns = divisor(columns);
    job.tiles_across = divisor(ceil_div(job.output_size[1], columns));
    job.tiles_down = divisor(ceil_div(job.output_size[0], rows));
    job.tile_count = int(z.n * job.tiles_across.value * job.tiles_down.value);
    job.patch_offset = job.steps * STEP_WEIGHTS * element_bytes;
    job.result_offset =
        job.patch_offset + int(round_up(job.patch_pixels * PIXEL_CHANNELS * element_bytes, 16));
    job.taps_offset = job.result_offset + threads_of(job) * result_pitch(element_bytes) * element_bytes;
    const size_t terms_bytes = TILE_CHANNELS * (conv_is_quantised(p) ? sizeof(sum_scale) : sizeof(float));
    job.shared_bytes = job.taps_offset + int(MAX_TAPS * sizeof(int) + terms_bytes);
    for (int axis = 0; axis < 4; axis++)
        job.input_strides[axis] = unsigned(p->inputs[CONV_INPUT].strides[axis]);
    job.output_pitch = tensor_pixel_pitch(&p->output);
    job.input_is_float = p->inputs[CONV_INPUT].type == ELEM_F32;
    return job;
}

/* Every window must hold a pixel of the map. */
bool supports_pool(const problem *p)
{
    const window &w = p->params.conv.pool;
    const conv_sizes z = conv_sizes_of(p);
    for (int axis = 0; axis < 2; axis++)
        if (w.dilation[axis] != 1 || w.stride[axis] > w.size[axis] || w.pad_begin[axis] >= w.size[axis] ||
            (p->output.dims[AXIS_H + axis] - 1) * w.stride[axis] - w.pad_begin[axis] >= (axis ? z.q : z.p))
            return false;
    return w.size[0] == w.size[1] && (w.size[0] == 2 || w.size[0] == 3) &&
           activation_is_clip(p->params.conv.activation);
}

/* It writes whole vectors of the operands' type. Codes may end in a gap. */
bool supports_types(const problem *p)
{
    const elem_type input = p->inputs[CONV_INPUT].type;
    if (!conv_is_quantised(p)) return p->output.dims[AXIS_C] * elem_bytes(p->output.type) % 16 == 0;
    return (input == ELEM_F32 || input == ELEM_Q8) && p->output.type == ELEM_Q8 &&
           tensor_writable_channels(&p->output) % 16 == 0;
}

bool supports(const problem *p, const device_desc *device)
{
    const conv_params &conv = p->params.conv;
    const conv_sizes z = conv_sizes_of(p);
    for (int axis = 0; axis < 2; axis++)
        if (conv.window.stride[axis] > 16 || conv.window.dilation[axis] > 16) return false;
    /* Offsets within an image are 32 bits. */
    if (int64_t(z.h) * z.w * max_i64(tensor_pixel_pitch(&p->inputs[CONV_INPUT]), z.c) > INT32_MAX)
        return false;
    return device_has_mma(device, conv_operand_type(p)) && conv.groups == 1 && z.c <= PIXEL_CHANNELS &&
           int64_t(z.r) * z.s <= MAX_TAPS && supports_types(p) && channel_tiles_of(p) <= 64 &&
           tensor_has_aligned_pixels(&p->output) && !problem_has(p, CONV_RESIDUAL) &&
           (!(conv.fusions & FUSE_MAX_POOL) || supports_pool(p));
}

kernel_demand demand_of(const problem *p, const device_desc *device, const stem_job &job, int blocks)
{
    const auto &fit = device->calibration->mma_stem;
    const double tiles = double(ceil_div(job.tile_count, blocks)), element_bytes = elem_bytes(p->output.type);
    const double issues = fmax(element_bytes, 2); /* A step of codes has the instructions of a 16-bit one. */
    const double products = is_full_fp32(p) ? 3 : 1, warps = threads_of(job) / 32;
    const double taps = job.pool.size[0] * job.pool.size[1],
                 output_bytes = job.output_pixels * TILE_CHANNELS * element_bytes;
    kernel_demand demand = {int64_t(blocks) * channel_tiles_of(p),
                            threads_of(job),
                            REGISTERS,
                            job.shared_bytes,
                            problem_bytes(p),
                            cost_unit_for(device, conv_operand_type(p))};
    /* Quick tensor cores wait for their operands, and slow ones set the pace themselves. */
    const double fed_in_that_time =
        fit.idle_step * issues / 2 * cost_multiply_adds_per_clock(device, demand.unit);
    demand.multiply_adds =
        tiles * warps * job.steps * products *
        fmax(WARP_PIXELS * STEP_WEIGHTS / device->calibration->mma.rate_share, fed_in_that_time);
    demand.l2_bytes =
        job.patch_offset + tiles * (job.patch_pixels * job.input_channels * fit.input_bytes + output_bytes);
    demand.shared_traffic_bytes = (element_bytes <= 2 ? fit.shared_factor : fit.wide_shared_factor) * tiles *
                                  (warps * (job.steps * 768 + 4096) * element_bytes + taps * output_bytes);
    demand.warp_instructions =
        tiles * (warps * (fit.warp + TILE_CHANNELS * epilogue_instructions(device, p) +
                          job.steps * fit.product * issues * products) +
                 job.patch_pixels * fit.patch_pixel + output_bytes / 512 * (fit.store + fit.pool_tap * taps));
    demand.stall_clocks = fit.start + tiles * (fit.tile + fit.step * job.steps * issues * products);
    demand.memory_bytes /= fit.memory_share;
    return demand;
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    static const int pooled_tiles[][2] = {{7, 8}, {8, 7}, {8, 8}, {4, 14}, {4, 7},
                                          {4, 6}, {3, 8}, {4, 4}, {2, 4}};
    static const int plain_tiles[][2] = {{8, 32}, {16, 16}, {4, 32}, {8, 16}, {4, 16}, {8, 8}};
    if (!supports(p, device)) return 0;
    const bool pooled = p->params.conv.fusions & FUSE_MAX_POOL;
    int count = 0;
    for (size_t i = 0; i < (pooled ? COUNT_OF(pooled_tiles) : COUNT_OF(plain_tiles)); i++) {
        const int *tile = pooled ? pooled_tiles[i] : plain_tiles[i];
        const stem_job job = job_of(p, tile[0], tile[1]);
        const int resident = cost_blocks_per_sm(device, threads_of(job), REGISTERS, job.shared_bytes);
        if (threads_of(job) > MAX_WARPS * 32 || resident == 0) continue;
        const int blocks =
            int(min_i64(job.tile_count, max_i64(device->sm_count * resident / channel_tiles_of(p), 1)));
        const kernel_demand demand = demand_of(p, device, job, blocks);
        kernel_config &config = configs[count++];
        config = {{tile[0], tile[1], blocks}, "", cost_estimate(device, &demand)};
        snprintf(config.label, sizeof config.label, "%dx%d pixels x%d", tile[0], tile[1], blocks);
    }
    return count;
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    stem_job job = job_of(p, config->choice[CHOICE_ROWS], config->choice[CHOICE_COLUMNS]);
    job.input = args->inputs[CONV_INPUT];
    job.weights = packed_filter(p, args);
    job.bias = static_cast<const float *>(args->inputs[CONV_BIAS]);
    job.output = args->output;
    job.input_codes = code_scale(p->inputs[CONV_INPUT].quantisation);
    job.quantised = requantisation(p, args);
    const auto kernel =
        is_full_fp32(p) ? conv_stem_tiles<float, true> : with_real_type(p->output.type, [](auto zero) {
            return &conv_stem_tiles<decltype(zero), false>;
        });
    return launch_kernel(
        kernel, {dim3(config->choice[CHOICE_BLOCKS], channel_tiles_of(p)), threads_of(job), job.shared_bytes},
        args, job);
}

size_t packed_bytes(const problem *p)
{
    return filter_terms_bytes(p) +
           size_t(channel_tiles_of(p)) * steps_of(p) * STEP_WEIGHTS * elem_bytes(conv_weight_type(p));
}

/* [64 channels][step][product][lane], each the 4 input channels of one tap: what that lane multiplies. */
bool pack(const problem *p, const float *const *constants, void *packed)
{
    const int64_t *filter = p->inputs[CONV_FILTER].dims;
    const elem_type type = conv_weight_type(p);
    char *tiles = static_cast<char *>(conv_pack_terms(p, constants, packed));
    float row[MAX_TAPS * PIXEL_CHANNELS];
    for (int i = 0; i < channel_tiles_of(p) * TILE_CHANNELS; i++) {
        const int tile = i / TILE_CHANNELS, product = i / 8 % 8, column = i % 8;
        const int channel = tile * TILE_CHANNELS + channel_of(product, column);
        if (channel >= filter[0]) continue;
        conv_filter_row(p, constants, channel, row);
        for (int tap = 0; tap < filter[2] * filter[3]; tap++) {
            const size_t slot =
                ((tile * steps_of(p) + tap / STEP_TAPS) * 8 + product) * 32 + column * 4 + tap % STEP_TAPS;
            elems_from_float(type, row + tap * filter[1], filter[1],
                             tiles + slot * PIXEL_CHANNELS * elem_bytes(type));
        }
    }
    return true;
}

const weight_packing packing = {packed_bytes, pack};

} // namespace

extern "C" const kernel_def conv_stem_kernel = {
    .name = "conv_stem_mma",
    .family = "stem",
    .op = OP_CONV,
    .types = REAL_CONV_KERNEL,
    .fusions = FUSE_RAW_INPUT | FUSE_MAX_POOL | FUSE_REQUANTISATION,
    .packing = &packing,
    .configure = configure,
    .launch = launch,
};
