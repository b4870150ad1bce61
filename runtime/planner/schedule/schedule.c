/* Puts each step in the first level in which its operands are ready. */
#include "runtime/planner/builder.h"

#include <stdlib.h>

static bool is_loaded(const pending_step *d, int operand)
{
    return d->inputs[operand].tensor.rank && !(operand == CONV_INPUT && d->input_from) &&
           !(operand == CONV_RESIDUAL && d->residual_from);
}

/* What a link stores is ready when its whole chain is. */
static void find_levels(builder *b)
{
    milestone *all = b->milestones;
    for (milestone *m = all + 1; m != all + b->milestone_count; m++) {
        m->level = (int)max_i64(all[m->after[0]].level, all[m->after[1]].level);
        if (m->step == NO_STEP) continue;
        pending_step *d = &b->steps[m->step];
        for (const pending_step *link = d->last_link ? d->last_link : d; link; link = link->before)
            for (int i = 0; i < MAX_OPERANDS; i++)
                m->level = (int)max_i64(m->level,
                                        all[is_loaded(link, i) ? link->inputs[i].ready : AT_START].level + 1);
        d->level = m->level;
    }
}

/* Within a level the slowest step starts first. */
static int by_level(const void *left, const void *right)
{
    const pending_step *a = *(const pending_step *const *)left, *b = *(const pending_step *const *)right;
    const double a_us = a->choice.config.cost.time_us, b_us = b->choice.config.cost.time_us;
    if (a->level != b->level) return a->level - b->level;
    if (a_us != b_us) return a_us > b_us ? -1 : 1;
    return a < b ? -1 : a > b;
}

static step step_of(const builder *b, const pending_step *d, int level)
{
    static const place nowhere = {NO_BUFFER, 0};
    step s = {.name = d->name,
              .float_reason = d->float_reason,
              .problem = pending_problem(b, d),
              .choice = d->choice,
              .workspace = nowhere,
              .level = level};
    for (int i = 0; i < MAX_OPERANDS; i++) s.inputs[i] = is_loaded(d, i) ? d->inputs[i].place : nowhere;
    for (int i = 0; i < MAX_OUTPUTS; i++)
        s.outputs[i] = d->outputs[i].tensor.rank && !d->stays_on_chip ? d->outputs[i].place : nowhere;
    return s;
}

static void add_links(const builder *b, const pending_step *d, step *s)
{
    plan *p = b->plan;
    for (; d->before; d = d->before, s = s->before) {
        s->before = &p->steps[p->step_count + p->link_count++];
        *s->before = step_of(b, d->before, s->level);
        s->problem.link.before = &s->before->problem;
    }
}

static void complete_links(plan *p)
{
    for (step *s = p->steps; s != p->steps + p->step_count; s++)
        for (step *link = s->before; link; link = link->before)
            link->choice = (kernel_choice){.kernel = s->choice.kernel}, link->segment = s->segment;
}

static cnnrt_status add_workspaces(plan *p)
{
    for (step *s = p->steps; s != p->steps + p->step_count; s++) {
        const buffer workspace = {.kind = BUFFER_ARENA, .bytes = (int64_t)s->choice.config.workspace_bytes};
        if (workspace.bytes) TRY(add_buffer(p, &workspace, &s->workspace));
    }
    return CNNRT_OK;
}

cnnrt_status schedule_steps(builder *b)
{
    plan *p = b->plan;
    const pending_step **order = region_alloc(&b->scratch, (size_t)b->step_count, sizeof(pending_step *));
    p->steps = region_alloc(&p->memory, (size_t)b->step_count, sizeof *p->steps);
    shortlist *shortlists = region_alloc(&b->scratch, (size_t)b->step_count, sizeof *shortlists);
    if (!order || !shortlists || !p->steps) return out_of_memory();
    find_levels(b);
    int count = 0;
    for (int i = 0; i < b->step_count; i++)
        if (!b->steps[i].absorbed) order[count++] = &b->steps[i];
    qsort(order, (size_t)count, sizeof(pending_step *), by_level);

    /* Steps side by side share the GPU, so wide levels are cut. The CPU runs one step at a time. */
    const int widest = p->device.backend == BACKEND_CUDA ? MAX_LEVEL_STEPS : 1;
    for (int i = 0, level = -1, width = 0; i < count; i++) {
        if (i == 0 || width == widest || order[i]->level != order[i - 1]->level) {
            level++;
            width = 0;
        }
        width++;
        shortlists[i] = order[i]->others;
        p->steps[p->step_count++] = step_of(b, order[i], level);
    }
    for (int i = 0; i < count; i++) add_links(b, order[i], &p->steps[i]);
    form_segments(p);
    refine_choices(p, shortlists);
    if (b->options->packed_for) prefer_packings_of(b->options->packed_for, p, shortlists);
    complete_links(p);
    return add_workspaces(p);
}
