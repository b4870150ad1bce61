/* How well the planner chooses: its plan against the best that a search by timing finds. Step by step, the
 * search tries every configuration of every kernel, and keeps the one with which the whole network is
 * fastest. A step cannot be timed alone, because it overlaps its neighbours and competes with them for the
 * SMs.
 *
 *     bench_choices MODEL.onnx PRECISION:BATCH[:FAMILIES]... > choices.csv
 *
 * Steps with equal problems change together. With FAMILIES, the plan is made as with --kernels, and each step
 * keeps its kernel. */
#include "runtime/planner/describe.h"
#include "tests/bench/plan_rig.h"
#include "tests/support/devices.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Configurations predicted to take this many times as long as their level's slowest step are left out. */
static const double HOPELESS = 1.8;
static const double QUICK_US = 1000; /* Of timed runs for each configuration, but at least QUICK_RUNS. */
enum { QUICK_RUNS = 2, MOST_RUNS = 200, FINALISTS = 3, FINAL_ROUNDS = 2, VERDICT_ROUNDS = 9 };

static double time_network(const bench *b, size_t runs)
{
    double run_us[MOST_RUNS];
    cudaGraphExec_t network;
    runs = (size_t)min_i64((int64_t)runs, MOST_RUNS);
    require(cuda_capture_steps(b->cuda, b->cuda->own.ports, NULL, &network));
    require(cuda_time_graph(network, b->cuda->stream, runs, run_us));
    cudaGraphExecDestroy(network);
    return median(run_us, runs);
}

static void install_in_all_alike(const bench *b, int index, const candidate *c)
{
    for (int i = index; i < b->engine->plan.step_count; i++)
        if (steps_are_alike(&b->engine->plan, index, i)) install(b, i, c);
}

static void keep_if_among_fastest(candidate c, candidate finalists[FINALISTS])
{
    for (int i = 0; i < FINALISTS; i++) {
        if (finalists[i].kernel && finalists[i].network_us <= c.network_us) continue;
        const candidate displaced = finalists[i];
        finalists[i] = c;
        c = displaced;
        if (!c.kernel) return;
    }
}

static void print_row(const bench *b, int index, const candidate *c, const char *role)
{
    char work[256];
    problem_describe(&b->engine->plan.steps[index].problem, work, sizeof work);
    printf("%s,%s,%d,\"%s\",%s,%s,\"%s\",%.2f,%.2f\n", b->model_name, b->label, index, work, role,
           c->kernel->name, c->config.label, c->config.cost.time_us, c->network_us);
}

static void try_kernel(const bench *b, int index, const kernel_def *kernel, double hopeless_us,
                       candidate finalists[FINALISTS])
{
    static kernel_config configs[MAX_CONFIGS];
    const problem *p = &b->engine->plan.steps[index].problem;
    const int count = kernel_configure(kernel, p, &b->engine->plan.device, configs);
    for (const kernel_config *config = configs; config != configs + count; config++) {
        if (config->cost.time_us > hopeless_us || (kernel->prepare && kernel->prepare(p, config))) continue;
        candidate c = {.kernel = kernel, .config = *config};
        install_in_all_alike(b, index, &c);
        c.network_us = time_network(b, b->quick_runs);
        print_row(b, index, &c, "tried");
        keep_if_among_fastest(c, finalists);
    }
}

/* The fastest of many quick timings is partly luck, so the finalists meet the plan so far again, in turns. */
static void hold_final(const bench *b, int index, candidate *so_far, candidate finalists[FINALISTS])
{
    candidate *best = &so_far[index];
    best->network_us = 0;
    for (int i = 0; i < FINALISTS; i++) finalists[i].network_us = 0;
    for (int round = 0; round < FINAL_ROUNDS; round++) {
        restore_plan(b, so_far);
        best->network_us += time_network(b, 2 * b->quick_runs) / FINAL_ROUNDS;
        for (candidate *c = finalists; c != finalists + FINALISTS && c->kernel; c++) {
            install_in_all_alike(b, index, c);
            c->network_us += time_network(b, 2 * b->quick_runs) / FINAL_ROUNDS;
        }
    }
    print_row(b, index, best, "planned");
    for (candidate *c = finalists; c != finalists + FINALISTS && c->kernel; c++)
        if (c->network_us < best->network_us) best = c;
    print_row(b, index, best, "kept");
    restore_plan(b, so_far);
    if (best != &so_far[index]) install_in_all_alike(b, index, best);
}

static void search_step(const bench *b, int index)
{
    const plan *p = &b->engine->plan;
    candidate *so_far = save_plan(p), finalists[FINALISTS] = {0};
    double slowest_us = 0;
    for (int i = 0; i < p->step_count; i++)
        if (p->steps[i].level == p->steps[index].level)
            slowest_us = fmax(slowest_us, so_far[i].config.cost.time_us);
    for (size_t i = 0; kernel_at(BACKEND_CUDA, i); i++) {
        const kernel_def *kernel = kernel_at(BACKEND_CUDA, i);
        if (may_replace(b, so_far[index].kernel, kernel, &p->steps[index].problem))
            try_kernel(b, index, kernel, HOPELESS * slowest_us, finalists);
    }
    hold_final(b, index, so_far, finalists);
    free(so_far);
}

/* Both plans are timed afresh and in turns, so that neither the search's luck nor the GPU's warming counts.
 */
static void print_verdict(const bench *b, const candidate *planned, const candidate *found)
{
    double planned_us[VERDICT_ROUNDS], found_us[VERDICT_ROUNDS];
    for (int round = 0; round < VERDICT_ROUNDS; round++) {
        restore_plan(b, planned);
        planned_us[round] = time_network(b, 4 * b->quick_runs);
        restore_plan(b, found);
        found_us[round] = time_network(b, 4 * b->quick_runs);
    }
    const double ours = median(planned_us, VERDICT_ROUNDS), best = median(found_us, VERDICT_ROUNDS);
    fprintf(stderr, "%s %s on %s: planned %.1f us, found %.1f us, %.1f%% apart\n", b->model_name, b->label,
            b->engine->plan.device.name, ours, best, 100 * (ours / best - 1));
}

static void bench_plan(bench *b)
{
    const plan *p = &b->engine->plan;
    candidate *planned = save_plan(p);
    b->quick_runs = (size_t)fmax(QUICK_RUNS, QUICK_US / time_network(b, QUICK_RUNS));
    for (int index = 0; index < p->step_count; index++) {
        int first_alike = 0;
        while (!steps_are_alike(p, first_alike, index)) first_alike++;
        if (first_alike == index) search_step(b, index);
    }
    candidate *found = save_plan(p);
    print_verdict(b, planned, found);
    free(planned);
    free(found);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return fprintf(stderr, "usage: bench_choices MODEL.onnx PRECISION:BATCH[:FAMILIES]...\n"), 2;
    require_gpu();
    cnnrt_model *model;
    require(cnnrt_model_load_file(argv[1], &model));
    puts("model,case,step,work,role,kernel,config,predicted_us,network_us");
    for (int i = 2; i < argc; i++) {
        bench b = bench_create(model, argv[1], argv[i]);
        bench_plan(&b);
        bench_destroy(&b);
    }
    cnnrt_model_destroy(model);
    return EXIT_SUCCESS;
}
