/* The steps of a wave run side by side, but each was configured as if it had the GPU to itself. Here they
 * trade their own speed for room, until neither the slowest of them nor their total use of the SMs can fall.
 */
#include "runtime/planner/builder.h"

#include <math.h>

/* Blocks do not pack perfectly. The best value for GoogLeNet's whole graph on an H100 80GB HBM3. */
static const double PACKING_LOSS = 1.25;
enum { ROUNDS = 3 };

typedef struct offers {
    kernel_config configs[MAX_CONFIGS];
    int count;
} offers;

static double eighth_power(double x)
{
    const double fourth = x * x * x * x;
    return fourth * fourth;
}

/* Grows with the wave's time, as the eighth power of a soft maximum, if one step had this cost. */
static double wave_score(const step *steps, int count, int changed, const kernel_cost *changed_cost)
{
    double score = 0, whole_gpu_us = 0;
    for (int i = 0; i < count; i++) {
        const kernel_cost *cost = i == changed ? changed_cost : &steps[i].choice.config.cost;
        score += eighth_power(cost->time_us);
        whole_gpu_us += cost->time_us * fmin(cost->waves, 1);
    }
    return score + eighth_power(PACKING_LOSS * whole_gpu_us);
}

static void improve_step(step *steps, int count, int index, const offers *offered)
{
    kernel_config *chosen = &steps[index].choice.config;
    double best = wave_score(steps, count, index, &chosen->cost);
    for (const kernel_config *c = offered->configs; c != offered->configs + offered->count; c++) {
        const double score = wave_score(steps, count, index, &c->cost);
        if (score >= best) continue;
        best = score;
        *chosen = *c;
    }
}

cnnrt_status share_waves(plan *p, region *scratch)
{
    offers *offered = NULL;
    for (int first = 0, count = 0; first < p->step_count; first += count) {
        step *steps = p->steps + first;
        for (count = 1; first + count < p->step_count && steps[count].stage == steps->stage;) count++;
        if (count == 1) continue;
        if (!offered) offered = region_alloc(scratch, MAX_STAGE_STEPS, sizeof *offered);
        if (!offered) return out_of_memory();
        for (int i = 0; i < count; i++)
            offered[i].count =
                kernel_configure(steps[i].choice.kernel, &steps[i].problem, &p->device, offered[i].configs);
        /* The quickest steps come last, and give way first. */
        for (int round = 0; round < ROUNDS; round++)
            for (int i = count - 1; i >= 0; i--) improve_step(steps, count, i, &offered[i]);
    }
    return CNNRT_OK;
}
