/* The reference's operations on tensors of any rank. */
#include "tests/support/reference_parts.h"

#include <stdlib.h>

static double clamp(double x, double low, double high)
{
    return isnan(x) ? x : fmin(fmax(x, low), high);
}

double reference_activation(activation act, double x)
{
    switch (act.kind) {
    case ACT_NONE: break;
    case ACT_CLIP: return clamp(x, act.alpha, act.beta);
    case ACT_LEAKY_RELU: return x >= 0 ? x : x * act.alpha;
    case ACT_SIGMOID: return 1 / (1 + exp(-x));
    case ACT_SILU: return x / (1 + exp(-x));
    case ACT_HARD_SIGMOID: return clamp(x * act.alpha + act.beta, 0, 1);
    case ACT_HARD_SWISH: return x * clamp(x * act.alpha + act.beta, 0, 1);
    case ACT_GELU: return x / 2 * erfc(-x / M_SQRT2);
    case ACT_GELU_TANH: return x / 2 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * pow(x, 3))));
    case ACT_TANH: return tanh(x);
    case ACT_ERF: return erf(x);
    case ACT_SQRT: return sqrt(x);
    case ACT_SOFTPLUS: return x > 40 ? x : log1p(exp(x));
    case ACT_MISH: return x * tanh(log1p(exp(x)));
    case ACT_ELU: return x >= 0 ? x : act.alpha * expm1(act.beta * x);
    case ACT_SOFTSIGN: return x / (1 + fabs(x));
    case ACT_EXP: return exp(x);
    case ACT_LOG: return log(x);
    case ACT_SIN: return sin(x);
    case ACT_COS: return cos(x);
    case ACT_FLOOR: return floor(x);
    case ACT_CEIL: return ceil(x);
    case ACT_ROUND: return rint(x);
    }
    return x;
}

reference_value reference_activate(activation act, reference_value x)
{
    const double y = reference_activation(act, x.value);
    if (act.kind == ACT_NONE || act.kind == ACT_CLIP) return (reference_value){y, x.magnitude};
    if (act.kind >= ACT_FLOOR && act.kind <= ACT_ROUND) return (reference_value){y, 0};
    if (act.kind == ACT_EXP) return (reference_value){y, y * (1 + x.magnitude)};
    if (act.kind == ACT_LOG) return (reference_value){y, x.magnitude / x.value + fabs(y)};
    /* The argument's error grows by the slope, which for the others is at most 1.5 or alpha. */
    const double slope = act.kind == ACT_SQRT ? 0.5 / fmax(y, 0x1p-64) : fmax(1.5, fabsf(act.alpha));
    return (reference_value){y, slope * fmax(x.magnitude, fabs(x.value)) + fabs(y)};
}

static reference_value combine(elementwise_kind kind, double a, double b, double c)
{
    switch (kind) {
    case EW_COPY: break;
    case EW_ADD: return (reference_value){a + b, fabs(a + b)};
    case EW_SUB: return (reference_value){a - b, fabs(a - b)};
    case EW_MUL: return (reference_value){a * b, fabs(a * b)};
    case EW_DIV: return (reference_value){a / b, fabs(a / b)};
    case EW_POW: return (reference_value){pow(a, b), fabs(pow(a, b))};
    case EW_PRELU: return a < 0 ? (reference_value){a * b, fabs(a * b)} : (reference_value){a, 0};
    case EW_MUL_ADD: return (reference_value){a * b + c, fabs(a * b) + fabs(c)};
    }
    return (reference_value){a, 0};
}

/* The error so far grows by the link's slope. */
static reference_value linked(const elementwise_link *link, reference_value so_far, double next)
{
    const double nudge = 0x1p-20;
    reference_value results[2];
    for (int i = 0; i < 2; i++) {
        const double own = i ? so_far.value + nudge * so_far.magnitude : so_far.value;
        results[i] = combine(link->kind, link->is_swapped ? next : own, link->is_swapped ? own : next, 0);
    }
    results[0].magnitude += fabs(results[1].value - results[0].value) / nudge;
    return reference_activate(link->activation, results[0]);
}

