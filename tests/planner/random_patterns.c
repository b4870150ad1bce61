/* The runs of nodes that each pass and each fusion looks for, often with one condition broken. */
#include "tests/planner/random_graph.h"

static int64_t channels_for(sketch *s, int x)
{
    return random_channels(s, pixels_of(s, x));
}

static int some_conv(sketch *s, int x)
{
    const int64_t channels = channels_for(s, x);
    return add_conv(s, x, channels, one_in(s, 2) ? 1 : 3, 1);
}

static int maybe_activated(sketch *s, int x)
{
    return one_in(s, 2) ? add_activation(s, x, random_activation(s)) : x;
}

static int either_order(sketch *s, elementwise_kind kind, int a, int b)
{
    return one_in(s, 2) ? add_binary(s, kind, a, b) : add_binary(s, kind, b, a);
}

static int gate(sketch *s, int x)
{
    static const activation gates[] = {{ACT_SIGMOID, 0, 0}, {ACT_HARD_SIGMOID, 0.2f, 0.5f}, {ACT_TANH, 0, 0}};
    if (one_in(s, 2)) x = some_conv(s, x);
    const int gated = one_in(s, 5) ? random_partner(s, shape_of(s, x)) : x;
    return either_order(s, EW_MUL, gated, add_activation(s, x, gates[roll(s, 0, 2)]));
}

static int with_scalar(sketch *s, elementwise_kind kind, int x, float number)
{
    const int scalar = add_scalar(s, one_in(s, 12) ? 1.25f * number : number);
    return kind == EW_DIV ? add_binary(s, kind, x, scalar) : either_order(s, kind, x, scalar);
}

static int gelu(sketch *s, int x)
{
    const int scaled = one_in(s, 2) ? with_scalar(s, EW_DIV, x, (float)M_SQRT2)
                                    : with_scalar(s, EW_MUL, x, (float)M_SQRT1_2);
    const int erf = with_scalar(s, EW_ADD, add_activation(s, scaled, (activation){.kind = ACT_ERF}), 1);
    if (one_in(s, 8)) x = random_partner(s, shape_of(s, x));
    switch (roll(s, 0, 2)) {
    case 0: return either_order(s, EW_MUL, with_scalar(s, EW_MUL, x, 0.5f), erf);
    case 1: return either_order(s, EW_MUL, with_scalar(s, EW_MUL, erf, 0.5f), x);
    default: return with_scalar(s, EW_MUL, either_order(s, EW_MUL, x, erf), 0.5f);
    }
}

static int hard_swish_in_parts(sketch *s, int x)
{
    const activation bounds = {ACT_CLIP, one_in(s, 12), one_in(s, 12) ? 3 : 6};
    int y = add_activation(s, with_scalar(s, EW_ADD, x, 3), bounds);
    if (one_in(s, 8)) x = random_partner(s, shape_of(s, x));
    const int gated_at = roll(s, 0, 2);
    if (gated_at == 0) y = either_order(s, EW_MUL, x, y);
    y = one_in(s, 2) ? with_scalar(s, EW_DIV, y, 6) : with_scalar(s, EW_MUL, y, 1.0f / 6);
    return gated_at == 1 ? either_order(s, EW_MUL, x, y) : y;
}

static int centre(sketch *s, int x, unsigned axes)
{
    const int mean = add_reduce(s, x, one_in(s, 12) ? REDUCE_MAX : REDUCE_MEAN, axes);
    return one_in(s, 12) ? add_binary(s, EW_SUB, mean, x) : add_binary(s, EW_SUB, x, mean);
}

static int layer_norm_in_parts(sketch *s, int x)
{
    const unsigned axes = (unsigned)roll(s, 1, 7) << AXIS_C;
    const int centred = centre(s, x, axes), again = one_in(s, 2) ? centred : centre(s, x, axes);
    const int squares = one_in(s, 2) ? add_binary(s, EW_MUL, again, again)
                                     : add_binary(s, EW_POW, again, add_scalar(s, one_in(s, 8) ? 0 : 2));
    const int variance = add_reduce(s, squares, REDUCE_MEAN, one_in(s, 8) ? 7u << AXIS_C : axes);
    const int sum = with_scalar(s, EW_ADD, variance, 0.5f);
    x = add_binary(s, EW_DIV, centred, add_activation(s, sum, (activation){.kind = ACT_SQRT}));
    for (int links = roll(s, 0, 3); links > 0; links--) {
        const int constant = add_constant(s, SHAPE(shape_of(s, x).dims[AXIS_C], 1, 1), 0.5f, 1.5f);
        x = either_order(s, one_in(s, 2) ? EW_MUL : EW_ADD, x, constant);
    }
    return x;
}

