/* An engine: a model's graph at one set of shapes, its plan, and the executor that runs it. */
#ifndef CNNRT_RUNTIME_ENGINE_ENGINE_H
#define CNNRT_RUNTIME_ENGINE_ENGINE_H

#include "runtime/executor/executor.h"

struct cnnrt_engine {
    graph graph;
    plan plan;
    executor *executor;
    cnnrt_tensor_info *inputs, *outputs;
    cnnrt_engine_info info;
};

/* shapes.c: the shape of each of the model's inputs, from what it declares and what the options give. */
cnnrt_status resolve_input_shapes(const cnnrt_model *model, const cnnrt_options *options, shape *out);

#endif
