/* The warpgroup of a fused Winograd convolution that loads, scales and transforms a map of floats.
 *
 * A piece is four channels of a pixel. A thread copies one piece of one of the first 16 columns in every
 * row, and up to three of the last two columns. It transforms one piece of one pair in every other row. */
#ifndef CNNRT_KERNELS_CUDA_HOPPER_WINOGRAD_FUSED32_INPUT_CUH
#define CNNRT_KERNELS_CUDA_HOPPER_WINOGRAD_FUSED32_INPUT_CUH

#include "kernels/cuda/conv/ptx.cuh"
#include "kernels/cuda/hopper/winograd_fused_block.cuh"

/* A ring of steps, each the transformed pixels, their inverse scales and the weights. Then two patches of
 * input as it is, the largest magnitudes of each, and the ring's barriers. */
template <int CHANNELS> struct fused_memory {
    static constexpr int GROUPS = CHANNELS / GROUP_ROWS, STAGES = GROUPS == 1 ? 3 : 2;
    static constexpr int INVERSES = PATCH_INPUTS * PIXEL_ROW_BYTES, WEIGHTS = INVERSES + 1024;
    static constexpr int STAGE_BYTES = WEIGHTS + GROUPS * STEP_WEIGHT_BYTES;
    static constexpr int PATCH_BYTES = PATCH_INPUTS * PATCH_INPUTS * BLOCK_CHANNELS * sizeof(float);
    static constexpr int PATCHES = STAGES * STAGE_BYTES, MAGNITUDES = PATCHES + 2 * PATCH_BYTES;
    static constexpr int MAGNITUDE_BYTES = 64, BARRIERS = MAGNITUDES + 2 * MAGNITUDE_BYTES;
    static_assert(BARRIERS + 16 * STAGES <= FUSED_SHARED_BYTES, "the budget");

    __device__ static ring steps(uint32_t base) { return {base, base + BARRIERS, STAGE_BYTES, STAGES}; }
};

