/* Times the levels of a network's plan, and what each step would gain or lose with another choice.
 *
 *     collect_timings MODEL.onnx PRECISION:BATCH[:FAMILIES]... > timings.txt
 *
 * A stamp beside a step gives it longer to start, and so hides much of what sets quick choices apart. A swap
 * is therefore timed in a window of three segments, whose middle one has the step. A run has many windows,
 * and one swap in each. timings.h has the format, and collect.sh the usual networks. */
#include "runtime/planner/choose/level_time.h"
#include "tests/bench/plan_rig.h"
#include "tests/bench/timings.h"
#include "tests/support/devices.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Of a step: the choices that are predicted to be best, and as many as may join them. */
enum { BEST_SWAPS = 9, MOST_OFFERS = 4 * MAX_CONFIGS };
enum { WINDOW_SEGMENTS = 3, FEWEST_SAMPLES = 2, MOST_SAMPLES = 7, PLANNED_EVERY = 8 };
static const double SAMPLING_US = 2100; /* For each run. */
/* A choice that is predicted to lose this share of its level's time, and this much more, is left out. */
static const double HOPELESS_SHARE = 0.6, HOPELESS_US = 1.5;

/* Each one's network_us is what it adds to the plan's time: first as predicted, and then as measured. */
typedef struct swaps {
    candidate of[MOST_SWAPS];
    int count;
} swaps;

typedef struct collection {
    const bench *bench;
    const plan *plan;
    candidate *planned;
    swaps *swaps;
    double *level_us;
    size_t samples;
} collection;

static int quickest_first(const void *left, const void *right)
{
    const double a = ((const candidate *)left)->network_us, b = ((const candidate *)right)->network_us;
    return (a > b) - (a < b);
}

static bool is_same_choice(const candidate *a, const candidate *b)
{
    return a->kernel == b->kernel && strcmp(a->config.label, b->config.label) == 0;
}

/* index is the step's in the plan, and position its in its level. */
static int list_offers(const collection *c, neighbourhood n, int index, int position, candidate *offers)
{
    static kernel_config configs[MAX_CONFIGS];
    const problem *p = &c->plan->steps[index].problem;
    const double planned_us = neighbourhood_us(&n),
                 hopeless_us = HOPELESS_SHARE * slowest_step_us(&n.own) + HOPELESS_US;
    int count = 0;
    for (size_t row = 0; kernel_at(BACKEND_CUDA, row); row++) {
        const kernel_def *kernel = kernel_at(BACKEND_CUDA, row);
        if (!may_replace(c->bench, c->planned[index].kernel, kernel, p)) continue;
        for (int i = kernel_configure(kernel, p, n.device, configs) - 1; i >= 0 && count < MOST_OFFERS; i--) {
            n.own.of[position] = &configs[i].cost;
            offers[count] = (candidate){kernel, configs[i], neighbourhood_us(&n) - planned_us};
            count +=
                offers[count].network_us < hopeless_us && !is_same_choice(&offers[count], &c->planned[index]);
        }
    }
    qsort(offers, (size_t)count, sizeof *offers, quickest_first);
    return count;
}

static bool has_kernel(const swaps *s, const kernel_def *kernel)
{
    for (int i = 0; i < s->count; i++)
        if (s->of[i].kernel == kernel) return true;
    return false;
}

static void take_offer(const problem *p, candidate *offers, int *count, int index, swaps *s)
{
    const candidate *offer = &offers[index];
    if (!offer->kernel->prepare || !offer->kernel->prepare(p, &offer->config)) s->of[s->count++] = *offer;
    memmove(offers + index, offers + index + 1, (size_t)(--*count - index) * sizeof *offers);
}

/* The best, then each other kernel's best, and then some at random, in case the model is far off. */
static void pick_swaps(const collection *c, const neighbourhood *n, int index, int position,
                       random_stream *random)
{
    static candidate offers[MOST_OFFERS];
    const problem *p = &c->plan->steps[index].problem;
    swaps *s = &c->swaps[index];
    int count = list_offers(c, *n, index, position, offers);
    for (int i = 0; i < count && s->count < MOST_SWAPS;) {
        if (s->count < BEST_SWAPS || !has_kernel(s, offers[i].kernel))
            take_offer(p, offers, &count, i, s);
        else
            i++;
    }
    while (count && s->count < MOST_SWAPS)
        take_offer(p, offers, &count, (int)random_int(random, 0, random_int(random, 0, count - 1)), s);
}

