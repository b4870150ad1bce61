/* Convolution as an implicit GEMM on the tensor cores, by mma.sync.
 *
 * Computes  y = act(conv(x, w) + bias + residual) in any precision, with fp32 accumulators,
 *           or on codes with int32 ones and the epilogue of requantise.cuh.
 * Needs     Input pixels aligned to 16 bytes, and a filter of up to 16 x 16. Any strides, pads and dilation.
 * Tile      From 32 x 32 to 256 x 128. A step is 128 or 64 bytes of each row, in fragments of 32 bytes,
 *           so the same loads serve every type.
 * Forms     Whole steps have the fewest barriers. Half steps let two large tiles share an SM of 100 KiB,
 *           where each hides the other's start and end. Turing's form takes half steps through registers,
 *           and multiplies each fragment in shallow products. Later cards can run it too.
 * Weak at   Hopper, where mma.sync reaches about 60% of the tensor cores' rate.
 * Rejected  Tiles of 192 x 128 and 64 x 128: on an H100 they gain a network 1%, or 3% on codes.
 */
#ifndef CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_MMA_MMA_CUH
#define CNNRT_KERNELS_CUDA_CONV_IMPLICIT_GEMM_MMA_MMA_CUH

#include "kernels/cuda/conv/common/fragment.cuh"
#include "kernels/cuda/conv/implicit_gemm/tile_loader.cuh"
#include "kernels/cuda/conv/implicit_gemm/tile_output.cuh"

enum mma_form { WHOLE_STEPS, HALF_STEPS, TURING };

template <product_mode MODE, mma_form FORM, int PIXELS, int CHANNELS, int WARP_PIXELS, int WARP_CHANNELS,
          int STAGES, int REGISTERS, int ACC_ROWS = PIXELS>
struct mma_tile {
    __host__ __device__ static constexpr tile_shape shape()
    {
        const int chunks = FORM == WHOLE_STEPS ? MMA_STEP_CHUNKS : MMA_HALF_STEP_CHUNKS;
        return {PIXELS, CHANNELS,  WARP_PIXELS, WARP_CHANNELS, STAGES,         chunks,
                8,      REGISTERS, ACC_ROWS,    true,          FORM == TURING, MODE == ON_CODES};
    }
};

/* 32 bytes of each of a warp's pixels and channels, in blocks of 16 rows. */
template <class Tile> struct mma_fragment {
    static constexpr int DOWN = Tile::shape().warp_pixels / 16, ACROSS = Tile::shape().warp_channels / 16;
    static constexpr int BLOCK_BYTES = 16 * Tile::shape().row_bytes();
    static constexpr bool SHALLOW = Tile::shape().through_registers;
    uint32_t inputs[DOWN][4], weights[2 * ACROSS][2];

    /* The offsets are those of the lane's row and chunk within the stage. */
    __device__ void load(const char *stage, int input_offset, int weight_offset)
    {
#pragma unroll
        for (int i = 0; i < DOWN; i++) load_matrices(stage + input_offset + i * BLOCK_BYTES, inputs[i]);
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
            uint32_t words[4];
            load_matrices(stage + weight_offset + j * BLOCK_BYTES, words);
#pragma unroll
            for (int v = 0; v < 4; v++) weights[2 * j + v / 2][v % 2] = words[v];
        }
    }

    template <product_mode MODE, class Sum> __device__ void multiply(Sum (&acc)[DOWN][2 * ACROSS][4]) const
    {
        if constexpr (SHALLOW) {
            /* A chunk at a time, so that no product waits for the last. */
#pragma unroll
            for (int n = 0; n < 2 * DOWN; n++) {
                const int chunk = n / DOWN, i = n % DOWN;
#pragma unroll
                for (int j = 0; j < 2 * ACROSS; j++)
                    shallow_mma_16x8<storage_of<MODE>>(acc[i][j], inputs[i][2 * chunk],
                                                       inputs[i][2 * chunk + 1], weights[j][chunk]);
            }
        } else {
#pragma unroll
            for (int i = 0; i < DOWN; i++) multiply_fragment<MODE>(inputs[i], weights, acc[i]);
        }
    }
};

