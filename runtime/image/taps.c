#include "runtime/image/taps.h"

#include "kernels/tensor.h"
#include "runtime/base/error.h"

#include <math.h>
#include <stdlib.h>

static double filter_at(cnnrt_filter filter, double distance)
{
    const double x = fabs(distance);
    if (filter == CNNRT_FILTER_BILINEAR) return x < 1 ? 1 - x : 0;
    /* Keys's cubic, with a = -1/2. */
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

cnnrt_status axis_taps_create(const axis_crop *crop, cnnrt_filter filter, axis_taps *out)
{
    /* Shrinking widens the filter by the same factor, which is the antialiasing. */
    const double step = crop->source / (double)crop->resized, widening = step > 1 ? step : 1;
    const double radius = (filter == CNNRT_FILTER_BICUBIC ? 2 : 1) * widening, narrowing = 1 / widening;
    const size_t outputs = (size_t)crop->count, pitch = 2 * (size_t)ceil(radius) + 1;
    int32_t *memory = calloc(outputs * (2 + pitch), sizeof *memory);
    if (!memory) return out_of_memory();
    *out = (axis_taps){crop->count, (int)pitch, 0, 0, memory, memory + outputs, memory + 2 * outputs};

    for (size_t i = 0; i < outputs; i++) {
        const double centre = ((double)crop->first + (double)i + 0.5) * step;
        const int begin = (int)max_i64((int64_t)floor(centre - radius + 0.5), 0);
        const int end = (int)min_i64((int64_t)floor(centre + radius + 0.5), crop->source);
        double total = 0;
        for (int at = begin; at < end; at++) total += filter_at(filter, (at - centre + 0.5) * narrowing);
        for (int at = begin; at < end; at++) {
            const double weight = filter_at(filter, (at - centre + 0.5) * narrowing) / total;
            out->weights[i * pitch + (size_t)(at - begin)] = (int32_t)lround(weight * (1 << WEIGHT_BITS));
        }
        if (i == 0) out->begin = begin;
        out->span = end - out->begin;
        out->first[i] = begin - out->begin;
        out->count[i] = end - begin;
    }
    return CNNRT_OK;
}

void axis_taps_release(axis_taps *taps)
{
    free(taps->first);
}
