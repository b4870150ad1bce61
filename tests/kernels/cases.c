#include "tests/kernels/cases.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const case_list *cases_in(precision mode)
{
    static case_list lists[PRECISION_COUNT];
    case_list *list = &lists[mode];
    if (list->count == 0) {
        list->precision = mode;
        add_conv_cases(list);
        add_map_cases(list);
        add_tensor_cases(list);
        add_item_cases(list);
        add_quantised_cases(list);
        add_chain_cases(list);
    }
    return list;
}

test_case *case_add(case_list *list, operation op)
{
    assert(list->count < MAX_CASES);
    test_case *c = &list->cases[list->count++];
    c->p.op = op;
    c->p.precision = list->precision;
    return c;
}

bool case_is_large(const test_case *c)
{
    return problem_flops(&c->p) > 3e7 || tensor_elems(&c->p.output) > 300000 ||
           (c->p.op == OP_NMS &&
            tensor_elems(&c->p.output) * tensor_elems(&c->p.inputs[NMS_SCORES]) > 10000000);
}

const char *test_precision_name(precision mode)
{
    static const char *const names[PRECISION_COUNT] = {"fp32", "tf32", "fp16", "bf16"};
    return names[mode];
}

static tensor lay_out_pixels(elem_type type, const int64_t *dims, layout how)
{
    const int64_t vector = 16 / elem_bytes(type), padded = round_up(dims[AXIS_C], vector);
    const int64_t pitch = how == USUAL       ? padded
                          : how == GAPLESS   ? dims[AXIS_C]
                          : how == ODD_SLICE ? (dims[AXIS_C] + 2) | 1
                                             : padded + 3 * vector;
    tensor t = tensor_pixels(type, dims, pitch);
    if (how == SLICE_8) t.alignment_bytes = 8;
    return t;
}

tensor lay_out(elem_type type, const int64_t dims[MAX_RANK], layout how, unsigned broadcast)
{
    int rank = 0;
    int64_t stored[MAX_RANK] = {0};
    for (; rank < MAX_RANK && dims[rank]; rank++) stored[rank] = broadcast >> rank & 1 ? 1 : dims[rank];
    tensor t =
        rank == 4 && how < DENSE ? lay_out_pixels(type, stored, how) : tensor_dense(type, rank, stored);
    if (how == ODD_SLICE || how == ODD_DENSE || how == BACKWARDS) t.alignment_bytes = elem_bytes(type);
    if (how == SWAPPED) {
        t.strides[rank - 2] = 1;
        t.strides[rank - 1] = stored[rank - 2];
    }
    int64_t earlier_elems = 1;
    for (int axis = 0; axis < rank; earlier_elems *= stored[axis++]) {
        if (how == COLUMNS) t.strides[axis] = earlier_elems;
        t.strides[axis] *= broadcast >> axis & 1 ? 0 : how == STEPPED ? 2 : how == BACKWARDS ? -1 : 1;
        t.dims[axis] = dims[axis];
    }
    return t;
}

static void complete_pair(int pair[2])
{
    if (pair[0] == 0) pair[0] = 1;
    if (pair[1] == 0) pair[1] = pair[0];
}

window window_with_defaults(window w)
{
    complete_pair(w.size);
    complete_pair(w.stride);
    complete_pair(w.dilation);
    return w;
}

int64_t window_outputs(const window *w, int axis, int64_t input_size, bool overhang)
{
    const int64_t reach = (int64_t)(w->size[axis] - 1) * w->dilation[axis] + 1;
    const int64_t slack = input_size + w->pad_begin[axis] + w->pad_end[axis] - reach;
    return 1 + (overhang ? ceil_div(slack, w->stride[axis]) : slack / w->stride[axis]);
}

activation activation_example(activation_kind kind)
{
    switch (kind) {
    case ACT_CLIP: return (activation){kind, -0.3f, 1.1f};
    case ACT_LEAKY_RELU: return (activation){kind, 0.1f, 0};
    case ACT_HARD_SIGMOID: return (activation){kind, 0.3f, 0.4f};
    case ACT_HARD_SWISH: return (activation){kind, 0.35f, 0.55f};
    case ACT_ELU: return (activation){kind, 1.2f, 0.8f};
    default: return (activation){kind, 0, 0};
    }
}

