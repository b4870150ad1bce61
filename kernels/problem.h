/* A problem is one operation on described tensors: all that a kernel ever learns of a network.
 *
 * Arithmetic is fp32 whatever the tensors' types. A NaN passes through every activation, maximum and
 * clamp, so that an fp16 overflow cannot end as finite, wrong scores.
 *
 * A kernel reads a quantised tensor as the real numbers that it stands for, and writes it as ONNX's
 * QuantizeLinear does: to the nearest code, halves to an even multiple of the scale, and saturated. A max
 * pool's two maps have one quantisation. */
#ifndef CNNRT_KERNELS_PROBLEM_H
#define CNNRT_KERNELS_PROBLEM_H

#include "kernels/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum precision { PRECISION_FP32, PRECISION_TF32, PRECISION_FP16, PRECISION_BF16 } precision;

/* A plan keeps the real numbers that it computes in this type. */
static inline elem_type precision_storage(precision mode)
{
    return mode == PRECISION_FP16 ? ELEM_F16 : mode == PRECISION_BF16 ? ELEM_BF16 : ELEM_F32;
}

/* operation.c has a row for each, with its layout and its types. */
typedef enum operation {
    OP_CONV,           /* See conv_params. */
    OP_CONV_TRANSPOSE, /* The same operands, with a {C, K / groups, R, S} filter and no residual. */
    OP_POOL,           /* From pixels to pixels. */
    OP_ELEMENTWISE,    /* Any types and strides. Inputs have the output's dims, broadcast by stride 0. */
    OP_REDUCE,         /* Any strides. The output keeps the reduced axes, with size 1. */
    OP_SOFTMAX,        /* Any strides. The output may be ELEM_F32 in any precision. */
    OP_LAYER_NORM,     /* Any strides. Inputs x, scale and bias all have the output's dims. */
    OP_LRN,            /* From pixels to pixels. */
    OP_MATMUL,         /* {..., M, K} x {..., K, N}, any strides, ranks equal, broadcast by stride 0. */
    OP_RESIZE,         /* Any strides and axes. */
    OP_PAD,            /* Any strides and axes. */
    OP_GATHER,         /* Any strides. Input 1 is a rank 1 ELEM_I32 constant, each within the axis. */
    /* The rest take any strides, and convert their operands' types themselves. All operands have the output's
     * rank. On an axis that the operation does not work along, one has the output's size, or 1. */
    OP_EXACT,   /* See exact_kind. */
    OP_FOLD,    /* Each line along an axis gives one number: see fold_kind. */
    OP_CUMSUM,  /* Along an axis. */
    OP_NONZERO, /* Each line of n gives a list of n + 1: the positions of its elements that are not 0. */
    OP_TOP_K,   /* Each line gives the positions of its best elements. Of equals, the first comes first. */
    OP_TAKE,    /* The output is the input, at the position along an axis that INDEX_POSITIONS gives. */
    OP_SCATTER, /* The input, with INDEX_UPDATES put at those positions in their order. */
    OP_TAPS,    /* Sums of input 0 at the positions of input 1, times the weights of input 2. */
    OP_NMS,     /* See nms_params. */
    OP_GRID_SAMPLE, /* {N, C, H, W} at the x and y of a {N, 2, P, Q} grid, as {N, C, P, Q}. */
    OP_ROI_ALIGN,   /* {N, C, H, W} in {R, 4, 1, 1} boxes of the {R, 1, 1, 1} images, as {R, C, P, Q}. */
    OP_POOL_INDEX,  /* Where in its plane, as h W + w, the first maximum of each pooling window lies. */
    OP_SHUFFLE,     /* From pixels to pixels of the same type: see SHUFFLE_FIRST. */
    /* Along one axis, the sum of the softmax times a table. That is input 1, a dense constant whose other
     * axes have size 1. The output keeps the axis, with size 1. */
    OP_SOFT_ARGMAX,
    OP_COUNT
} operation;

typedef enum operand_layout {
    LAYOUT_PIXELS,    /* Channels-last maps, in and out, with tensor_pixels' strides on every axis. */
    LAYOUT_STRIDED,   /* Any strides. */
    LAYOUT_BROADCAST, /* Any strides, and every input has the output's dims. */
    LAYOUT_MATRICES   /* The same, but for the last two axes. */
} operand_layout;

