/* Changes a model's meaning and keeps it well-formed. Changed bytes alone seldom get past the parser. */
#include "loaders/onnx/parse.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static size_t pick(unsigned *seed, size_t count)
{
    return (size_t)rand_r(seed) % count; // NOLINT(cert-msc30-c,cert-msc50-cpp): libFuzzer gives the seed.
}

#define ANY(seed, array, count) ((array)[pick(seed, count)])

static int64_t pick_number(unsigned *seed)
{
    static const int64_t edges[] = {16,      64,           255,       MAX_WINDOW_VALUE, 65536,
                                    1 << 24, MAX_MAP_SIDE, INT32_MAX, INT64_MAX};
    if (pick(seed, 4)) return (int64_t)pick(seed, 12) - 3;
    const int64_t edge = ANY(seed, edges, COUNT_OF(edges));
    return pick(seed, 4) ? edge : -edge - 1;
}

/* Keeps the data as large as the shape needs. */
static void resize_tensor(unsigned *seed, onnx_tensor *t)
{
    if (t->n_dims == 0) return;
    int64_t *size = &ANY(seed, t->dims, t->n_dims);
    if (*size < 1 || t->raw_data.len == 0) return;
    const size_t wanted = pick(seed, 9), bytes = t->raw_data.len / (size_t)*size * wanted;
    uint8_t *data = calloc(bytes + 1, 1);
    REQUIRE(data);
    memcpy(data, t->raw_data.data, bytes < t->raw_data.len ? bytes : t->raw_data.len);
    free(t->raw_data.data);
    t->raw_data = (ProtobufCBinaryData){bytes, data};
    *size = (int64_t)wanted;
}

static void mutate_tensor(unsigned *seed, onnx_tensor *t)
{
    const int64_t number = pick_number(seed);
    if (pick(seed, 3) == 0 || t->raw_data.len < sizeof number)
        resize_tensor(seed, t);
    else
        memcpy(t->raw_data.data + pick(seed, t->raw_data.len / sizeof number) * sizeof number, &number,
               sizeof number);
}

static void mutate_input(unsigned *seed, const onnx_value_info *input)
{
    OnnxPb__Shape *s = input->type && input->type->tensor_type ? input->type->tensor_type->shape : NULL;
    if (s && s->n_dim) ANY(seed, s->dim, s->n_dim)->dim_value = pick_number(seed);
}

static void mutate_attribute(unsigned *seed, onnx_attribute *a)
{
    *(a->n_ints ? &ANY(seed, a->ints, a->n_ints) : &a->i) = pick_number(seed);
}

static void replace_text(char **text, const char *by)
{
    char *copy = strdup(onnx_text(by));
    REQUIRE(copy);
    free(*text);
    *text = copy;
}

static void mutate_graph(unsigned *seed, const onnx_graph *g)
{
    onnx_node *n = ANY(seed, g->node, g->n_node);
    const onnx_node *other = ANY(seed, g->node, g->n_node);
    const size_t kind = pick(seed, 7);
    if (kind == 0 && g->n_initializer) mutate_tensor(seed, ANY(seed, g->initializer, g->n_initializer));
    if (kind == 1 && g->n_input) mutate_input(seed, ANY(seed, g->input, g->n_input));
    if (kind == 2 && n->n_attribute) mutate_attribute(seed, ANY(seed, n->attribute, n->n_attribute));
    if (kind == 3) replace_text(&n->op_type, other->op_type);
    if (kind == 4 && n->n_input && other->n_input)
        replace_text(&ANY(seed, n->input, n->n_input), ANY(seed, other->input, other->n_input));
    if (kind == 5 && n->n_input && other->n_output) replace_text(&n->input[0], other->output[0]);
    if (kind == 6 && g->n_output && other->n_output)
        replace_text(&ANY(seed, g->output, g->n_output)->name, other->output[0]);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    onnx_model *model = NULL;
    size_t packed_size = 0;
    if (pick(&seed, 4) && onnx_parse(data, size, &model) == CNNRT_OK && model->graph->n_node) {
        for (size_t count = 1 + pick(&seed, 3); count > 0; count--) mutate_graph(&seed, model->graph);
        if (onnx_pb__model__get_packed_size(model) <= max_size)
            packed_size = onnx_pb__model__pack(model, data);
    }
    onnx_release(model);
    return packed_size ? packed_size : LLVMFuzzerMutate(data, size, max_size);
}
