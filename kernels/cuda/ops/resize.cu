/* Linear and nearest resize.
 *
 * Coordinates need doubles, which most cards compute slowly. So a block that resizes a map makes a patch of
 * the output, and first works out one table for its rows and columns. Other resizes pay for every element. */
#include "kernels/cuda/ops/pixel_tiles.cuh"

namespace
{

enum { OUTPUT, INPUT };

/* An output is (1 - weight) x[index] + weight x[index + 1]. With weight 0 the second may not exist. */
struct sample {
    int index;
    float weight;
};

__device__ inline sample sample_at(resize_kind kind, const resize_axis &axis, int position, int size)
{
    const double exact = (position + axis.shift) * axis.numerator / axis.denominator + axis.offset;
    const double x = fmin(fmax(exact, 0.0), size - 1.0), below = floor(x), fraction = x - below;
    if (kind == RESIZE_LINEAR) return {(int)below, (float)fraction};
    const bool up = kind == RESIZE_NEAREST_HALF_DOWN ? fraction > 0.5
                    : kind == RESIZE_NEAREST_HALF_UP ? fraction >= 0.5
                                                     : kind == RESIZE_NEAREST_CEIL && fraction > 0;
    return {(int)below + up, 0};
}

/* Leaves a alone at weight 0, even if it is infinite. */
__device__ inline float blend(float a, float b, float weight)
{
    return weight == 0 ? a : fmaf(weight, b, (1 - weight) * a);
}

unsigned resized_axes(const problem *p)
{
    unsigned axes = 0;
    for (int axis = 0; axis < p->output.rank; axis++) {
        const resize_axis &a = p->params.resize.axes[axis];
        if (p->output.dims[axis] != p->inputs[0].dims[axis] || a.numerator != a.denominator ||
            a.shift + a.offset != 0)
            axes |= 1u << axis;
    }
    return axes;
}

struct resize_job {
    loop_nest<2> nest;
    int threads;
    unsigned resized;
    int input_sizes[MAX_RANK];
    resize_params params;
    source input;
    destination output;
};

__global__ void __launch_bounds__(BLOCK_THREADS) resize_any_axes(const __grid_constant__ resize_job job)
{
    __shared__ float weights[MAX_RANK][BLOCK_THREADS]; /* Each thread's own: registers cannot be indexed. */
    pdl_trigger();
    int64_t from = 0, to = 0;
    unsigned blended = 0; /* A bit for each level that has two neighbours. */
    int index = (int)thread_in_grid();
#pragma unroll 1
    for (int level = 0; level < job.nest.levels; level++) {
        const int position = job.nest.sizes[level].take(index), axis = job.nest.axes[level];
        sample s = {position, 0};
        if (axis >= 0 && job.resized >> axis & 1)
            s = sample_at(job.params.kind, job.params.axes[axis], position, job.input_sizes[axis]);
        from += s.index * job.nest.strides[level][INPUT];
        to += position * job.nest.strides[level][OUTPUT];
        weights[level][threadIdx.x] = s.weight;
        blended |= (unsigned)(s.weight != 0) << level;
    }

    pdl_wait();
    if (thread_in_grid() >= (unsigned)job.threads) return;
    float sum = 0;
    unsigned corner = 0; /* Runs through the subsets of blended. */
    do {
        int64_t offset = from;
        float share = 1;
#pragma unroll 1
        for (int level = 0; level < job.nest.levels; level++) {
            const bool second = corner >> level & 1;
            offset += second ? job.nest.strides[level][INPUT] : 0;
            share *= second ? weights[level][threadIdx.x] : 1 - weights[level][threadIdx.x];
        }
        sum = fmaf(share, load_scalar(job.input, offset), sum);
        corner = (corner - blended) & blended;
    } while (corner != 0);
    store_scalar(sum, job.output, to);
}

int configure_any_axes(const problem *p, const device_desc *device, kernel_config *config)
{
    const auto &fit = device->calibration->resize;
    const int64_t threads = tensor_elems(&p->output);
    const double bytes = problem_bytes(p);
    config->cost = cost_of_threads(device, bytes, threads,
                                   {40, fit.any_axes, bytes / (double)threads, fit.any_axes_trips});
    snprintf(config->label, sizeof config->label, "scalars");
    return 1;
}

const char *launch_any_axes(const problem *p, const kernel_config *, const launch_args *args)
{
    const unsigned resized = resized_axes(p);
    resize_job job = {{{&p->output, &p->inputs[0]}, ALL_AXES, resized},
                      (int)tensor_elems(&p->output),
                      resized,
                      {},
                      p->params.resize,
                      input_of(p, args, 0),
                      output_of(p, args)};
    for (int axis = 0; axis < p->output.rank; axis++) job.input_sizes[axis] = (int)p->inputs[0].dims[axis];
    return launch_kernel(resize_any_axes, shape_for(job.threads), args, job);
}

constexpr int MAX_PATCH_ROWS = 8, MAX_PATCH_COLUMNS = 64;

struct map_job {
    /* A patch's items are its packets, in the order of the output's memory. */
    divisor packets, patch_columns, patch_rows, patches_across, patches_down;
    bool channels_last, stores_packets, moves_bits;
    int channels, input_sizes[2], output_sizes[2];
    int64_t strides[2][4];
    resize_kind kind;
    resize_axis axes[2];
    source input;
    destination output;
};

template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS) resize_maps(const __grid_constant__ map_job job)
{
    constexpr int WIDTH = PACKET_WIDTH<T>;
    __shared__ sample samples[MAX_PATCH_ROWS + MAX_PATCH_COLUMNS];
    pdl_trigger();
    int n = (int)blockIdx.x;
    const int left = job.patches_across.take(n) * (int)job.patch_columns.value;
    const int top = job.patches_down.take(n) * (int)job.patch_rows.value, thread = (int)threadIdx.x;
    if (thread < MAX_PATCH_ROWS + (int)job.patch_columns.value) {
        const int axis = thread >= MAX_PATCH_ROWS,
                  position = axis ? left + thread - MAX_PATCH_ROWS : top + thread;
        samples[thread] = sample_at(job.kind, job.axes[axis], position, job.input_sizes[axis]);
    }
    __syncthreads(); /* Every thread waits for the table. */

    pdl_wait();
    const auto offset = [&](int i, int channel, int y, int x) {
        const int64_t *strides = job.strides[i];
        return n * strides[AXIS_N] + channel * strides[AXIS_C] + y * strides[AXIS_H] + x * strides[AXIS_W];
    };
    const unsigned items = job.packets.value * job.patch_columns.value * job.patch_rows.value;
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < items; item += BLOCK_THREADS) {
        int rest = (int)item;
        const int inner_packet = job.channels_last ? job.packets.take(rest) : 0;
        const int x = job.patch_columns.take(rest), y = job.patch_rows.take(rest);
        const int channel = (inner_packet + rest) * WIDTH;
        if (top + y >= job.output_sizes[0] || left + x >= job.output_sizes[1]) continue;

        const sample row = samples[y], column = samples[MAX_PATCH_ROWS + x];
        const int64_t from = offset(INPUT, channel, row.index, column.index),
                      to = offset(OUTPUT, channel, top + y, left + x);
        packet<T> result;
        result.load(job.input, from);
        if (job.moves_bits) {
            result.store(job.output, to, job.channels - channel);
            continue;
        }
        float values[4][WIDTH];
        if (job.kind == RESIZE_LINEAR) {
            const int64_t right = column.weight != 0 ? job.strides[INPUT][AXIS_W] : 0;
            const int64_t down = row.weight != 0 ? job.strides[INPUT][AXIS_H] : 0;
            packet<T> corners[4] = {result};
            corners[1].load(job.input, from + right);
            corners[2].load(job.input, from + down);
            corners[3].load(job.input, from + down + right);
#pragma unroll
            for (int i = 0; i < 4; i++) corners[i].unpack(job.input.type, values[i]);
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                values[0][i] = blend(blend(values[0][i], values[1][i], column.weight),
                                     blend(values[2][i], values[3][i], column.weight), row.weight);
        } else {
            result.unpack(job.input.type, values[0]);
        }
        if (job.stores_packets) {
            packet<T>::of(job.output.type, values[0]).store(job.output, to, job.channels - channel);
            continue;
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (channel + i < job.channels)
                store_scalar(values[0][i], job.output, to + i * job.strides[OUTPUT][AXIS_C]);
    }
}

