/* A convolution whose result is averaged also writes the means of its tiles, and the average reads those: a
 * squeeze-and-excite block then reads its map once less. The map keeps its other readers. */
#include "runtime/planner/fuse/rules.h"

#include <string.h>

static const int TILES[][2] = {{7, 2}, {4, 2}, {2, 2}, {4, 7}, {1, 7}};

static bool averages_images(const pending_step *d)
{
    const window *w = &d->params.pool.window;
    const int64_t *dims = d->inputs[0].tensor.dims;
    if (d->op == OP_REDUCE)
        return d->params.across.kind == REDUCE_MEAN && d->params.across.axes == (1u << AXIS_H | 1u << AXIS_W);
    return d->op == OP_POOL && d->params.pool.kind != POOL_MAX && w->size[0] == dims[AXIS_H] &&
           w->size[1] == dims[AXIS_W] && !w->pad_begin[0] && !w->pad_begin[1] &&
           w->dilation[0] * w->dilation[1] == 1 &&
           d->output.tensor.dims[AXIS_H] * d->output.tensor.dims[AXIS_W] == 1;
}

/* The convolution that writes exactly this view, and nothing else. */
static pending_step *convolution_of(const builder *b, const view *map)
{
    const int index = pending_maker_of(b, map);
    pending_step *conv = index == NO_STEP ? NULL : &b->steps[index];
    const bool has_one_map = conv && conv->op == OP_CONV && conv->outputs[1].tensor.rank == 0;
    return has_one_map && !(conv->params.conv.fusions & FUSE_MAX_POOL) ? conv : NULL;
}

cnnrt_status fuse_tile_means(builder *b, pending_step *mean)
{
    pending_step *conv = averages_images(mean) ? convolution_of(b, &mean->inputs[0]) : NULL;
    if (!conv) return CNNRT_OK;
    const tensor map = conv->output.tensor;
    pending_step best[2] = {*conv, *mean}, tried[2] = {*conv, *mean};
    tried[0].params.conv.fusions |= FUSE_TILE_MEANS;
    tried[1].op = OP_REDUCE;
    memset(&tried[1].params, 0, sizeof tried[1].params);
    tried[1].params.across = (across_params){.axes = 1u << AXIS_H | 1u << AXIS_W, .kind = REDUCE_MEAN};
    for (size_t i = 0; i < COUNT_OF(TILES); i++) {
        const int64_t dims[] = {map.dims[AXIS_N], map.dims[AXIS_C], ceil_div(map.dims[AXIS_H], TILES[i][0]),
                                ceil_div(map.dims[AXIS_W], TILES[i][1])};
        memcpy(tried[0].params.conv.pool.size, TILES[i], sizeof TILES[i]);
        tried[0].outputs[1].tensor = tried[1].inputs[0].tensor = layout_pixels(map.type, dims);
        if (pending_choose(b, &tried[0]) + pending_choose(b, &tried[1]) <
            choice_score(&best[0].choice) + choice_score(&best[1].choice))
            memcpy(best, tried, sizeof best);
    }
    if (best[0].outputs[1].tensor.rank == 0) return CNNRT_OK;
    *conv = best[0];
    *mean = best[1];
    TRY(new_arena_view(b, &best[0].outputs[1].tensor, &conv->outputs[1]));
    conv->outputs[1].ready = conv->output.ready;
    mean->inputs[0] = conv->outputs[1];
    return CNNRT_OK;
}
