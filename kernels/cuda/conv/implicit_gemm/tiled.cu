/* The host's side of the tiled convolutions: their configurations, costs and launches. */
#include "kernels/cuda/conv/implicit_gemm/tiled.cuh"

#include "kernels/cuda/conv/common/split_k.h"
#include "kernels/cuda/device/launch.cuh"

#include <stdio.h>

namespace
{

enum { CHOICE_KERNEL, CHOICE_PARTS, CHOICE_CLUSTERED };

/* One kernel and one split, applied to a problem. */
struct tiling {
    tile_shape shape;
    gemm_layout layout;
    int parts;
    bool clustered;
    int bundle_tiles, part_steps;
    int64_t tiles;
    int ring_bytes, shared_bytes;

    tiling(const problem *p, const tile_shape &tile, int part_count, bool in_cluster)
        : shape(tile), layout(gemm_layout_of(p, tile.step_chunks)), parts(part_count), clustered(in_cluster)
    {
        bundle_tiles = (int)ceil_div(layout.bundle_outputs, shape.channels);
        part_steps = (int)ceil_div(layout.steps, parts);
        tiles = ceil_div(geometry_of(p).pixels, shape.pixels) * layout.bundles * bundle_tiles;
        ring_bytes = (int)min_i64(shape.stages, part_steps) * shape.stage_bytes();
        shared_bytes =
            (int)max_i64(shape.ring_offset() + ring_bytes, shape.terms_bytes() + shape.acc_bytes());
    }
    bool has_second_launch() const { return parts > 1 && !clustered; }
};

int64_t pixel_chunks(const tensor *t)
{
    return tensor_pixel_pitch(t) * elem_bytes(t->type) / CHUNK_BYTES;
}

/* Whole 2x2 windows, which tile_output writes as vectors. */
bool can_pool(const problem *p)
{
    return conv_pools_two_by_two(p) && p->params.conv.groups == 1 && epilogue_moves_vectors(p) &&
           p->output.dims[AXIS_C] * elem_bytes(p->output.type) % CHUNK_BYTES == 0 &&
           (!conv_is_quantised(p) || requantisation_is_plain(p));
}

bool is_pooled(const problem *p)
{
    return p->params.conv.fusions & FUSE_MAX_POOL;
}

bool is_pointwise(const problem *p)
{
    const int *size = p->params.conv.window.size;
    return size[0] * size[1] == 1 && conv_is_product(p) && !is_pooled(p);
}

bool has_padding(const problem *p)
{
    const window &w = p->params.conv.window;
    const conv_sizes z = conv_sizes_of(p);
    return w.pad_begin[0] || w.pad_begin[1] || (int64_t)(z.p - 1) * w.stride[0] + window_reach(&w, 0) > z.h ||
           (int64_t)(z.q - 1) * w.stride[1] + window_reach(&w, 1) > z.w;
}

bool can_tile(const problem *p)
{
    const tensor *x = &p->inputs[CONV_INPUT];
    const window &w = p->params.conv.window;
    if (!conv_has_pixels(p) || !tensor_has_aligned_pixels(x) || (is_pooled(p) && !can_pool(p))) return false;
    if (w.size[0] > MAX_FILTER_SIDE || w.size[1] > MAX_FILTER_SIDE) return false;
    /* A depthwise filter would be nearly all zeros. */
    if (p->params.conv.groups > 1 && p->inputs[CONV_FILTER].dims[1] == 1) return false;
    /* Offsets are ints that count chunks. They also reach into the padding, and past the last tap. */
    const double rows = ((double)x->dims[AXIS_N] + 1) * (double)x->dims[AXIS_H] + w.pad_begin[0] +
                        w.pad_end[0] + 4.0 * MAX_FILTER_SIDE * w.dilation[0];
    const double pixels = rows * (double)x->dims[AXIS_W] + w.pad_begin[1] + w.pad_end[1] +
                          (double)MAX_FILTER_SIDE * w.dilation[1];
    return pixels * (double)pixel_chunks(x) < INT32_MAX;
}

/* A cluster stays within one group of about 16 SMs, so large ones leave SMs idle, and odd sizes more so. */
int64_t occupied_places(const tiling &t)
{
    const int64_t blocks = t.tiles * t.parts;
    if (!t.clustered || t.parts == 2) return blocks;
    return ceil_div(blocks * (t.parts == MAX_CLUSTER_BLOCKS ? 12 : 11), 10) +
           (16 % t.parts ? 4 * (t.parts - 1) : 0);
}

/* An SM's warps are dealt out to four schedulers, and the busiest one sets the pace. */
double scheduler_imbalance(const tiling &t, const device_desc *device)
{
    const int64_t warps = ceil_div(occupied_places(t), device->sm_count) * t.shape.threads() / 32;
    return (double)round_up(warps, 4) / (double)warps;
}

double stall_clocks(const problem *p, const device_desc *device, const tiling &t, double step_instructions)
{
    const auto &fit = device->calibration->tiled;
    const auto &resources = device->calibration->resources;
    /* The stages in flight hide a load's latency only if the steps take long enough. */
    const double step_clocks = fmax(step_instructions / 4, t.shape.stage_bytes() / resources.lone_l2_rate);
    const double load =
        problem_bytes(p) > resources.cached_share * (double)device->l2_bytes ? fit.far_load : fit.load;
    const double step = fit.barrier + fmax(0, load / (t.shape.stages - 1) - step_clocks);
    const int64_t other_blocks = min_i64(ceil_div(occupied_places(t), device->sm_count) - 1, 2);
    const double adding = fit.cluster + fit.neighbour * (double)other_blocks;
    return fit.start + fit.stage * t.ring_bytes / t.shape.stage_bytes() + t.part_steps * step +
           (t.clustered ? adding : 0);
}

kernel_cost estimate(const problem *p, const device_desc *device, const tiling &t, const warp_work &work)
{
    const auto &fit = device->calibration->tiled;
    const tile_shape &shape = t.shape;
    const double warps = shape.threads() / 32, steps = t.part_steps;
    const double rows = (double)min_i64(shape.pixels, geometry_of(p).pixels), outputs = rows * shape.channels;
    const double output_bytes =
        outputs * elem_bytes(p->output.type) * (problem_has(p, CONV_RESIDUAL) ? 2 : 1) / t.parts +
        (t.parts > 1 ? outputs * sizeof(float) : 0);
    const double input_copies = shape.pixels * shape.step_chunks / 32.0;
    const double products = work.instructions * (work.unit == MATH_FP32 ? fit.fp32_share : 1);
    const double stores = shape.through_registers ? shape.stage_bytes() / (32.0 * CHUNK_BYTES) : 0;
    const double step_instructions = warps * (products + fit.step) + input_copies * fit.copy + stores;
    const double other_instructions =
        shape.pixels * shape.channels / 32 * (fit.sum + epilogue_instructions(device, p));
    /* A block's start and end leave the tensor cores idle. */
    const double idle_clocks = work.unit == MATH_FP32 ? 0 : fit.idle_share * other_instructions / 4;

    kernel_demand demand = {occupied_places(t), shape.threads(), shape.registers, t.shared_bytes,
                            problem_bytes(p)};
    demand.unit = work.unit;
    demand.multiply_adds =
        steps * warps * work.multiply_adds + idle_clocks * cost_multiply_adds_per_clock(device, work.unit);
    demand.l2_bytes = fit.operand_share * steps * (rows + shape.channels) * shape.row_bytes() +
                      fit.output_share * output_bytes;
    demand.shared_traffic_bytes =
        fit.shared_share * (steps * (shape.stage_bytes() + warps * work.shared_bytes) +
                            3.0 * shape.acc_bytes() * shape.pixels / shape.acc_rows);
    demand.warp_instructions =
        steps * step_instructions * scheduler_imbalance(t, device) + other_instructions;
    demand.stall_clocks = stall_clocks(p, device, t, step_instructions);
    demand.counts_its_ends = true;
    kernel_cost cost = cost_estimate(device, &demand);
    cost_spread_blocks(device, &cost);
    if (p->precision == PRECISION_FP32 && work.unit == MATH_TENSOR_TF32) cost.time_us *= fit.split_factor;
    if (work.unit == MATH_FP32) cost.time_us *= fit.simt_factor;
    cost.time_us += fit.cold_us + (t.clustered ? fit.part_share * t.parts * cost.limit_us[LIMIT_MEMORY] : 0);
    if (t.has_second_launch()) cost.time_us += split_k_us(p, device, t.parts);
    return cost;
}

/* Every part needs steps of its own, and more parts help only while the device has room for them. */
bool is_worth_splitting(const tiling &t, const kernel_cost &cost)
{
    return t.part_steps >= 2 && (int64_t)(t.parts - 1) * t.part_steps < t.layout.steps && cost.waves <= 2.2;
}

tiled_args arguments_of(const problem *p, const tiling &t, const launch_args *args)
{
    const conv_sizes z = conv_sizes_of(p);
    const window &w = p->params.conv.window;
    tiled_args a = {geometry_of(p), epilogue_of(p, args)};
    a.input = static_cast<const uint4 *>(args->inputs[CONV_INPUT]);
    a.filter = reinterpret_cast<const uint4 *>(packed_filter(p, args));
    a.split_k_buffer = t.has_second_launch() ? args->workspace : nullptr;
    a.backwards = args->backwards;
    a.is_pointwise = is_pointwise(p);
    a.has_gaps = z.c % t.layout.chunk_elems != 0;
    a.input_channels = z.c;
    a.output_channels = z.k;
    a.pixel_chunks = (int)pixel_chunks(&p->inputs[CONV_INPUT]);
    a.tap_row_chunks = w.dilation[0] * z.w * a.pixel_chunks;
    a.tap_column_chunks = w.dilation[1] * a.pixel_chunks;
    a.filter_step_chunks = (int64_t)t.layout.bundles * t.layout.bundle_rows * t.shape.step_chunks;
    a.layout = t.layout;
    a.tap_chunks = divisor(t.layout.tap_chunks);
    a.bundles = divisor(t.layout.bundles);
    a.bundle_tiles = divisor(t.bundle_tiles);
    a.part_steps = t.part_steps;
    a.cluster_blocks = t.clustered ? t.parts : 1;
    a.cluster_rows = (int)round_up(ceil_div(t.shape.pixels, a.cluster_blocks), is_pooled(p) ? 4 : 1);
    a.ring_bytes = t.ring_bytes;
    if (conv_is_quantised(p)) {
        a.quantised = quantised_epilogue(p, args);
        a.epilogue.is_plain = requantisation_is_plain(p);
        a.padding_codes = !has_padding(p) ? 0 : padding_codes(p->inputs[CONV_INPUT].quantisation);
    }
    return a;
}

} // namespace

