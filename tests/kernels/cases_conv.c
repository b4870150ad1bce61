/* Convolutions. Each table aims at one family of kernels, though every kernel is offered every row. */
#include "tests/kernels/cases.h"

typedef struct conv_row {
    int64_t dims[MAX_RANK]; /* The input's N, C, H and W. */
    int k;
    window window;
    int groups;
    activation act;
    layout x, y, residual_layout;
    enum { NO_RESIDUAL, APART, IN_PLACE } residual;
    unsigned fusions; /* pool sets its own bit. */
    window pool;
    int output_padding[2]; /* When transposed. */
    bool raw_storage;      /* A raw input has the storage type, not fp32. */
    bool pool_overhangs, nan, owns_gap;
    int mean_tile[2];
    int image_gap;   /* Elements between two images of the output. */
    float amplitude; /* Of the input. */
} conv_row;

/* clang-format off */
#define PADS(top, left, bottom, right) .pad_begin = {top, left}, .pad_end = {bottom, right}
#define SAME(side, step) .window = {{side}, {step}, PADS((side) / 2, (side) / 2, (side) / 2, (side) / 2)}
#define VALID(side, step) .window = {.size = {side}, .stride = {step}}
#define DILATED(by) .window = {{3}, {1}, {by}, PADS(by, by, by, by)}
#define POINT VALID(1, 1)
#define POOL_2 .pool = {.size = {2}, .stride = {2}}
#define POOL_3_PADDED .pool = {{3}, {2}, PADS(1, 1, 1, 1)}
#define POOL_3_CEIL .pool = {.size = {3}, .stride = {2}}, .pool_overhangs = true
#define RAW_NCHW .fusions = FUSE_RAW_INPUT, .x = DENSE
#define RAW_NHWC .fusions = FUSE_RAW_INPUT, .x = GAPLESS
#define LATE .fusions = FUSE_LATE_RESIDUAL
#define RAMP .fusions = FUSE_RAMP
#define RAMP_AND_LATE .fusions = EPILOGUE_FUSIONS
#define SILU {.kind = ACT_SILU}
#define TO_NCHW .fusions = FUSE_FP32_OUTPUT | FUSE_STRIDED_OUTPUT, .y = DENSE
#define TO_FP32 .fusions = FUSE_FP32_OUTPUT, .y = GAPLESS

/* Shapes and addresses that a kernel for any convolution must take. */
static const conv_row awkward[] = {
    {{1, 1, 1, 1}, 1, POINT},
    {{1, 1, 1, 1}, 3, SAME(3, 1)},
    {{2, 5, 7, 9}, 7, SAME(3, 1), .x = GAPLESS, .y = GAPLESS, .act = RELU},
    {{3, 13, 6, 5}, 19, SAME(3, 2), .x = ODD_SLICE, .y = ODD_SLICE, .residual = IN_PLACE},
    {{2, 16, 9, 8}, 24, SAME(3, 1), .x = SLICE_8, .y = SLICE_8, .residual = APART, .residual_layout = ODD_SLICE},
    {{2, 32, 9, 8}, 32, SAME(3, 1), .y = ODD_SLICE},
    {{2, 32, 9, 8}, 32, POINT, .residual = APART, .residual_layout = SLICE_8},
    {{2, 20, 9, 8}, 21, SAME(3, 1), .x = SLICE, .y = SLICE, .residual = APART, .act = RELU},
    {{2, 58, 7, 7}, 58, POINT, .act = RELU},
    {{1, 7, 11, 13}, 5, .window = {{2, 4}, {3, 1}, {1, 2}, PADS(0, 3, 1, 0)}},
    {{1, 8, 4, 4}, 8, DILATED(12)},
    {{2, 8, 5, 5}, 16, .window = {{1}, PADS(2, 2, 2, 2)}},
    {{1, 16, 3, 300}, 8, .window = {{1, 3}, {1}, {1, 140}, PADS(0, 140, 0, 140)}},
    {{1, 16, 21, 31}, 16, VALID(2, 9)},
    {{2, 6, 1, 50}, 10, .window = {{1, 5}, {1, 2}, PADS(0, 2, 0, 2)}},
    {{2, 15, 8, 8}, 21, SAME(3, 1), .groups = 3, .x = GAPLESS, .y = GAPLESS},
    {{1, 6, 9, 7}, 18, SAME(3, 2), .groups = 6},
    {{1, 96, 9, 9}, 80, SAME(5, 1), .groups = 2, .residual = IN_PLACE, .act = RELU},
    {{1, 300, 5, 5}, 270, POINT, .x = GAPLESS, .y = GAPLESS},
    {{1, 5, 30, 31}, 270, POINT, .residual = IN_PLACE},
    {{2, 5, 9, 9}, 7, SAME(3, 1), .act = RELU, .residual = APART, .nan = true},
};