static int padded_conv(sketch *s, int x)
{
    pad_params pad = {.kind = one_in(s, 6) ? PAD_EDGE : PAD_CONSTANT, .value = one_in(s, 6)};
    int64_t end[MAX_RANK] = {0, one_in(s, 6)};
    for (int axis = AXIS_H; axis <= AXIS_W; axis++) {
        pad.begin[axis] = roll(s, 0, 2);
        end[axis] = roll(s, 0, 2);
    }
    return some_conv(s, add_pad(s, x, pad, end));
}

static int affine_chain(sketch *s, int x)
{
    if (!one_in(s, 3)) x = some_conv(s, x);
    const shape map = shape_of(s, x);
    const shape constants[] = {SHAPE(map.dims[AXIS_C], 1, 1),
                               SHAPE(1, map.dims[AXIS_C], 1, 1),
                               {0},
                               SHAPE(map.dims[AXIS_W]),
                               SHAPE(map.dims[AXIS_N], 1, 1, 1)};
    for (int links = roll(s, 1, 3); links > 0; links--) {
        const int constant = add_constant(s, constants[roll(s, 0, one_in(s, 3) ? 4 : 2)], 0.5f, 1.5f);
        const elementwise_kind kind = (elementwise_kind)roll(s, EW_ADD, EW_DIV);
        if (one_in(s, 4))
            x = add_batch_norm(s, x);
        else
            x = kind == EW_DIV ? add_binary(s, kind, x, constant) : either_order(s, kind, x, constant);
        if (one_in(s, 6)) x = add_activation(s, x, RELU);
    }
    return x;
}

static int residual(sketch *s, int x)
{
    const int64_t channels = one_in(s, 2) ? shape_of(s, x).dims[AXIS_C] : channels_for(s, x);
    const int stride = one_in(s, 3) ? 2 : 1, inner = one_in(s, 2) ? some_conv(s, x) : x;
    int main = add_conv(s, inner, channels, one_in(s, 2) ? 1 : 3, stride);
    if (one_in(s, 4)) main = add_activation(s, main, RELU);
    int other = one_in(s, 2) ? add_conv(s, x, channels, one_in(s, 5) ? 3 : 1, stride)
                             : random_partner(s, shape_of(s, main));
    if (one_in(s, 4)) other = add_batch_norm(s, other);
    if (one_in(s, 8)) other = add_activation(s, other, RELU);
    if (one_in(s, 10)) other = add_global_average(s, other);
    return maybe_activated(s, either_order(s, EW_ADD, main, other));
}

/* The sum may be written over its residual, and also lies in a Concat that is hardly wider. */
static int residual_in_concat(sketch *s, int x)
{
    const int64_t channels = one_in(s, 2) ? roll(s, 1, 3) : channels_for(s, x);
    const int shortcut = add_conv_unit(s, x, channels, 3, 1);
    int parts[2] = {add_binary(s, EW_ADD, add_conv(s, x, channels, 3, 1), shortcut)};
    shape other = shape_of(s, x);
    other.dims[AXIS_C] = 1;
    parts[1] = random_partner(s, other);
    return add_concat(s, AXIS_C, 2, parts);
}

static int bottleneck(sketch *s, int x)
{
    const int64_t narrow = channels_for(s, x), wide = channels_for(s, x);
    return add_bottleneck(s, add_bottleneck(s, x, narrow, wide, roll(s, 1, 2)), narrow, wide, 1);
}

static int classifier(sketch *s, int x)
{
    if (one_in(s, 2)) x = some_conv(s, x);
    if (one_in(s, 2))
        x = one_in(s, 5) ? add_reduce(s, x, (reduce_kind)roll(s, 0, 1), 3u << AXIS_C)
                         : add_global_average(s, x);
    const int64_t classes = channels_for(s, x);
    const int scores = add_linear(s, add_flatten(s, x), classes, one_in(s, 4));
    if (!one_in(s, 3)) return maybe_activated(s, scores);
    return add_unary(s, OP_SOFTMAX, (op_params){.across = {.axes = 2}}, scores, shape_of(s, scores));
}

