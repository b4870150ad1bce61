/* Walks a model's nodes: once at load for those that read only constants, then for each set of shapes. */
#include "runtime/model/batch.h"
#include "runtime/model/operators.h"

#include <string.h>

typedef struct walk {
    const cnnrt_model *model;
    builder builder;
    term *terms;    /* For each tensor of the model. */
    term *in, *out; /* Of the node at hand. */
} walk;

static cnnrt_status walk_start(const cnnrt_model *model, builder b, region *scratch, walk *w)
{
    int64_t widest = MAX_LISTED_INPUTS;
    for (int i = 0; i < model->node_count; i++)
        widest = max_i64(widest, max_i64(model->nodes[i].input_count, model->nodes[i].output_count));
    b.scratch = scratch;
    *w = (walk){.model = model,
                .builder = b,
                .terms = region_alloc(scratch, (size_t)model->tensor_count, sizeof(term)),
                .in = region_alloc(scratch, (size_t)widest, sizeof(term)),
                .out = region_alloc(scratch, (size_t)widest, sizeof(term))};
    if (!w->terms || !w->in || !w->out) return out_of_memory();
    for (int id = 0; id < model->tensor_count; id++) {
        const model_tensor *t = &model->tensors[id];
        if (t->data)
            w->terms[id] =
                (term){.kind = t->kind, .shape = t->shape, .data = t->data, .owned_by_model = true};
    }
    return CNNRT_OK;
}

static cnnrt_status lower_node(walk *w, const model_node *n)
{
    bool reads_batch = false;
    for (int i = 0; i < n->input_count || i < MAX_LISTED_INPUTS; i++) {
        const bool present = i < n->input_count && n->inputs[i] != NO_TENSOR;
        w->in[i] = present ? w->terms[n->inputs[i]] : (term){0};
        reads_batch |= w->in[i].batch_bit != 0;
    }
    TRY(operator_lower(&w->builder, n, w->in, w->out));
    for (int i = 0; i < n->output_count; i++) {
        if (w->builder.change) TRY(batch_follow(w->builder.change, n->outputs[i], reads_batch, &w->out[i]));
        w->terms[n->outputs[i]] = w->out[i];
    }
    return CNNRT_OK;
}

static bool reads_only_constants(const cnnrt_model *model, const model_node *n)
{
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] != NO_TENSOR && !model->tensors[n->inputs[i]].data) return false;
    return true;
}

static cnnrt_status fold_constants(cnnrt_model *model, region *scratch)
{
    walk w;
    TRY(walk_start(model, (builder){.memory = &model->memory}, scratch, &w));
    int kept = 0;
    for (int i = 0; i < model->node_count; i++) {
        const model_node *n = &model->nodes[i];
        if (!reads_only_constants(model, n)) {
            model->nodes[kept++] = *n;
            continue;
        }
        const cnnrt_status status = lower_node(&w, n);
        if (status != CNNRT_OK) return model_node_error(status, n);
        for (int k = 0; k < n->output_count; k++)
            model->tensors[n->outputs[k]] =
                (model_tensor){w.out[k].data, w.out[k].kind, w.out[k].shape, .varies = false};
    }
    model->node_count = kept;
    return CNNRT_OK;
}

cnnrt_status model_fold_constants(cnnrt_model *model)
{
    region scratch = {0};
    const cnnrt_status status = fold_constants(model, &scratch);
    region_release(&scratch);
    return status;
}

static port port_of(const model_port *declared)
{
    static const elem_type types[] = {
        [CNNRT_FLOAT32] = ELEM_F32, [CNNRT_FLOAT16] = ELEM_F16, [CNNRT_UINT8] = ELEM_U8};
    return (port){declared->info.name, types[declared->info.type], NO_VALUE};
}

static cnnrt_status add_input(walk *w, const model_port *declared, const shape *s, port *out)
{
    *out = port_of(declared);
    TRY(graph_add_value(w->builder.graph, s, &out->value));
    term *t = &w->terms[declared->tensor];
    *t = (term){
        .kind = out->type == ELEM_U8 ? NUMBER_INTEGER : NUMBER_FLOAT, .shape = *s, .value = out->value};
    return w->builder.change ? batch_follow(w->builder.change, declared->tensor, false, t) : CNNRT_OK;
}

static cnnrt_status add_output(walk *w, const model_port *declared, port *out)
{
    const term *t = &w->terms[declared->tensor];
    *out = port_of(declared);
    if (t->kind != NUMBER_FLOAT) return unsupported("it holds integers, and outputs must be floating-point");
    if (w->builder.change && t->batch_bit > 1)
        return unsupported("it fixes the batch at %" PRId64 ", because the batch is not its first axis",
                           w->builder.change->from);
    return builder_value(&w->builder, t, &out->value);
}

static cnnrt_status port_error(cnnrt_status status, const char *side, const model_port *p)
{
    return set_error(status, "%s \"%.200s\": %s", side, p->info.name, cnnrt_last_error());
}