/* Aligned pixels, as tensor cores and the direct kernels want them. */
static const conv_row aligned[] = {
    {{1, 64, 8, 16}, 64, POINT},
    {{1, 64, 8, 16}, 64, SAME(3, 1)},
    {{2, 16, 13, 11}, 8, SAME(3, 1), .act = RELU},
    {{3, 24, 7, 9}, 72, SAME(5, 1), .x = SLICE, .y = SLICE, .act = RELU},
    {{2, 48, 14, 14}, 200, POINT, .residual = IN_PLACE, .y = SLICE, .act = RELU},
    {{5, 112, 7, 7}, 72, SAME(3, 1), .residual = APART, .residual_layout = SLICE},
    {{1, 208, 14, 14}, 48, SAME(3, 2), .x = SLICE},
    {{3, 528, 5, 5}, 200, POINT, .act = RELU},
    {{2, 64, 7, 7}, 1000, POINT, .residual = APART},
    {{2, 128, 15, 13}, 256, VALID(1, 2)},
    {{2, 32, 17, 18}, 40, SAME(3, 2), .residual = IN_PLACE},
    {{1, 32, 16, 16}, 32, VALID(3, 2)},
    {{2, 16, 12, 15}, 32, SAME(5, 2)},
    {{1, 16, 12, 15}, 24, SAME(7, 1), .act = RELU},
    {{2, 8, 19, 22}, 64, SAME(7, 2)},
    {{2, 32, 14, 12}, 32, DILATED(2), .act = RELU},
    {{1, 64, 9, 9}, 16, DILATED(12)},
    {{2, 32, 10, 12}, 48, .window = {{3}, {2}, PADS(0, 0, 1, 1)}},
    {{2, 24, 10, 12}, 16, .window = {{3, 2}, {1, 2}, {2, 1}, PADS(3, 0, 1, 2)}},
    {{2, 48, 9, 17}, 56, .window = {{1, 7}, PADS(0, 3, 0, 3)}},
    {{2, 48, 17, 9}, 56, .window = {{7, 1}, PADS(3, 0, 3, 0)}, .y = SLICE},
    {{1, 32, 17, 19}, 64, VALID(2, 2)},
    {{1, 16, 25, 22}, 16, VALID(3, 3)},
    {{1, 16, 3, 290}, 24, SAME(3, 1)},
    {{37, 32, 2, 3}, 40, SAME(3, 1), .residual = IN_PLACE},
    {{1, 64, 28, 28}, 128, SAME(3, 1), .residual = IN_PLACE, .act = RELU},
    {{2, 64, 9, 9}, 64, SAME(3, 1), .act = RELU, .residual = APART, .nan = true},
    {{2, 64, 9, 9}, 64, POINT, .act = {ACT_CLIP, 0, 6}, .nan = true},
    {{1, 64, 9, 9}, 64, POINT, .act = RELU, .amplitude = 60000}, /* Some fp16 outputs overflow. */
    /* Deep sums on few pixels, for split-K. */
    {{1, 512, 7, 7}, 128, SAME(3, 1), .act = RELU},
    {{1, 2048, 7, 7}, 136, POINT, .residual = IN_PLACE, .act = RELU},
    {{1, 1096, 3, 5}, 72, POINT, .y = SLICE, .act = {.kind = ACT_SILU}},
    {{2, 328, 6, 6}, 24, SAME(3, 2), .residual = APART},
    /* Several hundred tiles, so that persistent blocks loop. */
    {{7, 16, 83, 79}, 24, SAME(3, 1), .act = RELU},
    {{9, 64, 57, 55}, 72, POINT, .residual = IN_PLACE, .act = RELU},
    {{3, 136, 29, 28}, 1000, POINT, .residual = APART},
    {{13, 64, 56, 56}, 16, SAME(3, 1), .y = SLICE},
};

/* Winograd's tiles lie within a phase: the pixels that are a dilation apart. */
static const conv_row dilated[] = {
    {{1, 32, 16, 16}, 64, DILATED(1)},
    {{2, 72, 19, 35}, 136, DILATED(1), .x = SLICE, .y = SLICE, .residual = APART, .act = RELU},
    {{1, 32, 35, 33}, 16, DILATED(2), .act = RELU},
    {{2, 40, 13, 23}, 24, DILATED(3), .residual = IN_PLACE},
    {{1, 64, 17, 15}, 72, DILATED(4), .act = {.kind = ACT_SILU}},
    {{2, 36, 23, 11}, 10, DILATED(5), .y = SLICE},
    {{1, 32, 25, 29}, 16, DILATED(6), .residual = APART},
    {{1, 32, 6, 31}, 16, DILATED(7)},
    {{3, 96, 9, 33}, 8, DILATED(8), .act = RELU},
    {{2, 64, 13, 7}, 32, DILATED(36)},
    {{2, 32, 1, 1}, 32, DILATED(1)},
    {{12, 32, 9, 11}, 16, DILATED(1), .act = RELU},
    {{2, 32, 21, 38}, 16, .window = {{3}, {1}, {3, 2}, PADS(0, 0, 0, 0)}},
    {{3, 32, 9, 10}, 16, .window = {{3}, {1}, {1, 2}, PADS(3, 0, 2, 5)}},
    {{3, 32, 9, 10}, 16, .window = {{3}, {1}, {1, 2}, PADS(1, 0, 0, 1)}},
    {{2, 32, 21, 20}, 16, DILATED(2), .act = RELU, .nan = true},
    {{1, 64, 9, 9}, 32, DILATED(2), .amplitude = 60000}, /* A sum of two inputs would overflow fp16. */
    {{1, 64, 9, 9}, 32, DILATED(1), .amplitude = 1e30f}, /* Floats far outside fp16's range. */
    {{1, 128, 50, 70}, 264, DILATED(2), .residual = IN_PLACE, .act = RELU},
};

