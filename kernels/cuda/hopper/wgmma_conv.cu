/* Convolution on Hopper's tensor cores, with no im2col buffer.
 *
 * Computes  y = pool(act(conv(x, w) + conv1x1(side, w') + bias + residual)), with fp32 sums.
 * Product   Output channels are the rows and pixels the columns, since the instruction fixes the rows at 64
 *           and leaves the columns free: tiles fit any batch, and 64 channels already run at full speed.
 * Step      One tap times 128 bytes of input channels. The copy engine gathers the pixels, with zeros for the
 *           padding, so the main loop has no border case. In patch mode it loads a rectangle once, and each
 *           tap reads that at an offset: L2 then delivers a seventh of the bytes for a 3x3 filter.
 * Roles     One or two warpgroups multiply, 64 channels each. Three more warps move weights, pixels and
 *           results, each through its own ring, so that a block loads its next tile while it finishes this
 * one. Split     Where tiles are too few, the blocks of a cluster each sum a part of the steps. fp32 Three
 * tf32 products of high and low parts. Tensor cores truncate their running sum, so it is moved to ordinary
 * registers every few steps. Needs     groups == 1, and pixels that start on multiples of 16 bytes. Weak at
 * Fewer than 32 input channels, which still take a whole step for each tap. */
#include "kernels/cuda/hopper/tensor_map.h"
#include "kernels/cuda/hopper/wgmma_copies.cuh"
#include "kernels/cuda/hopper/wgmma_epilogue.cuh"
#include "kernels/cuda/hopper/wgmma_main_loop.cuh"

#include <string.h>

