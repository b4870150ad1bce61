/* The attributes that convolutions and pools share. */
#include "loaders/onnx/operators.h"

static void read_side(node_reader *r, const char *name, int64_t number, int least, int most, int *out)
{
    if (number < least)
        reader_fail(r, invalid("%s holds %" PRId64 ", but must be at least %d", name, number, least));
    else if (number > most)
        reader_fail(r, unsupported("%s over the limit of %d", name, most));
    else
        *out = (int)number;
}

/* The same field of the depth's window. */
static int *in_depth(window_attributes *a, const int *field)
{
    return (int *)((char *)&a->depth + ((const char *)field - (const char *)&a->window));
}

/* Reads a number for each spatial axis, and as many again if there are ends. An absent list changes nothing.
 */
static void read_sides(node_reader *r, const char *name, int least, int most, int *sides, int *ends)
{
    window_attributes *a = &r->node->attributes.window;
    const int64_t *numbers;
    const size_t count = attribute_ints(r, name, &numbers), rank = ends ? count / 2 : count;
    if (count == 0) return;
    if ((ends && count % 2) || (a->rank && (size_t)a->rank != rank))
        reader_fail(r, invalid("%s has the wrong number of values, %zu", name, count));
    if (rank > 2 + (r->node->op == MODEL_POOL && r->node->output_count == 1 ? 1U : 0U))
        reader_fail(r, unsupported("a %zu-D window", rank));
    if (r->status != CNNRT_OK) return;
    a->rank = (int)rank;
    for (size_t i = 0; i < rank; i++) {
        const bool is_depth = rank == 3 && i == 0;
        read_side(r, name, numbers[i], least, most, is_depth ? in_depth(a, sides) : &sides[2 + i - rank]);
        if (ends)
            read_side(r, name, numbers[rank + i], least, most,
                      is_depth ? in_depth(a, ends) : &ends[2 + i - rank]);
    }
}

static void read_padding(node_reader *r, window_attributes *a)
{
    enum { VALID = PADDING_SAME_LOWER + 1 };
    static const char *const rules[] = {[PADDING_EXPLICIT] = "NOTSET",
                                        [PADDING_SAME_UPPER] = "SAME_UPPER",
                                        [PADDING_SAME_LOWER] = "SAME_LOWER",
                                        [VALID] = "VALID",
                                        NULL};
    window *w = &a->window;
    read_sides(r, "pads", 0, MAX_WINDOW_VALUE, w->pad_begin, w->pad_end);
    const int rule = attribute_choice(r, "auto_pad", rules);
    a->padding = rule == VALID ? PADDING_EXPLICIT : (padding_rule)rule;
    if (rule == VALID && (w->pad_begin[0] || w->pad_begin[1] || w->pad_end[0] || w->pad_end[1]))
        reader_fail(r, invalid("it has pads, but auto_pad is VALID"));
}

static void read_output_size(node_reader *r, window_attributes *a)
{
    read_sides(r, "output_padding", 0, MAX_WINDOW_VALUE, a->output_padding, NULL);
    read_sides(r, "output_shape", 1, MAX_MAP_SIDE, a->output_size, NULL);
}

void onnx_read_window(node_reader *r)
{
    window_attributes *a = &r->node->attributes.window;
    window *w = &a->window;
    *w = (window){.stride = {1, 1}, .dilation = {1, 1}};
    a->depth = ONE_TAP;
    if (a->pool == POOL_MAX && r->node->op == MODEL_POOL && r->second_output_is_read)
        r->node->output_count = 2;
    read_sides(r, "kernel_shape", 1, MAX_WINDOW_VALUE, w->size, NULL);
    if (a->rank == 1) w->size[0] = 1;
    if ((r->node->op == MODEL_POOL || r->node->op == MODEL_MAX_UNPOOL) && !a->rank)
        reader_fail(r, invalid("it has no kernel_shape"));
    read_sides(r, "strides", 1, MAX_WINDOW_VALUE, w->stride, NULL);
    read_sides(r, "dilations", 1, MAX_WINDOW_VALUE, w->dilation, NULL);
    read_padding(r, a);

    if (r->node->op == MODEL_MAX_UNPOOL) return;
    if (r->node->op == MODEL_POOL) {
        a->counts_by_columns = attribute_int(r, "storage_order", 0);
        a->ceil_mode = attribute_int(r, "ceil_mode", 0);
        if (a->pool == POOL_AVERAGE && attribute_int(r, "count_include_pad", 0))
            a->pool = POOL_AVERAGE_PADDED;
        return;
    }
    a->groups = attribute_int(r, "group", 1);
    if (a->groups < 1 || a->groups > MAX_TENSOR_ELEMS)
        reader_fail(r, invalid("group is %" PRId64, a->groups));
    if (r->node->op == MODEL_CONV_TRANSPOSE) read_output_size(r, a);
}
