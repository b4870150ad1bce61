/* One random graph, before and after the passes, with what it must give. */
#ifndef CNNRT_TESTS_PLANNER_GRAPH_TRIAL_H
#define CNNRT_TESTS_PLANNER_GRAPH_TRIAL_H

#include "runtime/planner/plan.h"
#include "tests/planner/evaluate.h"

typedef struct graph_trial {
    uint64_t seed;
    graph original, rewritten;
    expectation expectation;
} graph_trial;

/* Returns false, with nothing to destroy, for the rare graph whose values could overflow fp16. */
bool graph_trial_create(uint64_t seed, graph_trial *out);
void graph_trial_destroy(graph_trial *t);

/* The seeds to try: count of them from 0, unless the program was given "FIRST_SEED [COUNT]". */
typedef struct seed_range {
    uint64_t first, end;
} seed_range;
seed_range seeds_from_arguments(int argc, char **argv, uint64_t count);

/* Runs the plan with its device's executor, on a poisoned arena. Returns NULL, or what is wrong. */
const char *execute_and_judge(const graph *g, const plan *p, const expectation *e);

void plan_print(const plan *p);
void report_fault(const graph_trial *t, const graph *g, const plan_options *options, const plan *p,
                  const char *fault);

#endif