void reference_elementwise(const problem *p, const float *const *in, reference_value *out)
{
    const elementwise_params *params = &p->params.elementwise;
    const int64_t count = count_of_dims(p->output.dims, p->output.rank);
    const int arity = elementwise_arity(params->kind);
    for (int64_t i = 0; i < count; i++) {
        out[i] = reference_activate(
            params->activation, combine(params->kind, in[0][i], in[1] ? in[1][i] : 0, in[2] ? in[2][i] : 0));
        for (int next = arity; in[next]; next++)
            out[i] = linked(&params->links[next - arity], out[i], in[next][i]);
    }
}

/* The elements that differ only on the axes of across_params. */
typedef struct line {
    reference_value mean;
    double largest;
    double second_sum; /* Of the exponentials for softmax, or else of the squared deviations. */
} line;

static reference_value normalised(const problem *p, const float *const *in, int64_t i, const line *own,
                                  double length)
{
    const double x = in[0][i];
    if (p->op != OP_LAYER_NORM) {
        const double y = exp(x - own->largest) / own->second_sum;
        return (reference_value){y, y > 0 ? y * (2 + own->largest - x) : 0};
    }
    const double factor = in[1][i] / sqrt(own->second_sum / length + p->params.across.epsilon);
    return (reference_value){(x - own->mean.value) * factor + in[2][i],
                             (fabs(x) + own->mean.magnitude) * fabs(factor) + fabsf(in[2][i])};
}

void reference_across(const problem *p, const float *const *in, reference_value *out)
{
    /* Strides under which an element's offset is the number of its line. */
    tensor lines_of = p->inputs[0];
    int64_t line_count = 1;
    double length = 1;
    for (int axis = lines_of.rank - 1; axis >= 0; axis--) {
        const bool across = p->params.across.axes & 1u << axis;
        lines_of.strides[axis] = across ? 0 : line_count;
        line_count *= across ? 1 : lines_of.dims[axis];
        length *= across ? (double)lines_of.dims[axis] : 1;
    }
    line *lines = allocate_or_exit(line_count, sizeof *lines);
    for (int64_t i = 0; i < line_count; i++) lines[i].largest = -INFINITY;

    const int64_t count = count_of_dims(lines_of.dims, lines_of.rank);
    int64_t index[MAX_RANK] = {0}, own = 0;
    for (int64_t i = 0; i < count; i++, reference_next(&lines_of, index, &own)) {
        add_term(&lines[own].mean, in[0][i] / length);
        lines[own].largest = larger_or_nan(lines[own].largest, in[0][i]);
    }
    if (p->op == OP_REDUCE) {
        for (int64_t i = 0; i < line_count; i++)
            out[i] =
                p->params.across.kind == REDUCE_MEAN ? lines[i].mean : (reference_value){lines[i].largest, 0};
    } else {
        for (int64_t i = 0; i < count; i++, reference_next(&lines_of, index, &own))
            lines[own].second_sum += p->op != OP_LAYER_NORM ? exp(in[0][i] - lines[own].largest)
                                                            : pow(in[0][i] - lines[own].mean.value, 2);
        for (int64_t i = 0; i < count; i++, reference_next(&lines_of, index, &own)) {
            const reference_value y = normalised(p, in, i, &lines[own], length);
            if (p->op == OP_SOFT_ARGMAX) {
                const double entry = in[1][index[__builtin_ctz(p->params.across.axes)]];
                out[own].value += y.value * entry;
                out[own].magnitude += y.magnitude * fabs(entry);
            } else {
                out[i] = y;
            }
        }
    }
    free(lines);
}

/* The row-major offset of an index. An axis of size 1 broadcasts. */
static int64_t dense_offset(const tensor *t, const int64_t *index)
{
    int64_t offset = 0;
    for (int axis = 0; axis < t->rank; axis++)
        offset = offset * t->dims[axis] + (t->dims[axis] > 1 ? index[axis] : 0);
    return offset;
}

/* Computes one output from its index, which it may change. */
typedef reference_value element_function(const problem *p, const float *const *in, int64_t *index);

