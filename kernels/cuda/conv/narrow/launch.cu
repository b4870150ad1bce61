/* The narrow convolution's configurations, costs and arguments. */
#include "kernels/cuda/conv/narrow/conv.cuh"

#include <initializer_list>
#include <stdio.h>
#include <string.h>

namespace
{

constexpr int MOST_WEIGHT_BYTES = 80 * 1024, MOST_CHANNELS = 512, LARGEST_WINDOW = 32, LARGEST_STRIDE = 16;
constexpr int MOST_PATCH_ROWS = 255, MOST_PATCH_COLUMNS = 1023; /* Of a patch_item. */

bool has_int_offsets(const tensor *t)
{
    int64_t reach = 0; /* Over all images, since a pointwise layer makes them one. */
    for (int axis = 0; axis < 4; axis++)
        reach += t->dims[axis] > 1 ? t->dims[axis] * llabs(t->strides[axis]) : 0;
    return reach < INT32_MAX;
}

bool supports(const problem *p, const device_desc *device)
{
    const window &w = p->params.conv.window;
    const tensor *x = &p->inputs[CONV_INPUT], *residual = &p->inputs[CONV_RESIDUAL];
    const bool has_cells = x->dims[AXIS_C] <= CELL_CHANNELS;
    for (int axis = 0; axis < 2; axis++)
        if (window_reach(&w, axis) > LARGEST_WINDOW || w.stride[axis] > LARGEST_STRIDE ||
            (w.dilation[axis] > 1 && (has_cells || p->op == OP_CONV_TRANSPOSE)))
            return false;
    if (problem_has(p, CONV_GATE) && (has_cells || x->dims[AXIS_C] * elem_bytes(x->type) % CHUNK_BYTES))
        return false;
    /* A depthwise filter would be nearly all zeros. */
    return device_has_mma(device, conv_operand_type(p)) && x->dims[AXIS_C] <= MOST_CHANNELS &&
           p->output.dims[AXIS_C] <= MOST_CHANNELS &&
           (has_cells || p->params.conv.groups < x->dims[AXIS_C] || p->op == OP_CONV_TRANSPOSE) &&
           (has_cells || (x->type == conv_operand_type(p) && tensor_has_aligned_pixels(x))) &&
           (!residual->rank || (tensor_has_aligned_pixels(residual) && has_int_offsets(residual))) &&
           has_int_offsets(x) && has_int_offsets(&p->output) &&
           narrow_product_of(p).weight_bytes <= MOST_WEIGHT_BYTES;
}

int registers_of(const problem *p, const narrow_product &g, const narrow_tiling &t)
{
    return NARROW_REGISTERS(g.blocks, t.fragments, conv_operand_type(p) == ELEM_F32);
}

kernel_cost estimate(const problem *p, const device_desc *device, const narrow_product &g,
                     const narrow_tiling &t)
{
    const auto &fit = device->calibration->narrow;
    const narrow_layout l = narrow_layout_of(p, &g, &t);
    /* The busiest SM's tiles, for each of its blocks. */
    const double tiles = (double)ceil_div(l.tile_count, device->sm_count) /
                         (double)ceil_div(t.blocks, device->sm_count),
                 chunks = l.items;
    const warp_work work =
        fragments_work(g.passes * g.steps, 16 * t.fragments, 8 * g.blocks, p->precision, device);
    const double values = g.passes * t.fragments * g.blocks * 4, finished = g.passes * t.fragments;
    const double per_value =
        fit.value + epilogue_instructions(device, p) + (narrow_stores_vectors(p) ? 0 : fit.scattered_value);
    const double warp_instructions = work.instructions + g.passes * (g.steps * g.blocks + fit.pass) +
                                     values * per_value + finished * fit.fragment +
                                     chunks / NARROW_THREADS *
                                         (g.cell_pixels               ? fit.cell
                                          : problem_has(p, CONV_GATE) ? fit.gated_chunk
                                                                      : fit.chunk);
    const double waits = g.cell_pixels ? fit.cell_wait : fit.tile_wait;
    kernel_demand demand = {t.blocks, NARROW_THREADS, registers_of(p, g, t), l.shared_bytes,
                            fit.memory_factor * problem_bytes(p)};
    demand.unit = work.unit;
    demand.multiply_adds = tiles * NARROW_WARPS * work.multiply_adds;
    demand.l2_bytes = fit.weight_share * g.weight_bytes +
                      tiles * (chunks * CHUNK_BYTES + values * NARROW_THREADS * elem_bytes(p->output.type));
    demand.shared_traffic_bytes =
        fit.shared_factor * tiles *
        (NARROW_WARPS * (work.shared_bytes + g.weight_bytes) + chunks * CHUNK_BYTES);
    demand.warp_instructions = tiles * NARROW_WARPS * warp_instructions;
    demand.stall_clocks = fit.start + (double)ceil_div(l.tile_count, t.blocks) *
                                          (waits + fit.instruction_wait * warp_instructions);
    demand.counts_its_ends = true;
    kernel_cost cost = cost_estimate(device, &demand);
    cost_spread_blocks(device, &cost);
    cost.early_bytes = g.weight_bytes;
    return cost;
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (!supports(p, device)) return 0;
    const narrow_product g = narrow_product_of(p);
    int count = 0;
    for (const int fragments : {2, 4}) {
        if (fragments > elem_bytes(ELEM_F32) * 2 / elem_bytes(conv_operand_type(p))) continue;
        for (const int column_bits : {3, 4, 5, fragments == 2 ? 7 : 8}) {
            narrow_tiling t = {fragments, column_bits, 0};
            const narrow_layout l = narrow_layout_of(p, &g, &t);
            const int64_t slots =
                (int64_t)device->sm_count *
                cost_blocks_per_sm(device, NARROW_THREADS, registers_of(p, g, t), l.shared_bytes);
            if (slots == 0 || l.patch[0] > MOST_PATCH_ROWS || l.patch[1] * l.cell_step > MOST_PATCH_COLUMNS ||
                (l.tile[0] == 1) != (l.grid_size[0] == 1))
                continue;
            t.blocks = (int)min_i64(l.tile_count, slots);
            kernel_config &config = configs[count++];
            memcpy(config.choice, &t, sizeof t);
            config.cost = estimate(p, device, g, t);
            snprintf(config.label, sizeof config.label, "%dx%d pixels x%d", l.tile[0], l.tile[1], t.blocks);
        }
    }
    return count;
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    static constexpr narrow_kernel (*by_precision[])(int, int) = {
        narrow_kernel_of<PRECISION_FP32>, narrow_kernel_of<PRECISION_TF32>, narrow_kernel_of<PRECISION_FP16>,
        narrow_kernel_of<PRECISION_BF16>};
    narrow_tiling t;
    memcpy(&t, config->choice, sizeof t);
    const tensor *x = &p->inputs[CONV_INPUT], *y = &p->output;
    const narrow_product g = narrow_product_of(p);
    const narrow_layout l = narrow_layout_of(p, &g, &t);
    narrow_args a = {g,
                     l,
                     epilogue_of(p, args),
                     {divisor(l.tiles[0]), divisor(l.tiles[1])},
                     divisor(l.patch[1]),
                     divisor(g.pixel_chunks),
                     divisor(g.tap_columns),
                     divisor(g.phase_channels),
                     divisor(g.phases[1]),
                     t.column_bits,
                     (int)x->dims[AXIS_C],
                     {(int)y->dims[AXIS_H], (int)y->dims[AXIS_W]}};
    for (int axis = 0; axis < 4; axis++)
        a.input_strides[axis] = (int)x->strides[axis], a.output_strides[axis] = (int)y->strides[axis];
    if (l.input_size[1] != x->dims[AXIS_W]) {
        a.output_size[0] = 1, a.output_size[1] = l.grid_size[1];
        a.input_strides[AXIS_W] = (int)tensor_pixel_pitch(x),
        a.output_strides[AXIS_W] = (int)tensor_pixel_pitch(y);
    }
    const bool goes_down = l.tile[0] > 1;
    a.eights_apart = divisor(goes_down ? 32 / l.tile[1] * g.phases[0] : 32 * g.phases[1]);
    a.output_step = a.eights_apart.value * a.output_strides[goes_down ? AXIS_H : AXIS_W];
    a.residual_step =
        a.eights_apart.value * (goes_down ? a.output_size[1] : 1) * (int)a.epilogue.residual_pitch;
    a.input_image_stride = x->strides[AXIS_N], a.output_image_stride = y->strides[AXIS_N];
    a.input_is_float = x->type == ELEM_F32;
    a.stores_vectors = narrow_stores_vectors(p);
    a.backwards = args->backwards;
    a.input = args->inputs[CONV_INPUT];
    a.gate = problem_has(p, CONV_GATE) ? args->inputs[CONV_GATE] : nullptr;
    a.gate_pitch = tensor_pixel_pitch(&p->inputs[CONV_GATE]);
    a.weights = static_cast<const char *>(args->packed);
    return launch_kernel(by_precision[p->precision](g.blocks, t.fragments),
                         {dim3(t.blocks), NARROW_THREADS, config->cost.grid.shared_bytes}, args, a);
}

} // namespace

extern "C" const kernel_def conv_narrow_kernel = {
    .name = "conv_narrow_mma",
    .family = "mma",
    .op = OP_CONV,
    .types = FLOAT_CONV_KERNEL,
    .fusions = FUSE_RAW_INPUT | FUSE_GATED_INPUT | FUSE_FP32_OUTPUT | FUSE_STRIDED_OUTPUT | EPILOGUE_FUSIONS,
    .packing = &narrow_packing,
    .configure = configure,
    .launch = launch,
};

extern "C" const kernel_def conv_transpose_narrow_kernel = {
    .name = "conv_transpose_narrow_mma",
    .op = OP_CONV_TRANSPOSE,
    .types = FLOAT_CONV_KERNEL,
    .fusions = FUSE_FP32_OUTPUT | FUSE_STRIDED_OUTPUT | FUSE_RAMP,
    .packing = &narrow_packing,
    .configure = configure,
    .launch = launch,
};