typedef enum result_type {
    RESULT_OWN,        /* Each output has the type that the plan gave its value, as do the inputs. */
    RESULT_OWN_OR_F32, /* It may also write a model's fp32 output in any precision. */
    RESULT_ANY_TYPE    /* It converts its inputs and its output itself. */
} result_type;

enum { NO_OPERAND = -1, MAX_OUTPUTS = 3 };

/* All that the planner knows of an operation. */
typedef struct operation_def {
    const char *name;
    operand_layout layout;
    result_type result;
    unsigned parameters; /* A bit for each operand that, if constant, is read in its own type. */
    int aliased_operand; /* One whose very memory the first output may be, or NO_OPERAND. */
} operation_def;

extern const operation_def operations[OP_COUNT];

/* Whether its maps all have the output's type: its kernels convert nothing. */
static inline bool operation_has_one_type(operation op)
{
    return operations[op].layout == LAYOUT_PIXELS && operations[op].result == RESULT_OWN;
}

static inline bool operation_convolves(operation op)
{
    return op == OP_CONV || op == OP_CONV_TRANSPOSE;
}

static inline const char *operation_name(operation op)
{
    return operations[op].name;
}

/* Declares a struct's outputs. Nearly every operation has one, so the first is also called output. */
#define ONE_OR_MORE_OUTPUTS(type)                                                                            \
    union {                                                                                                  \
        type output, outputs[MAX_OUTPUTS];                                                                   \
    }

typedef enum activation_kind {
    ACT_NONE,
    ACT_CLIP,         /* To [alpha, beta]. ReLU is [0, INFINITY]. */
    ACT_LEAKY_RELU,   /* x < 0 ? alpha x : x */
    ACT_SIGMOID,      /* 1 / (1 + exp(-x)) */
    ACT_SILU,         /* x sigmoid(x) */
    ACT_HARD_SIGMOID, /* clip(alpha x + beta, 0, 1) */
    ACT_HARD_SWISH,   /* x clip(alpha x + beta, 0, 1) */
    ACT_GELU,         /* By erf. */
    ACT_GELU_TANH,
    ACT_TANH,
    ACT_ERF,
    ACT_SQRT,
    ACT_SOFTPLUS, /* log(1 + exp(x)) */
    ACT_MISH,     /* x tanh(softplus(x)) */
    ACT_ELU,      /* x < 0 ? alpha (exp(beta x) - 1) : x */
    ACT_SOFTSIGN, /* x / (1 + |x|) */
    ACT_EXP,
    ACT_LOG,
    ACT_SIN,
    ACT_COS,
    ACT_FLOOR,
    ACT_CEIL,
    ACT_ROUND /* To the nearest, and halves to the even. */
} activation_kind;

typedef struct activation {
    activation_kind kind;
    float alpha, beta;
} activation;

/* Index 0 is height, and 1 is width. The output's dims say where the windows stop. */
typedef struct window {
    int size[2], stride[2], dilation[2], pad_begin[2], pad_end[2];
} window;

/* clang-format off */
#define ONE_TAP ((window){.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}})
/* clang-format on */

/* How far a window's last tap lies from its first. */
static inline int64_t window_halo(const window *w, int axis)
{
    return (int64_t)(w->size[axis] - 1) * w->dilation[axis];
}

/* The input positions that a window spans. */
static inline int64_t window_reach(const window *w, int axis)
{
    return window_halo(w, axis) + 1;
}

typedef enum pool_kind {
    POOL_MAX,
    POOL_AVERAGE,       /* Divides by the taps inside the image. */
    POOL_AVERAGE_PADDED /* Also counts the declared pads, but not an overhang past them. */
} pool_kind;

typedef struct pool_params {
    pool_kind kind;
    struct window window;
} pool_params;

/* The operands of a convolution. One that is absent has rank 0. */
enum {
    CONV_INPUT,    /* {N, C, H, W} pixels. */
    CONV_FILTER,   /* {K, C / groups, R, S}, a dense constant. */
    CONV_BIAS,     /* {K}, a constant. Always there. */
    CONV_SCALE,    /* {K}, a constant that multiplies the filter: a folded BatchNorm. Optional. */
    CONV_RESIDUAL, /* {N, K, P, Q} pixels. Optional. It may be the very memory of the output. */
    CONV_RAMP,     /* {K, 4}, a dense constant of channel_ramps. With FUSE_RAMP. */
    CONV_GATE,     /* {N, C, 1, 1} pixels. With FUSE_GATED_INPUT. */
    CONV_STEP, /* {K}, a constant. Each channel's filter is its step times int8s. With FUSE_REQUANTISATION. */
    MAX_OPERANDS
};

