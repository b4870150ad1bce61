/* Puts a plan's steps on a stream, or into a CUDA graph. */
#include "runtime/executor/cuda/cuda_executor.h"

#include "kernels/cuda/device/join.h"

/* What precedes the first segment is the caller's, and need not be a kernel. */
static bool uses_pdl(const plan *p, int index)
{
    return p->steps[index].segment > 0 && p->device.has_pdl;
}

void cuda_step_args(const executor *e, int index, void *const *ports, cudaStream_t stream,
                    launch_args args[MAX_LINKS])
{
    executor_step_args(e, index, (const void *const *)ports, ports + e->graph->input_count, args);
    args->stream = stream;
    args->pdl = uses_pdl(e->plan, index);
    args->backwards = e->plan->steps[index].level % 2;
}

static cnnrt_status launch_step(const executor *e, int index, void *const *ports, cudaStream_t stream)
{
    launch_args args[MAX_LINKS];
    cuda_step_args(e, index, ports, stream, args);
    step_nodes *noted = ((const cuda_executor *)e)->noted;
    return noted ? cuda_launch_and_note(e, index, args, &noted[index]) : executor_launch(e, index, args);
}

/* The nodes that the next one in a capture will wait for. */
typedef struct frontier {
    cudaGraphNode_t nodes[2 * MAX_SEGMENT_STEPS];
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

/* For a stream that was capturing a moment ago. */
static cnnrt_status extend_frontier(cudaStream_t stream, const step *s, frontier *out)
{
    bool fits;
    TRY(add_frontier(stream, out, &fits));
    return fits ? CNNRT_OK : set_error(CNNRT_ERR_DEVICE, "node \"%s\" broke the capture", s->name);
}

static bool is_followed(const plan *p, int index, int end)
{
    for (int i = index + 1; i < end; i++)
        if (p->steps[i].follows == index) return true;
    return false;
}

static cnnrt_status join_frontier(cudaStream_t stream, const step *next, frontier *joined)
{
    const char *failure = launch_join(stream, true, NULL);
    if (failure) return set_error(CNNRT_ERR_DEVICE, "joining branches failed: %s", failure);
    joined->count = 0;
    return extend_frontier(stream, next, joined);
}

static cnnrt_status capture_branches(const executor *e, int first, int end, frontier *before,
                                     void *const *ports, cudaStream_t stream)
{
    const step *steps = e->plan->steps;
    frontier after_step[MAX_SEGMENT_STEPS] = {0}, after_segment = {0};
    if (before->count > 1 && uses_pdl(e->plan, first)) TRY(join_frontier(stream, &steps[first], before));
    for (int i = first; i < end; i++) {
        TRY(set_frontier(stream, steps[i].follows < first ? before : &after_step[steps[i].follows - first]));
        TRY(launch_step(e, i, ports, stream));
        TRY(extend_frontier(stream, &steps[i],
                            is_followed(e->plan, i, end) ? &after_step[i - first] : &after_segment));
    }
    return set_frontier(stream, &after_segment);
}

/* In a capture the steps of a segment become branches of the graph. Otherwise they follow each other. */
static cnnrt_status enqueue_segment(const executor *e, int first, int end, void *const *ports,
                                    cudaStream_t stream)
{
    frontier before = {0};
    bool branches = false;
    if (end - first > 1 && first > 0 && e->plan->device.has_graph_branches)
        TRY(add_frontier(stream, &before, &branches));
    if (branches) return capture_branches(e, first, end, &before, ports, stream);
    for (int i = first; i < end; i++) TRY(launch_step(e, i, ports, stream));
    return CNNRT_OK;
}

static cnnrt_status enqueue_part(const executor *e, int first, int end, void *const *ports,
                                 cudaStream_t stream)
{
    for (int next; first < end; first = next) {
        next = (int)min_i64(segment_end(e->plan, first), end);
        TRY(enqueue_segment(e, first, next, ports, stream));
    }
    return CNNRT_OK;
}

cnnrt_status cuda_enqueue_steps(const cuda_executor *e, void *const *ports, cudaStream_t stream)
{
    return enqueue_part(&e->base, 0, e->base.plan->step_count, ports, stream);
}

static cnnrt_status enqueue_stamp(const cuda_executor *e, bool follows_kernel, uint64_t *stamp_ns)
{
    const char *failure = launch_join(e->stream, follows_kernel && e->base.plan->device.has_pdl, stamp_ns);
    return failure ? set_error(CNNRT_ERR_DEVICE, "noting the time failed: %s", failure) : CNNRT_OK;
}

static cnnrt_status enqueue_stamped(const cuda_executor *e, void *const *ports, const timeline *t)
{
    uint64_t *stamp_ns = t->stamps_ns;
    TRY(enqueue_stamp(e, false, stamp_ns++));
    for (int part = 0, first = 0, end; (size_t)part < t->parts; part++, first = end) {
        end = t->ends ? t->ends[part] : first + 1;
        TRY(enqueue_part(&e->base, first, end, ports, e->stream));
        TRY(enqueue_stamp(e, true, stamp_ns++));
    }
    for (int i = 0; i < IDLE_STAMPS; i++) TRY(enqueue_stamp(e, true, stamp_ns++));
    return CNNRT_OK;
}

cnnrt_status cuda_capture_steps(const cuda_executor *e, void *const *ports, const timeline *stamped,
                                cudaGraphExec_t *out)
{
    /* Thread-local, so that what other threads do with CUDA meanwhile neither fails nor breaks it. */
    CUDA_TRY(cudaStreamBeginCapture(e->stream, cudaStreamCaptureModeThreadLocal));
    cnnrt_status status =
        stamped ? enqueue_stamped(e, ports, stamped) : cuda_enqueue_steps(e, ports, e->stream);
    cudaGraph_t captured = NULL;
    const cudaError_t ended = cudaStreamEndCapture(e->stream, &captured);
    if (status == CNNRT_OK) status = cuda_status(ended, "cudaStreamEndCapture");
    if (status == CNNRT_OK)
        status = cuda_status(cudaGraphInstantiate(out, captured, 0), "cudaGraphInstantiate");
    if (captured) cudaGraphDestroy(captured);
    return status;
}
