/* The comments of kernels/problem.h, as code. */
#include "tests/planner/plan_audit.h"

#include <string.h>

#define REQUIRE(condition)                                                                                   \
    do {                                                                                                     \
        if (!(condition)) return "the contract needs " #condition;                                           \
    } while (0)

static bool is_constant(const plan *p, const step *s, int operand)
{
    return problem_loads(&s->problem, operand) &&
           p->buffers[s->inputs[operand].buffer].kind == BUFFER_CONSTANT;
}

static bool has_dims(const tensor *t, shape dims)
{
    return t->rank == dims.rank && memcmp(t->dims, dims.dims, (size_t)t->rank * sizeof *t->dims) == 0;
}

static bool same_dims(const tensor *a, const tensor *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

static bool is_weight(const plan *p, const step *s, int operand, shape dims)
{
    const tensor *t = &s->problem.inputs[operand];
    return is_constant(p, s, operand) && has_dims(t, dims) && tensor_is_dense(t);
}

static int64_t windows_in(const window *w, int axis, int64_t size)
{
    const int64_t reach = (w->size[axis] - 1) * w->dilation[axis] + 1;
    return (size + w->pad_begin[axis] + w->pad_end[axis] - reach) / w->stride[axis] + 1;
}

/* On its axes of size 1 too. */
static bool has_settled_strides(const tensor *t)
{
    const int64_t pitch = tensor_pixel_pitch(t);
    if (!pitch) return true;
    const tensor pixels = tensor_pixels(t->type, t->dims, pitch);
    return memcmp(t->strides, pixels.strides, 4 * sizeof *t->strides) == 0;
}

/* An operand that an earlier link makes is that link's whole output. */
static const char *audit_link(const problem *q)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const int back = operand_from(q, i);
        REQUIRE(back < problem_links(q));
        const tensor *made = &problem_back(q, back)->output;
        REQUIRE(!back || (same_dims(made, &q->inputs[i]) && tensor_same_type(made, &q->inputs[i])));
    }
    return NULL;
}

static const char *audit_conv(const plan *p, const step *s)
{
    const problem *q = &s->problem;
    const conv_params *conv = &q->params.conv;
    const tensor *x = &q->inputs[CONV_INPUT], *y = &q->output, *residual = &q->inputs[CONV_RESIDUAL];
    const int64_t c = x->dims[AXIS_C], k = y->dims[AXIS_C], r = conv->window.size[0],
                  w = conv->window.size[1];
    const bool transposed = q->op == OP_CONV_TRANSPOSE;
    REQUIRE(__builtin_popcount(conv->fusions & INPUT_FUSIONS) <= 1);
    REQUIRE(!(conv->fusions & ~s->choice.kernel->fusions));
    REQUIRE(conv->fusions & FUSE_RAW_INPUT ? tensor_is_dense(x) || tensor_pixel_pitch(x) == c
                                           : tensor_pixel_pitch(x));
    REQUIRE(problem_has(q, CONV_RAMP) == !!(conv->fusions & FUSE_RAMP));
    REQUIRE(!problem_has(q, CONV_RAMP) || is_weight(p, s, CONV_RAMP, SHAPE(k, 4)));
    REQUIRE((tensor_pixel_pitch(y) || conv->fusions & FUSE_STRIDED_OUTPUT) &&
            x->dims[AXIS_N] == y->dims[AXIS_N]);
    REQUIRE(is_weight(p, s, CONV_FILTER,
                      transposed ? SHAPE(c, k / conv->groups, r, w) : SHAPE(k, c / conv->groups, r, w)));
    REQUIRE(is_weight(p, s, CONV_BIAS, SHAPE(k)));
    REQUIRE(!problem_has(q, CONV_SCALE) || is_weight(p, s, CONV_SCALE, SHAPE(k)));
    REQUIRE(!residual->rank || (!transposed && same_dims(residual, y) && tensor_pixel_pitch(residual)));
    REQUIRE(!(conv->fusions & FUSE_LATE_RESIDUAL) || residual->rank);
    REQUIRE(!(conv->fusions & FUSE_AVERAGED_INPUT) || (r == 1 && w == 1));
    REQUIRE(!(conv->fusions & FUSE_FP32_OUTPUT) || precision_storage(q->precision) != ELEM_F32);
    for (int i = 0; i < 2 && !transposed; i++) {
        int64_t size =
            windows_in(&conv->window, i, conv->fusions & FUSE_AVERAGED_INPUT ? 1 : x->dims[AXIS_H + i]);
        if (conv->fusions & FUSE_MAX_POOL) size = windows_in(&conv->pool, i, size);
        REQUIRE(size == y->dims[AXIS_H + i]);
    }
    return audit_link(q);
}