/* y * (y < 0 ? below : above) + shift: a PRelu, or a scale and a shift, or the one and then the other. */
typedef struct channel_ramp {
    float below, above, shift, unused;
} channel_ramp;

/* Output channel k is channel indices[k] of the first map and the optional second one together. */
enum { SHUFFLE_FIRST, SHUFFLE_INDICES, SHUFFLE_SECOND };

/* Work of a neighbouring step that a convolution may take over. A kernel is offered only the fusions that
 * its row in the table declares. */
typedef enum conv_fusion {
    FUSE_RAW_INPUT = 1 << 0,      /* The input is dense NCHW or NHWC, in fp32 or the storage type. */
    FUSE_FP32_OUTPUT = 1 << 1,    /* The output is ELEM_F32 in a 16-bit precision. */
    FUSE_MAX_POOL = 1 << 2,       /* The output is the max pool of the activated result. */
    FUSE_AVERAGED_INPUT = 1 << 3, /* A 1x1 filter sees the mean over all pixels of the input. */
    FUSE_LATE_RESIDUAL = 1 << 4,  /* The residual is added last, after the activation and any ramp. */
    FUSE_RAMP = 1 << 5,           /* CONV_RAMP follows the activation. */
    FUSE_STRIDED_OUTPUT = 1 << 6, /* The output has any strides. */
    FUSE_GATED_INPUT = 1 << 7,    /* A 1x1 filter sees the input times CONV_GATE, rounded to its type. */
    /* A second output, of pixels, has one for each tile of pool.size results: their sum, scaled so that the
     * mean of an image is that of the first output's. */
    FUSE_TILE_MEANS = 1 << 8,
    /* The input is quantised, so the sums are exact integers, which the epilogue scales. The residual and
     * the output may each be ELEM_Q8 or real. A raw input of floats has the quantisation that it gets on the
     * way in. */
    FUSE_REQUANTISATION = 1 << 9,
    INPUT_FUSIONS = FUSE_RAW_INPUT | FUSE_AVERAGED_INPUT | FUSE_GATED_INPUT, /* No two come together. */
    EPILOGUE_FUSIONS = FUSE_LATE_RESIDUAL | FUSE_RAMP,
    /* All that may come together with it. */
    QUANTISED_FUSIONS =
        FUSE_REQUANTISATION | FUSE_RAW_INPUT | FUSE_FP32_OUTPUT | FUSE_MAX_POOL | FUSE_LATE_RESIDUAL
} conv_fusion;

/* step * clamp(rint(x / step), low, high): what a quantised tensor would do to a number that passed through
 * it. With a step of 0, nothing. */
typedef struct rounding {
    float step, low, high;
} rounding;

/* output = activation(round(conv(input, filter * scale) + bias) + residual), as {N, K, P, Q} pixels.
 * A product with a constant matrix is a convolution too: see conv_is_product. */
typedef struct conv_params {
    struct window window;
    int groups;
    struct activation activation;
    unsigned fusions;         /* conv_fusion bits. */
    struct window pool;       /* With FUSE_MAX_POOL or FUSE_TILE_MEANS. */
    struct rounding rounding; /* With FUSE_REQUANTISATION. */
} conv_params;

typedef enum elementwise_kind {
    EW_COPY, /* a. With other strides or types, this is a transpose, a slice or a cast. */
    EW_ADD,
    EW_SUB,
    EW_MUL,
    EW_DIV,
    EW_POW,
    EW_PRELU,  /* a < 0 ? a b : a */
    EW_MUL_ADD /* a b + c */
} elementwise_kind;

enum { MAX_ELEMENTWISE_INPUTS = 5 };

/* result = activation(kind(result, the next input)), or the other way round. Never EW_MUL_ADD. */
typedef struct elementwise_link {
    elementwise_kind kind;
    int is_swapped;
    struct activation activation;
} elementwise_link;

