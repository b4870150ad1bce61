/* An inverted residual in one kernel, on mma.sync: the wide map is never stored.
 *
 * Computes  y = conv1x1(depthwise(conv1x1(x))) + residual, each with its own epilogue.
 *           The first may be missing.
 * Slab      A block takes its tile through 32 wide channels at a time. It expands the whole patch under the
 *           tile into shared memory. Each warp then filters its strips, whose accumulators become the
 *           fragments that the last product multiplies, without leaving their registers.
 * Why       The depthwise filter is a product with a diagonal matrix. That wastes seven eighths of the
 *           tensor cores, and still takes a third of the instructions of converting and multiplying.
 * Needs     Ampere or later, 16 or 8 bits, up to 25 taps, and up to 96 outputs.
 * Weak at   Small maps with many channels, where each block reads all the weights for a few pixels.
 * Rejected  A cluster that shares a tile's slabs. At batch 1 on an H100 it takes 5 to 10 us, where the three
 *           launches that it would replace take 4 to 5. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_CHAIN_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_CHAIN_CUH

#include "kernels/cuda/conv/chain/inverted/block.cuh"
#include "kernels/cuda/conv/implicit_gemm/run_epilogue.cuh"
#include "kernels/cuda/device/launch.cuh"

/* A lane's part of 16 pixels by 32 channels: 8 channels of rows lane / 4 and lane / 4 + 8. */
template <class T> struct strip {
    using Sum = accumulator_of<T>;
    using Terms = elem_vector<channel_terms<T>, 8>;
    static constexpr int WORDS = 2 * sizeof(T);
    using Words = elem_vector<uint32_t, WORDS>;
    Sum acc[4][4];

    __device__ Sum &at(int row, int channel) { return acc[channel / 2][row * 2 + channel % 2]; }

    __device__ void start_from(const Terms &terms)
    {
#pragma unroll
        for (int i = 0; i < 16; i++) {
            if constexpr (IS_CODE<T>)
                at(i / 8, i % 8) = terms.at[i % 8].start;
            else
                at(i / 8, i % 8) = terms.at[i % 8];
        }
    }

    __device__ void multiply(const uint32_t (&x)[4], const uint4 (&weights)[2])
    {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            mma_16x8<T>(acc[2 * half], x, weights[half].x, weights[half].y);
            mma_16x8<T>(acc[2 * half + 1], x, weights[half].z, weights[half].w);
        }
    }

    /* The epilogue of an inner link, as far as the words that the next one reads. */
    template <bool PLAIN> __device__ void finish(const inner_link &link, const Terms &terms, Words (&rows)[2])
    {
        float values[16];
#pragma unroll
        for (int i = 0; i < 16; i++) values[i] = float(at(i / 8, i % 8));
        if constexpr (IS_CODE<T>) {
#pragma unroll
            for (int i = 0; i < 16; i++) values[i] = terms.at[i % 8].of(values[i]);
            link.quantised.finish<true>(values, [] {});
#pragma unroll
            for (int i = 0; i < 4; i++) rows[i / 2].at[i % 2] = saturated_codes(values + 4 * i);
        } else {
            if (!PLAIN && !activation_is_clip(link.act)) activate_all<T>(link.act, values);
            const uint32_t low = pack_pair<T>(link.clip.alpha, link.clip.alpha),
                           high = pack_pair<T>(link.clip.beta, link.clip.beta);
#pragma unroll
            for (int i = 0; i < 8; i++)
                rows[i / 4].at[i % 4] =
                    clip_pair<T>(pack_pair<T>(values[2 * i], values[2 * i + 1]), low, high);
        }
    }
};

__device__ inline void load_fragment(const char *fragment, uint4 (&weights)[2])
{
    for (int half = 0; half < 2; half++)
        weights[half] = reinterpret_cast<const uint4 *>(fragment)[half * 32 + threadIdx.x % 32];
}

