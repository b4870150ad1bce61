/* A warp that loads the input two chunks ahead of those that filter, and projects one chunk behind them. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_PROJECT_WARP_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_PROJECT_WARP_CUH

#include "kernels/cuda/conv/chain/inverted/block.cuh"
#include "kernels/cuda/conv/implicit_gemm/run_epilogue.cuh"
#include "kernels/cuda/device/launch.cuh"

template <class T, int STRIDE, bool PLAIN> class project_warp
{
    using Block = inverted_block<STRIDE>;
    using Sum = accumulator_of<T>;
    static constexpr int COPY_COLUMNS = 32 * PIECE_BYTES / STEP_BYTES,
                         COPIES = STRIP_COLUMNS * STRIDE / COPY_COLUMNS;
    static constexpr int WARP_BYTES = WARP_CHANNELS * sizeof(T);

    const Block &block;
    const inverted_args &a = block.a;
    const int warp, lane = threadIdx.x % 32;
    int first_pixels[RUN_COLUMNS]; /* Of the lane's run of outputs. */
    int input_pixels[COPIES];      /* Each two lanes copy a step of one pixel. */

    __device__ channel_terms<T> *terms() const { return &shared_at<channel_terms<T>>(block.memory); }

    /* Padding columns and the end of the last piece become zeros. Padding rows are left alone. */
    __device__ void load_chunk(int chunk) const
    {
        const inverted_layout &l = a.layout;
        constexpr int RUN = RUN_COLUMNS * STRIDE;
        const int top = block.top + chunk * a.tiling.chunk_rows * STRIDE;
        const int first = max(top, 0), end = min(top + a.tiling.chunk_rows * STRIDE, block.bottom);
        const char *first_row = a.input + int64_t(first) * a.input_row_bytes;
        const uint32_t stage = block.input_stage(chunk) + (first - top) * l.row_bytes +
                               lane / 2 * l.pixel_bytes + lane / 2 / RUN * PIECE_BYTES;
#pragma unroll 1
        for (int i = warp; i < (end - first) * int(a.pixel_steps.value); i += a.tiling.projecting_warps) {
            int row = i;
            const int byte = a.pixel_steps.take(row) * STEP_BYTES + lane % 2 * PIECE_BYTES;
            const int bytes = max(min(a.input_bytes - byte, PIECE_BYTES), 0);
            const char *from =
                first_row + uint64_t(unsigned(row)) * a.input_row_bytes + unsigned(bytes ? byte : 0);
#pragma unroll
            for (int copy = 0; copy < COPIES; copy++) {
                const int pixel = input_pixels[copy];
                copy_chunk_start_async(stage + row * l.row_bytes + byte +
                                           copy * COPY_COLUMNS / RUN * l.run_bytes,
                                       from + uint64_t(unsigned(max(pixel, 0))) * a.input_pitch_bytes,
                                       pixel == Block::NO_PIXEL ? 0 : bytes);
            }
        }
        commit_copies();
    }

    /* For the channels of one filtering warp, and some blocks of 8 outputs. */
    template <int BLOCKS> struct operands {
        uint32_t w[BLOCKS * sizeof(T) / 4][4];
        uint4 x[sizeof(T)];
    };

    template <int BLOCKS>
    __device__ static void add_step(const operands<BLOCKS> &of, Sum (&acc)[2][BLOCKS][4])
    {
        const auto &[w, x] = of;
#pragma unroll
        for (int j = 0; j < BLOCKS; j++) {
            if constexpr (IS_CODE<T>) {
                shallow_mma_16x8<T>(acc[0][j], x[0].x, x[0].y, w[0][j]);
                shallow_mma_16x8<T>(acc[1][j], x[0].z, x[0].w, w[0][j]);
            } else {
#pragma unroll
                for (int pair = 0; pair < 2; pair++)
                    mma_16x8<T>(acc[pair][j], {x[pair].x, x[pair].y, x[pair].z, x[pair].w},
                                w[j / 2][j % 2 * 2], w[j / 2][j % 2 * 2 + 1]);
            }
        }
    }

    /* acc is {pairs of columns, blocks of outputs}. Those are dealt out so that a lane has a run of them. */
    template <int BLOCKS> __device__ void multiply(uint32_t wide, int group, Sum (&acc)[2][BLOCKS][4]) const
    {
        const weight_row own;
        const int k = group * GROUP_CHANNELS + own.column / 2 * 2 * BLOCKS + own.column % 2,
                  pitch = a.layout.wide_pixel_bytes + PIECE_BYTES;
        const uint32_t weights = block.memory + a.layout.projection_offset +
                                 FILTER_ROW_AT(k, a.layout.wide_pixel_bytes) +
                                 (IS_CODE<T> ? lane / 8 * 2 * pitch : own.block * 2 * pitch + own.byte);
        const auto load = [&](int step) {
            operands<BLOCKS> of;
#pragma unroll
            for (int half = 0; half < sizeof(T); half++) {
                if (half < COUNT_OF(of.w))
                    load_matrices(weights + step * WARP_BYTES + 4 * half * pitch, of.w[half]);
                of.x[half] =
                    shared_at<uint4>(wide + step * STRIP_COLUMNS * WARP_BYTES + half * 32 * sizeof(uint4));
            }
            return of;
        };
        /* A step ahead, since no other warp does this work while one waits. */
        const int last = a.layout.filtering_warps - 1;
        operands<BLOCKS> even = load(0), odd = load(min(1, last));
        add_step(even, acc);
#pragma unroll 1
        for (int step = 2; step <= last; step += 2) {
            even = load(step);
            add_step(odd, acc);
            odd = load(min(step + 1, last));
            add_step(even, acc);
        }
        if (last % 2) add_step(odd, acc);
    }

    template <int BLOCKS> __device__ static Sum &sum_of(Sum (&acc)[2][BLOCKS][4], int column, int channel)
    {
        return acc[column / 2][channel / 2][column % 2 * 2 + channel % 2];
    }

    __device__ bool has_run(int k, int column) const
    {
        return k < a.epilogue.channels && first_pixels[column] != Block::NO_PIXEL;
    }

    __device__ void project_row(uint32_t wide, int y, int group) const
    {
        const int k = group * GROUP_CHANNELS + lane % 4 * RUN_CHANNELS, skipped = y * a.output_size[1];
        const run_epilogue<T> run(a, terms() + k, k, RUN_CHANNELS);
        typename run_epilogue<T>::residual_bits residuals[RUN_COLUMNS] = {};
#pragma unroll
        for (int column = 0; column < RUN_COLUMNS; column++)
            if (a.epilogue.residual && has_run(k, column))
                run.template load_residual<PLAIN>(first_pixels[column] + skipped, residuals[column]);
        Sum acc[2][4][4] = {};
        multiply(wide, group, acc);
#pragma unroll
        for (int column = 0; column < RUN_COLUMNS; column++) {
            elem_vector<Sum, RUN_CHANNELS> sums;
#pragma unroll
            for (int i = 0; i < RUN_CHANNELS; i++) sums.at[i] = sum_of(acc, column, i);
            if (has_run(k, column))
                run.template write<PLAIN>(first_pixels[column] + skipped, sums.at, residuals[column]);
        }
    }

    /* With 16 bits, and at most a residual and a clip. The filtering warps wait for this, and a lone warp
     * takes some five clocks for each instruction, so it has few of them and no branch for each column. */
    template <int BLOCKS> __device__ void project_plain_row(uint32_t wide, int y, int group) const
    {
        constexpr int RUN = 2 * BLOCKS;
        using Words = elem_vector<uint32_t, BLOCKS>;
        const conv_epilogue &e = a.epilogue;
        const int k = group * GROUP_CHANNELS + lane % 4 * RUN;
        const auto each_column = [&](auto *map, unsigned pitch_bytes, auto use) {
            const uint64_t first = reinterpret_cast<uint64_t>(map) + unsigned(k * sizeof(T));
#pragma unroll
            for (int column = 0; column < RUN_COLUMNS; column++) {
                const unsigned pixel = y * a.output_size[1] + first_pixels[column];
                /* Half a run is written whenever its whole run would be. */
                use(column, has_run(k & -RUN_CHANNELS, column),
                    reinterpret_cast<Words *>(first + uint64_t(pixel) * pitch_bytes));
            }
        };
        Words runs[RUN_COLUMNS];
        if (e.residual)
            each_column(e.residual, a.residual_pitch_bytes, [&](int column, bool exists, const Words *at) {
                runs[column] = load_words_if(exists, at);
            });
        float acc[2][BLOCKS][4], biases[RUN];
        load_floats(terms() + k, biases);
#pragma unroll
        for (int i = 0; i < RUN_COLUMNS * RUN; i++) sum_of(acc, i / RUN, i % RUN) = biases[i % RUN];
        multiply(wide, group, acc);
        const auto each_pair = [&](auto use) {
#pragma unroll
            for (int i = 0; i < RUN_COLUMNS * BLOCKS; i++)
                use(runs[i / BLOCKS].at[i % BLOCKS], &sum_of(acc, i / BLOCKS, i % BLOCKS * 2));
        };
        if (e.residual)
            each_pair([](const uint32_t &word, float *sums) {
                float residual[2];
                load_floats(reinterpret_cast<const T *>(&word), residual);
                sums[0] += residual[0], sums[1] += residual[1];
            });
        each_pair([](uint32_t &word, const float *sums) { word = pack_pair<T>(sums[0], sums[1]); });
        if (e.act.kind == ACT_CLIP) {
            const uint32_t low = pack_pair<T>(e.act.alpha, e.act.alpha),
                           high = pack_pair<T>(e.act.beta, e.act.beta);
            each_pair([&](uint32_t &word, const float *) { word = clip_pair<T>(word, low, high); });
        }
        each_column(e.output, a.output_pitch_bytes,
                    [&](int column, bool exists, Words *at) { store_words_if(exists, at, runs[column]); });
    }

    __device__ void project_any_row(uint32_t wide, int y, int group) const
    {
        if constexpr (!IS_CODE<T>) {
            const bool is_half = a.epilogue.channels - group * GROUP_CHANNELS <= GROUP_CHANNELS / 2;
            if (PLAIN && is_half) return project_plain_row<2>(wide, y, group);
            if (PLAIN || a.epilogue.is_plain) return project_plain_row<4>(wide, y, group);
        }
        project_row(wide, y, group);
    }

    __device__ void project_chunk(int chunk) const
    {
        const int first = chunk * a.tiling.chunk_rows, skipped = max(Block::LAG - first, 0);
        const int end = min(a.tiling.chunk_rows, block.turns - first) * a.layout.groups;
#pragma unroll 1
        for (int i = skipped * a.layout.groups + warp; i < end; i += a.tiling.projecting_warps) {
            int row = i;
            const int group = a.groups.take(row);
            project_any_row(block.wide_stage(chunk) + row * a.layout.wide_row_bytes,
                            block.first_row + first + row - Block::LAG, group);
        }
    }

  public:
    __device__ project_warp(const Block &of, int rank) : block(of), warp(rank)
    {
#pragma unroll
        for (int column = 0; column < RUN_COLUMNS; column++)
            first_pixels[column] = block.output_pixel(lane / 4 * RUN_COLUMNS + column);
#pragma unroll
        for (int copy = 0; copy < COPIES; copy++)
            input_pixels[copy] = block.input_pixel(copy * COPY_COLUMNS + lane / 2);
#pragma unroll 1
        for (int k = warp * 32 + lane; k < a.layout.groups * GROUP_CHANNELS;
             k += a.tiling.projecting_warps * 32) {
            if constexpr (IS_CODE<T>)
                terms()[k] = a.quantised.of_channel(k);
            else if (k < a.epilogue.channels) /* The first loads need not wait for the bias. */
                copy_float_async(terms() + k, a.epilogue.bias + k);
            else
                terms()[k] = 0;
        }
    }

    __device__ void run() const
    {
        constexpr int AHEAD = INPUT_STAGES - 1;
        pdl_wait();
#pragma unroll 1
        for (int chunk = -AHEAD;; chunk++) {
            load_chunk(chunk + AHEAD);
            if (chunk > 0) project_chunk(chunk - 1);
            if (chunk == block.chunks) return;
            if (chunk == -1) continue;
            /* The first chunk comes sooner alone, as all blocks ask for theirs at once. */
            chunk < 0 ? wait_for_copies<0>() : wait_for_copies<AHEAD - 1>();
            block.sync(); /* The next chunk is there, and this one is filtered. */
        }
    }
};

#endif
