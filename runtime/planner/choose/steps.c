/* Gives each pending step the kernel that would be quickest if it ran alone. */
#include "runtime/planner/builder.h"

double pending_choose(builder *b, pending_step *d)
{
    problem links[MAX_LINKS], *p = links;
    *p = pending_problem(b, d);
    for (const pending_step *link = d->before; link; link = link->before, p++) {
        p[1] = pending_problem(b, link);
        p->link.before = p + 1;
    }
    d->choice = choose_kernel(b->chooser, links, &d->others);
    return choice_score(&d->choice);
}

cnnrt_status choose_kernels(builder *b)
{
    for (pending_step *d = b->steps; d != b->steps + b->step_count; d++) {
        pending_choose(b, d);
        if (d->choice.kernel) continue;
        const tensor *result = &d->output.tensor;
        return set_error(CNNRT_ERR_UNSUPPORTED,
                         "node \"%s\": no kernel for %s computes a %s from %s to %s %s", d->name,
                         b->plan->device.name, operation_name(d->op), elem_name(d->inputs[0].tensor.type),
                         elem_name(result->type), shape_print(result->rank, result->dims).text);
    }
    return CNNRT_OK;
}
