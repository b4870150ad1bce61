/* Depthwise convolution with a large or dilated filter, at the pace of the ordinary cores.
 *
 * Computes  y = act(conv(x, w) + bias + residual). FP32 weights and accumulators.
 * Needs     Aligned pixels, and strides of 1 or, without dilation, 2.
 * Tile      A thread makes two channels of 7 columns by up to 4 rows, and a block 32 channels of a few such
 *           tiles, from a patch of input in shared memory. A filter wider than 9 goes in panels,
 *           and one that would fill shared memory in bands of rows.
 * Why       Each input is loaded and converted once for all the rows that use it, and every address is a
 *           constant offset, so four instructions in five are multiply-adds. Seven columns put the two halves
 *           of a warp in different banks.
 * Dilation  The pixels that lie a dilation apart are an image of their own. */
#include "kernels/cuda/conv/common/epilogue.cuh"
#include "kernels/cuda/conv/depthwise/packing.h"
#include "kernels/cuda/conv/depthwise/tile_means.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/ptx.cuh"
#include "kernels/cuda/device/scheduling.cuh"

#include <initializer_list>
#include <stdio.h>
#include <string.h>

namespace
{

constexpr int LANES = 16, SLAB = 2 * LANES, COLUMNS = 7, TALL = 4, MOST_TILES = 16, LARGEST_FILTER = 64;
constexpr int ROW = 2 * COLUMNS; /* A thread's accumulators for one row. */
/* The loop over bands would slow small filters, so it has instances of its own, with one width of panel. */
constexpr int MOST_BAND_TAPS = 192, BANDED_PANEL = 7;

__host__ __device__ constexpr int registers_for(int rows)
{
    return rows > 1 ? 128 : 80;
}

/* The words of kernel_config.choice. */
struct tiling {
    int rows;                 /* Of a thread. */
    int across, down, images; /* A block's tiles. */
};

/* Index 0 is rows, and 1 is columns. */
struct patch_job {
    struct window window;
    int input_size[2], output_size[2], channels, images;
    int rows, panels, band_rows, filter_columns, patch_rows, patch_pixels, weight_bytes, shared_bytes,
        threads;
    divisor slabs, patches[2], phases[2], across, down, block_images, patch_columns;
    int input_pitch; /* Offsets within an image are 32 bits. */
    int64_t blocks;
    bool backwards;
    const void *input;
    const float *weights;
    conv_epilogue epilogue;
    tile_means means;
};

/* One phase of one image. */
struct sub_image {
    int n, phase[2];