static cnnrt_status build(const cnnrt_model *model, const shape *shapes, const batch_change *change,
                          region *scratch, graph *g, walk *w)
{
    TRY(walk_start(model, (builder){.graph = g, .memory = &g->memory, .change = change}, scratch, w));
    g->inputs = region_alloc(&g->memory, (size_t)model->input_count, sizeof(port));
    g->outputs = region_alloc(&g->memory, (size_t)model->output_count, sizeof(port));
    g->nodes = region_alloc(&g->memory, 0, sizeof(node)); /* Never NULL, even if there are none. */
    if (!g->inputs || !g->outputs || !g->nodes) return out_of_memory();
    g->input_count = model->input_count;
    g->output_count = model->output_count;

    for (int i = 0; i < model->input_count; i++)
        TRY(add_input(w, &model->inputs[i], &shapes[i], &g->inputs[i]));
    for (int i = 0; i < model->node_count; i++) {
        const model_node *n = &model->nodes[i];
        const cnnrt_status status = lower_node(w, n);
        if (status == CNNRT_OK) continue;
        /* The node was valid in the reference, so the batch is what makes it invalid. */
        if (!change || status != CNNRT_ERR_FORMAT) return model_node_error(status, n);
        return unsupported("%s \"%.200s\" fixes the batch at %" PRId64 ", so it cannot be %" PRId64 ": %s",
                           n->type, n->name, change->from, change->to, cnnrt_last_error());
    }
    for (int i = 0; i < model->output_count; i++) {
        const cnnrt_status status = add_output(w, &model->outputs[i], &g->outputs[i]);
        if (status != CNNRT_OK) return port_error(status, "output", &model->outputs[i]);
    }
    return CNNRT_OK;
}

/* Negative where the model leaves it open. */
static int64_t declared_batch(const model_port *p)
{
    return p->info.rank > 0 ? p->dims[0] : -1;
}

/* Builds the reference that batch.h describes, and keeps only its terms. */
static cnnrt_status build_reference(const cnnrt_model *model, const shape *shapes, region *scratch,
                                    batch_change *change)
{
    shape *own = region_alloc(scratch, (size_t)model->input_count, sizeof *own);
    if (!own) return out_of_memory();
    for (int i = 0; i < model->input_count; i++) {
        const int64_t declared = declared_batch(&model->inputs[i]);
        own[i] = shapes[i];
        if (own[i].rank == 0 || declared == own[i].dims[0]) continue;
        if (own[i].dims[0] == change->to && (declared < 0 || declared == change->from))
            own[i].dims[0] = change->from;
        else if (declared > 0)
            return set_error(CNNRT_ERR_ARGUMENT,
                             "input \"%.200s\": its first axis cannot go from %" PRId64 " to %" PRId64
                             " while the batch goes from %" PRId64 " to %" PRId64,
                             model->inputs[i].info.name, declared, own[i].dims[0], change->from, change->to);
        TRY(shape_check(&own[i]));
    }
    graph g = {0};
    walk w = {0};
    const cnnrt_status status = build(model, own, NULL, scratch, &g, &w);
    graph_release(&g);
    change->reference = w.terms;
    return status;
}

static cnnrt_status build_at_any_batch(const cnnrt_model *model, const shape *shapes, region *scratch,
                                       graph *g)
{
    batch_change change = {0};
    for (int i = model->input_count - 1; i >= 0; i--) {
        const model_port *input = &model->inputs[i];
        if (shape_check(&shapes[i]) != CNNRT_OK) return port_error(CNNRT_ERR_ARGUMENT, "input", input);
        if (declared_batch(input) > 0 && declared_batch(input) != shapes[i].dims[0])
            change = (batch_change){.from = declared_batch(input), .to = shapes[i].dims[0]};
    }
    walk w;
    if (change.from) {
        TRY(build_reference(model, shapes, scratch, &change));
        return build(model, shapes, &change, scratch, g, &w);
    }

    const cnnrt_status status = build(model, shapes, NULL, scratch, g, &w);
    const bool batch_is_open = declared_batch(&model->inputs[0]) < 0 && shapes[0].rank > 0;
    if (status != CNNRT_ERR_FORMAT || !batch_is_open || shapes[0].dims[0] == 1) return status;

    /* People open the batch of a model by editing its input, and leave the 1 in its Reshape nodes. */
    const char *first_failure = region_copy_text(scratch, cnnrt_last_error());
    if (!first_failure) return out_of_memory();
    change = (batch_change){.from = 1, .to = shapes[0].dims[0]};
    if (build_reference(model, shapes, scratch, &change) != CNNRT_OK)
        return set_error(status, "%s", first_failure);
    graph_release(g);
    return build(model, shapes, &change, scratch, g, &w);
}

cnnrt_status model_build_graph(const cnnrt_model *model, const shape *input_shapes, graph *out)
{
    region scratch = {0};
    memset(out, 0, sizeof *out);
    const cnnrt_status status = build_at_any_batch(model, input_shapes, &scratch, out);
    region_release(&scratch);
    return status;
}
