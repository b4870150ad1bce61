/* The wgmma convolution's weights, packed as they will lie in shared memory:
 * {64 output channels, block of input channels, tap, part}, each a swizzled stage of 64 rows. Quantised ones
 * have the order of rows that quantised_epilogue.cuh wants. */
#include "kernels/cuda/conv/common/channel_packing.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/layout.h"
#include "kernels/cuda/device/tf32.h"

namespace
{

struct wgmma_packer {
    precision mode;
    int64_t terms_bytes, group_bytes;

    explicit wgmma_packer(const problem *p)
        : mode(p->precision), terms_bytes(filter_terms_bytes(p)),
          group_bytes(wgmma_packed_bytes(p) / ceil_div(p->inputs[CONV_FILTER].dims[0], GROUP_CHANNELS))
    {
    }

    __host__ __device__ void write(float value, char *stage, int row, int column) const
    {
        const float high = nearest_tf32(value);
        if (mode == PRECISION_FP16)
            swizzled_cell<half>(stage, row, column) = value;
        else if (mode == PRECISION_BF16)
            swizzled_cell<bfloat>(stage, row, column) = value;
        else
            swizzled_cell<float>(stage, row, column) = high;
        if (mode == PRECISION_FP32)
            swizzled_cell<float>(stage + GROUP_WEIGHT_BYTES, row, column) = nearest_tf32(value - high);
    }

    __host__ __device__ void pack(packing_team team, const channel_filter &filter, int row,
                                  char *stages) const
    {
        const int step_channels = ROW_BYTES / (mode == PRECISION_FP16 || mode == PRECISION_BF16 ? 2 : 4);
        const int64_t stage_bytes = (mode == PRECISION_FP32 ? 2 : 1) * GROUP_WEIGHT_BYTES;
        const int64_t block_bytes = filter.taps * stage_bytes;
        for (int c = team.member; c < filter.channels; c += team.size)
            for (int tap = 0; tap < filter.taps; tap++)
                write(filter.at(c, tap), stages + c / step_channels * block_bytes + tap * stage_bytes, row,
                      c % step_channels);
    }

    __host__ __device__ void pack_integers(packing_team team, const channel_filter &filter, int k,
                                           char *packed) const
    {
        const int row = k % GROUP_CHANNELS / 16 * 16 + k % 2 * 8 + k % 16 / 2;
        char *stages = packed + terms_bytes + k / GROUP_CHANNELS * group_bytes;
        int sum = 0;
        for (int c = team.member; c < filter.channels; c += team.size) {
            for (int tap = 0; tap < filter.taps; tap++) {
                char *stage = stages + (int64_t(c / ROW_BYTES) * filter.taps + tap) * GROUP_WEIGHT_BYTES;
                sum += swizzled_cell<int8_t>(stage, row, c % ROW_BYTES) = int8_t(filter.integer_at(c, tap));
            }
        }
        filter_terms &terms = reinterpret_cast<filter_terms *>(packed)[k];
        team.add(terms.sum, sum);
        if (team.member == 0) terms.unit = filter.step * filter.scale;
    }

    __host__ __device__ void operator()(packing_team team, const channel_filter &filter, int k,
                                        char *packed) const
    {
        if (terms_bytes) return pack_integers(team, filter, k, packed);
        pack(team, filter, k % GROUP_CHANNELS, packed + k / GROUP_CHANNELS * group_bytes);
    }
};

size_t packed_bytes(const problem *p)
{
    return filter_terms_bytes(p) + wgmma_packed_bytes(p);
}

} // namespace

const weight_packing wgmma_packing = {packed_bytes, pack_on_host<wgmma_packer>, pack_on_gpu<wgmma_packer>};
