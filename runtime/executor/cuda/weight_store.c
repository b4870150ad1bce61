/* How weights reach a GPU. Nothing here uses the default stream, which would wait for the caller's work and
 * break a capture on another thread. A thread is either the library's own, or on this device already. */
#include "runtime/executor/cuda/cuda_executor.h"

static void device_release(const weight_block *block)
{
    int previous;
    if (enter_device(block->device_index, &previous) != CNNRT_OK) return;
    cudaFree(block->address);
    leave_device(block->device_index, previous, CNNRT_OK);
}

cnnrt_status device_upload(void *to, const void *from, size_t bytes)
{
    CUDA_TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, cudaStreamPerThread));
    CUDA_TRY(cudaStreamSynchronize(cudaStreamPerThread));
    return CNNRT_OK;
}

static cnnrt_status upload_weights(int device_index, void *to, const void *from, size_t bytes)
{
    CUDA_TRY(cudaSetDevice(device_index));
    return device_upload(to, from, bytes);
}

/* The stream's order keeps these copies from overwriting the run before, until that is packed. */
static cnnrt_status enqueue_run(const gpu_packing *job, int first, int count)
{
    channel_run run = {first, count, .stream = cudaStreamPerThread};
    float *staged = (float *)job->staging;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const size_t elems = channel_elems(job->problem, i);
        if (!elems) continue;
        CUDA_TRY(cudaMemcpyAsync(staged, job->constants[i] + first * elems, count * elems * sizeof(float),
                                 cudaMemcpyHostToDevice, cudaStreamPerThread));
        run.constants[i] = staged;
        staged += count * elems;
    }
    const char *failure = job->packing->pack_on_gpu(job->problem, &run, job->packed);
    return failure ? set_error(CNNRT_ERR_DEVICE, "packing the weights failed: %s", failure) : CNNRT_OK;
}

static cnnrt_status pack_weights(int device_index, const gpu_packing *job)
{
    const int64_t channels = job->problem->inputs[CONV_FILTER].dims[0];
    const int64_t run_channels = (int64_t)(job->staging_bytes / staged_channel_bytes(job->problem));
    CUDA_TRY(cudaSetDevice(device_index));
    CUDA_TRY(cudaMemsetAsync(job->packed, 0, job->packed_bytes, cudaStreamPerThread));
    for (int64_t first = 0; first < channels; first += run_channels)
        TRY(enqueue_run(job, (int)first, (int)min_i64(run_channels, channels - first)));
    CUDA_TRY(cudaStreamSynchronize(cudaStreamPerThread));
    return CNNRT_OK;
}

weight_store cuda_weight_store(int device_index)
{
    return (weight_store){device_index, device_allocate, device_release, upload_weights, pack_weights};
}
