/* A run from host memory to host memory. At batch 1 the copies take a good part of it, so small inputs are
 * staged in pinned memory piece by piece, each piece travelling while the next is staged, and small outputs
 * are written to pinned memory by the last kernel itself. */
#include "runtime/executor/cuda/cuda_executor.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_STAGED_INPUT = 2 << 20, LARGEST_PINNED_OUTPUT = 32 << 10 };

static size_t pinned_bytes(const executor *e, int index)
{
    const size_t bytes = bytes_of_port(e, index);
    const size_t limit = index < e->graph->input_count ? LARGEST_STAGED_INPUT : LARGEST_PINNED_OUTPUT;
    return bytes <= limit ? (size_t)round_up((int64_t)bytes, BUFFER_ALIGNMENT) : 0;
}

cnnrt_status cuda_prepare_host_runs(cuda_executor *cuda)
{
    const executor *e = &cuda->base;
    cuda->staged = region_alloc(&cuda->memory, (size_t)port_count(e), sizeof(char *));
    cuda->host.ports = region_alloc(&cuda->memory, (size_t)port_count(e), sizeof(void *));
    if (!cuda->staged || !cuda->host.ports) return out_of_memory();
    size_t total_bytes = 0;
    for (int i = 0; i < port_count(e); i++) total_bytes += pinned_bytes(e, i);
    if (total_bytes) CUDA_TRY(cudaMallocHost((void **)&cuda->pinned, total_bytes));
    size_t offset = 0;
    for (int i = 0; i < port_count(e); offset += pinned_bytes(e, i++)) {
        if (pinned_bytes(e, i)) cuda->staged[i] = cuda->pinned + offset;
        cuda->host.ports[i] = (i >= e->graph->input_count || getenv("X_ZERO")) && cuda->staged[i]
                                  ? cuda->staged[i]
                                  : cuda->own.ports[i];
    }
    TRY(cuda_capture_steps(cuda, cuda->host.ports, e->plan->step_count, &cuda->host.graph));
    CUDA_TRY(cudaGraphUpload(cuda->host.graph, cuda->stream));
    CUDA_TRY(cudaStreamSynchronize(cuda->stream));
    return CNNRT_OK;
}

cnnrt_status cuda_upload_inputs(const cuda_executor *cuda, const void *const *inputs)
{
    static int pieces = -1, zero;
    if (pieces < 0) pieces = getenv("X_PIECES") ? atoi(getenv("X_PIECES")) : 3, zero = !!getenv("X_ZERO");
    for (int i = 0; i < cuda->base.graph->input_count; i++) {
        const int64_t bytes = (int64_t)bytes_of_port(&cuda->base, i);
        const int64_t piece_bytes =
            cuda->staged[i] && pieces ? round_up(ceil_div(bytes, pieces), 4096) : bytes;
        for (int64_t done = 0; done < bytes; done += piece_bytes) {
            const size_t count = (size_t)min_i64(piece_bytes, bytes - done);
            const char *from = (const char *)inputs[i] + done;
            if (cuda->staged[i] && pieces) from = memcpy(cuda->staged[i] + done, from, count);
            if (zero) continue;
            CUDA_TRY(cudaMemcpyAsync((char *)cuda->own.ports[i] + done, from, count, cudaMemcpyHostToDevice,
                                     cuda->stream));
        }
    }
    return CNNRT_OK;
}

cnnrt_status cuda_run_from_host(const cuda_executor *cuda, const void *const *inputs, void *const *outputs)
{
    const executor *e = &cuda->base;
    const int first_output = e->graph->input_count;
    TRY(cuda_upload_inputs(cuda, inputs));
    CUDA_TRY(cudaGraphLaunch(cuda->host.graph, cuda->stream));
    for (int i = first_output; i < port_count(e); i++)
        if (!cuda->staged[i])
            CUDA_TRY(cudaMemcpyAsync(outputs[i - first_output], cuda->own.ports[i], bytes_of_port(e, i),
                                     cudaMemcpyDeviceToHost, cuda->stream));
    CUDA_TRY(cudaStreamSynchronize(cuda->stream));
    for (int i = first_output; i < port_count(e); i++)
        if (cuda->staged[i]) memcpy(outputs[i - first_output], cuda->staged[i], bytes_of_port(e, i));
    return CNNRT_OK;
}
