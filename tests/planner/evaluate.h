/* What a graph must give, worked out node by node on dense tensors, with no pass, plan or kernel. */
#ifndef CNNRT_TESTS_PLANNER_EVALUATE_H
#define CNNRT_TESTS_PLANNER_EVALUATE_H

#include "tests/planner/sketch.h"

typedef struct expected_output {
    elem_type type;
    int64_t count;
    const float *values;
    double largest;
    double sensitivity; /* How far it moves for each unit of relative error in every node's result. */
} expected_output;

/* It does not point into the graph, so passes may change that. */
typedef struct expectation {
    region memory;
    const void *inputs[MAX_SKETCH_PORTS]; /* Seeded, each in its port's type. */
    expected_output expected[MAX_SKETCH_PORTS];
    void *outputs[MAX_SKETCH_PORTS]; /* For a run to write. */
    int output_count;
    bool fits_fp16; /* No value comes near the end of fp16's range. */
} expectation;

void expectation_create(const graph *g, uint64_t seed, expectation *out);
void expectation_destroy(expectation *e);

/* Fills the outputs with NaNs. */
void expectation_poison(const expectation *e);
/* NULL if the outputs are right for this precision. Otherwise what is wrong, valid until the next call. */
const char *expectation_judge(const expectation *e, precision mode);

#endif
