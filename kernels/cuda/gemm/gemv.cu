/* A convolution that is a product with a few rows: a classifier, or a squeeze-excite layer.
 *
 * Computes  y = act(x w + bias + residual), where x may be the mean over the input's pixels. The accumulators
 *           are fp32, or int32 for codes, which dp4a multiplies four at a time.
 * Layout    w is {K, depth}, each row padded with zeros to whole packets.
 * Tile      A team shares the depth of OUTPUTS rows of w. A thread has eight packets of w in flight, and
 *           loads the first eight before the previous kernel ends. For a small layer that is all of them.
 * Staged    An averaged or unaligned x of floats goes through shared memory. Each block would have to average
 *           all of it, so where there are clusters their blocks divide the depth, and the first adds up
 *           their accumulators.
 * Weak at   Many rows: there are no tensor cores, and every four rows read w again. */
#include "kernels/cuda/conv/common/packing.h"
#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/device/cluster.cuh"
#include "kernels/cuda/ops/team.cuh"

namespace
{

constexpr int OUTPUTS = 4, STEPS = 2, MANY_ROWS = 4;
constexpr int MAX_ROWS = 64, MAX_SLICES = MAX_CLUSTER_BLOCKS, MAX_STAGED_DEPTH = 4096;
constexpr int MIN_TEAM_BITS = 2; /* So that a block has a thread for each of its outputs. */
enum { CHOICE_TEAM_BITS, CHOICE_SLICES };

struct gemv_job {
    int rows, depth, outputs, pixels;   /* A row of x is the mean of so many pixels. */
    int packets, slices, slice_packets; /* Of the depth. */
    bool aligned, staged;
    team_layout layout, averaging;
    divisor row_groups;
    int64_t input_pitch, pixel_pitch, residual_pitch, output_pitch;
    gpu_activation act;
    source input, weights, residual;
    const float *bias;
    destination output;
    quantised_epilogue quantised;
};

/* Codes fill 16 bytes here, since they are never unpacked. */
struct code_packet {
    static constexpr int WIDTH = 16;
    uint4 bits;

    __device__ void load(source from, int64_t offset) { bits = *(const uint4 *)from.at<uint8_t>(offset); }

    __device__ void add_product(const code_packet &weights, int &sum) const
    {
        const uint32_t x[] = {bits.x, bits.y, bits.z, bits.w},
                       w[] = {weights.bits.x, weights.bits.y, weights.bits.z, weights.bits.w};
#pragma unroll
        for (int i = 0; i < 4; i++) asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x[i]), "r"(w[i]));
    }
};

/* Writes elements [begin, end) of one row of x to staged, as zeros past the depth. */
template <class T> __device__ void stage_row(const gemv_job &job, int row, int begin, int end, float *staged)
{
    constexpr int WIDTH = PACKET_WIDTH<T>;
    const team_layout &layout = job.averaging;
    const float scale = __fdividef(1, (float)job.pixels);
#pragma unroll 1
    for (int first = begin; first < end; first += layout.teams() * WIDTH) {
        const int column = first + layout.team() * WIDTH;
        const auto offset_of = [&](int pixel) {
            return row * job.input_pitch + column + pixel * job.pixel_pitch;
        };
        float acc[WIDTH] = {};
        reduce_packets<T>(job.input, layout.member(), layout.members(),
                          column < min(end, job.depth) ? job.pixels : 0, offset_of, add_floats{}, acc);
        layout.combine(acc, add_floats{});
#pragma unroll
        for (int i = 0; i < WIDTH; i++) acc[i] = column + i < job.depth ? acc[i] * scale : 0;
        if (layout.member() == 0 && column < end) store_floats(acc, staged + (column - begin));
    }
}

