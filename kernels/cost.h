/* The resource model: from what a launch asks of a GPU to the time that it takes.
 *
 * A kernel states its demand. Each resource then gives a lower limit on the time, and the largest binds.
 * Nothing is timed when a plan is made, so a plan is quick and always the same. */
#ifndef CNNRT_KERNELS_COST_H
#define CNNRT_KERNELS_COST_H

#include "kernels/device.h"
#include "kernels/problem.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { RESERVED_SHARED_BYTES = 1024 }; /* Hopper's reserved_shared_bytes, for its own kernels. */

typedef struct kernel_demand {
    int64_t blocks;
    int threads;         /* Of one block. */
    int registers;       /* Of one thread. */
    int shared_bytes;    /* Of one block. */
    double memory_bytes; /* Of the whole launch, each byte counted once: problem_bytes, as a rule. */

    /* The rest is the work of one block over its whole life, padding included. */
    math_unit unit;
    double multiply_adds;
    double l2_bytes;             /* Between L2 and the SM, either way. */
    double shared_traffic_bytes; /* Read from and written to shared memory. */
    double warp_instructions;
    double stall_clocks;  /* Waits that only another block on the SM can fill: first loads, the epilogue. */
    bool counts_its_ends; /* Its first loads and last stores are among its stalls. Otherwise they are guessed.
                           */
} kernel_demand;

typedef enum cost_limit {
    LIMIT_MATH,
    LIMIT_MEMORY,
    LIMIT_L2,
    LIMIT_SHARED,
    LIMIT_ISSUE,
    LIMIT_LATENCY,
    LIMIT_COUNT
} cost_limit;

/* The room that a launch's blocks take, which decides how it fits beside other launches. */
typedef struct grid_footprint {
    int64_t blocks; /* 0 if it is not known. */
    int threads, registers, shared_bytes;
} grid_footprint;

typedef struct kernel_cost {
    double time_us;
    double limit_us[LIMIT_COUNT]; /* The time if this resource were the only one. */
    cost_limit binding;
    int blocks_per_sm; /* 0: a block does not fit. */
    double waves;
    grid_footprint grid;
    double early_bytes; /* Weights that its blocks wait for, unless they start early enough. */
} kernel_cost;

/* Of one SM. */
double cost_multiply_adds_per_clock(const device_desc *device, math_unit unit);

/* The quickest unit that multiplies this type. ELEM_F32 stands for tf32. */
math_unit cost_unit_for(const device_desc *device, elem_type operands);

/* How many such blocks an SM holds at once, by threads, registers and shared memory. */
int cost_blocks_per_sm(const device_desc *device, int threads, int registers, int shared_bytes);

/* Limits that lie close together get in each other's way. Each squaring brings this nearer the maximum. */
double cost_soft_maximum(const double *values, size_t count, int squarings);

/* For a cost whose times are still in clocks. It also finds the limit that binds. */
kernel_cost cost_from_clocks(const device_desc *device, kernel_cost cost);

kernel_cost cost_estimate(const device_desc *device, const kernel_demand *demand);

/* Blocks that start before the previous kernel ends pile up on the SMs that it left idle, and then take turns
 * while others have nothing to do. This raises a block's shared memory until each SM holds only its share.
 * The launch must then ask for grid.shared_bytes, since the planner fits other steps into what is left. */
void cost_spread_blocks(const device_desc *device, kernel_cost *cost);

/* For a kernel that only streams bytes, on a grid that fills the device, at a fraction of its bandwidth. */
kernel_cost cost_streaming(const device_desc *device, double bytes, double efficiency);

/* The time under which no kernel can do this much work on this device. */
double cost_roofline_us(const device_desc *device, math_unit unit, double flops, double bytes);

/* Of one value, beyond a clip's: for an activation, for a convolution's, and for all that follows its sum. */
double activation_instructions(const device_desc *device, activation act);
double conv_activation_instructions(const device_desc *device, const problem *conv);
double epilogue_instructions(const device_desc *device, const problem *conv);

const char *cost_limit_name(cost_limit limit);

#ifdef __cplusplus
}
#endif

#endif
