/* A warp that takes 16 channels of the wide map down its band: it expands each row, and filters it in
 * registers.
 *
 * The lanes with the same lane / 4 have a run of neighbouring columns, and each of those has 4 of the
 * channels. A word holds two columns of one channel. With 8 bits it holds their distances from the zero point
 * in fp16, where these, their products and the fp32 sums of those are all exact. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_FILTER_WARP_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_INVERTED_FILTER_WARP_CUH

#include "kernels/cuda/conv/chain/inverted/block.cuh"

template <class T, int STRIDE, activation_kind ACT> class filter_warp
{
    using Block = inverted_block<STRIDE>;
    using Real = std::conditional_t<IS_CODE<T>, half, T>;
    using Weight = std::conditional_t<IS_CODE<T>, int8_t, T>;
    static constexpr int CHANNELS = 4, WORDS = RUN_COLUMNS * STRIDE / 2, WINDOW_WORDS = STRIDE + 1;
    using Row = uint32_t[CHANNELS][WORDS + 1]; /* With the first word of the next run. */
    using Sums = float[CHANNELS][RUN_COLUMNS];
    static constexpr int ANY_STEPS = 0;

    const Block &block;
    const inverted_args &a = block.a;
    const int warp, lane = threadIdx.x % 32;
    uint32_t first_step[4]; /* Of the expansion's weights. The others stay in shared memory. */
    uint32_t bands[FILTER_SIDE][CHANNELS][WINDOW_WORDS];
    uint32_t inside[WORDS]; /* Masks of the columns that are no padding. */
    channel_terms<T> expanding[CHANNELS], filtering[CHANNELS];
    /* Accumulators start from shared memory: one load does for four moves, and for all products that share
     * it. */
    const uint32_t starts =
        block.memory + a.layout.starts_offset + warp * STARTS_BYTES + lane % 4 * sizeof(uint4);
    Sums open[Block::LAG] = {}; /* The rows of outputs that still lack a row of the filter. */

    /* Dealt out so that a lane's channels are its own words of the projection's operand. */
    __device__ int channel_of(int quarter, int i) const
    {
        constexpr int WORD_CHANNELS = 4 / sizeof(T);
        return warp * WARP_CHANNELS + (i / WORD_CHANNELS * 4 + quarter) * WORD_CHANNELS + i % WORD_CHANNELS;
    }

    /* SiLU starts by halving its input, which is done to the link's weights and bias instead. Only a weight
     * that becomes subnormal is rounded by that. */
    __device__ static float scale_of(const inner_link &link)
    {
        return ACT == ACT_SILU && link.act.kind == ACT_SILU ? 0.5f : 1;
    }

    __device__ static uint32_t scaled(uint32_t weights, float scale)
    {
        return ACT == ACT_SILU ? multiply_words<Real>(weights, pack_pair<Real>(scale, scale)) : weights;
    }

    __device__ channel_terms<T> terms_of(const inner_link &link, int k) const
    {
        if constexpr (IS_CODE<T>)
            return link.weights ? link.quantised.of_channel(k)
                                : sum_scale{-a.depthwise.quantised.input_zero, 1, 0};
        else
            return link.weights && k < a.wide_channels ? scale_of(link) * link.bias[k] : 0;
    }

    /* The right operand takes a window of one channel to two outputs, for each lane % 4. So column n belongs
     * to quarter n / 2, and holds a row of the filter, STRIDE places lower if n is odd. */
    __device__ void make_bands(int i)
    {
        const auto *row = reinterpret_cast<const uint4 *>(a.depthwise.weights +
                                                          FILTER_ROW_AT(channel_of(lane % 4, i), STEP_BYTES));
        const bool is_own = lane / 8 == lane % 4, is_odd = lane / 4 % 2;
        uint4 pieces[sizeof(T)] = {};
#pragma unroll
        for (int piece = 0; piece < sizeof(T); piece++)
            if (is_own) pieces[piece] = row[piece];
        const auto *taps = reinterpret_cast<const Weight *>(pieces);
#pragma unroll
        for (int r = 0; r < FILTER_SIDE; r++) {
            const auto tap = [&](int s) -> uint32_t {
                if (s < 0 || s >= FILTER_SIDE) return 0;
                const Real value = taps[r * FILTER_SIDE + s];
                return reinterpret_cast<const uint16_t &>(value);
            };
            const auto pair = [&](int s) { return tap(s) | tap(s + 1) << 16; };
#pragma unroll
            for (int j = 0; j < WINDOW_WORDS; j++) {
                const uint32_t even = pair(2 * j), odd = pair(2 * j - STRIDE);
                bands[r][i][j] = scaled(is_odd ? odd : even, scale_of(a.depthwise));
            }
        }
    }

    __device__ uint32_t expansion_row() const
    {
        const weight_row own;
        const int k = channel_of(own.column / 2, 2 * own.block + own.column % 2);
        return block.memory + a.layout.expansion_offset + FILTER_ROW_AT(k, a.layout.pixel_bytes) + own.byte;
    }

    __device__ static void load_step(uint32_t weight_steps, int step, uint32_t (&weights)[4])
    {
        load_matrices(weight_steps + step * STEP_BYTES, weights);
#pragma unroll
        for (uint32_t &word : weights) word = scaled(word, 0.5f);
    }

    /* Of the step of the input that a warp starts with: with no expansion, that of its own channels. */
    __device__ int first_byte() const
    {
        return a.expansion.weights ? 0 : warp * WARP_CHANNELS * int(sizeof(T)) / STEP_BYTES * STEP_BYTES;
    }

    __device__ void make_identity()
    {
        const uint32_t one = IS_CODE<T> ? 1 : pack_pair<Real>(1, 0);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int k = channel_of(lane / 8, i / 2 * 2 + lane / 4 % 2);
            const unsigned byte = k * sizeof(T) - (first_byte() + i % 2 * PIECE_BYTES + lane % 4 * 4);
            first_step[i] = byte < 4 ? one << 8 * byte : 0;
        }
    }

    /* The expansion's two come first, and then one for each channel's filter. */
    template <class Sum> __device__ elem_vector<Sum, 4> &start(int product) const
    {
        return shared_at<elem_vector<Sum, 4>>(starts + product * 4 * sizeof(uint4));
    }

    __device__ void write_starts() const
    {
#pragma unroll
        for (int i = 0; i < CHANNELS; i++) {
            auto &sums = start<accumulator_of<T>>(i / 2).at;
            if constexpr (IS_CODE<T>) {
                sums[i % 2] = sums[i % 2 + 2] = expanding[i].start;
            } else {
                sums[i % 2] = sums[i % 2 + 2] = expanding[i];
                start<float>(2 + i) = {filtering[i], filtering[i], filtering[i], filtering[i]};
            }
        }
    }

    /* Activates the values, and packs each two. A word's mask zeroes its padding. */
    template <bool EXPANDS, class Mask>
    __device__ static void finish(const inner_link &link, float (&values)[16], Mask mask,
                                  uint32_t (&words)[8])
    {
        const auto each = [&](auto word) {
#pragma unroll
            for (int i = 0; i < 8; i++) words[i] = word(values[2 * i], values[2 * i + 1], mask(i));
        };
        gpu_activation act = link.act;
        if (ACT != ANY_ACTIVATION) act.kind = ACT;
        if (ACT != ACT_CLIP && ((EXPANDS && ACT != ANY_ACTIVATION) || !activation_is_clip(link.act))) {
            if (ACT != ACT_SILU) activate_all<T>(act, values);
            each([](float x, float y, uint32_t kept) {
                if (ACT == ACT_SILU) x = silu_of_half(x), y = silu_of_half(y);
                return pack_pair<Real>(x, y) & kept;
            });
        } else if (link.low == 0) {
            each([&](float x, float y, uint32_t kept) {
                return min_pair<Real>(pack_rectified_pair<Real>(x, y), link.high & kept);
            });
        } else {
            each([&](float x, float y, uint32_t kept) {
                return clip_pair<Real>(pack_pair<Real>(x, y), link.low & kept, link.high & kept);
            });
        }
    }

    /* Each word is a product whose rows lane / 4 and lane / 4 + 8 are its two columns. */
    template <int STEPS>
    __device__ void multiply_row(uint32_t pixels, uint32_t weight_steps,
                                 accumulator_of<T> (&acc)[WORDS][2][4]) const
    {
        const int pixel_bytes = STEPS == ANY_STEPS ? a.layout.pixel_bytes : STEPS * STEP_BYTES;
        const elem_vector<accumulator_of<T>, 4> first[] = {start<accumulator_of<T>>(0),
                                                           start<accumulator_of<T>>(1)};
#pragma unroll
        for (int i = 0; i < WORDS * 8; i++) acc[i / 8][i / 4 % 2][i % 4] = first[i / 4 % 2].at[i % 4];
        const auto add_step = [&](int word, int step, const uint32_t(&weights)[4]) {
            uint32_t operand[4];
            load_matrices(pixels + 2 * word * pixel_bytes + step * STEP_BYTES, operand);
            mma_16x8<T>(acc[word][0], operand, weights[0], weights[1]);
            mma_16x8<T>(acc[word][1], operand, weights[2], weights[3]);
        };
        uint32_t later[STEPS + 1][4];
#pragma unroll
        for (int step = 1; step < STEPS; step++) load_step(weight_steps, step, later[step]);
            /* A word at a time, so that the first is activated while the last is multiplied. */
#pragma unroll
        for (int word = 0; word < WORDS; word++) {
            add_step(word, 0, first_step);
#pragma unroll
            for (int step = 1; step < STEPS; step++) add_step(word, step, later[step]);
        }
#pragma unroll 1
        for (int step = 1; STEPS == ANY_STEPS && step < a.expand_steps; step++) {
            load_step(weight_steps, step, later[0]);
#pragma unroll
            for (int word = 0; word < WORDS; word++) add_step(word, step, later[0]);
        }
    }

    template <int STEPS>
    __device__ void expand_row(uint32_t pixels, uint32_t weight_steps, uint32_t row_mask, Row &x) const
    {
        accumulator_of<T> acc[WORDS][2][4];
        multiply_row<STEPS>(pixels, weight_steps, acc);
#pragma unroll
        for (int word = 0; word < WORDS; word += 2) {
            float values[16]; /* {words, channels, columns} */
#pragma unroll
            for (int i = 0; i < 16; i++) {
                const int channel = i / 2 % CHANNELS;
                values[i] = float(acc[word + i / 8][channel / 2][i % 2 * 2 + channel % 2]);
                if constexpr (IS_CODE<T>) values[i] = expanding[channel].of(values[i]);
            }
            if constexpr (IS_CODE<T>) {
                a.expansion.quantised.template finish<true>(values, [] {});
#pragma unroll
                for (float &value : values) value = nearest_integer(value);
            }
            uint32_t words[8];
            finish<true>(
                a.expansion, values, [&](int i) { return inside[word + i / CHANNELS] & row_mask; }, words);
#pragma unroll
            for (int i = 0; i < 8; i++) x[i % CHANNELS][word + i / CHANNELS] = words[i];
        }
#pragma unroll
        for (int i = 0; i < CHANNELS; i++) x[i][WORDS] = __shfl_down_sync(~0u, x[i][0], 4);
    }

    /* The product's upper rows make a run's first two outputs, and its lower rows the other two. */
    __device__ void add_row(const Row &x, int r, Sums &sums) const
    {
#pragma unroll
        for (int i = 0; i < CHANNELS; i++) {
            mma_16x8<Real>(sums[i], {x[i][0], x[i][STRIDE], x[i][1], x[i][STRIDE + 1]}, bands[r][i][0],
                           bands[r][i][1]);
            if constexpr (STRIDE == 2) shallow_mma_16x8<Real>(sums[i], x[i][2], x[i][4], bands[r][i][2]);
        }
    }

    __device__ void store_row(const Sums &sums, uint32_t to) const
    {
        float values[RUN_COLUMNS * CHANNELS];
#pragma unroll
        for (int i = 0; i < RUN_COLUMNS * CHANNELS; i++) {
            values[i] = sums[i % CHANNELS][i / CHANNELS];
            if constexpr (IS_CODE<T>) values[i] = filtering[i % CHANNELS].of(values[i]);
        }
        if constexpr (IS_CODE<T>) {
            a.depthwise.quantised.template finish<true>(values, [] {});
            shared_at<uint4>(to) = {saturated_codes(values), saturated_codes(values + 4),
                                    saturated_codes(values + 8), saturated_codes(values + 12)};
        } else {
            uint32_t w[8];
            finish<false>(
                a.depthwise, values, [](int) { return ~0u; }, w);
            shared_at<uint4>(to) = {w[0], w[2], w[1], w[3]};
            shared_at<uint4>(to + 32 * sizeof(uint4)) = {w[4], w[6], w[5], w[7]};
        }
    }

    /* This row of input is the last of one row of outputs, and the first of another. */
    __device__ void close_row(const Row &x, bool is_output, uint32_t to)
    {
        Sums whole;
        const auto each = [](auto use) {
#pragma unroll
            for (int i = 0; i < CHANNELS * RUN_COLUMNS; i++) use(i / RUN_COLUMNS, i % RUN_COLUMNS);
        };
        each([&](int i, int j) { whole[i][j] = open[0][i][j]; });
        add_row(x, 2, whole);
        if constexpr (STRIDE == 1) {
            each([&](int i, int j) { open[0][i][j] = open[1][i][j]; });
            add_row(x, 1, open[0]);
        }
#pragma unroll
        for (int i = 0; i < CHANNELS; i++) {
            const elem_vector<float, 4> first = IS_CODE<T> ? elem_vector<float, 4>{} : start<float>(2 + i);
#pragma unroll
            for (int j = 0; j < RUN_COLUMNS; j++) open[Block::LAG - 1][i][j] = first.at[j];
        }
        add_row(x, 0, open[Block::LAG - 1]);
        if (is_output) store_row(whole, to);
    }

    template <int STEPS> __device__ void walk_band(int own_pixel, uint32_t weight_steps)
    {
        const inverted_layout &l = a.layout;
#pragma unroll 1
        for (int chunk = 0, y = block.top, left = block.turns; left > 0;
             chunk++, left -= a.tiling.chunk_rows) {
            uint32_t pixels = block.input_stage(chunk) + own_pixel,
                     to = block.wide_stage(chunk) + warp * WARP_CHANNELS * STRIP_COLUMNS * sizeof(T);
#pragma unroll 1
            for (int turn = min(left, a.tiling.chunk_rows); turn > 0; turn--, to += l.wide_row_bytes) {
#pragma unroll(ACT == ANY_ACTIVATION ? 1 : STRIDE)
                for (int phase = 0; phase < STRIDE; phase++, y++, pixels += l.row_bytes) {
                    Row x;
                    /* With no branch between them, the filter's products overlap a long activation. Its mask
                     * then clears whatever a row of padding was expanded from. */
                    if (ACT != ACT_CLIP && ACT != ANY_ACTIVATION && phase == 0)
                        expand_row<STEPS>(pixels, weight_steps, block.has_input_row(y) ? ~0u : 0, x);
                    else if (block.has_input_row(y))
                        expand_row<STEPS>(pixels, weight_steps, ~0u, x);
                    else
                        memset(x, 0, sizeof x);
                    if (phase == 0)
                        close_row(x, y >= block.top + FILTER_SIDE - 1, to);
                    else
                        add_row(x, 1, open[0]);
                }
            }
            block.sync(); /* This chunk is filtered, the one before is projected, and the next is there. */
        }
    }

  public:
    __device__ filter_warp(const Block &of, int rank) : block(of), warp(rank)
    {
#pragma unroll
        for (int i = 0; i < CHANNELS; i++) {
            expanding[i] = terms_of(a.expansion, channel_of(lane % 4, i));
            filtering[i] = terms_of(a.depthwise, channel_of(lane % 4, i));
            make_bands(i);
        }
        if (lane < 4) write_starts();
#pragma unroll
        for (int j = 0; j < WORDS; j++) {
            const auto mask = [&](int column) {
                return block.input_pixel(2 * (lane / 4 * WORDS + j) + column) == Block::NO_PIXEL ? 0
                                                                                                 : 0xffffu;
            };
            inside[j] = mask(0) | mask(1) << 16;
        }
    }

    __device__ void run()
    {
        const inverted_layout &l = a.layout;
        const uint32_t weight_steps = expansion_row();
        const int own_pixel =
            lane % 8 * l.run_bytes + lane / 8 % 2 * l.pixel_bytes + lane / 16 * PIECE_BYTES + first_byte();
        wait_for_copies<0>();
        block.sync(); /* The weights and the first chunk are there. */
        if (a.expansion.weights)
            load_step(weight_steps, 0, first_step);
        else
            make_identity();
        /* The usual few steps are written out, where a turn is short. */
        switch (a.expansion.weights && ACT != ANY_ACTIVATION && !IS_CODE<T> ? a.expand_steps : ANY_STEPS) {
        case 1: return walk_band<1>(own_pixel, weight_steps);
        case 2: return walk_band<2>(own_pixel, weight_steps);
        case 3: return walk_band<3>(own_pixel, weight_steps);
        default: return walk_band<ANY_STEPS>(own_pixel, weight_steps);
        }
    }
};

#endif
