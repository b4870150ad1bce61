/* The graph IR: a network at one set of input shapes, in a few plain operations.
 *
 * Every size is known, no tensor is empty, and shape arithmetic is gone. Nodes stand in the order in which
 * they can run, and each reads at least one value that is not a constant, unless it repeats one for the
 * samples of a batch. The graph says nothing of layouts, or of how precisely real numbers are kept, except at
 * its inputs and outputs. */
#ifndef CNNRT_RUNTIME_GRAPH_GRAPH_H
#define CNNRT_RUNTIME_GRAPH_GRAPH_H

#include "cnnrt.h"
#include "kernels/problem.h"
#include "runtime/base/region.h"

enum { NO_VALUE = -1 };

typedef struct shape {
    int rank; /* 0 is a scalar. */
    int64_t dims[MAX_RANK];
} shape;

/* Of weights that the file holds as integers: element i is an integer times steps[i / run % count]. */
typedef struct weight_steps {
    const float *steps;
    int64_t count, run;
    bool fit_int8;
} weight_steps;

typedef struct value {
    shape shape;
    elem_type type; /* ELEM_F32 for real numbers, ELEM_Q8 for quantised ones, or else an integer type. */
    struct quantisation quantisation;
    union {
        const void *constant; /* Dense and row-major, or NULL for a value that a run computes. */
        const float *floats;
    };
    bool owned_by_model;       /* The constant outlives the graph, so its address identifies it. */
    const weight_steps *steps; /* Or NULL. */
} value;

typedef enum node_kind {
    /* An operation of kernels/problem.h, with these differences. A convolution's bias is optional, and its
     * fusions are 0: a quantised one has a CONV_STEP. The inputs of OP_ELEMENTWISE and OP_LAYER_NORM
     * broadcast as in NumPy, and so do the batch axes of OP_MATMUL, whose ranks are 2 or more. */
    NODE_COMPUTE,
    /* {..., C} times a constant matrix, giving {..., K}. The operands and params.conv.activation are a
     * convolution's, with a {K, C} filter, or a {C, K} one if filter_is_transposed. */
    NODE_LINEAR,
    NODE_RESHAPE,   /* The same elements in row-major order. It may make real numbers of uint8, or take
                       the bits of uint8 for codes and the other way round. */
    NODE_TRANSPOSE, /* Output axis i is input axis permutation[i]. */
    NODE_SLICE,     /* Output index i reads start + i * step, on each axis. A step of 0 broadcasts. */
    NODE_CONCAT     /* Any number of inputs along axis. Real numbers and codes may mix. */
} node_kind;

typedef struct node {
    node_kind kind;
    operation op; /* With NODE_COMPUTE. */
    const char *name;
    const char *float_reason; /* Why it runs in floats although the file quantises it, or NULL. */
    int *inputs;              /* Values. An optional operand is NO_VALUE, or lies past input_count. */
    int input_count;
    ONE_OR_MORE_OUTPUTS(int); /* The first is NO_VALUE once a pass has removed the node. */
    int extra_outputs;        /* Past the first. Only NODE_COMPUTE has any. */
    op_params params;
    bool filter_is_transposed;
    int axis;
    int permutation[MAX_RANK];
    int64_t start[MAX_RANK], step[MAX_RANK];
} node;

/* An input or output of the model. An output's value may also be an input, a constant or another output. */
typedef struct port {
    const char *name;
    elem_type type; /* As the caller stores it, which may differ from its value's. */
    int value;
    unsigned open_axes; /* A bit for each axis of an output whose size depends on the data. See graph. */
} port;

typedef struct graph {
    region memory; /* Owns the arrays below, and the constants that the model does not. */
    value *values;
    node *nodes;
    port *inputs, *outputs;
    int value_count, value_capacity, node_count, node_capacity, input_count, output_count;
    /* An output with open axes has its capacity for a shape, and holds its real elements densely at its
     * start. After the model's own outputs there is then one more: the real sizes of all open axes, in their
     * order. */
    bool reports_sizes;
    const char *unbatched_node; /* The first that runs once for each sample, or NULL. */
} graph;                        /* Starts as zeros. */

/* These may move the arrays, so hold indices across them, not pointers. They add real numbers, unless they
 * say otherwise. */
cnnrt_status graph_add_value(graph *g, const shape *s, int *id);
/* With the type of another value. */
cnnrt_status add_value_like(graph *g, int like, shape s, int *id);
/* A constant of zeros, for the caller to fill. */
cnnrt_status graph_add_constant(graph *g, const shape *s, int *id, float **data);
/* Appends a copy of the node and of its inputs, with room for at least MAX_OPERANDS of them. */
cnnrt_status graph_add_node(graph *g, const node *n);
void graph_release(graph *g);

static inline int node_input(const node *n, int operand)
{
    return operand < n->input_count ? n->inputs[operand] : NO_VALUE;
}

static inline bool is_quantised(const graph *g, int v)
{
    return v != NO_VALUE && g->values[v].type == ELEM_Q8;
}

static inline bool same_type(const graph *g, int a, int b)
{
    return g->values[a].type == g->values[b].type &&
           quantisation_equal(g->values[a].quantisation, g->values[b].quantisation);
}

static inline bool node_computes(const node *n, operation op)
{
    return n->kind == NODE_COMPUTE && n->op == op;
}

static inline bool has_filter(const node *n)
{
    return n->kind == NODE_LINEAR || node_computes(n, OP_CONV) || node_computes(n, OP_CONV_TRANSPOSE);
}

/* A bit for each axis of its output that the node works along, or moves. For all but NODE_RESHAPE and
 * NODE_TRANSPOSE. */
unsigned node_axes(const graph *g, const node *n);
/* The same, given the shapes of its first input and its output. */
unsigned node_axes_between(const node *n, const shape *from, const shape *to);
/* Whether the operand's axes are the output's, aligned at the last. A filter's are not. */
bool node_aligns_operand(const node *n, int operand);

size_t port_bytes(const graph *g, const port *p);
int64_t shape_elems(const shape *s);
bool shape_equal(const shape *a, const shape *b);

/* "1x3x224x224", with "?" for a negative size. */
typedef struct shape_text {
    char text[MAX_RANK * 21];
} shape_text;
shape_text shape_print(int rank, const int64_t *dims);

#endif
