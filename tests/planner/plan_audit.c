#include "tests/planner/plan_audit.h"

#include "tests/support/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xff }; /* Repeated, a NaN in every type. */

static const char *at_step(const plan *p, const step *s, const char *fault)
{
    static char text[400];
    snprintf(text, sizeof text, "step %d (%s): %s", (int)(s - p->steps), s->name, fault);
    return text;
}

static bool in_arena(const plan *p, place at)
{
    return at.buffer != NO_BUFFER && p->buffers[at.buffer].kind == BUFFER_ARENA;
}

static const char *audit_access(const graph *g, const plan *p, const step *s, place at, const tensor *t)
{
    const buffer *b = &p->buffers[at.buffer];
    int64_t first = at.offset_bytes, end = first + elem_bytes(t->type), bytes = b->bytes;
    for (int axis = 0; axis < t->rank; axis++)
        *(t->strides[axis] < 0 ? &first : &end) +=
            (t->dims[axis] - 1) * t->strides[axis] * elem_bytes(t->type);
    if (b->kind == BUFFER_INPUT || b->kind == BUFFER_OUTPUT) {
        const port *own = b->kind == BUFFER_INPUT ? &g->inputs[b->port] : &g->outputs[b->port];
        if (own->type != t->type) return "a port is accessed as another type";
        bytes = (int64_t)port_bytes(g, own);
    }
    if (first < 0 || end > bytes) return "an access leaves its buffer";
    if (t->alignment_bytes < elem_bytes(t->type) || 16 % t->alignment_bytes ||
        at.offset_bytes % t->alignment_bytes)
        return "alignment_bytes is untrue";
    if (b->kind != BUFFER_ARENA) return NULL;
    if (b->arena_offset % BUFFER_ALIGNMENT || b->arena_offset < 0 || b->arena_offset + bytes > p->arena_bytes)
        return "a buffer is unaligned, or leaves the arena";
    return s->segment < b->first_segment || s->segment > b->last_segment ? "a buffer is used outside its life"
                                                                         : NULL;
}

static const char *audit_step(const graph *g, const plan *p, const step *s)
{
    const bool is_stored = s->output.buffer != NO_BUFFER;
    if (is_stored == s->problem.link.stays_on_chip)
        return "its output has no place, or one that it never uses";
    const buffer_kind written = is_stored ? p->buffers[s->output.buffer].kind : BUFFER_ARENA;
    if (written != BUFFER_ARENA && written != BUFFER_OUTPUT) return "it writes an input or a constant";
    const char *fault = s->before ? audit_step(g, p, s->before) : NULL;
    if (is_stored && !fault) fault = audit_access(g, p, s, s->output, &s->problem.output);
    for (int i = 0; i < MAX_OPERANDS && !fault; i++) {
        if (problem_loads(&s->problem, i) != (s->inputs[i].buffer != NO_BUFFER))
            return "an operand has no place";
        if (problem_loads(&s->problem, i)) fault = audit_access(g, p, s, s->inputs[i], &s->problem.inputs[i]);
    }
    for (int i = 1; i < MAX_OUTPUTS && s->problem.outputs[i].rank && !fault; i++)
        fault = audit_access(g, p, s, s->outputs[i], &s->problem.outputs[i]);
    const int64_t workspace_bytes = (int64_t)s->choice.config.workspace_bytes;
    if (workspace_bytes && !fault) {
        const tensor workspace = tensor_dense(ELEM_U8, 1, &workspace_bytes);
        fault = in_arena(p, s->workspace) ? audit_access(g, p, s, s->workspace, &workspace)
                                          : "it has no workspace";
    }
    return fault ? fault : audit_problem(p, s);
}

static const char *audit_order(const plan *p, int index)
{
    const step *s = &p->steps[index];
    const int widest = p->device.backend == BACKEND_CUDA ? MAX_LEVEL_STEPS : 1;
    if (index && (s->level < s[-1].level || s->segment < s[-1].segment)) return "the steps are out of order";
    if (index && s->level == s[-1].level && s->segment != s[-1].segment)
        return "its level lies in two segments";
    if (index >= widest && s->level == s[-widest].level) return "its level is too wide";
    if (index >= MAX_SEGMENT_STEPS && s->segment == s[-MAX_SEGMENT_STEPS].segment)
        return "its segment is too large";
    if (s->follows == NO_STEP) return NULL;
    const step *followed = &p->steps[s->follows];
    return followed->segment == s->segment && followed->level < s->level
               ? NULL
               : "it follows no earlier step of its segment";
}