static void time_parts(const collection *c, const int *ends, int parts, double *part_us)
{
    double *samples = allocate_or_exit((int64_t)parts * MOST_SAMPLES, sizeof *samples);
    require(cuda_time_parts(c->bench->cuda, (timeline){.ends = ends, .parts = (size_t)parts}, c->samples,
                            samples));
    for (int i = 0; i < parts; i++) part_us[i] = median(samples + (size_t)i * c->samples, c->samples);
    free(samples);
}

static void time_levels(collection *c)
{
    int *ends = allocate_or_exit(c->plan->step_count, sizeof *ends), levels = 0;
    for (int first = 0; first < c->plan->step_count; first = ends[levels++])
        ends[levels] = level_end(c->plan, first);
    c->samples = MOST_SAMPLES;
    time_parts(c, ends, levels, c->level_us);
    double total_us = 0;
    for (int i = 0; i < levels; i++) total_us += c->level_us[i];
    c->samples = (size_t)fmax(FEWEST_SAMPLES, fmin(SAMPLING_US / total_us, MOST_SAMPLES));
    free(ends);
}

/* One way to cut the plan into windows. Those at the network's ends may have no middle. */
typedef struct windows {
    int *ends, *middles, count; /* A middle is its segment's first step, or NO_STEP. */
    int turns;                  /* The most swaps that a window has. */
} windows;

static windows cut_into_windows(const collection *c, int shift)
{
    const plan *p = c->plan;
    windows w = {.ends = allocate_or_exit(p->step_count, sizeof(int)),
                 .middles = allocate_or_exit(p->step_count, sizeof(int))};
    for (int first = 0; first < p->step_count; first = w.ends[w.count - 1]) {
        const int position = (p->steps[first].segment + shift) % WINDOW_SEGMENTS, end = segment_end(p, first);
        if (position == 0 || first == 0) w.middles[w.count++] = NO_STEP;
        w.ends[w.count - 1] = end;
        if (position != WINDOW_SEGMENTS / 2) continue;
        w.middles[w.count - 1] = first;
        int turns = 0;
        for (int i = first; i < end; i++) turns += c->swaps[i].count;
        w.turns = (int)max_i64(w.turns, turns);
    }
    return w;
}

/* The swap that a window has in this turn, or NULL. *index is its step. */
static candidate *swap_in_turn(const collection *c, int middle, int turn, int *index)
{
    if (middle == NO_STEP) return NULL;
    for (*index = middle; *index < segment_end(c->plan, middle); turn -= c->swaps[(*index)++].count)
        if (turn < c->swaps[*index].count) return &c->swaps[*index].of[turn];
    return NULL;
}

static void time_turn(const collection *c, const windows *w, int turn, double *window_us)
{
    int index;
    for (int i = 0; i < w->count; i++) {
        const candidate *swap = swap_in_turn(c, w->middles[i], turn, &index);
        if (swap) install(c->bench, index, swap);
    }
    time_parts(c, w->ends, w->count, window_us);
    for (int i = 0; i < w->count; i++)
        if (swap_in_turn(c, w->middles[i], turn, &index)) install(c->bench, index, &c->planned[index]);
}

/* The plan itself is timed between the turns, since the GPU's pace drifts. */
static void time_swaps(const collection *c, const windows *w)
{
    const int rounds = w->turns / PLANNED_EVERY + 2;
    double *turn_us = allocate_or_exit((int64_t)w->count * (w->turns + rounds), sizeof *turn_us),
           *planned_us = turn_us + (size_t)w->count * w->turns,
           *samples = allocate_or_exit(rounds, sizeof *samples);
    for (int round = 0, turn = 0; round < rounds; round++) {
        time_parts(c, w->ends, w->count, planned_us + (size_t)round * w->count);
        for (; turn < min_i64((round + 1L) * PLANNED_EVERY, w->turns); turn++)
            time_turn(c, w, turn, turn_us + (size_t)turn * w->count);
    }
    for (int i = 0; i < w->count; i++) {
        for (int round = 0; round < rounds; round++) samples[round] = planned_us[round * w->count + i];
        const double usual_us = median(samples, (size_t)rounds);
        candidate *swap;
        for (int turn = 0, index; (swap = swap_in_turn(c, w->middles[i], turn, &index)); turn++)
            swap->network_us = turn_us[turn * w->count + i] - usual_us;
    }
    free(samples);
    free(turn_us);
}