static const char *audit_types(const plan *p, const step *s)
{
    const problem *q = &s->problem;
    const elem_type storage = precision_storage(p->precision);
    const unsigned fusions = operation_convolves(q->op) ? q->params.conv.fusions : 0;
    const bool may_be_wide = q->op == OP_REDUCE || q->op == OP_POOL || q->op == OP_RESIZE ||
                             q->op == OP_PAD || q->op == OP_GATHER || q->op == OP_SHUFFLE;
    REQUIRE(q->precision == p->precision && q->op == s->choice.kernel->op);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const elem_type type = q->inputs[i].type;
        if (!problem_has(q, i)) continue;
        if (is_constant(p, s, i))
            REQUIRE(type == ((q->op == OP_GATHER || q->op == OP_SHUFFLE) && i == 1 ? ELEM_I32 : ELEM_F32));
        else
            REQUIRE(type == storage || q->op == OP_ELEMENTWISE ||
                    ((may_be_wide || q->op == OP_SOFT_ARGMAX) && type == ELEM_F32) ||
                    (i == CONV_INPUT && fusions & FUSE_RAW_INPUT && type == ELEM_F32));
    }
    REQUIRE(q->output.type == (fusions & FUSE_FP32_OUTPUT ? ELEM_F32 : storage) || q->op == OP_ELEMENTWISE ||
            ((q->op == OP_SOFTMAX || q->op == OP_SOFT_ARGMAX || may_be_wide) && q->output.type == ELEM_F32));
    REQUIRE((q->op != OP_POOL && q->op != OP_SHUFFLE) || q->inputs[0].type == q->output.type);
    REQUIRE(q->op != OP_SHUFFLE || !problem_has(q, SHUFFLE_SECOND) ||
            q->inputs[SHUFFLE_SECOND].type == q->output.type);
    REQUIRE(q->op != OP_RESIZE || q->inputs[0].type == q->output.type || q->output.type == ELEM_F32);
    return NULL;
}

const char *audit_problem(const plan *p, const step *s)
{
    const problem *q = &s->problem;
    const tensor *x = &q->inputs[0], *y = &q->output;
    const char *fault = audit_types(p, s);
    if (fault) return fault;
    REQUIRE(y->rank >= 1 && x->rank == y->rank);
    for (int axis = 0; axis < y->rank; axis++) REQUIRE(y->dims[axis] == 1 || y->strides[axis] > 0);
    REQUIRE(operations[q->op].layout != LAYOUT_PIXELS || (has_settled_strides(x) && has_settled_strides(y)));
    /* A gap that it owns is inside its buffer, whose pixels are no wider. */
    REQUIRE(
        !y->owns_gap || q->link.stays_on_chip ||
        (tensor_pixel_pitch(y) == tensor_writable_channels(y) && s->output.offset_bytes == 0 &&
         p->buffers[s->output.buffer].bytes == tensor_bytes(y) / y->dims[AXIS_C] * tensor_pixel_pitch(y)));
    switch (q->op) {
    case OP_CONV:
    case OP_CONV_TRANSPOSE: return audit_conv(p, s);
    case OP_POOL:
    case OP_SHUFFLE:
    case OP_LRN: REQUIRE(tensor_pixel_pitch(x) && tensor_pixel_pitch(y)); break;
    case OP_ELEMENTWISE:
    case OP_SOFTMAX:
    case OP_LAYER_NORM:
        for (int i = 0; i < MAX_OPERANDS; i++) REQUIRE(!problem_has(q, i) || same_dims(&q->inputs[i], y));
        break;
    case OP_MATMUL:
        REQUIRE(q->inputs[1].rank == y->rank && x->dims[y->rank - 1] == q->inputs[1].dims[y->rank - 2]);
        for (int axis = 0; axis < y->rank - 2; axis++)
            REQUIRE(x->dims[axis] == y->dims[axis] && q->inputs[1].dims[axis] == y->dims[axis]);
        break;
    case OP_GATHER: REQUIRE(is_weight(p, s, 1, SHAPE(y->dims[q->params.gather.axis]))); break;
    default: break;
    }
    return NULL;
}
