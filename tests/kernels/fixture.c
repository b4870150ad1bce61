/* Why the tolerances can be tight: a product's operands are chosen so that rounding them to the precision
 * costs almost nothing. What is left is the error of fp32 arithmetic, and one rounding of the output. */
#include "tests/kernels/fixture.h"

#include "tests/support/reference.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Both are NaNs in every float type. They differ, so that copying a gap into a gap shows. */
static const uint16_t INPUT_POISON = 0xffff, OUTPUT_POISON = 0x7ff5;

/* Relative to a value's magnitude. Eight of fp32's last places; a tf32 operand is off by 500 times more. */
static const double FP32_ERROR = 0x1p-20;
/* Tensor cores truncate their running sum, so its errors all point the same way and add up. */
static const double TENSOR_CORE_ERROR = 0x1p-18;

/* NaNs here ask for a NaN. A place that is not an element has low > high. */
typedef struct allowed_range {
    float low, high;
} allowed_range;

static bool is_conv(const problem *p)
{
    return p->op == OP_CONV || p->op == OP_CONV_TRANSPOSE;
}

static bool multiplies_in_low_precision(const problem *p)
{
    return (is_conv(p) || p->op == OP_MATMUL) && p->precision != PRECISION_FP32 && !conv_is_quantised(p) &&
           !elem_is_integer(p->output.type);
}

static float rounded_to(elem_type type, float value)
{
    uint64_t stored;
    if (type == ELEM_F32) return value;
    elems_from_float(type, &value, 1, &stored);
    elems_to_float(type, &stored, 1, &value);
    return value;
}

/* Just short of a number that the precision holds: rounding restores it, and truncation loses a whole place.
 * Every fp16 number is a tf32 number too. */
static double almost_representable(precision mode, float value)
{
    return rounded_to(mode == PRECISION_BF16 ? ELEM_BF16 : ELEM_F16, value) * (1 - 0x1p-22);
}

/* The fused Winograd kernels round sums of two inputs and of three weights to the precision. Those are exact
 * for values with two bits to spare. */
static float with_exact_sums(const problem *p, float value, float range)
{
    const window *w = &p->params.conv.window;
    if (p->op != OP_CONV || p->params.conv.groups > 1 || w->size[0] != 3 || w->size[1] != 3 ||
        w->stride[0] > 1 || w->stride[1] > 1)
        return value;
    const float unit = exp2f(ceilf(log2f(range))) / (p->precision == PRECISION_BF16 ? 64 : 512);
    return truncf(value / unit) * unit;
}

static guarded_buffer buffer_for(const tensor *t, size_t guard_bytes, uint16_t poison)
{
    int64_t before = 0, after = elem_bytes(t->type);
    for (int axis = 0; axis < t->rank; axis++) {
        const int64_t reach = (t->dims[axis] - 1) * t->strides[axis] * elem_bytes(t->type);
        *(reach < 0 ? &before : &after) += llabs(reach);
    }
    guarded_buffer buffer = {.origin =
                                 guard_bytes + (size_t)round_up(before, 32) + (size_t)t->alignment_bytes};
    buffer.size = (size_t)round_up((int64_t)buffer.origin + after, 16) + guard_bytes;
    uint16_t *words = allocate_or_exit((int64_t)buffer.size / 2, sizeof *words);
    for (size_t i = 0; i < buffer.size / 2; i++) words[i] = poison;
    buffer.bytes = (char *)words;
    return buffer;
}

static char *first_element(const fixture *f, int operand)
{
    const guarded_buffer *buffer = operand == f->shared_input ? &f->output : &f->inputs[operand];
    return buffer->bytes ? buffer->bytes + buffer->origin : NULL;
}

const void *fixture_input(const fixture *f, int operand)
{
    return first_element(f, operand);
}

/* A weight, such that filter times scale is almost representable and the sums are of the order of 1. */
static double random_weight(const fixture *f, int operand, const int64_t *index, random_stream *random)
{
    const problem *p = &f->c->p;
    const int64_t *dims = p->inputs[operand].dims,
                  depth = tensor_elems(&p->inputs[operand]) / p->output.dims[AXIS_C];
    const int64_t k =
        p->op == OP_CONV ? index[0] : index[0] / (dims[0] / p->params.conv.groups) * dims[1] + index[1];
    const float *scale = fixture_input(f, CONV_SCALE);
    const float range = 2 / sqrtf((float)depth), weight = random_float(random, -range, range);
    return (multiplies_in_low_precision(p)
                ? almost_representable(p->precision, with_exact_sums(p, weight, range))
                : weight) /
           (scale ? scale[k] : 1);
}

