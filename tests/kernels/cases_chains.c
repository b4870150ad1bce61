/* Chains of convolutions. Every link before the last is exact as far as its activation, so the next one's
 * input is known to the bit, and each link is held to the reference of a convolution on its own. */
#include "tests/kernels/cases.h"

#include <assert.h>

typedef struct link_row {
    int k; /* 0 for a depthwise filter. */
    window window;
    activation act;
    int input_from;         /* As in a chain_link, where it is not the link before. */
    int64_t dims[MAX_RANK]; /* Of an input from memory. */
    enum { NO_RESIDUAL, APART, IN_PLACE, MADE_BEFORE } residual;
    unsigned fusions;
    layout x, y;
    bool is_stored, owns_gap;
} link_row;

typedef struct chain_row {
    link_row links[MAX_LINKS];
} chain_row;

/* clang-format off */
#define SAME(side, step) .window = {{side}, {step}, .pad_begin = {(side) / 2, (side) / 2}, .pad_end = {(side) / 2, (side) / 2}}
#define POINT SAME(1, 1)
#define CLIPPED .act = {ACT_CLIP, 0, 1.5f}
#define RECTIFIED .act = RELU
#define FROM(...) .dims = {__VA_ARGS__}

static const chain_row shortcuts[] = {
    {{{256, POINT, FROM(2, 64, 14, 14)}, {256, POINT, FROM(2, 64, 14, 14), RECTIFIED, .residual = MADE_BEFORE}}},
    {{{72, SAME(1, 2), FROM(3, 112, 13, 18)}, {72, POINT, FROM(3, 48, 7, 9), RECTIFIED, .residual = MADE_BEFORE, .y = SLICE}}},
    {{{64, SAME(1, 2), FROM(2, 24, 15, 14), .x = SLICE}, {64, SAME(3, 1), FROM(2, 64, 8, 7), .residual = MADE_BEFORE, .x = SLICE}}},
    {{{40, .window = {.size = {1}, .stride = {1, 2}}, FROM(2, 16, 7, 12)},
      {40, SAME(3, 2), FROM(2, 32, 13, 12), .act = {.kind = ACT_SILU}, .residual = MADE_BEFORE, .fusions = FUSE_RAMP}}},
    {{{200, SAME(1, 2), FROM(1, 1024, 13, 14)}, {200, POINT, FROM(1, 512, 7, 7), RECTIFIED, .residual = MADE_BEFORE}}},
    {{{32, POINT, FROM(13, 24, 56, 55)}, {32, POINT, FROM(13, 16, 56, 55), RECTIFIED, .residual = MADE_BEFORE}}},
};

static const chain_row bottlenecks[] = {
    {{{64, SAME(3, 1), FROM(2, 64, 11, 13), RECTIFIED}, {256, POINT, RECTIFIED, .residual = IN_PLACE, .is_stored = true},
      {64, POINT, RECTIFIED}}},
    {{{64, SAME(3, 1), FROM(1, 64, 16, 9), RECTIFIED}, {256, POINT, FROM(1, 64, 16, 9)},
      {256, POINT, RECTIFIED, .input_from = 2, .residual = MADE_BEFORE, .is_stored = true}, {128, POINT, RECTIFIED}}},
    /* The low clip keeps the second link's sums exact in bf16, since a kernel need not round them. */
    {{{48, SAME(3, 1), FROM(2, 32, 9, 10), .act = {ACT_CLIP, 0, 0.25f}, .x = SLICE}, {144, POINT},
      {144, POINT, FROM(2, 80, 9, 10), RECTIFIED, .residual = MADE_BEFORE, .is_stored = true, .y = SLICE}, {80, POINT, .y = SLICE}}},
    {{{96, POINT, FROM(1, 160, 9, 9)}, {96, POINT, FROM(1, 16, 9, 9), .residual = MADE_BEFORE, .is_stored = true}, {16, POINT}}},
    {{{512, POINT, FROM(1, 128, 10, 13), RECTIFIED, .residual = APART, .is_stored = true}, {128, POINT, RECTIFIED}}},
    {{{656, POINT, FROM(1, 176, 7, 7), RECTIFIED, .residual = IN_PLACE, .is_stored = true}, {256, POINT, CLIPPED}}},
    {{{144, .window = {{3, 2}, {1}, {2, 3}, {1, 0}, {2, 1}}, FROM(2, 144, 7, 8), RECTIFIED}, {80, POINT, .residual = APART}}},
    {{{32, SAME(3, 1), FROM(3, 16, 5, 21), RECTIFIED}, {528, POINT, RECTIFIED}, {48, POINT, .residual = IN_PLACE}}},
    {{{384, POINT, FROM(2, 96, 9, 11), .act = {.kind = ACT_GELU}}, {96, POINT, .residual = IN_PLACE, .fusions = EPILOGUE_FUSIONS}}},
    {{{200, POINT, FROM(1, 20, 12, 11), .act = {.kind = ACT_SILU}, .is_stored = true}, {58, POINT, .act = {ACT_HARD_SWISH, 0.25f, 0.5f}, .owns_gap = true}}},
    {{{64, SAME(3, 1), FROM(12, 64, 56, 56), RECTIFIED}, {256, POINT, RECTIFIED, .residual = IN_PLACE, .is_stored = true},
      {64, POINT, RECTIFIED}}},
};