    __device__ sub_image(const patch_job &job, int index) : n(index)
    {
        phase[1] = job.phases[1].take(n), phase[0] = job.phases[0].take(n);
    }
    __device__ int output(const patch_job &job, int axis, int position) const
    {
        return phase[axis] + position * job.window.dilation[axis];
    }
    __device__ int input(const patch_job &job, int axis, int position) const
    {
        return output(job, axis, position) - job.window.pad_begin[axis];
    }
};

__device__ inline void load_weights(const patch_job &job, int band, int first_channel, char *shared)
{
    constexpr int CHUNKS = SLAB / 4;
    const int channel = first_channel + threadIdx.x % CHUNKS * 4, pitch = (job.channels + 3) / 4 * 4;
    for (int tap = threadIdx.x / CHUNKS; tap < job.band_rows * job.filter_columns;
         tap += blockDim.x / CHUNKS) {
        const int r = band + tap / job.filter_columns, s = tap % job.filter_columns;
        const bool exists = channel < pitch && r < job.window.size[0] && s < job.window.size[1];
        copy_chunk_async(shared + (tap * CHUNKS + threadIdx.x % CHUNKS) * 16,
                         job.weights + (exists ? (r * job.window.size[1] + s) * pitch + channel : 0), exists,
                         true);
    }
}

/* Rows outside the image are left out, since no thread reads them. */
template <class T>
__device__ void load_patch(const patch_job &job, const sub_image &image, int top, int left, int first_channel,
                           char *patch)
{
    constexpr int CHUNK_ELEMS = 16 / sizeof(T), CHUNKS = SLAB / CHUNK_ELEMS;
    const int channel = first_channel + threadIdx.x % CHUNKS * CHUNK_ELEMS,
              count = job.patch_rows * job.patch_columns.value;
    if (channel >= job.channels) return;
    const int height = job.input_size[0], width = job.input_size[1], columns = job.patch_columns.value;
    const T *from = held_pointer(static_cast<const T *>(job.input) +
                                 int64_t(image.n) * height * width * job.input_pitch + channel);
    /* A thread steps through the patch by a fixed number of rows and columns, with a carry. */
    int row = threadIdx.x / CHUNKS, rows_apart = blockDim.x / CHUNKS;
    const int right = job.patch_columns.take(rows_apart) * job.window.dilation[1],
              down = rows_apart * job.window.dilation[0];
    const int end_x = image.input(job, 1, left + columns), wrap = columns * job.window.dilation[1];
    int x = image.input(job, 1, left + job.patch_columns.take(row)), y = image.input(job, 0, top + row);
    uint32_t to = shared_address(patch) + threadIdx.x * 16;
#pragma unroll 2
    for (const uint32_t end = shared_address(patch) + count * CHUNKS * 16; to < end; to += blockDim.x * 16) {
        copy_chunk_async(to, from + (y * width + x) * job.input_pitch, unsigned(x) < width,
                         unsigned(y) < height);
        x += right, y += down;
        if (x >= end_x) x -= wrap, y += job.window.dilation[0];
    }
}

/* inputs is the thread's corner of the patch, which is row y of the image. */
template <int SIZE, int STRIDE, int ROWS, class T>
__device__ void add_band(const patch_job &job, int filter_rows, int y, const T *inputs,
                         float (&acc)[ROWS * ROW])
{
    constexpr int INPUTS = (COLUMNS - 1) * STRIDE + SIZE;
    const char *shared = dynamic_shared_memory();
    const int stride = job.window.stride[0];
#pragma unroll 1
    for (int line = 0; line < (ROWS - 1) * stride + filter_rows;
         line++, y += job.window.dilation[0], inputs += job.patch_columns.value * SLAB) {
        if (unsigned(y) >= job.input_size[0]) continue;
#pragma unroll 1
        for (int first = 0; first < job.filter_columns; first += SIZE) {
            float x[INPUTS][2];
#pragma unroll
            for (int j = 0; j < INPUTS; j++) load_floats(inputs + (first + j) * SLAB, x[j]);
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                const int r = line - i * stride;
                if (unsigned(r) >= filter_rows) continue;
                const float2 *weights = reinterpret_cast<const float2 *>(shared) +
                                        (r * job.filter_columns + first) * LANES + threadIdx.x % LANES;
#pragma unroll
                for (int s = 0; s < SIZE; s++) {
                    const float2 w = weights[s * LANES];
#pragma unroll
                    for (int j = 0; j < 2 * COLUMNS; j++)
                        acc[i * ROW + j] =
                            fmaf(x[j / 2 * STRIDE + s][j % 2], j % 2 ? w.y : w.x, acc[i * ROW + j]);
                }
            }
        }
    }
}

