/* Winograd's filters: transformed, scaled, split into parts, and packed as they will lie in shared memory. */
#include "kernels/cuda/conv/common/channel_packing.cuh"
#include "kernels/cuda/conv/winograd/winograd.h"

#include <float.h>

namespace
{

constexpr int TAPS = 9;

int64_t output_channels(const problem *p)
{
    return p->inputs[CONV_FILTER].dims[0];
}

int64_t input_blocks(const problem *p)
{
    return ceil_div(p->inputs[CONV_FILTER].dims[1], BLOCK_CHANNELS);
}

/* The taps between one input channel and one output channel. */
using filter_plane = float[3][3];

/* The input channel c's two cells in a row of an operand, one in each half. */
template <class T>
__host__ __device__ void write_halves(char *operand, int row, int c, float first, float second)
{
    swizzled_cell<T>(operand, row, c % BLOCK_CHANNELS) = first;
    swizzled_cell<T>(operand, row, c % BLOCK_CHANNELS + BLOCK_CHANNELS) = second;
}

__host__ __device__ void write_parts(char *operand, int row, int c, float value)
{
    const float high = half(value);
    write_halves<half>(operand, row, c, high, value - high);
}

/* The polynomial with these three coefficients, at one of the tile's points. A finite point's value is
 * divided by the product of its distances to the other finite points. */
__host__ __device__ float at_tile_point(int point, float constant, float linear, float square)
{
    if (point == 0) return constant * (1 / (NEAR_POINT * NEAR_POINT * FAR_POINT * FAR_POINT));
    if (point == TILE_INPUTS - 1) return square;
    const float x = (point <= 2 ? NEAR_POINT : FAR_POINT) * (point % 2 ? 1 : -1);
    const float other = point <= 2 ? FAR_POINT : NEAR_POINT;
    return (constant + x * linear + x * x * square) / (2 * x * x * (x * x - other * other));
}

/* {positions, tiles of output channels, blocks, rows}. */
struct staged_places {
    int64_t tile_bytes, position_bytes;

    explicit staged_places(const problem *p)
        : tile_bytes(round_up(input_blocks(p), 2) * PRODUCT_CHANNELS * OPERAND_ROW_BYTES),
          position_bytes(ceil_div(output_channels(p), PRODUCT_CHANNELS) * tile_bytes)
    {
    }

    __host__ __device__ void write(const filter_plane &taps, int k, int c, char *weights) const
    {
        /* The rows' order gives a thread four neighbours. */
        const int row = k % PRODUCT_CHANNELS / 16 * 16 + k / 2 % 2 * 8 + k / 4 % 4 * 2 + k % 2;
        weights += k / PRODUCT_CHANNELS * tile_bytes +
                   int64_t(c / BLOCK_CHANNELS) * PRODUCT_CHANNELS * OPERAND_ROW_BYTES;
        for (int i = 0; i < TILE_INPUTS; i++) {
            float columns[3];
            for (int s = 0; s < 3; s++) columns[s] = at_tile_point(i, taps[0][s], taps[1][s], taps[2][s]);
            for (int j = 0; j < TILE_INPUTS; j++, weights += position_bytes)
                write_parts(weights, row, c, at_tile_point(j, columns[0], columns[1], columns[2]));
        }
    }
};

__host__ __device__ float at_pair_position(int position, const float (&taps)[3])
{
    if (position == 0) return taps[0];
    if (position == PAIR_POSITIONS - 1) return taps[2];
    return 0.5f * (taps[0] + (position == 1 ? taps[1] : -taps[1]) + taps[2]);
}

struct fused_places {
    precision mode;
    int64_t blocks, block_bytes;

    explicit fused_places(const problem *p)
        : mode(p->precision), blocks(input_blocks(p)),
          block_bytes(fused_parts(p) * PAIR_POSITIONS / 2 * STEP_WEIGHT_BYTES)
    {
    }

    /* The rows' order gives a thread two neighbouring channels. */
    __host__ __device__ static int row_of(int k) { return k / 16 * 16 + k % 2 * 8 + k / 2 % 8; }

