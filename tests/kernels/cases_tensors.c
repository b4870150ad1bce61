/* The operations that take any strides. */
#include "tests/kernels/cases.h"

#include <string.h>

typedef struct operand {
    layout layout;
    enum { STORAGE, AS_F32, AS_F16, AS_U8 } type;
    unsigned broadcast; /* Bit i stands for axis i. */
} operand;

typedef struct tensor_row {
    int64_t dims[MAX_RANK]; /* Of input 0. */
    operand a, b, c, y;
    value_range a_range, b_range;
    float planted;
    bool in_place;

    elementwise_params elementwise;
    unsigned axes; /* Of a reduction, a softmax or a layer norm. */
    enum { HALF_PIXEL, ASYMMETRIC, ALIGN_CORNERS } coordinates;
    int64_t to[MAX_RANK]; /* The output's dims, where they differ. */
    int64_t begin[MAX_RANK];
} tensor_row;

enum { N = 1, C = 2, H = 4, W = 8, ALL = 0xff };

/* clang-format off */
#define IN(how) {.layout = (how)}
#define FP32(how) {.layout = (how), .type = AS_F32}
#define CONSTANT_ALONG(axes) {DENSE, AS_F32, ALL & ~(axes)}
#define EW(what) .elementwise = {.kind = (what)}
#define EW_RELU(what) .elementwise = {.kind = (what), .activation = RELU}