template <class T, int ROWS, bool STAGED>
__global__ void __launch_bounds__(BLOCK_THREADS, ROWS == 1 && !STAGED ? 4 : 2)
    gemv(const __grid_constant__ gemv_job job)
{
    using Packet = std::conditional_t<IS_CODE<T>, code_packet, packet<T>>;
    using Sum = accumulator_of<T>;
    constexpr int WIDTH = Packet::WIDTH;
    __shared__ elem_vector<float, PACKET_WIDTH<T>> staged[STAGED ? MAX_STAGED_DEPTH / WIDTH : 1];
    __shared__ Sum results[ROWS][BLOCK_THREADS];
    pdl_trigger();
    const bool clustered = STAGED && job.slices > 1; /* The blocks of a cluster differ in blockIdx.y. */

    int group = (int)blockIdx.x;
    const int first_row = job.row_groups.take(group) * ROWS, block_outputs = job.layout.teams() * OUTPUTS;
    const int team_output = job.layout.team() * OUTPUTS, members = job.layout.members();
    const int begin = (int)blockIdx.y * job.slice_packets, end = min(begin + job.slice_packets, job.packets);
    Packet weights[STEPS][OUTPUTS];
    const auto load_weights = [&](int first) {
#pragma unroll
        for (int k = 0; k < OUTPUTS; k++) {
            const int64_t row = min(group * block_outputs + team_output + k, job.outputs - 1);
#pragma unroll
            for (int step = 0; step < STEPS; step++)
                weights[step][k].load(job.weights,
                                      (row * job.packets + min(first + step * members, end - 1)) * WIDTH);
        }
    };
    int first = begin + job.layout.member();
    load_weights(first);
    const int own_output = group * block_outputs + (int)threadIdx.x;
    const bool finishes = (int)threadIdx.x < block_outputs && own_output < job.outputs && blockIdx.y == 0;
    const float bias = finishes && !IS_CODE<T> ? job.bias[own_output] : 0;
    const sum_scale scale = IS_CODE<T> ? job.quantised.of_channel(own_output) : sum_scale{};

    pdl_wait();
    if constexpr (STAGED) {
        if (job.aligned)
            stage_row<T>(job, first_row, begin * WIDTH, end * WIDTH, staged[0].at);
        else
            stage_row<scalar>(job, first_row, begin * WIDTH, end * WIDTH, staged[0].at);
        __syncthreads(); /* Every team waits for the whole slice of x. */
    }

    Sum acc[ROWS * OUTPUTS] = {};
    while (first < end) {
        Packet inputs[STEPS][ROWS] = {};
#pragma unroll
        for (int i = 0; i < (STAGED ? 0 : STEPS * ROWS); i++) {
            const int index = first + i / ROWS * members, row = min(first_row + i % ROWS, job.rows - 1);
            if (index < end)
                inputs[i / ROWS][i % ROWS].load(job.input, row * job.input_pitch + index * WIDTH);
        }
        if (!STAGED) issue_loads_now();
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            const int index = first + step * members;
            if (STAGED && index >= end) break;
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                if constexpr (IS_CODE<T>) {
#pragma unroll
                    for (int k = 0; k < OUTPUTS; k++)
                        inputs[step][row].add_product(weights[step][k], acc[row * OUTPUTS + k]);
                } else {
                    float x[WIDTH], w[WIDTH];
                    if constexpr (STAGED)
                        load_floats(staged[index - begin].at, x);
                    else
                        inputs[step][row].unpack(job.input.type, x);
#pragma unroll
                    for (int k = 0; k < OUTPUTS; k++) {
                        weights[step][k].unpack(job.weights.type, w);
#pragma unroll
                        for (int i = 0; i < WIDTH; i++)
                            acc[row * OUTPUTS + k] = fmaf(x[i], w[i], acc[row * OUTPUTS + k]);
                    }
                }
            }
        }
        first += STEPS * members;
        if (first < end) load_weights(first);
    }
    job.layout.combine(acc, [](Sum a, Sum b) { return a + b; });

#pragma unroll
    for (int i = 0; i < ROWS * OUTPUTS; i++)
        if (job.layout.member() == 0) results[i / OUTPUTS][team_output + i % OUTPUTS] = acc[i];
    /* The threads that finish outputs wait for every team of every slice. */
    if (clustered)
        share_with_cluster();
    else
        __syncthreads();
    float of_slices[MAX_SLICES] = {};
#pragma unroll
    for (int slice = 1; slice < MAX_SLICES; slice++)
        if (clustered && finishes && slice < job.slices)
            of_slices[slice] = *in_cluster_block(&results[0][threadIdx.x], slice);