bool only_moves_bits(const problem *p)
{
    return p->params.resize.kind != RESIZE_LINEAR && moves_aligned_pixels(p) &&
           tensor_same_type(&p->inputs[0], &p->output);
}

/* Codes that are only moved go as pairs, whose packets are twice as long. */
problem with_paired_codes(const problem *p)
{
    problem paired = *p;
    if (p->output.type != ELEM_Q8 || !only_moves_bits(p) || p->output.dims[AXIS_C] % 16) return paired;
    for (tensor *t : {&paired.inputs[0], &paired.output}) {
        const int64_t pitch = tensor_pixel_pitch(t) / 2;
        t->dims[AXIS_C] /= 2;
        *t = tensor_pixels(ELEM_F16, t->dims, pitch);
    }
    return paired;
}

/* Lacks only the addresses. A patch has about the given number of packets. */
map_job map_job_of(const problem *p, int items)
{
    const tensor *x = &p->inputs[0], *y = &p->output;
    const int64_t packets = ceil_div(y->dims[AXIS_C], packet_width(tensor_has_aligned_pixels(x), x->type));
    const int64_t pixels = max_i64(items / packets, 1);
    const int64_t across = ceil_div(y->dims[AXIS_W], min_i64(pixels, MAX_PATCH_COLUMNS));
    const int64_t columns = ceil_div(y->dims[AXIS_W], across);
    const int64_t rows = min_i64(min_i64(pixels / columns, MAX_PATCH_ROWS), y->dims[AXIS_H]);
    map_job job = {divisor(packets),
                   divisor(columns),
                   divisor(rows),
                   divisor(across),
                   divisor(ceil_div(y->dims[AXIS_H], rows)),
                   y->strides[AXIS_C] == 1,
                   moves_aligned_pixels(p),
                   only_moves_bits(p),
                   (int)tensor_writable_channels(y)};
    for (int axis = 0; axis < 4; axis++)
        job.strides[INPUT][axis] = x->strides[axis], job.strides[OUTPUT][axis] = y->strides[axis];
    for (int axis = 0; axis < 2; axis++) {
        job.input_sizes[axis] = (int)x->dims[AXIS_H + axis];
        job.output_sizes[axis] = (int)y->dims[AXIS_H + axis];
        job.axes[axis] = p->params.resize.axes[AXIS_H + axis];
    }
    job.kind = p->params.resize.kind;
    return job;
}

