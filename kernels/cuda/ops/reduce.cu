/* The mean or maximum over any axes.
 *
 * A team makes one packet of outputs: several channels, when pixels are averaged. Where there are too few
 * outputs to fill the GPU, several blocks each reduce a part into the workspace, and a second launch of the
 * same kernel reduces the parts. */
#include "kernels/cuda/ops/team.cuh"

namespace
{

enum { INPUT, OUTPUT };
enum { CHOICE_TEAM_BITS, CHOICE_PARTS };

struct reduce_job {
    loop_nest<2> kept;
    loop_nest<1> across;
    bool vectors;
    bool runs; /* Its packets lie along the reduced axis, and give one output. */
    team_layout layout;
    int packets, run_elems; /* Of the output: in all, and on level 0 before it counted packets. */
    int count, part_count;  /* Of the inputs to one output: in all, and for one blockIdx.y. */
    int64_t part_stride;
    float scale;
    source input;
    destination output;
};

template <class T, bool MAX, bool RUNS>
__global__ void __launch_bounds__(BLOCK_THREADS) reduce(const __grid_constant__ reduce_job job)
{
    constexpr int WIDTH = PACKET_WIDTH<T>;
    const auto op = [](float a, float b) { return MAX ? max_or_nan(a, b) : a + b; };
    pdl_trigger();
    const unsigned index = blockIdx.x * job.layout.teams() + job.layout.team();
    const bool has_work = index < (unsigned)job.packets;
    int64_t offsets[2] = {0, blockIdx.y * job.part_stride};
    job.kept.add_offsets((int)index, offsets);
    compute_now(offsets[INPUT]), compute_now(offsets[OUTPUT]);
    const unsigned begin = blockIdx.y * job.part_count,
                   end = min(begin + job.part_count, (unsigned)job.count);
    float values[WIDTH];
#pragma unroll
    for (float &value : values) value = MAX ? -INFINITY : 0;

    pdl_wait();
    const auto offset_of = [&](int i) {
        return offsets[INPUT] + (WIDTH > 1 ? i * job.across.strides[0][INPUT] : job.across.offset(i, INPUT));
    };
    reduce_packets<T>(job.input, begin + job.layout.member(), job.layout.members(), has_work ? end : 0,
                      offset_of, op, values);
    if constexpr (RUNS) {
#pragma unroll
        for (int i = 1; i < WIDTH; i++) values[0] = op(values[0], values[i]);
        const float total = job.layout.combined(values[0], op);
        if (has_work && job.layout.member() == 0)
            store_scalar(total * job.scale, job.output, offsets[OUTPUT]);
        return;
    }
    job.layout.combine(values, op);
    if (!has_work || job.layout.member() > 0) return;

    int outer = (int)index;
    const int room = job.run_elems - job.kept.sizes[0].take(outer) * WIDTH;
#pragma unroll
    for (float &value : values) value *= job.scale;
    if (sizeof(T) == 1 ? job.output.type != ELEM_Q8
                       : WIDTH == 8 && job.output.type == ELEM_F32) /* Its runs are whole packets. */
        mixed_packet<T>::store(values, job.output, offsets[OUTPUT]);
    else
        packet<T>::of(job.output.type, values).store(job.output, offsets[OUTPUT], room);
}

/* Lacks only the addresses. */
reduce_job job_of(const problem *p, int team_bits, int parts)
{
    const tensor *x = &p->inputs[0], *y = &p->output;
    const unsigned axes = p->params.across.axes;
    reduce_job job = {{{x, y}, ~axes}, {{x}, axes}};
    const int width = packet_width(true, x->type);
    job.run_elems = job.kept.size(0);
    const bool widens = (y->type == ELEM_F32 || x->type == ELEM_Q8) && job.run_elems % width == 0;
    job.vectors = (x->type == y->type || widens) && job.kept.has_aligned_runs(INPUT, x) &&
                  job.kept.has_aligned_runs(OUTPUT, y) && job.across.levels == 1 &&
                  job.across.strides[0][INPUT] % width == 0 &&
                  (job.run_elems % width == 0 || tensor_has_aligned_pixels(x));
    job.layout = {team_bits, suits_interleaving(job.kept, job.across)};
    if (job.vectors) job.kept.step_by(width);
    job.packets = job.kept.count();
    job.scale = p->params.across.kind == REDUCE_MEAN ? 1 / (float)job.across.count() : 1;
    job.runs = !job.vectors && job.across.has_aligned_runs(INPUT, x) && job.across.levels == 1 &&
               job.across.size(0) % width == 0;
    for (int level = 0; level < job.kept.levels; level++)
        job.runs &= job.kept.strides[level][INPUT] % width == 0;
    if (job.runs) job.across.step_by(width);
    job.count = job.across.count();
    job.part_count = (int)ceil_div(job.count, parts);
    job.input.type = stored_type(*x);
    job.output.type = stored_type(*y);
    return job;
}

/* Sends the job's results to dense fp32 parts, and returns the job that reduces those to the output. */
reduce_job split_into_parts(reduce_job &job, int parts, void *workspace)
{
    const int width = packet_width(job.vectors, job.input.type);
    reduce_job last = job;
    last.kept.sizes[0] = divisor(job.run_elems);
    last.kept.strides[0][OUTPUT] /= width;
    int64_t stride = width;
    for (int level = 0; level < job.kept.levels; level++) {
        job.kept.strides[level][OUTPUT] = stride;
        last.kept.strides[level][INPUT] = level == 0 ? 1 : stride;
        stride *= job.kept.size(level);
    }
    job.part_stride = stride;
    job.scale = 1;
    job.output = {workspace, stored_type(ELEM_F32)};

    last.across.levels = 1;
    last.across.sizes[0] = divisor(parts);
    last.across.strides[0][INPUT] = stride;
    last.vectors = last.runs = false;
    last.layout = {team_bits_for(parts, REDUCTION_LOADS), true};
    last.packets = last.kept.count();
    last.count = last.part_count = parts;
    last.input = {workspace, stored_type(ELEM_F32)};
    return last;
}

kernel_cost cost_of(const reduce_job &job, int parts, const device_desc *device)
{
    const auto &fit = device->calibration->reduce;
    const int width = packet_width(job.vectors || job.runs, job.input.type),
              bytes = width * elem_bytes(job.input.type);
    const double loads = (double)ceil_div(job.part_count, job.layout.members());
    const double batches = ceil(loads / REDUCTION_LOADS);
    const int neighbours =
        job.layout.interleaved ? (int)min_i64(job.layout.teams(), job.kept.size(0)) : job.layout.members();
    const double waste =
        job.runs ? 1 : fmax(1, 64.0 / (neighbours * bytes)); /* Memory comes in bursts of 64 bytes. */
    const thread_work work = {56,
                              fit.thread + fit.batch * batches + loads * (2 + 2 * width) +
                                  fit.combine_factor * job.layout.instructions(job.runs ? 1 : width),
                              loads * bytes * waste, batches};
    return cost_of_threads(device, (double)job.packets * job.count * bytes,
                           ceil_div(job.packets, job.layout.teams()) * parts * BLOCK_THREADS, work);
}

void offer(const problem *p, const device_desc *device, int team_bits, int parts, kernel_config *config)
{
    reduce_job job = job_of(p, team_bits, parts);
    config->choice[CHOICE_TEAM_BITS] = team_bits;
    config->choice[CHOICE_PARTS] = parts;
    config->cost = cost_of(job, parts, device);
    if (job.part_count > 2 * REDUCTION_LOADS * job.layout.members())
        cost_spread_blocks(device, &config->cost);
    if (parts > 1) {
        config->cost.time_us += cost_of(split_into_parts(job, parts, nullptr), 1, device).time_us;
        config->workspace_bytes = job.part_stride * parts * sizeof(float);
    }
    snprintf(config->label, sizeof config->label, "%s, teams of %d, %d part%s",
             job.vectors ? "vectors"
             : job.runs  ? "runs"
                         : "scalars",
             1 << team_bits, parts, parts > 1 ? "s" : "");
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    const reduce_job job = job_of(p, 0, 1);
    const int largest = team_bits_for(job.count, REDUCTION_LOADS / 2); /* More members only add shuffles. */
    int count = 0;
    for (int bits = (int)max_i64(largest - 5, 0); bits <= largest; bits++) {
        offer(p, device, bits, 1, &configs[count++]);
        const int64_t blocks = ceil_div(job.packets, BLOCK_THREADS >> bits);
        const int64_t parts = min_i64(4 * device->sm_count / blocks, job.count / (REDUCTION_LOADS << bits));
        if (parts > 2) offer(p, device, bits, (int)parts, &configs[count++]);
    }
    return count;
}

const char *launch_job(const problem *p, const reduce_job &job, int parts, int shared_bytes,
                       const launch_args *args)
{
    const auto kernel = with_real_packet_type(job.vectors || job.runs, job.input.type, [&](auto zero) {
        using T = decltype(zero);
        constexpr bool RUNS = PACKET_WIDTH < T >> 1;
        if (p->params.across.kind == REDUCE_MAX)
            return job.runs ? reduce<T, true, RUNS> : reduce<T, true, false>;
        return job.runs ? reduce<T, false, RUNS> : reduce<T, false, false>;
    });
    const dim3 grid((unsigned)ceil_div(job.packets, job.layout.teams()), parts);
    return launch_kernel(kernel, {grid, BLOCK_THREADS, shared_bytes}, args, job);
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const int parts = config->choice[CHOICE_PARTS];
    reduce_job job = job_of(p, config->choice[CHOICE_TEAM_BITS], parts);
    job.input = input_of(p, args, 0);
    job.output = output_of(p, args);
    const int shared_bytes = config->cost.grid.shared_bytes;
    if (parts == 1) return launch_job(p, job, 1, shared_bytes, args);
    const reduce_job last = split_into_parts(job, parts, args->workspace);
    const char *failure = launch_job(p, job, parts, shared_bytes, args);
    return failure ? failure : launch_job(p, last, 1, 0, args);
}

} // namespace

extern "C" const kernel_def cuda_reduce = {
    .name = "reduce",
    .op = OP_REDUCE,
    .types = REAL_KERNEL,
    .configure = configure,
    .launch = launch,
};
