/* Pools and LRN. */
#include "tests/kernels/cases.h"

typedef struct pool_row {
    int64_t dims[MAX_RANK];
    window window;
    bool overhang, nan;
    layout x, y;
} pool_row;

typedef struct lrn_row {
    int64_t dims[MAX_RANK];
    lrn_params lrn;
    layout x, y;
} lrn_row;

/* clang-format off */
/* Each row runs as every kind of pool. */
static const pool_row pools[] = {
    {{1, 1, 1, 1}, .window = {.size = {1}}},
    {{2, 64, 12, 14}, .window = {.size = {2}, .stride = {2}}},
    {{2, 24, 13, 11}, .window = {.size = {2}, .stride = {2}}, .overhang = true, .x = SLICE, .y = SLICE},
    {{2, 64, 15, 18}, .window = {{3}, {2}, {1}, {1, 1}, {1, 1}}},
    {{1, 40, 14, 14}, .window = {.size = {3}, .stride = {2}}, .overhang = true},
    {{1, 16, 10, 10}, .window = {{3}, {2}, {1}, {1, 1}, {1, 1}}, .overhang = true},
    {{3, 528, 7, 9}, .window = {{3}, {1}, {1}, {1, 1}, {1, 1}}, .y = SLICE},
    {{2, 20, 9, 8}, .window = {{3}, {2}, {1}, {0, 0}, {1, 1}}},
    {{2, 7, 11, 13}, .window = {{2, 3}, {1, 3}, {3, 2}, {1, 2}, {0, 1}}, .x = GAPLESS, .y = GAPLESS},
    {{2, 16, 9, 9}, .window = {{5}, {1}, {1}, {2, 2}, {2, 2}}, .x = ODD_SLICE, .y = SLICE_8},
    {{2, 32, 9, 9}, .window = {{3}, {1}, {2}, {2, 2}, {2, 2}}, .x = SLICE_8},
    {{2, 1024, 7, 7}, .window = {.size = {7}}},
    {{1, 8, 6, 6}, .window = {{7}, {1}, {1}, {0, 0}, {1, 1}}},
    {{2, 16, 9, 9}, .window = {{3}, {2}, {1}, {1, 1}, {1, 1}}, .nan = true},
    {{2, 5, 8, 8}, .window = {.size = {2}, .stride = {2}}, .x = GAPLESS, .nan = true},
    {{5, 64, 61, 67}, .window = {{3}, {2}, {1}, {1, 1}, {1, 1}}},
};

static const lrn_row lrns[] = {
    {{1, 1, 1, 1}, .lrn = {5, 1, 0.75f, 1}},
    {{2, 64, 9, 7}, .lrn = {5, 1e-4f, 0.75f, 1}},
    {{2, 192, 5, 7}, .lrn = {5, 2, 0.75f, 2}, .x = SLICE, .y = SLICE},
    {{2, 20, 5, 7}, .lrn = {5, 2, 0.75f, 1}},
    {{1, 13, 5, 7}, .lrn = {3, 1, 0.5f, 1}, .x = ODD_SLICE, .y = GAPLESS},
    {{1, 32, 3, 3}, .lrn = {4, 3, 0.6f, 0.5f}},
    {{1, 8, 3, 3}, .lrn = {1, 1, 1, 1}, .y = SLICE_8},
    {{1, 520, 2, 3}, .lrn = {21, 1, 0.75f, 1}},
    {{1, 6, 2, 3}, .lrn = {15, 4, 0.75f, 1}},
};
/* clang-format on */

static void add_pool(case_list *list, const pool_row *row, pool_kind kind)
{
    test_case *c = case_add(list, OP_POOL);
    const window w = window_with_defaults(row->window);
    const int64_t dims[MAX_RANK] = {row->dims[AXIS_N], row->dims[AXIS_C],
                                    window_outputs(&w, 0, row->dims[AXIS_H], row->overhang),
                                    window_outputs(&w, 1, row->dims[AXIS_W], row->overhang)};
    c->p.params.pool = (pool_params){kind, w};
    c->p.inputs[0] = lay_out(precision_storage(list->precision), row->dims, row->x, 0);
    c->p.output = lay_out(precision_storage(list->precision), dims, row->y, 0);
    c->ranges[0] = (value_range){-3, 1}; /* Often a whole window is negative, and loses to a pad of 0. */
    c->planted = row->nan ? NAN : 0;
}

void add_map_cases(case_list *list)
{
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        for (int kind = POOL_MAX; kind <= POOL_AVERAGE_PADDED; kind++)
            add_pool(list, &pools[i], (pool_kind)kind);
    for (size_t i = 0; i < COUNT_OF(lrns); i++) {
        problem *p = &case_add(list, OP_LRN)->p;
        p->params.lrn = lrns[i].lrn;
        p->inputs[0] = lay_out(precision_storage(list->precision), lrns[i].dims, lrns[i].x, 0);
        p->output = lay_out(precision_storage(list->precision), lrns[i].dims, lrns[i].y, 0);
    }
}
