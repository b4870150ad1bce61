#include "runtime/model/operators.h"

#include <assert.h>

typedef enum input_rule {
    ANY = 0,
    FLOATS = 1 << 0,
    INTEGERS = 1 << 1,
    CONSTANT = 1 << 2, /* Known before a run: a weight, or computed from weights and shapes. */
    WEIGHTS = FLOATS | CONSTANT,
    INDICES = INTEGERS | CONSTANT
} input_rule;

typedef struct input_def {
    const char *name;
    input_rule rule;
} input_def;

typedef struct operator_def {
    lowering *lower;
    int min_inputs;
    bool repeats_input; /* Any number of inputs, each like the first. */
    input_def inputs[MAX_LISTED_INPUTS];
} operator_def;

/* clang-format off */
static const operator_def operators[MODEL_OP_COUNT] = {
    [MODEL_ACTIVATION]     = {lower_activation, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_ARITHMETIC]     = {lower_arithmetic, 2, .inputs = {{"first input", ANY}, {"second input", ANY}}},
    [MODEL_BATCH_NORM]     = {lower_batch_norm, 5, .inputs = {{"input", FLOATS}, {"scale", WEIGHTS}, {"bias", WEIGHTS},
                                                    {"mean", WEIGHTS}, {"variance", WEIGHTS}}},
    [MODEL_CAST]           = {lower_cast, 1, .inputs = {{"input", ANY}}},
    [MODEL_CAST_LIKE]      = {lower_cast_like, 2, .inputs = {{"input", ANY}, {"target", ANY}}},
    [MODEL_CEIL]           = {lower_round, 1, .inputs = {{"input", WEIGHTS}}},
    [MODEL_CLIP]           = {lower_clip, 1, .inputs = {{"input", FLOATS}, {"min", WEIGHTS}, {"max", WEIGHTS}}},
    [MODEL_CONCAT]         = {lower_concat, 1, .inputs = {{"input", ANY}}, .repeats_input = true},
    [MODEL_CONV]           = {lower_conv, 2, .inputs = {{"input", FLOATS}, {"weight", WEIGHTS}, {"bias", WEIGHTS}}},
    [MODEL_CONV_TRANSPOSE] = {lower_conv_transpose, 2, .inputs = {{"input", FLOATS}, {"weight", WEIGHTS},
                                                        {"bias", WEIGHTS}}},
    [MODEL_DEPTH_TO_SPACE] = {lower_depth_to_space, 1, .inputs = {{"input", ANY}}},
    [MODEL_DROPOUT]        = {lower_dropout, 1, .inputs = {{"input", FLOATS}, {"ratio", ANY},
                                                 {"training_mode", INDICES}}},
    [MODEL_ELU]            = {lower_elu, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_EQUAL]          = {lower_equal, 2, .inputs = {{"first input", CONSTANT}, {"second input", CONSTANT}}},
    [MODEL_EXP]            = {lower_exp, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_EXPAND]         = {lower_expand, 2, .inputs = {{"input", ANY}, {"shape", INDICES}}},
    [MODEL_EXTREME]        = {lower_extreme, 1, .inputs = {{"input", ANY}}, .repeats_input = true},
    [MODEL_FILL]           = {lower_fill, 1, .inputs = {{"shape", INDICES}, {"value", CONSTANT}}},
    [MODEL_FLATTEN]        = {lower_flatten, 1, .inputs = {{"input", ANY}}},
    [MODEL_FLOOR]          = {lower_round, 1, .inputs = {{"input", WEIGHTS}}},
    [MODEL_GATHER]         = {lower_gather, 2, .inputs = {{"input", ANY}, {"indices", INDICES}}},
    [MODEL_GEMM]           = {lower_gemm, 2, .inputs = {{"A", FLOATS}, {"B", FLOATS}, {"C", FLOATS}}},
    [MODEL_GLOBAL_POOL]    = {lower_global_pool, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_GROUP_NORM]     = {lower_group_norm, 3, .inputs = {{"input", FLOATS}, {"scale", FLOATS}, {"bias", FLOATS}}},
    [MODEL_IDENTITY]       = {lower_identity, 1, .inputs = {{"input", ANY}}},
    [MODEL_INSTANCE_NORM]  = {lower_instance_norm, 3, .inputs = {{"input", FLOATS}, {"scale", FLOATS}, {"bias", FLOATS}}},
    [MODEL_LAYER_NORM]     = {lower_layer_norm, 2, .inputs = {{"input", FLOATS}, {"scale", FLOATS}, {"bias", FLOATS}}},
    [MODEL_LRN]            = {lower_lrn, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_MATMUL]         = {lower_matmul, 2, .inputs = {{"A", FLOATS}, {"B", FLOATS}}},
    [MODEL_MOD]            = {lower_mod, 2, .inputs = {{"dividend", CONSTANT}, {"divisor", CONSTANT}}},
    [MODEL_NEG]            = {lower_neg, 1, .inputs = {{"input", ANY}}},
    [MODEL_PAD]            = {lower_pad, 2, .inputs = {{"input", FLOATS}, {"pads", INDICES}, {"value", WEIGHTS},
                                             {"axes", INDICES}}},
    [MODEL_POOL]           = {lower_pool, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_RANGE]          = {lower_range, 3, .inputs = {{"start", CONSTANT}, {"limit", CONSTANT}, {"delta", CONSTANT}}},
    [MODEL_RECIPROCAL]     = {lower_reciprocal, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_REDUCE]         = {lower_reduce, 1, .inputs = {{"input", ANY}, {"axes", INDICES}}},
    [MODEL_RESHAPE]        = {lower_reshape, 2, .inputs = {{"input", ANY}, {"shape", INDICES}}},
    [MODEL_RESIZE]         = {lower_resize, 1, .inputs = {{"input", FLOATS}, {"roi", ANY}, {"scales", WEIGHTS},
                                                {"sizes", INDICES}, {"axes", INDICES}}},
    [MODEL_SHAPE]          = {lower_shape, 1, .inputs = {{"input", ANY}}},
    [MODEL_SLICE]          = {lower_slice, 3, .inputs = {{"input", ANY}, {"starts", INDICES}, {"ends", INDICES},
                                               {"axes", INDICES}, {"steps", INDICES}}},
    [MODEL_SOFTMAX]        = {lower_softmax, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_SPACE_TO_DEPTH] = {lower_space_to_depth, 1, .inputs = {{"input", ANY}}},
    [MODEL_SPLIT]          = {lower_split, 1, .inputs = {{"input", ANY}, {"split", INDICES}}},
    [MODEL_SQUEEZE]        = {lower_squeeze, 1, .inputs = {{"input", ANY}, {"axes", INDICES}}},
    [MODEL_STANDARDISE]    = {lower_standardise, 5, .inputs = {{"input", WEIGHTS}, {"scale", WEIGHTS}, {"bias", WEIGHTS},
                                                     {"mean", ANY}, {"variance", ANY}}},
    [MODEL_SUM]            = {lower_sum, 1, .inputs = {{"input", FLOATS}}, .repeats_input = true},
    [MODEL_SWISH]          = {lower_swish, 1, .inputs = {{"input", FLOATS}}},
    [MODEL_TILE]           = {lower_tile, 2, .inputs = {{"input", ANY}, {"repeats", INDICES}}},
    [MODEL_TRANSPOSE]      = {lower_transpose, 1, .inputs = {{"input", ANY}, {"perm", INDICES}}},
    [MODEL_UNSQUEEZE]      = {lower_unsqueeze, 2, .inputs = {{"input", ANY}, {"axes", INDICES}}},
    [MODEL_WHERE]          = {lower_where, 3, .inputs = {{"condition", INDICES}, {"X", CONSTANT}, {"Y", CONSTANT}}},
};
/* clang-format on */

