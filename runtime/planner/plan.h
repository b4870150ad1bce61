/* A plan: the steps that compute a graph on one device, each with its kernel and the places of its tensors.
 * Making one needs only a description of the device. */
#ifndef CNNRT_RUNTIME_PLANNER_PLAN_H
#define CNNRT_RUNTIME_PLANNER_PLAN_H

#include "kernels/kernel.h"
#include "runtime/graph/graph.h"

enum { BUFFER_ALIGNMENT = 256, NO_BUFFER = -1, NO_STEP = -1, MAX_LEVEL_STEPS = 6, MAX_SEGMENT_STEPS = 16 };

typedef enum buffer_kind { BUFFER_ARENA, BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_CONSTANT } buffer_kind;

typedef struct buffer {
    buffer_kind kind;
    int64_t bytes;
    int port;             /* Which input or output. */
    const void *constant; /* In host memory. */
    bool owned_by_model;
    int first_segment, last_segment; /* In the arena: its life, ends included. Empty if no step uses it. */
    int64_t arena_offset;
} buffer;

typedef struct place {
    int buffer; /* NO_BUFFER for an operand that is absent. */
    int64_t offset_bytes;
} place;

typedef struct kernel_choice {
    const kernel_def *kernel; /* NULL if none supports the problem. */
    kernel_config config;
    bool unwanted; /* It is outside the families that the user prefers. */
    const kernel_def *runner_up;
    double runner_up_us;
} kernel_choice;

typedef struct step {
    const char *name;
    const char *float_reason; /* As a node's. */
    problem problem;
    kernel_choice choice;
    place inputs[MAX_OPERANDS], workspace;
    ONE_OR_MORE_OUTPUTS(place);
    int level;   /* Steps of one level do not depend on each other. */
    int segment; /* One or more levels, which start when the segments before have finished. */
    int follows; /* The one step of its segment that it waits for, or NO_STEP. It may run beside the rest. */
    /* The link before, if this is a chain. It has the same kernel, level and segment. A map that goes from
     * link to link has no place as an operand, and one that stays on the chip has none at all. */
    struct step *before;
} step;

/* Points into its graph, which must outlive it. */
typedef struct plan {
    region memory;
    device_desc device;
    precision precision;
    step *steps; /* In the order of their levels. After them come link_count earlier links of their chains. */
    buffer *buffers;
    int step_count, link_count, buffer_count, buffer_capacity;
    int64_t arena_bytes;
} plan;

/* The index after the last step of the level, or of the segment, that starts at first. */
static inline int level_end(const plan *p, int first)
{
    int end = first + 1;
    while (end < p->step_count && p->steps[end].level == p->steps[first].level) end++;
    return end;
}

static inline int segment_end(const plan *p, int first)
{
    int end = first + 1;
    while (end < p->step_count && p->steps[end].segment == p->steps[first].segment) end++;
    return end;
}

typedef struct plan_options {
    precision precision;
    const char *families;   /* As cnnrt_options.kernels. */
    bool keep_steps_apart;  /* Fuse no steps, so that a test can compare. */
    const plan *packed_for; /* NULL, or a plan of the same model, whose packings this one prefers. */
} plan_options;

/* The caller releases out, also after a failure. */
cnnrt_status plan_build(const graph *g, const device_desc *device, const plan_options *options, plan *out);
void plan_release(plan *p);

#endif