static const conv_row fused[] = {
    {{1, 64, 16, 16}, 64, SAME(3, 1), POOL_2, .act = RELU},
    {{3, 32, 14, 14}, 72, SAME(3, 1), POOL_2, .y = SLICE},
    {{2, 24, 15, 13}, 40, SAME(3, 1), POOL_2, .act = RELU},
    {{2, 16, 11, 21}, 16, SAME(3, 1), POOL_2, .pool_overhangs = true},
    {{1, 16, 37, 70}, 24, VALID(3, 1), POOL_2, .act = {.kind = ACT_SILU}},
    {{1, 512, 6, 6}, 136, SAME(3, 1), POOL_2, .act = RELU},
    {{2, 64, 10, 10}, 64, SAME(3, 1), POOL_2, .act = RELU, .nan = true},
    {{4, 16, 112, 110}, 24, SAME(3, 1), POOL_2, .act = RELU},
    {{2, 32, 13, 17}, 72, POINT, LATE, .residual = APART, .act = RELU},
    {{1, 256, 9, 8}, 64, DILATED(2), LATE, .residual = IN_PLACE, .act = {ACT_CLIP, -0.5f, 1}},
    {{2, 64, 9, 9}, 24, SAME(3, 1), LATE, .residual = APART, .act = RELU, .nan = true},
    {{2, 64, 9, 11}, 24, POINT, TO_FP32},
    {{2, 48, 9, 7}, 21, SAME(3, 1), .fusions = FUSE_FP32_OUTPUT, .y = SLICE, .act = RELU},
    {{2, 32, 5, 7}, 40, POINT, TO_FP32, .residual = APART},
};

/* Products with a constant matrix: classifiers, and the gates of squeeze-and-excite. */
static const conv_row products[] = {
    {{1, 2048, 1, 1}, 1000, POINT, TO_FP32},
    {{1, 4096, 1, 1}, 72, POINT, .act = RELU},
    {{2, 100, 1, 1}, 10, POINT, .x = GAPLESS, .y = GAPLESS},
    {{3, 528, 1, 1}, 37, POINT, TO_FP32},
    {{4, 24, 1, 1}, 200, POINT, .x = SLICE, .y = SLICE, .act = {.kind = ACT_SIGMOID}},
    {{5, 72, 1, 1}, 24, POINT, .residual = IN_PLACE, .act = RELU},
    {{1, 77, 2, 3}, 13, POINT, .x = ODD_SLICE, .y = ODD_SLICE},
    {{1, 96, 1, 50}, 40, POINT, .x = SLICE, .y = SLICE, .act = {.kind = ACT_GELU}},
    {{1, 20, 1, 131}, 21, POINT, .x = GAPLESS, .y = ODD_SLICE},
    {{7, 1280, 1, 1}, 40, POINT, .residual = APART},
    {{8, 1024, 1, 1}, 104, POINT, TO_FP32},
    {{9, 512, 1, 1}, 1000, POINT, TO_FP32},
    {{70, 1024, 1, 1}, 200, POINT, TO_FP32},
    {{2, 64, 1, 1}, 64, POINT, .act = RELU, .nan = true},
    {{1, 512, 7, 7}, 40, VALID(7, 1), .x = GAPLESS, .act = RELU},
    {{8, 256, 6, 6}, 24, VALID(6, 1), .x = GAPLESS, TO_FP32},
    {{19, 64, 4, 3}, 72, .window = {.size = {4, 3}}, .x = GAPLESS, .act = RELU},
    {{3, 5, 3, 3}, 9, VALID(3, 1), .x = GAPLESS, .y = GAPLESS},
    {{1, 2048, 7, 7}, 1000, POINT, .fusions = FUSE_AVERAGED_INPUT | FUSE_FP32_OUTPUT, .y = GAPLESS},
    {{3, 1024, 7, 7}, 37, POINT, .fusions = FUSE_AVERAGED_INPUT | FUSE_FP32_OUTPUT, .y = GAPLESS},
    {{8, 96, 5, 9}, 24, POINT, .fusions = FUSE_AVERAGED_INPUT, .x = SLICE, .act = {.kind = ACT_SILU}},
    {{2, 20, 28, 28}, 6, POINT, .fusions = FUSE_AVERAGED_INPUT, .act = RELU, .nan = true},
};

