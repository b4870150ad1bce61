/* The resource model for steps together: those of one level, after those of the level before. */
#ifndef CNNRT_RUNTIME_PLANNER_CHOOSE_LEVEL_TIME_H
#define CNNRT_RUNTIME_PLANNER_CHOOSE_LEVEL_TIME_H

#include "runtime/planner/choose/placement.h"

/* Never less than slowest_step_us. Both are 0 for an empty level. */
double level_us(const device_desc *device, const level_costs *before, const level_costs *level);
double slowest_step_us(const level_costs *level);

/* A level between its neighbours, which may be empty. */
typedef struct neighbourhood {
    const device_desc *device;
    level_costs before, own, after;
} neighbourhood;

/* Moves on to the level that starts with this step. */
void neighbourhood_enter(neighbourhood *n, const plan *p, int first);

/* What a step's choice can change: the time of its own level, and of the next. */
double neighbourhood_us(const neighbourhood *n);

/* A step's time, times the share of the GPU that it keeps from others. */
double whole_gpu_us(const device_desc *device, const kernel_cost *cost);

#endif