template <class T, int SIZE, int STRIDE, int ROWS, bool BANDS = false>
__global__ void __maxnreg__(registers_for(ROWS)) depthwise_patch(const __grid_constant__ patch_job job)
{
    char *shared = dynamic_shared_memory();
    pdl_trigger();
    int block = job.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x, down = threadIdx.x / LANES;
    const int first_channel = job.slabs.take(block) * SLAB, k = first_channel + threadIdx.x % LANES * 2;
    const int first_column = job.patches[1].take(block) * job.across.value * COLUMNS;
    const int first_row = job.patches[0].take(block) * job.down.value * ROWS,
              first_image = block * job.block_images.value;
    const int column = job.across.take(down) * COLUMNS, own_image = job.block_images.take(down),
              row = down * ROWS;
    const sub_image image(job, first_image + own_image);
    load_weights(job, 0, first_channel, shared);
    const conv_epilogue &e = job.epilogue;
    const float bias[2] = {e.bias[min(k, job.channels - 1)], e.bias[min(k + 1, job.channels - 1)]};
    T *patches = reinterpret_cast<T *>(shared + job.weight_bytes);
    const int first_y = image.output(job, 0, first_row + row),
              first_x = image.output(job, 1, first_column + column), stride = job.window.stride[0];
    const bool has_outputs = down < job.down.value && first_image + own_image < job.images &&
                             k < job.channels && first_y < job.output_size[0] && first_x < job.output_size[1];
    const T *inputs =
        patches +
        (own_image * job.patch_pixels + row * stride * job.patch_columns.value + column * STRIDE) * SLAB +
        threadIdx.x % LANES * 2;
    float acc[ROWS * ROW];

    pdl_wait();
#pragma unroll 1
    for (int band = 0;;) {
        for (int i = 0; i < job.block_images.value && first_image + i < job.images; i++)
            load_patch<T>(job, sub_image(job, first_image + i), first_row * stride + band,
                          first_column * STRIDE, first_channel,
                          reinterpret_cast<char *>(patches + i * job.patch_pixels * SLAB));
        commit_copies();
#pragma unroll
        for (int i = 0; i < ROWS * ROW && band == 0; i++) acc[i] = bias[i % 2];
        wait_for_copies<0>();
        __syncthreads(); /* The patches and the weights are there. */
        if (has_outputs)
            add_band<SIZE, STRIDE, ROWS>(job, min(job.band_rows, job.window.size[0] - band),
                                         image.input(job, 0, (first_row + row) * stride + band), inputs, acc);
        if (!BANDS || (band += job.band_rows) >= job.window.size[0]) break;
        __syncthreads(); /* The next band waits for this one's readers. */
        load_weights(job, band, first_channel, shared);
    }
    if (!has_outputs) return;

    const int room = e.writable_channels - k,
              first_pixel = (image.n * job.output_size[0] + first_y) * job.output_size[1] + first_x;
    /* Calls visit(values, pixels from the first) for each output that is in the image. */
    const auto for_each_output = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            if (first_y + i * job.window.dilation[0] >= job.output_size[0]) break;
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                if (first_x + j * job.window.dilation[1] < job.output_size[1])
                    visit(acc + i * ROW + 2 * j,
                          i * job.window.dilation[0] * job.output_size[1] + j * job.window.dilation[1]);
        }
    };
    finish_runs<T, 2>(e, k, acc, [&] {
        const T *residual = held_pointer(residual_at<T>(e, first_pixel, k));
        for_each_output([&](float *values, int pixel) {
            add_run<2>(residual + pixel * int(e.residual_pitch), 2, values);
        });
    });
    T *to = held_pointer(output_at<T>(e, first_pixel, k));
    const auto store = [&](int channels) {
        for_each_output([&](float *values, int pixel) {
            store_run<2>(values, channels, to + pixel * int(e.output_pitch));
        });
    };
    room > 1 ? store(2) : store(1);
    if (!job.means.base) return;
    float sums[2] = {};
    for_each_output([&](float *values, int) { sums[0] += values[0], sums[1] += values[1]; });
    job.means.store<T>(image.n, unsigned(first_y) / ROWS, unsigned(first_x) / COLUMNS, k, sums);
}

bool has_bands(const window &w)
{
    return w.size[0] * w.size[1] > MOST_BAND_TAPS && w.stride[1] == 1;
}

/* The width of a panel that wastes the fewest taps. */
int panel_of(const problem *p)
{
    const window &w = p->params.conv.window;
    if (has_bands(w)) return BANDED_PANEL;
    int best = 7;
    for (const int size : {9, 5, 3})
        if ((w.stride[1] == 1 || size == 5) && (size > 3 || w.size[1] <= 3) &&
            round_up(w.size[1], size) < round_up(w.size[1], best))
            best = size;
    return best;
}