static const conv_row grouped[] = {
    {{2, 32, 14, 15}, 32, SAME(3, 1), .groups = 32, .act = {ACT_CLIP, 0, 6}},
    {{3, 24, 13, 18}, 24, SAME(3, 2), .groups = 24, .x = SLICE, .y = SLICE},
    {{1, 72, 9, 11}, 72, SAME(5, 1), .groups = 72, .residual = IN_PLACE, .act = {.kind = ACT_SILU}},
    {{2, 40, 15, 12}, 40, SAME(5, 2), .groups = 40},
    {{2, 96, 7, 10}, 96, SAME(7, 1), .groups = 96, .residual = APART},
    {{1, 16, 17, 16}, 16, SAME(7, 2), .groups = 16},
    {{1, 528, 4, 3}, 528, SAME(3, 1), .groups = 528},
    {{2, 58, 9, 9}, 58, SAME(3, 2), .groups = 58},
    {{2, 13, 9, 9}, 13, SAME(3, 1), .groups = 13, .x = ODD_SLICE, .y = SLICE_8},
    {{1, 32, 12, 12}, 32, .window = {{3}, {2}, PADS(0, 0, 1, 1)}, .groups = 32},
    {{1, 32, 12, 12}, 32, DILATED(2), .groups = 32},
    {{2, 16, 9, 9}, 16, SAME(3, 1), .groups = 16, .act = RELU, .nan = true},
    {{4, 32, 75, 77}, 32, SAME(3, 1), .groups = 32, .act = RELU},
    {{2, 128, 9, 11}, 128, SAME(3, 1), .groups = 32, .act = RELU},
    {{2, 24, 14, 13}, 24, SAME(3, 2), .groups = 6, .y = SLICE},
    {{2, 64, 13, 9}, 64, SAME(3, 2), .groups = 8, .x = SLICE},
    {{1, 56, 19, 21}, 56, SAME(3, 1), .groups = 7, .residual = IN_PLACE, .act = RELU},
    {{3, 48, 7, 7}, 48, SAME(3, 1), .groups = 3, .residual = APART},
    {{1, 128, 14, 14}, 128, SAME(3, 2), .groups = 8, .act = {.kind = ACT_SILU}},
    {{2, 96, 7, 8}, 96, SAME(3, 1), .groups = 3, .act = RELU},
    {{1, 128, 9, 9}, 128, SAME(3, 2), .groups = 4},
    {{2, 64, 8, 8}, 128, POINT, .groups = 4},
    {{2, 64, 5, 6}, 64, SAME(3, 1), .groups = 4, TO_FP32},
    {{2, 24, 5, 6}, 24, SAME(3, 1), .groups = 24, TO_FP32},
    {{2, 64, 9, 9}, 64, SAME(3, 1), .groups = 8, .act = RELU, .nan = true},
};

/* Few channels on both sides, in rows that divide into runs of 2, 4 or 8 pixels. */
static const conv_row narrow[] = {
    {{2, 32, 13, 22}, 32, SAME(3, 1), .residual = IN_PLACE, .act = RELU},
    {{2, 16, 11, 36}, 16, SAME(3, 1), .residual = APART, .act = RELU, LATE},
    {{1, 8, 17, 40}, 8, SAME(3, 1), .act = {.kind = ACT_SILU}},
    {{3, 8, 9, 8}, 24, .window = {{5, 3}, {2, 1}, PADS(2, 1, 1, 1)}},
    {{1, 24, 7, 2}, 8, SAME(3, 1)},
};

/* Last layers: masks and colour images. */
static const conv_row heads[] = {
    {{2, 32, 35, 67}, 1, SAME(3, 1), TO_FP32, .act = {.kind = ACT_SIGMOID}},
    {{1, 72, 19, 33}, 3, SAME(3, 1), .x = SLICE, .residual = IN_PLACE},
    {{2, 64, 9, 40}, 1, POINT, TO_FP32},
    {{1, 8, 33, 31}, 2, SAME(7, 1), .y = ODD_SLICE, .act = RELU},
    {{2, 24, 17, 37}, 7, .window = {{2, 3}, {1}, {3, 2}, PADS(4, 0, 1, 3)}, .residual = APART},
    {{2, 16, 9, 9}, 2, SAME(3, 1), .act = RELU, .nan = true},
};

