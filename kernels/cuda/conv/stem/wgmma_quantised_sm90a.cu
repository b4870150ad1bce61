/* The stem of wgmma_tile.cuh from a quantised input to codes.
 *
 * Why       A product of 8-bit numbers would span 8 taps of a row, which a 3x3 filter leaves mostly empty.
 *           fp16 holds a code less its zero point exactly, fp32 holds the sums exactly, and the padding
 *           is a true 0.
 * Pool      The packing makes every channel's factor positive, so an epilogue that only scales and saturates
 *           follows the pool. */
#include "kernels/cuda/conv/common/requantise.cuh"
#include "kernels/cuda/conv/stem/wgmma_tile.cuh"
#include "kernels/cuda/device/tensor_map.h"

namespace
{

struct stem_codes {
    code_scale input;
    requantisation epilogue;
};

enum epilogue_form { ONLY_SATURATES, FROM_TABLE, GENERAL };

template <int PRODUCTS, epilogue_form FORM> struct quantised_rows : float_pairs {
    const stem_args &a;
    const requantisation &epilogue;
    uint32_t shared, output_row;
    sum_scale scales[2];

    __device__ void convolve(int row, pair (&out)[CHUNKS][2]) const
    {
        float acc[STEM_COLUMNS / 2] = {};
        pin_accumulators(acc);
        wgmma_fence();
        multiply_row<half, PRODUCTS>(a, shared + a.layout.weights_offset, shared + a.layout.patch_offset, row,
                                     acc);
        wgmma_wait(acc);
#pragma unroll
        for (int first = 0; FORM == GENERAL && first < STEM_COLUMNS / 2; first += 16) {
            auto &batch = reinterpret_cast<float(&)[16]>(acc[first]);
#pragma unroll
            for (int i = 0; i < 16; i++) batch[i] = scales[i % 4 / 2].of(batch[i]);
            epilogue.finish<false>(batch, [] {});
        }
        pair_up(acc, out);
    }

    /* Under the 64-byte swizzle. */
    __device__ void write(int column, pair sums) const
    {
        float steps[] = {sums.x, sums.y};
        for (int i = 0; FORM != GENERAL && i < 2; i++) steps[i] = scales[i].of(steps[i]);
        const auto code = [&](int i) {
            return epilogue.look_up<uint8_t>(shared + a.layout.table_offset, steps[i]);
        };
        shared_at<uint16_t>(output_row + column * STEM_CHANNELS +
                            (threadIdx.x / 4 * 2 ^ column / 2 % 4 * 16)) =
            FORM == FROM_TABLE ? __byte_perm(code(0), code(1), 0x40)
                               : saturated_codes(steps[0], steps[1], 0, 0);
    }

    __device__ void start_next_output_row()
    {
        output_row += a.layout.output_row_bytes;
    }
};

template <int PRODUCTS, epilogue_form FORM>
__global__ __maxnreg__(STEM_REGISTERS) void conv_stem_quantised(const __grid_constant__ CUtensorMap output,
                                                                const __grid_constant__ stem_args a,
                                                                const __grid_constant__ stem_codes codes)
{
    extern __shared__ __align__(1024) char memory[];
    const uint32_t shared = __cvta_generic_to_shared(memory);
    const bool first_warp = start_stem(a, output, shared);
    const tile_corner tile(a);
    const sum_scale first = codes.epilogue.of_channel(own_channel()),
                    second = codes.epilogue.of_channel(own_channel() + 1);
    const auto keeping = [patch = shared + a.layout.patch_offset](auto centred) {
        return [=](int index, const float(&cell)[8]) {
            float steps[8];
#pragma unroll
            for (int i = 0; i < 8; i++) steps[i] = centred(cell[i]);
            store_floats(steps, &shared_at<half>(patch + index * CELL_BYTES));
        };
    };
    if (FORM == FROM_TABLE) codes.epilogue.fill_table(shared + a.layout.table_offset, STEM_THREADS);
    pdl_wait_and_trigger();
    if (a.input_is_float)
        load_cells<float>(a, tile,
                          keeping([&](float x) { return nearest_integer(codes.input.steps_of(x)); }));
    else
        load_cells<uint8_t>(a, tile, keeping([&](float code) { return code - codes.input.zero; }),
                            uint8_t(codes.epilogue.input_zero));
    compute_and_store(a, tile, output, shared, first_warp,
                      quantised_rows<PRODUCTS, FORM>{{}, a, codes.epilogue, shared, shared, {first, second}});
}

template <epilogue_form FORM> auto kernel_for(const stem_layout &l)
{
    return l.products_per_row == 1 ? conv_stem_quantised<1, FORM> : conv_stem_quantised<2, FORM>;
}

} // namespace

const char *quantised_stem_launch(const problem *p, const kernel_config *config, const launch_args *args)
{
    const stem_args a(p, config, args);
    const stem_codes codes = {code_scale(p->inputs[CONV_INPUT].quantisation), requantisation(p, args)};
    CUtensorMap output;
    if (const char *failure =
            map_rectangles({&p->output, args->output, false, STEM_CHANNELS}, a.layout.tile[1], 1, &output))
        return failure;
    const requantisation &q = codes.epilogue;
    const bool only_saturates = requantisation_is_plain(p) && !q.rounds && !q.clips && q.output.zero == 0;
    const auto kernel = only_saturates        ? kernel_for<ONLY_SATURATES>(a.layout)
                        : q.table_holds_codes ? kernel_for<FROM_TABLE>(a.layout)
                                              : kernel_for<GENERAL>(a.layout);
    return launch_kernel(kernel, stem_shape(p, a.layout), args, output, a, codes);
}
