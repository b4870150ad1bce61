/* What the CPU's convolutions share, plain and transposed: where a tap reads, its weight, and the epilogue.
 */
#ifndef CNNRT_KERNELS_CPU_CONV_COMMON_H
#define CNNRT_KERNELS_CPU_CONV_COMMON_H

#include "kernels/cpu/launch.h"
#include "kernels/cpu/pixel.h"

/* The input index that a tap reads for an output index. It may lie outside the image, and does where a
 * transposed convolution's tap falls between two pixels. */
static inline int64_t conv_tap_source(const problem *p, int axis, int64_t output_index, int64_t tap)
{
    const window *w = &p->params.conv.window;
    const int64_t reach = tap * w->dilation[axis] - w->pad_begin[axis];
    if (p->op == OP_CONV) return output_index * w->stride[axis] + reach;
    return (output_index - reach) % w->stride[axis] ? -1 : (output_index - reach) / w->stride[axis];
}

/* Writes the weights of up to PANEL_COLUMNS output channels, times their scale, as {R, S, C / groups, pitch}.
 *
 * A quantised convolution multiplies its integers as floats, whose sums are exact up to 2^24: as far as a
 * GPU's are, once its epilogue has converted them. */
void conv_pack_channels(const problem *p, const float *const *constants, int64_t first_k, int count,
                        int64_t pitch, float *to);

/* Rounds weights as a GPU would store them, so that the CPU shows what a precision costs in accuracy. */
void conv_round_weights(const problem *p, int64_t count, float *weights);

/* Channels of one pixel of the input, as the weights multiply them. */
void conv_load_row(const problem *p, const launch_args *args, int64_t offset, int count, float *row);

/* A packing starts with any filter_terms. */
static inline const float *conv_packed_weights(const problem *p, const launch_args *args)
{
    return (const float *)packed_filter(p, args);
}

/* Adds the bias and the residual to a row of sums, activates it and stores it. */
void conv_finish_row(const problem *p, const launch_args *args, pixel at, int64_t first_k, int count,
                     float *sums);

#endif