static void for_each_output(const problem *p, const float *const *in, reference_value *out,
                            element_function *element)
{
    int64_t index[MAX_RANK] = {0}, unused = 0;
    do {
        int64_t copy[MAX_RANK];
        for (int axis = 0; axis < MAX_RANK; axis++) copy[axis] = index[axis];
        *out++ = element(p, in, copy);
    } while (reference_next(&p->output, index, &unused));
}

static reference_value product_at(const problem *p, const float *const *in, int64_t *index)
{
    const int last = p->output.rank - 1;
    const int64_t column = index[last];
    index[last] = 0;
    const float *left = in[0] + dense_offset(&p->inputs[0], index);
    index[last - 1] = 0;
    const float *right = in[1] + dense_offset(&p->inputs[1], index) + column;
    reference_value sum = {0, 0};
    for (int64_t k = 0; k < p->inputs[0].dims[last]; k++)
        add_term(&sum, (double)left[k] * right[k * p->output.dims[last]]);
    return sum;
}

static double nearest(resize_kind kind, double position)
{
    const double below = floor(position), fraction = position - below;
    const bool up = kind == RESIZE_NEAREST_CEIL        ? fraction > 0
                    : kind == RESIZE_NEAREST_HALF_UP   ? fraction >= 0.5
                    : kind == RESIZE_NEAREST_HALF_DOWN ? fraction > 0.5
                                                       : false;
    return below + up;
}

/* Interpolates on this axis and the later ones, whose indices are still the output's. */
static reference_value interpolate(const problem *p, const float *x, const int64_t *index, int axis,
                                   int64_t offset)
{
    const tensor *from = &p->inputs[0];
    if (axis == from->rank) return (reference_value){x[offset], 0};
    const resize_axis *map = &p->params.resize.axes[axis];
    double position = ((double)index[axis] + map->shift) * map->numerator / map->denominator + map->offset;
    if (p->params.resize.kind != RESIZE_LINEAR) position = nearest(p->params.resize.kind, position);
    position = clamp(position, 0, (double)from->dims[axis] - 1);
    const double fraction = position - floor(position);
    offset = offset * from->dims[axis] + (int64_t)position;
    const reference_value a = interpolate(p, x, index, axis + 1, offset);
    if (fraction == 0) return a;
    const reference_value b = interpolate(p, x, index, axis + 1, offset + 1);
    return (reference_value){a.value * (1 - fraction) + b.value * fraction,
                             fmax(fmax(a.magnitude, b.magnitude), fabs(a.value) + fabs(b.value))};
}

static reference_value resized_at(const problem *p, const float *const *in, int64_t *index)
{
    return interpolate(p, in[0], index, 0, 0);
}

static reference_value padded_at(const problem *p, const float *const *in, int64_t *index)
{
    const pad_params *pad = &p->params.pad;
    for (int axis = 0; axis < p->output.rank; axis++) {
        const int64_t size = p->inputs[0].dims[axis];
        int64_t i = index[axis] - pad->begin[axis];
        while (i < 0 || i >= size) {
            if (pad->kind == PAD_CONSTANT) return (reference_value){pad->value, 0};
            if (pad->kind == PAD_EDGE || size == 1)
                i = i < 0 ? 0 : size - 1;
            else if (pad->kind == PAD_REFLECT)
                i = i < 0 ? -i : 2 * (size - 1) - i;
            else
                i += i < 0 ? size : -size;
        }
        index[axis] = i;
    }
    return (reference_value){in[0][dense_offset(&p->inputs[0], index)], 0};
}

static reference_value gathered_at(const problem *p, const float *const *in, int64_t *index)
{
    index[p->params.gather.axis] = (int64_t)in[1][index[p->params.gather.axis]];
    return (reference_value){in[0][dense_offset(&p->inputs[0], index)], 0};
}

void reference_matmul(const problem *p, const float *const *in, reference_value *out)
{
    for_each_output(p, in, out, product_at);
}

void reference_resize(const problem *p, const float *const *in, reference_value *out)
{
    for_each_output(p, in, out, resized_at);
}

void reference_pad(const problem *p, const float *const *in, reference_value *out)
{
    for_each_output(p, in, out, padded_at);
}

void reference_gather(const problem *p, const float *const *in, reference_value *out)
{
    for_each_output(p, in, out, gathered_at);
}