/* The patch times one slab of the first link's weights. */
template <bool PLAIN, class T> __device__ inline void expand_patch(const inverted_block<T> &block, int slab)
{
    using strip = ::strip<T>;
    constexpr int HELD_STEPS = 2;
    const inverted_layout &l = block.a.layout;
    const int lane = threadIdx.x % 32, own_byte = lane % 4 * int(sizeof(typename strip::Words));
    const auto terms = reinterpret_cast<const typename strip::Terms *>(block.slab_terms(slab))[lane % 4];
    uint4 held[HELD_STEPS][2];
    for (int step = 0; step < HELD_STEPS; step++)
        load_fragment(block.stage(slab) + min(step, l.expand_steps - 1) * FRAGMENT_WEIGHT_BYTES, held[step]);
    /* The rows that are stored together are cells this far apart, which puts them in different banks. */
    constexpr int APART = 2 * sizeof(T), CELL_BYTES = inverted_block<T>::WIDE_CELL_BYTES;
    const auto cell_of_row = [](int row) {
        return row / 8 * 8 + row % (8 / APART) * APART + row % 8 / (8 / APART);
    };
    const int input_cell_bytes = (l.input_pieces + 1) * PIECE_BYTES, own_cell = cell_of_row(lane / 4);
    const int first = block.warp * STRIP_PIXELS, stride = block.a.tiling.warps * STRIP_PIXELS;
    const uint32_t memory = shared_address(block.memory);
    uint32_t input = memory + l.input_offset + (first + cell_of_row(lane % 16)) * input_cell_bytes +
                     lane / 16 * PIECE_BYTES;
    uint32_t wide = memory + l.wide_offset + (first + own_cell) * CELL_BYTES + own_byte;
    uint32_t marks = memory + l.inside_offset + first + own_cell;
#pragma unroll 1
    for (int left = l.cells - first; left > 0;
         left -= stride, input += stride * input_cell_bytes, wide += stride * CELL_BYTES, marks += stride) {
        asm volatile("" : "+r"(input), "+r"(wide), "+r"(marks)); /* Or each is worked out anew. */
        const bool inside[] = {shared_at<char>(marks) != 0, shared_at<char>(marks + 8) != 0};
        strip sums;
        sums.start_from(terms);
        const auto add_step = [&](int step, const uint4(&weights)[2]) {
            uint32_t x[4];
            load_matrices(input + 2 * step * PIECE_BYTES, x);
            sums.multiply(x, weights);
        };
        add_step(0, held[0]);
        if (l.expand_steps > 1) add_step(1, held[1]);
#pragma unroll 2
        for (int step = HELD_STEPS; step < l.expand_steps; step++) {
            uint4 weights[2];
            load_fragment(block.stage(slab) + step * FRAGMENT_WEIGHT_BYTES, weights);
            add_step(step, weights);
        }
        typename strip::Words rows[2];
        sums.template finish<PLAIN>(block.a.expansion, terms, rows);
        for (int row = 0; row < 2; row++)
            if (inside[row]) shared_at<typename strip::Words>(wide + 8 * row * CELL_BYTES) = rows[row];
    }
}

