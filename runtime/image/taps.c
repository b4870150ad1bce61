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

/* In source pixels. Shrinking widens the filter by the same factor, which is the antialiasing. */
typedef struct footprint {
    double step, widening, radius;
} footprint;

static footprint footprint_of(const axis_crop *crop, cnnrt_filter filter)
{
    const double step = crop->source / (double)crop->resized, widening = step > 1 ? step : 1;
    return (footprint){step, widening, (filter == CNNRT_FILTER_BICUBIC ? 2 : 1) * widening};
}

static double centre_of(const axis_crop *crop, footprint f, size_t output)
{
    return ((double)crop->first + (double)output + 0.5) * f.step;
}

static pixel_span span_read(const axis_crop *crop, footprint f, size_t first_output, size_t last_output)
{
    const int64_t begin = max_i64((int64_t)floor(centre_of(crop, f, first_output) - f.radius + 0.5), 0),
                  end =
                      min_i64((int64_t)floor(centre_of(crop, f, last_output) + f.radius + 0.5), crop->source);
    return (pixel_span){(int)begin, (int)(end - begin)};
}

pixel_span axis_taps_span(const axis_crop *crop, cnnrt_filter filter)
{
    return span_read(crop, footprint_of(crop, filter), 0, (size_t)crop->count - 1);
}

cnnrt_status axis_taps_create(const axis_crop *crop, cnnrt_filter filter, axis_taps *out)
{
    const footprint f = footprint_of(crop, filter);
    const pixel_span all = axis_taps_span(crop, filter);
    const double narrowing = 1 / f.widening;
    const size_t outputs = (size_t)crop->count, pitch = 2 * (size_t)ceil(f.radius) + 1;
    int32_t *memory = calloc(outputs * (2 + pitch), sizeof *memory);
    if (!memory) return out_of_memory();
    *out = (axis_taps){crop->count, (int)pitch,       all.begin,           all.count,
                       memory,      memory + outputs, memory + 2 * outputs};

    for (size_t i = 0; i < outputs; i++) {
        const double centre = centre_of(crop, f, i);
        const pixel_span own = span_read(crop, f, i, i);
        const int begin = own.begin, end = own.begin + own.count;
        double total = 0;
        for (int at = begin; at < end; at++) total += filter_at(filter, (at - centre + 0.5) * narrowing);
        for (int at = begin; at < end; at++) {
            const double weight = filter_at(filter, (at - centre + 0.5) * narrowing) / total;
            out->weights[i * pitch + (size_t)(at - begin)] = (int32_t)lround(weight * (1 << WEIGHT_BITS));
        }
        out->first[i] = begin - out->begin;
        out->count[i] = own.count;
    }
    return CNNRT_OK;
}

void axis_taps_release(axis_taps *taps)
{
    free(taps->first);
}
