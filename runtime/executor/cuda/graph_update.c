/* A graph that follows the caller's buffers to new addresses.
 *
 * Only the few steps that touch an input or an output know those addresses, some of them inside a tensor map.
 * So just these are captured again, into a scratch graph, whose kernels' arguments then replace those in the
 * runnable one. That affects no launch that is already queued. */
#include "runtime/executor/cuda/cuda_executor.h"

#include <string.h>

static cnnrt_status cannot_follow(void)
{
    return set_error(CNNRT_ERR_UNSUPPORTED, "a step launches other kernels at other addresses");
}

static bool has_moved(const cuda_executor *cuda, place at, void *const *ports)
{
    if (at.buffer == NO_BUFFER) return false;
    const buffer *b = &cuda->base.plan->buffers[at.buffer];
    if (b->kind != BUFFER_INPUT && b->kind != BUFFER_OUTPUT) return false;
    const int index = b->port + (b->kind == BUFFER_OUTPUT ? cuda->base.graph->input_count : 0);
    return ports[index] != cuda->updatable.bound.ports[index];
}

static bool step_has_moved(const cuda_executor *cuda, int index, void *const *ports)
{
    bool moved = false;
    for (const step *s = &cuda->base.plan->steps[index]; s; s = s->before) {
        for (int i = 0; i < MAX_OPERANDS; i++) moved |= has_moved(cuda, s->inputs[i], ports);
        for (int i = 0; i < MAX_OUTPUTS; i++) moved |= has_moved(cuda, s->outputs[i], ports);
    }
    return moved;
}

/* The capture so far: how many nodes it has, and its last, if that is a single one. */
static cnnrt_status survey_capture(cudaStream_t stream, step_nodes *out)
{
    enum cudaStreamCaptureStatus capture;
    cudaGraph_t growing = NULL;
    const cudaGraphNode_t *frontier = NULL;
    const cudaGraphEdgeData *edges = NULL;
    size_t width = 0;
    CUDA_TRY(cudaStreamGetCaptureInfo(stream, &capture, NULL, &growing, &frontier, &edges, &width));
    if (capture != cudaStreamCaptureStatusActive) return cannot_follow();
    out->last = width == 1 ? frontier[0] : NULL;
    CUDA_TRY(cudaGraphGetNodes(growing, NULL, &out->count));
    return CNNRT_OK;
}

cnnrt_status cuda_launch_and_note(const executor *e, int index, const launch_args *args, step_nodes *out)
{
    step_nodes before;
    TRY(survey_capture(args->stream, &before));
    TRY(executor_launch(e, index, args));
    TRY(survey_capture(args->stream, out));
    out->count -= before.count;
    return CNNRT_OK;
}

static cnnrt_status end_capture(cudaStream_t stream, cnnrt_status status, cudaGraph_t *out)
{
    const cnnrt_status ended = cuda_status(cudaStreamEndCapture(stream, out), "cudaStreamEndCapture");
    return status == CNNRT_OK ? ended : status;
}

static cnnrt_status capture_whole(cuda_executor *cuda, void *const *ports)
{
    updatable_graph *m = &cuda->updatable;
    CUDA_TRY(cudaStreamBeginCapture(cuda->stream, cudaStreamCaptureModeThreadLocal));
    cuda->noted = m->nodes;
    const cnnrt_status status = cuda_enqueue_steps(cuda, ports, cuda->stream);
    cuda->noted = NULL;
    TRY(end_capture(cuda->stream, status, &m->source));
    CUDA_TRY(cudaGraphInstantiate(&m->bound.graph, m->source, 0));
    return CNNRT_OK;
}

