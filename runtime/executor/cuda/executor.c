/* Runs a plan on a GPU, as one CUDA graph. */
#include "runtime/executor/cuda/cuda_executor.h"

#include <string.h>

/* The arena and the copies of the inputs and outputs are one allocation. */
static cnnrt_status allocate_tensors(cuda_executor *cuda)
{
    executor *e = &cuda->base;
    const size_t ports = (size_t)port_count(e);
    void **addresses = region_alloc(&cuda->memory, (REMEMBERED_BINDINGS + 3) * ports, sizeof(void *));
    step_nodes *nodes = region_alloc(&cuda->memory, 2 * (size_t)e->plan->step_count, sizeof *nodes);
    if (!addresses || !nodes) return out_of_memory();
    cuda->updatable = (updatable_graph){
        .bound.ports = addresses + 2 * ports, .nodes = nodes, .moved_nodes = nodes + e->plan->step_count};
    cuda->own.ports = addresses;
    cuda->latest_ports = addresses + ports;
    for (size_t i = 0; i < REMEMBERED_BINDINGS; i++) cuda->callers[i].ports = addresses + (i + 3) * ports;

    for (int i = 0; i < port_count(e); i++)
        e->io_bytes += round_up((int64_t)bytes_of_port(e, i), BUFFER_ALIGNMENT);
    if (!executor_borrow_arena(e)) {
        void *arena;
        TRY(device_allocate(e->plan->arena_bytes + e->io_bytes, &arena));
        e->arena = arena;
    }
    char *next = e->arena + e->plan->arena_bytes;
    for (int i = 0; i < port_count(e); i++) {
        addresses[i] = next;
        next += round_up((int64_t)bytes_of_port(e, i), BUFFER_ALIGNMENT);
    }
    return CNNRT_OK;
}

static cnnrt_status init_on_device(cuda_executor *cuda, weight_cache *cache)
{
    executor *e = &cuda->base;
    if (e->options.lender) /* Its staging copies on it. */
        cuda->stream = ((const cuda_executor *)e->options.lender)->stream;
    else
        CUDA_TRY(cudaStreamCreateWithFlags(&cuda->stream, cudaStreamNonBlocking));
    TRY(allocate_tensors(cuda));
    const weight_store store = cuda_weight_store(cuda);
    TRY(weights_bind(e->plan, &store, cache, &e->weights));
    for (const step *s = e->plan->steps; s != e->plan->steps + e->plan->step_count; s++) {
        const kernel_def *kernel = s->choice.kernel;
        const char *failure = kernel->prepare ? kernel->prepare(&s->problem, &s->choice.config) : NULL;
        if (failure)
            return set_error(CNNRT_ERR_DEVICE, "node \"%s\": kernel %s: %s", s->name, kernel->name, failure);
    }
    TRY(cuda_prepare_host_runs(cuda));
    cuda_prepare_copies(cuda);
    return CNNRT_OK;
}

static cnnrt_status cuda_init(executor *e, weight_cache *cache)
{
    context_visit visit;
    if (e->options.lender)
        e->context = e->options.lender->context;
    else
        TRY(context_choose(e->options.device_index, &e->context));
    TRY(context_enter(&e->context, &visit));
    return context_leave(&visit, init_on_device((cuda_executor *)e, cache));
}

static void cuda_release(executor *e)
{
    cuda_executor *cuda = (cuda_executor *)e;
    context_visit visit;
    const bool has_context = cuda->stream && context_enter_to_free(&e->context, e->arena, &visit);
    cuda_release_copies(cuda, has_context);
    if (has_context) {
        cuda_release_updatable_graph(&cuda->updatable);
        if (cuda->own.graph) cudaGraphExecDestroy(cuda->own.graph);
        if (cuda->host.graph) cudaGraphExecDestroy(cuda->host.graph);
        for (int i = 0; i < REMEMBERED_BINDINGS; i++)
            if (cuda->callers[i].graph) cudaGraphExecDestroy(cuda->callers[i].graph);
        if (!e->options.lender) cudaStreamDestroy(cuda->stream);
        if (!e->borrows_arena) cudaFree(e->arena);
        cudaFreeHost(cuda->pinned);
        context_leave(&visit, CNNRT_OK);
    }
    region_release(&cuda->memory);
}