int64_t patch_count(const problem *p, const map_job &job)
{
    return p->output.dims[AXIS_N] * job.patches_down.value * job.patches_across.value;
}

int configure_maps(const problem *given, const device_desc *device, kernel_config *configs)
{
    const auto &fit = device->calibration->resize;
    if (given->output.rank != 4 || resized_axes(given) & (1 << AXIS_N | 1 << AXIS_C)) return 0;
    const problem paired = with_paired_codes(given), *p = &paired;
    const int width = packet_width(tensor_has_aligned_pixels(&p->inputs[0]), p->inputs[0].type);
    int count = 0;
    for (int items : {BLOCK_THREADS, 8 * BLOCK_THREADS}) {
        const map_job job = map_job_of(p, items);
        const int rows = (int)job.patch_rows.value, columns = (int)job.patch_columns.value;
        const int64_t threads = patch_count(p, job) * BLOCK_THREADS;
        const double turns = (double)ceil_div((int64_t)job.packets.value * rows * columns, BLOCK_THREADS);
        const double per_turn =
                         job.kind == RESIZE_LINEAR ? fit.linear + fit.linear_elem * width : fit.nearest,
                     bytes = problem_bytes(p);
        kernel_config *config = &configs[count++];
        config->choice[0] = items;
        config->cost = cost_of_threads(device, bytes, threads,
                                       {48, fit.thread + turns * per_turn, bytes / (double)threads, turns});
        snprintf(config->label, sizeof config->label, "%s, %dx%d", width > 1 ? "vectors" : "scalars", rows,
                 columns);
    }
    return count;
}

const char *launch_maps(const problem *given, const kernel_config *config, const launch_args *args)
{
    const problem paired = with_paired_codes(given), *p = &paired;
    map_job job = map_job_of(p, config->choice[0]);
    job.input = input_of(p, args, 0);
    job.output = output_of(p, args);
    const auto kernel = with_real_packet_type(tensor_has_aligned_pixels(&p->inputs[0]), p->inputs[0].type,
                                              [](auto zero) { return &resize_maps<decltype(zero)>; });
    return launch_kernel(kernel, {dim3((unsigned)patch_count(p, job)), BLOCK_THREADS}, args, job);
}

} // namespace

extern "C" const kernel_def cuda_resize = {
    .name = "resize",
    .op = OP_RESIZE,
    .types = REAL_KERNEL,
    .configure = configure_any_axes,
    .launch = launch_any_axes,
};
extern "C" const kernel_def cuda_resize_maps = {
    .name = "resize_maps",
    .op = OP_RESIZE,
    .types = REAL_KERNEL,
    .configure = configure_maps,
    .launch = launch_maps,
};
