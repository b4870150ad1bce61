/* The weight-stationary convolution's arguments, and the way from a lane's accumulators to memory. */
#ifndef CNNRT_KERNELS_CUDA_CONV_STATIONARY_OUTPUTS_CUH
#define CNNRT_KERNELS_CUDA_CONV_STATIONARY_OUTPUTS_CUH

#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/conv/stationary/layout.h"
#include "kernels/cuda/device/tma.cuh"

/* Index 0 is rows, and 1 is columns. */
struct stationary_args {
    stationary_tiling tiling;
    stationary_layout layout;
    conv_epilogue epilogue;
    divisor slices, tiles[2];
    int stride[2], pad[2];
    int eight_step[2]; /* From each 8 pixels of a tile to the next. */
    int eight_bytes;   /* The same, in a panel. */
    int packed_channels;
    int64_t image_stride, output_strides[2];
    bool backwards;
    const char *weights;
    /* For codes. */
    requantisation quantised;
    bool has_table, writes_codes;
    uint32_t padding; /* Four codes, if the padding needs any but TMA's zeros. */
    int input_size[2];
    divisor patch_columns;        /* Of both parities. */
    uint16_t offsets[MOST_STEPS]; /* Of each step's first pixel in a patch, in units of 16 bytes. */
};

/* Its first output pixel. */
__device__ inline map_point tile_at(const stationary_args &a, int index)
{
    if (a.backwards) index = a.layout.tile_count - 1 - index;
    const int column = a.tiles[1].take(index) * a.layout.tile[1],
              row = a.tiles[0].take(index) * a.layout.tile[0];
    return {0, column, row, index};
}

