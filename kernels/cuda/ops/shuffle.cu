/* A channel shuffle. A thread keeps one packet's sources, and gathers it for a few pixels, from L1. */
#include "kernels/cuda/ops/op.cuh"

namespace
{

constexpr int PIXELS = 2;

struct shuffle_job {
    divisor packets;
    int pixels, channels, writable_channels, first_channels;
    int64_t pitches[2], output_pitch;
    bool vectors;
    const void *inputs[2];
    const int32_t *indices;
    void *output;
};

/* Bits is an unsigned integer of the element's size. */
template <class Bits>
__global__ void __launch_bounds__(BLOCK_THREADS) shuffle(const __grid_constant__ shuffle_job job)
{
    constexpr int WIDTH = PACKET_WIDTH<Bits>;
    pdl_trigger();
    int group = (int)thread_in_grid();
    const int k = job.packets.take(group) * WIDTH, room = job.writable_channels - k;
    const int64_t pixel = (int64_t)group * PIXELS;
    const Bits *from[WIDTH];
    int pitches[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        const int index = job.indices[min(k + i, job.channels - 1)];
        const bool second = index >= job.first_channels;
        pitches[i] = (int)(second ? job.pitches[1] : job.pitches[0]);
        from[i] = static_cast<const Bits *>(second ? job.inputs[1] : job.inputs[0]) + pixel * pitches[i] +
                  index - second * job.first_channels;
    }

    pdl_wait();
    elem_vector<Bits, WIDTH> packets[PIXELS];
#pragma unroll
    for (int i = 0; i < PIXELS * WIDTH; i++)
        if (pixel + i / WIDTH < job.pixels)
            packets[i / WIDTH].at[i % WIDTH] = from[i % WIDTH][i / WIDTH * pitches[i % WIDTH]];
#pragma unroll
    for (int row = 0; row < PIXELS && pixel + row < job.pixels; row++) {
        Bits *to = static_cast<Bits *>(job.output) + (pixel + row) * job.output_pitch + k;
        if (job.vectors && room >= WIDTH) {
            *reinterpret_cast<elem_vector<Bits, WIDTH> *>(to) = packets[row];
            continue;
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (i < room) to[i] = packets[row].at[i];
    }
}

int64_t packets_of(const problem *p)
{
    return ceil_div(p->output.dims[AXIS_C], packet_width(true, p->output.type));
}

int64_t pixels_of(const problem *p)
{
    return tensor_elems(&p->output) / p->output.dims[AXIS_C];
}

int64_t threads_of(const problem *p)
{
    return ceil_div(pixels_of(p), PIXELS) * packets_of(p);
}

int configure(const problem *p, const device_desc *device, kernel_config *config)
{
    const auto &fit = device->calibration->shuffle;
    const int64_t threads = threads_of(p);
    const double bytes = problem_bytes(p), elems = PIXELS * packet_width(true, p->output.type);
    config->cost = cost_of_threads(device, bytes, threads,
                                   {44, fit.thread + fit.elem * elems, bytes / (double)threads, fit.trips});
    snprintf(config->label, sizeof config->label,
             tensor_has_aligned_pixels(&p->output) ? "vectors" : "scalars");
    return 1;
}

const char *launch(const problem *p, const kernel_config *, const launch_args *args)
{
    const tensor *first = &p->inputs[SHUFFLE_FIRST], *y = &p->output;
    const shuffle_job job = {divisor(packets_of(p)),
                             (int)pixels_of(p),
                             (int)y->dims[AXIS_C],
                             (int)tensor_writable_channels(y),
                             (int)first->dims[AXIS_C],
                             {tensor_pixel_pitch(first), tensor_pixel_pitch(&p->inputs[SHUFFLE_SECOND])},
                             tensor_pixel_pitch(y),
                             tensor_has_aligned_pixels(y),
                             {args->inputs[SHUFFLE_FIRST], args->inputs[SHUFFLE_SECOND]},
                             static_cast<const int32_t *>(args->inputs[SHUFFLE_INDICES]),
                             args->output};
    return launch_kernel(elem_bytes(y->type) == 2 ? shuffle<uint16_t> : shuffle<uint32_t>,
                         shape_for(threads_of(p)), args, job);
}

} // namespace

extern "C" const kernel_def cuda_shuffle = {
    .name = "shuffle",
    .op = OP_SHUFFLE,
    .types = {FLOAT_TYPES, TYPE_SET(ELEM_I32), FLOAT_TYPES},
    .configure = configure,
    .launch = launch,
};
