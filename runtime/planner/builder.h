/* What the parts of the planner share while a plan is made. */
#ifndef CNNRT_RUNTIME_PLANNER_BUILDER_H
#define CNNRT_RUNTIME_PLANNER_BUILDER_H

#include "runtime/base/error.h"
#include "runtime/graph/uses.h"
#include "runtime/planner/choose/choose.h"
#include "runtime/planner/lower/view.h"

enum { NO_PORT = -1 };

/* A step that a later one may still take over. */
typedef struct pending_step {
    const char *name, *float_reason;
    operation op;
    int level;
    op_params params;
    view inputs[MAX_OPERANDS];
    ONE_OR_MORE_OUTPUTS(view);
    kernel_choice choice;
    shortlist others;
    /* In a chain. The last link has the kernel, and the others count as absorbed. */
    struct pending_step *before, *last_link;
    short input_from, residual_from;
    bool stays_on_chip, absorbed;
} pending_step;

/* A point in a run: the end of a step or, for a Concat, the later of two earlier milestones. Fusion changes
 * what a step waits for, so levels are worked out from these only afterwards. */
typedef struct milestone {
    int step; /* Or NO_STEP. */
    int after[2];
    int level;
} milestone;

/* Where a value lies, or is meant to. */
typedef struct value_location {
    view view;
    view pixels;           /* A copy as aligned pixels of its assigned type, if one was needed. */
    int concat;            /* The value of which it is to be a slice of channels, or NO_VALUE. */
    int64_t first_channel; /* Within that value. */
    int port;              /* The output of the model that is its only use, or NO_PORT. */
} value_location;

typedef struct builder {
    const graph *graph;
    const value_use *uses;
    const plan_options *options;
    plan *plan;
    chooser *chooser;
    region scratch;
    elem_type *types; /* For each value: how a step writes it, and how a kernel wants to read it. */
    value_location *locations;
    pending_step *steps;
    milestone *milestones;
    int step_count, step_capacity, milestone_count, milestone_capacity;
} builder;

/* The phases, in their order. */
cnnrt_status assign_types(builder *b);   /* lower/types.c */
cnnrt_status locate_values(builder *b);  /* lower/locations.c */
cnnrt_status lower_graph(builder *b);    /* lower/lower.c: from nodes to pending steps. */
cnnrt_status choose_kernels(builder *b); /* choose/steps.c: each as if it ran alone. */
cnnrt_status fuse_steps(builder *b);     /* fuse/fuse.c */
cnnrt_status chain_steps(builder *b);    /* fuse/chains.c */
cnnrt_status schedule_steps(builder *b); /* schedule/schedule.c: into the plan's steps, with the next two. */
void form_segments(plan *p);             /* schedule/segments.c */
void refine_choices(plan *p, const shortlist *shortlists); /* choose/refine.c: with neighbours in view. */
/* choose/refine.c: where it costs next to nothing, takes a kernel that reads the other plan's packing. */
void prefer_packings_of(const plan *other, plan *p, const shortlist *shortlists);
cnnrt_status arena_lay_out(plan *p, region *scratch); /* schedule/arena.c */

/* lower/locations.c: buffers, and the views of values. */
cnnrt_status add_buffer(plan *p, const buffer *added, place *out);
cnnrt_status new_arena_view(builder *b, const tensor *layout, view *out);
cnnrt_status new_constant_view(builder *b, const value *constant, view *out);
cnnrt_status new_output_view(builder *b, int port_index, const tensor *dims_of, view *out);
cnnrt_status view_of_value(builder *b, int v, view *out);
/* The layout, with v's quantisation. */
tensor layout_for_value(const builder *b, int v, tensor layout);
/* Where the step that computes v is to write it: in its Concat, or else in a new buffer with this layout. */
cnnrt_status location_for_result(builder *b, int v, const tensor *layout, view *out);

static inline bool view_is_constant(const builder *b, const view *v)
{
    return b->plan->buffers[v->place.buffer].kind == BUFFER_CONSTANT;
}

/* pending.c: the list of steps. */
problem pending_problem(const builder *b, const pending_step *d); /* With no link.before. */
pending_step pending_copy(const char *name, const view *from, const view *to);
/* Appends the step. Its outputs, in *d too, are then ready to be read. */
cnnrt_status pending_add(builder *b, pending_step *d);
cnnrt_status add_milestone(builder *b, milestone added, int *id);
/* The step whose whole output these pixels are, or NO_STEP. */
int pending_maker_of(const builder *b, const view *operand);

/* choose/steps.c: chooses d's kernel, and returns its score. */
double pending_choose(builder *b, pending_step *d);

#endif
