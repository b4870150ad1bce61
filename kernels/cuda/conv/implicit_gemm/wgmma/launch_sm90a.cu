/* The arguments and tensor maps of a wgmma convolution. */
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/block.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/tensor_map.h"

#include <string.h>

namespace
{

conv_kernel kernel_for(const problem *p, int pixels, bool plain)
{
    static constexpr conv_kernel (*by_precision[])(int, bool) = {wgmma_fp32_kernel, wgmma_tf32_kernel,
                                                                 wgmma_fp16_kernel, wgmma_bf16_kernel};
    return (conv_is_quantised(p) ? wgmma_int8_kernel : by_precision[p->precision])(pixels, plain);
}

void find_runs(const wgmma_layout &l, int loads_per_block, load_run (&runs)[4])
{
    const load_run all[] = {{l.main_loads - loads_per_block, STEP_SLICES},
                            {l.main_loads, l.last_main_slices},
                            {l.loads - 1, STEP_SLICES},
                            {l.loads, l.last_shortcut_slices}};
    int count = 0;
    for (const load_run &run : all) {
        if (run.end <= (count ? runs[count - 1].end : 0)) continue;
        if (count == 0 || run.slices != runs[count - 1].slices) count++;
        runs[count - 1] = run;
    }
}

void add_quantised_args(const problem *p, conv_args &a)
{
    const conv_sizes z = conv_sizes_of(p);
    a.has_table = requantisation_is_table(p);
    if (conv_pads_with_codes(p)) a.padding = padding_codes(p->inputs[CONV_INPUT].quantisation);
    a.input_size[0] = z.h, a.input_size[1] = z.w;
    a.last_corner[0] = (z.p - 1) * a.window.stride[0], a.last_corner[1] = (z.q - 1) * a.window.stride[1];
    a.patch_width = divisor(max_i64(a.layout.patch_width, 1));
}

conv_args make_args(const problem *p, const kernel_config *config, const launch_args *args)
{
    const conv_params &conv = p->params.conv;
    const conv_sizes z = conv_sizes_of(p);
    conv_args a = {};
    memcpy(&a.tiling, config->choice, sizeof a.tiling);
    a.layout = wgmma_layout_of(p, &a.tiling);
    const int loads_per_block = a.tiling.patch ? 1 : z.r * z.s;
    a.channel_tiles = divisor(a.layout.channel_tiles);
    a.split = divisor(a.tiling.split);
    a.across = divisor(a.tiling.patch ? a.layout.tiles_across : z.q);
    a.down = divisor(a.tiling.patch ? a.layout.tiles_down : z.p);
    a.taps_per_block = divisor(loads_per_block);
    a.filter_width = divisor(z.s);
    a.window = conv.window;
    a.tile_count = a.layout.channel_tiles * a.layout.pixel_tiles;
    a.changes_channels = a.tiling.blocks % a.layout.channel_tiles != 0;
    find_runs(a.layout, loads_per_block, a.runs);
    a.input_is_run = !a.tiling.patch && z.r * z.s == 1 && conv_is_product(p);
    a.pooled = conv.fusions & FUSE_MAX_POOL;
    a.backwards = args->backwards;
    a.weights = packed_filter(p, args);
    a.finish = epilogue_args(p, args);
    if (conv_is_quantised(p)) add_quantised_args(p, a);
    if (const problem *shortcut = wgmma_shortcut(p)) {
        memcpy(a.shortcut_stride, shortcut->params.conv.window.stride, sizeof a.shortcut_stride);
        a.shortcut_weights = static_cast<const char *>(args->before->packed);
        a.shortcut_bias = static_cast<const float *>(args->before->inputs[CONV_BIAS]);
        a.finish.has_residual = false;
    }
    return a;
}

const char *map_result(const conv_args &a, mapped_tensor of, CUtensorMap *out)
{
    const int columns = PATCH_COLUMNS >> a.pooled, rows = a.layout.output_rows;
    of.row_bytes = of.tensor->type == ELEM_Q8 ? CODE_ROW_BYTES : ROW_BYTES;
    return a.tiling.patch ? map_rectangles(of, columns, rows / columns, out) : map_runs(of, rows, out);
}

const char *make_maps(const problem *p, const tensor *output, const conv_args &a, const launch_args *args,
                      conv_maps *maps)
{
    const auto operand = [&](int i) {
        return mapped_tensor{&p->inputs[i], args->inputs[i],
                             p->precision == PRECISION_TF32 && i != CONV_RESIDUAL};
    };
    const char *failure =
        a.tiling.patch
            ? map_rectangles(operand(CONV_INPUT), a.layout.patch_width, a.layout.patch_height, &maps->input)
        : a.input_is_run ? map_runs(operand(CONV_INPUT), a.tiling.pixels, &maps->input)
                         : map_windows(operand(CONV_INPUT), &a.window, a.tiling.pixels, &maps->input);
    if (!failure) failure = map_result(a, {output, args->output, false}, &maps->output);
    if (!failure && a.finish.has_residual) failure = map_result(a, operand(CONV_RESIDUAL), &maps->residual);
    if (const problem *shortcut = wgmma_shortcut(p); shortcut && !failure)
        failure = map_windows(
            {&shortcut->inputs[CONV_INPUT], args->before->inputs[CONV_INPUT], p->precision == PRECISION_TF32},
            &shortcut->params.conv.window, a.tiling.pixels, &maps->shortcut_input);
    return failure;
}

} // namespace

const char *wgmma_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    return wgmma_launch_scattered(p, config, args, nullptr);
}

const char *wgmma_launch_scattered(const problem *p, const kernel_config *config, const launch_args *args,
                                   const wgmma_scatter *scatter)
{
    conv_args a = make_args(p, config, args);
    if (scatter) {
        a.phase_channels = divisor(scatter->channels), a.phase_columns = divisor(scatter->columns);
        a.phase_pitch = scatter->pitch;
    }
    conv_maps maps = {};
    if (const char *failure = make_maps(p, scatter ? &scatter->output : &p->output, a, args, &maps))
        return failure;
    const launch_shape shape = {dim3(a.tiling.blocks, 1, a.tiling.split), wgmma_threads(&a.tiling),
                                a.layout.shared_bytes, dim3(1, 1, a.tiling.split)};
    const bool plain =
        conv_is_quantised(p) ? requantisation_is_plain(p) && !a.padding : epilogue_is_plain(p) && !scatter;
    return launch_kernel(kernel_for(p, a.tiling.pixels, plain), shape, args, maps, a);
}
