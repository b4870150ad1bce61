/* The choice of a kernel for one problem. */
#ifndef CNNRT_RUNTIME_PLANNER_CHOOSE_H
#define CNNRT_RUNTIME_PLANNER_CHOOSE_H

#include "runtime/planner/plan.h"

enum { REMEMBERED_CHOICES = 64 };

/* Large: allocate it, as zeros. */
typedef struct chooser {
    const device_desc *device;
    unsigned preferred_families;
    kernel_config configs[MAX_CONFIGS];
    struct {
        problem problem;
        kernel_choice choice;
    } remembered[REMEMBERED_CHOICES]; /* Networks repeat their layers. */
    int remembered_count;
} chooser;

/* Fails on a name in families that is no family's. */
cnnrt_status chooser_init(chooser *c, const device_desc *device, const char *families);

kernel_choice choose_kernel(chooser *c, const problem *p);

/* For comparing choices, and sums of them: the time, but far more for one that is unwanted or missing. */
double choice_score(const kernel_choice *choice);

#endif
