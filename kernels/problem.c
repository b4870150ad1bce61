#include "kernels/problem.h"

#include "kernels/quantisation.h"

#include <string.h>

static int window_count(const window *w, int axis, int64_t input_size)
{
    const int64_t reach = window_reach(w, axis);
    return (int)((input_size + w->pad_begin[axis] + w->pad_end[axis] - reach) / w->stride[axis] + 1);
}

conv_sizes conv_sizes_of(const problem *p)
{
    const conv_params *conv = &p->params.conv;
    const int64_t *x = p->inputs[CONV_INPUT].dims, *y = p->output.dims;
    const bool pooled = conv->fusions & FUSE_MAX_POOL;
    return (conv_sizes){
        .n = (int)x[AXIS_N],
        .c = (int)x[AXIS_C],
        .h = (int)x[AXIS_H],
        .w = (int)x[AXIS_W],
        .k = (int)y[AXIS_C],
        .r = conv->window.size[0],
        .s = conv->window.size[1],
        .p = pooled ? window_count(&conv->window, 0, x[AXIS_H]) : (int)y[AXIS_H],
        .q = pooled ? window_count(&conv->window, 1, x[AXIS_W]) : (int)y[AXIS_W],
    };
}

bool conv_is_product(const problem *p)
{
    const conv_sizes z = conv_sizes_of(p);
    const window *w = &p->params.conv.window;
    if (p->op != OP_CONV || p->params.conv.groups != 1 || w->pad_begin[0] || w->pad_begin[1] ||
        w->pad_end[0] || w->pad_end[1])
        return false;
    if (z.r == 1 && z.s == 1) return z.p == z.h && z.q == z.w;
    return z.r == z.h && z.s == z.w && tensor_pixel_pitch(&p->inputs[CONV_INPUT]) == z.c;
}

bool conv_is_pointwise(const conv_params *conv)
{
    const window *w = &conv->window;
    return conv->groups == 1 && w->size[0] == 1 && w->size[1] == 1 && !w->pad_begin[0] && !w->pad_begin[1] &&
           !w->pad_end[0] && !w->pad_end[1];
}

bool conv_keeps_pixels(const problem *p)
{
    const conv_params *conv = &p->params.conv;
    return conv_is_pointwise(conv) && conv->window.stride[0] == 1 && conv->window.stride[1] == 1;
}

bool conv_pads_with_codes(const problem *p)
{
    const window *w = &p->params.conv.window;
    return conv_is_quantised(p) && p->inputs[CONV_INPUT].quantisation.zero_point != 0 &&
           (w->pad_begin[0] || w->pad_begin[1] || w->pad_end[0] || w->pad_end[1]);
}

bool conv_pools_two_by_two(const problem *p)
{
    const conv_sizes z = conv_sizes_of(p);
    const window *w = &p->params.conv.pool;
    for (int axis = 0; axis < 2; axis++)
        if (w->size[axis] != 2 || w->stride[axis] != 2 || w->dilation[axis] != 1 || w->pad_begin[axis])
            return false;
    return 2 * p->output.dims[AXIS_H] <= z.p && 2 * p->output.dims[AXIS_W] <= z.q &&
           activation_is_clip(p->params.conv.activation) && !problem_has(p, CONV_RESIDUAL);
}

bool epilogue_is_plain(const problem *p)
{
    return activation_is_clip(p->params.conv.activation) && !(p->params.conv.fusions & EPILOGUE_FUSIONS);
}

bool all_epilogues_are_plain(const problem *last)
{
    for (const problem *link = last; link; link = link->link.before)
        if (!epilogue_is_plain(link)) return false;
    return true;
}

float softmax_refused_input(const problem *p)
{
    return p->params.across.watch == WATCH_NOT_FINITE ? -INFINITY : NAN;
}

bool requantisation_is_plain(const problem *p)
{
    return p->output.type == ELEM_Q8 && activation_is_clip(p->params.conv.activation) &&
           !(p->params.conv.fusions & FUSE_LATE_RESIDUAL) &&
           (!problem_has(p, CONV_RESIDUAL) || p->inputs[CONV_RESIDUAL].type == ELEM_Q8);
}