static const tensor_row elementwise_rows[] = {
    /* Between a model's own tensors and a plan's. */
    {{2, 3, 37, 41}, .a = FP32(DENSE)},
    {{2, 3, 32, 32}, .a = FP32(DENSE), .y = IN(GAPLESS)},
    {{2, 70, 9, 13}, .a = FP32(DENSE), .y = IN(SLICE)},
    {{2, 21, 33, 35}, .y = FP32(DENSE)},
    {{3, 64, 8, 8}, .a = IN(SLICE), .y = FP32(DENSE)},
    {{3, 1000, 1, 1}, .y = FP32(DENSE)},
    {{2, 85, 12, 22}, .a = IN(SLICE), .y = FP32(DENSE), .elementwise.activation.kind = ACT_SIGMOID, .planted = NAN},
    {{2, 24, 10, 12}, .y = IN(DENSE)},
    {{2, 72, 6, 6}, .a = FP32(DENSE), EW_RELU(EW_COPY)},
    {{3, 16, 4, 6}, .a = IN(DENSE), .y = IN(SLICE)},
    {{2, 3, 19, 23}, .a = {.layout = DENSE, .type = AS_U8}},
    {{2, 3, 16, 16}, .a = {.layout = GAPLESS, .type = AS_U8}},
    {{4099}, .a = {.layout = DENSE, .type = AS_U8}},
    {{2, 3, 9, 9}, .a = {.layout = GAPLESS, .type = AS_U8}, .b = CONSTANT_ALONG(C), .c = CONSTANT_ALONG(C), EW(EW_MUL_ADD)},
    {{2, 5, 19, 23}, .a = {.layout = DENSE, .type = AS_F16}},
    {{2, 5, 19, 23}, .y = {.layout = DENSE, .type = AS_F16}},
    /* Copies. */
    {{1}, EW(EW_COPY)},
    {{2, 24, 7, 9}, .y = IN(SLICE)},
    {{2, 13, 7, 9}, .a = IN(GAPLESS), .y = IN(ODD_SLICE)},
    {{2, 16, 7, 9}, .a = IN(SLICE_8), .y = IN(SLICE)},
    {{67, 131}, .a = IN(COLUMNS)},
    {{2, 2, 29, 5, 7}, .a = IN(COLUMNS)},
    {{24, 3, 14, 4}, .a = IN(COLUMNS), .y = IN(DENSE)},
    {{2, 3, 2, 3, 2, 3, 2, 5}, .a = IN(COLUMNS), .y = IN(STEPPED)},
    {{3, 16, 40}, .a = IN(BACKWARDS)},
    {{2, 8, 5, 6}, .a = {.broadcast = C | W}},
    /* Arithmetic, and broadcasts. */
    {{2, 64, 9, 7}, EW_RELU(EW_ADD), .in_place = true},
    {{2, 20, 9, 7}, EW_RELU(EW_ADD), .a = IN(SLICE), .y = IN(SLICE)},
    {{2, 32, 9, 7}, EW(EW_ADD), .b = IN(DENSE)},
    {{1003}, EW(EW_SUB)},
    {{1024}, EW(EW_SUB), .b = IN(ODD_DENSE)},
    {{3, 48, 5, 7}, EW(EW_MUL), .b = {.broadcast = H | W}},
    {{3, 48, 5, 7}, EW(EW_SUB), .a = CONSTANT_ALONG(0)},
    {{2, 16, 5, 7}, EW(EW_MUL), .b = {.broadcast = C}},
    {{2, 40, 5, 7}, EW(EW_DIV), .b_range = {0.3f, 3}},
    {{5, 7, 9}, EW(EW_DIV), .b = CONSTANT_ALONG(2), .b_range = {-3, -0.3f}},
    {{2, 16, 5, 7}, EW(EW_POW), .a_range = {0.2f, 3}},
    {{2, 16, 5, 7}, EW(EW_POW), .b = CONSTANT_ALONG(0), .b_range = {2, 2}},
    {{7, 33}, EW(EW_POW), .b = CONSTANT_ALONG(0), .b_range = {3, 3}},
    {{2, 24, 5, 7}, EW(EW_PRELU), .b = CONSTANT_ALONG(C), .planted = NAN},
    {{2, 72, 5, 7}, EW_RELU(EW_MUL_ADD), .a = IN(SLICE), .b = CONSTANT_ALONG(C), .c = CONSTANT_ALONG(C)},
    {{2, 13, 5, 7}, EW(EW_MUL_ADD), .a = FP32(DENSE), .b = CONSTANT_ALONG(C), .c = CONSTANT_ALONG(C)},
    {{2, 16, 5, 7}, EW(EW_MUL_ADD), .b = {.broadcast = H | W}},
    {{3, 5, 7}, EW(EW_MUL_ADD), .a = IN(STEPPED), .b = IN(BACKWARDS), .c = IN(COLUMNS)},
    {{2, 16, 5, 7}, EW_RELU(EW_ADD), .planted = NAN},
    {{512}, EW(EW_MUL), .a_range = {-500, 500}, .b_range = {-500, 500}}, /* Some fp16 outputs overflow. */
    {{512}, EW(EW_MUL), .a_range = {-0.01f, 0.01f}, .b_range = {-0.01f, 0.01f}}, /* Some are subnormal. */
    {{5, 64, 67, 69}, EW_RELU(EW_ADD)},
};

/* Each of these runs with every activation. */
static const tensor_row activated_rows[] = {
    {{2, 16, 5, 7}, .a_range = {-6, 6}, .planted = NAN},
    {{301}, .a = IN(STEPPED), .a_range = {-100, 100}},
};

/* Means that stay fp32 in a 16-bit plan. */
static const tensor_row wide_mean_rows[] = {
    {{2, 24, 9, 7}, .y = FP32(SLICE), .to = {2, 24, 1, 1}, .axes = H | W},
    {{1, 16, 96, 96}, .y = FP32(DENSE), .to = {1, 16, 1, 1}, .axes = H | W},
    {{2, 13, 9, 7}, .y = FP32(USUAL), .to = {2, 13, 1, 1}, .axes = H | W},
    {{2, 24, 9, 7}, .y = FP32(USUAL), .to = {2, 1, 9, 7}, .axes = C},
};