/* output = activation(kind(inputs)), and then a link for each further input. */
typedef struct elementwise_params {
    elementwise_kind kind;
    struct activation activation;
    elementwise_link links[MAX_ELEMENTWISE_INPUTS - 2];
} elementwise_params;

/* The inputs that come before those of the links. */
static inline int elementwise_arity(elementwise_kind kind)
{
    return kind == EW_COPY ? 1 : kind == EW_MUL_ADD ? 3 : 2;
}

/* An operation that makes integers of real numbers cannot pass an fp16 overflow on. It reports a fault
 * instead, for the inputs that it is told to watch for. */
typedef enum overflow_watch { WATCH_NOTHING, WATCH_NANS, WATCH_NOT_FINITE } overflow_watch;

typedef enum reduce_kind { REDUCE_MEAN, REDUCE_MAX } reduce_kind;

/* For the operations that work across a set of axes. Bit i of axes stands for axis i. */
typedef struct across_params {
    unsigned axes;
    reduce_kind kind;     /* OP_REDUCE. */
    float epsilon;        /* OP_LAYER_NORM. */
    overflow_watch watch; /* Of a softmax. With WATCH_NOT_FINITE, minus infinity gives NaN, not 0. */
} across_params;

/* x / (bias + alpha / size * the sum of squares over size channels) ^ beta, as ONNX defines it. */
typedef struct lrn_params {
    int size;
    float alpha, beta, bias;
} lrn_params;

typedef enum resize_kind {
    RESIZE_LINEAR, /* Between the two neighbours on every axis, never antialiased. */
    RESIZE_NEAREST_HALF_DOWN,
    RESIZE_NEAREST_HALF_UP,
    RESIZE_NEAREST_FLOOR,
    RESIZE_NEAREST_CEIL
} resize_kind;

/* Output index i reads the input at (i + shift) * numerator / denominator + offset, clamped to the axis.
 * Every coordinate mode of ONNX has this form. Computed in double and in this order, ties stay exact. */
typedef struct resize_axis {
    double shift, numerator, denominator, offset;
} resize_axis;

typedef struct resize_params {
    resize_kind kind;
    resize_axis axes[MAX_RANK];
} resize_params;

