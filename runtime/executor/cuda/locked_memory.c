#include "runtime/executor/cuda/locked_memory.h"

#include "runtime/executor/cuda/context.h"

#include <pthread.h>
#include <stdlib.h>

/* Kept apart from the memory, which is unmapped if the caller destroys its context first. */
typedef struct locked_block {
    void *memory;
    device_context context;
    struct locked_block *newer;
} locked_block;

/* Oldest first: a block that went with its context may share its address with a later one. */
static locked_block *blocks;
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_blocks(void)
{
    pthread_mutex_lock(&blocks_lock);
}

static void unlock_blocks(void)
{
    pthread_mutex_unlock(&blocks_lock);
}

/* A forked child frees buffers too, so it must not inherit the lock from a thread that it does not have. */
__attribute__((constructor)) static void hold_lock_across_forks(void)
{
    pthread_atfork(lock_blocks, unlock_blocks, unlock_blocks);
}

static cnnrt_status allocate(const device_context *context, size_t bytes, void **out)
{
    context_visit visit;
    TRY(context_enter(context, &visit));
    return context_leave(&visit,
                         cuda_status(cudaHostAlloc(out, bytes, cudaHostAllocPortable), "cudaHostAlloc"));
}

cnnrt_status cuda_allocate_locked(const device_context *context, size_t bytes, void **out)
{
    locked_block *added = calloc(1, sizeof *added);
    if (!added) return out_of_memory();
    added->context = *context;
    const cnnrt_status status = allocate(context, bytes, &added->memory);
    if (status != CNNRT_OK) {
        free(added);
        return status;
    }
    *out = added->memory;
    lock_blocks();
    locked_block **end = &blocks;
    while (*end) end = &(*end)->newer;
    *end = added;
    unlock_blocks();
    return CNNRT_OK;
}

bool cuda_free_if_locked(void *memory)
{
    lock_blocks();
    locked_block **link = &blocks;
    while (*link && (*link)->memory != memory) link = &(*link)->newer;
    locked_block *found = *link;
    if (found) *link = found->newer;
    unlock_blocks();
    if (!found) return false;
    context_visit visit;
    if (context_enter_to_free(&found->context, memory, &visit)) {
        cudaFreeHost(memory);
        context_leave(&visit, CNNRT_OK);
    }
    free(found);
    return true;
}
