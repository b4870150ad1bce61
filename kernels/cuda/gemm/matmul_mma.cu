/* A batched product of two activations, such as attention's, on mma.sync.
 *
 * Needs     One type throughout. Any strides.
 * Tile      64 x 64, by 64 bytes of depth at a time, on four warps. The next step waits in registers.
 * Operands  Each is read in chunks along whichever of its axes is contiguous, and lies in shared memory with
 *           its depth contiguous, as ldmatrix wants it. B's lines are dealt out in a way that leaves
 *           each lane with 8 neighbouring columns. */
#include "kernels/cuda/conv/common/fragment.cuh"
#include "kernels/cuda/ops/op.cuh"

namespace
{

constexpr int TILE = 64, THREADS = 128, REGISTERS = 96, STEP_BYTES = 2 * FRAGMENT_BYTES,
              PITCH_BYTES = STEP_BYTES + 16;
enum { OUTPUT, A, B, TENSORS };

/* A line is a row of A, or a column of B. */
struct matrix_operand {
    const void *base;
    int lines;
    int64_t line_stride, depth_stride;
    bool along_depth, vectors;
};

struct matmul_job {
    loop_nest<TENSORS> batches;
    matrix_operand a, b;
    int depth;
    divisor row_tiles, column_tiles;
    int64_t row_stride, column_stride;
    bool stores_vectors;
    void *output;
};

/* A thread's two neighbouring chunks of a step. */
template <precision MODE> struct operand_chunks {
    using T = storage_of<MODE>;
    static constexpr int ELEMS = 16 / sizeof(T), DEPTH = STEP_BYTES / sizeof(T);
    elem_vector<T, ELEMS> chunks[2];

    __device__ static int line(const matrix_operand &m)
    {
        return m.along_depth ? threadIdx.x / 2 : threadIdx.x / DEPTH * 2 * ELEMS;
    }
    __device__ static int term(const matrix_operand &m)
    {
        return m.along_depth ? threadIdx.x % 2 * 2 * ELEMS : threadIdx.x % DEPTH;
    }

    /* corner is the offset of the step's first element, from which so many lines and terms are left. */
    __device__ void load(const matrix_operand &m, int64_t corner, int lines, int terms)
    {
        const T *from =
            static_cast<const T *>(m.base) + corner + line(m) * m.line_stride + term(m) * m.depth_stride;
        const int64_t stride = m.along_depth ? m.depth_stride : m.line_stride;
        lines -= line(m), terms -= term(m);
        const int room = lines <= 0 || terms <= 0 ? 0 : m.along_depth ? terms : lines;
#pragma unroll
        for (int i = 0; i < 2; i++, from += ELEMS * stride) {
            const int own = room - i * ELEMS;
            uint4 &bits = reinterpret_cast<uint4 &>(chunks[i]);
            if (m.vectors) { /* The last one may reach into a gap, whose terms store drops. */
                bits = own > 0 ? *reinterpret_cast<const uint4 *>(from) : uint4{};
                continue;
            }
#pragma unroll
            for (int j = 0; j < ELEMS; j++) chunks[i].at[j] = j < own ? from[j * stride] : T(0.0f);
        }
    }

    /* A warp's line 8 q + 2 j + c is column 2 q + c of its block j. */
    __device__ static constexpr int dealt(int line)
    {
        return line / 32 * 32 + line % 8 / 2 * 8 + line % 32 / 8 * 2 + line % 2;
    }

    template <bool DEALS> __device__ void store(const matrix_operand &m, int terms, char *tile) const
    {
        const auto row_bytes = [](int line) { return (DEALS ? dealt(line) : line) * PITCH_BYTES; };
        char *to = tile + row_bytes(line(m)) + term(m) * sizeof(T);
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const uint4 &bits = reinterpret_cast<const uint4 &>(chunks[i]);
            const int own = terms - term(m) - i * ELEMS;
            if (m.along_depth)
                reinterpret_cast<uint4 *>(to)[i] =
                    terms >= DEPTH ? bits : chunk_start(bits, own * int(sizeof(T)));
#pragma unroll
            for (int j = 0; j < ELEMS && !m.along_depth; j++)
                *reinterpret_cast<T *>(to + row_bytes(i * ELEMS + j)) = chunks[i].at[j];
        }
    }
};