static const chain_row inverted[] = {
    {{{96, POINT, FROM(2, 16, 21, 37), CLIPPED}, {0, SAME(3, 2), CLIPPED}, {24, POINT}}},
    {{{144, POINT, FROM(2, 24, 19, 18), CLIPPED}, {0, SAME(3, 1), CLIPPED}, {24, POINT, .residual = APART}}},
    {{{0, SAME(3, 1), FROM(2, 32, 17, 35), RECTIFIED}, {16, POINT}}},
    {{{240, POINT, FROM(1, 64, 14, 14), RECTIFIED, .x = SLICE}, {0, SAME(3, 1), RECTIFIED}, {64, POINT, .residual = IN_PLACE, .y = SLICE}}},
    {{{200, POINT, FROM(9, 176, 7, 7), CLIPPED}, {0, SAME(3, 1)}, {160, POINT, CLIPPED, .residual = APART}}},
    {{{80, POINT, FROM(3, 48, 12, 9)}, {0, .window = {{3}, {1}, .pad_begin = {0, 3}, .pad_end = {4, 0}}, RECTIFIED}, {96, POINT}}},
    {{{0, .window = {{3}, {2}, .pad_end = {1, 1}}, FROM(1, 208, 14, 16), .x = SLICE}, {48, POINT, RECTIFIED}}},
    {{{48, POINT, FROM(23, 16, 5, 4), RECTIFIED}, {0, .window = {.size = {3}, .stride = {2}}, CLIPPED}, {16, POINT}}},
    {{{32, POINT, FROM(2, 8, 9, 70), .act = {.kind = ACT_SILU}}, {0, SAME(3, 2), .act = {ACT_HARD_SWISH, 0.25f, 0.5f}}, {16, POINT}}},
    {{{64, POINT, FROM(2, 32, 11, 33), .act = {.kind = ACT_SILU}}, {0, SAME(3, 2), .act = {.kind = ACT_SILU}}, {48, POINT}}},
    {{{48, POINT, FROM(2, 40, 7, 12), .act = {.kind = ACT_SILU}}, {0, SAME(3, 2), CLIPPED}, {8, POINT, .residual = APART, .y = SLICE}}},
    {{{96, POINT, FROM(1, 72, 8, 9), .act = {.kind = ACT_SILU}}, {0, SAME(3, 1), .act = {.kind = ACT_SILU}}, {42, POINT, RECTIFIED, .owns_gap = true}}},
    {{{88, POINT, FROM(2, 48, 9, 13), .act = {.kind = ACT_SILU}}, {0, SAME(3, 1), CLIPPED}, {24, POINT, RECTIFIED}}},
    {{{48, POINT, FROM(1, 16, 10, 9), .act = {ACT_HARD_SWISH, 0.25f, 0.5f}}, {0, SAME(3, 2)}, {16, POINT}}},
    {{{64, POINT, FROM(3, 16, 8, 15), .act = {ACT_HARD_SWISH, 0.25f, 0.5f}}, {0, SAME(3, 1), .act = {ACT_HARD_SWISH, 0.125f, 0.5f}}, {16, POINT, .residual = IN_PLACE}}},
    {{{100, POINT, FROM(1, 20, 9, 11), .act = {ACT_HARD_SWISH, 0.25f, 0.5f}}, {0, SAME(3, 1), .act = {.kind = ACT_SILU}}, {32, POINT, .residual = APART}}},
    {{{0, SAME(3, 1), FROM(2, 58, 10, 10), .act = {ACT_LEAKY_RELU, 0.125f, 0}},
      {58, POINT, .act = {.kind = ACT_SILU}, .residual = APART, .fusions = EPILOGUE_FUSIONS, .owns_gap = true}}},
    {{{96, POINT, FROM(12, 16, 112, 112), CLIPPED}, {0, SAME(3, 2), CLIPPED}, {24, POINT}}},
};
/* clang-format on */

typedef struct chain_maker {
    case_list *list;
    bool quantised;
    int maps; /* So far. They take turns at the zero points. */
} chain_maker;

