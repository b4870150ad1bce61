#include "runtime/executor/executor.h"

#include "runtime/base/error.h"

#include <stdlib.h>

cnnrt_status executor_create(const graph *g, const plan *p, const executor_options *options,
                             weight_cache *cache, executor **out)
{
    const executor_calls *calls = &cpu_executor_calls;
#ifdef CNNRT_WITH_CUDA
    if (p->device.backend == BACKEND_CUDA) calls = &cuda_executor_calls;
#endif
    executor *e = calloc(1, calls->own_struct_bytes);
    if (!e) return out_of_memory();
    *e = (executor){.calls = calls, .graph = g, .plan = p, .options = *options};
    const cnnrt_status status = calls->init(e, cache);
    if (status == CNNRT_OK)
        *out = e;
    else
        executor_destroy(e);
    return status;
}

void executor_destroy(executor *e)
{
    if (!e) return;
    e->calls->release(e);
    weights_release(&e->weights);
    free(e);
}

bool executor_borrow_arena(executor *e)
{
    const executor *lender = e->options.lender;
    e->borrows_arena =
        lender && e->plan->arena_bytes + e->io_bytes <= lender->plan->arena_bytes + lender->io_bytes;
    if (e->borrows_arena) e->arena = lender->arena;
    return e->borrows_arena;
}

static void *address_of(const executor *e, place at, const void *const *inputs, void *const *outputs)
{
    if (at.buffer == NO_BUFFER) return NULL;
    const buffer *b = &e->plan->buffers[at.buffer];
    switch (b->kind) {
    case BUFFER_ARENA: return e->arena + b->arena_offset + at.offset_bytes;
    case BUFFER_INPUT: return (char *)inputs[b->port] + at.offset_bytes;
    case BUFFER_OUTPUT: return (char *)outputs[b->port] + at.offset_bytes;
    case BUFFER_CONSTANT: return (char *)e->weights.constants[at.buffer] + at.offset_bytes;
    }
    return NULL;
}

void executor_step_args(const executor *e, int index, const void *const *inputs, void *const *outputs,
                        launch_args args[MAX_LINKS])
{
    for (const step *s = &e->plan->steps[index]; s; s = s->before, args++) {
        *args = (launch_args){.device = &e->plan->device,
                              .packed = e->weights.packed[s - e->plan->steps],
                              .workspace = address_of(e, s->workspace, inputs, outputs),
                              .fault = e->faults ? e->faults + index : NULL,
                              .before = s->before ? args + 1 : NULL};
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (!step_packs_operand(s, i)) args->inputs[i] = address_of(e, s->inputs[i], inputs, outputs);
        for (int i = 0; i < MAX_OUTPUTS; i++)
            args->outputs[i] = address_of(e, s->outputs[i], inputs, outputs);
    }
}

cnnrt_status executor_launch(const executor *e, int index, const launch_args *args)
{
    const step *s = &e->plan->steps[index];
    const char *failure = s->choice.kernel->launch(&s->problem, &s->choice.config, args);
    if (!failure) return CNNRT_OK;
    return set_error(CNNRT_ERR_DEVICE, "node \"%s\": kernel %s failed: %s", s->name, s->choice.kernel->name,
                     failure);
}
