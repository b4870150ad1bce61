/* Who writes and who reads each value of a graph. */
#ifndef CNNRT_RUNTIME_GRAPH_USES_H
#define CNNRT_RUNTIME_GRAPH_USES_H

#include "runtime/graph/graph.h"

enum { NO_NODE = -1 };

typedef struct value_use {
    int producer;    /* NO_NODE for an input or a constant. */
    int readers;     /* Each operand counts, and so does each output of the model. */
    int last_reader; /* NO_NODE if no node reads it. */
} value_use;

/* One entry for each value that the graph has now. Free it with free. */
cnnrt_status graph_find_uses(const graph *g, value_use **out);

/* Drops the nodes that a pass has removed, and those that no output needs. */
cnnrt_status graph_remove_dead_nodes(graph *g);

#endif