/* Each runs as a mean, a maximum, a softmax and a layer norm, and along one axis as a soft argmax. */
static const tensor_row across_rows[] = {
    {{1}, .axes = 1},
    {{2, 2048, 7, 7}, .axes = H | W},
    {{3, 20, 5, 9}, .axes = H | W, .a = IN(SLICE), .y = IN(SLICE)},
    {{2, 13, 5, 9}, .axes = H | W, .a = IN(ODD_SLICE), .y = IN(ODD_SLICE)},
    {{1, 16, 57, 61}, .axes = H | W},
    {{2, 96, 7, 9}, .axes = C},
    {{2, 21, 9, 11}, .axes = C, .y = IN(DENSE)},
    {{2, 768, 2, 3}, .axes = C, .a = IN(SLICE), .y = IN(SLICE_8)},
    {{3, 1000, 1, 1}, .axes = C | H | W},
    {{2, 10, 3, 5}, .axes = C | H | W},
    {{5, 1000}, .axes = 2},
    {{2, 21843}, .axes = 2, .a = IN(ODD_DENSE)},
    {{33, 70}, .axes = 1},
    {{3, 4, 5, 6, 7}, .axes = 1 | 4 | 16, .a = IN(BACKWARDS), .y = IN(COLUMNS)},
    {{4, 1, 9}, .axes = 2, .a = IN(STEPPED)},
    {{7, 9, 11}, .axes = 7},
    {{9, 96}, .axes = 2, .a_range = {196, 204}}, /* exp overflows, and a one-pass variance cancels. */
    {{9, 96}, .axes = 2, .a_range = {-300, -200}},
    {{12, 40}, .axes = 2, .planted = NAN},
    {{2, 16, 5, 5}, .axes = H | W, .planted = NAN},
};

static const tensor_row masked_softmax = {{4, 9}, .axes = 2, .planted = -INFINITY};

/* The dims of the left matrices, and of the results. */
static const tensor_row matmul_rows[] = {
    {{1, 1}, .to = {1, 1}},
    {{64, 128}, .to = {64, 96}},
    {{37, 53}, .to = {37, 29}},
    {{1, 700}, .to = {1, 40}, .b = IN(SWAPPED)},
    {{101, 19}, .to = {101, 270}, .a = IN(SWAPPED)},
    {{3, 49, 32}, .to = {3, 49, 56}, .b = IN(SWAPPED)},
    {{3, 16, 24}, .to = {3, 16, 40}, .y = IN(SWAPPED)},
    {{3, 17, 24}, .to = {3, 17, 8}, .b = {.broadcast = 1}},
    {{3, 16, 24}, .to = {3, 16, 8}, .a = {DENSE, AS_F32, 1}},
    {{2, 3, 16, 32}, .to = {2, 3, 16, 24}, .a = IN(DENSE), .b = IN(DENSE), .y = IN(DENSE)},
    {{2, 3, 9, 11}, .to = {2, 3, 9, 5}, .a = {.layout = DENSE, .broadcast = N}, .b = {.layout = DENSE, .broadcast = C}},
    {{2, 16, 16}, .to = {2, 16, 16}, .a = IN(ODD_DENSE), .y = IN(ODD_DENSE)},
    {{2, 9, 13}, .to = {2, 9, 7}, .a = IN(STEPPED), .b = IN(BACKWARDS), .y = IN(STEPPED)},
};

/* Each runs as every kind of resize. */
static const tensor_row resize_rows[] = {
    {{2, 16, 5, 7}, .to = {2, 16, 10, 14}, .coordinates = ASYMMETRIC, .y = IN(SLICE)},
    {{1, 21, 7, 6}, .to = {1, 21, 28, 45}},
    {{1, 21, 5, 4}, .to = {1, 21, 19, 23}, .y = IN(DENSE)},
    {{2, 24, 1, 1}, .to = {2, 24, 7, 7}, .a = IN(SLICE)},
    {{1, 8, 12, 14}, .to = {1, 8, 6, 5}, .a = IN(ODD_SLICE)},
    {{1, 5, 4, 6}, .to = {1, 5, 7, 11}, .coordinates = ALIGN_CORNERS, .y = IN(GAPLESS)},
    {{2, 8, 3, 4}, .to = {3, 16, 5, 2}},
    {{3, 170}, .to = {3, 300}, .a = IN(BACKWARDS)},
};

