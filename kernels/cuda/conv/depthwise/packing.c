#include "kernels/cuda/conv/depthwise/packing.h"

#include <stdlib.h>

enum { CHANNELS = 4 };

bool is_aligned_depthwise(const problem *p)
{
    const conv_sizes z = conv_sizes_of(p);
    const tensor *maps[] = {&p->inputs[CONV_INPUT], &p->inputs[CONV_RESIDUAL], &p->output};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        if (maps[i]->rank && ((maps[i]->type != p->output.type && !conv_is_quantised(p)) ||
                              !tensor_has_aligned_pixels(maps[i])))
            return false;
    return p->params.conv.groups == z.c && z.k == z.c;
}

static size_t packed_bytes(const problem *p)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims;
    return filter_terms_bytes(p) + round_up(dims[0], CHANNELS) * dims[2] * dims[3] * sizeof(float);
}

static bool pack(const problem *p, const float *const *constants, void *packed)
{
    const int64_t *dims = p->inputs[CONV_FILTER].dims, taps = dims[2] * dims[3];
    float *weights = conv_pack_terms(p, constants, packed), *row = malloc(taps * sizeof *row);
    if (!row) return false;
    for (int c = 0; c < dims[0]; c++) {
        conv_filter_row(p, constants, c, row);
        for (int64_t tap = 0; tap < taps; tap++) weights[tap * round_up(dims[0], CHANNELS) + c] = row[tap];
    }
    free(row);
    return true;
}

const weight_packing depthwise_packing = {.bytes = packed_bytes, .pack = pack};