/* First layers. */
static const conv_row stems[] = {
    {{2, 3, 37, 45}, 64, SAME(7, 2), .act = RELU},
    {{2, 3, 37, 45}, 64, SAME(7, 2), .x = GAPLESS},
    {{1, 4, 21, 70}, 32, SAME(3, 1), .x = SLICE, .y = SLICE},
    {{1, 3, 47, 43}, 96, .window = {{11}, {4}, PADS(2, 2, 2, 2)}},
    {{2, 3, 32, 32}, 64, SAME(7, 2), RAW_NCHW, .act = RELU},
    {{1, 3, 75, 141}, 64, SAME(7, 2), RAW_NHWC, .y = SLICE},
    {{2, 3, 35, 71}, 64, SAME(3, 1), RAW_NCHW, .act = RELU},
    {{2, 3, 41, 150}, 32, SAME(3, 2), RAW_NCHW, .act = {ACT_CLIP, 0, 6}},
    {{1, 3, 40, 40}, 16, .window = {{3}, {2}, PADS(0, 0, 1, 1)}, RAW_NHWC, .act = {.kind = ACT_SILU}},
    {{2, 3, 33, 31}, 24, VALID(3, 2), RAW_NCHW, .raw_storage = true},
    {{2, 3, 33, 31}, 40, SAME(3, 1), RAW_NHWC, .raw_storage = true},
    {{3, 1, 28, 28}, 16, SAME(5, 1), RAW_NCHW, .act = RELU},
    {{1, 2, 30, 27}, 48, .window = {{3, 5}, {1, 2}, PADS(1, 2, 0, 1)}, RAW_NCHW},
    {{2, 4, 23, 38}, 80, SAME(7, 2), RAW_NHWC},
    {{2, 3, 36, 68}, 96, VALID(4, 4), RAW_NCHW},
    {{1, 3, 63, 67}, 64, .window = {{11}, {4}, PADS(2, 2, 2, 2)}, RAW_NCHW, POOL_3_CEIL, .act = RELU},
    {{2, 3, 32, 32}, 64, SAME(7, 2), RAW_NCHW, POOL_3_PADDED, .act = RELU},
    {{1, 3, 85, 150}, 64, SAME(7, 2), RAW_NCHW, POOL_3_PADDED, .y = SLICE},
    {{2, 3, 72, 140}, 64, SAME(7, 2), RAW_NHWC, POOL_3_CEIL, .act = RELU},
    {{2, 3, 39, 48}, 96, VALID(7, 2), RAW_NCHW, POOL_3_CEIL},
    {{2, 3, 45, 42}, 24, SAME(3, 2), POOL_3_PADDED, .act = RELU},
    {{2, 3, 38, 75}, 32, SAME(3, 1), RAW_NCHW, POOL_2, .act = RELU},
    {{2, 1, 29, 28}, 16, VALID(5, 1), RAW_NCHW, POOL_2, .act = {.kind = ACT_SILU}},
    {{2, 3, 40, 40}, 64, SAME(7, 2), RAW_NCHW, POOL_3_PADDED, .act = RELU, .nan = true},
    {{2, 3, 20, 20}, 32, SAME(3, 1), RAW_NCHW, .act = RELU, .nan = true},
    {{2, 3, 21, 24}, 16, SAME(7, 2), RAW_NCHW, .amplitude = 1e30f}, /* Floats far outside fp16's range. */
    {{2, 3, 21, 24}, 16, SAME(3, 1), RAW_NCHW, POOL_2, .amplitude = 3e4f},
    {{4, 3, 224, 224}, 64, SAME(7, 2), RAW_NCHW, POOL_3_PADDED, .act = RELU},
    {{3, 3, 224, 224}, 16, SAME(3, 1), RAW_NCHW, .act = RELU},
};

static const conv_row transposed[] = {
    {{1, 1, 1, 1}, 1, VALID(3, 1)},
    {{2, 32, 7, 9}, 16, VALID(2, 2), .act = RELU},
    {{2, 16, 8, 7}, 24, SAME(3, 2), .output_padding = {1, 1}, .x = SLICE, .y = SLICE},
    {{1, 64, 12, 11}, 72, .window = {{4}, {2}, PADS(1, 1, 1, 1)}, .act = {.kind = ACT_SILU}},
    {{2, 5, 6, 7}, 3, .window = {{3, 2}, {3, 2}, {2, 3}, PADS(1, 0, 2, 1)}, .x = ODD_SLICE, .y = ODD_SLICE},
    {{1, 8, 5, 5}, 8, VALID(2, 3), .output_padding = {2, 0}}, /* Some outputs see no tap. */
    {{1, 8, 6, 6}, 8, .window = {{3}, {2}, {2}, PADS(2, 2, 2, 2)}},
    {{2, 12, 5, 6}, 9, SAME(3, 2), .groups = 3, .x = GAPLESS, .y = GAPLESS},
    {{1, 21, 4, 5}, 21, .window = {{16}, {8}, PADS(4, 4, 4, 4)}},
    {{2, 24, 6, 5}, 24, .window = {{4}, {2}, PADS(1, 1, 1, 1)}, .groups = 24},
    {{1, 300, 3, 4}, 20, SAME(3, 1)},
    {{3, 136, 9, 19}, 16, SAME(3, 2), .output_padding = {1, 1}, .act = RELU},
    {{2, 32, 17, 9}, 40, SAME(3, 2)}, /* The phases differ in size. */
    {{2, 24, 1, 1}, 8, VALID(4, 2)},
    {{2, 16, 1, 9}, 8, .window = {{1, 5}, {1, 3}, PADS(0, 1, 0, 1)}},
    {{2, 16, 9, 8}, 24, .window = {{4, 3}, {2, 1}, PADS(5, 0, 2, 3)}}, /* The pads skip whole input rows. */
    {{1, 72, 11, 9}, 64, VALID(2, 2), .y = SLICE},
    {{2, 64, 70, 75}, 32, .window = {{4}, {2}, PADS(1, 1, 1, 1)}, .act = RELU},
    {{2, 16, 5, 5}, 16, VALID(2, 2), .act = RELU, .nan = true},
    {{3, 128, 9, 10}, 128, VALID(2, 2), .act = SILU},
    {{2, 40, 5, 9}, 64, .window = {.size = {3, 2}, .stride = {3, 2}}, .x = SLICE},
    {{2, 24, 19, 21}, 1, VALID(2, 2), TO_FP32, .act = {.kind = ACT_SIGMOID}},
    {{2, 16, 9, 21}, 2, .window = {{4}, {2}, PADS(1, 1, 1, 1)}, TO_NCHW},
    {{2, 3, 9, 11}, 10, SAME(3, 2), RAMP, .owns_gap = true},
};

