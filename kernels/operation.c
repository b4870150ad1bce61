/* The table of operations. */
#include "kernels/problem.h"

enum {
    WEIGHTS = 1 << CONV_FILTER | 1 << CONV_BIAS | 1 << CONV_SCALE | 1 << CONV_RAMP | 1 << CONV_STEP,
    SCALE_AND_BIAS = 1 << 1 | 1 << 2,
    INDICES = 1 << 1,
    TABLE = 1 << 1
};

const operation_def operations[OP_COUNT] = {
    [OP_CONV] = {"conv", LAYOUT_PIXELS, RESULT_OWN_OR_F32, WEIGHTS, CONV_RESIDUAL},
    [OP_CONV_TRANSPOSE] = {"conv_transpose", LAYOUT_PIXELS, RESULT_OWN_OR_F32, WEIGHTS, NO_OPERAND},
    [OP_POOL] = {"pool", LAYOUT_PIXELS, RESULT_OWN, 0, NO_OPERAND},
    [OP_ELEMENTWISE] = {"elementwise", LAYOUT_BROADCAST, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_REDUCE] = {"reduce", LAYOUT_STRIDED, RESULT_OWN, 0, NO_OPERAND},
    [OP_SOFTMAX] = {"softmax", LAYOUT_STRIDED, RESULT_OWN_OR_F32, 0, NO_OPERAND},
    [OP_LAYER_NORM] = {"layer_norm", LAYOUT_BROADCAST, RESULT_OWN, SCALE_AND_BIAS, NO_OPERAND},
    [OP_LRN] = {"lrn", LAYOUT_PIXELS, RESULT_OWN, 0, NO_OPERAND},
    [OP_MATMUL] = {"matmul", LAYOUT_MATRICES, RESULT_OWN, 0, NO_OPERAND},
    [OP_RESIZE] = {"resize", LAYOUT_STRIDED, RESULT_OWN_OR_F32, 0, NO_OPERAND},
    [OP_PAD] = {"pad", LAYOUT_STRIDED, RESULT_OWN, 0, NO_OPERAND},
    [OP_SHUFFLE] = {"shuffle", LAYOUT_PIXELS, RESULT_OWN, INDICES, NO_OPERAND},
    [OP_GATHER] = {"gather", LAYOUT_STRIDED, RESULT_OWN, INDICES, NO_OPERAND},
    [OP_EXACT] = {"exact", LAYOUT_BROADCAST, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_FOLD] = {"fold", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_CUMSUM] = {"cumsum", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_NONZERO] = {"nonzero", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_TOP_K] = {"top_k", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_TAKE] = {"take", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_SCATTER] = {"scatter", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_TAPS] = {"taps", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_NMS] = {"nms", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_GRID_SAMPLE] = {"grid_sample", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_ROI_ALIGN] = {"roi_align", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_POOL_INDEX] = {"pool_index", LAYOUT_STRIDED, RESULT_ANY_TYPE, 0, NO_OPERAND},
    [OP_SOFT_ARGMAX] = {"soft_argmax", LAYOUT_STRIDED, RESULT_OWN_OR_F32, TABLE, NO_OPERAND},
};

unsigned operation_axes(operation op, const op_params *params, int rank)
{
    const unsigned all = (1u << rank) - 1;
    switch (op) {
    case OP_ELEMENTWISE:
    case OP_EXACT: return 0;
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
    case OP_POOL:
    case OP_SHUFFLE:
    case OP_LRN: return all & ~(1u << AXIS_N);
    case OP_POOL_INDEX: return 1u << AXIS_H | 1u << AXIS_W;
    case OP_GRID_SAMPLE: return 1u << AXIS_C | 1u << AXIS_H | 1u << AXIS_W;
    case OP_REDUCE:
    case OP_SOFTMAX:
    case OP_SOFT_ARGMAX:
    case OP_LAYER_NORM: return params->across.axes;
    case OP_MATMUL:
    case OP_NMS: return all & ~(all >> 2);
    case OP_GATHER: return 1u << params->gather.axis;
    case OP_FOLD:
    case OP_CUMSUM:
    case OP_NONZERO:
    case OP_TOP_K:
    case OP_TAKE:
    case OP_SCATTER:
    case OP_TAPS: return 1u << params->line.axis;
    default: return all;
    }
}
