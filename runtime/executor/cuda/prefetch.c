/* Which weights each step pulls into L2 for the later ones.
 *
 * Weights that do not fit in L2 come from memory in every run, and at small batches memory is otherwise idle.
 * So the steps work through the weights ahead of them, as far as L2 has room and as fast as memory delivers.
 */
#include "runtime/executor/cuda/cuda_executor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double knob(const char *name, double fallback)
{
    return getenv(name) ? atof(getenv(name)) : fallback;
}

static double weight_bytes(const plan *p, int index)
{
    const step *s = &p->steps[index];
    return index < p->step_count && s->choice.kernel->packing
               ? (double)s->choice.kernel->packing->bytes(&s->problem)
               : 0;
}

void cuda_plan_prefetches(cuda_executor *cuda)
{
    const plan *p = cuda->base.plan;
    const plan_weights *weights = &cuda->base.weights;
    const double l2_bytes = (double)p->device.l2_bytes;
    uintptr_t fetched = 0;
    for (int i = 0, next = 1; i < p->step_count; i++) {
        const step *s = &p->steps[i];
        while (next < p->step_count && (next <= i || !weights->packed[next])) next++;
        cuda->prefetches[i] = (byte_range){0};
        if (next == p->step_count || !s->choice.kernel->family || strcmp(s->choice.kernel->family, "wgmma"))
            continue;
        const uintptr_t start = (uintptr_t)weights->packed[next], end = (uintptr_t)weights->run_ends[next];
        if (fetched < start || fetched > end) fetched = start;
        const double ahead = (double)(fetched - start);
        const double room = knob("X_WINDOW", 0.4) * l2_bytes - problem_bytes(&s->problem) - ahead;
        const double delivered =
            knob("X_RATE", 0.5) * s->choice.config.cost.time_us * p->device.memory_gb_per_s * 1e3;
        const double urgent = fmin(weight_bytes(p, next), knob("X_URGENT", 0.125) * l2_bytes) - ahead;
        const double bytes = fmin(fmax(fmax(fmin(room, delivered), urgent), 0), (double)(end - fetched));
        cuda->prefetches[i] = (byte_range){(const char *)weights->packed[next] + (fetched - start),
                                           (size_t)bytes / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT};
        fetched += cuda->prefetches[i].bytes;
    }
}
