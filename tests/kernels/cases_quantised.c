/* The operations on codes, as copies of cases that the other files list.
 *
 * A convolution's scales are small multiples of powers of two, so that nothing is rounded before its result
 * is, and the only right answer is one code. Some have few bits in their weights too, which makes many ties.
 * Each saturates a share of its results at both ends. */
#include "tests/kernels/cases.h"

/* Those of a ReLU, of a symmetric range, of the far end, and odd and even ones between. */
static const int ZERO_POINTS[] = {0, 128, 0, 37, 255, 0, 200};

static int zero_point(int number)
{
    return ZERO_POINTS[number % (int)COUNT_OF(ZERO_POINTS)];
}

/* With the same kind of layout. Pixels that were aligned still are. */
static tensor as_codes(const tensor *t, float scale, int zero)
{
    tensor codes = *t;
    codes.type = ELEM_Q8;
    codes.alignment_bytes = t->alignment_bytes < 8 ? 1 : t->alignment_bytes;
    if (tensor_has_aligned_pixels(t)) {
        const int64_t vector = 16 / elem_bytes(t->type), padded = round_up(t->dims[AXIS_C], vector);
        const int64_t spare = (tensor_pixel_pitch(t) - padded) / vector;
        codes = tensor_pixels(ELEM_Q8, t->dims, round_up(t->dims[AXIS_C], 16) + 16 * spare);
        codes.owns_gap = spare == 0 && t->dims[AXIS_C] % 16 != 0;
    }
    codes.quantisation = (quantisation){scale, zero};
    return codes;
}

static void quantise_input(test_case *c, int operand, float scale, int zero)
{
    c->p.inputs[operand] = as_codes(&c->p.inputs[operand], scale, zero);
    c->p.inputs[operand].owns_gap = false;
}

static void add_conv(case_list *list, const test_case *source, int number)
{
    test_case *c = case_add(list, OP_CONV);
    *c = (test_case){source->p, .in_place = source->in_place, .has_coarse_weights = number % 4 == 1};
    problem *p = &c->p;
    conv_params *conv = &p->params.conv;
    const bool is_pooled = conv->fusions & FUSE_MAX_POOL;
    conv->fusions |= FUSE_REQUANTISATION;
    p->inputs[CONV_STEP] = p->inputs[CONV_BIAS];
    if (conv->fusions & FUSE_RAW_INPUT && p->inputs[CONV_INPUT].type == ELEM_F32)
        p->inputs[CONV_INPUT].quantisation = (quantisation){3.0f / 256, zero_point(number)};
    else
        quantise_input(c, CONV_INPUT, 3.0f / 256, zero_point(number));
    if (number % 3 == 0) conv->rounding = (rounding){1.0f / 32, number % 2 ? -100 : 0, 77};
    if (conv->fusions & FUSE_FP32_OUTPUT || (number % 5 == 2 && !is_pooled)) return;

    c->is_exact = number % 8 != 3 && (conv->activation.kind == ACT_NONE || conv->activation.kind == ACT_CLIP);
    p->output = as_codes(&p->output, number % 8 == 3 ? 0.0171f : 1.0f / 64, zero_point(number / 2));
    if (!problem_has(p, CONV_RESIDUAL)) return;
    quantise_input(c, CONV_RESIDUAL, 1.0f / 128, zero_point(number / 3));
}

static bool can_quantise_conv(const test_case *c)
{
    const problem *p = &c->p;
    return !(p->params.conv.fusions & ~(unsigned)QUANTISED_FUSIONS) && c->planted == 0 &&
           c->ranges[CONV_INPUT].high == 0 && p->params.conv.activation.kind != ACT_SQRT;
}

static void add_other(case_list *list, const test_case *source, int number)
{
    test_case *c = case_add(list, source->p.op);
    *c = *source;
    problem *p = &c->p;
    const bool keeps_scale =
        (p->op == OP_POOL && p->params.pool.kind == POOL_MAX) || (p->op == OP_RESIZE && number % 3);
    const bool may_mix = p->op == OP_ELEMENTWISE || p->op == OP_REDUCE;
    const float scale = number % 2 ? 1.0f / 64 : 0.0123f;
    /* A lone conversion is exact. One scale is twice the other, so that half of all codes are ties. */
    c->is_exact = p->op == OP_ELEMENTWISE && p->params.elementwise.kind == EW_COPY && !problem_has(p, 1) &&
                  p->params.elementwise.activation.kind == ACT_NONE && number % 2;
    c->in_place = false;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (problem_has(p, i) && p->inputs[i].type != ELEM_U8 && c->ranges[i].low <= 0 &&
            c->ranges[i].high >= 0 && !(p->op == OP_ELEMENTWISE && (number + i) % 3 == 0))
            quantise_input(c, i, scale, zero_point(number + i));
    if (may_mix && number % 5 == 1 && p->inputs[0].type == ELEM_Q8) return;
    p->output = as_codes(&p->output, keeps_scale ? scale : 2 * scale, zero_point(number + !keeps_scale));
}

static bool can_quantise_other(const test_case *c)
{
    const problem *p = &c->p;
    if (c->planted != 0 || c->ranges[0].low > 0 || c->ranges[0].high < 0) return false;
    if (p->op == OP_ELEMENTWISE)
        return !elem_is_integer(p->output.type) &&
               (!elem_is_integer(p->inputs[0].type) || p->inputs[0].type == ELEM_U8) &&
               p->params.elementwise.activation.kind < ACT_SQRT;
    return p->op == OP_POOL || p->op == OP_REDUCE || p->op == OP_RESIZE;
}

/* The precision only decides the type of their floats, so each takes a share of the cases. fp16 has most. */
void add_quantised_cases(case_list *list)
{
    const int count = list->count, shift = (int)list->precision;
    for (int i = 0, taken = 0; i < count; i++) {
        const test_case *c = &list->cases[i];
        if (list->precision != PRECISION_FP16 && i % 4 != shift) continue;
        if (c->p.op == OP_CONV && can_quantise_conv(c))
            add_conv(list, c, taken++ + shift);
        else if (can_quantise_other(c))
            add_other(list, c, taken++ + shift);
        /* A detector's layer: these numbers ask for a rounding, and a real result or codes. */
        if (c->p.op == OP_CONV && can_quantise_conv(c) && c->p.params.conv.activation.kind == ACT_SILU) {
            add_conv(list, c, 15 * i + 12);
            add_conv(list, c, 15 * i + 3);
        }
    }
}
