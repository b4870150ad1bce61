#include "tests/support/random.h"

/* SplitMix64, by Steele, Lea and Flood. */
uint64_t random_bits(random_stream *stream)
{
    uint64_t bits = stream->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

int64_t random_int(random_stream *stream, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(stream) % (uint64_t)(high - low + 1));
}

float random_float(random_stream *stream, float low, float high)
{
    return (float)(low + ((double)high - low) * ((double)(random_bits(stream) >> 11) * 0x1p-53));
}

void random_fill(random_stream *stream, float low, float high, size_t count, float *values)
{
    for (size_t i = 0; i < count; i++) values[i] = random_float(stream, low, high);
}
