#include "runtime/planner/describe.h"

#include "runtime/graph/graph.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define APPEND(...) snprintf(text + strlen(text), capacity - strlen(text), __VA_ARGS__)

static const char *activation_name(activation act)
{
    static const char *const names[] = {[ACT_NONE] = "",
                                        [ACT_CLIP] = " clip",
                                        [ACT_LEAKY_RELU] = " leaky_relu",
                                        [ACT_SIGMOID] = " sigmoid",
                                        [ACT_SILU] = " silu",
                                        [ACT_HARD_SIGMOID] = " hard_sigmoid",
                                        [ACT_HARD_SWISH] = " hard_swish",
                                        [ACT_GELU] = " gelu",
                                        [ACT_GELU_TANH] = " gelu_tanh",
                                        [ACT_TANH] = " tanh",
                                        [ACT_ERF] = " erf",
                                        [ACT_SQRT] = " sqrt",
                                        [ACT_SOFTPLUS] = " softplus",
                                        [ACT_MISH] = " mish",
                                        [ACT_ELU] = " elu",
                                        [ACT_SOFTSIGN] = " softsign",
                                        [ACT_EXP] = " exp",
                                        [ACT_LOG] = " log",
                                        [ACT_SIN] = " sin",
                                        [ACT_COS] = " cos",
                                        [ACT_FLOOR] = " floor",
                                        [ACT_CEIL] = " ceil",
                                        [ACT_ROUND] = " round"};
    return act.kind == ACT_CLIP && act.alpha == 0 && isinf(act.beta) ? " relu" : names[act.kind];
}

static const char *const ARITHMETIC[] = {"copy", "add", "sub", "mul", "div", "pow", "prelu", "mul_add"};

static const char *work_name(const problem *p)
{
    if (p->op == OP_ELEMENTWISE) return ARITHMETIC[p->params.elementwise.kind];
    static const char *const exact[] = {"cast", "equal", "not_equal", "less", "less_or_equal", "where",
                                        "min",  "max",   "add",       "sub",  "mul",           "div",
                                        "pow",  "mod",   "fmod",      "xor",  "flat_index"};
    static const char *const folds[] = {"", "sum", "product", "max", "min", "arg_max", "arg_min"};
    if (p->op == OP_EXACT) return exact[p->params.exact.kind];
    if (p->op == OP_FOLD) return folds[p->params.line.fold];
    if (p->op == OP_POOL) return p->params.pool.kind == POOL_MAX ? "max_pool" : "average_pool";
    return operation_name(p->op);
}

static void append_window(const window *w, char *text, size_t capacity)
{
    APPEND(" %dx%d", w->size[0], w->size[1]);
    if (w->stride[0] > 1 || w->stride[1] > 1) APPEND("/%d", w->stride[0]);
    if (w->stride[0] != w->stride[1]) APPEND(",%d", w->stride[1]);
    if (w->dilation[0] > 1 || w->dilation[1] > 1) APPEND(" dilation %d", w->dilation[0]);
    if (w->dilation[0] != w->dilation[1]) APPEND(",%d", w->dilation[1]);
}

static void append_chain(const problem *p, char *text, size_t capacity)
{
    const elementwise_params *params = &p->params.elementwise;
    APPEND("%s", activation_name(params->activation));
    for (int i = 0; problem_has(p, elementwise_arity(params->kind) + i); i++)
        APPEND(" +%s%s", ARITHMETIC[params->links[i].kind], activation_name(params->links[i].activation));
}

/* A later link leaves out an input that the link before it has made. */
static void append_link(const problem *p, char *text, size_t capacity)
{
    const bool convolves = operation_convolves(p->op);
    const conv_params *conv = &p->params.conv;
    APPEND("%s", p->link.before ? ";" : work_name(p));
    if (convolves) append_window(&conv->window, text, capacity);
    if (convolves && conv->groups > 1) APPEND(" groups %d", conv->groups);
    if (p->op == OP_POOL) append_window(&p->params.pool.window, text, capacity);
    if (p->link.input_from != 1) APPEND(" %s", shape_print(p->inputs[0].rank, p->inputs[0].dims).text);
    APPEND(" -> %s", shape_print(p->output.rank, p->output.dims).text);
    if (p->op == OP_ELEMENTWISE) append_chain(p, text, capacity);
    if (!convolves) return;
    if (conv->fusions & FUSE_RAW_INPUT) APPEND(" +convert");
    if (conv->fusions & FUSE_AVERAGED_INPUT) APPEND(" +average");
    if (conv->fusions & FUSE_GATED_INPUT) APPEND(" +gate");
    if (conv->rounding.step != 0) APPEND(" +round");
    if (problem_has(p, CONV_RESIDUAL) && !(conv->fusions & FUSE_LATE_RESIDUAL)) APPEND(" +residual");
    APPEND("%s", activation_name(conv->activation));
    if (conv->fusions & FUSE_RAMP) APPEND(" +ramp");
    if (conv->fusions & FUSE_LATE_RESIDUAL) APPEND(" +residual");
    if (conv->fusions & FUSE_MAX_POOL) APPEND(" +max_pool");
    if (conv->fusions & FUSE_TILE_MEANS) APPEND(" +means");
}

void problem_describe(const problem *p, char *text, size_t capacity)
{
    text[0] = 0;
    for (int back = problem_links(p); back-- > 0;) append_link(problem_back(p, back), text, capacity);
}

void problem_describe_types(const problem *p, char *text, size_t capacity)
{
    text[0] = 0;
    for (int back = problem_links(p); back-- > 0;) {
        const problem *link = problem_back(p, back);
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (problem_loads(link, i) && !(operations[link->op].parameters >> i & 1))
                APPEND("%s%s", *text ? "," : "", elem_name(link->inputs[i].type));
    }
    APPEND(">%s", elem_name(p->output.type));
}