static tensor new_map(chain_maker *m, const int64_t dims[MAX_RANK], layout how)
{
    static const int zero_points[] = {0, 128, 0, 37, 200};
    tensor t = lay_out(m->quantised ? ELEM_Q8 : precision_storage(m->list->precision), dims, how, 0);
    if (m->quantised)
        t.quantisation = (quantisation){1.0f / 64, zero_points[m->maps++ % (int)COUNT_OF(zero_points)]};
    return t;
}

static tensor output_of(const problem *link)
{
    tensor t = link->output;
    t.owns_gap = false;
    return t;
}

static void add_maps(chain_maker *m, const link_row *row, test_case *c)
{
    problem *p = &c->p;
    const window *w = &p->params.conv.window;
    tensor *x = &p->inputs[CONV_INPUT];
    p->link.input_from = (short)(row->dims[0] ? 0 : row->input_from ? row->input_from : 1);
    *x = row->dims[0] ? new_map(m, row->dims, row->x) : output_of(problem_back(p, p->link.input_from));
    if (row->k && w->size[0] > 1) x->quantisation.zero_point = 0; /* As after a ReLU. */
    const int64_t dims[MAX_RANK] = {x->dims[AXIS_N], row->k ? row->k : x->dims[AXIS_C],
                                    window_outputs(w, 0, x->dims[AXIS_H], false),
                                    window_outputs(w, 1, x->dims[AXIS_W], false)};
    p->output = new_map(m, dims, row->y);
    c->in_place = row->residual == IN_PLACE;
    p->link.residual_from = row->residual == MADE_BEFORE;
    if (row->residual)
        p->inputs[CONV_RESIDUAL] = p->link.residual_from ? output_of(p->link.before)
                                                         : new_map(m, dims, c->in_place ? row->y : USUAL);
    p->output.owns_gap = row->owns_gap;
}

static void add_constants(const chain_maker *m, const link_row *row, problem *p)
{
    const int *size = p->params.conv.window.size;
    const int64_t k = p->output.dims[AXIS_C], c = row->k ? p->inputs[CONV_INPUT].dims[AXIS_C] : 1;
    p->params.conv.groups = row->k ? 1 : (int)k;
    p->inputs[CONV_FILTER] = tensor_dense(ELEM_F32, 4, (int64_t[]){k, c, size[0], size[1]});
    p->inputs[CONV_BIAS] = tensor_dense(ELEM_F32, 1, &k);
    if (m->list->link_count % 3) p->inputs[CONV_SCALE] = p->inputs[CONV_BIAS];
    if (row->fusions & FUSE_RAMP) p->inputs[CONV_RAMP] = tensor_dense(ELEM_F32, 2, (int64_t[]){k, 4});
    if (!m->quantised) return;
    p->params.conv.fusions |= FUSE_REQUANTISATION;
    p->inputs[CONV_STEP] = p->inputs[CONV_BIAS];
    if (row->residual) p->params.conv.rounding = (rounding){1.0f / 32, -100, 77};
}

static void add_chain(chain_maker *m, const chain_row *chain)
{
    case_list *list = m->list;
    const test_case *before = NULL;
    for (const link_row *row = chain->links;; row++) {
        const bool is_last = row + 1 == chain->links + MAX_LINKS || row[1].window.size[0] == 0;
        assert(list->link_count < MAX_EARLIER_LINKS);
        test_case *c = is_last ? case_add(list, OP_CONV) : &list->earlier_links[list->link_count++];
        c->before = before;
        c->is_exact = m->quantised;
        c->is_coarse = !is_last && !m->quantised && elem_bytes(precision_storage(list->precision)) == 2;
        c->p = (problem){.op = OP_CONV,
                         .precision = list->precision,
                         .params.conv = {.window = window_with_defaults(row->window),
                                         .activation = row->act,
                                         .fusions = row->fusions},
                         .link = {before ? &before->p : NULL, .stays_on_chip = !is_last && !row->is_stored}};
        add_maps(m, row, c);
        add_constants(m, row, &c->p);
        if (is_last) return;
        before = c;
    }
}

static bool only_clips(const chain_row *chain)
{
    for (int i = 0; i < MAX_LINKS; i++)
        if (chain->links[i].act.kind > ACT_CLIP) return false;
    return true;
}

static void add_chains(chain_maker *m, const chain_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!m->quantised || only_clips(&rows[i])) add_chain(m, &rows[i]);
}

void add_chain_cases(case_list *list)
{
    chain_maker m = {.list = list};
    add_chains(&m, shortcuts, COUNT_OF(shortcuts));
    for (int pass = 0; pass < (list->precision == PRECISION_FP16 ? 3 : 1); pass++, m.quantised = true) {
        add_chains(&m, bottlenecks, COUNT_OF(bottlenecks));
        add_chains(&m, inverted, COUNT_OF(inverted));
    }
}