__attribute__((format(printf, 3, 4))) static void append(size_t size, char *text, const char *format, ...)
{
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

/* As 2x24x9x11:32@8, for a pitch of 32 and 8 bytes of alignment. Strides show only if they are unusual. */
static void append_tensor(size_t size, char *text, const tensor *t)
{
    for (int axis = 0; axis < t->rank; axis++)
        append(size, text, "%s%d", axis ? "x" : "", (int)t->dims[axis]);
    if (tensor_pixel_pitch(t))
        append(size, text, ":%d", (int)tensor_pixel_pitch(t));
    else if (!tensor_is_dense(t))
        for (int axis = 0; axis < t->rank; axis++)
            append(size, text, "%c%d", axis ? ',' : '/', (int)t->strides[axis]);
    if (t->alignment_bytes < 16) append(size, text, "@%d", t->alignment_bytes);
    if (t->quantisation.scale != 0) append(size, text, " q%d", t->quantisation.zero_point);
}

static void append_window(size_t size, char *text, const window *w)
{
    append(size, text, " %dx%d", w->size[0], w->size[1]);
    if (w->stride[0] * w->stride[1] > 1) append(size, text, " s%d,%d", w->stride[0], w->stride[1]);
    if (w->dilation[0] * w->dilation[1] > 1) append(size, text, " d%d,%d", w->dilation[0], w->dilation[1]);
    if (w->pad_begin[0] || w->pad_begin[1] || w->pad_end[0] || w->pad_end[1])
        append(size, text, " p%d,%d,%d,%d", w->pad_begin[0], w->pad_begin[1], w->pad_end[0], w->pad_end[1]);
}

static void append_conv(size_t size, char *text, const problem *p)
{
    static const char *const fusions[] = {"raw", "fp32out", "pool", "averaged", "late"};
    const conv_params *conv = &p->params.conv;
    append_window(size, text, &conv->window);
    if (conv->groups > 1) append(size, text, " g%d", conv->groups);
    if (conv->activation.kind) append(size, text, " act%d", conv->activation.kind);
    if (conv->rounding.step != 0) append(size, text, " +round");
    if (problem_has(p, CONV_RESIDUAL)) append(size, text, " +res");
    for (size_t bit = 0; bit < COUNT_OF(fusions); bit++)
        if (conv->fusions >> bit & 1) append(size, text, " +%s", fusions[bit]);
}

void case_describe(const test_case *c, size_t size, char *text)
{
    const problem *p = &c->p;
    text[0] = 0;
    if (c->before) {
        case_describe(c->before, size, text);
        append(size, text, "; ");
    }
    append_tensor(size, text, &p->inputs[0]);
    append(size, text, " > ");
    append_tensor(size, text, &p->output);
    if (p->op == OP_CONV || p->op == OP_CONV_TRANSPOSE) append_conv(size, text, p);
    if (p->op == OP_POOL) append_window(size, text, &p->params.pool.window);
    if (p->op == OP_POOL) append(size, text, " kind%d", p->params.pool.kind);
    if (p->op == OP_RESIZE) append(size, text, " kind%d", p->params.resize.kind);
    if (p->op == OP_PAD) append(size, text, " kind%d", p->params.pad.kind);
    if (p->op == OP_ELEMENTWISE)
        append(size, text, " %s>%s kind%d act%d", elem_name(p->inputs[0].type), elem_name(p->output.type),
               p->params.elementwise.kind, p->params.elementwise.activation.kind);
    if (p->op == OP_REDUCE || p->op == OP_SOFTMAX || p->op == OP_SOFT_ARGMAX || p->op == OP_LAYER_NORM)
        append(size, text, " axes%#x", p->params.across.axes);
    if (c->in_place) append(size, text, " in place");
    if (c->planted != 0) append(size, text, " with %g", c->planted);
}