    /* {groups of output channels, blocks, steps, filter rows, rows}. */
    __host__ __device__ void write_for_floats(const filter_plane &taps, int k, int c, char *weights) const
    {
        const int row = row_of(k % GROUP_ROWS);
        weights += (k / GROUP_ROWS * blocks + c / BLOCK_CHANNELS) * block_bytes;
        for (int position = 0; position < PAIR_POSITIONS; position += mode == PRECISION_FP32 ? 1 : 2) {
            for (int r = 0; r < 3; r++, weights += TAP_WEIGHT_BYTES) {
                const float value = at_pair_position(position, taps[r]);
                if (mode == PRECISION_FP32)
                    write_parts(weights, row, c, value);
                else
                    write_halves<half>(weights, row, c, value, at_pair_position(position + 1, taps[r]));
            }
        }
    }

    /* {tiles of output channels, passes, blocks, filter rows, rows}. The first pass has positions 1 and 2. */
    template <class T>
    __host__ __device__ void write_for_16_bits(const filter_plane &taps, int k, int c, char *weights) const
    {
        constexpr int TILE_ROWS = 2 * GROUP_ROWS;
        for (int pass = 0; pass < 2; pass++) {
            const int64_t step = (k / TILE_ROWS * 2 + pass) * blocks + c / BLOCK_CHANNELS;
            for (int r = 0; r < 3; r++)
                write_halves<T>(weights + (3 * step + r) * TILE_ROWS * OPERAND_ROW_BYTES,
                                row_of(k % TILE_ROWS), c, at_pair_position(1 - pass, taps[r]),
                                at_pair_position(2 + pass, taps[r]));
        }
    }

    __host__ __device__ void write(const filter_plane &taps, int k, int c, char *weights) const
    {
        if (mode == PRECISION_FP16)
            write_for_16_bits<half>(taps, k, c, weights);
        else if (mode == PRECISION_BF16)
            write_for_16_bits<bfloat>(taps, k, c, weights);
        else
            write_for_floats(taps, k, c, weights);
    }
};

/* The power of two that brings the filter's largest finite weight to SCALED_EXPONENT. */
__host__ __device__ float scale_of(packing_team team, const channel_filter &filter)
{
    float largest = LEAST_SCALED;
    for (int c = team.member; c < filter.channels; c += team.size) {
        for (int tap = 0; tap < TAPS; tap++) {
            const float size = fabsf(filter.at(c, tap));
            if (size > largest && size <= FLT_MAX) largest = size;
        }
    }
    return ldexpf(1, SCALED_EXPONENT - ilogbf(team.largest(largest)));
}

template <class Places> struct winograd_packer {
    Places places;
    size_t weights_offset;

    explicit winograd_packer(const problem *p) : places(p), weights_offset(winograd_weights_offset(p)) {}

    __host__ __device__ void operator()(packing_team team, const channel_filter &filter, int k,
                                        char *packed) const
    {
        const float scale = scale_of(team, filter);
        if (team.member == 0) reinterpret_cast<float *>(packed)[k] = 1 / scale;
        for (int c = team.member; c < filter.channels; c += team.size) {
            filter_plane taps;
            for (int tap = 0; tap < TAPS; tap++) taps[tap / 3][tap % 3] = filter.at(c, tap) * scale;
            places.write(taps, k, c, packed + weights_offset);
        }
    }
};

size_t staged_bytes(const problem *p)
{
    return winograd_weights_offset(p) + POSITIONS * staged_places(p).position_bytes;
}

size_t fused_bytes(const problem *p)
{
    const fused_places places(p);
    const int64_t groups = round_up(ceil_div(output_channels(p), GROUP_ROWS), 2);
    return winograd_weights_offset(p) + groups * places.blocks * places.block_bytes;
}

using staged_packer = winograd_packer<staged_places>;
using fused_packer = winograd_packer<fused_places>;

} // namespace

size_t winograd_weights_offset(const problem *p)
{
    return round_up(output_channels(p), 256) * sizeof(float);
}

const weight_packing staged_packing = {staged_bytes, pack_on_host<staged_packer>, pack_on_gpu<staged_packer>};
const weight_packing fused_packing = {fused_bytes, pack_on_host<fused_packer>, pack_on_gpu<fused_packer>};
