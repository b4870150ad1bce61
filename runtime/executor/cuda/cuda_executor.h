/* What the files of the CUDA executor share. */
#ifndef CNNRT_RUNTIME_EXECUTOR_CUDA_CUDA_EXECUTOR_H
#define CNNRT_RUNTIME_EXECUTOR_CUDA_CUDA_EXECUTOR_H

#include "runtime/executor/cuda/context.h"
#include "runtime/executor/executor.h"
#include "runtime/executor/staging.h"

/* CUDA 13 gave these calls the edge data that CUDA 12 has under other names. */
#if CUDART_VERSION < 13000
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#define cudaGraphNodeGetDependencies cudaGraphNodeGetDependencies_v2
#endif

enum { REMEMBERED_BINDINGS = 8 };

/* A set of input and output addresses, and the graph that runs on them, once there is one. */
typedef struct binding {
    void **ports; /* The inputs, then the outputs. */
    cudaGraphExec_t graph;
} binding;

/* The kernels that one step added to a capture. */
typedef struct step_nodes {
    cudaGraphNode_t last;
    size_t count;
} step_nodes;

typedef struct updatable_graph {
    binding bound;                   /* As it was last updated. */
    cudaGraph_t source;              /* Its nodes name those of the runnable graph. */
    step_nodes *nodes, *moved_nodes; /* For each step: in the source, and in the latest scratch graph. */
    bool is_refused;
} updatable_graph;

typedef struct cuda_executor {
    executor base;
    region memory;
    cudaStream_t stream;
    binding own;                          /* On the engine's copies of the inputs and outputs. */
    binding host;                         /* The same, but with the small outputs in pinned memory. */
    char *pinned;                         /* Those outputs, and the faults. */
    binding callers[REMEMBERED_BINDINGS]; /* The latest that cnnrt_engine_enqueue was given. */
    unsigned next_caller;
    void **latest_ports;
    updatable_graph updatable; /* For a caller who has more addresses than are remembered. */
    step_nodes *noted;         /* Unless NULL, where a capture leaves each step's nodes. */
    staging staging;           /* It has no pool unless it works. */
    cudaEvent_t slot_events[MOST_STAGING_SLOTS];
} cuda_executor;

/* weight_store.c. It uses the executor's context and stream. */
weight_store cuda_weight_store(const cuda_executor *cuda);

static inline int port_count(const executor *e)
{
    return e->graph->input_count + e->graph->output_count;
}

static inline size_t bytes_of_port(const executor *e, int index)
{
    const graph *g = e->graph;
    return port_bytes(g, index < g->input_count ? &g->inputs[index] : &g->outputs[index - g->input_count]);
}

/* copies.c. Without a staging, copies are only slower, so preparing cannot fail. */
void cuda_prepare_copies(cuda_executor *cuda);
void cuda_release_copies(cuda_executor *cuda, bool has_context);
/* They are done once the executor's stream is. An input may also be in device memory. */
cnnrt_status cuda_copy_in(const cuda_executor *cuda, void *to, const void *from, size_t bytes);
cnnrt_status cuda_copy_out(const cuda_executor *cuda, void *to, const void *from, size_t bytes);

/* graph_update.c. Once CUDA has refused an update, it only returns NULL. */
cudaGraphExec_t cuda_graph_updated_for(cuda_executor *cuda, void *const *ports);
void cuda_release_updatable_graph(updatable_graph *m);
cnnrt_status cuda_launch_and_note(const executor *e, int index, const launch_args *args, step_nodes *out);

/* host_run.c. */
cnnrt_status cuda_prepare_host_runs(cuda_executor *cuda);
cnnrt_status cuda_upload_inputs(const cuda_executor *cuda, const void *const *inputs);
cnnrt_status cuda_run_from_host(const cuda_executor *cuda, const void *const *inputs, void *const *outputs);

enum { IDLE_STAMPS = 4 };

/* Has a run note the time at its start, after each part, and then IDLE_STAMPS times more. */
typedef struct timeline {
    uint64_t *stamps_ns; /* On the device. */
    const int *ends;     /* Of each part, the index after its last step. NULL: every step is a part. */
    size_t parts;
} timeline;

/* capture.c. ports are as in a binding, and stamped may be NULL. */
void cuda_step_args(const executor *e, int index, void *const *ports, cudaStream_t stream,
                    launch_args args[MAX_LINKS]);
cnnrt_status cuda_enqueue_steps(const cuda_executor *e, void *const *ports, cudaStream_t stream);
cnnrt_status cuda_capture_steps(const cuda_executor *e, void *const *ports, const timeline *stamped,
                                cudaGraphExec_t *out);

/* timing.c. The inputs are on the device already. */
cnnrt_status cuda_time_graph(cudaGraphExec_t runnable, cudaStream_t stream, size_t count, double *run_us);
/* Takes count samples of each part, in turn. It makes the timeline's stamps itself. */
cnnrt_status cuda_time_parts(const cuda_executor *e, timeline t, size_t count, double *part_us);

#endif