template <int STEP_CHUNKS> __device__ inline int swizzled_offset(int row, int chunk)
{
    return (row * STEP_CHUNKS + (chunk ^ MMA_SWIZZLE(row, STEP_CHUNKS))) * CHUNK_BYTES;
}

/* Stores those of a warp's accumulators whose rows are in shared memory. Its first is at row and column. */
template <class Output, int ROWS, bool ALL, class Sum, int DOWN, int BLOCKS>
__device__ inline void store_accumulators(const Sum (&acc)[DOWN][BLOCKS][4], int row, int column)
{
    const unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * DOWN; i++) { /* A lane has two columns of each block, in rows lane / 4 + 8 i. */
        if (!ALL && (unsigned)(row + i / 2 * 16) >= ROWS) continue;
#pragma unroll
        for (int j = 0; j < BLOCKS; j++) {
            const Sum *pair = acc[i / 2][j] + i % 2 * 2;
            Sum *to = Output::acc_at(row + i * 8 + lane / 4, column + j * 8 + lane % 4 * 2);
            *reinterpret_cast<std::conditional_t<std::is_same_v<Sum, int>, int2, float2> *>(to) = {pair[0],
                                                                                                   pair[1]};
        }
    }
}

template <product_mode MODE, class Tile>
__global__ void __maxnreg__(Tile::shape().registers) conv_mma(const __grid_constant__ tiled_args a)
{
    constexpr tile_shape SHAPE = Tile::shape();
    constexpr int STEP_FRAGMENTS = SHAPE.row_bytes() / FRAGMENT_BYTES;
    using fragment = mma_fragment<Tile>;
    using output = tile_output<storage_of<MODE>, Tile>;
    if (IS_TURING_CODE && !SHAPE.through_registers) return;
    pdl_trigger();
    const tile_place place = place_of_block(a, SHAPE.pixels, SHAPE.channels);

    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int row = warp / SHAPE.warps_across() * SHAPE.warp_pixels;
    const int column = warp % SHAPE.warps_across() * SHAPE.warp_channels;
    /* mma wants the inputs' four matrices down and then across, and the weights' across and then down. */
    const int inputs = swizzled_offset<SHAPE.step_chunks>(row + lane % 16, lane / 16);
    const int weights =
        swizzled_offset<SHAPE.step_chunks>(SHAPE.pixels + column + lane / 16 * 8 + lane % 8, lane / 8 % 2);
    tile_loader<storage_of<MODE>, Tile> loader(a, place, SHAPE.stages);

    /* Fragments are loaded one ahead, so a stage is free again before its last multiplication. */
    accumulator_of<storage_of<MODE>> acc[fragment::DOWN][2 * fragment::ACROSS][4] = {};
    fragment next;
    int stage = 0;
    loader.template wait_for_step<SHAPE.stages - 1>(stage);
    next.load(loader.ring(), inputs, weights);
#pragma unroll 1
    for (int left = place.steps; left > 0; left--) {
#pragma unroll(MODE == PRECISION_FP32 ? 1 : STEP_FRAGMENTS) /* Split operands would spill. */
        for (int i = 1; i < STEP_FRAGMENTS; i++) {
            const fragment now = next;
            next.load(loader.ring() + stage, inputs ^ i * FRAGMENT_BYTES, weights ^ i * FRAGMENT_BYTES);
            now.template multiply<MODE>(acc);
        }
        const fragment last = next;
        const int free_stage = stage;
        stage = loader.stage_after(stage);
        /* The next step is there, and everyone has left this one. */
        loader.template wait_for_step<SHAPE.stages - 2>(stage, left > 1);
        next.load(loader.ring() + stage, inputs, weights); /* Unused after the last step. */
        loader.load_step(free_stage, left > SHAPE.stages);
        last.template multiply<MODE>(acc);
    }

    loader.leave_ring(); /* Everyone has left the stages, which the accumulators overwrite. */
    if constexpr (SHAPE.acc_rows == SHAPE.pixels) {
        store_accumulators<output, SHAPE.acc_rows, true>(acc, row, column);
        output::write(a, place);
    } else {
#pragma unroll 1
        for (int first = 0; first < place.pixels; first += SHAPE.acc_rows) {
            if (first > 0) __syncthreads(); /* Everyone has read the round before. */
            store_accumulators<output, SHAPE.acc_rows, false>(acc, row - first, column);
            output::write(a, place.rows(first, SHAPE.acc_rows));
        }
    }
}