/* Whether one step reads the old buffer as its residual for the last time, and first writes the new one. */
static bool is_handed_over(const plan *p, int old, int fresh)
{
    const buffer *a = &p->buffers[old], *b = &p->buffers[fresh];
    for (const step *s = p->steps; s != p->steps + p->step_count + p->link_count; s++)
        if (s->problem.op == OP_CONV && s->inputs[CONV_RESIDUAL].buffer == old && s->output.buffer == fresh)
            return a->last_segment == s->segment && b->first_segment == s->segment &&
                   a->arena_offset == b->arena_offset;
    return false;
}

const char *audit_plan(const graph *g, const plan *p)
{
    for (const step *s = p->steps; s != p->steps + p->step_count; s++) {
        const char *fault = audit_step(g, p, s);
        if (!fault) fault = audit_order(p, (int)(s - p->steps));
        if (fault) return at_step(p, s, fault);
    }
    for (int i = 0; i < p->buffer_count; i++) {
        for (int j = 0; j < i && p->buffers[i].kind == BUFFER_ARENA; j++) {
            const buffer *a = &p->buffers[i], *b = &p->buffers[j];
            if (b->kind != BUFFER_ARENA ||
                max_i64(a->first_segment, b->first_segment) > min_i64(a->last_segment, b->last_segment) ||
                a->arena_offset + a->bytes <= b->arena_offset ||
                b->arena_offset + b->bytes <= a->arena_offset || is_handed_over(p, i, j) ||
                is_handed_over(p, j, i))
                continue;
            static char text[80];
            snprintf(text, sizeof text, "buffers %d and %d overlap while both are live", j, i);
            return text;
        }
    }
    return NULL;
}

typedef struct simulation {
    const plan *plan;
    const expectation *ports;
    char *arena;
    const step **writers; /* For every two bytes of the arena, the step that writes them latest. */
} simulation;

static char *address_of(const simulation *m, place at)
{
    if (at.buffer == NO_BUFFER) return NULL;
    const buffer *b = &m->plan->buffers[at.buffer];
    const void *base = b->kind == BUFFER_ARENA    ? m->arena + b->arena_offset
                       : b->kind == BUFFER_INPUT  ? m->ports->inputs[b->port]
                       : b->kind == BUFFER_OUTPUT ? m->ports->outputs[b->port]
                                                  : (const void *)b->constant;
    return (char *)base + at.offset_bytes;
}

static bool waits_for(const plan *p, const step *s, const step *other)
{
    while (s->follows != NO_STEP && &p->steps[s->follows] != other) s = &p->steps[s->follows];
    return s->follows != NO_STEP;
}

/* Whether the segment writes any of these elements, in a step that s does not wait for. If claim is set, they
 * become the step's, and any writer in the segment counts. */
static bool meets_segment(const simulation *m, const step *s, place at, const tensor *t, bool claim)
{
    if (!in_arena(m->plan, at)) return false;
    const step **writers = m->writers + (address_of(m, at) - m->arena) / 2;
    const int halves = elem_bytes(t->type) / 2;
    int64_t index[MAX_RANK] = {0}, offset = 0;
    bool met = false;
    do {
        for (const step **w = writers + offset * halves; w != writers + (offset + 1) * halves; w++) {
            met |= *w && (*w)->segment == s->segment && (claim || !waits_for(m->plan, s, *w));
            if (claim) *w = s;
        }
    } while (reference_next(t, index, &offset));
    return met;
}

static bool is_own_residual(const simulation *m, const step *s, int operand)
{
    return s->problem.op == OP_CONV && operand == CONV_RESIDUAL &&
           address_of(m, s->inputs[operand]) == address_of(m, s->output) &&
           tensor_pixel_pitch(&s->problem.inputs[operand]) == tensor_pixel_pitch(&s->problem.output);
}