#pragma unroll 1
    for (int row = first_row; finishes && row < min(first_row + ROWS, job.rows); row++) {
        const Sum sum = results[row - first_row][threadIdx.x];
        if constexpr (IS_CODE<T>) {
            job.quantised.finish_value(row, own_output, scale.of(float(scale.start + sum)));
        } else {
            float y[1] = {bias + sum};
#pragma unroll
            for (int slice = 1; slice < (STAGED ? MAX_SLICES : 0); slice++) y[0] += of_slices[slice];
            if (job.residual.base) y[0] += load_scalar(job.residual, row * job.residual_pitch + own_output);
            activate_all(job.act, y);
            store_scalar(y[0], job.output, row * job.output_pitch + own_output);
        }
    }
    if (clustered) arrive_in_cluster(), wait_for_cluster(); /* No block exits while the first reads it. */
}

int depth_of(const problem *p)
{
    const tensor *filter = &p->inputs[CONV_FILTER];
    return (int)(tensor_elems(filter) / filter->dims[0]);
}

bool is_averaged(const problem *p)
{
    return p->params.conv.fusions & FUSE_AVERAGED_INPUT;
}

int rows_in_block(const gemv_job &job)
{
    return job.staged || job.rows == 1 ? 1 : MANY_ROWS;
}

/* Lacks only the addresses. */
gemv_job job_of(const problem *p, int team_bits, int slices)
{
    const conv_sizes z = conv_sizes_of(p);
    const tensor *x = &p->inputs[CONV_INPUT];
    const elem_type type = conv_operand_type(p);
    const int width = CHUNK_BYTES / elem_bytes(type);
    gemv_job job = {z.n * z.p * z.q, depth_of(p), z.k, is_averaged(p) ? z.h * z.w : 1};
    job.packets = (int)ceil_div(job.depth, width);
    job.slice_packets = (int)ceil_div(job.packets, slices);
    job.slices = (int)ceil_div(job.packets, job.slice_packets);
    job.pixel_pitch = tensor_pixel_pitch(x);
    job.input_pitch = job.pixel_pitch * job.pixels * z.r * z.s;
    job.residual_pitch = tensor_pixel_pitch(&p->inputs[CONV_RESIDUAL]);
    job.output_pitch = tensor_pixel_pitch(&p->output);
    job.aligned = x->type == type && x->alignment_bytes >= 16 && job.input_pitch % width == 0 &&
                  (job.pixels == 1 || job.pixel_pitch % width == 0);
    /* The gap after the last channel may hold a NaN, but any code is lost in a weight of 0. */
    job.staged = job.pixels > 1 || !job.aligned || (job.depth % width && type != ELEM_Q8);
    job.layout = {team_bits, false};
    const int columns = job.slice_packets * (job.aligned ? 1 : width);
    job.averaging = {
        (int)min_i64(BLOCK_BITS - team_bits_for(columns, 1), team_bits_for(job.pixels, REDUCTION_LOADS)),
        true};
    job.row_groups = divisor(ceil_div(job.rows, rows_in_block(job)));
    job.act = gpu_activation_of(p->params.conv.activation, p->precision);
    job.weights.type = stored_type(type);
    return job;
}

launch_shape shape_of(const gemv_job &job)
{
    const int64_t groups = ceil_div(job.outputs, job.layout.teams() * OUTPUTS) * job.row_groups.value;
    return {dim3((unsigned)groups, job.slices), BLOCK_THREADS, 0, dim3(1, job.slices)};
}

