/* A plan's weights on its device: packed once, and shared through the model's cache. */
#ifndef CNNRT_RUNTIME_EXECUTOR_WEIGHTS_H
#define CNNRT_RUNTIME_EXECUTOR_WEIGHTS_H

#include "runtime/base/weight_cache.h"
#include "runtime/planner/plan.h"

typedef struct plan_weights {
    const void **constants; /* For each buffer. NULL unless a kernel reads it as it is. */
    const void **packed;    /* For each step and link. NULL unless its kernel has a packing. */
    uint64_t bytes;
} plan_weights;

/* One filter for a packing's pack_on_gpu. It goes up a run of channels at a time, through the staging. */
typedef struct gpu_packing {
    const problem *problem;
    const weight_packing *packing;
    const float *constants[MAX_OPERANDS]; /* In host memory. */
    char *packed, *staging;
    size_t packed_bytes, staging_bytes;
} gpu_packing;

/* The least staging that will do. */
static inline size_t staged_channel_bytes(const problem *p)
{
    size_t elems = 0;
    for (int i = 0; i < MAX_OPERANDS; i++) elems += channel_elems(p, i);
    return elems * sizeof(float);
}

/* How weights reach a device. */
typedef struct weight_store {
    device_context context;
    void *stream;
    cnnrt_status (*allocate)(size_t bytes, void **out);
    void (*release)(const weight_block *block);
    /* From any thread. Both are NULL for the host. */
    cnnrt_status (*upload)(const struct weight_store *store, void *to, const void *from, size_t bytes);
    cnnrt_status (*pack)(const struct weight_store *store, const gpu_packing *job);
} weight_store;

/* The caller releases out, also after a failure. The memory stays the cache's. With no store and no
 * cache, it only counts the bytes. */
cnnrt_status weights_bind(const plan *p, const weight_store *store, weight_cache *cache, plan_weights *out);
void weights_release(plan_weights *weights);

static inline bool step_packs_operand(const step *s, int operand)
{
    return s->choice.kernel->packing && is_packed_operand(operand);
}

#endif