/* The links of a chain run at the same time. */
static const char *find_race(const simulation *m, const step *first, const step *end)
{
    for (const step *s = first; s != end; s++)
        for (const step *link = s; link; link = link->before)
            if (meets_segment(m, s, link->output, &link->problem.output, true))
                return at_step(m->plan, s, "its segment writes an element twice");
    for (const step *s = first; s != end; s++)
        for (const step *link = s; link; link = link->before)
            for (int i = 0; i < MAX_OPERANDS; i++)
                if (!is_own_residual(m, link, i) &&
                    meets_segment(m, s, link->inputs[i], &link->problem.inputs[i], false))
                    return at_step(m->plan, s, "it reads what its segment writes");
    return NULL;
}

/* made is where this link and those before it leave their outputs. */
static void run_link(const simulation *m, const step *s, char *const *made)
{
    if (s->before) run_link(m, s->before, made + 1);
    const void *inputs[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++)
        inputs[i] =
            operand_from(&s->problem, i) ? made[operand_from(&s->problem, i)] : address_of(m, s->inputs[i]);
    reference_run(&s->problem, inputs, *made);
    if (s->problem.op == OP_CONV && s->problem.outputs[1].rank)
        reference_tile_means(&s->problem, *made, address_of(m, s->outputs[1]));
}

static void run_step(const simulation *m, const step *s)
{
    char *made[MAX_LINKS] = {0}, *on_chip[MAX_LINKS] = {0}, *workspace = address_of(m, s->workspace);
    int back = 0;
    for (const step *link = s; link; link = link->before, back++) {
        const tensor *y = &link->problem.output;
        if (link->problem.link.stays_on_chip)
            on_chip[back] =
                allocate_or_exit(tensor_bytes(y) / y->dims[AXIS_C], (size_t)tensor_pixel_pitch(y));
        made[back] = on_chip[back] ? on_chip[back] : address_of(m, link->output);
    }
    if (workspace) memset(workspace, POISON, s->choice.config.workspace_bytes);
    run_link(m, s, made);
    if (workspace) memset(workspace, POISON, s->choice.config.workspace_bytes);
    while (back > 0) free(on_chip[--back]);
}

/* The steps before end that follow this one, each with its whole branch before the next. */
static void run_followers(const simulation *m, int followed, int first, int end, bool backwards)
{
    for (int i = first; i < end; i++) {
        const int index = backwards ? first + end - 1 - i : i;
        if (m->plan->steps[index].follows != followed) continue;
        run_step(m, &m->plan->steps[index]);
        run_followers(m, index, first, end, backwards);
    }
}

const char *simulate_and_judge(const plan *p, bool segments_backwards, const expectation *e)
{
    const simulation m = {p, e, allocate_or_exit(p->arena_bytes, 1),
                          allocate_or_exit(p->arena_bytes / 2, sizeof(step *))};
    memset(m.arena, POISON, (size_t)p->arena_bytes);
    expectation_poison(e);
    const char *fault = NULL;
    for (int first = 0, end; !fault && first < p->step_count; first = end) {
        end = segment_end(p, first);
        fault = find_race(&m, p->steps + first, p->steps + end);
        run_followers(&m, NO_STEP, first, end, segments_backwards);
    }
    free(m.arena);
    free(m.writers);
    return fault ? fault : expectation_judge(e, p->precision);
}

static bool same_place(const plan *a, place x, const plan *b, place y)
{
    return x.buffer == y.buffer && x.offset_bytes == y.offset_bytes &&
           (x.buffer == NO_BUFFER || a->buffers[x.buffer].arena_offset == b->buffers[y.buffer].arena_offset);
}

bool plans_are_equal(const plan *a, const plan *b)
{
    bool equal =
        a->step_count == b->step_count && a->link_count == b->link_count && a->arena_bytes == b->arena_bytes;
    for (int i = 0; equal && i < a->step_count + a->link_count; i++) {
        const step *x = &a->steps[i], *y = &b->steps[i];
        equal = x->segment == y->segment && x->follows == y->follows && x->name == y->name &&
                x->choice.kernel == y->choice.kernel &&
                !memcmp(x->choice.config.choice, y->choice.config.choice, sizeof x->choice.config.choice) &&
                same_place(a, x->output, b, y->output) && same_place(a, x->workspace, b, y->workspace);
        for (int j = 0; j < MAX_OPERANDS; j++) equal &= same_place(a, x->inputs[j], b, y->inputs[j]);
    }
    return equal;
}