/* A warp's strips of the tile's outputs. Each pixel of a strip lies below that of the strip before. */
template <class T, int STRIPS, int GROUPS, bool PLAIN> class output_strips
{
    using strip = ::strip<T>;
    using Words = typename strip::Words;
    static constexpr int PIECES = strip::WORDS, PIECE_BLOCKS = 4 / PIECES;
    const inverted_block<T> &block;
    const inverted_args &a = block.a;
    const int lane = threadIdx.x % 32, first_pixel = block.warp * STRIP_PIXELS;
    uint32_t window; /* Where the lane's row of an ldmatrix starts, for the first tap. */
    strip sums[GROUPS][STRIPS] = {};

    __device__ int strip_pixels() const { return a.tiling.tile[0] / STRIPS * a.tiling.tile[1]; }

    /* A lane has a word of the rows of one column of the diagonal matrix, so at most one weight. */
    __device__ uint32_t diagonal_mask(int block_of_piece) const
    {
        const uint32_t first = IS_CODE<T> ? 0xffu << 16 * block_of_piece : 0xffffu;
        return lane % 4 == lane / 8 ? first << lane / 4 % 2 * 8 * sizeof(T) : 0;
    }

    __device__ void diagonals_of(const Words *tap, uint32_t (&diagonals)[4]) const
    {
        const Words own = *tap;
#pragma unroll
        for (int i = 0; i < 4; i++) diagonals[i] = own.at[i / PIECE_BLOCKS] & diagonal_mask(i % PIECE_BLOCKS);
    }

    using Cells = uint32_t[PIECES / 2][4];

    __device__ static void load_cells(uint32_t first, Cells &x)
    {
#pragma unroll
        for (int i = 0; i < PIECES / 2; i++) load_matrices(first + 2 * i * PIECE_BYTES, x[i]);
    }

    __device__ static void add_tap(const Cells &x, const uint32_t (&diagonals)[4], strip &filtered)
    {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int piece = i / PIECE_BLOCKS;
            shallow_mma_16x8<T>(filtered.acc[i], x[piece / 2][piece % 2 * 2], x[piece / 2][piece % 2 * 2 + 1],
                                diagonals[i]);
        }
    }

    /* A row of cells is loaded once for all the strips that see it. */
    template <int STRIDE>
    __device__ void filter_3x3(uint32_t cells, const Words *weights, strip (&filtered)[STRIPS]) const
    {
#pragma unroll
        for (int s = 0; s < 3; s++) {
            uint32_t diagonals[3][4];
#pragma unroll
            for (int r = 0; r < 3; r++) diagonals_of(weights + 4 * (3 * r + s), diagonals[r]);
#pragma unroll
            for (int row = 0; row < (STRIPS - 1) * STRIDE + 3; row++) {
                Cells x;
                load_cells(cells + (a.tap_bytes[s] + row * a.row_bytes), x);
#pragma unroll
                for (int i = 0; i < STRIPS; i++)
                    if (const int r = row - i * STRIDE; r >= 0 && r < 3)
                        add_tap(x, diagonals[r], filtered[i]);
            }
        }
    }

    __device__ void filter(int slab, strip (&filtered)[STRIPS]) const
    {
        const inverted_layout &l = a.layout;
        const uint32_t cells =
            window + (l.expand_steps ? l.wide_offset : l.input_offset + slab * PIECES * PIECE_BYTES);
        const Words *weights = reinterpret_cast<const Words *>(block.stage(slab) + l.depthwise_at) + lane % 4;
        if (a.is_three_by_three)
            return STRIPS == 1 || a.window.stride[0] == 1 ? filter_3x3<1>(cells, weights, filtered)
                                                          : filter_3x3<2>(cells, weights, filtered);
#pragma unroll 2
        for (int tap = 0; tap < l.taps; tap++) {
            uint32_t diagonals[4];
            diagonals_of(weights + 4 * tap, diagonals);
#pragma unroll
            for (int i = 0; i < STRIPS; i++) {
                Cells x;
                load_cells(cells + (a.tap_bytes[tap] + i * a.window.stride[0] * a.row_bytes), x);
                add_tap(x, diagonals, filtered[i]);
            }
        }
    }

    /* pixels are the lane's two in the first strip, and heights how many rows lie below each, itself
     * included. */
    __device__ void write(strip &total, int group, int down, const int (&pixels)[2],
                          const int (&heights)[2]) const
    {
        const int k = group * SLAB_CHANNELS + lane % 4 * 8, skipped = down * a.output_size[1];
        if (k >= a.epilogue.channels) return;
        const run_epilogue<T> run(a, block.output_terms() + k, k, RUN_CHANNELS);
        typename run_epilogue<T>::residual_bits residuals[2] = {};
#pragma unroll
        for (int row = 0; row < 2; row++)
            if (down < heights[row] && a.epilogue.residual)
                run.template load_residual<PLAIN>(pixels[row] + skipped, residuals[row]);
#pragma unroll
        for (int row = 0; row < 2; row++) {
            elem_vector<typename strip::Sum, 8> values;
            for (int i = 0; i < 8; i++) values.at[i] = total.at(row, i);
            if (down < heights[row])
                run.template write<PLAIN>(pixels[row] + skipped, values.at, residuals[row]);
        }
    }

  public:
    __device__ explicit output_strips(const inverted_block<T> &of) : block(of)
    {
        int down = min(first_pixel + lane % 16, strip_pixels() - 1);
        const int across = a.tile_columns.take(down);
        window = shared_address(block.memory) + down * STRIPS * a.window.stride[0] * a.row_bytes +
                 across * a.wide_cell_bytes + lane / 16 * PIECE_BYTES;
    }

    __device__ void add_slab(int slab)
    {
        if (first_pixel >= strip_pixels()) return;
        const auto &terms =
            reinterpret_cast<const typename strip::Terms *>(block.slab_terms(slab) + SLAB_CHANNELS)[lane % 4];
        strip filtered[STRIPS];
#pragma unroll
        for (strip &each : filtered) each.start_from(terms);
        filter(slab, filtered);
        Words rows[STRIPS][2];
#pragma unroll
        for (int i = 0; i < STRIPS; i++) filtered[i].template finish<PLAIN>(a.depthwise, terms, rows[i]);
#pragma unroll
        for (int i = 0; i < GROUPS * PIECES / 2; i++) {
            const int group = i / (PIECES / 2), word = i % (PIECES / 2) * 2;
            if (group > 0 && group >= a.layout.groups) break;
            uint4 weights[2];
            load_fragment(block.stage(slab) + a.layout.project_at + i * FRAGMENT_WEIGHT_BYTES, weights);
#pragma unroll
            for (int j = 0; j < STRIPS; j++)
                sums[group][j].multiply({rows[j][0].at[word], rows[j][1].at[word], rows[j][0].at[word + 1],
                                         rows[j][1].at[word + 1]},
                                        weights);
        }
    }

    /* With activations, the loop is rolled so that there is one copy of them, and the strips move up to meet
     * it. */
    __device__ void write_all()
    {
        int pixels[2], heights[2];
#pragma unroll
        for (int row = 0; row < 2; row++) {
            int down = first_pixel + lane / 4 + 8 * row;
            const bool exists = down < strip_pixels();
            const int x = block.corner[1] + a.tile_columns.take(down), y = block.corner[0] + down * STRIPS;
            pixels[row] = (block.image * a.output_size[0] + y) * a.output_size[1] + x;
            heights[row] = exists && x < a.output_size[1] ? a.output_size[0] - y : 0;
        }
#pragma unroll(PLAIN ? GROUPS *STRIPS : 1)
        for (int index = 0; index < GROUPS * STRIPS; index++) {
            if (index >= a.layout.groups * STRIPS) break;
            strip total = sums[0][0];
#pragma unroll
            for (int i = 1; i < GROUPS * STRIPS; i++)
                sums[(i - 1) / STRIPS][(i - 1) % STRIPS] = sums[i / STRIPS][i % STRIPS];
            write(total, index / STRIPS, index % STRIPS, pixels, heights);
        }
    }
};