template <class T, int ROWS> auto kernel_of(int size, const window &w)
{
    if (has_bands(w)) return depthwise_patch<T, BANDED_PANEL, 1, ROWS, true>;
    if (w.stride[1] == 2) return size == 5 ? depthwise_patch<T, 5, 2, ROWS> : depthwise_patch<T, 7, 2, ROWS>;
    return size == 3   ? depthwise_patch<T, 3, 1, ROWS>
           : size == 5 ? depthwise_patch<T, 5, 1, ROWS>
           : size == 7 ? depthwise_patch<T, 7, 1, ROWS>
                       : depthwise_patch<T, 9, 1, ROWS>;
}

/* Of one phase. */
int64_t output_extent(const problem *p, int axis)
{
    return ceil_div(p->output.dims[AXIS_H + axis], p->params.conv.window.dilation[axis]);
}

/* Lacks only the addresses. */
patch_job job_of(const problem *p, const tiling &t)
{
    const conv_sizes z = conv_sizes_of(p);
    const window &w = p->params.conv.window;
    patch_job job = {w,
                     {z.h, z.w},
                     {z.p, z.q},
                     z.c,
                     z.n * w.dilation[0] * w.dilation[1],
                     t.rows,
                     (int)ceil_div(z.s, panel_of(p))};
    job.filter_columns = job.panels * panel_of(p);
    const int bands = has_bands(w) ? (int)ceil_div(z.r * job.filter_columns, MOST_BAND_TAPS) : 1;
    job.band_rows = (int)ceil_div(z.r, bands);
    job.patch_rows = (t.down * t.rows - 1) * w.stride[0] + job.band_rows;
    job.patch_columns = divisor((t.across * COLUMNS - 1) * w.stride[1] + job.filter_columns);
    job.patch_pixels = job.patch_rows * job.patch_columns.value | 1; /* Odd, for the banks again. */
    job.weight_bytes = job.band_rows * job.filter_columns * SLAB * (int)sizeof(float);
    job.shared_bytes = job.weight_bytes + t.images * job.patch_pixels * SLAB * elem_bytes(p->output.type);
    job.threads = (int)round_up(t.across * t.down * t.images * LANES, 32);
    job.slabs = divisor(ceil_div(z.c, SLAB));
    job.patches[0] = divisor(ceil_div(output_extent(p, 0), t.down * t.rows));
    job.patches[1] = divisor(ceil_div(output_extent(p, 1), t.across * COLUMNS));
    job.phases[0] = divisor(w.dilation[0]), job.phases[1] = divisor(w.dilation[1]);
    job.across = divisor(t.across), job.down = divisor(t.down), job.block_images = divisor(t.images);
    job.blocks =
        ceil_div(job.images, t.images) * job.patches[0].value * job.patches[1].value * job.slabs.value;
    job.input_pitch = (int)tensor_pixel_pitch(&p->inputs[CONV_INPUT]);
    return job;
}

kernel_cost estimate(const problem *p, const device_desc *device, const patch_job &job)
{
    const auto &fit = device->calibration->depthwise_patch;
    const window &w = job.window;
    const int bytes = elem_bytes(p->output.type), bands = (int)ceil_div(w.size[0], job.band_rows),
              lines = bands * (job.rows - 1) * w.stride[0] + w.size[0];
    const double patch_bytes = bands * (job.shared_bytes - job.weight_bytes), warps = job.threads / 32;
    const double inputs = lines * job.panels * ((COLUMNS - 1) * w.stride[1] + panel_of(p)),
                 taps = job.rows * w.size[0] * job.filter_columns;
    const double instructions = fit.chunk * patch_bytes / 16 / job.threads + fit.line * lines +
                                fit.input * inputs + fit.tap * taps +
                                job.rows * 2 * COLUMNS * (fit.output + epilogue_instructions(device, p));
    kernel_demand demand = {job.blocks, job.threads, registers_for(job.rows), job.shared_bytes,
                            fit.memory_factor * problem_bytes(p)};
    demand.l2_bytes =
        fit.l2_factor * (bands * job.shared_bytes + job.threads * job.rows * 2.0 * COLUMNS * bytes);
    /* The halves of a warp that lie in different rows take turns at the image's edge. */
    const bool diverges = job.across.value * job.block_images.value % 2 && job.patches[0].value == 1;
    demand.warp_instructions = warps * instructions * (diverges ? fit.divergence_factor : 1);
    demand.stall_clocks = bands * fit.start + fit.instruction_wait * instructions;
    demand.counts_its_ends = true;
    kernel_cost cost = cost_estimate(device, &demand);
    cost_spread_blocks(device, &cost);
    return cost;
}