template <precision MODE>
__global__ void __maxnreg__(REGISTERS) matmul_mma(const __grid_constant__ matmul_job job)
{
    if (!code_has_mma<storage_of<MODE>>()) return;
    using T = storage_of<MODE>;
    constexpr int DEPTH = operand_chunks<MODE>::DEPTH;
    __shared__ __align__(16) char a_tile[TILE * PITCH_BYTES], b_tile[TILE * PITCH_BYTES];
    pdl_trigger();
    int batch = (int)blockIdx.x;
    const int left = job.column_tiles.take(batch) * TILE, top = job.row_tiles.take(batch) * TILE;
    const int lane = threadIdx.x % 32, warp_row = threadIdx.x / 64 * 32,
              warp_column = threadIdx.x / 32 % 2 * 32;
    int64_t starts[TENSORS] = {0, top * job.a.line_stride, left * job.b.line_stride};
    job.batches.add_offsets(batch, starts);

    pdl_wait();
    float acc[2][4][4] = {};
#pragma unroll 1
    for (int first = 0;; first += DEPTH) {
        operand_chunks<MODE> a, b;
        if (first < job.depth) {
            a.load(job.a, starts[A] + first * job.a.depth_stride, job.a.lines - top, job.depth - first);
            b.load(job.b, starts[B] + first * job.b.depth_stride, job.b.lines - left, job.depth - first);
        }
#pragma unroll
        for (int offset = 0; offset < STEP_BYTES && first > 0; offset += FRAGMENT_BYTES) {
            const int own = lane % 16 * PITCH_BYTES + lane / 16 * 16 + offset;
            uint32_t x[4], w[4][2];
#pragma unroll
            for (int j = 0; j < 2; j++) {
                load_matrices(b_tile + (warp_column + 16 * j) * PITCH_BYTES + own, x);
#pragma unroll
                for (int v = 0; v < 4; v++)
                    w[2 * j + v % 2][v / 2] = MODE == PRECISION_TF32 ? round_to_tf32(x[v]) : x[v];
            }
#pragma unroll
            for (int i = 0; i < 2; i++) {
                load_matrices(a_tile + (warp_row + 16 * i) * PITCH_BYTES + own, x);
                multiply_fragment<MODE>(x, w, acc[i]);
            }
        }
        if (first >= job.depth) break;
        __syncthreads(); /* Writers wait for the readers of the last step. */
        a.template store<false>(job.a, job.depth - first, a_tile);
        b.template store<true>(job.b, job.depth - first, b_tile);
        __syncthreads(); /* Readers wait for the whole step. */
    }

    const int column = left + warp_column + lane % 4 * 8, room = job.b.lines - column;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int row = top + warp_row + i * 8 + lane / 4;
        if (row >= job.a.lines) break;
        float run[8];
#pragma unroll
        for (int j = 0; j < 8; j++) run[j] = acc[i / 2][j / 2][i % 2 * 2 + j % 2];
        T *to =
            static_cast<T *>(job.output) + starts[OUTPUT] + row * job.row_stride + column * job.column_stride;
        if (job.stores_vectors && room >= 8) {
            store_floats(run, to);
            continue;
        }
#pragma unroll
        for (int j = 0; j < 8 && j < room; j++) to[j * job.column_stride] = T(run[j]);
    }
}

/* Whether the tensor is contiguous along this axis, in runs that start on multiples of 16 bytes. */
bool has_aligned_runs(const tensor *t, int along)
{
    bool aligned = t->strides[along] == 1 && t->alignment_bytes >= 16;
    for (int axis = 0; axis < t->rank; axis++)
        aligned &= axis == along || t->dims[axis] == 1 || t->strides[axis] * elem_bytes(t->type) % 16 == 0;
    return aligned;
}

matrix_operand operand_of(const tensor *t, int line_axis, int depth_axis)
{
    const bool along_depth = llabs(t->strides[depth_axis]) <= llabs(t->strides[line_axis]);
    return {nullptr,
            (int)t->dims[line_axis],
            t->strides[line_axis],
            t->strides[depth_axis],
            along_depth,
            has_aligned_runs(t, along_depth ? depth_axis : line_axis)};
}

/* Lacks only the addresses. */
matmul_job job_of(const problem *p)
{
    const tensor *y = &p->output, *const tensors[TENSORS] = {y, &p->inputs[0], &p->inputs[1]};
    const int row = y->rank - 2, column = row + 1;
    return {{tensors, (1u << row) - 1},
            operand_of(tensors[A], row, column),
            operand_of(tensors[B], column, row),
            (int)tensors[A]->dims[column],
            divisor(ceil_div(y->dims[row], TILE)),
            divisor(ceil_div(y->dims[column], TILE)),
            y->strides[row],
            y->strides[column],
            has_aligned_runs(y, column)};
}

unsigned block_count(const matmul_job &job)
{
    return job.batches.count() * job.row_tiles.value * job.column_tiles.value;
}

int configure(const problem *p, const device_desc *device, kernel_config *config)
{
    const elem_type type = precision_storage(p->precision);
    if (!device_has_mma(device, type) || p->inputs[0].type != type || p->inputs[1].type != type ||
        p->output.type != type)
        return 0;
    const auto &fit = device->calibration->matmul;
    const matmul_job job = job_of(p);
    const double steps = (double)ceil_div((int64_t)job.depth * elem_bytes(type), STEP_BYTES),
                 warps = THREADS / 32;
    const warp_work work = fragments_work(2, 32, 32, p->precision, device);
    const int scalar_operands = !job.a.vectors + !job.b.vectors;
    kernel_demand demand = {block_count(job),
                            THREADS,
                            REGISTERS,
                            2 * TILE * PITCH_BYTES,
                            problem_bytes(p),
                            work.unit,
                            steps * warps * work.multiply_adds};
    demand.l2_bytes = steps * 2 * TILE * STEP_BYTES + TILE * TILE * elem_bytes(type);
    demand.warp_instructions =
        warps * (fit.warp + steps * (work.instructions + fit.step + fit.scalar_step * scalar_operands));
    demand.stall_clocks = fit.start + steps * fit.step_wait;
    demand.counts_its_ends = true;
    config->cost = cost_estimate(device, &demand);
    snprintf(config->label, sizeof config->label, "%dx%d", TILE, TILE);
    return 1;
}

const char *launch(const problem *p, const kernel_config *, const launch_args *args)
{
    static void (*const kernels[])(matmul_job) = {matmul_mma<PRECISION_FP32>, matmul_mma<PRECISION_TF32>,
                                                  matmul_mma<PRECISION_FP16>, matmul_mma<PRECISION_BF16>};
    matmul_job job = job_of(p);
    job.a.base = args->inputs[0], job.b.base = args->inputs[1];
    job.output = args->output;
    return launch_kernel(kernels[p->precision], {dim3(block_count(job)), THREADS}, args, job);
}

} // namespace

extern "C" const kernel_def cuda_matmul_mma = {
    .name = "matmul_mma",
    .op = OP_MATMUL,
    .types = FLOAT_KERNEL,
    .configure = configure,
    .launch = launch,
};
