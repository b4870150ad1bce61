/* Node -> Quantise becomes a node that writes the codes, if nothing else reads its result and a kernel can.
 * Quantising is monotonic and takes each number alone, so it first moves up through a Concat and through the
 * nodes that only move numbers. Before a resize that enlarges, it is worth a step of its own. */
#include "runtime/passes/quantised.h"

#include <stdlib.h>

/* The codes of which v is a copy, or NO_VALUE. */
static int codes_behind(const graph *g, const value_use *uses, int v)
{
    const node *copy = producer(g, uses, v);
    return is_plain(copy, EW_COPY) && is_quantised(g, copy->inputs[0]) ? copy->inputs[0] : NO_VALUE;
}

/* The operand that must be codes if the output is, since they share a kernel's buffers. Or NO_OPERAND. */
static int operand_like_output(const graph *g, const node *n)
{
    if (has_filter(n)) return node_input(n, CONV_RESIDUAL) == NO_VALUE ? NO_OPERAND : CONV_RESIDUAL;
    return blends_maps(g, n) ? 0 : NO_OPERAND;
}

static bool enlarges(const graph *g, const node *n)
{
    return resizes_maps(g, n) && only_moves(g, n) && g->values[n->inputs[0]].type == ELEM_F32 &&
           shape_elems(&g->values[n->output].shape) > shape_elems(&g->values[n->inputs[0]].shape);
}

static bool can_write(const graph *g, const value_use *uses, const bool *is_open, const node *n)
{
    const int operand = operand_like_output(g, n);
    if (operand != NO_OPERAND && codes_behind(g, uses, n->inputs[operand]) == NO_VALUE) return false;
    if (only_moves(g, n)) return is_open[n->inputs[0]] || enlarges(g, n);
    if (has_filter(n) || node_computes(n, OP_REDUCE)) return is_quantised(g, n->inputs[0]);
    return n->kind == NODE_CONCAT || node_computes(n, OP_ELEMENTWISE) || blends_maps(g, n);
}

/* n has a quantised output. */
static void hand_up(graph *g, const value_use *uses, const bool *is_open, node *n)
{
    const int operand = operand_like_output(g, n);
    if (operand != NO_OPERAND) {
        n->inputs[operand] = codes_behind(g, uses, n->inputs[operand]);
        n->float_reason = NULL;
    } else if (is_plain(n, EW_COPY) && is_open[n->inputs[0]]) {
        sole_producer(g, uses, n->inputs[0])->output = n->output;
        n->output = NO_VALUE;
    } else if (n->kind == NODE_CONCAT || only_moves(g, n)) {
        for (int i = 0; i < n->input_count; i++) {
            if (!is_open[n->inputs[i]]) continue;
            g->values[n->inputs[i]].type = ELEM_Q8;
            g->values[n->inputs[i]].quantisation = g->values[n->output].quantisation;
        }
    }
}

static cnnrt_status quantise_before_resizes(graph *g)
{
    node *nodes, *end;
    TRY(take_nodes(g, &nodes, &end));
    for (node *n = nodes; n != end; n++) {
        if (is_quantised(g, n->output) && enlarges(g, n)) {
            int real = n->inputs[0];
            TRY(add_value_like(g, n->output, g->values[real].shape, &n->inputs[0]));
            TRY(graph_add_node(g, &(node){.op = OP_ELEMENTWISE,
                                          .name = n->name,
                                          .inputs = &real,
                                          .input_count = 1,
                                          .output = n->inputs[0]}));
        }
        TRY(graph_add_node(g, n));
    }
    return CNNRT_OK;
}

cnnrt_status pass_write_codes(graph *g, const value_use *uses)
{
    /* Real numbers with one reader, whose node could write codes instead. */
    bool *is_open = calloc((size_t)g->value_count + 1, sizeof *is_open);
    if (!is_open) return out_of_memory();
    for (const node *n = g->nodes; n != g->nodes + g->node_count; n++)
        is_open[n->output] = g->values[n->output].type == ELEM_F32 && uses[n->output].readers == 1 &&
                             can_write(g, uses, is_open, n);
    for (int i = g->node_count - 1; i >= 0; i--)
        if (is_quantised(g, g->nodes[i].output)) hand_up(g, uses, is_open, &g->nodes[i]);
    free(is_open);
    return quantise_before_resizes(g);
}
