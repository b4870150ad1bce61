#include "runtime/planner/choose.h"

#include "runtime/base/error.h"

#include <math.h>
#include <string.h>

/* Listed here, and not read from the table, so that a build without CUDA takes the same options. */
static const char *const FAMILIES[] = {"generic", "direct",    "mma",           "wgmma",
                                       "stem",    "depthwise", "grouped",       "gemv",
                                       "cublas",  "winograd",  "winograd-fused"};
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

cnnrt_status chooser_init(chooser *c, const device_desc *device, const char *families)
{
    c->device = device;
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

static kernel_choice cheapest_config(chooser *c, const kernel_def *kernel, const problem *p)
{
    const int count = kernel_configure(kernel, p, c->device, c->configs);
    if (count == 0) return (kernel_choice){0};
    const kernel_config *best = &c->configs[0];
    for (int i = 1; i < count; i++)
        if (c->configs[i].cost.time_us < best->cost.time_us) best = &c->configs[i];
    const bool unwanted = c->preferred_families && p->op == OP_CONV &&
                          !(c->preferred_families & family_bit(kernel->family, strlen(kernel->family)));
    return (kernel_choice){.kernel = kernel, .config = *best, .unwanted = unwanted};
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

kernel_choice choose_kernel(chooser *c, const problem *p)
{
    /* Equal problems whose padding differs are only chosen for twice. */
    for (int i = 0; i < c->remembered_count && i < REMEMBERED_CHOICES; i++)
        if (memcmp((const char *)&c->remembered[i].problem, (const char *)p, sizeof *p) == 0)
            return c->remembered[i].choice;
    const int slot = c->remembered_count++ % REMEMBERED_CHOICES;
    memcpy(&c->remembered[slot].problem, p, sizeof *p);
    c->remembered[slot].choice = cheapest_kernel(c, p);
    return c->remembered[slot].choice;
}
