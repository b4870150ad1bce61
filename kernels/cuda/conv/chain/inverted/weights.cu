/* The weights of an inverted residual's links: a row for each output channel, as FILTER_ROW_AT spaces them.
 */
#include "kernels/cuda/conv/chain/inverted/layout.h"
#include "kernels/cuda/conv/common/channel_packing.cuh"

namespace
{

int64_t filter_row_bytes(const problem *p)
{
    return round_up(int64_t(channel_elems(p, CONV_FILTER)) * elem_bytes(conv_weight_type(p)), STEP_BYTES);
}

struct inverted_packer {
    elem_type type;
    int64_t row_bytes, terms_bytes;

    explicit inverted_packer(const problem *p)
        : type(conv_weight_type(p)), row_bytes(filter_row_bytes(p)), terms_bytes(filter_terms_bytes(p))
    {
    }

    __host__ __device__ void operator()(packing_team team, const channel_filter &filter, int k,
                                        char *packed) const
    {
        char *row = packed + terms_bytes + FILTER_ROW_AT(k, row_bytes);
        int sum = 0;
        for (int i = team.member; i < filter.channels * filter.taps; i += team.size) {
            const int c = i / filter.taps, tap = i % filter.taps;
            if (type == ELEM_F16)
                reinterpret_cast<half *>(row)[i] = filter.at(c, tap);
            else if (type == ELEM_BF16)
                reinterpret_cast<bfloat *>(row)[i] = filter.at(c, tap);
            else
                sum += reinterpret_cast<int8_t *>(row)[i] = int8_t(filter.integer_at(c, tap));
        }
        if (!terms_bytes) return;
        filter_terms &terms = reinterpret_cast<filter_terms *>(packed)[k];
        team.add(terms.sum, sum);
        if (team.member == 0) terms.unit = filter.step * filter.scale;
    }
};

size_t packed_bytes(const problem *p)
{
    const int64_t rows = round_up(p->inputs[CONV_FILTER].dims[0], GROUP_CHANNELS);
    return filter_terms_bytes(p) + size_t(FILTER_ROW_AT(rows, filter_row_bytes(p)));
}

} // namespace

const weight_packing inverted_packing = {packed_bytes, pack_on_host<inverted_packer>};