static cnnrt_status cuda_run(executor *e, const void *const *inputs, void *const *outputs)
{
    context_visit visit;
    TRY(context_enter(&e->context, &visit));
    return context_leave(&visit, cuda_run_from_host((cuda_executor *)e, inputs, outputs));
}

/* The binding that an earlier call with the latest addresses left, if any. */
static binding *find_binding(cuda_executor *cuda)
{
    for (binding *b = cuda->callers; b != cuda->callers + REMEMBERED_BINDINGS; b++)
        if (!memcmp(b->ports, cuda->latest_ports, (size_t)port_count(&cuda->base) * sizeof(void *))) return b;
    return NULL;
}

static void remember_binding(cuda_executor *cuda)
{
    binding *oldest = &cuda->callers[cuda->next_caller++ % REMEMBERED_BINDINGS];
    if (oldest->graph) cudaGraphExecDestroy(oldest->graph); /* CUDA frees it once its launches are done. */
    oldest->graph = NULL;
    memcpy(oldest->ports, cuda->latest_ports, (size_t)port_count(&cuda->base) * sizeof(void *));
}

/* A graph has its addresses built in, and takes longer to make than a run. So only those that come back get
 * one of their own, and a caller who keeps bringing new ones gets one that is updated. *out may be NULL. */
static cnnrt_status find_graph(cuda_executor *cuda, cudaGraphExec_t *out)
{
    binding *b = find_binding(cuda);
    if (b) {
        if (!b->graph) TRY(cuda_capture_steps(cuda, b->ports, NULL, &b->graph));
        *out = b->graph;
    } else {
        remember_binding(cuda);
        *out =
            cuda->next_caller > REMEMBERED_BINDINGS ? cuda_graph_updated_for(cuda, cuda->latest_ports) : NULL;
    }
    return CNNRT_OK;
}

/* Inside the caller's own capture no graph can be launched, or even destroyed. */
static cnnrt_status enqueue_on_device(cuda_executor *cuda, const void *const *inputs, void *const *outputs,
                                      cudaStream_t stream)
{
    const graph *g = cuda->base.graph;
    memcpy(cuda->latest_ports, inputs, (size_t)g->input_count * sizeof(void *));
    memcpy(cuda->latest_ports + g->input_count, outputs, (size_t)g->output_count * sizeof(void *));
    enum cudaStreamCaptureStatus capture;
    CUDA_TRY(cudaStreamIsCapturing(stream, &capture));
    cudaGraphExec_t runnable = NULL;
    if (capture == cudaStreamCaptureStatusNone) TRY(find_graph(cuda, &runnable));
    if (!runnable) return cuda_enqueue_steps(cuda, cuda->latest_ports, stream);
    CUDA_TRY(cudaGraphLaunch(runnable, stream));
    return CNNRT_OK;
}

static cnnrt_status cuda_enqueue(executor *e, const void *const *inputs, void *const *outputs, void *stream)
{
    context_visit visit;
    TRY(context_enter(&e->context, &visit));
    return context_leave(&visit, enqueue_on_device((cuda_executor *)e, inputs, outputs, stream));
}

static cnnrt_status cuda_time(executor *e, const void *const *inputs, size_t count, double *run_us,
                              double *step_us)
{
    cuda_executor *cuda = (cuda_executor *)e;
    context_visit visit;
    TRY(context_enter(&e->context, &visit));
    cnnrt_status status = cuda_upload_inputs(cuda, inputs);
    if (status == CNNRT_OK && !cuda->own.graph)
        status = cuda_capture_steps(cuda, cuda->own.ports, NULL, &cuda->own.graph);
    if (status == CNNRT_OK)
        status =
            run_us ? cuda_time_graph(cuda->own.graph, cuda->stream, count, run_us)
                   : cuda_time_parts(cuda, (timeline){.parts = (size_t)e->plan->step_count}, count, step_us);
    return context_leave(&visit, status);
}

const executor_calls cuda_executor_calls = {sizeof(cuda_executor), cuda_init, cuda_release, cuda_run,
                                            cuda_enqueue,          cuda_time};