/* Every number here has few bits, so that the epilogue's arithmetic is exact. The results are about 1. */
static double quantised_constant(const fixture *f, int operand, int64_t k, random_stream *random)
{
    const problem *p = &f->c->p;
    const int64_t depth = tensor_elems(&p->inputs[CONV_FILTER]) / p->output.dims[AXIS_C];
    if (operand == CONV_STEP) return ldexp(1, -6 - ilogb((double)depth) / 2 - (int)random_int(random, 0, 1));
    if (operand == CONV_SCALE) return random_int(random, 0, 7) ? 1 : -0.5;
    if (operand == CONV_BIAS) return (double)random_int(random, -128, 128) / 128;
    const int64_t integer =
        f->c->has_coarse_weights ? 64 * random_int(random, -1, 1) : random_int(random, -128, 127);
    return (double)integer * ((const float *)fixture_input(f, CONV_STEP))[k];
}

/* The sums are of the order of 1, and bf16 holds those of a first link. */
static double coarse_value(const fixture *f, int operand, int64_t k, random_stream *random)
{
    const problem *p = &f->c->p;
    if (operand == CONV_SCALE) return random_int(random, 0, 1) ? 2 : -0.5;
    if (operand != CONV_FILTER) return (double)random_int(random, -2, 2);
    const int64_t depth = tensor_elems(&p->inputs[CONV_FILTER]) / p->output.dims[AXIS_C];
    const float *scale = fixture_input(f, CONV_SCALE);
    return ldexp((double)random_int(random, -1, 1), -ilogb((double)depth) / 2) / (scale ? scale[k] : 1);
}

static double random_value(const fixture *f, int operand, const int64_t *index, random_stream *random)
{
    const problem *p = &f->c->p;
    value_range range = f->c->ranges[operand];
    if (range.low == 0 && range.high == 0) range = (value_range){-2, 2};
    if (f->c->is_coarse) return coarse_value(f, operand, index[0], random);
    if (p->inputs[operand].type == ELEM_Q8) return (double)random_int(random, 0, HIGHEST_CODE);
    if (conv_is_quantised(p) && operations[OP_CONV].parameters >> operand & 1)
        return quantised_constant(f, operand, index[0], random);
    if (is_conv(p) && operand == CONV_FILTER) return random_weight(f, operand, index, random);
    if ((p->op == OP_GATHER || p->op == OP_SHUFFLE) && operand == 1)
        return (double)random_int(random, 0, (int64_t)range.high);
    if (is_conv(p) && operand == CONV_GATE)
        return ldexp(1, (int)random_int(random, -2, 1)); /* Exact products. */
    const float value = random_float(random, range.low, range.high);
    const bool is_factor = p->op == OP_MATMUL || operand == CONV_INPUT;
    return is_factor && multiplies_in_low_precision(p)
               ? almost_representable(p->precision, with_exact_sums(p, value, range.high))
               : value;
}

/* A convolution may multiply by zero weights that pad its groups or a thin filter's rows, which spreads a NaN
 * a little. Its input gets one in a whole pixel, or a whole row, where spreading changes nothing. */
static bool is_planted(const fixture *f, int operand, const int64_t *index, random_stream *random)
{
    const problem *p = &f->c->p;
    const tensor *t = &p->inputs[operand];
    if (f->c->planted == 0) return false;
    if (is_conv(p) && operand == CONV_INPUT)
        return index[AXIS_N] == t->dims[AXIS_N] - 1 && index[AXIS_H] == t->dims[AXIS_H] / 2 &&
               (index[AXIS_W] == t->dims[AXIS_W] / 2 || t->dims[AXIS_C] <= 4);
    return operand == (is_conv(p) ? CONV_RESIDUAL : 0) && random_int(random, 1, tensor_elems(t)) <= 8;
}

/* The right result of an earlier link. */
static void take_from_link(fixture *f, int operand)
{
    const fixture *maker = f;
    for (int back = operand_from(&f->c->p, operand); back > 0; back--) maker = maker->before;
    const void *inputs[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++) inputs[i] = fixture_input(maker, i);
    f->inputs[operand] = buffer_for(&f->c->p.inputs[operand], f->guard_bytes, INPUT_POISON);
    reference_run(&maker->c->p, inputs, first_element(f, operand));
}

/* Of the type's last place: how far off the inputs may be, after earlier links' activations that are not
 * exact. */
static double inherited_error(const problem *p)
{
    double error = 0;
    for (const problem *link = p->link.before; link; link = link->link.before)
        if (link->params.conv.activation.kind > ACT_CLIP)
            error += link->output.type == ELEM_F16 ? 0x1p-10 : 0x1p-7;
    return error;
}

static void fill_input(fixture *f, int operand, random_stream *random)
{
    const tensor *t = &f->c->p.inputs[operand];
    if (operand != f->shared_input) f->inputs[operand] = buffer_for(t, f->guard_bytes, INPUT_POISON);
    char *data = first_element(f, operand);
    int64_t index[MAX_RANK] = {0}, offset = 0;
    do {
        const double value = random_value(f, operand, index, random);
        reference_store(t->type, data, offset, is_planted(f, operand, index, random) ? f->c->planted : value);
    } while (reference_next(t, index, &offset));
}

