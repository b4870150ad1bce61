/* Every CUDA kernel. Each row is defined beside its code. Of two that cost the same, the first wins. */
#include "kernels/kernel.h"

extern const kernel_def conv_wgmma_kernel;
extern const kernel_def conv_merged_pixels;
extern const kernel_def conv_stationary_kernel;
extern const kernel_def conv_bottleneck_kernel;
extern const kernel_def conv_inverted_kernel;
extern const kernel_def conv_stem_wgmma;
extern const kernel_def conv_transpose_by_pixels;
extern const kernel_def conv_transpose_by_rows;
extern const kernel_def conv_winograd;
extern const kernel_def conv_winograd_fused;
extern const kernel_def conv_mma_kernel;
extern const kernel_def conv_mma_half_step_kernel;
extern const kernel_def conv_mma_turing_kernel;
extern const kernel_def conv_one_pass_kernel;
extern const kernel_def conv_grouped_3x3_kernel;
extern const kernel_def conv_grouped_kernel;
extern const kernel_def conv_grouped_turing_kernel;
extern const kernel_def conv_direct_kernel;
extern const kernel_def conv_cublas_kernel;
extern const kernel_def conv_generic_kernel;
extern const kernel_def matmul_cublas_kernel;
extern const kernel_def conv_stem_kernel;
extern const kernel_def conv_thin_kernel;
extern const kernel_def conv_narrow_kernel;
extern const kernel_def conv_transpose_narrow_kernel;
extern const kernel_def conv_transpose_by_blocks;
extern const kernel_def conv_depthwise_patch_kernel;
extern const kernel_def cuda_shuffle;
extern const kernel_def cuda_elementwise;
extern const kernel_def cuda_transpose;
extern const kernel_def cuda_pool;
extern const kernel_def cuda_whole_image_pool;
extern const kernel_def cuda_reduce;
extern const kernel_def cuda_softmax;
extern const kernel_def cuda_soft_argmax;
extern const kernel_def cuda_layer_norm;
extern const kernel_def cuda_lrn;
extern const kernel_def cuda_resize;
extern const kernel_def cuda_resize_maps;
extern const kernel_def cuda_pad;
extern const kernel_def cuda_gather;
extern const kernel_def cuda_matmul;
extern const kernel_def cuda_matmul_mma;
extern const kernel_def cuda_conv_transpose;
extern const kernel_def cuda_depthwise;
extern const kernel_def cuda_gemv;
extern const kernel_def cuda_integer_copy;
extern const kernel_def cuda_integer_matmul;
extern const kernel_def cuda_exact;
extern const kernel_def cuda_fold;
extern const kernel_def cuda_cumsum;
extern const kernel_def cuda_nonzero;
extern const kernel_def cuda_top_k;
extern const kernel_def cuda_take;
extern const kernel_def cuda_scatter;
extern const kernel_def cuda_taps;
extern const kernel_def cuda_nms;
extern const kernel_def cuda_grid_sample;
extern const kernel_def cuda_roi_align;
extern const kernel_def cuda_pool_index;

const kernel_def *const cuda_kernels[] = {
    &conv_wgmma_kernel,
    &conv_merged_pixels,
    &conv_stationary_kernel,
    &conv_bottleneck_kernel,
    &conv_inverted_kernel,
    &conv_stem_wgmma,
    &conv_transpose_by_pixels,
    &conv_transpose_by_rows,
    &conv_winograd,
    &conv_winograd_fused,
    &conv_mma_kernel,
    &conv_mma_half_step_kernel,
    &conv_mma_turing_kernel,
    &conv_one_pass_kernel,
    &conv_grouped_3x3_kernel,
    &conv_grouped_kernel,
    &conv_grouped_turing_kernel,
    &conv_direct_kernel,
    &conv_cublas_kernel,
    &conv_generic_kernel,
    &matmul_cublas_kernel,
    &conv_stem_kernel,
    &conv_thin_kernel,
    &conv_narrow_kernel,
    &conv_transpose_narrow_kernel,
    &conv_transpose_by_blocks,
    &conv_depthwise_patch_kernel,
    &cuda_shuffle,
    &cuda_elementwise,
    &cuda_transpose,
    &cuda_pool,
    &cuda_whole_image_pool,
    &cuda_reduce,
    &cuda_softmax,
    &cuda_soft_argmax,
    &cuda_layer_norm,
    &cuda_lrn,
    &cuda_resize,
    &cuda_resize_maps,
    &cuda_pad,
    &cuda_gather,
    &cuda_matmul,
    &cuda_matmul_mma,
    &cuda_conv_transpose,
    &cuda_depthwise,
    &cuda_gemv,
    &cuda_integer_copy,
    &cuda_integer_matmul,
    &cuda_exact,
    &cuda_fold,
    &cuda_cumsum,
    &cuda_nonzero,
    &cuda_top_k,
    &cuda_take,
    &cuda_scatter,
    &cuda_taps,
    &cuda_nms,
    &cuda_grid_sample,
    &cuda_roi_align,
    &cuda_pool_index,
    NULL,
};