static int squeeze_and_excite(sketch *s, int x)
{
    const int squeezed = add_conv_unit(s, add_global_average(s, x), 8, 1, 1);
    const int weights = add_conv(s, squeezed, shape_of(s, x).dims[AXIS_C], 1, 1);
    const int product =
        either_order(s, EW_MUL, x, add_activation(s, weights, (activation){.kind = ACT_SIGMOID}));
    return one_in(s, 2) ? add_conv(s, product, channels_for(s, x), 1, 1) : product;
}

static int siblings(sketch *s, int x)
{
    int parts[10];
    const int count = one_in(s, 8) ? 10 : roll(s, 2, 4), stride = one_in(s, 4) ? 2 : 1;
    const activation shared = random_activation(s);
    for (int i = 0; i < count; i++) {
        const int64_t channels = one_in(s, 6) ? 5 : 8;
        const int sibling = add_conv(s, x, channels, one_in(s, 8) ? 3 : 1, stride);
        parts[i] = add_activation(s, sibling, one_in(s, 8) ? random_activation(s) : shared);
        if (one_in(s, 2)) parts[i] = add_conv(s, parts[i], 8, 3, 1);
        const int other = roll(s, 0, i), moved = parts[other];
        parts[other] = parts[i];
        parts[i] = moved;
    }
    return add_concat(s, AXIS_C, roll(s, 1, count), parts);
}

static int inception(sketch *s, int x)
{
    return add_inception(s, x, one_in(s, 4) ? 3 : 8);
}

static int dense_block(sketch *s, int x)
{
    const int layers = roll(s, 1, 3), first = one_in(s, 2) ? some_conv(s, x) : x;
    return add_dense_block(s, first, layers, one_in(s, 4) ? 3 : 8);
}

static int nested_concats(sketch *s, int x)
{
    int parts[3];
    for (int i = 0; i < 3; i++) parts[i] = i && one_in(s, 4) ? parts[0] : some_conv(s, x);
    const int inner = add_concat(s, AXIS_C, 2, parts);
    parts[roll(s, 0, 2)] = inner;
    return add_concat(s, AXIS_C, 3, parts);
}

static int stem(sketch *s, int x)
{
    const int size = 2 * roll(s, 1, 3) + 1, stride = roll(s, 1, 2);
    x = add_conv_unit(s, x, one_in(s, 2) && pixels_of(s, x) < 600 ? 64 : channels_for(s, x), size, stride);
    const shape map = shape_of(s, x);
    const window usual = square_window(map.dims[AXIS_H] > 1 && map.dims[AXIS_W] > 1 ? roll(s, 2, 3) : 3, 2);
    const pool_kind kind = one_in(s, 6) ? POOL_AVERAGE : POOL_MAX;
    return add_pool(s, x, kind, one_in(s, 4) ? random_window(s, x, true) : usual);
}

static int transposed(sketch *s, int x, const int *permutation)
{
    node n = {.kind = NODE_TRANSPOSE, .inputs = &x, .input_count = 1};
    shape to = shape_of(s, x);
    for (int axis = 0; axis < to.rank; axis++) {
        n.permutation[axis] = permutation[axis];
        to.dims[axis] = shape_of(s, x).dims[permutation[axis]];
    }
    return add_node(s, n, to);
}

static int channel_range(sketch *s, int x, int64_t first, int64_t count)
{
    shape to = shape_of(s, x);
    to.dims[AXIS_C] = count;
    return add_node(
        s,
        (node){.kind = NODE_SLICE, .inputs = &x, .input_count = 1, .start = {0, first}, .step = {1, 1, 1, 1}},
        to);
}

static int channel_shuffle(sketch *s, int x)
{
    const int halves[] = {x, maybe_activated(s, random_partner(s, shape_of(s, x)))};
    x = add_concat(s, AXIS_C, 2, halves);
    if (one_in(s, 3)) x = add_activation(s, x, RELU);
    const shape map = shape_of(s, x);
    const int64_t half = map.dims[AXIS_C] / 2;
    const int groups =
        add_reshape(s, x, SHAPE(map.dims[AXIS_N], 2, half, map.dims[AXIS_H], map.dims[AXIS_W]));
    x = add_reshape(s, transposed(s, groups, one_in(s, 6) ? (int[]){0, 2, 1, 4, 3} : (int[]){0, 2, 1, 3, 4}),
                    map);
    return add_binary(s, EW_SUB, channel_range(s, x, 0, half), channel_range(s, x, half, half));
}

