/* Softmax over any axes. */
#include "kernels/cuda/ops/rows.cuh"

namespace
{

enum { INPUT, OUTPUT, TENSORS };

template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    softmax(const __grid_constant__ row_job<TENSORS> job, float refused)
{
    pdl_trigger();
    row_share<T, TENSORS> row(job);
    pdl_wait();
    row.load();
    const float largest =
        row.reduce(-INFINITY, max_of_floats{}, [&](float x) { return x == refused ? NAN : x; });
    const float scale = 1 / row.reduce(0, add_floats{}, [&](float x) { return expf(x - largest); });
    row.for_each([&](unsigned index, float(&values)[PACKET_WIDTH<T>]) {
#pragma unroll
        for (float &value : values) value = expf(value - largest) * scale;
        if (row.room(index) < PACKET_WIDTH<T>)
            packet<T>::of(job.output.type, values)
                .store(job.output, row.offset(index, OUTPUT), row.room(index));
        else
            mixed_packet<T>::store(values, job.output, row.offset(index, OUTPUT));
    });
}

row_job<TENSORS> job_of(const problem *p)
{
    return {p, {&p->inputs[0], &p->output}, true};
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    return job_of(p).configure(p, device, device->calibration->rows.softmax_elem, configs);
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    row_job<TENSORS> job = job_of(p);
    const launch_shape shape = job.prepare(config, args);
    const auto kernel =
        with_packet_type(job.vectors, job.input.type, [](auto zero) { return &softmax<decltype(zero)>; });
    return launch_kernel(kernel, shape, args, job, softmax_refused_input(p));
}

} // namespace

extern "C" const kernel_def cuda_softmax = {
    .name = "softmax",
    .op = OP_SOFTMAX,
    .types = FLOAT_KERNEL,
    .configure = configure,
    .launch = launch,
};