bool requantisation_is_table(const problem *p)
{
    if (p->params.conv.rounding.step == 0 || requantisation_is_plain(p)) return false;
    return (p->output.type == ELEM_Q8 || p->output.type == ELEM_F16) &&
           (!problem_has(p, CONV_RESIDUAL) || p->params.conv.fusions & FUSE_LATE_RESIDUAL);
}

int requantisation_table_bytes(const problem *p)
{
    const bool holds_codes = p->output.type == ELEM_Q8 && !problem_has(p, CONV_RESIDUAL);
    return requantisation_is_table(p) * (HIGHEST_CODE + 1) * (holds_codes ? 1 : (int)sizeof(float));
}

void conv_filter_row(const problem *p, const float *const *constants, int k, float *row)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims, channels = dims[1], taps = dims[2] * dims[3];
    const float *filter = constants[CONV_FILTER] + k * channels * taps;
    const float scale = problem_has(p, CONV_SCALE) ? constants[CONV_SCALE][k] : 1;
    if (conv_is_quantised(p)) {
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t c = 0; c < channels; c++)
                row[tap * channels + c] = nearest_integer(filter[c * taps + tap] / constants[CONV_STEP][k]);
        return;
    }
    if (taps == 1) { /* The common case, in a loop that vectorises. */
        for (int64_t c = 0; c < channels; c++) row[c] = filter[c] * scale;
        return;
    }
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t c = 0; c < channels; c++) row[tap * channels + c] = filter[c * taps + tap] * scale;
}

void *conv_pack_terms(const problem *p, const float *const *constants, void *packed)
{
    filter_terms *terms = packed;
    const int64_t channels = p->inputs[CONV_FILTER].dims[0],
                  depth = tensor_elems(&p->inputs[CONV_FILTER]) / channels;
    for (int64_t k = 0; conv_is_quantised(p) && k < channels; k++) {
        const float step = constants[CONV_STEP][k], *filter = constants[CONV_FILTER] + k * depth;
        int32_t sum = 0;
        for (int64_t i = 0; i < depth; i++) sum += (int32_t)nearest_integer(filter[i] / step);
        terms[k] = (filter_terms){sum, step * (problem_has(p, CONV_SCALE) ? constants[CONV_SCALE][k] : 1)};
    }
    return (char *)packed + filter_terms_bytes(p);
}

double problem_flops(const problem *p)
{
    const tensor *x = &p->inputs[0];
    if (p->op == OP_MATMUL) return 2.0 * (double)tensor_elems(&p->output) * (double)x->dims[x->rank - 1];
    if (!operation_convolves(p->op)) return 0;
    const conv_sizes z = conv_sizes_of(p);
    const double weights = (double)tensor_elems(&p->inputs[CONV_FILTER]);
    return 2.0 * weights * z.n * (p->op == OP_CONV ? (double)z.p * z.q : (double)z.h * z.w) +
           (p->link.before ? problem_flops(p->link.before) : 0);
}

bool problems_are_equal(const problem *a, const problem *b)
{
    for (; a && b; a = a->link.before, b = b->link.before)
        if (memcmp((const char *)a, (const char *)b, offsetof(problem, link)) != 0 ||
            a->link.input_from != b->link.input_from || a->link.residual_from != b->link.residual_from ||
            a->link.stays_on_chip != b->link.stays_on_chip)
            return false;
    return a == b;
}

static double distinct_elems(const tensor *t)
{
    double count = 1;
    for (int axis = 0; axis < t->rank; axis++) count *= t->strides[axis] ? (double)t->dims[axis] : 1;
    return count;
}

double problem_bytes(const problem *p)
{
    double bytes = p->link.before ? problem_bytes(p->link.before) : 0;
    for (int i = 0; i < MAX_OUTPUTS && p->outputs[i].rank && !p->link.stays_on_chip; i++)
        bytes += (double)tensor_bytes(&p->outputs[i]);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!problem_loads(p, i)) continue;
        const bool packed = p->op == OP_CONV && i == CONV_FILTER;
        bytes +=
            distinct_elems(&p->inputs[i]) * elem_bytes(packed ? conv_operand_type(p) : p->inputs[i].type);
    }
    return bytes;
}
