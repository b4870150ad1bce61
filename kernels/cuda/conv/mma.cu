/* The table's rows for mma.cuh: "mma" for dense filters, and "grouped" for block-diagonal ones. */
#include "kernels/cuda/conv/mma.cuh"

step_work mma_work_of(const tile_shape &shape, precision mode, const device_desc *device)
{
    const bool is_tf32 = precision_storage(mode) == ELEM_F32;
    const double fragments = STEP_FRAGMENTS / shape.slices, products = mode == PRECISION_FP32 ? 3 : 1;
    const double input_loads = shape.warp_pixels / 16, loads = input_loads + shape.warp_channels / 16;
    const double blocks = shape.warp_pixels * shape.warp_channels / (16 * 8);
    double instructions = loads + blocks * products + 2;
    if (mode == PRECISION_TF32) instructions += 4 * input_loads * (device->architecture >= 90 ? 1 : 3);
    if (mode == PRECISION_FP32) instructions += 12 * loads + 4 * blocks;
    /* Where the tensor cores have instructions of their own, only those reach the full rate. */
    const double rate = device->architecture >= 90 && device->architecture < 120 ? 0.6 : 1;
    return {is_tf32 ? MATH_TENSOR_TF32 : MATH_TENSOR_16BIT,
            fragments * blocks * products * 16 * 8 * (is_tf32 ? 8 : 16) / rate,
            fragments * loads * 16 * FRAGMENT_BYTES, fragments * instructions};
}

static const tiled_family &family_of(const problem *p)
{
    switch (p->precision) {
    case PRECISION_TF32: return mma_tf32_family;
    case PRECISION_FP16: return mma_fp16_family;
    case PRECISION_BF16: return mma_bf16_family;
    default: return mma_fp32_family;
    }
}

template <bool GROUPED>
static int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (code_architecture(device) < 80 || (p->params.conv.groups > 1) != GROUPED) return 0;
    return configure_tiled(family_of(p), p, device, configs);
}

static const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    return launch_tiled(family_of(p), p, config, args);
}

extern "C" const kernel_def conv_mma_kernel = {
    "conv_mma", "mma", OP_CONV, FUSE_FP32_OUTPUT, &mma_packing, configure<false>, nullptr, launch};
extern "C" const kernel_def conv_grouped_kernel = {"conv_grouped", "grouped",       OP_CONV, FUSE_FP32_OUTPUT,
                                                   &mma_packing,   configure<true>, nullptr, launch};