static cnnrt_status capture_moved(const cuda_executor *cuda, void *const *ports, cudaGraph_t *scratch)
{
    const executor *e = &cuda->base;
    CUDA_TRY(cudaStreamBeginCapture(cuda->stream, cudaStreamCaptureModeThreadLocal));
    cnnrt_status status = CNNRT_OK;
    for (int i = 0; status == CNNRT_OK && i < e->plan->step_count; i++) {
        if (!step_has_moved(cuda, i, ports)) continue;
        launch_args args[MAX_LINKS];
        cuda_step_args(e, i, ports, cuda->stream, args);
        args->pdl = false; /* It belongs to the graph's edges, which stay. */
        status = cuda_launch_and_note(e, i, args, &cuda->updatable.moved_nodes[i]);
    }
    return end_capture(cuda->stream, status, scratch);
}

static bool dims_equal(dim3 a, dim3 b)
{
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

static cnnrt_status copy_arguments(cudaGraphExec_t runnable, cudaGraphNode_t own, cudaGraphNode_t moved)
{
    struct cudaKernelNodeParams old, fresh;
    CUDA_TRY(cudaGraphKernelNodeGetParams(own, &old));
    CUDA_TRY(cudaGraphKernelNodeGetParams(moved, &fresh));
    if (old.func != fresh.func || !dims_equal(old.gridDim, fresh.gridDim) ||
        !dims_equal(old.blockDim, fresh.blockDim) || old.sharedMemBytes != fresh.sharedMemBytes)
        return cannot_follow();
    CUDA_TRY(cudaGraphExecKernelNodeSetParams(runnable, own, &fresh));
    return CNNRT_OK;
}

static cnnrt_status step_back(cudaGraphNode_t *own)
{
    cudaGraphNode_t before[2];
    cudaGraphEdgeData edges[COUNT_OF(before)]; /* Without them, CUDA refuses to list an edge with PDL. */
    size_t count = COUNT_OF(before);
    CUDA_TRY(cudaGraphNodeGetDependencies(*own, before, edges, &count));
    if (count != 1) return cannot_follow();
    *own = before[0];
    return CNNRT_OK;
}

/* A step's kernels are a chain, here walked from its end in both graphs at once. */
static cnnrt_status update_step(cudaGraphExec_t runnable, step_nodes own, step_nodes moved)
{
    if (own.count != moved.count || (own.count && (!own.last || !moved.last))) return cannot_follow();
    for (size_t left = own.count; left > 0; left--) {
        TRY(copy_arguments(runnable, own.last, moved.last));
        if (left == 1) break;
        TRY(step_back(&own.last));
        TRY(step_back(&moved.last));
    }
    return CNNRT_OK;
}

static cnnrt_status update(const cuda_executor *cuda, void *const *ports)
{
    const updatable_graph *m = &cuda->updatable;
    cudaGraph_t scratch = NULL;
    cnnrt_status status = capture_moved(cuda, ports, &scratch);
    for (int i = 0; status == CNNRT_OK && i < cuda->base.plan->step_count; i++)
        if (step_has_moved(cuda, i, ports))
            status = update_step(m->bound.graph, m->nodes[i], m->moved_nodes[i]);
    if (scratch) cudaGraphDestroy(scratch);
    return status;
}

cudaGraphExec_t cuda_graph_updated_for(cuda_executor *cuda, void *const *ports)
{
    updatable_graph *m = &cuda->updatable;
    if (m->is_refused) return NULL;
    if ((m->bound.graph ? update(cuda, ports) : capture_whole(cuda, ports)) == CNNRT_OK) {
        memcpy((void *)m->bound.ports, (const void *)ports, (size_t)port_count(&cuda->base) * sizeof(void *));
        return m->bound.graph;
    }
    cuda_release_updatable_graph(m);
    m->is_refused = true;
    return NULL;
}

void cuda_release_updatable_graph(updatable_graph *m)
{
    if (m->bound.graph) cudaGraphExecDestroy(m->bound.graph); /* CUDA frees it once its launches are done. */
    if (m->source) cudaGraphDestroy(m->source);
    m->bound.graph = NULL;
    m->source = NULL;
}
