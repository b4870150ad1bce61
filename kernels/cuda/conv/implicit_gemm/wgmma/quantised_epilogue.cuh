/* epilogue.cuh for a quantised convolution.
 *
 * The weights' rows are dealt out so that a thread's two channels are neighbours. Two codes are then one
 * element of a 16-bit matrix, which stmatrix can transpose. Codes have a panel for each warpgroup, with rows
 * of 64 bytes under the 64-byte swizzle, so that a tile may be 64 channels wide. Real numbers have the panels
 * of any other convolution. */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_QUANTISED_EPILOGUE_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_WGMMA_QUANTISED_EPILOGUE_CUH

#include "kernels/cuda/conv/implicit_gemm/wgmma/epilogue.cuh"

/* A chunk's values 0 and 2 are one pixel's, and 1 and 3 the next one's. */
template <> struct epilogue<uint8_t> {
    static constexpr int BATCH = 4; /* Chunks that one ldmatrix or stmatrix moves. */
    const epilogue_args &a;
    sum_scale scales[2];
    uint32_t buffer;
    int rows;
    uint32_t own_row, batch_bytes; /* Of codes. Lane i has row i % 8 of a batch's chunk i / 8. */
    uint32_t spare_row;            /* Stands in for the chunks that a short batch lacks. */

    /* channel is the warp's first. The loads have the main loop to arrive in. */
    __device__ void start_tile(int channel)
    {
        for (int half = 0; half < 2; half++)
            scales[half] = a.quantised.of_channel(channel + threadIdx.x % 32 / 4 * 2 + half);
    }

    template <bool POOLED> __device__ static int row_in_batch()
    {
        return threadIdx.x % 32 / 8 * 8 + row_of_column<POOLED>(threadIdx.x % 8);
    }

    template <bool POOLED> __device__ void use_buffer(uint32_t address, int buffer_rows, int warp)
    {
        const int row = row_in_batch<POOLED>();
        buffer = address, rows = buffer_rows, batch_bytes = BATCH * 8 * CODE_ROW_BYTES;
        own_row = buffer + (warp / 4 * rows + row) * CODE_ROW_BYTES + (warp % 4 ^ row % 8 / 2) * 16;
    }

    /* Instead, for one half of a panel with whole rows, as a product reads it. */
    __device__ void use_half_panel(uint32_t panel, int half)
    {
        const int row = row_in_batch<false>();
        batch_bytes = BATCH * 8 * ROW_BYTES;
        own_row = panel + row * ROW_BYTES + ((half * 4 + threadIdx.x / 32 % 4) ^ row % 8) * 16;
    }

    __device__ uint32_t batch_row(int first, int end) const
    {
        const bool exists = first + BATCH <= end || first + int(threadIdx.x % 32 / 8) < end;
        return exists ? own_row + first / BATCH * batch_bytes : spare_row;
    }

    /* The thread's two real numbers for one of its two pixels. */
    template <class T, bool POOLED> __device__ T *pair_at(int chunk, int pixel) const
    {
        const int byte = threadIdx.x / 4 * 2 * sizeof(T),
                  row = row_of_column<POOLED>(threadIdx.x % 4 * 2 + pixel);
        return &shared_at<T>(buffer + (byte / ROW_BYTES * rows + chunk * 8 + row) * ROW_BYTES +
                             (byte % ROW_BYTES ^ row * 16));
    }

    /* Calls use(T{}, chunk, pixel, first_value) for each pixel of real numbers that the thread has in a
     * batch. */
    template <class Use> __device__ void each_real_pair(int first, int end, Use use) const
    {
        const auto each = [&](auto zero) {
#pragma unroll
            for (int i = 0; i < 2 * BATCH; i++)
                if (first + i / 2 < end) use(zero, first + i / 2, i % 2, i / 2 * 4 + i % 2);
        };
        a.output_type == ELEM_F16    ? each(half{})
        : a.output_type == ELEM_BF16 ? each(bfloat{})
                                     : each(float{});
    }

    __device__ void add_codes(uint32_t row, float (&values)[4 * BATCH]) const
    {
        uint32_t codes[BATCH];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(codes[0]), "=r"(codes[1]), "=r"(codes[2]), "=r"(codes[3])
                     : "r"(row)
                     : "memory");
#pragma unroll
        for (int i = 0; i < 4 * BATCH; i++)
            values[i] = a.quantised.plus_code(values[i], codes[i / 4], i % 2 * 2 + i % 4 / 2);
    }

    /* pack makes a word of four values, in the order of their bytes. */
    template <class Pack>
    __device__ static void store_codes(uint32_t row, const float (&values)[4 * BATCH], Pack pack)
    {
        const auto word = [&](int i) { return pack(values[i], values[i + 2], values[i + 1], values[i + 3]); };
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
                     "r"(word(0)), "r"(word(4)), "r"(word(8)), "r"(word(12))
                     : "memory");
    }

    /* Finishes and stores a batch of chunks from first on, as far as end. A pool has no residual. */
    template <bool PLAIN, bool POOLED>
    __device__ void write_batch(float (&values)[4 * BATCH], int first, int end) const
    {
        const bool has_codes = PLAIN || a.output_type == ELEM_Q8;
        const uint32_t row = batch_row(first, end);
        a.quantised.finish<PLAIN>(values, [&] {
            if (POOLED) return;
            if (has_codes) return add_codes(row, values);
            each_real_pair(first, end, [&](auto zero, int chunk, int pixel, int at) {
                float pair[2];
                load_floats(pair_at<decltype(zero), false>(chunk, pixel), pair);
                values[at] += pair[0], values[at + 2] += pair[1];
            });
        });
        if (has_codes) return store_codes(row, values, [](auto... four) { return saturated_codes(four...); });
        each_real_pair(first, end, [&](auto zero, int chunk, int pixel, int at) {
            store_floats({values[at], values[at + 2]}, pair_at<decltype(zero), POOLED>(chunk, pixel));
        });
    }

    __device__ float scaled(const int *acc, int i) const
    {
        return scales[i % 4 / 2].of(float(acc[i]));
    }

    /* Calls write(values, first) for each batch of the first chunks. */
    template <int N, class Write>
    __device__ void each_batch(const int (&acc)[N / 2], int chunks, Write write) const
    {
#pragma unroll
        for (int first = 0; first < N / 8; first += BATCH) {
            if (first >= chunks) break;
            float values[4 * BATCH];
#pragma unroll
            for (int i = 0; i < 4 * BATCH; i++) values[i] = scaled(acc, 4 * first + i);
            write(values, first);
        }
    }

    template <int N, bool PLAIN> __device__ void write_tile(const int (&acc)[N / 2], int chunks = N / 8) const
    {
        each_batch<N>(acc, chunks,
                      [&](auto &values, int first) { write_batch<PLAIN, false>(values, first, chunks); });
    }

    /* A batch's loads all come before its stores, which they could not pass. */
    __device__ void write_halves_from_table(float (&values)[4 * BATCH], int first, int end,
                                            uint32_t table) const
    {
        half *const pairs[] = {pair_at<half, false>(0, 0), pair_at<half, false>(0, 1)};
        const auto each_pair = [&](auto use) {
#pragma unroll
            for (int i = 0; i < 2 * BATCH; i++)
                if (first + i / 2 < end)
                    use(pairs[i % 2] + (first + i / 2) * 8 * ROW_BYTES / sizeof(half),
                        values + i / 2 * 4 + i % 2);
        };
#pragma unroll
        for (float &value : values) value = a.quantised.look_up<float>(table, value);
        if (a.quantised.has_residual)
            each_pair([](const half *at, float *own) {
                float pair[2];
                load_floats(at, pair);
                own[0] += pair[0], own[2] += pair[1];
            });
        each_pair([](half *at, const float *own) { store_floats({own[0], own[2]}, at); });
    }

    template <int N>
    __device__ void write_from_table(const int (&acc)[N / 2], int chunks, uint32_t table) const
    {
        if (a.output_type != ELEM_Q8)
            return each_batch<N>(acc, chunks, [&](auto &values, int first) {
                write_halves_from_table(values, first, chunks, table);
            });
        const requantisation &q = a.quantised;
        if (q.table_holds_codes)
            return each_batch<N>(acc, chunks, [&](const auto &values, int first) {
                store_codes(batch_row(first, chunks), values,
                            [&](auto... four) { return pack_codes(q.look_up<uint8_t>(table, four)...); });
            });
        each_batch<N>(acc, chunks, [&](auto &values, int first) {
            const uint32_t row = batch_row(first, chunks);
            q.finish_from_table(table, values, [&] { add_codes(row, values); });
            store_codes(row, values, [](auto... four) { return saturated_codes(four...); });
        });
    }

    template <int N, bool PLAIN> __device__ void write_pooled_tile(const int (&acc)[N / 2]) const
    {
#pragma unroll
        for (int first = 0; first < N / 32; first += BATCH) {
            float largest[4 * BATCH] = {};
#pragma unroll
            for (int i = 0; i < 4 * BATCH && first + i / 4 < N / 32; i++) {
                const int corner = pooled_corner(first + i / 4, i % 4);
                largest[i] = fmaxf(fmaxf(scaled(acc, corner), scaled(acc, corner + 1)),
                                   fmaxf(scaled(acc, corner + 4), scaled(acc, corner + 5)));
            }
            write_batch<PLAIN, true>(largest, first, N / 32);
        }
    }
};

#endif