typedef enum pad_kind { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_kind;

typedef struct pad_params {
    pad_kind kind;
    float value;
    int64_t begin[MAX_RANK]; /* At least 0. The output's dims give the rest. */
} pad_params;

typedef struct gather_params {
    int axis; /* The output has the input's rank, and one entry for each index on this axis. */
} gather_params;

/* On the inputs a, b and c. Integers wrap around, and a division of one by 0 gives 0. Real numbers are
 * compared in the narrower of their types. */
typedef enum exact_kind {
    EXACT_CAST, /* Towards zero. */
    EXACT_EQUAL,
    EXACT_NOT_EQUAL,
    EXACT_LESS,
    EXACT_LESS_OR_EQUAL,
    EXACT_WHERE, /* c ? a : b */
    EXACT_MIN,
    EXACT_MAX,
    EXACT_ADD,
    EXACT_SUB,
    EXACT_MUL,
    EXACT_DIV,
    EXACT_POW,
    EXACT_MOD,  /* With the sign of b. */
    EXACT_FMOD, /* With the sign of a. */
    EXACT_XOR,  /* Of booleans, whose And and Or are EXACT_MIN and EXACT_MAX. */
    /* a c + b, for a position b on an axis of size c, which may count from the end. If b lies outside the
     * axis, or a outside any tensor, so does the result. */
    EXACT_FLAT_INDEX
} exact_kind;

typedef struct exact_params {
    exact_kind kind;
    overflow_watch watch;
} exact_params;

typedef enum fold_kind {
    FOLD_NONE, /* For a scatter whose updates replace. */
    FOLD_SUM,
    FOLD_PRODUCT,
    FOLD_MAX,
    FOLD_MIN,
    FOLD_ARG_MAX, /* Here and in OP_TOP_K, a NaN is the largest number. */
    FOLD_ARG_MIN
} fold_kind;

/* For the operations along one axis, from OP_FOLD to OP_TAPS.
 *
 * A list is a line of integers whose last is a count. That many come first, and the others are -1. */
typedef struct line_params {
    int axis;
    fold_kind fold; /* OP_FOLD and OP_SCATTER. OP_TOP_K has FOLD_ARG_MAX or FOLD_ARG_MIN. */
    bool reversed;  /* From the line's end: for OP_CUMSUM, and for the last of equals in OP_FOLD. */
    bool exclusive; /* OP_CUMSUM: each sum leaves its own element out. */
    overflow_watch watch;
} line_params;

/* The operands of OP_TAKE and OP_SCATTER. A position outside the axis is a fault: it reads a 0, and writes
 * nothing. */
enum {
    INDEX_INPUT,
    INDEX_POSITIONS, /* A negative one counts from the end. */
    INDEX_SIZE,      /* Optional: how much of the input's axis is in use. */
    INDEX_IN_USE,    /* Optional: where it is 0, a take reads position 0, and a scatter writes nothing. */
    INDEX_UPDATES    /* OP_SCATTER. Any axis may be shorter than the output's. */
};

/* The operands of OP_NMS. Each entry of the leading axes is a problem of its own. */
enum {
    NMS_BOXES,   /* {..., n, 4} */
    NMS_SCORES,  /* {..., n, 1} */
    NMS_OVERLAP, /* {..., 1, 1}. A box goes if a better one that stays has a larger IoU with it. */
    NMS_LEAST,   /* Optional, {..., 1, 1}. A candidate's score is above it. */
    NMS_SIZE,    /* Optional, {..., 1, 1}: how many of the n are in use. */
    NMS_CLASSES  /* Optional, {..., n, 1} integers. Boxes of different classes leave each other alone. */
};

/* Greedy non-maximum suppression. The output, {..., most + 1, 1}, is a list of the boxes that stay, by
 * falling score. */
typedef struct nms_params {
    bool centred; /* A box is its centre and its size, and not two opposite corners. */
    overflow_watch watch;
} nms_params;

typedef enum sample_kind { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC } sample_kind;

typedef struct grid_params {
    sample_kind kind;
    pad_kind padding; /* Zeros, reflection or the edge. */
    bool aligns_corners;
} grid_params;

typedef struct roi_params {
    float scale;
    int samples; /* On each side of a bin. 0: as many as it spans pixels. */
    bool takes_max, half_pixel;
} roi_params;

typedef union op_params {
    conv_params conv;
    pool_params pool;
    elementwise_params elementwise;
    across_params across;
    lrn_params lrn;
    resize_params resize;
    pad_params pad;
    gather_params gather;
    exact_params exact;
    line_params line;
    nms_params nms;
    grid_params grid;
    roi_params roi;
} op_params;

/* A bit for each axis that the operation works along. The entries of any other axis never meet. Not for
 * OP_RESIZE and OP_PAD, where the dims decide. */
unsigned operation_axes(operation op, const op_params *params, int rank);

enum { MAX_LINKS = 4 };

/* A chain is several convolutions that one launch computes. Each is a link: a whole problem, with weights of
 * its own. The last link stands for the chain, and leads back through the others. */
typedef struct chain_link {
    const struct problem *before; /* NULL for the first link, and for a problem on its own. */
    /* How many links back CONV_INPUT and CONV_RESIDUAL are made. 0 for a map that comes from memory. */
    short input_from, residual_from;
    int stays_on_chip; /* The output is never stored. Floats then need not be rounded to its type. */
} chain_link;

/* "Pixels" means that tensor_pixel_pitch is not 0. The gap after a pixel's last channel belongs to another
 * tensor: it may hold NaNs, and a kernel never writes it, unless the output owns it. Every tensor that is
 * present has rank 1 or more. */
typedef struct problem {
    operation op;
    enum precision precision;
    op_params params;
    tensor inputs[MAX_OPERANDS];
    ONE_OR_MORE_OUTPUTS(tensor); /* Those that are absent come last, with rank 0. */
    chain_link link;
} problem;

static inline bool problem_has(const problem *p, int operand)
{
    return p->inputs[operand].rank > 0;
}

static inline int problem_links(const problem *p)
{
    return p->link.before ? 1 + problem_links(p->link.before) : 1;
}

static inline const problem *problem_back(const problem *p, int links)
{
    return links ? problem_back(p->link.before, links - 1) : p;
}

/* How many links back the operand is made, or 0. */
static inline int operand_from(const problem *p, int operand)
{
    return operand == CONV_INPUT ? p->link.input_from : operand == CONV_RESIDUAL ? p->link.residual_from : 0;
}

/* Whether the operand comes from memory. */
static inline bool problem_loads(const problem *p, int operand)
{
    return problem_has(p, operand) && !operand_from(p, operand);
}

/* By their bytes, so equal chains whose padding differs do not count. */
bool problems_are_equal(const problem *a, const problem *b);

/* Of the whole chain: the arithmetic that it needs, and the bytes of loading and storing each operand once.
 */
double problem_flops(const problem *p);
double problem_bytes(const problem *p);

/* A convolution's sizes under their usual letters. P and Q are those before any fused pool. */
typedef struct conv_sizes {
    int n, c, h, w, k, r, s, p, q;
} conv_sizes;

conv_sizes conv_sizes_of(const problem *p);

static inline bool conv_is_quantised(const problem *p)
{
    return p->op == OP_CONV && p->params.conv.fusions & FUSE_REQUANTISATION;
}

/* At most a residual and then a clip. Kernels that take a few microseconds have an instance for that alone:
 * the code that it jumps over would cost them 5 to 15%. */
bool epilogue_is_plain(const problem *p);
bool all_epilogues_are_plain(const problem *last); /* Of a chain's links. */

/* The input that makes its whole row NaN, as a NaN does. See across_params. */
float softmax_refused_input(const problem *p);

/* At most a rounding, a residual and a clip, from codes to codes. */
bool requantisation_is_plain(const problem *p);

/* A rounding and then an activation: each first code decides its result, which a table can hold. The output
 * is codes or fp16, and a late residual may be added. */
bool requantisation_is_table(const problem *p);
/* Of that table, or 0. Its entries are the output's codes where nothing is added, and otherwise floats. */
int requantisation_table_bytes(const problem *p);

/* The type in which the input and the filter are multiplied. A raw input is converted to it. */
static inline elem_type conv_operand_type(const problem *p)
{
    return conv_is_quantised(p) ? ELEM_Q8 : precision_storage(p->precision);
}

/* The same, as its weights are packed. */
static inline elem_type conv_weight_type(const problem *p)
{
    return conv_is_quantised(p) ? ELEM_I8 : precision_storage(p->precision);
}

/* Whether the input is already a matrix with a row for each output pixel and the columns in {R, S, C}
 * order: an unpadded 1x1 filter at stride 1, or a filter that covers the whole of a gapless input. */
bool conv_is_product(const problem *p);

/* Dense, with an unpadded 1x1 filter at any stride. */
bool conv_is_pointwise(const conv_params *conv);
bool conv_keeps_pixels(const problem *p); /* The same, at a stride of 1. */

/* Whether it has padding, which holds a zero point other than 0. */
bool conv_pads_with_codes(const problem *p);

/* Whether the fused pool takes whole 2x2 windows at stride 2, after a clip at most and with no residual. */
bool conv_pools_two_by_two(const problem *p);

/* Writes output channel k's filter, times its scale, as {R, S, C / groups}. For packing, so constants[i] is
 * operand i in host memory. Not for OP_CONV_TRANSPOSE.
 * A quantised convolution's row is its integers. */
void conv_filter_row(const problem *p, const float *const *constants, int k, float *row);

/* What the epilogue of a quantised convolution needs of one output channel. Its packing starts with them. */
typedef struct filter_terms {
    int32_t sum; /* Of its integers. The codes' sum is too large by this times the input's zero point. */
    float unit;  /* What an integer of 1 stands for: the step times the scale. */
} filter_terms;

/* Writes those of all K channels, if the convolution is quantised. Returns where its weights go. */
void *conv_pack_terms(const problem *p, const float *const *constants, void *packed);

/* Of those, in whole pieces of 256 bytes. 0 for a convolution that is not quantised. */
static inline size_t filter_terms_bytes(const problem *p)
{
    const int64_t bytes = p->inputs[CONV_FILTER].dims[0] * (int64_t)sizeof(filter_terms);
    return conv_is_quantised(p) ? (size_t)round_up(bytes, 256) : 0;
}

#ifdef __cplusplus
}
#endif

#endif
