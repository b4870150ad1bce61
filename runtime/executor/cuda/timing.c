/* Times runs on the GPU, with events, and their parts with stamps. */
#include "runtime/executor/cuda/cuda_executor.h"

#include <math.h>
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

/* Leaves the stamps of count runs, one after the other, after those of a run that warms up. They gather on
 * the device, behind the timeline's own, so that no run waits for the host. */
static cnnrt_status collect_stamps(const cuda_executor *e, const timeline *t, size_t stamps, size_t count,
                                   uint64_t *all_ns)
{
    const size_t bytes = stamps * sizeof *all_ns;
    uint64_t *gathered_ns = t->stamps_ns + stamps;
    cudaGraphExec_t stamped;
    TRY(cuda_capture_steps(e, e->own.ports, t, &stamped));
    cudaError_t error = cudaSuccess;
    for (size_t run = 0; run <= count && error == cudaSuccess; run++) {
        error = cudaGraphLaunch(stamped, e->stream);
        if (error == cudaSuccess)
            error = cudaMemcpyAsync(gathered_ns + run * stamps, t->stamps_ns, bytes, cudaMemcpyDeviceToDevice,
                                    e->stream);
    }
    if (error == cudaSuccess)
        error = cudaMemcpyAsync(all_ns, gathered_ns, (count + 1) * bytes, cudaMemcpyDeviceToHost, e->stream);
    if (error == cudaSuccess) error = cudaStreamSynchronize(e->stream);
    cudaGraphExecDestroy(stamped);
    return cuda_status(error, "a timed run");
}

/* An event between two steps would end their PDL. A stamp is a kernel, which passes it on. Each run so times
 * every part in its place, and the idle stamps at its end show what a stamp adds. */
cnnrt_status cuda_time_parts(const cuda_executor *e, timeline t, size_t count, double *part_us)
{
    if (t.parts == 0) return CNNRT_OK;
    const size_t parts = t.parts, stamps = 1 + parts + IDLE_STAMPS;
    uint64_t *all_ns = calloc(stamps * (count + 1), sizeof *all_ns);
    cnnrt_status status = all_ns
                              ? device_allocate(stamps * (count + 2) * sizeof *all_ns, (void **)&t.stamps_ns)
                              : out_of_memory();
    if (status == CNNRT_OK) status = collect_stamps(e, &t, stamps, count, all_ns);
    for (size_t run = 0; status == CNNRT_OK && run < count; run++) {
        const uint64_t *ns = all_ns + (run + 1) * stamps;
        const double stamp_ns = (double)(ns[stamps - 1] - ns[parts]) / IDLE_STAMPS;
        for (size_t i = 0; i < parts; i++)
            part_us[i * count + run] = 1e-3 * fmax((double)(ns[i + 1] - ns[i]) - stamp_ns, 0);
    }
    cudaFree(t.stamps_ns);
    free(all_ns);
    return status;
}