template <product_mode MODE, mma_form FORM, int... SIZES> constexpr tiled_kernel mma_instance()
{
    using tile = mma_tile<MODE, FORM, SIZES...>;
    return {tile::shape(), conv_mma<MODE, tile>};
}

/* The instances for the modes that take one product. 256 x 128 reads a quarter less from L2 for each product
 * than the first, and needs 145 KiB. 96 x 128 fills the last wave where 128 pixels would not. */
template <product_mode MODE>
constexpr tiled_kernel mma_kernels[] = {
    mma_instance<MODE, WHOLE_STEPS, 128, 128, 64, 64, 3, 255>(),
    mma_instance<MODE, WHOLE_STEPS, 128, 64, 64, 32, 3, 168>(),
    mma_instance<MODE, WHOLE_STEPS, 128, 32, 32, 32, 3, 128>(),
    mma_instance<MODE, WHOLE_STEPS, 64, 64, 32, 32, 3, 128>(),
    mma_instance<MODE, WHOLE_STEPS, 32, 64, 32, 16, 6, 96>(),
    mma_instance<MODE, WHOLE_STEPS, 32, 32, 16, 16, 8, 96>(),
    mma_instance<MODE, WHOLE_STEPS, 256, 128, 64, 64, 3, 255>(),
    mma_instance<MODE, WHOLE_STEPS, 96, 128, 48, 64, 3, 255>(),
};

/* The second gives a layer of 64 channels warps of 64 x 64, which read a third less from shared memory. */
template <product_mode MODE>
constexpr tiled_kernel mma_half_step_kernels[] = {
    mma_instance<MODE, HALF_STEPS, 128, 128, 64, 64, 3, 255, 64>(),
    mma_instance<MODE, HALF_STEPS, 256, 64, 64, 64, 4, 255, 128>(),
};

/* None takes more than 32 KiB, which is half of an SM's. */
template <product_mode MODE>
constexpr tiled_kernel mma_turing_kernels[] = {
    mma_instance<MODE, TURING, 128, 128, 64, 64, 2, 255, 32>(),
    mma_instance<MODE, TURING, 128, 64, 64, 32, 2, 255, 64>(),
    mma_instance<MODE, TURING, 128, 32, 32, 32, 2, 168, 64>(),
    mma_instance<MODE, TURING, 64, 64, 32, 32, 2, 128, 32>(),
    mma_instance<MODE, TURING, 32, 32, 16, 16, 2, 96>(),
};

warp_work mma_work_of(const tile_shape &shape, const problem *p, const device_desc *device);

template <size_t COUNT> constexpr tiled_family mma_family_of(const tiled_kernel (&kernels)[COUNT])
{
    return {kernels, COUNT, mma_work_of};
}

/* Each mode has a file of its own, so that they compile side by side. */
extern const tiled_family mma_fp32_family, mma_tf32_family, mma_fp16_family, mma_bf16_family;
extern const tiled_family mma_fp16_half_step_family, mma_bf16_half_step_family, mma_fp16_turing_family;
extern const tiled_family mma_int8_family, mma_int8_half_step_family, mma_int8_turing_family;

#endif
