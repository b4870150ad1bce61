/* Builds graphs for tests. Each call appends a node, with seeded weights, and returns the value it gives. */
#ifndef CNNRT_TESTS_PLANNER_SKETCH_H
#define CNNRT_TESTS_PLANNER_SKETCH_H

#include "runtime/graph/graph.h"
#include "tests/support/random.h"

#include <math.h>

enum { MAX_SKETCH_PORTS = 64 };

#define SHAPE(...) ((shape){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define RELU ((activation){ACT_CLIP, 0, INFINITY})

typedef struct sketch {
    graph graph;
    random_stream random;
} sketch; /* Starts as zeros. Release its graph. */

/* Ends the program with the library's message on a failure. */
void must(cnnrt_status status);

shape shape_of(const sketch *s, int v);
node *newest_node(sketch *s);

int add_input(sketch *s, elem_type type, shape dims);
void add_output(sketch *s, elem_type type, int v);
int add_constant(sketch *s, shape dims, float low, float high);
int add_scalar(sketch *s, float number);
int add_node(sketch *s, node n, shape result);
int add_unary(sketch *s, operation op, op_params params, int x, shape result);

/* Square, and padded so that stride 1 keeps an odd window's input size. */
window square_window(int size, int stride);
int add_general_conv(sketch *s, int x, int64_t channels, window w, int groups);
int add_conv(sketch *s, int x, int64_t channels, int size, int stride);
int add_pool(sketch *s, int x, pool_kind kind, window w);
int add_linear(sketch *s, int x, int64_t channels, bool transposed);
int add_reduce(sketch *s, int x, reduce_kind kind, unsigned axes);
int add_global_average(sketch *s, int x);
int add_pad(sketch *s, int x, pad_params pad, const int64_t *end);

int add_activation(sketch *s, int x, activation act);
int add_binary(sketch *s, elementwise_kind kind, int a, int b);
int add_batch_norm(sketch *s, int x);
/* Conv -> BatchNorm -> ReLU. */
int add_conv_unit(sketch *s, int x, int64_t channels, int size, int stride);
/* ResNet's block, with a 1x1 convolution as its shortcut where the shape changes. */
int add_bottleneck(sketch *s, int x, int64_t narrow, int64_t wide, int stride);
/* GoogLeNet's four branches, each with this many channels. */
int add_inception(sketch *s, int x, int64_t channels);
int add_dense_block(sketch *s, int x, int layers, int64_t growth);

int add_reshape(sketch *s, int x, shape dims);
int add_flatten(sketch *s, int x);
int add_concat(sketch *s, int axis, int count, const int *parts);

#endif