bool supports(const problem *p)
{
    const window &w = p->params.conv.window;
    for (int axis = 0; axis < 2; axis++)
        if (w.size[axis] > LARGEST_FILTER || w.stride[axis] > (w.dilation[axis] > 1 ? 1 : 2) ||
            w.dilation[axis] > p->output.dims[AXIS_H + axis])
            return false;
    for (const tensor *map : {&p->inputs[CONV_INPUT], &p->inputs[CONV_RESIDUAL], &p->output})
        if (map->rank && map->dims[AXIS_H] * map->dims[AXIS_W] * tensor_pixel_pitch(map) > INT32_MAX)
            return false;
    const bool is_plain_3x3 = w.size[0] == 3 && w.size[1] == 3 && w.dilation[0] * w.dilation[1] == 1;
    return is_aligned_depthwise(p) && !is_plain_3x3;
}

/* Whether count tiles a block is the fewest that need no more blocks. */
bool is_balanced(int64_t tiles, int count)
{
    return count == ceil_div(tiles, ceil_div(tiles, count));
}

int configure(const problem *p, const device_desc *device, kernel_config *configs)
{
    if (!supports(p)) return 0;
    int count = 0;
    const int64_t height = output_extent(p, 0), across = ceil_div(output_extent(p, 1), COLUMNS);
    for (tiling t = {1}; t.rows <= min_i64(TALL, height); t.rows += TALL - 1) {
        if (!suits_tile_means(p, t.rows, COLUMNS)) continue;
        const int64_t down = ceil_div(height, t.rows);
        for (t.across = 1; t.across <= 5; t.across++)
            for (t.down = 1; t.down <= 8; t.down++)
                for (t.images = 1; t.images <= (t.across == across && t.down == down ? 4 : 1);
                     t.images *= 2) {
                    const int tiles = t.across * t.down * t.images;
                    if (!is_balanced(across, t.across) || !is_balanced(down, t.down) || tiles > MOST_TILES ||
                        tiles < min_i64(4, across * down))
                        continue;
                    const patch_job job = job_of(p, t);
                    if (!cost_blocks_per_sm(device, job.threads, registers_for(t.rows), job.shared_bytes) ||
                        job.blocks > INT32_MAX)
                        continue;
                    kernel_config &config = configs[count++];
                    memcpy(config.choice, &t, sizeof t);
                    config.cost = estimate(p, device, job);
                    snprintf(config.label, sizeof config.label, "%dx%d, %dx%dx%d tiles", t.rows, COLUMNS,
                             t.images, t.down, t.across);
                }
    }
    return count;
}

const char *launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    tiling t;
    memcpy(&t, config->choice, sizeof t);
    patch_job job = job_of(p, t);
    job.backwards = args->backwards;
    job.input = args->inputs[CONV_INPUT];
    job.weights = static_cast<const float *>(args->packed);
    job.epilogue = epilogue_of(p, args);
    job.means = tile_means_of(p, args);
    const auto kernel = with_elem_type(p->output.type, [&](auto zero) {
        using T = decltype(zero);
        return t.rows == 1 ? kernel_of<T, 1>(panel_of(p), job.window)
                           : kernel_of<T, TALL>(panel_of(p), job.window);
    });
    return launch_kernel(kernel, {dim3((unsigned)job.blocks), job.threads, config->cost.grid.shared_bytes},
                         args, job);
}

} // namespace

extern "C" const kernel_def conv_depthwise_patch_kernel = {
    .name = "conv_depthwise_patch",
    .family = "depthwise",
    .op = OP_CONV,
    .types = FLOAT_CONV_KERNEL,
    .fusions = EPILOGUE_FUSIONS | FUSE_TILE_MEANS,
    .packing = &depthwise_packing,
    .configure = configure,
    .launch = launch,
};