/* A convolution may store its sums in 16 bits before an activation other than a clip, as it would if the
 * two were separate steps. Returns those sums, or NULL if there is no such rounding. */
static reference_value *sums_that_may_be_rounded(const problem *p, const void *const *inputs)
{
    const activation_kind kind = p->params.conv.activation.kind;
    if (!is_conv(p) || conv_is_quantised(p) || p->output.type == ELEM_F32 || kind == ACT_NONE ||
        kind == ACT_CLIP || p->params.conv.fusions & (FUSE_MAX_POOL | EPILOGUE_FUSIONS))
        return NULL;
    problem plain = *p;
    plain.params.conv.activation.kind = ACT_NONE;
    return reference_compute(&plain, inputs);
}

static double effect_of_rounding(const problem *p, double sum)
{
    const activation act = p->params.conv.activation;
    const double half_place =
        p->output.type == ELEM_F16 ? fmax(fabs(sum) * 0x1p-11, 0x1p-25) : fabs(sum) * 0x1p-8;
    return fmax(fabs(reference_activation(act, sum - half_place) - reference_activation(act, sum)),
                fabs(reference_activation(act, sum + half_place) - reference_activation(act, sum)));
}

/* As the output holds it: a code, or else a number of its type. */
static float as_stored(const tensor *t, double value)
{
    return t->type == ELEM_Q8 ? (float)reference_code(t->quantisation, value)
                              : rounded_to(t->type, (float)value);
}

static const allowed_range ANYTHING = {-INFINITY, NAN};

static void set_allowed_ranges(fixture *f)
{
    const problem *p = &f->c->p;
    const int64_t bytes = elem_bytes(p->output.type), places = (int64_t)f->output.size / bytes;
    f->allowed = allocate_or_exit(places, sizeof *f->allowed);
    for (int64_t i = 0; i < places; i++) f->allowed[i] = (allowed_range){INFINITY, -INFINITY};

    const void *inputs[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++) inputs[i] = fixture_input(f, i);
    reference_value *values = reference_compute(p, inputs), *next = values;
    reference_value *sums = sums_that_may_be_rounded(p, inputs);
    const double relative_error =
        (multiplies_in_low_precision(p) ? TENSOR_CORE_ERROR : FP32_ERROR) + inherited_error(p);
    int64_t index[MAX_RANK] = {0}, place = (int64_t)f->output.origin / bytes;
    do {
        /* Arithmetic may flush what is too small for a normal float. A copy may not. */
        double error = next->magnitude > 0 ? relative_error * next->magnitude + FLT_MIN : 0;
        if (sums) error += effect_of_rounding(p, sums[next - values].value);
        if (p->output.type == ELEM_Q8) error += FP32_ERROR * fabs(next->value); /* Of the division. */
        if (f->c->is_exact) error = 0;
        f->allowed[place] = (allowed_range){as_stored(&p->output, next->value - error),
                                            as_stored(&p->output, next->value + error)};
        for (int64_t gap = 1; index[AXIS_C] == p->output.dims[AXIS_C] - 1 && p->output.owns_gap &&
                              index[AXIS_C] + gap < tensor_writable_channels(&p->output);
             gap++)
            f->allowed[place + gap] = ANYTHING;
        next++;
    } while (reference_next(&p->output, index, &place));
    free(sums);
    free(values);
}

fixture *fixture_create(const test_case *c, uint64_t seed, size_t guard_bytes)
{
    fixture *f = allocate_or_exit(1, sizeof *f);
    f->c = c;
    f->guard_bytes = guard_bytes;
    f->shared_input = !c->in_place ? -1 : is_conv(&c->p) ? CONV_RESIDUAL : 0;
    f->output = buffer_for(&c->p.output, guard_bytes, OUTPUT_POISON);
    random_stream random = {seed};
    if (c->before) f->before = fixture_create(c->before, ~seed * 3, guard_bytes);
    /* From the last, because a filter depends on its scale. */
    for (int operand = MAX_OPERANDS - 1; operand >= 0; operand--) {
        if (problem_loads(&c->p, operand)) fill_input(f, operand, &random);
        if (operand_from(&c->p, operand)) take_from_link(f, operand);
    }
    set_allowed_ranges(f);
    return f;
}

void fixture_destroy(fixture *f)
{
    if (!f) return;
    for (int i = 0; i < MAX_OPERANDS; i++) free(f->inputs[i].bytes);
    free(f->output.bytes);
    free(f->allowed);
    fixture_destroy(f->before);
    free(f);
}

