#include "kernels/cuda/hopper/merged_pixels.h"
#include "kernels/cuda/hopper/stem_layout.h"
#include "kernels/cuda/hopper/subpixel.h"
#include "kernels/cuda/hopper/wgmma_layout.h"
#include "kernels/cuda/hopper/winograd.h"

static const kernel_def conv_wgmma = {
    .name = "conv_wgmma_sm90",
    .family = "wgmma",
    .op = OP_CONV,
    .fusions = FUSE_MAX_POOL | FUSE_SIDE_CONV | FUSE_LATE_RESIDUAL,
    .packing = &wgmma_packing,
    .configure = wgmma_configure,
    .launch = wgmma_launch,
};

static const kernel_def conv_stem_wgmma = {
    .name = "conv_stem_sm90",
    .family = "stem",
    .op = OP_CONV,
    .fusions = FUSE_RAW_INPUT | FUSE_MAX_POOL,
    .packing = &stem_wgmma_packing,
    .configure = stem_wgmma_configure,
    .launch = stem_wgmma_launch,
};

const kernel_def *const cuda_hopper_kernels[] = {&conv_wgmma,
                                                 &conv_merged_pixels,
                                                 &conv_stem_wgmma,
                                                 &conv_transpose_by_pixels,
                                                 &conv_transpose_by_rows,
                                                 &conv_winograd,
                                                 &conv_winograd_fused,
                                                 NULL};