/* Each of these runs with every activation. */
/* What follows the sum, in each family, and outputs that are not plain pixels. */
static const conv_row epilogues[] = {
    {{2, 64, 9, 11}, 72, SAME(3, 1), LATE, .residual = APART, .act = SILU},
    {{2, 16, 12, 16}, 16, SAME(3, 1), LATE, .residual = IN_PLACE, .act = SILU},
    {{1, 512, 7, 7}, 64, SAME(3, 1), RAMP_AND_LATE, .residual = APART, .act = {.kind = ACT_GELU}},
    {{1, 512, 7, 7}, 64, SAME(3, 1), .residual = APART, .act = SILU},
    {{2, 40, 30, 31}, 136, POINT, RAMP, .residual = IN_PLACE, .act = RELU},
    {{2, 20, 9, 8}, 13, SAME(3, 2), RAMP_AND_LATE, .residual = APART, .y = SLICE},
    {{2, 3, 33, 35}, 12, SAME(3, 2), .fusions = FUSE_RAW_INPUT | FUSE_RAMP, .x = DENSE, .owns_gap = true},
    {{2, 3, 32, 36}, 96, VALID(4, 4), RAW_NCHW},
    {{2, 3, 22, 140}, 32, SAME(3, 2), RAW_NCHW, .act = SILU},
    {{2, 32, 9, 9}, 48, POINT, .groups = 2, RAMP_AND_LATE, .residual = APART},
    {{2, 24, 9, 16}, 24, SAME(3, 1), .groups = 24, RAMP_AND_LATE, .residual = APART, .act = SILU},
    {{2, 42, 9, 16}, 42, SAME(5, 1), .groups = 42, RAMP_AND_LATE, .residual = IN_PLACE, .owns_gap = true},
    {{2, 58, 20, 21}, 58, POINT, .owns_gap = true, .act = {ACT_LEAKY_RELU, 0.1f, 0}},
    {{2, 116, 9, 10}, 116, SAME(3, 1), .owns_gap = true, .residual = IN_PLACE},
    {{2, 58, 9, 10}, 58, SAME(3, 2), .groups = 58, .owns_gap = true},
    {{3, 2, 21, 37}, 2, SAME(3, 1), .owns_gap = true},
    {{3, 2, 21, 37}, 2, SAME(3, 1), TO_NCHW},
    {{3, 72, 13, 15}, 24, POINT, .fusions = FUSE_GATED_INPUT, .residual = APART},
    {{5, 672, 3, 3}, 40, POINT, .fusions = FUSE_GATED_INPUT, .x = SLICE},
    {{2, 16, 9, 1}, 16, POINT, .fusions = FUSE_GATED_INPUT},
    {{2, 20, 15, 9}, 20, SAME(3, 1), .groups = 20, .mean_tile = {7, 2}, .act = SILU},
    {{2, 24, 15, 9}, 24, SAME(3, 2), .groups = 24, .mean_tile = {2, 2}},
    {{3, 35, 14, 17}, 35, SAME(5, 1), .groups = 35, .mean_tile = {4, 7}, .act = RELU},
    {{2, 40, 14, 30}, 40, SAME(5, 2), .groups = 40, .mean_tile = {1, 7}},
    {{2, 64, 9, 13}, 21, POINT, TO_NCHW, .act = {.kind = ACT_SIGMOID}},
    {{3, 80, 10, 20}, 80, POINT, .fusions = FUSE_STRIDED_OUTPUT, .image_gap = 160},
    {{3, 32, 5, 9}, 64, SAME(3, 1), .fusions = FUSE_STRIDED_OUTPUT, .image_gap = 64, .residual = APART},
    {{3, 80, 41, 35}, 80, SAME(3, 1), .act = SILU},
    {{2, 32, 37, 45}, 48, SAME(3, 2), LATE, .residual = APART, .x = SLICE, .act = SILU},
    {{2, 44, 18, 20}, 96, .window = {{3, 2}, {1, 2}, {2, 3}, PADS(0, 2, 1, 0)}, .y = SLICE},
    {{4, 16, 72, 72}, 32, SAME(3, 1), .residual = IN_PLACE},
};

