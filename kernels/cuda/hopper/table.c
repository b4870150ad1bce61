#include "kernels/cuda/conv/stem.h"
#include "kernels/cuda/hopper/subpixel.h"
#include "kernels/cuda/hopper/wgmma_layout.h"

static const kernel_def conv_wgmma = {
    .name = "conv_wgmma_sm90",
    .family = "wgmma",
    .op = OP_CONV,
    .fusions = FUSE_MAX_POOL | FUSE_SIDE_CONV | FUSE_LATE_RESIDUAL,
    .packing = &wgmma_packing,
    .configure = wgmma_configure,
    .launch = wgmma_launch,
};

const kernel_def *const cuda_hopper_kernels[] = {&conv_wgmma, &conv_stem, &conv_transpose_by_pixels,
                                                 &conv_transpose_by_rows, NULL};
