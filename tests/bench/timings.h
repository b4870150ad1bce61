/* Measured times of the levels of many plans, as text: what the resource model is fitted to.
 *
 *     device ARCHITECTURE SMS GHZ GB_PER_S L2 SM_SHARED BLOCK_SHARED REGISTERS THREADS NAME
 *     case NETWORK LABEL
 *     problem OPERATION PRECISION PARAMS TENSOR...   the parameters' words, then each input and output
 *     link FOLLOWS INPUT_FROM RESIDUAL_FROM ON_CHIP  the latest problem's place in a chain
 *     choice KERNEL CONFIGURATION                    for the latest problem
 *     run 0:3.1 4,7:5.25 ...                         for each level, its steps' choices and its microseconds
 *
 * Choices are numbered from 0 within a case. A case's first run is the planner's own plan. */
#ifndef CNNRT_TESTS_BENCH_TIMINGS_H
#define CNNRT_TESTS_BENCH_TIMINGS_H

#include "runtime/planner/plan.h"

#include <stdio.h>

void write_device(const device_desc *device);
void write_problem(const problem *p);

typedef struct timed_choice {
    int problem;
    const kernel_def *kernel; /* NULL if the table has lost it. */
    char label[sizeof((kernel_config *)0)->label];
} timed_choice;

typedef struct timed_level {
    int choices[MAX_LEVEL_STEPS], width;
    double us;
} timed_level;

typedef struct timed_case {
    int network;
    int first_level, levels, runs; /* Level i of run r is number first_level + r * levels + i. */
} timed_case;

enum { MAX_NETWORKS = 64 };

typedef struct timings {
    region memory;
    device_desc device; /* With no calibration. */
    const char *networks[MAX_NETWORKS];
    problem *problems;
    timed_choice *choices;
    timed_level *levels;
    timed_case *cases;
    int network_count, problem_count, choice_count, level_count, case_count;
    int problem_capacity, choice_capacity, level_capacity, case_capacity;
} timings;

/* Ends the program at a line that it cannot read. The caller releases the memory. */
timings read_timings(FILE *file);

#endif
