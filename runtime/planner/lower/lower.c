/* From nodes to steps. Maps stay channels-last from the first convolution on, views cost nothing, and a copy
 * is added only where a kernel cannot read a tensor as it lies. */
#include "runtime/planner/builder.h"

static tensor dims_of_value(const builder *b, int v)
{
    const shape *s = &b->graph->values[v].shape;
    return layout_for_value(
        b, v, tensor_dense(b->types[v], s->rank ? s->rank : 1, s->rank ? s->dims : (int64_t[]){1}));
}

static cnnrt_status copy_into(builder *b, const char *name, const view *from, const view *to, view *written)
{
    pending_step copy = pending_copy(name, from, to);
    TRY(pending_add(b, &copy));
    *written = copy.output;
    return CNNRT_OK;
}

static cnnrt_status copy_to_layout(builder *b, const char *name, tensor layout, view *v)
{
    view fresh;
    layout.quantisation = v->tensor.quantisation;
    TRY(new_arena_view(b, &layout, &fresh));
    return copy_into(b, name, v, &fresh, v);
}

/* The operand in its assigned type, in whatever layout. */
static cnnrt_status stored_operand(builder *b, const node *n, int operand, view *out)
{
    const elem_type type = b->types[n->inputs[operand]];
    TRY(view_of_value(b, n->inputs[operand], out));
    if (out->tensor.type == type) return CNNRT_OK;
    return copy_to_layout(b, n->name, layout_like(type, out->tensor.dims, &out->tensor), out);
}

static cnnrt_status pixel_operand(builder *b, const node *n, int operand, view *out)
{
    const int v = n->inputs[operand];
    const elem_type type = b->types[operation_has_one_type(n->op) ? n->output : v];
    TRY(view_of_value(b, v, out));
    if (out->tensor.type == type && tensor_has_aligned_pixels(&out->tensor)) return CNNRT_OK;
    if (type != b->types[v]) return copy_to_layout(b, n->name, layout_pixels(type, out->tensor.dims), out);
    view *pixels = &b->locations[v].pixels;
    if (pixels->tensor.rank == 0) {
        TRY(copy_to_layout(b, n->name, layout_pixels(type, out->tensor.dims), out));
        *pixels = *out;
    }
    *out = *pixels;
    if (b->uses[v].readers > 1) out->writer = NO_STEP;
    return CNNRT_OK;
}

/* {..., C} as a map with a pixel for each row: {rows, C, 1, 1} for a matrix, and else {1, C, 1, rows}. */
static bool rows_as_pixels(const view *rows, view *out)
{
    const int64_t channels = rows->tensor.dims[rows->tensor.rank - 1],
                  count = tensor_elems(&rows->tensor) / channels;
    if (rows->tensor.rank <= 2) return view_reshape(rows, 4, (int64_t[]){count, channels, 1, 1}, out);
    if (!view_reshape(rows, 4, (int64_t[]){1, 1, count, channels}, out)) return false;
    *out = view_transpose(out, (int[]){0, 3, 1, 2});
    return true;
}

static cnnrt_status row_operand(builder *b, const node *n, int operand, view *out)
{
    const elem_type type = b->types[n->inputs[operand]];
    view rows;
    TRY(view_of_value(b, n->inputs[operand], &rows));
    if (rows.tensor.type == type && rows_as_pixels(&rows, out) && tensor_has_aligned_pixels(&out->tensor))
        return CNNRT_OK;
    TRY(copy_to_layout(b, n->name, layout_rows(type, rows.tensor.rank, rows.tensor.dims), &rows));
    rows_as_pixels(&rows, out);
    return CNNRT_OK;
}

static cnnrt_status channel_constants(builder *b, const node *n, int64_t channels, pending_step *d)
{
    if (node_input(n, CONV_STEP) != NO_VALUE) {
        d->params.conv.fusions |= FUSE_REQUANTISATION;
        TRY(view_of_value(b, n->inputs[CONV_STEP], &d->inputs[CONV_STEP]));
    }
    if (node_input(n, CONV_SCALE) != NO_VALUE)
        TRY(view_of_value(b, n->inputs[CONV_SCALE], &d->inputs[CONV_SCALE]));
    if (node_input(n, CONV_BIAS) != NO_VALUE)
        return view_of_value(b, n->inputs[CONV_BIAS], &d->inputs[CONV_BIAS]);
    const float *zeros = region_alloc(&b->plan->memory, (size_t)channels, sizeof *zeros);
    if (!zeros) return out_of_memory();
    return new_constant_view(b, &(value){.shape = {1, {channels}}, .constant = zeros}, &d->inputs[CONV_BIAS]);
}

