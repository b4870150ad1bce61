/* An fp16 overflow is an infinity, which most nodes pass on, or make a NaN. These would hide it:
 *
 * - A node that makes integers of real numbers, and a softmax. Their kernels watch their inputs, at no cost.
 * - A clip with an upper bound, quantising, a division by the infinity, and a power. A new node beside them
 * reads the operand, unless bounds on the weights show that it cannot overflow, as in a MobileNet, or the
 * infinity is also among what is divided, as in a normalisation.
 *
 * The kernels of activations that level off give NaN for an infinity. One that the model may have put there
 * itself, as RT-DETR does for its unused anchors, is clipped first.
 *
 * A ReLU or a maximum gives the right answer for a number that is too far below zero. Inputs are taken to
 * fit. */
#include "runtime/base/error.h"
#include "runtime/planner/lower/types.h"

#include <math.h>
#include <string.h>

#define FP16_LARGEST 65504.0

typedef struct risk {
    double bound; /* On the magnitude. */
    int origin;   /* The value whose overflow this one would show, or NO_VALUE. */
    int probe;    /* The value to check for it: this one, unless an exponential may rightly have made it
                     infinite. */
    bool is_computed, is_checked;
    bool holds_masks; /* The model itself may have put infinities into it. */
} risk;

typedef struct survey {
    graph *g;
    risk *risks;
    elem_type *types;
} survey;

static activation activation_of(const node *n)
{
    if (has_filter(n)) return n->params.conv.activation;
    return node_computes(n, OP_ELEMENTWISE) ? n->params.elementwise.activation : (activation){ACT_NONE, 0, 0};
}

static risk risk_of(const survey *s, const node *n, int operand)
{
    const int v = node_input(n, operand);
    if (v == NO_VALUE) return (risk){.origin = NO_VALUE};
    const value *own = &s->g->values[v];
    if (!own->constant || own->type != ELEM_F32) return s->risks[v];
    const double bound = constant_magnitude(own);
    return (risk){.bound = bound, .origin = NO_VALUE, .holds_masks = !(bound <= FP16_LARGEST)};
}

static double filter_bound(const survey *s, const node *n)
{
    const double input = risk_of(s, n, CONV_INPUT).bound;
    if (input >= FP16_LARGEST || n->filter_is_transposed || node_computes(n, OP_CONV_TRANSPOSE))
        return INFINITY;
    const value *filter = &s->g->values[n->inputs[CONV_FILTER]];
    const int scale = node_input(n, CONV_SCALE);
    const int64_t outputs = filter->shape.dims[0], depth = shape_elems(&filter->shape) / outputs;
    double largest = 0;
    for (int64_t k = 0; k < outputs; k++) {
        float sum = 0;
        for (int64_t i = 0; i < depth; i++) sum += fabsf(filter->floats[k * depth + i]);
        largest = fmax(largest, sum * (scale == NO_VALUE ? 1 : fabsf(s->g->values[scale].floats[k])));
    }
    const double margin = 1.01; /* For rounding. */
    return margin * largest * input + risk_of(s, n, CONV_BIAS).bound + risk_of(s, n, CONV_RESIDUAL).bound;
}

static double bound_before_activation(const survey *s, const node *n)
{
    if (has_filter(n)) return filter_bound(s, n);
    const double a = risk_of(s, n, 0).bound;
    double largest = a;
    for (int i = 1; n->kind == NODE_CONCAT && i < n->input_count; i++)
        largest = fmax(largest, risk_of(s, n, i).bound);
    if (n->kind != NODE_COMPUTE) return largest;
    switch (n->op) {
    case OP_POOL:
    case OP_REDUCE:
    case OP_RESIZE:
    case OP_GATHER:
    case OP_TAKE: return a;
    case OP_PAD: return fmax(a, fabsf(n->params.pad.value));
    case OP_SOFTMAX: return 1;
    case OP_SOFT_ARGMAX: return risk_of(s, n, 1).bound;
    case OP_EXACT: return n->params.exact.kind == EXACT_CAST ? a : INFINITY;
    case OP_ELEMENTWISE: break;
    default: return INFINITY;
    }
    const double b = risk_of(s, n, 1).bound;
    switch (n->params.elementwise.kind) {
    case EW_COPY: return a;
    case EW_ADD:
    case EW_SUB: return a + b;
    case EW_MUL:
    case EW_MUL_ADD: return a * b + risk_of(s, n, 2).bound;
    default: return INFINITY;
    }
}

static double activated_bound(activation act, double bound)
{
    switch (act.kind) {
    case ACT_CLIP:
        return fmax(fabs(fmin(fmax(-bound, act.alpha), act.beta)),
                    fabs(fmin(fmax(bound, act.alpha), act.beta)));
    case ACT_SIGMOID:
    case ACT_HARD_SIGMOID:
    case ACT_TANH:
    case ACT_ERF:
    case ACT_SOFTSIGN:
    case ACT_SIN:
    case ACT_COS: return 1;
    case ACT_NONE:
    case ACT_SILU:
    case ACT_HARD_SWISH:
    case ACT_GELU:
    case ACT_GELU_TANH:
    case ACT_MISH: return bound;
    default: return INFINITY;
    }
}

