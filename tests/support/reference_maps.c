/* The reference's operations on {N, C, H, W} maps: convolutions, pools and LRN. */
#include "tests/support/reference_parts.h"

#include <stdlib.h>

typedef struct map {
    int64_t n, c, h, w;
} map;

static map map_of(const tensor *t)
{
    return (map){t->dims[0], t->dims[1], t->dims[2], t->dims[3]};
}

static int64_t map_elems(map m)
{
    return m.n * m.c * m.h * m.w;
}

static int64_t flat(map m, map at)
{
    return ((at.n * m.c + at.c) * m.h + at.h) * m.w + at.w;
}

static map place_of(map m, int64_t i)
{
    return (map){i / m.w / m.h / m.c, i / m.w / m.h % m.c, i / m.w % m.h, i % m.w};
}

static bool inside(map m, map at)
{
    return at.h >= 0 && at.h < m.h && at.w >= 0 && at.w < m.w;
}

/* Where tap r, s of the window for one place falls. */
static map tap_of(const window *w, map at, int64_t r, int64_t s)
{
    at.h = at.h * w->stride[0] - w->pad_begin[0] + r * w->dilation[0];
    at.w = at.w * w->stride[1] - w->pad_begin[1] + s * w->dilation[1];
    return at;
}

static reference_value *as_terms(const float *x, int64_t count)
{
    reference_value *terms = allocate_or_exit(count, sizeof *terms);
    for (int64_t i = 0; i < count; i++) add_term(&terms[i], x[i]);
    return terms;
}

static reference_value pool_window(const pool_params *pool, map from, const reference_value *x, map at)
{
    const window *w = &pool->window;
    reference_value largest = {-INFINITY, 0}, sum = {0, 0};
    double count = 0;
    for (int r = 0; r < w->size[0]; r++) {
        for (int s = 0; s < w->size[1]; s++) {
            const map tap = tap_of(w, at, r, s);
            const bool in_pads = tap.h < from.h + w->pad_end[0] && tap.w < from.w + w->pad_end[1];
            count += pool->kind == POOL_AVERAGE_PADDED ? in_pads : inside(from, tap);
            if (!inside(from, tap)) continue;
            const reference_value term = x[flat(from, tap)];
            largest.value = larger_or_nan(largest.value, term.value);
            largest.magnitude = fmax(largest.magnitude, term.magnitude);
            add_term(&sum, term.value);
        }
    }
    if (pool->kind == POOL_MAX) return largest;
    return (reference_value){sum.value / fmax(count, 1), sum.magnitude / fmax(count, 1)};
}

void reference_pool(const problem *p, const float *const *in, reference_value *out)
{
    const map from = map_of(&p->inputs[0]), to = map_of(&p->output);
    reference_value *x = as_terms(in[0], map_elems(from));
    for (int64_t i = 0; i < map_elems(to); i++) {
        out[i] = pool_window(&p->params.pool, from, x, place_of(to, i));
        if (p->params.pool.kind == POOL_MAX) out[i].magnitude = 0;
    }
    free(x);
}

void reference_lrn(const problem *p, const float *const *in, reference_value *out)
{
    const lrn_params *lrn = &p->params.lrn;
    const map m = map_of(&p->output);
    for (int64_t i = 0; i < map_elems(m); i++) {
        map at = place_of(m, i);
        const int64_t last = at.c + (int64_t)ceil((lrn->size - 1) / 2.0);
        double squares = 0;
        for (at.c -= (lrn->size - 1) / 2; at.c <= last; at.c++)
            if (at.c >= 0 && at.c < m.c) squares += (double)in[0][flat(m, at)] * in[0][flat(m, at)];
        const double divisor = pow(lrn->bias + (double)lrn->alpha / lrn->size * squares, lrn->beta);
        out[i] = (reference_value){in[0][i] / divisor, fabs(in[0][i] / divisor) * (2 + fabs(log(divisor)))};
    }
}

/* One convolution's operands. The input keeps magnitudes, because it may itself be a mean. */
typedef struct convolution {
    map from, filter_dims;
    const reference_value *x;
    const float *filter, *scale;
    window window;
} convolution;

