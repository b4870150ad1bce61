/* A copy between tensors that are contiguous along different axes, such as NCHW and pixels.
 *
 * Tiles     A block reads a tile along the input's axis and writes it along the output's, through shared
 *           memory, so both sides are coalesced. The tile has a fixed area and takes its shape from the
 *           problem: 4 x 512 for a photo's three channels.
 * Packets   Where both sides are aligned floats, a thread turns a square of packets in its registers, for a
 *           fifth of the instructions. */
#include "kernels/cuda/ops/op.cuh"

namespace
{

constexpr int TILE_BITS = 11, THREAD_ELEMS = (1 << TILE_BITS) / BLOCK_THREADS;
enum { OUTPUT, INPUT };

/* Side OUTPUT of the tile runs along the output's contiguous axis, and side INPUT along the input's. */
struct transpose_job {
    loop_nest<2> tiles;
    int input_level;
    int bits[2], sizes[2]; /* Of each side: log2 of the tile's length, and the whole axis's length. */
    int cross_strides[2];  /* Each tensor's stride along the other's side. */
    int run_bits;          /* With packets: log2 of a tile's threads. */
    /* With packets, the output's side may cover a short axis within the one that cross_strides has. */
    divisor inner_size;
    int64_t inner_stride;
    gpu_activation act;
    source input;
    destination output;
};

template <class T>
__device__ void read_tile(const transpose_job &job, int64_t offset, const int (&left)[2], float *tile)
{
    const T *from = job.input.at<T>(offset);
    const int bits = job.bits[INPUT], pitch = (1 << job.bits[OUTPUT]) + 1;
    T elems[THREAD_ELEMS] = {};
#pragma unroll
    for (int i = 0; i < THREAD_ELEMS; i++) {
        const int index = i * BLOCK_THREADS + (int)threadIdx.x;
        const int along = index & ((1 << bits) - 1), across = index >> bits;
        if (along < left[INPUT] && across < left[OUTPUT])
            elems[i] = from[along + across * job.cross_strides[INPUT]];
    }
#pragma unroll
    for (int i = 0; i < THREAD_ELEMS; i++) {
        const int index = i * BLOCK_THREADS + (int)threadIdx.x;
        tile[(index & ((1 << bits) - 1)) * pitch + (index >> bits)] =
            sizeof(T) == 1 ? job.input.type.number_in(uint32_t(elems[i]), 0) : float(elems[i]);
    }
}

template <class T>
__device__ void write_tile(const transpose_job &job, const float *tile, const int (&left)[2], int64_t offset)
{
    T *to = job.output.at<T>(offset);
    const int bits = job.bits[OUTPUT];
    float values[THREAD_ELEMS];
#pragma unroll
    for (int i = 0; i < THREAD_ELEMS; i++) {
        const int index = i * BLOCK_THREADS + (int)threadIdx.x;
        values[i] = tile[index + (index >> bits)];
    }
    activate_all(job.act, values);
#pragma unroll
    for (int i = 0; i < THREAD_ELEMS; i++) {
        const int index = i * BLOCK_THREADS + (int)threadIdx.x;
        const int along = index & ((1 << bits) - 1), across = index >> bits;
        if (along < left[OUTPUT] && across < left[INPUT])
            to[along + across * job.cross_strides[OUTPUT]] =
                sizeof(T) == 1 ? T(job.output.type.code_of(values[i])) : T(values[i]);
    }
}

__global__ void __launch_bounds__(BLOCK_THREADS) transpose(const __grid_constant__ transpose_job job)
{
    /* Each row has one float of padding against bank conflicts, and the shortest row has two elements. */
    __shared__ float tile[3 << (TILE_BITS - 1)];
    pdl_trigger();
    int64_t offsets[2] = {};
    int left[2] = {}, index = (int)blockIdx.x;
#pragma unroll 1
    for (int level = 0; level < job.tiles.levels; level++) {
        const int position = job.tiles.sizes[level].take(index);
        job.tiles.add_level(level, position, offsets);
        if (level == 0) left[OUTPUT] = job.sizes[OUTPUT] - (position << job.bits[OUTPUT]);
        if (level == job.input_level) left[INPUT] = job.sizes[INPUT] - (position << job.bits[INPUT]);
    }

    compute_now(offsets[INPUT]), compute_now(offsets[OUTPUT]);

    pdl_wait();
    switch (job.input.type) {
    case ELEM_F32: read_tile<float>(job, offsets[INPUT], left, tile); break;
    case ELEM_F16: read_tile<half>(job, offsets[INPUT], left, tile); break;
    case ELEM_BF16: read_tile<bfloat>(job, offsets[INPUT], left, tile); break;
    case ELEM_Q8:
    case ELEM_U8: read_tile<uint8_t>(job, offsets[INPUT], left, tile); break;
    default: __trap();
    }
    __syncthreads(); /* Every thread waits for the whole tile. */
    if (job.output.type == ELEM_F32) write_tile<float>(job, tile, left, offsets[OUTPUT]);
    if (job.output.type == ELEM_F16) write_tile<half>(job, tile, left, offsets[OUTPUT]);
    if (job.output.type == ELEM_BF16) write_tile<bfloat>(job, tile, left, offsets[OUTPUT]);
    if (job.output.type == ELEM_Q8) write_tile<uint8_t>(job, tile, left, offsets[OUTPUT]);
}

/* A tile is a run of up to 8 squares along the output's side. Neighbouring threads take a run, and
 * then the runs along the input's side: so a warp writes lines of 128 bytes, and reads half lines. */
template <class In, class Out>
__global__ void __launch_bounds__(BLOCK_THREADS) transpose_packets(const __grid_constant__ transpose_job job)
{
    constexpr int COLUMNS = PACKET_WIDTH<In>, ROWS = PACKET_WIDTH<Out>, WORD_COLUMNS = COLUMNS / 4;
    pdl_trigger();
    int index = (int)(thread_in_grid() >> job.run_bits);
    int row = (int)(threadIdx.x & ((1 << job.run_bits) - 1)) * ROWS;
    const int column = job.tiles.sizes[job.input_level].take(index) * COLUMNS;
    row += job.tiles.sizes[0].take(index) << job.bits[OUTPUT];
    int64_t offsets[2] = {row + int64_t(column) * job.cross_strides[OUTPUT], column};
#pragma unroll 1
    for (int level = 1; level < job.tiles.levels; level++)
        if (level != job.input_level) job.tiles.add_level(level, job.tiles.sizes[level].take(index), offsets);
    compute_now(offsets[INPUT]), compute_now(offsets[OUTPUT]);

    pdl_wait();
    if (index > 0 || row >= job.sizes[OUTPUT]) return;
    packet<In> rows[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
        int outer = row + i;
        const int inner = job.inner_size.take(outer);
        rows[i].load(job.input,
                     offsets[INPUT] + inner * job.inner_stride + int64_t(outer) * job.cross_strides[INPUT]);
    }
    const int columns = min(job.sizes[INPUT] - column, COLUMNS);
#pragma unroll 1
    for (int first = 0; first < columns; first += WORD_COLUMNS) {
        float values[WORD_COLUMNS * ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            float own[COLUMNS];
            rows[i].unpack(job.input.type, own);
#pragma unroll
            for (int j = 0; j < WORD_COLUMNS; j++) values[j * ROWS + i] = own[j];
            /* The words move up in turn, so that one copy of the activation serves them all. */
            rows[i].bits = {rows[i].bits.y, rows[i].bits.z, rows[i].bits.w, 0};
        }
        activate_all(job.act, values);
#pragma unroll
        for (int j = 0; j < WORD_COLUMNS; j++)
            if (first + j < columns)
                store_floats(reinterpret_cast<const float(&)[ROWS]>(values[j * ROWS]),
                             job.output.at<Out>(offsets[OUTPUT] + (first + j) * job.cross_strides[OUTPUT]));
    }
}

/* The input's last packet may reach into its gap. Two different 16-bit types have no instance. */
bool suits_packets(const problem *p, const transpose_job &job)
{
    const loop_nest<2> &nest = job.tiles;
    const tensor *sides[] = {&p->output, &p->inputs[0]};
    for (int side = 0; side < 2; side++) {
        const tensor *t = sides[side];
        if (!(FLOAT_TYPES & TYPE_SET(t->type)) || t->alignment_bytes < 16) return false;
        for (int level = 0; level < nest.levels; level++)
            if (level != side * job.input_level && nest.strides[level][side] * elem_bytes(t->type) % 16)
                return false;
    }
    const elem_type from = sides[INPUT]->type, to = sides[OUTPUT]->type;
    return nest.size(0) % packet_width(true, to) == 0 && job.inner_stride * elem_bytes(from) % 16 == 0 &&
           (from == to || from == ELEM_F32 || to == ELEM_F32);
}

/* As in a pixel shuffle, whose output runs along a few positions of a block and then along the row. */
void join_short_axis(transpose_job &job)
{
    enum { LONG_AXIS = 32 };
    loop_nest<2> &nest = job.tiles;
    job.inner_size = divisor(1);
    if (job.input_level < 2 || nest.size(0) >= LONG_AXIS || nest.strides[1][OUTPUT] != nest.size(0)) return;
    job.inner_size = nest.sizes[0];
    job.inner_stride = nest.strides[0][INPUT];
    nest.sizes[0] = divisor((int64_t)nest.size(0) * nest.size(1));
    nest.sizes[1] = divisor(1);
    nest.strides[0][INPUT] = nest.strides[1][INPUT];
    nest.strides[1][OUTPUT] = nest.strides[1][INPUT] = 0;
}

/* input_level is 0 if the problem is no transpose, or none for packets. */
transpose_job job_of(const problem *p, bool packets)
{
    transpose_job job = {{{&p->output, &p->inputs[0]}, ALL_AXES}};
    loop_nest<2> &tiles = job.tiles;
    if (p->params.elementwise.kind != EW_COPY || problem_has(p, 1) || tiles.strides[0][OUTPUT] != 1 ||
        tiles.strides[0][INPUT] == 1)
        return job;
    for (int level = 1; level < tiles.levels; level++)
        if (tiles.strides[level][INPUT] == 1) job.input_level = level;
    if (packets) join_short_axis(job);
    if (packets && !suits_packets(p, job)) job.input_level = 0;
    if (job.input_level == 0) return job;

    const int levels[2] = {0, job.input_level};
    if (packets) {
        const int rows = packet_width(true, p->output.type);
        job.run_bits = (int)min_i64(divisor(tiles.size(0) / rows).shift, 3);
        job.bits[OUTPUT] = job.run_bits + __builtin_ctz(rows);
        job.bits[INPUT] = __builtin_ctz(packet_width(true, p->inputs[0].type));
    } else {
        const int short_side = tiles.size(0) <= tiles.size(job.input_level) ? OUTPUT : INPUT;
        job.bits[short_side] = (int)min_i64(tiles.sizes[levels[short_side]].shift, TILE_BITS / 2);
        job.bits[1 - short_side] = TILE_BITS - job.bits[short_side];
    }
    for (int side = 0; side < 2; side++) {
        const int level = levels[side], length = 1 << job.bits[side];
        job.sizes[side] = tiles.size(level);
        if (llabs(tiles.strides[level][1 - side]) >= INT32_MAX / 2 / length)
            job.input_level = 0; /* Offsets are ints. */
        job.cross_strides[1 - side] = (int)tiles.strides[level][1 - side];
        tiles.sizes[level] = divisor(ceil_div(job.sizes[side], length));
        for (int64_t &stride : tiles.strides[level]) stride *= length;
    }
    job.act = gpu_activation_of(p->params.elementwise.activation, p->precision);
    return job;
}

int64_t thread_count(const transpose_job &job, bool packets)
{
    return (int64_t)job.tiles.count() * (packets ? 1 << job.run_bits : BLOCK_THREADS);
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    const auto &fit = device->calibration->elementwise;
    int count = 0;
    for (int packets = 0; packets < 2; packets++) {
        const transpose_job job = job_of(p, packets);
        if (job.input_level == 0) break;
        const int64_t threads = thread_count(job, packets);
        const double bytes = problem_bytes(p),
                     values =
                         packets ? 1 << (job.bits[OUTPUT] + job.bits[INPUT] - job.run_bits) : THREAD_ELEMS;
        const double instructions = (packets ? fit.thread + fit.transpose_value * values : fit.transpose) +
                                    values * activation_instructions(device, job.act);
        kernel_config *config = &configs[count++];
        config->choice[0] = packets;
        config->cost = cost_of_threads(device, bytes, threads,
                                       {packets ? 64 : 32, instructions, bytes / (double)threads, 1});
        snprintf(config->label, sizeof config->label, "%dx%d%s", 1 << job.bits[OUTPUT], 1 << job.bits[INPUT],
                 packets ? " in packets" : "");
    }
    return count;
}

auto packet_kernel(elem_type from, elem_type to)
{
    return with_elem_type(from == ELEM_F32 ? to : from, [&](auto zero) {
        using T = decltype(zero);
        return from == to         ? transpose_packets<T, T>
               : from == ELEM_F32 ? transpose_packets<float, T>
                                  : transpose_packets<T, float>;
    });
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const bool packets = config->choice[0];
    transpose_job job = job_of(p, packets);
    job.input = input_of(p, args, 0);
    job.output = output_of(p, args);
    return launch_kernel(packets ? packet_kernel(job.input.type, job.output.type) : transpose,
                         shape_for(thread_count(job, packets)), args, job);
}

} // namespace

extern "C" const kernel_def cuda_transpose = {
    .name = "transpose",
    .op = OP_ELEMENTWISE,
    .types = {.data = REAL_TYPES | TYPE_SET(ELEM_U8), .outputs = REAL_TYPES},
    .configure = configure,
    .launch = launch,
};