/* Each runs as every kind of pad. */
static const tensor_row pad_rows[] = {
    {{2, 16, 5, 7}, .to = {2, 16, 8, 11}, .begin = {0, 0, 1, 3}},
    {{2, 3, 9, 8}, .to = {2, 3, 15, 14}, .begin = {0, 0, 3, 3}, .a = IN(DENSE), .y = IN(SLICE)},
    {{2, 16, 3, 4}, .to = {3, 32, 3, 4}, .begin = {1, 8}},
    {{1, 13, 3, 4}, .to = {1, 20, 4, 4}, .begin = {0, 3}, .y = IN(ODD_SLICE)},
    {{1, 3, 4}, .to = {3, 17, 300}, .begin = {1, 8, 11}, .a = IN(BACKWARDS)}, /* Wider than the input. */
};

/* The axis is the one whose size changes. */
static const tensor_row gather_rows[] = {
    {{2, 3, 9, 11}, .to = {2, 1, 9, 11}, .a = IN(DENSE)},
    {{2, 24, 5, 7}, .to = {2, 16, 5, 7}, .y = IN(SLICE)},
    {{2, 16, 5, 7}, .to = {2, 16, 9, 7}, .a = IN(SLICE)},
    {{5, 16, 2, 3}, .to = {3, 16, 2, 3}, .y = IN(ODD_SLICE)},
    {{3, 5000}, .to = {3, 300}, .a = IN(BACKWARDS)},
    {{7}, .to = {1}},
};
/* clang-format on */

static tensor tensor_of(const case_list *list, operand given, const int64_t *dims)
{
    const elem_type types[] = {precision_storage(list->precision), ELEM_F32, ELEM_F16, ELEM_U8};
    return lay_out(types[given.type], dims, given.layout, given.broadcast);
}

static test_case *add_row(case_list *list, operation op, const tensor_row *row, int input_count)
{
    test_case *c = case_add(list, op);
    const operand inputs[] = {row->a, row->b, row->c};
    for (int i = 0; i < input_count; i++) c->p.inputs[i] = tensor_of(list, inputs[i], row->dims);
    c->p.output = tensor_of(list, row->y, row->to[0] ? row->to : row->dims);
    c->ranges[0] = row->a.type == AS_U8 ? (value_range){0, 255} : row->a_range;
    c->ranges[1] = row->b_range;
    c->planted = row->planted;
    c->in_place = row->in_place;
    return c;
}

static void add_elementwise(case_list *list, const tensor_row *row)
{
    const elementwise_kind kind = row->elementwise.kind;
    const int input_count = kind == EW_COPY ? 1 : kind == EW_MUL_ADD ? 3 : 2;
    add_row(list, OP_ELEMENTWISE, row, input_count)->p.params.elementwise = row->elementwise;
}

static void add_soft_argmax(case_list *list, tensor_row row)
{
    int64_t table_dims[MAX_RANK] = {0};
    for (int axis = 0; axis < MAX_RANK && row.dims[axis]; axis++)
        table_dims[axis] = row.axes >> axis & 1 ? row.dims[axis] : 1;
    for (int wide = 0; wide < 2; wide++) {
        if (wide) row.y = (operand)FP32(DENSE);
        problem *p = &add_row(list, OP_SOFT_ARGMAX, &row, 1)->p;
        p->inputs[1] = lay_out(ELEM_F32, table_dims, DENSE, 0);
        p->params.across.axes = row.axes;
    }
}