static cnnrt_status linear_filter(builder *b, const node *n, view *out)
{
    enum { BLOCK = 32 }; /* Of the transposition, to stay in the cache. */
    value filter = b->graph->values[n->inputs[CONV_FILTER]];
    const int64_t outputs = filter.shape.dims[n->filter_is_transposed];
    const int64_t inputs = filter.shape.dims[!n->filter_is_transposed];
    filter.shape = (shape){4, {outputs, inputs, 1, 1}};
    if (n->filter_is_transposed) {
        float *rows = region_alloc(&b->plan->memory, (size_t)(outputs * inputs), sizeof *rows);
        if (!rows) return out_of_memory();
        for (int64_t first = 0; first < inputs; first += BLOCK)
            for (int64_t k = 0; k < outputs; k++)
                for (int64_t c = first; c < min_i64(first + BLOCK, inputs); c++)
                    rows[k * inputs + c] = filter.floats[c * outputs + k];
        filter.constant = rows;
        filter.owned_by_model = false;
    }
    return new_constant_view(b, &filter, out);
}

static cnnrt_status lower_linear(builder *b, const node *n)
{
    const tensor dims = dims_of_value(b, n->output),
                 layout = layout_for_value(b, n->output, layout_rows(dims.type, dims.rank, dims.dims));
    pending_step d = {.name = n->name, .float_reason = n->float_reason, .op = OP_CONV};
    d.params.conv.window = ONE_TAP;
    d.params.conv.groups = 1;
    d.params.conv.activation = n->params.conv.activation;
    TRY(row_operand(b, n, CONV_INPUT, &d.inputs[CONV_INPUT]));
    if (node_input(n, CONV_RESIDUAL) != NO_VALUE)
        TRY(row_operand(b, n, CONV_RESIDUAL, &d.inputs[CONV_RESIDUAL]));
    TRY(linear_filter(b, n, &d.inputs[CONV_FILTER]));
    TRY(channel_constants(b, n, dims.dims[dims.rank - 1], &d));
    view rows;
    TRY(new_arena_view(b, &layout, &rows));
    rows_as_pixels(&rows, &d.output);
    /* Only a matrix has its elements in the same order as its map. */
    const bool is_matrix = dims.rank <= 2;
    TRY(pending_add(b, &d));
    const view written = is_matrix ? d.output : view_transpose(&d.output, (int[]){0, 2, 3, 1});
    view_reshape(&written, dims.rank, dims.dims, &b->locations[n->output].view);
    return CNNRT_OK;
}

/* The operands of a step that works on pixels. */
static cnnrt_status map_operands(builder *b, const node *n, const tensor *result, pending_step *d)
{
    for (int i = 0; i < n->input_count; i++) {
        if (n->inputs[i] == NO_VALUE) continue;
        TRY(operations[n->op].parameters >> i & 1 ? view_of_value(b, n->inputs[i], &d->inputs[i])
                                                  : pixel_operand(b, n, i, &d->inputs[i]));
    }
    return operation_convolves(n->op) ? channel_constants(b, n, result->dims[AXIS_C], d) : CNNRT_OK;
}

/* The operands of a step that takes any strides. */
static cnnrt_status strided_operands(builder *b, const node *n, const tensor *result, pending_step *d)
{
    const operation_def *op = &operations[n->op];
    for (int i = 0; i < n->input_count; i++) {
        if (n->inputs[i] == NO_VALUE) continue;
        TRY(view_of_value(b, n->inputs[i], &d->inputs[i]));
        const bool is_parameter = op->parameters >> i & 1 && view_is_constant(b, &d->inputs[i]);
        if (op->result != RESULT_ANY_TYPE && !is_parameter) TRY(stored_operand(b, n, i, &d->inputs[i]));
        if (op->layout == LAYOUT_BROADCAST || op->layout == LAYOUT_MATRICES)
            d->inputs[i] = view_broadcast(&d->inputs[i], result, op->layout == LAYOUT_MATRICES ? 2 : 0);
    }
    return CNNRT_OK;
}

/* The result follows the first operand that is not broadcast, so that reads and writes run the same way. */
static tensor strided_layout(const builder *b, const pending_step *d, const tensor *result)
{
    if (d->op == OP_SOFT_ARGMAX) return *result; /* It stores single numbers, so any order suits it. */
    for (int i = 0; operations[d->op].layout != LAYOUT_MATRICES && i < MAX_OPERANDS; i++) {
        const tensor *t = &d->inputs[i].tensor;
        bool whole = t->rank == result->rank && !view_is_constant(b, &d->inputs[i]);
        for (int axis = 0; axis < t->rank; axis++) whole &= t->dims[axis] == 1 || t->strides[axis] != 0;
        if (whole) return layout_like(result->type, result->dims, t);
    }
    /* Attention's scores often have long rows of an odd length. */
    const bool has_long_rows =
        operations[d->op].layout == LAYOUT_MATRICES && result->dims[result->rank - 1] > 32;
    return has_long_rows ? layout_rows(result->type, result->rank, result->dims) : *result;
}