/* Whether an infinity among the operand's elements is one, or a NaN, among the result's. */
static bool shows_every_element(const graph *g, const node *n)
{
    if (n->kind == NODE_COMPUTE) return n->op == OP_ELEMENTWISE || n->op == OP_REDUCE;
    if (n->kind != NODE_SLICE) return n->kind == NODE_RESHAPE || n->kind == NODE_TRANSPOSE;
    /* An Expand does. */
    const shape *from = &g->values[n->inputs[0]].shape, *to = &g->values[n->output].shape;
    for (int axis = 0; axis < from->rank; axis++)
        if (to->dims[axis] < from->dims[axis]) return false;
    return true;
}

static double bound_of_type(const value *v)
{
    return v->type == ELEM_F32
               ? FP16_LARGEST
               : elem_traits_of(v->type)->highest * (v->type == ELEM_Q8 ? v->quantisation.scale : 1);
}

static risk follow_node(const survey *s, const node *n)
{
    const int v = n->output;
    if (s->g->values[v].type != ELEM_F32)
        return (risk){.bound = bound_of_type(&s->g->values[v]), .origin = NO_VALUE};
    const activation act = activation_of(n);
    const double bound = bound_before_activation(s, n);
    risk result = {.bound = activated_bound(act, isnan(bound) ? INFINITY : bound),
                   .origin = NO_VALUE,
                   .probe = v,
                   .is_computed = n->kind == NODE_COMPUTE || n->kind == NODE_LINEAR,
                   .holds_masks = act.kind == ACT_LOG || (node_computes(n, OP_PAD) &&
                                                          !(fabsf(n->params.pad.value) <= FP16_LARGEST))};
    for (int i = 0; i < n->input_count; i++) {
        if (has_filter(n) && i != CONV_RESIDUAL) continue;
        const risk operand = risk_of(s, n, i);
        result.is_computed |= operand.is_computed;
        result.holds_masks |= operand.holds_masks;
        if (operand.origin == NO_VALUE) continue;
        const bool is_first = result.origin == NO_VALUE;
        result.origin = (is_first || result.origin == operand.origin) && shows_every_element(s->g, n)
                            ? operand.origin
                            : v;
        if (is_first && (act.kind == ACT_EXP || operand.probe != n->inputs[i])) result.probe = operand.probe;
    }
    const bool moves = n->kind != NODE_COMPUTE && shows_every_element(s->g, n);
    if (s->types[v] == ELEM_F16 && !moves) result.origin = result.probe = v;
    if (result.bound <= FP16_LARGEST) {
        result.origin = NO_VALUE;
        result.holds_masks = false;
    }
    return result;
}

static overflow_watch watch_for(const survey *s, const node *n)
{
    bool is_computed = false, holds_masks = false;
    for (int i = 0; i < (node_computes(n, OP_NMS) ? NMS_OVERLAP : n->input_count); i++) {
        is_computed |= risk_of(s, n, i).is_computed;
        holds_masks |= risk_of(s, n, i).holds_masks;
    }
    return !is_computed ? WATCH_NOTHING : holds_masks ? WATCH_NANS : WATCH_NOT_FINITE;
}

static void set_watch(const survey *s, node *n)
{
    if (n->kind != NODE_COMPUTE) return;
    const bool makes_integers = s->g->values[n->output].type != ELEM_F32;
    if (n->op == OP_SOFTMAX || n->op == OP_SOFT_ARGMAX) n->params.across.watch = watch_for(s, n);
    if (n->op == OP_NMS) n->params.nms.watch = watch_for(s, n);
    if (n->op == OP_EXACT && (makes_integers || n->params.exact.kind == EXACT_MIN ||
                              n->params.exact.kind == EXACT_MOD || n->params.exact.kind == EXACT_FMOD))
        n->params.exact.watch = watch_for(s, n);
    if (n->op == OP_FOLD || n->op == OP_NONZERO || n->op == OP_TOP_K) n->params.line.watch = watch_for(s, n);
}

static bool hides_operand(const survey *s, const node *n, int operand)
{
    const activation act = activation_of(n);
    if ((act.kind == ACT_CLIP && act.beta <= FP16_LARGEST) || is_quantised(s->g, n->output)) return true;
    if (!node_computes(n, OP_ELEMENTWISE)) return false;
    if (n->params.elementwise.kind == EW_DIV)
        return operand == 1 && risk_of(s, n, 0).origin != risk_of(s, n, 1).origin;
    if (n->params.elementwise.kind != EW_POW) return false;
    const value *exponent = &s->g->values[n->inputs[1]];
    return operand == 1 || !exponent->constant || shape_elems(&exponent->shape) > 1 ||
           exponent->floats[0] < 0;
}