static const conv_row large_depthwise[] = {
    {{5, 40, 7, 7}, 40, SAME(7, 1), .groups = 40},
    {{2, 72, 29, 30}, 72, SAME(5, 2), .groups = 72, .act = SILU},
    {{2, 24, 19, 37}, 24, SAME(9, 1), .groups = 24, .x = SLICE, .y = SLICE, .act = RELU},
    {{1, 35, 16, 15}, 35, SAME(13, 1), .groups = 35, .residual = APART},
    {{2, 16, 17, 18}, 16, SAME(11, 2), .groups = 16},
    {{2, 40, 20, 23}, 40, SAME(31, 1), .groups = 40, .act = SILU},
    {{1, 16, 22, 30}, 16, .window = {{17}, {2, 1}, PADS(8, 8, 8, 8)}, .groups = 16},
    {{1, 8, 30, 28}, 8, .window = {{15}, {1}, {2}, PADS(14, 13, 14, 9)}, .groups = 8},
    {{3, 32, 15, 23}, 32, DILATED(3), .groups = 32, .residual = IN_PLACE},
    {{2, 16, 13, 20}, 16, .window = {{5}, {1}, {2}, PADS(4, 3, 4, 5)}, .groups = 16},
    {{2, 16, 24, 9}, 16, .window = {{21, 1}, PADS(10, 0, 10, 0)}, .groups = 16},
};

static const conv_row activated[] = {
    {{1, 3, 18, 20}, 16, SAME(3, 2), RAW_NCHW},
    {{1, 16, 6, 8}, 16, SAME(5, 1), .groups = 16},
    {{2, 32, 5, 7}, 40, SAME(3, 1), .residual = APART},
    {{3, 40, 1, 1}, 24, POINT},
};
/* clang-format on */

static tensor constant(int64_t first, int64_t second, const int size[2])
{
    return lay_out(ELEM_F32, (int64_t[MAX_RANK]){first, second, size[0], size[1]}, DENSE, 0);
}

static void set_output_dims(const conv_row *row, const problem *p, int64_t *dims)
{
    const conv_params *conv = &p->params.conv;
    const window *w = &conv->window;
    for (int axis = 0; axis < 2; axis++) {
        const int64_t size = conv->fusions & FUSE_AVERAGED_INPUT ? 1 : row->dims[AXIS_H + axis];
        const int reach = (w->size[axis] - 1) * w->dilation[axis] + 1;
        const int added = reach + row->output_padding[axis] - w->pad_begin[axis] - w->pad_end[axis];
        int64_t count =
            p->op == OP_CONV ? window_outputs(w, axis, size, false) : (size - 1) * w->stride[axis] + added;
        if (conv->fusions & FUSE_MAX_POOL)
            count = window_outputs(&conv->pool, axis, count, row->pool_overhangs);
        dims[AXIS_H + axis] = count;
    }
}

static void add_tile_means(const conv_row *row, problem *p)
{
    int64_t dims[MAX_RANK] = {row->dims[AXIS_N], row->k};
    for (int axis = 0; axis < 2; axis++) {
        p->params.conv.pool.size[axis] = row->mean_tile[axis];
        dims[AXIS_H + axis] = ceil_div(p->output.dims[AXIS_H + axis], row->mean_tile[axis]);
    }
    p->params.conv.fusions |= FUSE_TILE_MEANS;
    p->outputs[1] = lay_out(p->output.type, dims, USUAL, 0);
}