static void add_across(case_list *list, tensor_row row)
{
    across_params params = {.axes = row.axes, .epsilon = 1e-2f};
    row.b = row.c = (operand)CONSTANT_ALONG(row.axes);
    add_row(list, OP_LAYER_NORM, &row, 3)->p.params.across = params;
    add_row(list, OP_SOFTMAX, &row, 1)->p.params.across = params;

    tensor_row to_model_output = row;
    to_model_output.y = (operand)FP32(DENSE);
    if (row.axes & C) add_row(list, OP_SOFTMAX, &to_model_output, 1)->p.params.across = params;

    for (int axis = 0; axis < MAX_RANK; axis++) row.to[axis] = row.axes >> axis & 1 ? 1 : row.dims[axis];
    add_row(list, OP_REDUCE, &row, 1)->p.params.across = params;
    if (__builtin_popcount(row.axes) == 1) add_soft_argmax(list, row);
    params.kind = REDUCE_MAX;
    add_row(list, OP_REDUCE, &row, 1)->p.params.across = params;
}

static void add_matmul(case_list *list, const tensor_row *row)
{
    problem *p = &add_row(list, OP_MATMUL, row, 1)->p;
    int64_t dims[MAX_RANK];
    memcpy(dims, row->to, sizeof dims);
    dims[p->output.rank - 2] = row->dims[p->output.rank - 1];
    p->inputs[1] = tensor_of(list, row->b, dims);
}

static void add_resize(case_list *list, const tensor_row *row, resize_kind kind)
{
    problem *p = &add_row(list, OP_RESIZE, row, 1)->p;
    p->params.resize.kind = kind;
    for (int axis = 0; axis < p->output.rank; axis++) {
        const double from = (double)row->dims[axis], to = (double)row->to[axis];
        const resize_axis maps[] = {{0.5, from, to, -0.5}, {0, from, to, 0}, {0, from - 1, to - 1, 0}};
        p->params.resize.axes[axis] = from == to ? (resize_axis){0, 1, 1, 0} : maps[row->coordinates];
    }
}

static void add_pad(case_list *list, const tensor_row *row, pad_kind kind)
{
    pad_params *pad = &add_row(list, OP_PAD, row, 1)->p.params.pad;
    *pad = (pad_params){.kind = kind, .value = 2.7f};
    memcpy(pad->begin, row->begin, sizeof pad->begin);
}

static void add_gather(case_list *list, const tensor_row *row)
{
    test_case *c = add_row(list, OP_GATHER, row, 1);
    int axis = 0;
    while (row->dims[axis] == row->to[axis]) axis++;
    c->p.params.gather.axis = axis;
    c->p.inputs[1] = tensor_dense(ELEM_I32, 1, &row->to[axis]);
    c->ranges[1] = (value_range){0, (float)(row->dims[axis] - 1)};
}

/* x, a number for each channel, and a map, in as many links as there is room for. */
static void add_chain(case_list *list, const int64_t dims[MAX_RANK], layout how, elementwise_params params,
                      int inputs)
{
    const operand each_channel = {.layout = DENSE, .type = AS_F32, .broadcast = N | H | W};
    test_case *c = add_row(list, OP_ELEMENTWISE,
                           &(tensor_row){{dims[0], dims[1], dims[2], dims[3]}, .a = {.layout = how}}, 1);
    for (int i = 1; i < inputs; i++) {
        c->p.inputs[i] =
            tensor_of(list, i == 2 && inputs == 4 ? (operand){.layout = how} : each_channel, dims);
        c->ranges[i] = (value_range){0.5f, 2};
    }
    c->p.params.elementwise = params;
}

