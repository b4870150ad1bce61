/* The arguments of an inverted residual. */
#include "kernels/cuda/conv/chain/inverted/block.cuh"
#include "kernels/cuda/device/launch.cuh"

#include <string.h>

namespace
{

void set_clip(elem_type type, float low, float high, inner_link &link)
{
    const float bounds[] = {low, low, high, high};
    elems_from_float(type, bounds, 2, &link.low);
    elems_from_float(type, bounds + 2, 2, &link.high);
}

inner_link inner_link_of(const problem *p, const launch_args *args)
{
    const activation act = p->params.conv.activation, clip = activation_clip_part(act);
    inner_link link = {.weights = packed_filter(p, args),
                       .bias = static_cast<const float *>(args->inputs[CONV_BIAS]),
                       .act = gpu_activation_of(act, p->precision)};
    if (conv_is_quantised(p))
        link.quantised = requantisation(p, args);
    else
        set_clip(p->output.type, clip.alpha, clip.beta, link);
    return link;
}

inner_link expansion_of(const problem *p, const launch_args *args)
{
    const problem *expansion = inverted_expansion(p);
    inner_link link = expansion ? inner_link_of(expansion, args_back(args, 2)) : inner_link{};
    if (!expansion) {
        set_clip(conv_is_quantised(p) ? ELEM_F16 : p->output.type, -INFINITY, INFINITY, link);
    } else if (conv_is_quantised(p)) { /* It stops at the distance from the zero point, and clips in pairs. */
        set_clip(ELEM_F16, link.quantised.output.low, link.quantised.output.high, link);
        link.quantised.clips = false, link.quantised.output.zero = 0;
    }
    return link;
}

void add_geometry(const problem *depthwise, inverted_args &a)
{
    const inverted_layout &l = a.layout;
    const conv_sizes z = conv_sizes_of(depthwise);
    a.bands = divisor(l.bands), a.groups = divisor(l.groups), a.chunk_rows = divisor(a.tiling.chunk_rows);
    a.pixel_steps = divisor(l.pixel_bytes / STEP_BYTES);
    a.input_period = divisor(l.period * l.stride), a.output_period = divisor(l.period);
    a.images = z.n, a.wide_channels = z.k;
    a.input_size[0] = z.h, a.input_size[1] = z.w, a.output_size[0] = z.p, a.output_size[1] = z.q;
    memcpy(a.pad_begin, depthwise->params.conv.window.pad_begin, sizeof a.pad_begin);
}

} // namespace

const char *inverted_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const problem *depthwise = inverted_depthwise(p), *expansion = inverted_expansion(p);
    const tensor &x = (expansion ? expansion : depthwise)->inputs[CONV_INPUT];
    inverted_args a = {};
    memcpy(&a.tiling, config->choice, sizeof a.tiling);
    const inverted_layout &l = a.layout = inverted_layout_of(p, &a.tiling);
    add_geometry(depthwise, a);
    a.backwards = args->backwards;
    a.input = static_cast<const char *>(args_back(args, expansion ? 2 : 1)->inputs[CONV_INPUT]);
    a.input_bytes = int(x.dims[AXIS_C]) * elem_bytes(x.type);
    a.input_pitch_bytes = int(tensor_pixel_pitch(&x)) * elem_bytes(x.type);
    a.input_row_bytes = a.input_size[1] * a.input_pitch_bytes;
    a.expand_steps = expansion ? l.pixel_bytes / STEP_BYTES : 1;
    a.expansion = expansion_of(p, args);
    a.depthwise = inner_link_of(depthwise, args->before);
    a.project_weights = packed_filter(p, args);
    a.epilogue = epilogue_of(p, args);
    a.output_pitch_bytes = unsigned(a.epilogue.output_pitch * elem_bytes(p->output.type));
    a.residual_pitch_bytes = unsigned(a.epilogue.residual_pitch * elem_bytes(p->output.type));
    if (conv_is_quantised(p)) a.quantised = quantised_epilogue(p, args);
    const inverted_kernel kernel =
        conv_is_quantised(p) ? inverted_int8_kernel(l.stride)
                             : (p->output.type == ELEM_F16 ? inverted_fp16_kernel : inverted_bf16_kernel)(
                                   l.stride, inverted_activation(p));
    const launch_shape shape = {dim3(l.strips * l.bands),
                                (l.filtering_warps + a.tiling.projecting_warps) * 32,
                                config->cost.grid.shared_bytes};
    return launch_kernel(kernel, shape, args, a);
}