/* NULL past the operator's last input. */
static const input_def *input_of(const operator_def *op, int index)
{
    if (op->repeats_input) return &op->inputs[0];
    return index < MAX_LISTED_INPUTS && op->inputs[index].name ? &op->inputs[index] : NULL;
}

cnnrt_status model_check_inputs(const cnnrt_model *model, const model_node *n)
{
    const operator_def *op = &operators[n->op];
    const int needed = op->repeats_input && n->input_count > 0 ? n->input_count : op->min_inputs;
    for (int i = 0; i < needed; i++)
        if (i >= n->input_count || n->inputs[i] == NO_TENSOR)
            return invalid("input %d (%s) is missing", i, input_of(op, i)->name);
    if (!input_of(op, n->input_count - 1)) return invalid("%d inputs are too many", n->input_count);
    for (int i = 0; i < n->input_count; i++)
        if (input_of(op, i)->rule & CONSTANT && n->inputs[i] != NO_TENSOR &&
            model->tensors[n->inputs[i]].varies)
            return unsupported("non-constant %s", input_of(op, i)->name);
    return CNNRT_OK;
}

void model_mark_varying_outputs(cnnrt_model *model, const model_node *n)
{
    const int read_by_value = n->op == MODEL_SHAPE ? 0 : n->op == MODEL_CAST_LIKE ? 1 : n->input_count;
    bool varies = false;
    for (int i = 0; i < read_by_value; i++)
        varies |= n->inputs[i] != NO_TENSOR && model->tensors[n->inputs[i]].varies;
    for (int i = 0; i < n->output_count; i++)
        if (n->outputs[i] != NO_TENSOR) model->tensors[n->outputs[i]].varies = varies;
}

static cnnrt_status check_input(const input_def *def, const term *t)
{
    if (!term_is_present(t)) return CNNRT_OK;
    assert(t->data || !(def->rule & CONSTANT));
    if (def->rule & FLOATS && t->kind != NUMBER_FLOAT)
        return unsupported("its %s must be floating-point, but holds integers", def->name);
    if (def->rule & INTEGERS && t->kind != NUMBER_INTEGER)
        return invalid("its %s must hold integers, but is floating-point", def->name);
    return CNNRT_OK;
}

cnnrt_status operator_lower(builder *b, const model_node *n, const term *in, term *out)
{
    const operator_def *op = &operators[n->op];
    for (int i = 0; i < n->input_count; i++) TRY(check_input(input_of(op, i), &in[i]));
    b->name = n->name;
    return op->lower(b, n, in, out);
}
