/* Puts a plan's steps on a stream, or into a CUDA graph. */
#include "runtime/executor/cuda/cuda_executor.h"

/* CUDA 13 gave these calls the edge data that CUDA 12 has under other names. */
#if CUDART_VERSION < 13000
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#endif

static cnnrt_status launch_step(const executor *e, int index, void *const *ports, cudaStream_t stream)
{
    launch_args args =
        executor_step_args(e, index, (const void *const *)ports, ports + e->graph->input_count);
    args.stream = stream;
    /* What precedes the first wave is the caller's, and need not be a kernel. */
    args.overlap = e->plan->steps[index].wave > 0 && e->plan->device.architecture >= 90;
    args.backwards = e->plan->steps[index].wave % 2;
    return executor_launch(e, index, &args);
}

/* The nodes that the next one in a capture will wait for. */
typedef struct frontier {
    cudaGraphNode_t nodes[2 * MAX_WAVE_STEPS];
    size_t count;
} frontier;

/* Adds the stream's frontier to out. *fits says whether the stream is capturing, and there was room. */
static cnnrt_status add_frontier(cudaStream_t stream, frontier *out, bool *fits)
{
    enum cudaStreamCaptureStatus capture;
    const cudaGraphNode_t *nodes = NULL;
    const cudaGraphEdgeData *edges = NULL;
    size_t count = 0;
    CUDA_TRY(cudaStreamGetCaptureInfo(stream, &capture, NULL, NULL, &nodes, &edges, &count));
    *fits = capture == cudaStreamCaptureStatusActive && out->count + count <= COUNT_OF(out->nodes);
    for (size_t i = 0; *fits && i < count; i++) out->nodes[out->count++] = nodes[i];
    return CNNRT_OK;
}

static cnnrt_status set_frontier(cudaStream_t stream, frontier *to)
{
    CUDA_TRY(cudaStreamUpdateCaptureDependencies(stream, to->nodes, NULL, to->count,
                                                 cudaStreamSetCaptureDependencies));
    return CNNRT_OK;
}

/* In a capture the steps of a wave become branches of the graph. Otherwise they follow each other. */
static cnnrt_status enqueue_wave(const executor *e, int first, int end, void *const *ports,
                                 cudaStream_t stream)
{
    frontier before = {0}, after = {0};
    bool branches = false;
    if (end - first > 1 && e->plan->steps[first].wave > 0) TRY(add_frontier(stream, &before, &branches));
    for (int i = first; i < end; i++) {
        bool fits = true;
        if (branches) TRY(set_frontier(stream, &before));
        TRY(launch_step(e, i, ports, stream));
        if (branches) TRY(add_frontier(stream, &after, &fits));
        if (!fits)
            return set_error(CNNRT_ERR_DEVICE, "node \"%s\" broke the capture", e->plan->steps[i].name);
    }
    return branches ? set_frontier(stream, &after) : CNNRT_OK;
}

cnnrt_status cuda_enqueue_steps(const cuda_executor *e, void *const *ports, int step_count,
                                cudaStream_t stream)
{
    const step *steps = e->base.plan->steps;
    for (int first = 0, end = 0; first < step_count; first = end) {
        while (end < step_count && steps[end].wave == steps[first].wave) end++;
        TRY(enqueue_wave(&e->base, first, end, ports, stream));
    }
    return CNNRT_OK;
}

cnnrt_status cuda_capture_steps(const cuda_executor *e, void *const *ports, int step_count,
                                cudaGraphExec_t *out)
{
    /* Thread-local, so that what other threads do with CUDA meanwhile neither fails nor breaks it. */
    CUDA_TRY(cudaStreamBeginCapture(e->stream, cudaStreamCaptureModeThreadLocal));
    cnnrt_status status = cuda_enqueue_steps(e, ports, step_count, e->stream);
    cudaGraph_t captured = NULL;
    const cudaError_t ended = cudaStreamEndCapture(e->stream, &captured);
    if (status == CNNRT_OK) status = cuda_status(ended, "cudaStreamEndCapture");
    if (status == CNNRT_OK)
        status = cuda_status(cudaGraphInstantiate(out, captured, 0), "cudaGraphInstantiate");
    if (captured) cudaGraphDestroy(captured);
    return status;
}