static int split_and_rejoin(sketch *s, int x)
{
    x = some_conv(s, x);
    const int64_t channels = shape_of(s, x).dims[AXIS_C], cut = channels / 2;
    if (cut == 0) return x;
    int parts[3] = {channel_range(s, x, 0, cut),
                    channel_range(s, x, cut, channels - cut - (channels > 2 && one_in(s, 5)))};
    parts[2] = add_activation(s, parts[1], RELU);
    return add_concat(s, AXIS_C, 3, one_in(s, 5) ? (int[]){parts[1], parts[0], parts[2]} : parts);
}

static int layer_scale(sketch *s, int x)
{
    const int64_t channels = shape_of(s, x).dims[AXIS_C];
    if (channels > 128) return x;
    int y = transposed(s, add_linear(s, transposed(s, x, (int[]){0, 2, 3, 1}), channels, true),
                       (int[]){0, 3, 1, 2});
    if (!one_in(s, 4))
        y = either_order(s, EW_MUL, y,
                         add_constant(s, one_in(s, 5) ? shape_of(s, x) : SHAPE(channels, 1, 1), -1, 1));
    return either_order(s, EW_ADD, x, y);
}

static int ramps(sketch *s, int x)
{
    static const elementwise_kind kinds[] = {EW_PRELU, EW_MUL, EW_ADD, EW_SUB};
    x = maybe_activated(s, some_conv(s, x));
    for (int i = roll(s, 1, 3); i > 0; i--) {
        const shape dims = one_in(s, 6) ? SHAPE(shape_of(s, x).dims[AXIS_W])
                                        : SHAPE(one_in(s, 3) ? 1 : shape_of(s, x).dims[AXIS_C], 1, 1);
        x = add_binary(s, kinds[roll(s, 0, 3)], x, add_constant(s, dims, -1, 1));
    }
    return one_in(s, 2) ? either_order(s, EW_ADD, x, random_partner(s, shape_of(s, x))) : x;
}

static int depthwise_and_excite(sketch *s, int x)
{
    const int64_t channels = shape_of(s, x).dims[AXIS_C];
    x = add_general_conv(s, x, channels < 64 && one_in(s, 4) ? 2 * channels : channels,
                         square_window(2 * roll(s, 1, 2) + 1, 1), (int)channels);
    return squeeze_and_excite(s, maybe_activated(s, x));
}

static int soft_argmax(sketch *s, int x)
{
    const int axis = one_in(s, 2) ? AXIS_C : roll(s, 0, 3);
    x = add_unary(s, OP_SOFTMAX, (op_params){.across = {.axes = 1u << axis}}, x, shape_of(s, x));
    const bool is_turned = one_in(s, 2);
    if (is_turned) x = transposed(s, x, (int[]){0, 3, 2, 1});
    const int summed = one_in(s, 6) ? roll(s, 0, 3) : is_turned && axis % 2 ? 4 - axis : axis;
    if (summed == AXIS_C && one_in(s, 2))
        return add_conv(s, x, one_in(s, 6) ? 2 : 1, 1, one_in(s, 6) ? 2 : 1);
    if (summed == AXIS_W && one_in(s, 2)) return add_linear(s, x, 1, one_in(s, 2));
    const shape table = {4 - summed, {shape_of(s, x).dims[summed], 1, 1, 1}};
    x = either_order(s, EW_MUL, x, add_constant(s, one_in(s, 6) ? shape_of(s, x) : table, -2, 2));
    x = add_reduce(s, x, REDUCE_MEAN, 1u << summed);
    return one_in(s, 2) ? either_order(s, EW_MUL, x, add_scalar(s, 3)) : x;
}

