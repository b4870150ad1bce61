#include "runtime/planner/builder.h"

#include <stdlib.h>
#include <string.h>

static cnnrt_status build(builder *b)
{
    b->chooser = region_alloc(&b->scratch, 1, sizeof *b->chooser);
    if (!b->chooser) return out_of_memory();
    TRY(chooser_init(b->chooser, &b->plan->device, b->options->families, &b->scratch));
    TRY(assign_types(b));
    TRY(locate_values(b));
    TRY(lower_graph(b));
    TRY(choose_kernels(b));
    TRY(fuse_steps(b));
    TRY(chain_steps(b));
    if (b->chooser->ran_out_of_memory) return out_of_memory();
    TRY(schedule_steps(b));
    return arena_lay_out(b->plan, &b->scratch);
}

cnnrt_status plan_build(const graph *g, const device_desc *device, const plan_options *options, plan *out)
{
    *out = (plan){.device = *device, .precision = options->precision};
    value_use *uses;
    TRY(graph_find_uses(g, &uses));
    builder b = {.graph = g, .uses = uses, .options = options, .plan = out};
    const cnnrt_status status = build(&b);
    region_release(&b.scratch);
    free(uses);
    return status;
}

void plan_release(plan *p)
{
    region_release(&p->memory);
    memset(p, 0, sizeof *p);
}
