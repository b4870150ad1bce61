#include "tests/bench/timings.h"

#include "kernels/cards.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PARAM_WORDS = sizeof(op_params) / sizeof(int32_t), TENSORS = MAX_OPERANDS + MAX_OUTPUTS };

void write_device(const device_desc *d)
{
    printf("device %d %d %g %g %" PRId64 " %d %d %d %d %s\n", d->architecture, d->sm_count, d->clock_ghz,
           d->memory_gb_per_s, d->l2_bytes, d->shared_bytes_per_sm, d->shared_bytes_per_block,
           d->registers_per_sm, d->threads_per_sm, d->name);
}

/* Zeros at the end are left out, so that a file outlasts new parameters, operands and outputs. */
void write_problem(const problem *p)
{
    if (p->link.before) write_problem(p->link.before);
    int32_t words[PARAM_WORDS];
    memcpy(words, &p->params, sizeof words);
    int count = PARAM_WORDS;
    while (count > 0 && words[count - 1] == 0) count--;
    printf("problem %s %d %d", operation_name(p->op), p->precision, count);
    for (int i = 0; i < count; i++) printf(" %d", words[i]);
    for (int i = 0; i < TENSORS; i++) {
        const bool is_input = i < MAX_OPERANDS;
        const tensor *t = is_input ? &p->inputs[i] : &p->outputs[i - MAX_OPERANDS];
        if (t->rank == 0) continue;
        const char *output_word = t->owns_gap ? "padded" : "out";
        printf(" %s %d %s %d %d", is_input ? "in" : output_word, is_input ? i : i - MAX_OPERANDS,
               elem_name(t->type), t->alignment_bytes, t->rank);
        for (int axis = 0; axis < t->rank; axis++)
            printf(" %" PRId64 " %" PRId64, t->dims[axis], t->strides[axis]);
        if (t->type == ELEM_Q8) printf(" %.9g %d", (double)t->quantisation.scale, t->quantisation.zero_point);
    }
    putchar('\n');
    if (p->link.before || p->link.stays_on_chip)
        printf("link %d %d %d %d\n", p->link.before != NULL, p->link.input_from, p->link.residual_from,
               p->link.stays_on_chip);
}

typedef struct reader {
    timings all;
    char *rest; /* Of the line. */
    int line, first_choice;
} reader;

static void expect(const reader *r, bool condition, const char *what)
{
    if (condition) return;
    fprintf(stderr, "line %d of the timings: expected %s\n", r->line, what);
    exit(EXIT_FAILURE);
}

static const char *next_word(reader *r)
{
    expect(r, r->rest, "more words");
    return strsep(&r->rest, " ");
}

/* Also takes the one character after it. */
static double next_number(reader *r)
{
    expect(r, r->rest, "a number");
    char *end;
    const double number = strtod(r->rest, &end);
    expect(r, end != r->rest, "a number");
    r->rest = *end ? end + 1 : NULL;
    return number;
}

static int next_index(reader *r, int count)
{
    const double number = next_number(r);
    expect(r, number >= 0 && number < count, "a smaller number");
    return (int)number;
}

