/* Rewrites of the graph that leave its results as they are. None depends on the device. */
#ifndef CNNRT_RUNTIME_PASSES_PASSES_H
#define CNNRT_RUNTIME_PASSES_PASSES_H

#include "runtime/graph/graph.h"

/* Runs them all, and leaves no dead node. */
cnnrt_status passes_run(graph *g);

#endif
