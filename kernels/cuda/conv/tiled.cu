/* The host's side of the tiled convolutions: their configurations, costs and launches. */
#include "kernels/cuda/conv/tiled.cuh"

#include "kernels/cuda/conv/partial_sums.h"
#include "kernels/cuda/launch.cuh"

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
        shared_bytes = shape.bias_bytes() + (int)max_i64(ring_bytes, shape.sums_bytes());
    }
    bool has_second_launch() const { return parts > 1 && !clustered; }
};

int64_t pixel_chunks(const tensor *t)
{
    return tensor_pixel_pitch(t) * elem_bytes(t->type) / CHUNK_BYTES;
}

bool can_tile(const problem *p)
{
    const tensor *x = &p->inputs[CONV_INPUT];
    const window &w = p->params.conv.window;
    if (!conv_has_pixels(p) || !tensor_has_aligned_pixels(x)) return false;
    if (w.size[0] > MAX_FILTER_SIDE || w.size[1] > MAX_FILTER_SIDE) return false;
    /* A depthwise filter would be nearly all zeros. */
    if (p->params.conv.groups > 1 && p->inputs[CONV_FILTER].dims[1] == 1) return false;
    /* Offsets are ints that count chunks. They also reach into the padding, and past the last tap.
     */
    const double rows = ((double)x->dims[AXIS_N] + 1) * (double)x->dims[AXIS_H] + w.pad_begin[0] +
                        w.pad_end[0] + 4.0 * MAX_FILTER_SIDE * w.dilation[0];
    const double pixels = rows * (double)x->dims[AXIS_W] + w.pad_begin[1] + w.pad_end[1] +
                          (double)MAX_FILTER_SIDE * w.dilation[1];
    return pixels * (double)pixel_chunks(x) < INT32_MAX;
}

/* Clocks that a block waits, estimated for an H100. */
constexpr double START_CLOCKS = 1100, FINISH_CLOCKS = 600, CLUSTER_CLOCKS = 900, BARRIER_CLOCKS = 40;
constexpr double LOAD_CLOCKS = 700;

kernel_cost estimate(const problem *p, const device_desc *device, const tiling &t, const warp_work &work)
{
    const tile_shape &shape = t.shape;
    const double warps = shape.threads() / 32, steps = t.part_steps;
    const double outputs = (double)shape.pixels * shape.channels;
    const double output_bytes =
        outputs * elem_bytes(p->output.type) * (problem_has(p, CONV_RESIDUAL) ? 2 : 1);
    const double input_copies = shape.pixels * shape.step_chunks / 32.0;
    const double filter_copies = shape.channels * shape.step_chunks / 32.0;
    const double finish_instructions = outputs / 32 * (epilogue_moves_vectors(p) ? 9 : 40) / t.parts;

    kernel_demand demand = {t.tiles * t.parts, shape.threads(), shape.registers, t.shared_bytes,
                            problem_bytes(p)};
    /* A cluster stays within one group of SMs, so a large one leaves some of them idle. */
    if (t.clustered && t.parts > 2) demand.blocks += demand.blocks / 10;
    demand.unit = work.unit;
    demand.multiply_adds = steps * warps * work.multiply_adds;
    demand.l2_bytes = steps * shape.stage_bytes() + (t.parts > 1 ? outputs * 4 : 0) + output_bytes / t.parts;
    demand.shared_traffic_bytes =
        steps * (shape.stage_bytes() + warps * work.shared_bytes) + 3.0 * shape.sums_bytes();
    demand.warp_instructions = steps * (warps * (work.instructions + 30) + 9 * input_copies + filter_copies) +
                               warps * 200 + input_copies * 50 + finish_instructions;
    /* The stages in flight hide a load's latency only if the steps take long enough. */
    const double step_clocks = fmax(work.instructions * fmax(1, warps / 4), shape.stage_bytes() / 56.0);
    const double step_stall = BARRIER_CLOCKS + fmax(0, LOAD_CLOCKS / (shape.stages - 1) - step_clocks);
    demand.stall_clocks = START_CLOCKS + steps * step_stall + FINISH_CLOCKS + finish_instructions / warps +
                          (t.clustered ? CLUSTER_CLOCKS : 0);
    kernel_cost cost = cost_estimate(device, &demand);
    if (t.has_second_launch()) cost.time_us += partial_sums_us(p, device, t.parts);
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
    a.filter = static_cast<const uint4 *>(args->packed);
    a.partial_sums = t.has_second_launch() ? static_cast<float *>(args->workspace) : nullptr;
    a.prefetch = static_cast<const char *>(args->prefetch);
    a.prefetch_bytes = (int)min_i64((int64_t)args->prefetch_bytes, args->device->l2_bytes / 8);
    a.backwards = args->backwards;
    a.is_pointwise = z.r * z.s == 1 && conv_is_product(p);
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
    a.cluster_rows = (int)ceil_div(t.shape.pixels, a.cluster_blocks);
    a.ring_bytes = t.ring_bytes;
    return a;
}

} // namespace

int configure_tiled(const tiled_family &family, const problem *p, const device_desc *device,
                    kernel_config *configs)
{
    if (!can_tile(p)) return 0;
    const int splits[] = {1, 2, 3, 4, 6, 8, 16};
    const bool has_clusters = code_architecture(device) >= 90;
    int count = 0;
    for (int index = 0; index < family.count; index++) {
        const tile_shape &shape = family.kernels[index].shape;
        const warp_work work = family.work_of(shape, p->precision, device);
        for (const int parts : splits) {
            const tiling t(p, shape, parts, has_clusters && parts > 1 && parts <= MAX_CLUSTER_BLOCKS);
            if (shape.channels > t.layout.bundle_rows) break;
            const kernel_cost cost = estimate(p, device, t, work);
            if (cost.blocks_per_sm == 0 || (parts > 1 && !is_worth_splitting(t, cost))) continue;
            kernel_config &config = configs[count++];
            config = {{index, parts, t.clustered},
                      "",
                      cost,
                      t.has_second_launch() ? partial_sums_bytes(p, parts) : 0};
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
    const launch_shape shape = {dim3((unsigned)t.tiles, 1, t.parts), t.shape.threads(), t.shared_bytes,
                                dim3(1, 1, a.cluster_blocks)};
    const char *failure = launch_kernel(kernel.function, shape, args, a);
    return failure || !t.has_second_launch() ? failure : finish_partial_sums(p, t.parts, args);
}
