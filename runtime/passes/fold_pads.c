/* Pad -> Conv becomes Conv with larger pads, if the Pad adds zeros to the height and width alone. */
#include "runtime/passes/rewrite.h"

enum { LARGEST_FOLDED_PAD = 64 };

cnnrt_status pass_fold_pads(graph *g, const value_use *uses)
{
    for (node *conv = g->nodes; conv != g->nodes + g->node_count; conv++) {
        if (!node_computes(conv, OP_CONV) || uses[conv->inputs[CONV_INPUT]].producer == NO_NODE) continue;
        const node *pad = &g->nodes[uses[conv->inputs[CONV_INPUT]].producer];
        if (!node_computes(pad, OP_PAD) || pad->params.pad.kind != PAD_CONSTANT || pad->params.pad.value != 0)
            continue;
        const int64_t *before = g->values[pad->inputs[0]].shape.dims,
                      *after = g->values[pad->output].shape.dims;
        if (after[AXIS_N] != before[AXIS_N] || after[AXIS_C] != before[AXIS_C] ||
            max_i64(after[AXIS_H] - before[AXIS_H], after[AXIS_W] - before[AXIS_W]) > LARGEST_FOLDED_PAD)
            continue;
        for (int i = 0; i < 2; i++) {
            const int64_t begin = pad->params.pad.begin[AXIS_H + i];
            conv->params.conv.window.pad_begin[i] += (int)begin;
            conv->params.conv.window.pad_end[i] += (int)(after[AXIS_H + i] - before[AXIS_H + i] - begin);
        }
        conv->inputs[CONV_INPUT] = pad->inputs[0];
    }
    return CNNRT_OK;
}