static int branches(sketch *s, int x)
{
    const int64_t channels = shape_of(s, x).dims[AXIS_C];
    const int groups = channels > 32 || one_in(s, 2) ? (int)channels : 1, stride = one_in(s, 3) ? 2 : 1;
    int sum = stride == 1 && one_in(s, 2) ? (one_in(s, 3) ? x : add_batch_norm(s, x)) : NO_VALUE;
    for (int i = roll(s, 1, 3); i > 0; i--) {
        window w = square_window(2 * roll(s, 0, 2) + 1, stride);
        if (one_in(s, 4)) w.dilation[0] = 2, w.pad_begin[0] *= 2, w.pad_end[0] *= 2;
        if (w.pad_begin[1] && one_in(s, 6)) w.pad_begin[1]--, w.pad_end[1]++;
        int branch = add_general_conv(s, x, channels, w, channels <= 32 && one_in(s, 8) ? 1 : groups);
        if (one_in(s, 2)) branch = add_batch_norm(s, branch);
        sum = sum == NO_VALUE ? branch : either_order(s, EW_ADD, sum, branch);
    }
    return maybe_activated(s, sum);
}

static int patches(sketch *s, int x)
{
    const int width = one_in(s, 2) ? 8 : 12;
    const window w = {.size = {8, width}, .stride = {8, width - one_in(s, 6)}, .dilation = {1, 1}};
    x = random_partner(s, SHAPE(shape_of(s, x).dims[AXIS_N], 3, 16 + one_in(s, 6), 24));
    return add_general_conv(s, x, 8, w, 1);
}

/* Parts of odd sizes between two convolutions, as in Res2Net. */
static int odd_parts(sketch *s, int x)
{
    const int64_t width = roll(s, 5, 14);
    const int whole = maybe_activated(s, add_conv(s, x, 3 * width, 1, 1));
    int parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = channel_range(s, whole, i * width, width);
        if (i && one_in(s, 2)) parts[i] = either_order(s, EW_ADD, parts[i], parts[i - 1]);
        if (one_in(s, 2))
            parts[i] =
                add_general_conv(s, parts[i], width, square_window(3, 1), one_in(s, 2) ? (int)width : 1);
        if (one_in(s, 4)) parts[i] = add_pool(s, parts[i], POOL_AVERAGE, square_window(3, 1));
    }
    x = add_concat(s, AXIS_C, 3, parts);
    if (one_in(s, 2)) x = maybe_activated(s, add_batch_norm(s, x));
    if (one_in(s, 3)) x = either_order(s, EW_MUL, x, add_global_average(s, x));
    if (one_in(s, 3)) x = channel_range(s, x, roll(s, 0, width), 2 * width);
    return add_conv(s, x, 8, 1, 1);
}

/* A detector's head, which parts what each scale has joined. */
static int joined_scales(sketch *s, int x)
{
    const int64_t boxes = one_in(s, 2) ? 8 : 5, classes = roll(s, 2, 8);
    int scales[2];
    for (int i = 0; i < 2; i++) {
        const int parts[] = {add_conv(s, x, boxes, 1, i + 1), add_conv(s, x, classes, 1, i + 1)};
        const shape map = shape_of(s, parts[0]);
        scales[i] =
            add_reshape(s, add_concat(s, AXIS_C, 2, parts),
                        SHAPE(map.dims[AXIS_N], boxes + classes, map.dims[AXIS_H] * map.dims[AXIS_W], 1));
    }
    x = add_concat(s, AXIS_H, 2, scales);
    const int64_t cut = boxes - one_in(s, 5);
    const int parts[] = {add_activation(s, channel_range(s, x, cut, boxes + classes - cut), RELU),
                         channel_range(s, x, 0, cut)};
    return add_concat(s, AXIS_C, 2, parts);
}

int random_pattern(sketch *s, int x)
{
    static graph_move *const patterns[] = {gate,
                                           soft_argmax,
                                           branches,
                                           patches,
                                           odd_parts,
                                           joined_scales,
                                           channel_shuffle,
                                           split_and_rejoin,
                                           layer_scale,
                                           ramps,
                                           depthwise_and_excite,
                                           gelu,
                                           padded_conv,
                                           affine_chain,
                                           affine_chain,
                                           residual,
                                           residual,
                                           bottleneck,
                                           classifier,
                                           classifier,
                                           squeeze_and_excite,
                                           siblings,
                                           inception,
                                           dense_block,
                                           nested_concats,
                                           stem,
                                           stem,
                                           residual_in_concat,
                                           layer_norm_in_parts,
                                           hard_swish_in_parts};
    return patterns[roll(s, 0, COUNT_OF(patterns) - 1)](s, x);
}
