/* The weights of an inverted residual's links, in the order in which a warp's lanes read them.
 *
 * Pointwise  {32 outputs, 32 bytes of inputs}, each a fragment of {2, lanes, 4 words}. The outputs are dealt
 *            out so that a lane's accumulators are 8 neighbouring channels.
 * Depthwise  {slab, tap, lane % 4, piece}, each a word of channels. */
#include "kernels/cuda/conv/chain/inverted/layout.h"
#include "kernels/cuda/conv/common/channel_packing.cuh"

int inverted_group_fragments(const problem *link)
{
    return int(ceil_div(link->inputs[CONV_FILTER].dims[1], SLAB_CHANNELS)) *
           elem_bytes(conv_weight_type(link));
}

namespace
{

struct inverted_packer {
    elem_type type;
    int bytes, group_fragments;
    bool is_depthwise;
    int64_t terms_bytes;

    explicit inverted_packer(const problem *p)
        : type(conv_weight_type(p)), bytes(elem_bytes(type)), group_fragments(inverted_group_fragments(p)),
          is_depthwise(p->params.conv.groups > 1), terms_bytes(filter_terms_bytes(p))
    {
    }

    __host__ __device__ int64_t pointwise_place(int k, int c) const
    {
        const int column = k % SLAB_CHANNELS / 8 * 2 + k % 2, block = k % 8 / 2, byte = c * bytes;
        const int lane = column * 4 + byte % PIECE_BYTES / 4, word = block % 2 * 2 + byte / PIECE_BYTES % 2;
        return (int64_t(k / SLAB_CHANNELS) * group_fragments + byte / (2 * PIECE_BYTES)) *
                   FRAGMENT_WEIGHT_BYTES +
               (block / 2 * 32 + lane) * 16 + word * 4 + byte % 4;
    }

    __host__ __device__ int64_t depthwise_place(int k, int tap, int taps) const
    {
        const int byte = k % SLAB_CHANNELS * bytes, pieces = SLAB_CHANNELS * bytes / PIECE_BYTES;
        return (int64_t(k / SLAB_CHANNELS) * taps + tap) * SLAB_CHANNELS * bytes +
               (byte % PIECE_BYTES / 4 * pieces + byte / PIECE_BYTES) * 4 + byte % 4;
    }

    __host__ __device__ void operator()(packing_team team, const channel_filter &filter, int k,
                                        char *packed) const
    {
        int sum = 0;
        for (int i = team.member; i < filter.channels * filter.taps; i += team.size) {
            const int c = i / filter.taps, tap = i % filter.taps;
            char *to = packed + terms_bytes +
                       (is_depthwise ? depthwise_place(k, tap, filter.taps) : pointwise_place(k, c));
            if (type == ELEM_F16)
                *reinterpret_cast<half *>(to) = filter.at(c, tap);
            else if (type == ELEM_BF16)
                *reinterpret_cast<bfloat *>(to) = filter.at(c, tap);
            else
                sum += *reinterpret_cast<int8_t *>(to) = int8_t(filter.integer_at(c, tap));
        }
        if (!terms_bytes) return;
        filter_terms &terms = reinterpret_cast<filter_terms *>(packed)[k];
        team.add(terms.sum, sum);
        if (team.member == 0) terms.unit = filter.step * filter.scale;
    }
};

size_t packed_bytes(const problem *p)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims;
    const int64_t group_bytes = p->params.conv.groups > 1
                                    ? dims[2] * dims[3] * SLAB_CHANNELS * elem_bytes(conv_weight_type(p))
                                    : int64_t(inverted_group_fragments(p)) * FRAGMENT_WEIGHT_BYTES;
    return filter_terms_bytes(p) + size_t(ceil_div(dims[0], SLAB_CHANNELS) * group_bytes);
}

} // namespace

const weight_packing inverted_packing = {packed_bytes, pack_on_host<inverted_packer>};
