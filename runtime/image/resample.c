#include "runtime/image/resample.h"

#include <string.h>

static inline uint8_t byte_from_sum(int32_t sum)
{
    const int32_t whole = sum >> WEIGHT_BITS;
    return (uint8_t)(whole < 0 ? 0 : whole > UINT8_MAX ? UINT8_MAX : whole);
}

static void across(const axis_taps *taps, const uint8_t *row, size_t pixel_bytes, uint8_t *out)
{
    for (int x = 0; x < taps->outputs; x++, out += LANES) {
        const int32_t *weights = taps->weights + (size_t)x * (size_t)taps->pitch;
        const uint8_t *pixel = row + (size_t)taps->first[x] * pixel_bytes;
        int32_t sums[LANES] = {WEIGHT_HALF, WEIGHT_HALF, WEIGHT_HALF, WEIGHT_HALF};
        for (int tap = 0; tap < taps->count[x]; tap++, pixel += pixel_bytes)
            for (int lane = 0; lane < LANES; lane++) sums[lane] += pixel[lane] * weights[tap];
        for (int lane = 0; lane < LANES; lane++) out[lane] = byte_from_sum(sums[lane]);
    }
}

/* Inlined, so that the compiler vectorises it for each caller's instruction set. */
static inline __attribute__((always_inline)) void down(const axis_taps *taps, int y,
                                                       const uint8_t *restrict rows, size_t row_bytes,
                                                       int32_t *restrict sums, uint8_t *restrict out)
{
    const int32_t *weights = taps->weights + (size_t)y * (size_t)taps->pitch;
    const uint8_t *row = rows + (size_t)taps->first[y] * row_bytes;
    for (size_t i = 0; i < row_bytes; i++) sums[i] = WEIGHT_HALF;
    for (int tap = 0; tap < taps->count[y]; tap++, row += row_bytes)
        for (size_t i = 0; i < row_bytes; i++) sums[i] += row[i] * weights[tap];
    for (size_t i = 0; i < row_bytes; i++) out[i] = byte_from_sum(sums[i]);
}

const resampler portable_resampler = {across, down};

#ifdef __x86_64__
#include <immintrin.h>

__attribute__((target("avx2"))) static void across_avx2(const axis_taps *taps, const uint8_t *row,
                                                        size_t pixel_bytes, uint8_t *out)
{
    const axis_taps local = *taps; /* Or every byte stored would make the compiler read it again. */
    const int32_t *weights = local.weights;
    for (int x = 0; x < local.outputs; x++, out += LANES, weights += local.pitch) {
        const uint8_t *pixel = row + (size_t)local.first[x] * pixel_bytes;
        __m128i sums = _mm_set1_epi32(WEIGHT_HALF);
        for (int tap = 0; tap < local.count[x]; tap++, pixel += pixel_bytes) {
            int32_t bytes;
            memcpy(&bytes, pixel, LANES);
            const __m128i lanes = _mm_cvtepu8_epi32(_mm_cvtsi32_si128(bytes));
            sums = _mm_add_epi32(sums, _mm_mullo_epi32(lanes, _mm_set1_epi32(weights[tap])));
        }
        const __m128i words = _mm_packs_epi32(_mm_srai_epi32(sums, WEIGHT_BITS), sums);
        const int32_t saturated = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
        memcpy(out, &saturated, LANES);
    }
}

__attribute__((target("avx2"))) static void down_avx2(const axis_taps *taps, int y, const uint8_t *rows,
                                                      size_t row_bytes, int32_t *sums, uint8_t *out)
{
    down(taps, y, rows, row_bytes, sums, out);
}
#endif

const resampler *fastest_resampler(void)
{
#ifdef __x86_64__
    static const resampler avx2_resampler = {across_avx2, down_avx2};
    if (__builtin_cpu_supports("avx2")) return &avx2_resampler;
#endif
    return &portable_resampler;
}
