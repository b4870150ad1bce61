/* The mean of a table under a softmax, as a detector's distance to a side or a stereo network's disparity.
 * The probabilities are never stored. */
#include "kernels/cuda/ops/rows.cuh"

namespace
{

enum { INPUT, OUTPUT, TABLE, TENSORS };

template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    soft_argmax(const __grid_constant__ row_job<TENSORS> job, source table, float refused)
{
    constexpr int WIDTH = PACKET_WIDTH<T>;
    pdl_trigger();
    row_share<T, TENSORS> row(job);
    pdl_wait();
    row.load();
    const float largest =
        row.reduce(-INFINITY, max_of_floats{}, [&](float x) { return x == refused ? NAN : x; });
    float sums[2] = {}; /* Of the exponentials, without and with the table's entries. */
    row.for_each([&](unsigned index, const float(&values)[WIDTH]) {
        mixed_packet<T> loaded;
        float entries[WIDTH];
        loaded.load(table, row.offset(index, TABLE), false);
        loaded.unpack(table.type, false, entries);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const float odds = fast_exp2(LOG2_E * (values[i] - largest));
            sums[0] += odds, sums[1] += odds * entries[i];
        }
    });
    job.layout.combine(sums, add_floats{});
    if (row.first == 0 && row.end > 0) store_scalar(sums[1] / sums[0], job.output, row.starts[OUTPUT]);
}

row_job<TENSORS> job_of(const problem *p)
{
    tensor output = p->output, table = p->inputs[1];
    for (int axis = 0; axis < output.rank; axis++)
        (p->params.across.axes >> axis & 1 ? output : table).strides[axis] = 0;
    return {p, {&p->inputs[0], &output, &table}};
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    return job_of(p).configure(p, device, device->calibration->rows.soft_argmax_elem, configs);
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    row_job<TENSORS> job = job_of(p);
    const launch_shape shape = job.prepare(config, args);
    const auto kernel =
        with_packet_type(job.vectors, job.input.type, [](auto zero) { return &soft_argmax<decltype(zero)>; });
    return launch_kernel(kernel, shape, args, job, input_of(p, args, 1), softmax_refused_input(p));
}

} // namespace

extern "C" const kernel_def cuda_soft_argmax = {
    .name = "soft_argmax",
    .op = OP_SOFT_ARGMAX,
    .types = FLOAT_KERNEL,
    .configure = configure,
    .launch = launch,
};
