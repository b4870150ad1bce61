#include "runtime/planner/choose/choose.h"

#include "runtime/base/error.h"
#include "runtime/planner/choose/level_time.h"

#include <math.h>
#include <string.h>

/* Listed here, and not read from the table, so that a build without CUDA takes the same options. */
static const char *const FAMILIES[] = {"generic",        "direct",  "mma",  "wgmma",  "stem",
                                       "depthwise",      "grouped", "gemv", "cublas", "winograd",
                                       "winograd-fused", "chain"};
static const double UNWANTED_US = 1e9;

static unsigned family_bit(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        if (strlen(FAMILIES[i]) == length && memcmp(FAMILIES[i], name, length) == 0) return 1u << i;
    return 0;
}

static cnnrt_status unknown_family(const char *name, size_t length)
{
    error_write("\"%.*s\" is not a kernel family. The families are %s", (int)length, name, FAMILIES[0]);
    for (size_t i = 1; i < COUNT_OF(FAMILIES); i++) error_write("%s, %s", cnnrt_last_error(), FAMILIES[i]);
    return CNNRT_ERR_ARGUMENT;
}

cnnrt_status chooser_init(chooser *c, const device_desc *device, const char *families, region *memory)
{
    c->device = device;
    c->memory = memory;
    for (const char *name = families; name && *name;) {
        const size_t length = strcspn(name, ",");
        if (!family_bit(name, length)) return unknown_family(name, length);
        c->preferred_families |= family_bit(name, length);
        name += length + (name[length] == ',');
    }
    return CNNRT_OK;
}

double choice_score(const kernel_choice *choice)
{
    return choice->kernel ? choice->config.cost.time_us + (choice->unwanted ? UNWANTED_US : 0) : INFINITY;
}

static void enter_ranking(ranking *r, int capacity, const kernel_choice *choice, double rank)
{
    if (r->count == capacity && rank >= r->ranks[r->highest]) return;
    const int slot = r->count < capacity ? r->count++ : r->highest;
    r->choices[slot] = *choice;
    r->ranks[slot] = rank;
    r->highest = 0;
    for (int i = 1; i < r->count; i++)
        if (r->ranks[i] > r->ranks[r->highest]) r->highest = i;
}

static void consider_for_shortlist(chooser *c, const kernel_choice *choice)
{
    const double score = choice_score(choice);
    enter_ranking(&c->quick, QUICK_CHOICES, choice, score);
    enter_ranking(&c->frugal, FRUGAL_CHOICES, choice,
                  score + 2 * whole_gpu_us(c->device, &choice->config.cost));
}

static shortlist take_shortlist(chooser *c)
{
    const int quick = c->quick.count, frugal = quick < QUICK_CHOICES ? 0 : c->frugal.count;
    c->quick.count = c->frugal.count = 0;
    if (quick < 2) return (shortlist){0};
    kernel_choice *choices = region_alloc(c->memory, (size_t)quick + (size_t)frugal, sizeof *choices);
    c->ran_out_of_memory |= !choices;
    if (!choices) return (shortlist){0};
    memcpy(choices, c->quick.choices, (size_t)quick * sizeof *choices);
    memcpy(choices + quick, c->frugal.choices, (size_t)frugal * sizeof *choices);
    return (shortlist){choices, quick, quick + frugal};
}

static kernel_choice cheapest_config(chooser *c, const kernel_def *kernel, const problem *p)
{
    const int count = kernel_configure(kernel, p, c->device, c->configs);
    if (count == 0) return (kernel_choice){0};
    const bool unwanted = c->preferred_families && p->op == OP_CONV &&
                          !(c->preferred_families & family_bit(kernel->family, strlen(kernel->family)));
    kernel_choice best = {0};
    for (int i = 0; i < count; i++) {
        const kernel_choice candidate = {.kernel = kernel, .config = c->configs[i], .unwanted = unwanted};
        if (i == 0 || candidate.config.cost.time_us < best.config.cost.time_us) best = candidate;
        if (c->device->backend == BACKEND_CUDA) consider_for_shortlist(c, &candidate);
    }
    return best;
}

static kernel_choice cheapest_kernel(chooser *c, const problem *p)
{
    kernel_choice best = {0}, second = {0};
    for (size_t i = 0; kernel_at(c->device->backend, i); i++) {
        const kernel_choice candidate = cheapest_config(c, kernel_at(c->device->backend, i), p);
        if (choice_score(&candidate) < choice_score(&best)) {
            second = best;
            best = candidate;
        } else if (choice_score(&candidate) < choice_score(&second)) {
            second = candidate;
        }
    }
    best.runner_up = second.kernel;
    best.runner_up_us = second.config.cost.time_us;
    return best;
}

static const problem *copy_chain(const problem *p, region *memory)
{
    problem *links = region_alloc(memory, (size_t)problem_links(p), sizeof *links);
    for (problem *copy = links; links && p; p = p->link.before, copy++) {
        memcpy(copy, p, sizeof *p);
        if (p->link.before) copy->link.before = copy + 1;
    }
    return links;
}

kernel_choice choose_kernel(chooser *c, const problem *p, shortlist *others)
{
    for (int i = 0; i < c->remembered_count && i < REMEMBERED_CHOICES; i++) {
        if (!problems_are_equal(c->remembered[i].problem, p)) continue;
        *others = c->remembered[i].others;
        return c->remembered[i].choice;
    }
    const kernel_choice choice = cheapest_kernel(c, p);
    *others = take_shortlist(c);
    if (!choice.kernel) return choice; /* A refusal is quick, and most chains get one. */
    const problem *kept = copy_chain(p, c->memory);
    c->ran_out_of_memory |= !kept;
    if (kept)
        c->remembered[c->remembered_count++ % REMEMBERED_CHOICES] =
            (struct remembered_choice){kept, choice, *others};
    return choice;
}