static bool is_allowed(allowed_range allowed, double value)
{
    if (allowed.low == ANYTHING.low && isnan(allowed.high)) return true;
    return (value >= allowed.low && value <= allowed.high) || (isnan(allowed.low) && isnan(value));
}

void fixture_undo_nan_spread(const fixture *f, int pixels, char *got)
{
    const problem *p = &f->c->p;
    const tensor *y = &p->output;
    const window *w = &p->params.conv.window;
    const int shrink = p->params.conv.fusions & FUSE_MAX_POOL ? 2 : 1;
    int64_t index[MAX_RANK] = {0}, place = (int64_t)f->output.origin / elem_bytes(y->type);
    if (!isnan(f->c->planted)) return;
    do {
        bool is_near = index[AXIS_N] == y->dims[AXIS_N] - 1;
        for (int axis = 0; axis < 2; axis++) {
            const int64_t centre = index[AXIS_H + axis] * shrink - w->pad_begin[axis] + w->dilation[axis];
            is_near &= llabs(centre - p->inputs[CONV_INPUT].dims[AXIS_H + axis] / 2) <=
                       (int64_t)pixels * w->dilation[axis];
        }
        if (is_near && isnan(reference_load(y->type, got, place)))
            reference_store(y->type, got, place, f->allowed[place].low);
    } while (reference_next(y, index, &place));
}

/* The first place in the buffer that is wrong, or -1. */
static int64_t first_fault(const fixture *f, const char *got)
{
    enum { CHUNK = 1024 };
    const elem_type type = f->c->p.output.type;
    const int64_t bytes = elem_bytes(type), places = (int64_t)f->output.size / bytes;
    float values[CHUNK];
    for (int64_t i = 0; i < places; i++) {
        if (i % CHUNK == 0) elems_to_float(type, got + i * bytes, (size_t)min_i64(places - i, CHUNK), values);
        if (is_allowed(f->allowed[i], values[i % CHUNK])) continue;
        const bool is_gap = f->allowed[i].low > f->allowed[i].high;
        if (!is_gap || memcmp(got + i * bytes, f->output.bytes + i * bytes, (size_t)bytes) != 0) return i;
    }
    return -1;
}

bool fixture_accepts(const fixture *f, const char *got)
{
    return first_fault(f, got) < 0;
}

typedef struct index_text {
    char text[MAX_RANK * 24];
} index_text;

static index_text index_as_text(int rank, const int64_t *low, const int64_t *high)
{
    index_text out = {""};
    for (int axis = 0, used = 0; axis < rank; axis++) {
        used += snprintf(out.text + used, sizeof out.text - (size_t)used, "%s%d", axis ? "," : "",
                         (int)low[axis]);
        if (high[axis] > low[axis])
            used += snprintf(out.text + used, sizeof out.text - (size_t)used, "-%d", (int)high[axis]);
    }
    return out;
}

void fixture_explain(const fixture *f, const char *got, size_t size, char *text)
{
    const tensor *y = &f->c->p.output;
    const int64_t bytes = elem_bytes(y->type), origin = (int64_t)f->output.origin / bytes;
    int64_t index[MAX_RANK] = {0}, low[MAX_RANK] = {0}, high[MAX_RANK] = {0}, place = origin, first_place = 0;
    long wrong = 0, unwritten = 0, nans = 0;
    double largest_miss = 0;
    index_text first = {""};
    do {
        const double value = reference_load(y->type, got, place);
        if (is_allowed(f->allowed[place], value)) continue;
        if (wrong++ == 0) {
            first = index_as_text(y->rank, index, index);
            first_place = place;
            memcpy(low, index, sizeof low);
        }
        const bool untouched =
            memcmp(got + place * bytes, f->output.bytes + place * bytes, (size_t)bytes) == 0;
        unwritten += untouched;
        nans += !untouched && isnan(value);
        largest_miss =
            fmax(largest_miss, fmax(f->allowed[place].low - value, value - f->allowed[place].high));
        for (int axis = 0; axis < y->rank; axis++) {
            low[axis] = min_i64(low[axis], index[axis]);
            high[axis] = max_i64(high[axis], index[axis]);
        }
    } while (reference_next(y, index, &place));

    if (wrong == 0)
        snprintf(text, size, "wrote outside the output, %ld elements from its start",
                 (long)(first_fault(f, got) - origin));
    else
        snprintf(text, size,
                 "%ld of %ld wrong (%ld unwritten, %ld NaN, off by up to %.2g) within [%s]; at [%s] got "
                 "%.7g, expected %.7g to %.7g",
                 wrong, (long)tensor_elems(y), unwritten, nans, largest_miss,
                 index_as_text(y->rank, low, high).text, first.text,
                 reference_load(y->type, got, first_place), f->allowed[first_place].low,
                 f->allowed[first_place].high);
}