template <class T, int STRIPS, int GROUPS, bool PLAIN, int REGISTERS>
__global__ void __maxnreg__(REGISTERS) conv_inverted(const __grid_constant__ inverted_args a)
{
#if __CUDA_ARCH__ >= 800
    pdl_trigger();
    const inverted_block<T> block(a);
    block.load_weights(0);
    block.load_terms();
    output_strips<T, STRIPS, GROUPS, PLAIN> outputs(block);
    pdl_wait();
    block.load_input();
#pragma unroll 1
    for (int slab = 0; slab < a.layout.slabs; slab++) {
        commit_copies();
        wait_for_copies<0>();
        __syncthreads(); /* The slab's weights are there, and everyone has left the slab before. */
        if (slab + 1 < a.layout.slabs) block.load_weights(slab + 1);
        if (a.layout.expand_steps) {
            expand_patch<PLAIN>(block, slab);
            __syncthreads(); /* The wide map is there. */
        }
        outputs.add_slab(slab);
    }
    outputs.write_all();
#endif
}

template <class T, bool PLAIN, int INDEX = 0> inverted_kernel inverted_instance_at(int index)
{
    constexpr inverted_instance ALL[] = INVERTED_INSTANCES, OWN = ALL[INDEX];
    if constexpr (INDEX + 1 < COUNT_OF(ALL))
        if (index != INDEX) return inverted_instance_at<T, PLAIN, INDEX + 1>(index);
    return conv_inverted<T, OWN.strips, OWN.groups, PLAIN, OWN.registers[IS_CODE<T> || !PLAIN]>;
}

#endif
