#include "kernels/cost.h"

#include <math.h>
#include <string.h>

static const double ISSUES_PER_CLOCK = 4;

double cost_multiply_adds_per_clock(const device_desc *device, math_unit unit)
{
    return device->multiply_adds_per_clock[unit];
}

math_unit cost_unit_for(const device_desc *device, elem_type operands)
{
    if (!device_has_mma(device, operands)) return MATH_FP32;
    const int bytes = elem_bytes(operands);
    return bytes == 1 ? MATH_TENSOR_8BIT : bytes == 2 ? MATH_TENSOR_16BIT : MATH_TENSOR_TF32;
}

/* Turing's SM, the only one with so little shared memory, also reads it at half the rate. */
static double shared_bytes_per_clock(const device_desc *device)
{
    return device->shared_bytes_per_sm <= 64 * 1024 ? 64 : 128;
}

static double no_pdl_us(const device_desc *device)
{
    return device->has_pdl ? 0 : device->calibration->resources.no_pdl_us;
}

/* Tensors that fit in L2 beside their neighbours are still there from the step before. */
static double memory_us(const device_desc *device, double bytes)
{
    const resources_constants *fit = &device->calibration->resources;
    const double cached = fmin(bytes, fit->cached_share * (double)device->l2_bytes);
    const double l2_bytes_per_us = fit->crowded_l2_rate * device->sm_count * device->clock_ghz * 1e3;
    return cached / l2_bytes_per_us +
           (bytes - cached) / (fit->memory_efficiency * device->memory_gb_per_s * 1e3);
}

int cost_blocks_per_sm(const device_desc *device, int threads, int registers, int shared_bytes)
{
    if (shared_bytes > device->shared_bytes_per_block) return 0;
    const int64_t by_threads = device->threads_per_sm / round_up(threads, 32);
    /* Each of an SM's four schedulers has a quarter of the registers, for whole warps. */
    const int64_t warps_by_registers = device->registers_per_sm / 4 / (round_up(registers, 8) * 32) * 4;
    const int64_t by_shared =
        device->shared_bytes_per_sm / max_i64(shared_bytes + device->reserved_shared_bytes, 1);
    return (int)min_i64(min_i64(by_threads, warps_by_registers / ceil_div(threads, 32)),
                        min_i64(by_shared, 16));
}

double cost_soft_maximum(const double *values, size_t count, int squarings)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double power = values[i];
        for (int j = 0; j < squarings; j++) power *= power;
        sum += power;
    }
    for (int j = 0; j < squarings; j++) sum = sqrt(sum);
    return sum;
}

static cost_limit binding_limit(const kernel_cost *cost)
{
    int longest = 0;
    for (int limit = 1; limit < LIMIT_COUNT; limit++)
        if (cost->limit_us[limit] > cost->limit_us[longest]) longest = limit;
    return (cost_limit)longest;
}

kernel_cost cost_from_clocks(const device_desc *device, kernel_cost cost)
{
    const double us_per_clock = 1e-3 / device->clock_ghz;
    cost.time_us *= us_per_clock;
    for (int i = 0; i < LIMIT_COUNT; i++) cost.limit_us[i] *= us_per_clock;
    cost.binding = binding_limit(&cost);
    return cost;
}

kernel_cost cost_estimate(const device_desc *device, const kernel_demand *demand)
{
    const resources_constants *fit = &device->calibration->resources;
    kernel_cost cost = {.time_us = INFINITY,
                        .grid = {demand->blocks, demand->threads, demand->registers, demand->shared_bytes}};
    cost.blocks_per_sm = cost_blocks_per_sm(device, demand->threads, demand->registers, demand->shared_bytes);
    if (cost.blocks_per_sm == 0) return cost;
    cost.waves = (double)demand->blocks / (device->sm_count * cost.blocks_per_sm);

    /* The launch lasts as long as its busiest SM. */
    const double blocks = (double)ceil_div(demand->blocks, device->sm_count);
    const double us_per_clock = 1e-3 / device->clock_ghz;
    const double math = demand->multiply_adds / cost_multiply_adds_per_clock(device, demand->unit);
    const double l2 = demand->l2_bytes / fit->lone_l2_rate;
    const double shared = demand->shared_traffic_bytes / shared_bytes_per_clock(device);
    const double issue = demand->warp_instructions / ISSUES_PER_CLOCK;
    const double all_l2 = demand->l2_bytes * (double)demand->blocks / device->sm_count / fit->crowded_l2_rate;
    const double block_alone = fmax(fmax(math, l2), fmax(shared, issue)) + demand->stall_clocks;
    cost.limit_us[LIMIT_MATH] = blocks * math * us_per_clock;
    cost.limit_us[LIMIT_MEMORY] = memory_us(device, demand->memory_bytes);
    cost.limit_us[LIMIT_L2] = fmax(blocks * l2, all_l2) * us_per_clock;
    cost.limit_us[LIMIT_SHARED] = blocks * shared * us_per_clock;
    cost.limit_us[LIMIT_ISSUE] = blocks * issue * us_per_clock;
    cost.limit_us[LIMIT_LATENCY] = ceil(cost.waves) * demand->stall_clocks * us_per_clock;
    cost.binding = binding_limit(&cost);

    /* A block's waits add to its own work, and not to that of its SM. */
    double times_us[LIMIT_COUNT];
    memcpy(times_us, cost.limit_us, sizeof times_us);
    times_us[LIMIT_LATENCY] = ceil(cost.waves) * block_alone * us_per_clock;
    cost.time_us = (demand->counts_its_ends ? fit->handover_us : fit->launch_us) + no_pdl_us(device) +
                   cost_soft_maximum(times_us, LIMIT_COUNT, 2);
    return cost;
}

