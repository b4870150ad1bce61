/* Winograd's F(2, 3) along the rows of a 16-bit map, in one kernel: two thirds of the products, and no
 * workspace.
 *
 * Computes  y = pool(act(conv(x, w) + bias + residual)), with fp32 accumulators.
 * Tile      16 or 24 rows of 16 pixels of a phase, by 128 channels. Channels are the product's rows.
 * Passes    A pair's outputs are m0 + m1 + m2 and m1 - m2 + m3. A first pass over the input channels sums m1
 *           and m2, which then become their sum and difference. A second adds m0 and m3 to those. So two sets
 *           of accumulators are enough, and they never leave the tensor cores.
 * Step      A pass's two positions of 32 input channels. The filter's three rows read the same transformed
 *           pixels at an offset.
 * Budget    Two warpgroups multiply, with up to 192 sums a thread. Seven warps load and transform pixels, and
 *           one loads weights. One block an SM.
 * Weak at   Few tiles, since a sum is never split, and 64 output channels or fewer, which leave half idle. */
#include "kernels/cuda/conv/winograd/fused_output.cuh"
#include "kernels/cuda/device/ptx.cuh"

namespace
{

constexpr int TILE_CHANNELS = 2 * GROUP_ROWS, PIXEL_WARPS = 7, PIECE_BYTES = 16;

/* A stage of pixels is an operand's row for each pair of each row, and then for each row's last two pixels.
 */
constexpr int EDGES = (TALL_PATCH_ROWS + 2) * PIXEL_ROW_BYTES;
constexpr int PIXEL_STAGES = 4, PIXEL_STAGE_BYTES = EDGES + 32 * OPERAND_ROW_BYTES;
constexpr int WEIGHT_STAGES = 6, WEIGHT_STAGE_BYTES = 2 * TAP_WEIGHT_BYTES;
constexpr int WEIGHTS = PIXEL_STAGES * PIXEL_STAGE_BYTES,
              BARRIERS = WEIGHTS + WEIGHT_STAGES * WEIGHT_STAGE_BYTES;
static_assert(BARRIERS + 16 * (PIXEL_STAGES + WEIGHT_STAGES) <= FUSED_SHARED_BYTES, "the budget");

/* Weights depend on no earlier kernel, so the ring's first lap is loaded while that still runs. */
__device__ void load_weights(const fused_job &job, ring stages)
{
    const int loads = 2 * 3 * job.input_blocks;
#pragma unroll 1
    for (int index = blockIdx.x; index < job.tile_count; index += gridDim.x) {
        const char *weights =
            job.weights + int64_t(fused_tile(job, index).channel_tile) * loads * WEIGHT_STAGE_BYTES;
#pragma unroll 1
        for (int load = 0; load < loads; load++, weights += WEIGHT_STAGE_BYTES) {
            if (stages.lapped && stages.full == stages.first_barrier)
                pdl_wait_and_trigger(); /* The next wait has a limit. */
            stages.wait_until_empty();
            mbarrier_expect(stages.full, WEIGHT_STAGE_BYTES);
            tma_load_bulk(stages.buffer, weights, WEIGHT_STAGE_BYTES, stages.full);
            stages.advance();
        }
    }
}

/* (a + sign * b) / 2, which cannot overflow. */
template <class T> __device__ uint4 mean(uint4 a, int sign, uint4 b)
{
    const auto of_words = [=](uint32_t first, uint32_t second) {
        const uint32_t words[] = {first, second, pack_pair<T>(0.5f, 0.5f)};
        pair_of<T> pairs[3];
        memcpy(pairs, words, sizeof pairs);
        const pair_of<T> halved = __hmul2(pairs[1], pairs[2]);
        const pair_of<T> result = __hfma2(pairs[0], pairs[2], sign < 0 ? __hneg2(halved) : halved);
        return reinterpret_cast<const uint32_t &>(result);
    };
    return {of_words(a.x, b.x), of_words(a.y, b.y), of_words(a.z, b.z), of_words(a.w, b.w)};
}

/* A warp copies every seventh row of the patch, and transforms it in place a step later. Of a pair's inputs
 * d0 to d3, the halves of its row get d1 and d2 in the first pass, and d0 and d1 in the second. */
template <class T, int ROWS> struct patch_rows {
    static constexpr int TURNS = (ROWS + 2 + PIXEL_WARPS - 1) / PIXEL_WARPS;
    static constexpr int TURN_BYTES = PIXEL_WARPS * PIXEL_ROW_BYTES;
    const fused_job &job;
    const int warp, lane = threadIdx.x % 32;
    /* Neighbouring quads take pairs four apart, whose swizzled halves lie in different banks. */
    const int pair = lane / 4 % 2 * 4 + lane / 8;

    __device__ int row(int turn) const { return warp + PIXEL_WARPS * turn; }
    __device__ bool has_row(int turn) const
    {
        return PIXEL_WARPS * (turn + 1) <= ROWS + 2 || row(turn) < ROWS + 2;
    }
    __device__ int piece_offset(int of_pair) const
    {
        return of_pair * OPERAND_ROW_BYTES + (lane % 4 ^ of_pair) * PIECE_BYTES;
    }

    /* columns are those of the two halves and of the edge, and each lane knows the row of its number. */
    __device__ void start_copies(uint32_t stage, int pass, int block, int lanes_row,
                                 const int (&columns)[3]) const
    {
        const int channel = block * BLOCK_CHANNELS + lane % 4 * 8;
        const char *channels = job.input + channel * sizeof(T);
        const auto column = [&](int i) { return channel < job.input_channels ? columns[i] : OUTSIDE; };
        asm volatile(""
                     : "+r"(lanes_row)); /* Or every row's address is kept from block to block, and spills. */
        const uint32_t to = stage + warp * PIXEL_ROW_BYTES + piece_offset(pair);
#pragma unroll
        for (int turn = 0; turn < TURNS && has_row(turn); turn++) {
            const int start = __shfl_sync(~0u, lanes_row, row(turn));
#pragma unroll
            for (int half = 0; half < 2; half++)
                copy_piece(job, (to ^ half * HALF_ROW_BYTES) + turn * TURN_BYTES, channels,
                           start + column(half));
        }
        static_assert(TURNS <= 4, "eight lanes copy each row's edge");
        const int edge_row = row(lane / 8), edge = __shfl_sync(~0u, lanes_row, edge_row) + column(2);
        if (pass == 1 && edge_row < ROWS + 2)
            copy_piece(job, stage + EDGES + edge_row * OPERAND_ROW_BYTES + lane % 8 * PIECE_BYTES, channels,
                       edge);
        commit_copies();
    }

    __device__ static uint4 &piece(uint32_t first, int half, int offset)
    {
        return shared_at<uint4>((first ^ half * HALF_ROW_BYTES) + offset);
    }

    /* m1 = d1 + d2, and m2 = d2 - d1. */
    __device__ void transform_for_first_pass(uint32_t stage) const
    {
        const uint32_t own = stage + warp * PIXEL_ROW_BYTES + piece_offset(pair);
#pragma unroll
        for (int turn = 0; turn < TURNS && has_row(turn); turn++) {
            const uint4 d1 = piece(own, 0, turn * TURN_BYTES), d2 = piece(own, 1, turn * TURN_BYTES);
            piece(own, 0, turn * TURN_BYTES) = mean<T>(d2, 1, d1);
            piece(own, 1, turn * TURN_BYTES) = mean<T>(d2, -1, d1);
        }
    }

    /* m0 = d0 - d2, and m3 = d3 - d1. The next pair's halves are d2 and d3. */
    __device__ void transform_for_second_pass(uint32_t stage) const
    {
        const bool is_last = pair == PATCH_PAIRS - 1;
        const int next_row_bytes = is_last ? OPERAND_ROW_BYTES : PIXEL_ROW_BYTES;
        const uint32_t own = stage + warp * PIXEL_ROW_BYTES + piece_offset(pair);
        uint32_t next =
            stage + warp * next_row_bytes + (is_last ? EDGES + piece_offset(0) : piece_offset(pair + 1));
#pragma unroll
        for (int turn = 0; turn < TURNS && has_row(turn); turn++, next += PIXEL_WARPS * next_row_bytes) {
            const uint4 m0 = mean<T>(piece(own, 0, turn * TURN_BYTES), -1, piece(next, 0, 0));
            const uint4 m3 = mean<T>(piece(next, 1, 0), -1, piece(own, 1, turn * TURN_BYTES));
            __syncwarp(); /* Each lane waits for its neighbour to have read what it overwrites. */
            piece(own, 0, turn * TURN_BYTES) = m0;
            piece(own, 1, turn * TURN_BYTES) = m3;
        }
    }

    template <int LATER_COPIES> __device__ void transform(ring &stages, int pass) const
    {
        wait_for_copies<LATER_COPIES>();
        __syncwarp();
        if (pass == 0)
            transform_for_first_pass(stages.buffer);
        else
            transform_for_second_pass(stages.buffer);
        fence_for_async_readers();
        arrive_as_warp(stages.full);
        stages.advance();
    }

    __device__ void run(ring copied) const
    {
        ring transformed = copied;
        int copied_pass = -1;
#pragma unroll 1
        for (int index = blockIdx.x; index < job.tile_count; index += gridDim.x) {
            const fused_tile t(job, index);
            const int lanes_row = job.rows.input_pixel(t.row_patch, lane);
#pragma unroll 1
            for (int pass = 0; pass < 2; pass++) {
                const int columns[] = {job.columns.input_pixel(t.column_patch, 2 * pair + 1 - pass),
                                       job.columns.input_pixel(t.column_patch, 2 * pair + 2 - pass),
                                       job.columns.input_pixel(t.column_patch, PATCH_OUTPUTS + lane / 4 % 2)};
                if (copied_pass < 0) pdl_wait_and_trigger();
#pragma unroll 1
                for (int block = 0; block < job.input_blocks; block++) {
                    copied.wait_until_empty();
                    start_copies(copied.buffer, pass, block, lanes_row, columns);
                    copied.advance();
                    if (copied_pass >= 0) transform<1>(transformed, copied_pass);
                    copied_pass = pass;
                }
            }
        }
        transform<0>(transformed, 1);
    }
};

template <class T, int ROWS, bool PLAIN> struct tile_acc {
    const fused_job &job;
    const int group;
    ring pixels, weights;
    pair_outputs<T, ROWS> outputs;

    __device__ void multiply(operand rows, operand columns, bool accumulate)
    {
        wgmma_fence();
#pragma unroll
        for (int offset = 0; offset < OPERAND_ROW_BYTES; offset += SLICE_BYTES)
            wgmma_async<T, ROWS * PATCH_PAIRS>(offset < HALF_ROW_BYTES ? outputs.left : outputs.right,
                                               rows.moved(offset), columns.moved(offset),
                                               accumulate || offset % HALF_ROW_BYTES);
        wgmma_commit();
    }

    /* A stage is released one filter row later, when its products are known to be done. */
    __device__ void sum_pass(bool accumulate)
    {
        uint32_t held_weights = 0, held_pixels = 0;
        const auto release = [](uint32_t barrier) {
            if (threadIdx.x % 32 == 0 && barrier) mbarrier_arrive(barrier);
        };
#pragma unroll 1
        for (int block = 0; block < job.input_blocks; block++) {
            pixels.wait_until_full();
#pragma unroll
            for (int r = 0; r < 3; r++) {
                weights.wait_until_full();
                multiply(dense_operand(weights.buffer + group * TAP_WEIGHT_BYTES),
                         dense_operand(pixels.buffer).moved(r * PIXEL_ROW_BYTES), accumulate || block || r);
                wgmma_wait_for_all_but_last();
                release(held_weights);
                if (r == 0) release(held_pixels);
                held_weights = weights.empty();
                weights.advance();
            }
            held_pixels = pixels.empty();
            pixels.advance();
        }
        wgmma_wait(outputs.left);
        pin_accumulators(outputs.right);
        release(held_weights);
        release(held_pixels);
    }

    __device__ void run()
    {
#pragma unroll 1
        for (int index = blockIdx.x; index < job.tile_count; index += gridDim.x) {
            const fused_tile t(job, index);
            const output_place place = {job, t, 0, t.channel_tile * TILE_CHANNELS + group * GROUP_ROWS};
            sum_pass(false);
#pragma unroll
            for (int i = 0; i < 4 * ROWS; i++) {
                outputs.left[i] += outputs.right[i];
                outputs.right[i] = outputs.left[i] - 2 * outputs.right[i];
            }
            pin_accumulators(outputs.left);
            pin_accumulators(outputs.right);
            const float2 inverse = place.weight_inverses(), bias = place.bias();
            sum_pass(true);
            outputs.scale_and_add({2 * inverse.x, 2 * inverse.y}, bias);
            outputs.with_residual(place, [](float &output, float residual) { output += residual; });
            outputs.template finish<PLAIN>(place);
        }
    }
};

template <class T, int ROWS, bool PLAIN>
__global__ void __launch_bounds__(FUSED_THREADS, 1) winograd_fused16(const __grid_constant__ fused_job job)
{
    extern __shared__ __align__(1024) char shared[];
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    const uint32_t base = uint32_t(__cvta_generic_to_shared(shared));
    const ring pixels = {base, base + BARRIERS, PIXEL_STAGE_BYTES, PIXEL_STAGES};
    const ring weights = {base + WEIGHTS, pixels.end_barrier, WEIGHT_STAGE_BYTES, WEIGHT_STAGES};
    init_ring_barriers(pixels.first_barrier, PIXEL_STAGES, PIXEL_WARPS, PRODUCT_WARPS);
    init_ring_barriers(weights.first_barrier, WEIGHT_STAGES, 1, PRODUCT_WARPS);
    if (warp >= PRODUCT_WARPS) {
        give_up_registers_to<32>();
        if (warp < PRODUCT_WARPS + PIXEL_WARPS)
            patch_rows<T, ROWS>{job, warp - PRODUCT_WARPS}.run(pixels);
        else if (elected())
            load_weights(job, weights);
    } else {
        take_registers_to<224>();
        pdl_wait_and_trigger();
        tile_acc<T, ROWS, PLAIN>{job, warp / 4, pixels, weights}.run();
    }
}

template <int ROWS> auto kernel_for(const problem *p)
{
    const bool is_half = p->output.type == ELEM_F16;
    if (epilogue_is_plain(p))
        return is_half ? winograd_fused16<half, ROWS, true> : winograd_fused16<bfloat, ROWS, true>;
    return is_half ? winograd_fused16<half, ROWS, false> : winograd_fused16<bfloat, ROWS, false>;
}

} // namespace

const char *fused16_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const fused_tiling tiling = fused_tiling_of(config);
    return launch_fused(tiling.rows == TALL_PATCH_ROWS ? kernel_for<TALL_PATCH_ROWS>(p)
                                                       : kernel_for<PATCH_OUTPUTS>(p),
                        p, tiling, args);
}