namespace
{

template <class T, int N, bool FULL_FP32>
__device__ void compute_tiles(const conv_args &a, const block_state &block, int warp)
{
    main_loop<T, N, FULL_FP32> products(a, block, warp / 4);
    ring outputs = block.outputs(a);
    const bool split = a.tiling.split > 1;
    for (int index = blockIdx.x; index < a.tile_count; index += gridDim.x) {
        const tile t = tile_at(a, index);
        const bool first = index == blockIdx.x;
        epilogue<T> finish(a, t, warp);
        if (first && split && !a.layout.inbox_over_stages) {
            cluster_arrive();
            cluster_wait(); /* Every block's inbox is ready. */
        }
        if (first) wait_for_previous_kernel(); /* The waits below have a limit. */
        float sums[N / 2];
        products.sum_tile(block, warp / 4 < t.groups, sums);
        if (split && a.layout.inbox_over_stages) {
            cluster_arrive();
            cluster_wait(); /* Every block has finished with its stages. */
        }
        if (split) finish.template send_sums<N>(sums, block);

        outputs.wait_until_full();
        finish.use_buffer(outputs.buffer, warp);
        if (split)
            finish.write_received_sums(block);
        else if (a.pooled)
            finish.template write_pooled_tile<N>(sums);
        else
            finish.template write_tile<N>(sums);
        if (!activation_is_clip(a.activation)) finish.activate_buffer();
        fence_for_async_readers();
        __syncwarp();
        if (threadIdx.x % 32 == 0) barrier_arrive(outputs.empty());
        outputs.advance();
    }
}

/* A full barrier waits for the thread that fills the stage, and an empty one for every multiplying warp. */
__device__ void init_barriers(const conv_args &a, const block_state &block)
{
    constexpr int RING_BARRIERS = block_state::RINGS * 2 * MAX_STAGES;
    static_assert(RING_BARRIERS < 128, "a thread for each barrier");
    if (threadIdx.x <= RING_BARRIERS)
        barrier_init(block.barriers(a, 0) + 8 * threadIdx.x, threadIdx.x % 2 ? a.tiling.groups * 4 : 1);
    if (threadIdx.x == RING_BARRIERS) barrier_expect(block.inbox_barrier(a), a.layout.inbox_bytes);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    fence_for_async_readers();
    __syncthreads();
}

template <class T, int N, bool FULL_FP32>
__global__
__maxnreg__(WGMMA_REGISTERS(FULL_FP32 ? N : N / 2)) void conv_wgmma(const __grid_constant__ conv_maps maps,
                                                                    const __grid_constant__ conv_args a)
{
    extern __shared__ __align__(1024) char shared[];
    start_next_kernel();
    /* Through a shuffle, the compiler knows that the warp's threads agree. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), copier = warp - a.tiling.groups * 4;
    const int part = blockIdx.z;
    const block_state block = {uint32_t(__cvta_generic_to_shared(shared)), part,
                               a.split.quotient(a.layout.loads * part),
                               a.split.quotient(a.layout.loads * (part + 1))};
    if (copier == 1 && threadIdx.x % 32 < 4) prefetch_map((&maps.input)[threadIdx.x % 32]);
    init_barriers(a, block);
    if (copier < 0) return compute_tiles<T, N, FULL_FP32>(a, block, warp);

    if (a.tiling.split > 1) cluster_arrive();
    if (threadIdx.x % 32 == 0) {
        if (copier == 0) load_weights(a, block);
        if (copier == 1) load_pixels<T>(maps, a, block);
        if (copier == 2) move_outputs<T>(maps, a, block);
    }
    __syncwarp();
    if (a.tiling.split > 1) cluster_wait();
}

using conv_kernel = void (*)(conv_maps, conv_args);

template <class T, bool FULL_FP32, int... SIZES> conv_kernel kernel_among(int pixels)
{
    conv_kernel found = nullptr;
    ((found = pixels == SIZES ? conv_wgmma<T, SIZES, FULL_FP32> : found), ...);
    return found;
}

conv_kernel kernel_for(const problem *p, int pixels)
{
    if (p->precision == PRECISION_FP32) return kernel_among<float, true, 16, 32, 64, 96, 128>(pixels);
    return with_elem_type(p->output.type, [&](auto zero) {
        return kernel_among<decltype(zero), false, 16, 32, 64, 96, 128, 192, 224, 256>(pixels);
    });
}

void find_runs(const wgmma_layout &l, int loads_per_block, load_run (&runs)[4])
{
    const load_run all[] = {{l.main_loads - loads_per_block, STEP_SLICES},
                            {l.main_loads, l.last_main_slices},
                            {l.loads - 1, STEP_SLICES},
                            {l.loads, l.last_side_slices}};
    int count = 0;
    for (const load_run &run : all) {
        if (run.end <= (count ? runs[count - 1].end : 0)) continue;
        if (count == 0 || run.slices != runs[count - 1].slices) count++;
        runs[count - 1] = run;
    }
}

conv_args make_args(const problem *p, const kernel_config *config, const launch_args *args)
{
    const conv_params &conv = p->params.conv;
    const conv_sizes z = conv_sizes_of(p);
    conv_args a = {};
    memcpy(&a.tiling, config->choice, sizeof a.tiling);
    a.layout = wgmma_layout_of(p, &a.tiling);
    const int loads_per_block = a.tiling.patch ? 1 : z.r * z.s;
    a.channel_tiles = divisor(a.layout.channel_tiles);
    a.split = divisor(a.tiling.split);
    a.across = divisor(a.tiling.patch ? a.layout.tiles_across : z.q);
    a.down = divisor(a.tiling.patch ? a.layout.tiles_down : z.p);
    a.taps_per_block = divisor(loads_per_block);
    a.filter_width = divisor(z.s);
    a.window = conv.window;
    memcpy(a.side_stride, conv.side_stride, sizeof a.side_stride);
    a.tile_count = a.layout.channel_tiles * a.layout.pixel_tiles;
    for (int chunk = 0; chunk < a.tiling.pixels / 8; chunk++)
        a.chunk_owners[chunk] = chunk * 8 / a.layout.output_rows;
    a.output_channels = z.k;
    find_runs(a.layout, loads_per_block, a.runs);
    a.input_is_run = z.r * z.s == 1 && conv_is_product(p);
    a.has_residual = problem_has(p, CONV_RESIDUAL);
    a.pooled = conv.fusions & FUSE_MAX_POOL;
    a.backwards = args->backwards;
    a.activation = conv.activation;
    a.clip = activation_clip_part(conv.activation);
    a.weights = static_cast<const char *>(args->packed);
    a.bias = static_cast<const float *>(args->inputs[CONV_BIAS]);
    a.prefetch = static_cast<const char *>(args->prefetch);
    a.prefetch_bytes = int(args->prefetch_bytes / 16 * 16);
    a.prefetch_bytes_per_block =
        int(round_up(ceil_div(a.prefetch_bytes, a.tiling.blocks * a.tiling.split), 1024));
    return a;
}

const char *map_result(const conv_args &a, mapped_tensor of, CUtensorMap *out)
{
    const int columns = PATCH_COLUMNS >> a.pooled, rows = a.layout.output_rows;
    return a.tiling.patch ? map_rectangles(of, columns, rows / columns, out) : map_runs(of, rows, out);
}

const char *make_maps(const problem *p, const conv_args &a, const launch_args *args, conv_maps *maps)
{
    const auto operand = [&](int i) {
        return mapped_tensor{&p->inputs[i], args->inputs[i],
                             p->precision == PRECISION_TF32 && i != CONV_RESIDUAL};
    };
    const window side_window = {{1, 1}, {a.side_stride[0], a.side_stride[1]}, {1, 1}};
    const char *failure =
        a.tiling.patch
            ? map_rectangles(operand(CONV_INPUT), a.layout.patch_width, a.layout.patch_height, &maps->input)
        : a.input_is_run ? map_runs(operand(CONV_INPUT), a.tiling.pixels, &maps->input)
                         : map_windows(operand(CONV_INPUT), &a.window, a.tiling.pixels, &maps->input);
    if (!failure) failure = map_result(a, {&p->output, args->output, false}, &maps->output);
    maps->side_input = maps->residual = maps->output; /* All four are prefetched. */
    if (!failure && a.has_residual) failure = map_result(a, operand(CONV_RESIDUAL), &maps->residual);
    if (!failure && problem_has(p, CONV_SIDE_INPUT))
        failure = map_windows(operand(CONV_SIDE_INPUT), &side_window, a.tiling.pixels, &maps->side_input);
    return failure;
}

} // namespace

const char *wgmma_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const conv_args a = make_args(p, config, args);
    conv_maps maps;
    if (const char *failure = make_maps(p, a, args, &maps)) return failure;
    const launch_shape shape = {dim3(a.tiling.blocks, 1, a.tiling.split),
                                a.tiling.groups * 128 + COPY_THREADS, a.layout.shared_bytes,
                                dim3(1, 1, a.tiling.split)};
    return launch_kernel(kernel_for(p, a.tiling.pixels), shape, args, maps, a);
}