static cnnrt_status lower_compute(builder *b, const node *n)
{
    const tensor result = dims_of_value(b, n->output);
    const bool on_maps = operations[n->op].layout == LAYOUT_PIXELS;
    pending_step d = {.name = n->name, .float_reason = n->float_reason, .op = n->op, .params = n->params};
    TRY(on_maps ? map_operands(b, n, &result, &d) : strided_operands(b, n, &result, &d));
    for (int i = 0; i <= n->extra_outputs; i++) {
        const tensor own = dims_of_value(b, n->outputs[i]);
        const tensor layout = on_maps ? layout_pixels(own.type, own.dims) : strided_layout(b, &d, &own);
        TRY(location_for_result(b, n->outputs[i], &layout, &d.outputs[i]));
    }
    TRY(pending_add(b, &d));
    for (int i = 0; i <= n->extra_outputs; i++) b->locations[n->outputs[i]].view = d.outputs[i];
    return CNNRT_OK;
}

static cnnrt_status lower_reshape(builder *b, const node *n)
{
    const tensor result = dims_of_value(b, n->output);
    value_location *location = &b->locations[n->output];
    view from, to;
    TRY(view_of_value(b, n->inputs[0], &from));
    if (from.tensor.type == ELEM_Q8 || result.type == ELEM_Q8) {
        from.tensor.type = result.type;
        from.tensor.quantisation = result.quantisation;
    }
    if (view_reshape(&from, result.rank, result.dims, &location->view)) return CNNRT_OK;

    /* It takes a copy. A map is best made channels-last at once, if the old dims can address that. */
    view pixels = {.tensor = result.rank == 4 ? layout_pixels(result.type, result.dims) : result};
    pixels.tensor.quantisation = result.quantisation;
    const bool fits = view_reshape(&pixels, from.tensor.rank, from.tensor.dims, &to);
    if (location->port != NO_PORT)
        TRY(new_output_view(b, location->port, &result, &location->view));
    else
        TRY(new_arena_view(b, fits ? &pixels.tensor : &result, &location->view));
    view_reshape(&location->view, from.tensor.rank, from.tensor.dims, &to);
    TRY(copy_into(b, n->name, &from, &to, &to));
    location->view.ready = to.ready;
    return CNNRT_OK;
}

static cnnrt_status lower_concat(builder *b, const node *n)
{
    view whole, part;
    TRY(view_of_value(b, n->inputs[0], &part));
    const tensor layout =
        layout_like(b->types[n->output], b->graph->values[n->output].shape.dims, &part.tensor);
    /* The parts of a model's output are copied straight there, unless they already lie in a Concat of maps.
     */
    if (b->locations[n->output].port != NO_PORT && b->locations[n->output].view.tensor.rank == 0)
        TRY(new_output_view(b, b->locations[n->output].port, &layout, &whole));
    else
        TRY(location_for_result(b, n->output, &layout, &whole));
    int64_t start = 0;
    for (int i = 0; i < n->input_count; i++) {
        const value_location *location = &b->locations[n->inputs[i]];
        TRY(view_of_value(b, n->inputs[i], &part));
        const view slice = view_range(&whole, n->axis, start, part.tensor.dims[n->axis]);
        if (location->concat != n->output || location->first_channel != start)
            TRY(copy_into(b, n->name, &part, &slice, &part));
        TRY(add_milestone(b, (milestone){.step = NO_STEP, .after = {whole.ready, part.ready}}, &whole.ready));
        start += slice.tensor.dims[n->axis];
    }
    b->locations[n->output].view = whole;
    return CNNRT_OK;
}

static cnnrt_status lower_view(builder *b, const node *n)
{
    view from, *to = &b->locations[n->output].view;
    TRY(view_of_value(b, n->inputs[0], &from));
    const shape *dims = &b->graph->values[n->output].shape;
    if (dims->rank == 0)
        *to = from;
    else
        *to = n->kind == NODE_SLICE ? view_slice(&from, dims->dims, n->start, n->step)
                                    : view_transpose(&from, n->permutation);
    return CNNRT_OK;
}

static cnnrt_status lower_output(builder *b, int port_index)
{
    const port *output = &b->graph->outputs[port_index];
    view from, to;
    TRY(view_of_value(b, output->value, &from));
    if (b->plan->buffers[from.place.buffer].kind == BUFFER_OUTPUT) return CNNRT_OK;
    TRY(new_output_view(b, port_index, &from.tensor, &to));
    return copy_into(b, output->name, &from, &to, &to);
}

cnnrt_status lower_graph(builder *b)
{
    static cnnrt_status (*const lower[])(builder *, const node *) = {
        [NODE_COMPUTE] = lower_compute, [NODE_LINEAR] = lower_linear, [NODE_RESHAPE] = lower_reshape,
        [NODE_TRANSPOSE] = lower_view,  [NODE_SLICE] = lower_view,    [NODE_CONCAT] = lower_concat,
    };
    int start;
    TRY(add_milestone(b, (milestone){.step = NO_STEP}, &start));
    for (int i = 0; i < b->graph->node_count; i++)
        TRY(lower[b->graph->nodes[i].kind](b, &b->graph->nodes[i]));
    for (int i = 0; i < b->graph->output_count; i++) TRY(lower_output(b, i));
    return CNNRT_OK;
}