kernel_cost cost_of(const problem *p, const device_desc *device, const gemv_job &job)
{
    const auto &fit = device->calibration->gemv;
    /* Four codes cost what one fp32 does. */
    const int width = packet_width(true, conv_is_quantised(p) ? ELEM_F32 : job.weights.type.type),
              rows = rows_in_block(job);
    const double steps = (double)ceil_div(job.slice_packets, job.layout.members()),
                 turns = ceil(steps / STEPS);
    const double per_step = OUTPUTS * rows * width + (OUTPUTS + rows) * (4 + (width == 8 ? width : 0));
    const double input_bytes = 16.0 * job.slice_packets * rows * job.pixels / BLOCK_THREADS;
    /* The first turn's weights arrive while the previous kernel runs, if the block can start by then. */
    const launch_shape shape = shape_of(job);
    const int64_t blocks = (int64_t)shape.grid.x * shape.grid.y;
    const double early_steps = device->has_pdl && blocks <= 2 * device->sm_count ? fmin(steps, STEPS) : 0;
    thread_work work = {rows > 1 ? 128 : 64,
                        fit.thread + (rows > 1 ? fit.many_rows_factor : 1) * steps * per_step +
                            job.layout.instructions(rows * OUTPUTS),
                        16 * OUTPUTS * (steps - early_steps) + input_bytes, turns + fit.trips};
    if (job.staged) {
        const int staged_width = job.aligned ? width : 1;
        const double passes =
            (double)ceil_div(job.slice_packets * width, job.averaging.teams() * staged_width);
        const double loads = (double)ceil_div(job.pixels, job.averaging.members());
        work.instructions +=
            passes * (fit.pass + loads * 2 * staged_width + job.averaging.instructions(staged_width));
        work.round_trips += passes * ceil(loads / REDUCTION_LOADS) - 2;
        /* Clusters that share SMs take turns. */
        if (job.slices > 1)
            work.round_trips +=
                fit.cluster_trips + fit.shared_cluster_trips * (double)((blocks - 1) / device->sm_count);
    }
    kernel_cost cost = cost_of_threads(device, problem_bytes(p), blocks * BLOCK_THREADS, work);
    /* The weights have left L2 since the last run. */
    const double weights_us =
        cost_roofline_us(device, MATH_FP32, 0, (double)row_packing.bytes(p)) / fit.streaming_share;
    cost.time_us = fmax(cost.time_us, fit.weights_us + weights_us);
    /* Blocks that start early pile up on the idle SMs, unless there are enough to fill them all. */
    if (device->has_pdl && cost.waves < 0.9) cost.time_us += fit.pile_up_share * cost.limit_us[LIMIT_MEMORY];
    return cost;
}

bool supports(const problem *p)
{
    const conv_sizes z = conv_sizes_of(p);
    if ((int64_t)z.n * z.p * z.q > MAX_ROWS) return false;
    if (!is_averaged(p)) return conv_is_product(p);
    return p->params.conv.groups == 1 && z.r == 1 && z.s == 1 && z.p == 1 && z.q == 1;
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (!supports(p)) return 0;
    int count = 0;
    const gemv_job whole = job_of(p, 0, 1);
    if (whole.staged && conv_is_quantised(p)) return 0;
    const int most_slices = whole.staged ? (int)min_i64(device->cluster_blocks, MAX_SLICES) : 1;
    for (int slices = 1; slices <= most_slices; slices *= 2) {
        gemv_job job = job_of(p, 0, slices);
        if (job.slices != slices) continue;
        if (job.staged && job.slice_packets * packet_width(true, job.weights.type) > MAX_STAGED_DEPTH)
            continue;
        const int largest = (int)max_i64(team_bits_for(job.slice_packets, 1), MIN_TEAM_BITS);
        for (int bits = (int)max_i64(largest - 2, MIN_TEAM_BITS); bits <= largest; bits++) {
            kernel_config *config = &configs[count++];
            job.layout.bits = config->choice[CHOICE_TEAM_BITS] = bits;
            config->choice[CHOICE_SLICES] = slices;
            config->cost = cost_of(p, device, job);
            snprintf(config->label, sizeof config->label, "teams of %d, split %d", 1 << bits, slices);
        }
    }
    return count;
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    gemv_job job = job_of(p, config->choice[CHOICE_TEAM_BITS], config->choice[CHOICE_SLICES]);
    job.input = input_of(p, args, CONV_INPUT);
    job.weights.base = packed_filter(p, args);
    job.residual = input_of(p, args, CONV_RESIDUAL);
    job.bias = (const float *)args->inputs[CONV_BIAS];
    job.output = output_of(p, args);
    job.quantised = quantised_epilogue(p, args);
    const auto kernel = with_real_type(job.weights.type, [&](auto zero) {
        using T = decltype(zero);
        return job.staged      ? gemv<T, 1, !IS_CODE<T>>
               : job.rows == 1 ? gemv<T, 1, false>
                               : gemv<T, MANY_ROWS, false>;
    });
    return launch_kernel(kernel, shape_of(job), args, job);
}

} // namespace

extern "C" const kernel_def cuda_gemv = {
    .name = "conv_gemv",
    .family = "gemv",
    .op = OP_CONV,
    .types = REAL_CONV_KERNEL,
    .fusions = FUSE_FP32_OUTPUT | FUSE_AVERAGED_INPUT | FUSE_REQUANTISATION,
    .packing = &row_packing,
    .configure = configure,
    .launch = launch,
};
