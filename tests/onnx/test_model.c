/* What infer cannot show of a model: loading from memory, the queries, and how the graph holds weights. */
#include "runtime/model/model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Just enough of the wire format to write a model. The numbers below are those of onnx.proto. */
typedef struct message {
    uint8_t bytes[1024];
    size_t size;
} message;

static void put_varint(message *m, uint64_t number)
{
    for (; number >= 0x80; number >>= 7) m->bytes[m->size++] = (uint8_t)(number | 0x80);
    m->bytes[m->size++] = (uint8_t)number;
}

static void put_number(message *m, unsigned field, uint64_t number)
{
    put_varint(m, field << 3);
    put_varint(m, number);
}

static void put_bytes(message *m, unsigned field, const void *bytes, size_t size)
{
    put_varint(m, field << 3 | 2);
    put_varint(m, size);
    assert_true(m->size + size + 20 < sizeof m->bytes);
    memcpy(m->bytes + m->size, bytes, size);
    m->size += size;
}

static void put_text(message *m, unsigned field, const char *text)
{
    put_bytes(m, field, text, strlen(text));
}

static void put_message(message *m, unsigned field, const message *inner)
{
    put_bytes(m, field, inner->bytes, inner->size);
}

static void put_node(message *g, const char *type, const char *first, const char *second, const char *output)
{
    message n = {0};
    put_text(&n, 1, first);
    if (second) put_text(&n, 1, second);
    put_text(&n, 2, output);
    put_text(&n, 4, type);
    put_message(g, 1, &n);
}

/* A float16 tensor of rows x columns, where 0 is an open size. */
static void put_port(message *g, unsigned field, const char *name, int rows, int columns)
{
    message dims = {0}, tensor_type = {0}, type = {0}, info = {0};
    for (int axis = 0; axis < 2; axis++) {
        message dim = {0};
        if (axis ? columns : rows) put_number(&dim, 1, axis ? columns : rows);
        put_message(&dims, 1, &dim);
    }
    put_number(&tensor_type, 1, 10);
    put_message(&tensor_type, 2, &dims);
    put_message(&type, 1, &tensor_type);
    put_text(&info, 1, name);
    put_message(&info, 2, &type);
    put_message(g, field, &info);
}

static const float weights[3][2] = {{1, 2}, {3, 4}, {5, 6}};

/* y = x w + x Identity(w) + x Sqrt(w). */
static message write_model(bool with_external_data)
{
    message w = {0}, location = {0}, g = {0}, opset = {0}, model = {0};
    put_number(&w, 1, 3);
    put_number(&w, 1, 2);
    put_number(&w, 2, 1);
    put_text(&w, 8, "w");
    put_text(&location, 1, "location");
    put_text(&location, 2, "weights.bin");
    if (with_external_data)
        put_message(&w, 13, &location);
    else
        put_bytes(&w, 9, weights, sizeof weights);
    put_number(&w, 14, with_external_data);

    put_node(&g, "Identity", "w", NULL, "alias");
    put_node(&g, "Sqrt", "w", NULL, "root");
    put_node(&g, "MatMul", "x", "w", "a");
    put_node(&g, "MatMul", "x", "alias", "b");
    put_node(&g, "MatMul", "x", "root", "c");
    put_node(&g, "Add", "a", "b", "sum");
    put_node(&g, "Add", "sum", "c", "y");
    put_message(&g, 5, &w);
    put_port(&g, 11, "x", 1, 3);
    put_port(&g, 12, "y", 0, 2);
    put_number(&opset, 2, 17);
    put_message(&model, 7, &g);
    put_message(&model, 8, &opset);
    return model;
}

static cnnrt_model *load_model(void)
{
    static message file;
    file = write_model(false);
    cnnrt_model *model;
    assert_int_equal(cnnrt_model_load_memory(file.bytes, file.size, &model), CNNRT_OK);
    memset(&file, 0xff, sizeof file); /* The model keeps no pointer into it. */
    return model;
}

static void test_ports_are_as_declared(void **state)
{
    (void)state;
    cnnrt_model *model = load_model();
    assert_int_equal(cnnrt_model_input_count(model), 1);
    assert_int_equal(cnnrt_model_output_count(model), 1);
    assert_null(cnnrt_model_input(model, 1));
    assert_null(cnnrt_model_output(model, SIZE_MAX));

    const cnnrt_tensor_info *x = cnnrt_model_input(model, 0), *y = cnnrt_model_output(model, 0);
    assert_string_equal(x->name, "x");
    assert_int_equal(x->type, CNNRT_FLOAT16);
    assert_string_equal(shape_print(x->rank, x->dims).text, "1x3");
    assert_int_equal(x->bytes, 6);
    assert_string_equal(y->name, "y");
    assert_string_equal(shape_print(y->rank, y->dims).text, "?x2");
    assert_int_equal(y->bytes, 0);
    cnnrt_model_destroy(model);
}

