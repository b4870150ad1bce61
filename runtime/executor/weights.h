/* A plan's weights on its device: packed once, and shared through the model's cache. */
#ifndef CNNRT_RUNTIME_EXECUTOR_WEIGHTS_H
#define CNNRT_RUNTIME_EXECUTOR_WEIGHTS_H

#include "runtime/base/weight_cache.h"
#include "runtime/planner/plan.h"

typedef struct plan_weights {
    const void **constants; /* For each buffer. NULL unless a kernel reads it as it is. */
    const void **packed;    /* For each step. NULL unless its kernel has a packing. */
    uint64_t bytes;
} plan_weights;

/* How weights reach a device. */
typedef struct weight_store {
    int device_index; /* -1 for the host. */
    cnnrt_status (*allocate)(size_t bytes, void **out);
    void (*release)(const weight_block *block);
    /* From any thread. NULL for the host. */
    cnnrt_status (*upload)(int device_index, void *to, const void *from, size_t bytes);
} weight_store;

/* The caller releases out, also after a failure. The memory stays the cache's. */
cnnrt_status weights_bind(const plan *p, const weight_store *store, weight_cache *cache, plan_weights *out);
void weights_release(plan_weights *weights);

static inline bool step_packs_operand(const step *s, int operand)
{
    return s->choice.kernel->packing && (operand == CONV_FILTER || operand == CONV_SCALE ||
                                         operand == CONV_SIDE_FILTER || operand == CONV_SIDE_SCALE);
}

#endif
