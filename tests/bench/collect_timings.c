/* Times the levels of a network under the planner's plan, and under plans whose kernels are drawn at random.
 *
 *     collect_timings MODEL.onnx PRECISION:BATCH[:FAMILIES]... > timings.txt
 *
 * timings.h has the format, and refit.sh the usual networks. */
#include "tests/bench/plan_rig.h"
#include "tests/bench/timings.h"
#include "tests/support/devices.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PLANS = 16, SAMPLES = 3, MOST_KERNELS = 8 };
/* A kernel predicted to take this many times the planned one's time, and this much more, is left out. */
static const double HOPELESS = 1.8, HOPELESS_US = 1.5;

static int cheapest_first(const void *left, const void *right)
{
    const double a = ((const kernel_config *)left)->cost.time_us,
                 b = ((const kernel_config *)right)->cost.time_us;
    return (a > b) - (a < b);
}

/* Each kernel with a chance is as likely as the others. Its cheap configurations are likelier than its dear.
 */
static candidate draw_candidate(const bench *b, const problem *p, const candidate *planned,
                                random_stream *random)
{
    static kernel_config configs[MAX_CONFIGS];
    candidate drawn[MOST_KERNELS] = {*planned};
    int kernels = 0;
    for (size_t i = 0; kernel_at(BACKEND_CUDA, i) && kernels < MOST_KERNELS; i++) {
        const kernel_def *kernel = kernel_at(BACKEND_CUDA, i);
        int count = may_replace(b, planned->kernel, kernel, p)
                        ? kernel_configure(kernel, p, &b->engine->plan.device, configs)
                        : 0;
        qsort(configs, (size_t)count, sizeof *configs, cheapest_first);
        while (count &&
               configs[count - 1].cost.time_us > HOPELESS * planned->config.cost.time_us + HOPELESS_US)
            count--;
        if (count == 0) continue;
        const kernel_config *config = &configs[random_int(random, 0, random_int(random, 0, count - 1))];
        if (kernel->prepare && kernel->prepare(p, config)) continue;
        drawn[kernels++] = (candidate){.kernel = kernel, .config = *config};
    }
    const candidate *picked = &drawn[random_int(random, 0, max_i64(kernels - 1, 0))];
    /* The planned kernel's configurations are the ones that most need ranking. */
    for (int i = 0; i < kernels; i++)
        if (drawn[i].kernel == planned->kernel && random_int(random, 0, 1)) picked = &drawn[i];
    return *picked;
}

/* Writes each problem and each of its choices once, and numbers the choices. Both arrays are {PLANS, steps}.
 */
static void write_choices(const plan *p, const candidate *plans, int *numbers)
{
    const int steps = p->step_count;
    for (int i = 0; i < PLANS * steps; i++) numbers[i] = -1;
    for (int index = 0, next = 0; index < steps; index++) {
        if (numbers[index] >= 0) continue;
        write_problem(&p->steps[index].problem);
        for (size_t row = 0; kernel_at(BACKEND_CUDA, row); row++) {
            for (int i = 0; i < PLANS * steps; i++) {
                if (numbers[i] >= 0 || plans[i].kernel != kernel_at(BACKEND_CUDA, row) ||
                    !steps_are_alike(p, i % steps, index))
                    continue;
                printf("choice %s %s\n", plans[i].kernel->name, plans[i].config.label);
                for (int j = i; j < PLANS * steps; j++)
                    if (plans[j].kernel == plans[i].kernel &&
                        !strcmp(plans[j].config.label, plans[i].config.label) &&
                        steps_are_alike(p, j % steps, index))
                        numbers[j] = next;
                next++;
            }
        }
    }
}

static void write_run(const bench *b, const int *numbers)
{
    const plan *p = &b->engine->plan;
    double *samples = allocate_or_exit((int64_t)p->step_count * SAMPLES, sizeof *samples);
    require(cuda_time_parts(b->cuda, true, SAMPLES, samples));
    printf("run");
    for (int first = 0, end; first < p->step_count; first = end) {
        end = level_end(p, first);
        for (int i = first; i < end; i++) printf("%c%d", i == first ? ' ' : ',', numbers[i]);
        printf(":%.3g", median(samples + (size_t)p->steps[first].level * SAMPLES, SAMPLES));
    }
    putchar('\n');
    free(samples);
}

static void collect(const bench *b)
{
    const plan *p = &b->engine->plan;
    const size_t steps = (size_t)p->step_count;
    candidate *planned = save_plan(p), *plans = allocate_or_exit(PLANS * (int64_t)steps, sizeof *plans);
    int *numbers = allocate_or_exit(PLANS * (int64_t)steps, sizeof *numbers);
    random_stream random = {steps};
    for (size_t i = 0; i < PLANS * steps; i++)
        plans[i] = i < steps ? planned[i]
                             : draw_candidate(b, &p->steps[i % steps].problem, &planned[i % steps], &random);
    printf("case %.*s %s\n", (int)strcspn(b->model_name, "."), b->model_name, b->label);
    write_choices(p, plans, numbers);
    for (size_t run = 0; run < PLANS; run++) {
        restore_plan(b, plans + run * steps);
        write_run(b, numbers + run * steps);
    }
    free(numbers);
    free(plans);
    free(planned);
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
    }
    cnnrt_model_destroy(model);
    return EXIT_SUCCESS;
}