/* A lane has two pixels of a tile, and a run of channels in each bundle. */
template <class T, int N> struct lane_outputs {
    using Sum = accumulator_of<T>;
    static constexpr int BUNDLES = (N + BUNDLE_CHANNELS - 1) / BUNDLE_CHANNELS, WORD_ELEMS = 4 / sizeof(T);
    const stationary_args &a;
    int first_channel;
    bool inside[2];
    int64_t pixels[2]; /* Their offsets in the output. */
    uint32_t residuals[2][N / 4 / WORD_ELEMS] = {};

    /* Calls visit(run, first, offset) for each bundle: the run's length as a type, the first of the lane's
     * channels that are in it, and where it starts in the slice. */
    template <int BUNDLE = 0, class Visit> __device__ static void for_each_run(Visit visit)
    {
        constexpr int START = BUNDLE * BUNDLE_CHANNELS, RUN = N - START < BUNDLE_CHANNELS ? 4 : 8;
        visit(std::integral_constant<int, RUN>(), START / 4, START + int(threadIdx.x % 4) * RUN);
        if constexpr (BUNDLE + 1 < BUNDLES) for_each_run<BUNDLE + 1>(visit);
    }

    /* Of the lane's channel number c, in its first or its second pixel. */
    __device__ static constexpr int accumulator(int pixel, int c) { return c / 2 * 4 + pixel * 2 + c % 2; }

    /* What the block keeps of each channel in shared memory: what its accumulators start from, and for codes
     * then the factors and the offsets of their sum_scales. */
    __device__ static void write_terms(const stationary_args &a, int first_channel, char *shared)
    {
        Sum *starts = reinterpret_cast<Sum *>(shared + a.layout.terms_offset) + threadIdx.x;
        const int k = min(first_channel + int(threadIdx.x), a.epilogue.channels - 1);
        if constexpr (IS_CODE<T>) {
            if (a.has_table)
                a.quantised.fill_table(shared_address(shared) + a.layout.table_offset, blockDim.x);
            if (threadIdx.x >= N) return;
            const sum_scale own = a.quantised.of_channel(k);
            starts[0] = own.start;
            starts[N] = __float_as_int(own.factor), starts[2 * N] = __float_as_int(own.offset);
        } else {
            if (threadIdx.x < N) starts[0] = a.epilogue.bias[k];
        }
    }

    template <class Term, int RUN>
    __device__ elem_vector<Term, RUN> terms(const char *shared, int first) const
    {
        return *reinterpret_cast<const elem_vector<Term, RUN> *>(shared + a.layout.terms_offset + 4 * first);
    }

    /* The residual is on its way while the warpgroup multiplies. */
    __device__ lane_outputs(const stationary_args &a, int index, int first_channel)
        : a(a), first_channel(first_channel)
    {
        const conv_epilogue &e = a.epilogue;
        const map_point tile = tile_at(a, index);
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const int eight = threadIdx.x / 32 % 4 * 2 + i, y = tile.row + eight * a.eight_step[0],
                      x = tile.column + eight * a.eight_step[1] + threadIdx.x % 32 / 4;
            inside[i] = (y < a.layout.grid[0]) & (x < a.layout.grid[1]);
            pixels[i] = tile.image * a.image_stride + y * a.output_strides[0] + x * a.output_strides[1];
            if (!e.residual || !inside[i]) continue;
            const T *from =
                residual_at<T>(e, (tile.image * a.layout.grid[0] + y) * a.layout.grid[1] + x, first_channel);
            for_each_run([&](auto run, int first, int offset) {
                constexpr int WORDS = decltype(run)::value / WORD_ELEMS;
                if (first_channel + offset >= e.channels) return;
                const auto loaded = *reinterpret_cast<const elem_vector<uint32_t, WORDS> *>(from + offset);
#pragma unroll
                for (int j = 0; j < WORDS; j++) residuals[i][first / WORD_ELEMS + j] = loaded.at[j];
            });
        }
    }

    __device__ void start(const char *shared, Sum (&acc)[N / 2]) const
    {
        for_each_run([&](auto run, int first, int offset) {
            constexpr int RUN = decltype(run)::value;
            const auto starts = terms<Sum, RUN>(shared, offset);
#pragma unroll
            for (int i = 0; i < 2 * RUN; i++) acc[accumulator(i / RUN, first + i % RUN)] = starts.at[i % RUN];
        });
    }

    template <int RUN> __device__ void add_residual(int first, float (&values)[2 * RUN]) const
    {
#pragma unroll
        for (int i = 0; i < 2 * RUN; i++) {
            const uint32_t word = residuals[i / RUN][(first + i % RUN) / WORD_ELEMS];
            if constexpr (IS_CODE<T>)
                values[i] = a.quantised.plus_code(values[i], word, i % 4);
            else
                values[i] += i % 2 ? unpack_pair<T>(word).y : unpack_pair<T>(word).x;
        }
    }

    template <class Output, int RUN> __device__ void store_real(int k, const float (&values)[2 * RUN]) const
    {
#pragma unroll
        for (int i = 0; i < 2; i++)
            if (inside[i])
                store_run<RUN>(values + i * RUN, a.epilogue.writable_channels - k,
                               static_cast<Output *>(a.epilogue.output) + pixels[i] + k);
    }

    /* pack makes a word of four values. */
    template <int RUN, class Pack>
    __device__ void store_codes(int k, const float (&values)[2 * RUN], Pack pack) const
    {
        elem_vector<uint32_t, RUN / 4> runs[2];
#pragma unroll
        for (int i = 0; i < 2 * RUN; i += 4)
            runs[i / RUN].at[i % RUN / 4] = pack(values[i], values[i + 1], values[i + 2], values[i + 3]);
#pragma unroll
        for (int i = 0; i < 2; i++) {
            uint8_t *to = static_cast<uint8_t *>(a.epilogue.output) + pixels[i] + k;
            const int room = inside[i] ? a.epilogue.writable_channels - k : 0;
            if (room >= RUN) *reinterpret_cast<elem_vector<uint32_t, RUN / 4> *>(to) = runs[i];
#pragma unroll 1
            for (int j = 0; room < RUN && j < room; j++)
                to[j] = uint8_t(__byte_perm(runs[i].at[0], runs[i].at[RUN / 4 - 1], j));
        }
    }

    template <int RUN>
    __device__ void requantise(const char *shared, int first, int offset, float (&values)[2 * RUN]) const
    {
        const requantisation &q = a.quantised;
        const uint32_t table = shared_address(shared) + a.layout.table_offset;
        const int k = first_channel + offset;
        const auto factors = terms<float, RUN>(shared, N + offset),
                   offsets = terms<float, RUN>(shared, 2 * N + offset);
#pragma unroll
        for (int i = 0; i < 2 * RUN; i++)
            values[i] = fmaf(values[i], factors.at[i % RUN], offsets.at[i % RUN]);
        if (q.table_holds_codes)
            return store_codes<RUN>(
                k, values, [&](auto... four) { return pack_codes(q.look_up<uint8_t>(table, four)...); });
        const auto add = [&] { add_residual<RUN>(first, values); };
        a.has_table ? q.finish_from_table(table, values, add) : q.finish<false>(values, add);
        if (a.writes_codes)
            store_codes<RUN>(k, values, [](auto... four) { return saturated_codes(four...); });
        else
            store_real<half, RUN>(k, values);
    }

    __device__ void write(const char *shared, const Sum (&acc)[N / 2]) const
    {
        for_each_run([&](auto run, int first, int offset) {
            constexpr int RUN = decltype(run)::value;
            float values[2 * RUN];
#pragma unroll
            for (int i = 0; i < 2 * RUN; i++) values[i] = float(acc[accumulator(i / RUN, first + i % RUN)]);
            if constexpr (IS_CODE<T>) {
                requantise<RUN>(shared, first, offset, values);
            } else {
                finish_runs<T, RUN>(a.epilogue, first_channel + offset, values,
                                    [&] { add_residual<RUN>(first, values); });
                store_real<T, RUN>(first_channel + offset, values);
            }
        });
    }
};

#endif
