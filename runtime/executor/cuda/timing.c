/* Times runs on the GPU, with events. */
#include "runtime/executor/cuda/cuda_executor.h"

#include <stdlib.h>

static cnnrt_status time_with_events(cudaGraphExec_t runnable, cudaStream_t stream, size_t count,
                                     cudaEvent_t *events, double *run_us)
{
    for (size_t i = 0; i < 2 * count; i++) CUDA_TRY(cudaEventCreate(&events[i]));
    CUDA_TRY(cudaGraphLaunch(runnable,
                             stream)); /* The first timed run is then queued behind one, as the rest are. */
    for (size_t run = 0; run < count; run++) {
        CUDA_TRY(cudaEventRecord(events[2 * run], stream));
        CUDA_TRY(cudaGraphLaunch(runnable, stream));
        CUDA_TRY(cudaEventRecord(events[2 * run + 1], stream));
    }
    CUDA_TRY(cudaStreamSynchronize(stream));
    for (size_t run = 0; run < count; run++) {
        float run_ms;
        CUDA_TRY(cudaEventElapsedTime(&run_ms, events[2 * run], events[2 * run + 1]));
        run_us[run] = run_ms * 1e3;
    }
    return CNNRT_OK;
}

cnnrt_status cuda_time_graph(cudaGraphExec_t runnable, cudaStream_t stream, size_t count, double *run_us)
{
    cudaEvent_t *events = calloc(2 * count + 1, sizeof(cudaEvent_t));
    if (!events) return out_of_memory();
    const cnnrt_status status = time_with_events(runnable, stream, count, events, run_us);
    for (size_t i = 0; events[i]; i++) cudaEventDestroy(events[i]);
    free(events);
    return status;
}

/* Steps overlap, and an event between two would stop that. So a step's time is what it adds to a run of all
 * the steps before it. */
cnnrt_status cuda_time_steps(const cuda_executor *e, size_t count, double *step_us)
{
    const size_t steps = (size_t)e->base.plan->step_count;
    for (size_t i = 0; i < steps; i++) {
        cudaGraphExec_t prefix;
        TRY(cuda_capture_steps(e, e->own.ports, (int)i + 1, &prefix));
        const cnnrt_status status = cuda_time_graph(prefix, e->stream, count, step_us + i * count);
        cudaGraphExecDestroy(prefix);
        TRY(status);
    }
    for (size_t i = steps * count; i-- > count;) step_us[i] -= step_us[i - count];
    return CNNRT_OK;
}
