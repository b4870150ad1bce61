/* Runs a plan's steps one after another, each on all threads, straight on the caller's buffers. */
#include "kernels/cpu/thread_pool.h"
#include "runtime/base/error.h"
#include "runtime/base/process.h"
#include "runtime/executor/executor.h"

#include <stdlib.h>
#include <time.h>

typedef struct cpu_executor {
    executor base;
    thread_pool *threads;
    unsigned generation; /* Of the process that has those threads. */
} cpu_executor;

/* A forked child works on its own thread, and leaves the pool alone: even its lock may be held for ever. */
static thread_pool *threads_of(const executor *e)
{
    const cpu_executor *cpu = (const cpu_executor *)(e->options.lender ? e->options.lender : e);
    return cpu->generation == process_generation() ? cpu->threads : NULL;
}

static cnnrt_status host_allocate(size_t bytes, void **out)
{
    *out = aligned_alloc(BUFFER_ALIGNMENT, (size_t)round_up((int64_t)bytes + 1, BUFFER_ALIGNMENT));
    return *out ? CNNRT_OK
                : set_error(CNNRT_ERR_MEMORY, "out of host memory: cannot allocate %zu bytes", bytes);
}

static void host_release(const weight_block *block)
{
    free(block->address);
}

static cnnrt_status cpu_init(executor *e, weight_cache *cache)
{
    static const weight_store store = {.allocate = host_allocate, .release = host_release};
    if (!executor_borrow_arena(e)) {
        void *arena;
        TRY(host_allocate((size_t)e->plan->arena_bytes, &arena));
        e->arena = arena;
    }
    e->faults = calloc((size_t)e->plan->step_count + 1, sizeof *e->faults);
    if (!e->faults) return out_of_memory();
    TRY(weights_bind(e->plan, &store, cache, &e->weights));
    if (e->options.lender) return CNNRT_OK;
    cpu_executor *cpu = (cpu_executor *)e;
    cpu->generation = process_generation();
    cpu->threads = thread_pool_create(e->plan->device.sm_count);
    return cpu->threads ? CNNRT_OK
                        : set_error(CNNRT_ERR_MEMORY, "cannot start %d threads", e->plan->device.sm_count);
}

static void cpu_release(executor *e)
{
    if (!e->options.lender) thread_pool_destroy(threads_of(e));
    if (!e->borrows_arena) free(e->arena);
    free(e->faults);
}

static cnnrt_status run_step(executor *e, int index, const void *const *inputs, void *const *outputs)
{
    launch_args args[MAX_LINKS];
    executor_step_args(e, index, inputs, outputs, args);
    args->threads = threads_of(e);
    return executor_launch(e, index, args);
}

static cnnrt_status cpu_run(executor *e, const void *const *inputs, void *const *outputs)
{
    for (int i = 0; i < e->plan->step_count; i++) TRY(run_step(e, i, inputs, outputs));
    return CNNRT_OK;
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

/* Each step is timed on its own if step_us is given, and the whole run if run_us is. */
static cnnrt_status timed_run(executor *e, const void *const *inputs, region *scratch, size_t count,
                              double *run_us, double *step_us)
{
    void **outputs = region_alloc(scratch, (size_t)e->graph->output_count, sizeof(void *));
    if (!outputs) return out_of_memory();
    for (int i = 0; i < e->graph->output_count; i++) {
        outputs[i] = region_alloc(scratch, port_bytes(e->graph, &e->graph->outputs[i]), 1);
        if (!outputs[i]) return out_of_memory();
    }
    for (size_t run = 0; run < count; run++) {
        const double run_start_us = now_us();
        for (int i = 0; i < e->plan->step_count; i++) {
            const double start_us = now_us();
            TRY(run_step(e, i, inputs, outputs));
            if (step_us) step_us[(size_t)i * count + run] = now_us() - start_us;
        }
        if (run_us) run_us[run] = now_us() - run_start_us;
    }
    return CNNRT_OK;
}

static cnnrt_status cpu_time(executor *e, const void *const *inputs, size_t count, double *run_us,
                             double *step_us)
{
    region scratch = {0};
    const cnnrt_status status = timed_run(e, inputs, &scratch, count, run_us, step_us);
    region_release(&scratch);
    return status;
}

const executor_calls cpu_executor_calls = {
    sizeof(cpu_executor), cpu_init, cpu_release, cpu_run, NULL, cpu_time};
