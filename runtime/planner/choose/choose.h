/* The choice of a kernel for one problem. */
#ifndef CNNRT_RUNTIME_PLANNER_CHOOSE_CHOOSE_H
#define CNNRT_RUNTIME_PLANNER_CHOOSE_CHOOSE_H

#include "runtime/planner/plan.h"

enum { REMEMBERED_CHOICES = 128, QUICK_CHOICES = 16, FRUGAL_CHOICES = 24 };

/* The choices that may prove better once a step's neighbours are known: first the quickest, and then those
 * that leave other steps the most room for their time. It is empty for the CPU. */
typedef struct shortlist {
    const kernel_choice *choices;
    int quick_count, count;
} shortlist;

/* The choices with the lowest ranks so far, in no order. */
typedef struct ranking {
    kernel_choice choices[FRUGAL_CHOICES];
    double ranks[FRUGAL_CHOICES];
    int count, highest;
} ranking;

/* Large: allocate it, as zeros. */
typedef struct chooser {
    const device_desc *device;
    region *memory; /* For the shortlists, and what is remembered. */
    bool ran_out_of_memory;
    unsigned preferred_families;
    kernel_config configs[MAX_CONFIGS];
    ranking quick, frugal;
    struct remembered_choice {
        const problem *problem;
        kernel_choice choice;
        shortlist others;
    } remembered[REMEMBERED_CHOICES]; /* Networks repeat their layers. */
    int remembered_count;
} chooser;

/* Fails on a name in families that is no family's. */
cnnrt_status chooser_init(chooser *c, const device_desc *device, const char *families, region *memory);

/* The quickest choice for a step on its own. */
kernel_choice choose_kernel(chooser *c, const problem *p, shortlist *others);

/* For comparing choices, and sums of them: the time, but far more for one that is unwanted or missing. */
double choice_score(const kernel_choice *choice);

#endif