template <int PARTS, int CHANNELS> struct fused_input {
    using memory = fused_memory<CHANNELS>;
    static constexpr int PIECE_BYTES = 4 * sizeof(float), PIXEL_BYTES = BLOCK_CHANNELS * sizeof(float);
    static constexpr int PATCH_ROW_BYTES = PATCH_INPUTS * PIXEL_BYTES, STEPS = PARTS * PAIR_POSITIONS / 2;
    const fused_job &job;
    const uint32_t base;
    const int thread = threadIdx.x % 128;

    __device__ uint32_t patch(int buffer) const
    {
        return base + memory::PATCHES + buffer * memory::PATCH_BYTES;
    }
    __device__ int edge_row(int turn) const { return thread / 16 + 8 * turn; }
    __device__ uint32_t edge_piece(int buffer, int turn) const
    {
        return patch(buffer) + edge_row(turn) * PATCH_ROW_BYTES + PATCH_OUTPUTS * PIXEL_BYTES +
               thread % 16 * PIECE_BYTES;
    }

    __device__ void start_copies(int index, int block, int buffer) const
    {
        const fused_tile t(job, index);
        const int channel = block * BLOCK_CHANNELS + thread % 8 * 4;
        const bool has_channels = channel < job.input_channels;
        const char *channels = job.input + (has_channels ? channel : 0) * sizeof(float);
        const int lanes_row = job.rows.input_pixel(t.row_patch, thread % 32);
        const int column = has_channels ? job.columns.input_pixel(t.column_patch, thread / 8) : OUTSIDE;
        const int edge =
            has_channels ? job.columns.input_pixel(t.column_patch, PATCH_OUTPUTS + thread / 8 % 2) : OUTSIDE;
#pragma unroll
        for (int row = 0; row < PATCH_INPUTS; row++)
            copy_piece(job, patch(buffer) + row * PATCH_ROW_BYTES + thread * PIECE_BYTES, channels,
                       __shfl_sync(~0u, lanes_row, row) + column);
#pragma unroll
        for (int turn = 0; turn < 3; turn++) {
            const int row = __shfl_sync(~0u, lanes_row, edge_row(turn));
            if (edge_row(turn) < PATCH_INPUTS)
                copy_piece(job, edge_piece(buffer, turn), channels, row + edge);
        }
        commit_copies();
    }

    /* A NaN does not count. */
    __device__ static float with_piece(float largest, uint32_t piece)
    {
        float x[4];
        load_floats(&shared_at<float>(piece), x);
        return fmaxf(largest, fmaxf(fmaxf(fabsf(x[0]), fabsf(x[1])), fmaxf(fabsf(x[2]), fabsf(x[3]))));
    }

    /* Waits for the patch. Each pair of columns has a scale of its own, so images never share one. */
    __device__ block_scale find_scale(int buffer, int pair) const
    {
        wait_for_copies<0>();
        float own = 0, edge = 0;
#pragma unroll
        for (int row = 0; row < PATCH_INPUTS; row++)
            own = with_piece(own, patch(buffer) + row * PATCH_ROW_BYTES + thread * PIECE_BYTES);
#pragma unroll
        for (int turn = 0; turn < 3; turn++)
            if (edge_row(turn) < PATCH_INPUTS) edge = with_piece(edge, edge_piece(buffer, turn));
        /* One for each two columns, but for the last two, one from each warp. They order as their bits do. */
        int *largest = &shared_at<int>(base + memory::MAGNITUDES + buffer * memory::MAGNITUDE_BYTES);
        const int left = __reduce_max_sync(~0u, thread % 32 < 16 ? __float_as_int(own) : 0);
        const int right = __reduce_max_sync(~0u, thread % 32 < 16 ? 0 : __float_as_int(own));
        const int last = __reduce_max_sync(~0u, __float_as_int(edge));
        if (thread % 32 == 0) {
            largest[thread / 16] = left;
            largest[thread / 16 + 1] = right;
            largest[PATCH_PAIRS + thread / 32] = last;
        }
        /* Every thread waits for the others' copies, and for them to be done with the other patch. */
        asm volatile("bar.sync 1, 128;" ::: "memory");
        int bits = max(largest[pair], largest[pair + 1]);
        for (int i = 1; i < 4 && pair == PATCH_PAIRS - 1; i++) bits = max(bits, largest[PATCH_PAIRS + i]);
        return block_scale(__int_as_float(bits));
    }

    __device__ static float transform(int position, const float (&d)[4][4], int c, float scale)
    {
        return position == 0   ? d[0][c] * scale - d[2][c] * scale
               : position == 1 ? d[1][c] * scale + d[2][c] * scale
               : position == 2 ? d[2][c] * scale - d[1][c] * scale
                               : d[3][c] * scale - d[1][c] * scale;
    }

    /* The compiler drops the columns that a step does not need. */
    __device__ void write_step(int step, int buffer, int pair, float scale, uint32_t stage) const
    {
        constexpr int BATCH = 3; /* Rows whose loads are in flight together. */
        const uint32_t from =
            patch(buffer) + thread / 64 * PATCH_ROW_BYTES + 2 * pair * PIXEL_BYTES + thread % 8 * PIECE_BYTES;
        const uint32_t to =
            stage + (thread / 64 * PATCH_PAIRS + pair) * OPERAND_ROW_BYTES + ((thread % 8 * 8) ^ (pair * 16));
#pragma unroll
        for (int first = 0; first < PATCH_INPUTS; first += 2 * BATCH) {
            float d[BATCH][4][4];
#pragma unroll
            for (int i = 0; i < 4 * BATCH; i++)
                load_floats(
                    &shared_at<float>(from + (first + i / 4 * 2) * PATCH_ROW_BYTES + i % 4 * PIXEL_BYTES),
                    d[i / 4][i % 4]);
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                part_pair halves[2];
#pragma unroll
                for (int c = 0; c < 4; c += 2) {
                    const auto at = [&](int position, int next) {
                        return transform(position, d[i], c + next, scale);
                    };
                    halves[c / 2] =
                        PARTS == 2 ? split_pair(at(step, 0), at(step, 1))
                                   : part_pair{pack_pair<half>(at(2 * step, 0), at(2 * step, 1)),
                                               pack_pair<half>(at(2 * step + 1, 0), at(2 * step + 1, 1))};
                }
                const int row_offset = (first + 2 * i) * PIXEL_ROW_BYTES;
                shared_at<uint2>(to + row_offset) = {halves[0].high, halves[1].high};
                shared_at<uint2>((to ^ HALF_ROW_BYTES) + row_offset) = {halves[0].low, halves[1].low};
            }
        }
    }

    __device__ void load_weights(int index, int block, int step, const ring &steps) const
    {
        const int first_group = fused_tile(job, index).channel_tile * memory::GROUPS;
        barrier_expect(steps.full, memory::GROUPS * STEP_WEIGHT_BYTES);
        for (int group = 0; group < memory::GROUPS; group++)
            load_bytes(steps.buffer + memory::WEIGHTS + group * STEP_WEIGHT_BYTES,
                       job.weights +
                           int64_t(((first_group + group) * job.input_blocks + block) * STEPS + step) *
                               STEP_WEIGHT_BYTES,
                       STEP_WEIGHT_BYTES, steps.full);
    }

    __device__ void run() const
    {
        /* Neighbouring threads take pairs four apart, whose swizzled halves lie in different banks. */
        const int pair = thread / 8 % 2 * 4 + thread / 16 % 4;
        ring steps = memory::steps(base);
        start_copies(blockIdx.x, 0, 0);
#pragma unroll 1
        for (int index = blockIdx.x, block = 0, buffer = 0; index < job.tile_count; buffer ^= 1) {
            const block_scale scale = find_scale(buffer, pair);
            const int next_block = block + 1 < job.input_blocks ? block + 1 : 0;
            const int next_index = next_block ? index : index + gridDim.x;
            if (next_index < job.tile_count) start_copies(next_index, next_block, buffer ^ 1);
#pragma unroll
            for (int step = 0; step < STEPS; step++) {
                steps.wait_until_empty();
                if (thread == 0) load_weights(index, block, step, steps);
                if (thread < 64 && thread % 8 == 0)
                    shared_at<float>(steps.buffer + memory::INVERSES + 4 * pair) = scale.inverse;
                write_step(step, buffer, pair, scale.factor, steps.buffer);
                fence_for_async_readers();
                arrive_as_warp(steps.full);
                steps.advance();
            }
            index = next_index;
            block = next_block;
        }
        if (thread == 0) job.later.prefetch();
    }
};

#endif