/* In eight parts, only so that the additions need not wait for each other. */
static reference_value dot(const double *values, const double *magnitudes, const float *weights,
                           int64_t count)
{
    enum { PARTS = 8 };
    double part_values[PARTS] = {0}, part_magnitudes[PARTS] = {0};
    int64_t i = 0;
    for (; i + PARTS <= count; i += PARTS) {
#pragma GCC unroll 1
        for (int part = 0; part < PARTS; part++) {
            part_values[part] += values[i + part] * weights[i + part];
            part_magnitudes[part] += magnitudes[i + part] * fabs((double)weights[i + part]);
        }
    }
    reference_value sum = {0, 0};
    for (; i < count; i++) {
        sum.value += values[i] * weights[i];
        sum.magnitude += magnitudes[i] * fabs((double)weights[i]);
    }
    for (int part = 0; part < PARTS; part++) {
        sum.value += part_values[part];
        sum.magnitude += part_magnitudes[part];
    }
    return sum;
}

/* Writes what one output pixel's window covers, as {C, R, S}. */
static void cut_patch(const convolution *conv, map at, double *values, double *magnitudes)
{
    for (at.c = 0; at.c < conv->from.c; at.c++) {
        for (int r = 0; r < conv->window.size[0]; r++) {
            for (int s = 0; s < conv->window.size[1]; s++) {
                const map tap = tap_of(&conv->window, at, r, s);
                const reference_value term =
                    inside(conv->from, tap) ? conv->x[flat(conv->from, tap)] : (reference_value){0, 0};
                *values++ = term.value;
                *magnitudes++ = term.magnitude;
            }
        }
    }
}

static void add_convolution(const convolution *conv, map to, reference_value *sums)
{
    const int64_t groups = conv->from.c / conv->filter_dims.c, depth = map_elems(conv->filter_dims) / to.c;
    double *values = allocate_or_exit(2 * groups * depth, sizeof *values),
           *magnitudes = values + groups * depth;
    for (int64_t pixel = 0; pixel < to.n * to.h * to.w; pixel++) {
        map at = place_of((map){to.n, 1, to.h, to.w}, pixel);
        cut_patch(conv, at, values, magnitudes);
        for (at.c = 0; at.c < to.c; at.c++) {
            const int64_t first = at.c / (to.c / groups) * depth;
            const reference_value sum =
                dot(values + first, magnitudes + first, conv->filter + at.c * depth, depth);
            const double scale = conv->scale ? conv->scale[at.c] : 1;
            sums[flat(to, at)].value += sum.value * scale;
            sums[flat(to, at)].magnitude += sum.magnitude * fabs(scale);
        }
    }
    free(values);
}

static void add_operands(const problem *p, const float *const *in, map to, reference_value *sums)
{
    const conv_params *params = &p->params.conv;
    convolution conv = {
        .from = map_of(&p->inputs[CONV_INPUT]),
        .filter_dims = map_of(&p->inputs[CONV_FILTER]),
        .filter = in[CONV_FILTER],
        .scale = in[CONV_SCALE],
        .window = params->window,
    };
    reference_value *x = as_terms(in[CONV_INPUT], map_elems(conv.from));
    for (int64_t i = 0; in[CONV_GATE] && i < map_elems(conv.from); i++) {
        const double gate = in[CONV_GATE][i / (conv.from.h * conv.from.w)];
        x[i] = (reference_value){x[i].value * gate, x[i].magnitude * fabs(gate)};
    }
    if (params->fusions & FUSE_AVERAGED_INPUT) {
        const int64_t pixels = conv.from.h * conv.from.w;
        conv.from.h = conv.from.w = 1;
        for (int64_t plane = 0; plane < map_elems(conv.from); plane++) {
            x[plane] = (reference_value){0, 0};
            for (int64_t i = 0; i < pixels; i++)
                add_term(&x[plane], in[CONV_INPUT][plane * pixels + i] / (double)pixels);
        }
    }
    conv.x = x;
    add_convolution(&conv, to, sums);
    free(x);
}

static reference_value ramped(channel_ramp ramp, reference_value x)
{
    const double slope = fmaxf(fabsf(ramp.below), fabsf(ramp.above));
    return (reference_value){x.value * (x.value < 0 ? ramp.below : ramp.above) + ramp.shift,
                             slope * x.magnitude + fabsf(ramp.shift)};
}

static void finish_sums(const problem *p, const float *const *in, map to, reference_value *sums)
{
    const bool late = in[CONV_RESIDUAL] && p->params.conv.fusions & FUSE_LATE_RESIDUAL;
    const rounding grid = p->params.conv.rounding;
    for (int64_t plane = 0, i = 0; plane < to.n * to.c; plane++) {
        const double bias = in[CONV_BIAS][plane % to.c];
        for (int64_t pixel = 0; pixel < to.h * to.w; pixel++, i++) {
            add_term(&sums[i], bias);
            if (grid.step != 0)
                sums[i].value = grid.step * fmin(fmax(rint(sums[i].value / grid.step), grid.low), grid.high);
            if (in[CONV_RESIDUAL] && !late) add_term(&sums[i], in[CONV_RESIDUAL][i]);
            sums[i] = reference_activate(p->params.conv.activation, sums[i]);
            if (in[CONV_RAMP]) sums[i] = ramped(((const channel_ramp *)in[CONV_RAMP])[plane % to.c], sums[i]);
            if (late) add_term(&sums[i], in[CONV_RESIDUAL][i]);
        }
    }
}