/* A new item of zeros, at the end of one of the lists. */
#define APPEND(r, list, item)                                                                                \
    ((r)->all.list = region_grow(&(r)->all.memory, (r)->all.list, (r)->all.item##_count,                     \
                                 &(r)->all.item##_capacity, sizeof *(r)->all.list),                          \
     expect(r, (r)->all.list, "less to read"), &(r)->all.list[(r)->all.item##_count++])

static void read_device(reader *r)
{
    device_desc *d = &r->all.device;
    *d = (device_desc){.backend = BACKEND_CUDA, .has_cublas = true};
    d->architecture = (int)next_number(r);
    d->sm_count = (int)next_number(r);
    d->clock_ghz = next_number(r);
    d->memory_gb_per_s = next_number(r);
    d->l2_bytes = (int64_t)next_number(r);
    d->shared_bytes_per_sm = (int)next_number(r);
    d->shared_bytes_per_block = (int)next_number(r);
    d->registers_per_sm = (int)next_number(r);
    d->threads_per_sm = (int)next_number(r);
    expect(r, r->rest, "a name");
    snprintf(d->name, sizeof d->name, "%s", r->rest);
    device_complete(d);
}

static void read_case(reader *r)
{
    timings *t = &r->all;
    const char *name = next_word(r);
    int network = 0;
    while (network < t->network_count && strcmp(t->networks[network], name) != 0) network++;
    expect(r, network < MAX_NETWORKS, "fewer networks");
    if (network == t->network_count) t->networks[t->network_count++] = region_copy_text(&t->memory, name);
    const char *label = region_copy_text(&t->memory, next_word(r));
    *APPEND(r, cases, case) = (timed_case){network, label, .first_level = t->level_count};
    r->first_choice = t->choice_count;
}

static void read_tensor(reader *r, problem *p)
{
    const char *role = next_word(r);
    const bool is_input = strcmp(role, "in") == 0;
    tensor *t = is_input ? &p->inputs[next_index(r, MAX_OPERANDS)] : &p->outputs[next_index(r, MAX_OUTPUTS)];
    t->owns_gap = strcmp(role, "padded") == 0;
    const char *type = next_word(r);
    while (t->type < ELEM_TYPE_COUNT && strcmp(elem_name(t->type), type) != 0) t->type++;
    expect(r, t->type < ELEM_TYPE_COUNT, "a type");
    t->alignment_bytes = (int)next_number(r);
    t->rank = next_index(r, MAX_RANK + 1);
    for (int axis = 0; axis < t->rank; axis++) {
        t->dims[axis] = (int64_t)next_number(r);
        t->strides[axis] = (int64_t)next_number(r);
    }
    if (t->type != ELEM_Q8) return;
    t->quantisation.scale = (float)next_number(r);
    t->quantisation.zero_point = next_index(r, HIGHEST_CODE + 1);
}

static void read_problem(reader *r)
{
    problem *p = APPEND(r, problems, problem);
    const char *name = next_word(r);
    while (p->op < OP_COUNT && strcmp(operation_name(p->op), name) != 0) p->op++;
    expect(r, p->op < OP_COUNT, "an operation");
    p->precision = (precision)next_index(r, PRECISION_BF16 + 1);
    int32_t words[PARAM_WORDS] = {0};
    for (int i = 0, count = next_index(r, PARAM_WORDS + 1); i < count; i++)
        words[i] = (int32_t)next_number(r);
    memcpy(&p->params, words, sizeof words);
    while (r->rest) read_tensor(r, p);
}

/* The list still moves, so a problem that follows another points at itself for now. */
static void read_link(reader *r)
{
    expect(r, r->all.problem_count > 0, "a problem before it");
    problem *p = &r->all.problems[r->all.problem_count - 1];
    p->link.before = next_index(r, r->all.problem_count > 1 ? 2 : 1) ? p : NULL;
    p->link.input_from = (short)next_index(r, MAX_LINKS);
    p->link.residual_from = (short)next_index(r, MAX_LINKS);
    p->link.stays_on_chip = next_index(r, 2);
}

static void read_choice(reader *r)
{
    expect(r, r->all.problem_count > 0, "a problem before it");
    timed_choice *c = APPEND(r, choices, choice);
    c->problem = r->all.problem_count - 1;
    const char *name = next_word(r);
    for (size_t i = 0; (c->kernel = kernel_at(BACKEND_CUDA, i)) && strcmp(c->kernel->name, name) != 0;) i++;
    snprintf(c->label, sizeof c->label, "%s", r->rest ? r->rest : "");
}

static void read_level(reader *r)
{
    expect(r, r->all.case_count > 0, "a case before it");
    const timed_level level = {.first_step = r->all.step_count, .us = next_number(r)};
    *APPEND(r, levels, level) = level;
    r->all.cases[r->all.case_count - 1].levels++;
    r->all.cases[r->all.case_count - 1].us += level.us;
}

static void read_step(reader *r)
{
    timings *t = &r->all;
    expect(r, t->level_count > 0, "a level before it");
    expect(r, t->levels[t->level_count - 1].steps++ < MAX_LEVEL_STEPS, "fewer steps in a level");
    timed_step *s = APPEND(r, steps, step);
    s->first_swap = t->swap_count;
    do {
        expect(r, s->swaps <= MOST_SWAPS, "fewer swaps");
        timed_swap *swap = APPEND(r, swaps, swap);
        swap->choice = r->first_choice + next_index(r, t->choice_count - r->first_choice);
        if (s->swaps++) swap->added_us = next_number(r);
    } while (r->rest);
}

timings read_timings(FILE *file)
{
    static const struct {
        const char *word;
        void (*read)(reader *r);
    } kinds[] = {{"device", read_device}, {"case", read_case},     {"problem", read_problem},
                 {"link", read_link},     {"choice", read_choice}, {"level", read_level},
                 {"step", read_step}};
    reader r = {0};
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        r.rest = line;
        r.line++;
        const char *word = next_word(&r);
        size_t kind = 0;
        while (kind < COUNT_OF(kinds) && strcmp(kinds[kind].word, word) != 0) kind++;
        expect(&r, kind < COUNT_OF(kinds), "a known first word");
        kinds[kind].read(&r);
    }
    free(line);
    for (problem *p = r.all.problems; p != r.all.problems + r.all.problem_count; p++)
        if (p->link.before) p->link.before = p - 1;
    expect(&r, r.all.step_count > 0 && r.all.device.sm_count > 0, "a device and a step");
    return r.all;
}
