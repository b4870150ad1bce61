/* Measured times of many plans, and of other choices in them, as text: what the resource model is fitted to.
 *
 *     device ARCHITECTURE SMS GHZ GB_PER_S L2 SM_SHARED BLOCK_SHARED REGISTERS THREADS NAME
 *     case NETWORK LABEL
 *     problem OPERATION PRECISION PARAMS TENSOR...   the parameters' words, then each input and output
 *     link FOLLOWS INPUT_FROM RESIDUAL_FROM ON_CHIP  the latest problem's place in a chain
 *     choice KERNEL CONFIGURATION                    for the latest problem
 *     level MICROSECONDS                             the plan's next level
 *     step 4 5:0.25 9:-0.1 ...                       its planned choice, and what others add to the plan's
 * time
 *
 * Choices are numbered from 0 within a case. */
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

typedef struct timed_swap {
    int choice;
    double added_us;
} timed_swap;

typedef struct timed_step {
    int first_swap, swaps; /* The first is the planned choice, which adds nothing. */
} timed_step;

typedef struct timed_level {
    int first_step, steps;
    double us;
} timed_level;

typedef struct timed_case {
    int network;
    const char *label;
    int first_level, levels;
    double us; /* Of all its levels. */
} timed_case;

enum { MOST_SWAPS = 16 }; /* Of a step, beside the planned choice. */
enum { MAX_NETWORKS = 64 };

typedef struct timings {
    region memory;
    device_desc device; /* With no calibration. */
    const char *networks[MAX_NETWORKS];
    problem *problems;
    timed_choice *choices;
    timed_swap *swaps;
    timed_step *steps;
    timed_level *levels;
    timed_case *cases;
    int network_count, problem_count, choice_count, swap_count, step_count, level_count, case_count;
    int problem_capacity, choice_capacity, swap_capacity, step_capacity, level_capacity, case_capacity;
} timings;

/* Ends the program at a line that it cannot read. The caller releases the memory. */
timings read_timings(FILE *file);

#endif