/* Slot 0 is the plan's own. NULL past the last swap. */
static const candidate *choice_in_slot(const collection *c, int at)
{
    const int index = at / (MOST_SWAPS + 1), slot = at % (MOST_SWAPS + 1);
    return slot == 0                       ? &c->planned[index]
           : slot <= c->swaps[index].count ? &c->swaps[index].of[slot - 1]
                                           : NULL;
}

/* Writes each problem and each of its choices once, and numbers the choices: {steps, 1 + MOST_SWAPS}. */
static void write_choices(const collection *c, int *numbers)
{
    const int slots = MOST_SWAPS + 1, all = c->plan->step_count * slots;
    int *alike = allocate_or_exit(all, sizeof *alike);
    for (int i = 0; i < all; i++) numbers[i] = -1;
    for (int index = 0, next = 0; index < c->plan->step_count; index++) {
        if (numbers[index * slots] >= 0) continue;
        write_problem(&c->plan->steps[index].problem);
        int count = 0;
        for (int i = index * slots; i < all; i++)
            if (choice_in_slot(c, i) && steps_are_alike(c->plan, i / slots, index)) alike[count++] = i;
        for (size_t row = 0; kernel_at(BACKEND_CUDA, row); row++) {
            for (int i = 0; i < count; i++) {
                const candidate *own = choice_in_slot(c, alike[i]);
                if (numbers[alike[i]] >= 0 || own->kernel != kernel_at(BACKEND_CUDA, row)) continue;
                printf("choice %s %s\n", own->kernel->name, own->config.label);
                for (int j = i; j < count; j++)
                    if (is_same_choice(own, choice_in_slot(c, alike[j]))) numbers[alike[j]] = next;
                next++;
            }
        }
    }
    free(alike);
}

static void write_case(const collection *c)
{
    const plan *p = c->plan;
    const char *name = c->bench->model_name;
    int *numbers = allocate_or_exit(p->step_count * (MOST_SWAPS + 1L), sizeof *numbers);
    printf("case %.*s %s\n", (int)strcspn(name, "."), name, c->bench->label);
    write_choices(c, numbers);
    for (int i = 0; i < p->step_count; i++) {
        const int *own = numbers + i * (MOST_SWAPS + 1L), level = p->steps[i].level;
        if (i == 0 || level != p->steps[i - 1].level) printf("level %.3g\n", c->level_us[level]);
        printf("step %d", own[0]);
        for (int j = 0; j < c->swaps[i].count; j++) {
            const double us = c->swaps[i].of[j].network_us;
            printf(" %d:%.*f", own[1 + j], fabs(us) < 2 ? 2 : 1, us);
        }
        putchar('\n');
    }
    free(numbers);
}

static void collect(const bench *b)
{
    const plan *p = &b->engine->plan;
    collection c = {.bench = b,
                    .plan = p,
                    .planned = save_plan(p),
                    .swaps = allocate_or_exit(p->step_count, sizeof *c.swaps),
                    .level_us = allocate_or_exit(p->step_count, sizeof *c.level_us)};
    random_stream random = {(uint64_t)p->step_count};
    neighbourhood n = {.device = &p->device};
    for (int first = 0; first < p->step_count; first += n.own.count) {
        neighbourhood_enter(&n, p, first);
        for (int i = 0; i < n.own.count; i++) pick_swaps(&c, &n, first + i, i, &random);
    }
    time_levels(&c);
    for (int shift = 0; shift < WINDOW_SEGMENTS; shift++) {
        const windows w = cut_into_windows(&c, shift);
        time_swaps(&c, &w);
        free(w.middles);
        free(w.ends);
    }
    write_case(&c);
    free(c.level_us);
    free(c.swaps);
    free(c.planned);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return fprintf(stderr, "usage: collect_timings MODEL.onnx PRECISION:BATCH[:FAMILIES]...\n"), 2;
    const device_desc device = require_gpu();
    cnnrt_model *model;
    require(cnnrt_model_load_file(argv[1], &model));
    write_device(&device);
    for (int i = 2; i < argc; i++) {
        const bench b = bench_create(model, argv[1], argv[i]);
        collect(&b);
        bench_destroy(&b);
        fflush(stdout);
    }
    cnnrt_model_destroy(model);
    return EXIT_SUCCESS;
}