static const float *filter_of(const graph *g, int index, const char *name)
{
    const node *n = &g->nodes[index];
    assert_int_equal(n->kind, NODE_LINEAR);
    assert_string_equal(n->name, name);
    assert_true(g->values[n->inputs[CONV_FILTER]].owned_by_model);
    return g->values[n->inputs[CONV_FILTER]].constant;
}

/* Engines share packed weights by these addresses. */
static void test_graphs_share_the_models_weights(void **state)
{
    (void)state;
    cnnrt_model *model = load_model();
    graph one = {0}, eight = {0};
    assert_int_equal(model_build_graph(model, &(shape){2, {1, 3}}, &one), CNNRT_OK);
    assert_int_equal(model_build_graph(model, &(shape){2, {8, 3}}, &eight), CNNRT_OK);
    assert_int_equal(eight.node_count, 5);
    assert_true(shape_equal(&eight.values[eight.outputs[0].value].shape, &(shape){2, {8, 2}}));

    assert_memory_equal(filter_of(&one, 0, "a"), weights, sizeof weights);
    assert_ptr_equal(filter_of(&one, 0, "a"), filter_of(&eight, 1, "b"));
    assert_ptr_equal(filter_of(&one, 2, "c"), filter_of(&eight, 2, "c"));
    assert_true(filter_of(&one, 2, "c")[3] == 2);
    graph_release(&one);
    graph_release(&eight);
    cnnrt_model_destroy(model);
}

static void test_an_input_over_the_limit_is_refused(void **state)
{
    (void)state;
    cnnrt_model *model = load_model();
    graph g = {0};
    assert_int_equal(model_build_graph(model, &(shape){2, {INT64_MAX, 3}}, &g), CNNRT_ERR_ARGUMENT);
    assert_non_null(strstr(cnnrt_last_error(), "input \"x\": the size"));
    graph_release(&g);
    cnnrt_model_destroy(model);
}

static void test_every_truncation_is_refused(void **state)
{
    (void)state;
    const message file = write_model(false);
    for (size_t size = 1; size < file.size; size++) {
        void *exact = malloc(size); /* So that a sanitizer sees a read past the end. */
        assert_non_null(exact);
        memcpy(exact, file.bytes, size);
        cnnrt_model *model = exact;
        assert_int_equal(cnnrt_model_load_memory(exact, size, &model), CNNRT_ERR_FORMAT);
        assert_null(model);
        assert_non_null(strstr(cnnrt_last_error(), "truncated"));
        free(exact);
    }
}

static void test_external_data_needs_a_file(void **state)
{
    (void)state;
    const message file = write_model(true);
    cnnrt_model *model;
    assert_int_equal(cnnrt_model_load_memory(file.bytes, file.size, &model), CNNRT_ERR_UNSUPPORTED);
    assert_non_null(strstr(cnnrt_last_error(), "weights.bin"));
}

static void test_bad_arguments(void **state)
{
    (void)state;
    cnnrt_model *model;
    assert_int_equal(cnnrt_model_load_file(NULL, &model), CNNRT_ERR_ARGUMENT);
    assert_int_equal(cnnrt_model_load_file("model.onnx", NULL), CNNRT_ERR_ARGUMENT);
    assert_int_equal(cnnrt_model_load_file(CNNRT_SOURCE_DIR "/absent.onnx", &model), CNNRT_ERR_IO);
    assert_int_equal(cnnrt_model_load_memory(NULL, 1, &model), CNNRT_ERR_ARGUMENT);
    assert_int_equal(cnnrt_model_load_memory(NULL, 0, &model), CNNRT_ERR_FORMAT);
    assert_int_equal(cnnrt_model_input_count(NULL), 0);
    assert_null(cnnrt_model_output(NULL, 0));
    cnnrt_model_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ports_are_as_declared),
        cmocka_unit_test(test_graphs_share_the_models_weights),
        cmocka_unit_test(test_an_input_over_the_limit_is_refused),
        cmocka_unit_test(test_every_truncation_is_refused),
        cmocka_unit_test(test_external_data_needs_a_file),
        cmocka_unit_test(test_bad_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