int configure_tiled(const tiled_family &family, const problem *p, const device_desc *device,
                    kernel_config *configs)
{
    if (!can_tile(p)) return 0;
    const int splits[] = {1, 2, 3, 4, 6, 8, 16};
    int count = 0;
    for (int index = 0; index < family.count; index++) {
        const tile_shape &shape = family.kernels[index].shape;
        const warp_work work = family.work_of(shape, p, device);
        const int cluster_blocks = shape.acc_rows == shape.pixels ? device->cluster_blocks : 1;
        for (const int parts : splits) {
            const tiling t(p, shape, parts, parts > 1 && parts <= cluster_blocks);
            if (shape.channels > t.layout.bundle_rows || (is_pooled(p) && t.has_second_launch())) break;
            const kernel_cost cost = estimate(p, device, t, work);
            if (cost.blocks_per_sm == 0 || (parts > 1 && !is_worth_splitting(t, cost))) continue;
            kernel_config &config = configs[count++];
            config = {
                {index, parts, t.clustered}, "", cost, t.has_second_launch() ? split_k_bytes(p, parts) : 0};
            const char *format = parts == 1 ? "%dx%d" : t.clustered ? "%dx%d cluster %d" : "%dx%d split %d";
            snprintf(config.label, sizeof config.label, format, shape.pixels, shape.channels, parts);
        }
    }
    return count;
}

const char *launch_tiled(const tiled_family &family, const problem *p, const kernel_config *config,
                         const launch_args *args)
{
    const tiled_kernel &kernel = family.kernels[config->choice[CHOICE_KERNEL]];
    const tiling t(p, kernel.shape, config->choice[CHOICE_PARTS], config->choice[CHOICE_CLUSTERED]);
    const tiled_args a = arguments_of(p, t, args);
    const launch_shape shape = {dim3((unsigned)t.tiles, 1, t.parts), t.shape.threads(),
                                config->cost.grid.shared_bytes, dim3(1, 1, a.cluster_blocks)};
    const char *failure = launch_kernel(kernel.function, shape, args, a);
    return failure || !t.has_second_launch() ? failure : finish_split_k(p, t.parts, args);
}