static int64_t windows_that_fit(const problem *p, int axis)
{
    const window *w = &p->params.conv.window;
    const int64_t size =
        p->params.conv.fusions & FUSE_AVERAGED_INPUT ? 1 : p->inputs[CONV_INPUT].dims[2 + axis];
    const int64_t last_tap = (int64_t)(w->size[axis] - 1) * w->dilation[axis];
    return (size + w->pad_begin[axis] + w->pad_end[axis] - 1 - last_tap) / w->stride[axis] + 1;
}

void reference_conv(const problem *p, const float *const *in, reference_value *out)
{
    const conv_params *params = &p->params.conv;
    const bool pooled = params->fusions & FUSE_MAX_POOL;
    const map final = map_of(&p->output);
    const map to = pooled ? (map){final.n, final.c, windows_that_fit(p, 0), windows_that_fit(p, 1)} : final;
    reference_value *sums = pooled ? allocate_or_exit(map_elems(to), sizeof *sums) : out;
    add_operands(p, in, to, sums);
    finish_sums(p, in, to, sums);
    if (!pooled) return;
    const pool_params pool = {POOL_MAX, params->pool};
    for (int64_t i = 0; i < map_elems(final); i++) out[i] = pool_window(&pool, to, sums, place_of(final, i));
    free(sums);
}

/* Each input value adds its filter to the output, where a convolution's window would have read. */
void reference_conv_transpose(const problem *p, const float *const *in, reference_value *out)
{
    const map from = map_of(&p->inputs[CONV_INPUT]), filter = map_of(&p->inputs[CONV_FILTER]),
              to = map_of(&p->output);
    const int64_t taps = filter.h * filter.w;
    for (int64_t i = 0; i < map_elems(from); i++) {
        const map at = place_of(from, i);
        const int64_t first_k = at.c / (from.c / p->params.conv.groups) * filter.c;
        for (int64_t tap = 0; tap < taps; tap++) {
            map target = tap_of(&p->params.conv.window, at, tap / filter.w, tap % filter.w);
            for (int64_t k = 0; k < filter.c && inside(to, target); k++) {
                target.c = first_k + k;
                const double scale = in[CONV_SCALE] ? in[CONV_SCALE][target.c] : 1;
                add_term(&out[flat(to, target)],
                         scale * in[CONV_INPUT][i] * in[CONV_FILTER][(at.c * filter.c + k) * taps + tap]);
            }
        }
    }
    finish_sums(p, in, to, out);
}

void reference_shuffle(const problem *p, const float *const *in, reference_value *out)
{
    const map to = map_of(&p->output), first = map_of(&p->inputs[SHUFFLE_FIRST]);
    for (int64_t i = 0; i < map_elems(to); i++) {
        map at = place_of(to, i);
        at.c = (int64_t)in[SHUFFLE_INDICES][at.c];
        const int operand = at.c < first.c ? SHUFFLE_FIRST : SHUFFLE_SECOND;
        if (operand == SHUFFLE_SECOND) at.c -= first.c;
        out[i] = (reference_value){in[operand][flat(map_of(&p->inputs[operand]), at)], 0};
    }
}

void reference_tile_means(const problem *p, const void *output, void *means)
{
    const tensor *y = &p->output, *m = &p->outputs[1];
    const int *tile = p->params.conv.pool.size;
    int64_t at[MAX_RANK] = {0}, offset = 0;
    do {
        double sum = 0;
        for (int64_t h = at[AXIS_H] * tile[0]; h < min_i64((at[AXIS_H] + 1) * tile[0], y->dims[AXIS_H]); h++)
            for (int64_t w = at[AXIS_W] * tile[1]; w < min_i64((at[AXIS_W] + 1) * tile[1], y->dims[AXIS_W]);
                 w++)
                sum += reference_load(y->type, output,
                                      at[AXIS_N] * y->strides[AXIS_N] + at[AXIS_C] + h * y->strides[AXIS_H] +
                                          w * y->strides[AXIS_W]);
        reference_store(m->type, means, offset, sum * (double)tensor_elems(m) / (double)tensor_elems(y));
    } while (reference_next(m, at, &offset));
}
