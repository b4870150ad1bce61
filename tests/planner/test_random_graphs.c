/* Random graphs through the passes, the planner and the CPU executor. Takes "FIRST_SEED [COUNT]". */
#include "tests/planner/eager_device.h"
#include "tests/planner/graph_trial.h"
#include "tests/planner/plan_audit.h"
#include "tests/support/devices.h"

#include <stdio.h>
#include <stdlib.h>

enum { GRAPHS = 1000, FUSION_COUNT = 9 };

static const device_desc cpu = {
    .backend = BACKEND_CPU, .name = "CPU", .sm_count = 1, .clock_ghz = 3, .memory_gb_per_s = 20};

typedef struct tally {
    int plans, faults, operations[OP_COUNT], fusions[FUSION_COUNT], overwritten_residuals, followers;
    int chains[MAX_LINKS + 1], stored_links, made_residuals;
} tally;

static void count_steps(const plan *p, tally *counts)
{
    for (const step *s = p->steps; s != p->steps + p->step_count + p->link_count; s++) {
        counts->chains[problem_links(&s->problem)]++;
        counts->stored_links += s >= p->steps + p->step_count && !s->problem.link.stays_on_chip;
        counts->made_residuals += s->problem.link.residual_from > 0;
        counts->operations[s->problem.op]++;
        counts->followers += s->follows != NO_STEP;
        if (s->problem.op != OP_CONV) continue;
        for (int bit = 0; bit < FUSION_COUNT; bit++)
            counts->fusions[bit] += s->problem.params.conv.fusions >> bit & 1;
        if (!problem_loads(&s->problem, CONV_RESIDUAL) || s->problem.link.stays_on_chip) continue;
        const buffer *old = &p->buffers[s->inputs[CONV_RESIDUAL].buffer],
                     *fresh = &p->buffers[s->output.buffer];
        counts->overwritten_residuals += old->kind == BUFFER_ARENA && fresh->kind == BUFFER_ARENA &&
                                         old->arena_offset == fresh->arena_offset;
    }
}

static void try_plan(const graph_trial *t, const graph *g, const device_desc *device, plan_options options,
                     tally *counts)
{
    plan p, again = {0};
    const bool built =
        plan_for(g, device, &options, &p) == CNNRT_OK && plan_for(g, device, &options, &again) == CNNRT_OK;
    const char *fault = built ? audit_plan(g, &p) : cnnrt_last_error();
    if (!fault && !plans_are_equal(&p, &again)) fault = "a second plan differs";
    const bool segments_backwards = (t->seed + options.keep_steps_apart) % 2;
    if (!fault)
        fault = device == &cpu ? execute_and_judge(g, &p, &t->expectation)
                               : simulate_and_judge(&p, segments_backwards, &t->expectation);
    if (fault) report_fault(t, g, &options, &p, fault);
    counts->plans++;
    counts->faults += fault != NULL;
    count_steps(&p, counts);
    plan_release(&p);
    plan_release(&again);
}

static void try_graph(const graph_trial *t, tally *counts)
{
    static const device_desc *const gpus[] = {&described_h100, &described_a100, &described_h100,
                                              &described_t4};
    const precision in_turn = (precision)(t->seed % 4);
    try_plan(t, &t->original, &cpu, (plan_options){0}, counts);
    try_plan(t, &t->rewritten, &cpu, (plan_options){0}, counts);
    try_plan(t, &t->rewritten, &cpu,
             (plan_options){.precision = t->seed % 2 ? PRECISION_FP16 : PRECISION_BF16}, counts);
    try_plan(t, &t->original, &eager_device, (plan_options){.precision = in_turn}, counts);
    for (precision mode = PRECISION_FP32; mode <= PRECISION_FP16; mode += PRECISION_FP16) {
        try_plan(t, &t->rewritten, &eager_device, (plan_options){.precision = mode}, counts);
        try_plan(t, &t->rewritten, &chaining_device, (plan_options){.precision = mode}, counts);
        for (int apart = 0; apart < 2 && kernel_at(BACKEND_CUDA, 0); apart++)
            try_plan(t, &t->rewritten, gpus[t->seed % COUNT_OF(gpus)],
                     (plan_options){.precision = mode, .keep_steps_apart = apart}, counts);
    }
}

/* A generator that stopped reaching something would otherwise pass unseen. */
static bool reached_everything(const tally *counts)
{
    bool all = counts->overwritten_residuals > 0 && counts->followers > 0 && counts->chains[MAX_LINKS] > 0 &&
               counts->stored_links > 0 && counts->made_residuals > 0;
    /* The operations on indices are in the random graphs of tests/onnx/test_batches.py. */
    for (int op = 0; op < OP_EXACT; op++) all &= counts->operations[op] > 0;
    for (int bit = 0; bit < FUSION_COUNT; bit++) all &= counts->fusions[bit] > 0;
    if (!all) puts("some operation or fusion never came up");
    return all;
}

int main(int argc, char **argv)
{
    const seed_range seeds = seeds_from_arguments(argc, argv, GRAPHS);
    tally counts = {0};
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        graph_trial t;
        if (!graph_trial_create(seed, &t)) continue;
        try_graph(&t, &counts);
        graph_trial_destroy(&t);
    }
    printf("%d plans: %d failed\n", counts.plans, counts.faults);
    return !counts.faults && (argc > 1 || reached_everything(&counts)) ? EXIT_SUCCESS : EXIT_FAILURE;
}
