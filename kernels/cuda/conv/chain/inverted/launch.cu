/* The arguments of an inverted residual. */
#include "kernels/cuda/conv/chain/inverted/block.cuh"
#include "kernels/cuda/device/launch.cuh"

#include <string.h>

namespace
{

inner_link inner_link_of(const problem *link, const launch_args *args)
{
    const activation act = link->params.conv.activation;
    return {packed_filter(link, args), static_cast<const float *>(args->inputs[CONV_BIAS]),
            gpu_activation_of(act, link->precision), activation_clip_part(act),
            conv_is_quantised(link) ? requantisation(link, args) : requantisation{}};
}

void add_geometry(const problem *depthwise, inverted_args &a)
{
    const inverted_layout &l = a.layout;
    const conv_sizes z = conv_sizes_of(depthwise);
    const window &w = a.window = depthwise->params.conv.window;
    a.tiles[0] = divisor(l.tiles[0]), a.tiles[1] = divisor(l.tiles[1]),
    a.tile_columns = divisor(a.tiling.tile[1]);
    a.row_cells = divisor(l.row_cells), a.phase_cells = divisor(l.phase_cells);
    a.input_size[0] = z.h, a.input_size[1] = z.w, a.output_size[0] = z.p, a.output_size[1] = z.q;
    a.wide_channels = z.k;
    a.wide_cell_bytes = ((l.expand_steps ? l.slab_pieces : l.input_pieces) + 1) * PIECE_BYTES;
    a.row_bytes = l.row_cells * a.wide_cell_bytes;
    a.is_three_by_three = z.r == 3 && z.s == 3 && w.dilation[0] == 1;
    for (int tap = 0; tap < l.taps; tap++) {
        const int down = tap / z.s * w.dilation[0], right = tap % z.s * w.dilation[1];
        a.tap_bytes[tap] = down * a.row_bytes +
                           (right % w.stride[1] * l.phase_cells + right / w.stride[1]) * a.wide_cell_bytes;
    }
}

} // namespace

const char *inverted_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const problem *depthwise = inverted_depthwise(p), *expansion = inverted_expansion(p);
    const tensor &x = (expansion ? expansion : depthwise)->inputs[CONV_INPUT];
    inverted_args a = {};
    memcpy(&a.tiling, config->choice, sizeof a.tiling);
    a.layout = inverted_layout_of(p, &a.tiling);
    add_geometry(depthwise, a);
    a.backwards = args->backwards;
    a.input = static_cast<const char *>(args_back(args, expansion ? 2 : 1)->inputs[CONV_INPUT]);
    a.input_bytes = int(x.dims[AXIS_C]) * elem_bytes(x.type);
    a.input_pitch_bytes = tensor_pixel_pitch(&x) * elem_bytes(x.type);
    if (expansion) {
        a.expansion = inner_link_of(expansion, args_back(args, 2));
        a.expand_group_bytes = inverted_group_fragments(expansion) * FRAGMENT_WEIGHT_BYTES;
    }
    a.depthwise = inner_link_of(depthwise, args->before);
    a.project_weights = packed_filter(p, args);
    a.project_group_bytes = inverted_group_fragments(p) * FRAGMENT_WEIGHT_BYTES;
    a.epilogue = epilogue_of(p, args);
    if (conv_is_quantised(p)) {
        a.quantised = quantised_epilogue(p, args);
        a.padding = padding_codes(depthwise->inputs[CONV_INPUT].quantisation);
    }
    const inverted_kernel kernel =
        conv_is_quantised(p) ? inverted_int8_kernel(a.tiling.instance)
                             : (p->output.type == ELEM_F16 ? inverted_fp16_kernel : inverted_bf16_kernel)(
                                   a.tiling.instance, all_epilogues_are_plain(p));
    const int64_t tiles = p->output.dims[AXIS_N] * a.layout.tiles[0] * a.layout.tiles[1];
    const launch_shape shape = {dim3(tiles), a.tiling.warps * 32,
                                spreading_shared_bytes(args->device, tiles, a.layout.shared_bytes)};
    return launch_kernel(kernel, shape, args, a);
}