void cost_spread_blocks(const device_desc *device, kernel_cost *cost)
{
    if (!device->has_pdl || cost->blocks_per_sm == 0) return;
    grid_footprint *g = &cost->grid;
    const int64_t share = ceil_div(g->blocks, device->sm_count);
    const int64_t bytes = min_i64(device->shared_bytes_per_sm / (share + 1), device->shared_bytes_per_block);
    g->shared_bytes = (int)max_i64(g->shared_bytes, bytes);
    cost->blocks_per_sm = cost_blocks_per_sm(device, g->threads, g->registers, g->shared_bytes);
    cost->waves = (double)g->blocks / (device->sm_count * cost->blocks_per_sm);
}

kernel_cost cost_streaming(const device_desc *device, double bytes, double efficiency)
{
    kernel_cost cost = {.binding = LIMIT_MEMORY, .blocks_per_sm = 1, .waves = 1};
    cost.limit_us[LIMIT_MEMORY] = memory_us(device, bytes) / efficiency;
    cost.limit_us[LIMIT_LATENCY] = device->calibration->streaming.latency_us;
    if (cost.limit_us[LIMIT_LATENCY] > cost.limit_us[LIMIT_MEMORY]) cost.binding = LIMIT_LATENCY;
    cost.time_us = device->calibration->resources.launch_us + no_pdl_us(device) +
                   cost.limit_us[LIMIT_LATENCY] + cost.limit_us[LIMIT_MEMORY];
    return cost;
}

double cost_roofline_us(const device_desc *device, math_unit unit, double flops, double bytes)
{
    const double flops_per_us =
        2e3 * cost_multiply_adds_per_clock(device, unit) * device->sm_count * device->clock_ghz;
    return fmax(flops / flops_per_us, bytes / (device->memory_gb_per_s * 1e3));
}

double activation_instructions(const device_desc *device, activation act)
{
    const activation_constants *fit = &device->calibration->activation;
    switch (act.kind) {
    case ACT_NONE:
    case ACT_CLIP: return 0;
    case ACT_LEAKY_RELU:
    case ACT_HARD_SIGMOID:
    case ACT_HARD_SWISH: return fit->piecewise;
    case ACT_SIGMOID:
    case ACT_SILU:
    case ACT_MISH:
    case ACT_GELU: return fit->special;
    default: return fit->call;
    }
}

double conv_activation_instructions(const device_desc *device, const problem *conv)
{
    const activation act = conv->params.conv.activation;
    return act.kind == ACT_SILU && elem_bytes(conv_operand_type(conv)) == 2
               ? device->calibration->activation.silu_by_tanh
               : activation_instructions(device, act);
}

double epilogue_instructions(const device_desc *device, const problem *conv)
{
    const activation_constants *fit = &device->calibration->activation;
    return conv_activation_instructions(device, conv) + (problem_has(conv, CONV_RAMP) ? fit->piecewise : 0) +
           (conv_is_quantised(conv) ? fit->requantise : 0) +
           (conv->params.conv.rounding.step != 0 ? fit->rounding : 0);
}

const char *cost_limit_name(cost_limit limit)
{
    static const char *const names[LIMIT_COUNT] = {"math", "memory", "l2", "shared", "issue", "latency"};
    return names[limit];
}