static void add_conv(case_list *list, operation op, const conv_row *row)
{
    test_case *c = case_add(list, op);
    problem *p = &c->p;
    conv_params *conv = &p->params.conv;
    const elem_type storage = precision_storage(p->precision);
    *conv = (conv_params){.window = window_with_defaults(row->window),
                          .groups = row->groups ? row->groups : 1,
                          .activation = row->act,
                          .fusions = row->fusions};
    if (storage == ELEM_F32) conv->fusions &= ~(unsigned)FUSE_FP32_OUTPUT;
    if (row->pool.size[0]) {
        conv->fusions |= FUSE_MAX_POOL;
        conv->pool = window_with_defaults(row->pool);
    }
    const bool fp32_input = conv->fusions & FUSE_RAW_INPUT && !row->raw_storage;
    const int64_t channels = row->dims[AXIS_C];
    int64_t dims[MAX_RANK] = {row->dims[AXIS_N], row->k};
    set_output_dims(row, p, dims);
    p->output = lay_out(conv->fusions & FUSE_FP32_OUTPUT ? ELEM_F32 : storage, dims, row->y, 0);
    p->inputs[CONV_INPUT] = lay_out(fp32_input ? ELEM_F32 : storage, row->dims, row->x, 0);
    p->inputs[CONV_FILTER] = op == OP_CONV ? constant(row->k, channels / conv->groups, conv->window.size)
                                           : constant(channels, row->k / conv->groups, conv->window.size);
    p->inputs[CONV_BIAS] = tensor_dense(ELEM_F32, 1, &dims[AXIS_C]);
    if (list->count % 3) p->inputs[CONV_SCALE] = p->inputs[CONV_BIAS];
    p->output.owns_gap = row->owns_gap;
    if (conv->fusions & FUSE_GATED_INPUT)
        p->inputs[CONV_GATE] = lay_out(storage, (int64_t[MAX_RANK]){dims[AXIS_N], channels, 1, 1}, row->x, 0);
    if (row->mean_tile[0]) add_tile_means(row, p);
    if (conv->fusions & FUSE_RAMP) p->inputs[CONV_RAMP] = tensor_dense(ELEM_F32, 2, (int64_t[]){row->k, 4});
    p->output.strides[AXIS_N] += row->image_gap;
    c->in_place = row->residual == IN_PLACE;
    if (row->residual)
        p->inputs[CONV_RESIDUAL] = c->in_place ? p->output : lay_out(storage, dims, row->residual_layout, 0);

    c->planted = row->nan ? NAN : 0;
    const float amplitude = c->p.precision == PRECISION_FP16 ? fminf(row->amplitude, 60000) : row->amplitude;
    c->ranges[CONV_INPUT] = (value_range){-amplitude, amplitude};
    if (row->act.kind == ACT_SQRT) c->ranges[CONV_BIAS] = (value_range){20, 30}; /* Every sum is positive. */
}

static int pick(random_stream *random, int low, int high)
{
    return (int)random_int(random, low, high);
}

/* Combinations that nobody thought of. With whole vectors, they reach the fast kernels too. */
static conv_row random_row(random_stream *random, bool whole_vectors)
{
    const int unit = whole_vectors ? 8 : 1;
    conv_row row = {.groups = whole_vectors ? 1 : pick(random, 1, 3)};
    row.dims[AXIS_N] = pick(random, 1, 3);
    row.dims[AXIS_C] = (int64_t)row.groups * unit * pick(random, 1, 10);
    row.k = row.groups * unit * pick(random, 1, 10);
    for (int axis = 0; axis < 2; axis++) {
        window *w = &row.window;
        w->size[axis] = pick(random, 1, 4);
        w->stride[axis] = pick(random, 1, 3);
        w->dilation[axis] = pick(random, 1, 2);
        w->pad_begin[axis] = pick(random, 0, 2);
        w->pad_end[axis] = pick(random, 0, 2);
        row.dims[AXIS_H + axis] = pick(random, 7, 14);
    }
    row.x = (layout)pick(random, USUAL, whole_vectors ? SLICE : ODD_SLICE);
    row.y = (layout)pick(random, USUAL, whole_vectors ? SLICE : ODD_SLICE);
    row.residual = pick(random, NO_RESIDUAL, IN_PLACE);
    row.act = activation_example((activation_kind)pick(random, ACT_NONE, ACT_LEAKY_RELU));
    return row;
}

static void add_rows(case_list *list, operation op, const conv_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) add_conv(list, op, &rows[i]);
}

void add_conv_cases(case_list *list)
{
    add_rows(list, OP_CONV, aligned, COUNT_OF(aligned));
    add_rows(list, OP_CONV, dilated, COUNT_OF(dilated));
    add_rows(list, OP_CONV, fused, COUNT_OF(fused));
    add_rows(list, OP_CONV, stems, COUNT_OF(stems));
    add_rows(list, OP_CONV, narrow, COUNT_OF(narrow));
    add_rows(list, OP_CONV, heads, COUNT_OF(heads));
    add_rows(list, OP_CONV, products, COUNT_OF(products));
    add_rows(list, OP_CONV, grouped, COUNT_OF(grouped));
    add_rows(list, OP_CONV, epilogues, COUNT_OF(epilogues));
    add_rows(list, OP_CONV, large_depthwise, COUNT_OF(large_depthwise));
    add_rows(list, OP_CONV, awkward, COUNT_OF(awkward));
    add_rows(list, OP_CONV_TRANSPOSE, transposed, COUNT_OF(transposed));
    for (size_t i = 0; i < COUNT_OF(activated); i++) {
        conv_row row = activated[i];
        for (int kind = ACT_CLIP; kind < ACTIVATION_COUNT; kind++) {
            row.act = activation_example((activation_kind)kind);
            add_conv(list, OP_CONV, &row);
        }
    }
    random_stream random = {1};
    for (int i = 0; i < 32; i++) {
        conv_row row = random_row(&random, i % 2);
        if (i >= 24) row.residual = NO_RESIDUAL;
        add_conv(list, i < 24 ? OP_CONV : OP_CONV_TRANSPOSE, &row);
    }
}
