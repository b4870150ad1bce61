/* Every measured constant of the resource model, for one architecture.
 *
 * They are fitted together, by tests/bench/refit.sh, so each is an effective value and not the hardware's
 * own. Unless a name or a comment says otherwise, times are in clocks, and rates in bytes a clock for each
 * SM. Every member is a positive double, with a line in sm90.inc. */
#ifndef CNNRT_KERNELS_CALIBRATION_CALIBRATION_H
#define CNNRT_KERNELS_CALIBRATION_CALIBRATION_H

#ifdef __cplusplus
extern "C" {
#endif

/* The limits that every kernel shares. */
typedef struct resources_constants {
    double handover_us;                   /* From one kernel's last store to the next one's first load. */
    double launch_us;                     /* With the start and the end of a typical block. */
    double no_pdl_us;                     /* What both take more without PDL. */
    double memory_efficiency;             /* Of the datasheet's bandwidth. */
    double cached_share;                  /* Of L2: what is still there from the step before. */
    double lone_l2_rate, crowded_l2_rate; /* Of one SM on its own, and when all of them load. */
} resources_constants;

/* Kernels that only move bytes. */
typedef struct streaming_constants {
    double latency_us;
    double vector_efficiency, scalar_efficiency, split_k_efficiency;
} streaming_constants;

/* Steps side by side, after those of the level before. */
typedef struct level_constants {
    double start_us, early_factor, longest_early_us; /* What a block does before it waits for its input. */
    double lead_us; /* A level this long hides all of the next one's start. */
    double pile_up_us, unseen_pile_up_us, short_level_us;
    double queue_factor, queue_us;
    double memory_factor, area_factor, cover_weight;
} level_constants;

/* conv/implicit_gemm/wgmma */
typedef struct wgmma_constants {
    double launch, unpatched_launch, twin_launch, late_start, further_wave;
    double short_block_launch, shallow_ring_launch, lone_group_launch, lone_code_launch;
    double cluster_launch, twin_cluster_launch; /* For each further block of a cluster. */
    double fp32_factor, twin_fp32_factor;       /* A twin multiplies while the other block converts. */
    double pairing;                             /* How soon two blocks share an SM, though others are free. */
    double math_factor, crowded_math_factor, lone_block_factor;
    double step, refilling_step, two_group_step_factor;
    double conversion, conversion_rate; /* Of each load in fp32, into high and low parts. */
    double shared_rate, load_rate, crowded_l2_rate, first_load_rate, store_rate;
    double pixel_latency, memory_latency, weight_latency, residual_latency, single_stage_wait;
    double held_stages; /* Of a ring: those that are being read or released, and not loaded. Under 2. */
    double tap_load_factor, last_tile_relief;
    double epilogue, epilogue_pixel, two_group_pixel_factor, wide_pixel_factor;
    double between_tiles, two_group_between_tiles;
    double exchange, exchange_rate, exchange_barrier; /* Split-K. */
    double cached_share, early_weight_bytes, memory_wait_share, streaming_share;
    double tf32_narrow_launch, tf32_store_wait_share; /* tf32 has the least arithmetic to hide its bytes. */
    double activation_factor;          /* Clocks of a scheduler, for each instruction of an activation. */
    double table_value, general_value; /* Instructions: with a table, and more for all but a plain clip. */
    double padding_fill;               /* Of each load, for a zero point other than 0. */
} wgmma_constants;

/* conv/chain/bottleneck */
typedef struct bottleneck_constants {
    double launch;
    double step, stage, finish, value_wait;      /* What a warpgroup waits for. */
    double value, finish_issue;                  /* Instructions. */
    double activation_factor, requantise_factor; /* On an epilogue's instructions: of floats, and of codes. */
    double shared_rate, load_rate, crowded_l2_rate, weight_latency, panel_latency, residual_latency;
    double memory_factor, cached_share;
} bottleneck_constants;

/* conv/chain/inverted */
typedef struct inverted_constants {
    double expanded, expand_step, filtered, general, output, project_step, piece, copy; /* Instructions. */
    double requantise, activation_factor, shared_factor, math_factor, memory_factor, imbalance;
    double start, first_load_rate, later_wave_share, tail_share;
    double turn_wait, item_wait, residual_wait, load_wait, chunk_wait;
    double filter_wait, project_wait; /* For each instruction. */
} inverted_constants;

/* conv/winograd, in one kernel. A pace is for a block of input channels, and for the end of a tile. */
typedef struct winograd_fused_constants {
    double launch, crowded_factor;    /* Busy SMs lower the clock. */
    double store_rate, residual_rate; /* When all SMs move theirs at once. */
    double fp32[2][2];                /* Paces of 128 channels by 16 rows, and of the other shape. */
    double tf32[2][2];
    double narrow[2][2];
    double activation_factor;
} winograd_fused_constants;

/* conv/winograd, in three kernels. */
typedef struct winograd_staged_constants {
    double launches, crowded_factor, l2_rate, memory_factor, cached_share, weight_factor;
    double scale_block[3], group_store;
} winograd_staged_constants;

/* conv/implicit_gemm, on mma.sync and SIMT. */
typedef struct tiled_constants {
    double sum, step, copy; /* Instructions. */
    double start, stage, barrier, load, far_load;
    double cluster, neighbour;                        /* To add split-K's parts. */
    double operand_share, output_share, shared_share; /* Of the bytes that move. */
    double fp32_share;                                /* Of a warp's instructions on the ordinary cores. */
    double idle_share;                                /* Of the clocks that a block's start and end take. */
    double part_share;   /* Of the time for memory, which each part of a cluster adds. */
    double split_factor; /* On the time, in 3xTF32. */
    double simt_factor;
    double cold_us; /* For weights and code that have left the caches since the last run. */
} tiled_constants;

/* The mma.sync instruction. */
typedef struct mma_constants {
    double rate_share;  /* Of the tensor cores' peak. Where they have instructions of their own, only those
                           reach it. */
    double fp32_factor; /* Splitting operands and adding products overlap little with the products. */
} mma_constants;

/* conv/small_layer */
typedef struct small_layer_constants {
    double input_factor, output_factor; /* On the bytes that move. */
    double early_weight_share, late_weight_share, late_memory_share;
    double warp, load; /* Instructions. */
    double stall, block, busy_sm, output;
    double spreading_us;
    double gate_factor; /* On the input, where it has a gate. */
} small_layer_constants;

/* conv/few_outputs */
typedef struct few_outputs_constants {
    double issue_factor; /* Few warps with long chains issue at less than the full rate. */
    double pass, load;   /* Instructions. */
    double stall, load_stall;
} few_outputs_constants;

/* conv/stem, on mma.sync. */
typedef struct mma_stem_constants {
    double idle_step;    /* Of the tensor cores, for a warp's step: nothing loads while a block multiplies. */
    double memory_share; /* Of the peak. */
    double start, tile, step;
    double shared_factor, wide_shared_factor,
        input_bytes; /* On the traffic with 16 and 32 bits, and for each input. */
    double warp, product, patch_pixel, store, pool_tap; /* Instructions. */
} mma_stem_constants;

/* conv/stem, on wgmma. Of a pair, the second is for floats. */
typedef struct wgmma_stem_constants {
    double cell_bytes, output_factor, operand_factor; /* Traffic. */
    double cell[2], row[2], activation_factor;        /* Instructions. */
    double start[2], load_stall, row_stall[2];
} wgmma_stem_constants;

/* conv/grouped */
typedef struct grouped_constants {
    double round, copy;                                    /* Instructions. */
    double start, patch_rate, round_stall, fragment_stall; /* Each mma waits for the one before. */
} grouped_constants;

/* conv/generic */
typedef struct generic_constants {
    double warp, step; /* Instructions. */
    double start, step_stall;
} generic_constants;

/* Kernels that are described by one thread's life. The groups below count its instructions, and its round
 * trips to memory. */
typedef struct thread_constants {
    double round_trip;
    double clocks_per_instruction; /* A warp on its own. */
} thread_constants;

/* conv/depthwise */
typedef struct depthwise_constants {
    double thread, narrow_load, wide_load, streamed_tap, output;
    double largest_halo, row_trips;
} depthwise_constants;

/* gemm/gemv.cu */
typedef struct gemv_constants {
    double thread, many_rows_factor, trips;
    double pass, cluster_trips, shared_cluster_trips; /* Staging the input. */
    double weights_us, streaming_share, pile_up_share;
} gemv_constants;

/* gemm/cublas.c */
typedef struct cublas_constants {
    double launch_us; /* Its kernels use no PDL, so they neither start early nor let the next one. */
    double efficiency;
} cublas_constants;

/* gemm/tiled_product.cuh */
typedef struct simt_product_constants {
    double thread, load, step_trips;
} simt_product_constants;

/* ops/pool.cu */
typedef struct pool_constants {
    double thread, maximum, average, looped;
    double first_trips, row_trips;
    double bytes_factor, reread_factor;
} pool_constants;

/* ops/elementwise.cu and ops/transpose.cu */
typedef struct elementwise_constants {
    double thread, row, transpose, transpose_value;
    double link; /* For each value. */
} elementwise_constants;

/* ops/shuffle.cu */
typedef struct shuffle_constants {
    double thread, elem, trips;
} shuffle_constants;

/* ops/reduce.cu */
typedef struct reduce_constants {
    double thread, batch, combine_factor;
} reduce_constants;

/* ops/rows.cuh */
typedef struct rows_constants {
    double thread, packet, softmax_elem, soft_argmax_elem, layer_norm_elem, reread_trips;
} rows_constants;

/* ops/resize.cu */
typedef struct resize_constants {
    double any_axes, any_axes_trips;
    double thread, nearest, linear, linear_elem;
} resize_constants;

/* Instructions for one value, beyond those of a clip. */
typedef struct activation_constants {
    double piecewise, special, call;
    double silu_by_tanh;
    double requantise, rounding; /* The parts of a quantised epilogue. */
} activation_constants;

/* conv/narrow */
typedef struct narrow_constants {
    double value, scattered_value, pass, fragment, cell, chunk; /* Instructions. */
    double start, tile_wait, cell_wait, instruction_wait;
    double memory_factor, weight_share, shared_factor;
    double gated_chunk; /* Instructions. */
} narrow_constants;

/* conv/stationary */
typedef struct stationary_constants {
    double tile, step, value, table_value, padding; /* Instructions. */
    double start, weight_rate, round_wait, load_wait, instruction_wait, step_wait;
    double math_factor, shared_factor, memory_factor, load_factor, result_factor;
    double row_bytes; /* What TMA's work for a row is worth, however short that is. */
} stationary_constants;

/* conv/depthwise/patch.cu */
typedef struct depthwise_patch_constants {
    double chunk, line, input, tap, output; /* Instructions. */
    double start, instruction_wait;
    double memory_factor, l2_factor;
    double divergence_factor;
} depthwise_patch_constants;

/* gemm/matmul_mma.cu */
typedef struct matmul_constants {
    double warp, step, scalar_step; /* Instructions. */
    double start, step_wait;
} matmul_constants;

typedef struct calibration {
    resources_constants resources;
    streaming_constants streaming;
    level_constants level;
    wgmma_constants wgmma;
    bottleneck_constants bottleneck;
    inverted_constants inverted;
    winograd_fused_constants winograd_fused;
    winograd_staged_constants winograd_staged;
    tiled_constants tiled;
    mma_constants mma;
    small_layer_constants small_layer;
    few_outputs_constants few_outputs;
    mma_stem_constants mma_stem;
    wgmma_stem_constants wgmma_stem;
    grouped_constants grouped;
    generic_constants generic;
    thread_constants thread;
    depthwise_constants depthwise;
    gemv_constants gemv;
    cublas_constants cublas;
    simt_product_constants simt_product;
    pool_constants pool;
    elementwise_constants elementwise;
    shuffle_constants shuffle;
    reduce_constants reduce;
    rows_constants rows;
    resize_constants resize;
    activation_constants activation;
    narrow_constants narrow;
    stationary_constants stationary;
    depthwise_patch_constants depthwise_patch;
    matmul_constants matmul;
} calibration;

extern const calibration sm80_calibration, sm90_calibration, sm100_calibration;

/* The nearest table, for 90 as compute capability 9.0. */
const calibration *calibration_for(int architecture);

#ifdef __cplusplus
}
#endif

#endif