static cnnrt_status add_reader(graph *g, node n, int input, shape result, elem_type type, int *output)
{
    n.inputs = &input;
    n.input_count = 1;
    TRY(graph_add_value(g, &result, &n.output));
    g->values[n.output].type = type;
    *output = n.output;
    return graph_add_node(g, &n);
}

/* A cast that watches. A large tensor goes through the quicker kernel of a mean first, which is finite just
 * if all its terms are. */
static cnnrt_status add_check(graph *g, const char *name, int v)
{
    enum { LARGEST_CAST = 1 << 16 };
    shape s = g->values[v].shape;
    if (shape_elems(&s) > LARGEST_CAST) {
        node mean = {.op = OP_REDUCE, .name = name};
        const int kept = s.rank == 4 ? AXIS_C : s.rank > 1 ? s.rank - 1 : -1;
        for (int axis = 0; axis < s.rank; axis++) {
            mean.params.across.axes |= (unsigned)(axis != kept) << axis;
            if (axis != kept) s.dims[axis] = 1;
        }
        TRY(add_reader(g, mean, v, s, ELEM_F32, &v));
    }
    return add_reader(g, (node){.op = OP_EXACT, .name = name, .params.exact = {EXACT_CAST, WATCH_NOT_FINITE}},
                      v, s, ELEM_BOOL, &v);
}

static bool levels_off_a_mask(const survey *s, const node *n)
{
    const activation_kind kind = activation_of(n).kind;
    if (kind != ACT_SIGMOID && kind != ACT_HARD_SIGMOID && kind != ACT_TANH && kind != ACT_ERF) return false;
    for (int i = 0; i < n->input_count; i++)
        if ((!has_filter(n) || i == CONV_RESIDUAL) && risk_of(s, n, i).holds_masks) return true;
    return false;
}

/* Moves the node's activation into a new node right after it, and leaves a clip in its place. */
static cnnrt_status clip_before_activation(graph *g, int index)
{
    node *n = &g->nodes[index];
    activation *own = has_filter(n) ? &n->params.conv.activation : &n->params.elementwise.activation;
    const shape s = g->values[n->output].shape;
    const node later = {.op = OP_ELEMENTWISE,
                        .name = n->name,
                        .inputs = &n->output,
                        .input_count = 1,
                        .output = n->output,
                        .params.elementwise = {.kind = EW_COPY, .activation = *own}};
    *own = (activation){ACT_CLIP, (float)-FP16_LARGEST, (float)FP16_LARGEST};
    TRY(graph_add_value(g, &s, &n->output));
    TRY(graph_add_node(g, &later));
    const node added = g->nodes[g->node_count - 1];
    memmove(g->nodes + index + 2, g->nodes + index + 1, (size_t)(g->node_count - index - 2) * sizeof added);
    g->nodes[index + 1] = added;
    return CNNRT_OK;
}

static cnnrt_status watch_nodes(survey *s, region *scratch)
{
    graph *g = s->g;
    /* A check adds up to two values, and a clip one, which may be checked too. */
    const size_t room = 3 * ((size_t)g->value_count + (size_t)g->node_count);
    s->risks = region_alloc(scratch, room, sizeof *s->risks);
    s->types = region_alloc(scratch, room, sizeof *s->types);
    if (!s->risks || !s->types) return out_of_memory();
    TRY(choose_types(g, PRECISION_FP16, s->types));
    for (int v = 0; v < g->value_count; v++)
        s->risks[v] = (risk){.bound = bound_of_type(&g->values[v]), .origin = NO_VALUE};
    for (int index = 0, count = g->node_count; index < count; index++) {
        if (levels_off_a_mask(s, &g->nodes[index])) {
            TRY(clip_before_activation(g, index));
            count++;
        }
        set_watch(s, &g->nodes[index]);
        const node n = g->nodes[index];
        for (int i = 0; i <= n.extra_outputs; i++) s->risks[n.outputs[i]] = follow_node(s, &n);
        for (int i = 0; i < n.input_count; i++) {
            if (n.inputs[i] == NO_VALUE || s->risks[n.inputs[i]].origin == NO_VALUE ||
                !hides_operand(s, &n, i))
                continue;
            const int probe = s->risks[n.inputs[i]].probe;
            if (s->risks[probe].is_checked || s->risks[probe].holds_masks) continue;
            s->risks[probe].is_checked = true;
            TRY(add_check(g, n.name, probe));
        }
    }
    return CNNRT_OK;
}

cnnrt_status watch_overflows(graph *g)
{
    region scratch = {0};
    const cnnrt_status status = watch_nodes(&(survey){.g = g}, &scratch);
    region_release(&scratch);
    return status;
}
