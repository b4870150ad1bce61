/* What the epilogue of a wgmma product reads of its convolution. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_EPILOGUE_ARGS_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_EPILOGUE_ARGS_CUH

#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/device/activate.cuh"

struct epilogue_args {
    int channels;
    bool has_residual, late_residual;
    struct activation clip;
    const float *bias;

    /* A plain kernel of floats reads none of these. */
    gpu_activation activation;
    const channel_ramp *ramps;
    requantisation quantised;
    elem_type output_type;

    epilogue_args() = default;
    epilogue_args(const problem *p, const launch_args *args)
        : channels(int(p->output.dims[AXIS_C])), has_residual(problem_has(p, CONV_RESIDUAL)),
          late_residual(p->params.conv.fusions & FUSE_LATE_RESIDUAL),
          clip(activation_clip_part(p->params.conv.activation)),
          bias(static_cast<const float *>(args->inputs[CONV_BIAS])),
          activation(gpu_activation_of(p->params.conv.activation, p->precision)),
          ramps(problem_has(p, CONV_RAMP) ? static_cast<const channel_ramp *>(args->inputs[CONV_RAMP])
                                          : nullptr),
          quantised(conv_is_quantised(p) ? requantisation(p, args) : requantisation{}),
          output_type(p->output.type)
    {
    }
};

#endif
