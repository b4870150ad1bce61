/* The arguments and tensor maps of a bottleneck chain. */
#include "kernels/cuda/conv/chain/bottleneck/block.cuh"
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/tensor_map.h"

#include <string.h>

namespace
{

const char *map_tile(const chain_args &a, mapped_tensor of, CUtensorMap *out)
{
    return a.layout.patch_width ? map_rectangles(of, PATCH_COLUMNS, a.tiling.pixels / PATCH_COLUMNS, out)
                                : map_runs(of, a.tiling.pixels, out);
}

const char *add_link(int role, const problem *link, const launch_args *args, chain_args &a, chain_maps &maps)
{
    const bottleneck_layout &l = a.layout;
    const auto operand = [&](int i) { return mapped_tensor{&link->inputs[i], args->inputs[i]}; };
    a.weights[role] = packed_filter(link, args);
    a.finish[role] = epilogue_args(link, args);
    /* A float side link adds to the same accumulators. */
    if (!conv_is_quantised(link) && link->link.residual_from) a.finish[role].has_residual = false;
    if (role == SPATIAL_LINK) {
        a.window = link->params.conv.window;
        return map_rectangles(operand(CONV_INPUT), l.patch_width,
                              l.patch_load_bytes / ROW_BYTES / l.patch_width, &maps.inputs[role]);
    }
    const char *failure =
        l.links[role].loads ? map_tile(a, operand(CONV_INPUT), &maps.inputs[role]) : nullptr;
    if (failure || role == SIDE_LINK) return failure;
    const int result = role - WIDE_LINK;
    a.loads_residual[result] = problem_loads(link, CONV_RESIDUAL);
    a.stores[result] = !link->link.stays_on_chip;
    if (a.loads_residual[result]) failure = map_tile(a, operand(CONV_RESIDUAL), &maps.residuals[result]);
    if (a.stores[result] && !failure)
        failure = map_tile(a, {&link->output, args->output}, &maps.outputs[result]);
    return failure;
}

} // namespace

const char *bottleneck_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    chain_args a = {};
    chain_maps maps = {};
    memcpy(&a.tiling, config->choice, sizeof a.tiling);
    a.layout = bottleneck_layout_of(p, &a.tiling);
    a.across = divisor(a.layout.tiles_across), a.down = divisor(a.layout.tiles_down);
    a.backwards = args->backwards;
    for (int role = 0; role < ROLE_COUNT; role++) {
        const int back = a.layout.links[role].back;
        if (back == NO_LINK) continue;
        if (const char *failure = add_link(role, problem_back(p, back), args_back(args, back), a, maps))
            return failure;
    }
    const bool plain = all_epilogues_are_plain(p);
    const chain_kernel kernel = conv_is_quantised(p)         ? bottleneck_int8_kernel(a.tiling.pixels)
                                : p->output.type == ELEM_F16 ? bottleneck_fp16_kernel(a.tiling.pixels, plain)
                                                             : bottleneck_bf16_kernel(a.tiling.pixels, plain);
    const launch_shape shape = {dim3(a.tiling.blocks), bottleneck_threads(&a.tiling),
                                config->cost.grid.shared_bytes};
    return launch_kernel(kernel, shape, args, maps, a);
}