static void add_chains(case_list *list)
{
    static const int64_t sizes[][MAX_RANK] = {{2, 24, 9, 7}, {3, 13, 5, 6}, {1, 64, 40, 33}};
    const activation silu = {.kind = ACT_SILU}, relu = RELU;
    const elementwise_params longest = {EW_MUL_ADD, silu, {{.kind = EW_PRELU}, {EW_SUB, true, relu}}};
    const elementwise_params mixed = {
        EW_COPY, silu, {{.kind = EW_DIV}, {EW_ADD, false, relu}, {.kind = EW_MUL}}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (int dense = 0; dense < 2; dense++) {
            add_chain(list, sizes[i], dense ? DENSE : USUAL, longest, 5);
            add_chain(list, sizes[i], dense ? DENSE : USUAL, mixed, 4);
            add_chain(list, sizes[i], dense ? DENSE : USUAL, mixed, 2);
        }
    }
    test_case *c = add_row(list, OP_ELEMENTWISE, &(tensor_row){.dims = {2, 13, 9, 7}}, 2);
    c->p.params.elementwise.kind = EW_ADD;
    c->p.output.owns_gap = true;
}

static void add_shuffle(case_list *list, tensor_row row, int64_t second_channels, bool owns_gap)
{
    test_case *c = add_row(list, OP_SHUFFLE, &row, 1);
    c->p.output.owns_gap = owns_gap;
    c->p.inputs[SHUFFLE_INDICES] = tensor_dense(ELEM_I32, 1, &row.to[AXIS_C]);
    c->ranges[SHUFFLE_INDICES] = (value_range){0, (float)(row.dims[AXIS_C] + second_channels - 1)};
    row.dims[AXIS_C] = second_channels;
    if (second_channels) c->p.inputs[SHUFFLE_SECOND] = tensor_of(list, row.b, row.dims);
}

void add_tensor_cases(case_list *list)
{
    add_chains(list);
    add_across(list, (tensor_row){{3, 197, 5, 2}, .axes = C});
    add_across(list, (tensor_row){{2, 16, 30, 9}, .axes = C});
    add_shuffle(list, (tensor_row){{3, 58, 5, 7}, .to = {3, 58, 5, 7}, .b = IN(SLICE)}, 58, true);
    add_shuffle(list, (tensor_row){{2, 24, 9, 3}, .to = {2, 21, 9, 3}, .y = IN(SLICE)}, 0, false);
    add_shuffle(list, (tensor_row){{1, 5, 3, 3}, .to = {1, 9, 3, 3}, .a = IN(ODD_SLICE), .y = IN(GAPLESS)}, 4,
                false);
    for (size_t i = 0; i < COUNT_OF(elementwise_rows); i++) add_elementwise(list, &elementwise_rows[i]);
    for (size_t i = 0; i < COUNT_OF(activated_rows); i++) {
        tensor_row row = activated_rows[i];
        const int last = row.elementwise.kind == EW_COPY ? LAST_ACTIVATION : ACTIVATION_COUNT - 1;
        for (int kind = ACT_CLIP; kind <= last; kind++) {
            row.elementwise.activation = activation_example((activation_kind)kind);
            add_elementwise(list, &row);
        }
    }
    for (size_t i = 0; i < COUNT_OF(across_rows); i++) add_across(list, across_rows[i]);
    add_row(list, OP_SOFTMAX, &masked_softmax, 1)->p.params.across.axes = masked_softmax.axes;
    for (size_t i = 0; i < COUNT_OF(wide_mean_rows); i++)
        add_row(list, OP_REDUCE, &wide_mean_rows[i], 1)->p.params.across.axes = wide_mean_rows[i].axes;
    for (size_t i = 0; i < COUNT_OF(matmul_rows); i++) add_matmul(list, &matmul_rows[i]);
    for (size_t i = 0; i < COUNT_OF(resize_rows); i++)
        for (int kind = RESIZE_LINEAR; kind <= RESIZE_NEAREST_CEIL; kind++)
            add_resize(list, &resize_rows[i], (resize_kind)kind);
    for (size_t i = 0; i < COUNT_OF(pad_rows); i++)
        for (int kind = PAD_CONSTANT; kind <= PAD_WRAP; kind++) add_pad(list, &pad_rows[i], (pad_kind)kind);
    for (size_t i = 0; i < COUNT_OF(gather_rows); i++) add_gather(list, &gather_rows[i]);
}
