#include "tests/kernels/trial.h"

#include "tests/support/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SCRATCH_POISON = 0xff, WORKSPACE_ALIGNMENT = 256, FAULT_BYTES = 400 };
enum { FEW_SMS = 3 };
enum { WINOGRAD_TILE = 4 }; /* Its outputs are sums that cancel, which a NaN does not. */

typedef struct trial {
    const test_target *target;
    const kernel_def *kernel;
    const fixture *f;
    launch_args args;
    device_desc small_device;
    size_t workspace_room;
    /* On the device. */
    char *inputs[MAX_OPERANDS], *output, *fresh_output, *packed, *workspace, *means;
    /* On the host. */
    char *first_result, *second_result, *workspace_guard, *accepted_result;
    struct trial *before; /* The link before, in a chain. */
} trial;

static char *upload(const trial *t, const void *from, size_t bytes)
{
    char *memory = t->target->allocate(bytes);
    t->target->copy(memory, from, bytes);
    return memory;
}

static bool is_packed(const trial *t, int operand)
{
    return t->kernel->packing && is_packed_operand(operand);
}

static bool pack_run(const trial *t, const float *const *constants, int first, int count)
{
    const problem *p = &t->f->c->p;
    channel_run run = {first, count, .stream = t->args.stream};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const size_t elems = channel_elems(p, i);
        if (elems)
            run.constants[i] =
                (float *)upload(t, constants[i] + first * elems, count * elems * sizeof(float));
    }
    const bool done = !t->kernel->packing->pack_on_gpu(p, &run, t->packed) && !t->target->wait();
    for (int i = 0; i < MAX_OPERANDS; i++) t->target->release((void *)run.constants[i]);
    return done;
}

/* In two runs, which seldom meet at the end of a tile. */
static bool pack_in_runs(const trial *t, const float *const *constants)
{
    const int channels = (int)t->f->c->p.inputs[CONV_FILTER].dims[0], cut = channels / 3;
    return pack_run(t, constants, cut, channels - cut) && (cut == 0 || pack_run(t, constants, 0, cut));
}

static bool upload_packed(trial *t)
{
    const problem *p = &t->f->c->p;
    const weight_packing *packing = t->kernel->packing;
    const float *constants[MAX_OPERANDS] = {0};
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (is_packed(t, i) || i == CONV_BIAS) constants[i] = fixture_input(t->f, i);
    const size_t packed_bytes = packing->bytes(p);
    char *packed = allocate_or_exit((int64_t)(packed_bytes + t->f->guard_bytes), 1);
    memset(packed + packed_bytes, SCRATCH_POISON, t->f->guard_bytes);
    const bool done = packing->pack_on_gpu || packing->pack(p, constants, packed);
    t->args.packed = t->packed = upload(t, packed, packed_bytes + t->f->guard_bytes);
    t->target->wait();
    free(packed);
    return packing->pack_on_gpu ? pack_in_runs(t, constants) : done;
}

static size_t means_bytes(const problem *p)
{
    const tensor *means = &p->outputs[1];
    return (size_t)(tensor_bytes(means) / means->dims[AXIS_C] * tensor_pixel_pitch(means));
}

/* Each buffer is an allocation of its own, so that a memory checker knows where it ends. */
static void upload_operands(trial *t)
{
    const fixture *f = t->f;
    t->fresh_output = upload(t, f->output.bytes, f->output.size);
    t->output = t->target->allocate(f->output.size);
    if (!f->c->p.link.stays_on_chip) t->args.output = t->output + f->output.origin;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (i == f->shared_input) t->args.inputs[i] = t->args.output;
        if (!f->inputs[i].bytes || is_packed(t, i) || operand_from(&f->c->p, i)) continue;
        t->inputs[i] = upload(t, f->inputs[i].bytes, f->inputs[i].size);
        t->args.inputs[i] = t->inputs[i] + f->inputs[i].origin;
    }
    if (f->c->p.outputs[1].rank) t->args.outputs[1] = t->means = t->target->allocate(means_bytes(&f->c->p));
    if (t->workspace_room) t->workspace = t->target->allocate(t->workspace_room + f->guard_bytes);
}

static bool upload_links(trial *last)
{
    size_t result_bytes = 0;
    for (trial *t = last; t; t = t->before) {
        if (t->kernel->packing && !upload_packed(t)) return false;
        upload_operands(t);
        result_bytes += 2 * t->f->output.size;
    }
    char *results = last->target->staging(result_bytes + last->f->guard_bytes);
    for (trial *t = last; t; results += 2 * t->f->output.size, t = t->before)
        t->first_result = results, t->second_result = results + t->f->output.size;
    last->workspace_guard = results;
    return true;
}

static void release_operands(trial *t)
{
    char *const others[] = {t->output, t->fresh_output, t->packed, t->workspace, t->means};
    for (int i = 0; i < MAX_OPERANDS; i++) t->target->release(t->inputs[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++) t->target->release(others[i]);
    free(t->accepted_result);
}

static const char *launch_once(const trial *last, const kernel_config *config, const launch_args *args,
                               bool is_first)
{
    for (const trial *t = last; t; t = t->before)
        t->target->copy(t->output, t->fresh_output, t->f->output.size);
    if (last->means) last->target->fill(last->means, SCRATCH_POISON, means_bytes(&last->f->c->p));
    const char *failure = last->kernel->launch(&last->f->c->p, config, args);
    for (const trial *t = last; t; t = t->before)
        t->target->copy(is_first ? t->first_result : t->second_result, t->output, t->f->output.size);
    return failure;
}

/* The second launch differs in all that must not matter, and finds the first one's workspace. */
static const char *launch_twice(const trial *t, const kernel_config *config)
{
    launch_args args = t->args;
    char *workspace_end = NULL;
    if (config->workspace_bytes) {
        const size_t rounded = (size_t)round_up((int64_t)config->workspace_bytes, WORKSPACE_ALIGNMENT);
        args.workspace = t->workspace + t->workspace_room - rounded;
        workspace_end = (char *)args.workspace + config->workspace_bytes;
        t->target->fill(args.workspace, SCRATCH_POISON, rounded + t->f->guard_bytes);
    }
    const char *failure = t->kernel->prepare ? t->kernel->prepare(&t->f->c->p, config) : NULL;
    if (!failure) failure = launch_once(t, config, &args, true);
    args.threads = NULL;
    args.backwards = true;
    args.pdl = args.device->has_pdl;
    if (!failure) failure = launch_once(t, config, &args, false);
    memset(t->workspace_guard, SCRATCH_POISON, t->f->guard_bytes);
    if (workspace_end) t->target->copy(t->workspace_guard, workspace_end, t->f->guard_bytes);
    return failure;
}

/* A kernel sums its results before they are rounded, so a mean may be off by the rounding of the largest. */
static bool has_right_means(const trial *t)
{
    const problem *p = &t->f->c->p;
    const elem_type type = p->output.type;
    const char *output = t->first_result + t->f->output.origin;
    char *got = allocate_or_exit(2, means_bytes(p)), *expected = got + means_bytes(p);
    t->target->copy(got, t->means, means_bytes(p));
    bool right = !t->target->wait();
    reference_tile_means(p, output, expected);
    int64_t index[MAX_RANK] = {0}, offset = 0;
    double largest = 0;
    do largest = fmax(largest, fabs(reference_load(type, output, offset)));
    while (reference_next(&p->output, index, &offset));
    const double tolerance = largest * (type == ELEM_F32 ? 0x1p-20 : type == ELEM_F16 ? 0x1p-9 : 0x1p-6);
    do right &= fabs(reference_load(type, got, offset) - reference_load(type, expected, offset)) <= tolerance;
    while (reference_next(&p->outputs[1], index, &offset));
    free(got);
    return right;
}

/* Returns NULL, or the fault, which may be written in text. */
static const char *judge_results(trial *t, char text[FAULT_BYTES])
{
    const size_t size = t->f->output.size;
    if (t->kernel->family && strcmp(t->kernel->family, "winograd") == 0) {
        fixture_undo_nan_spread(t->f, WINOGRAD_TILE, t->first_result);
        fixture_undo_nan_spread(t->f, WINOGRAD_TILE, t->second_result);
    }
    /* Configurations often agree to the bit, and comparing bytes is quicker than judging values. */
    if (!t->accepted_result || memcmp(t->accepted_result, t->first_result, size) != 0) {
        if (!fixture_accepts(t->f, t->first_result)) {
            fixture_explain(t->f, t->first_result, FAULT_BYTES, text);
            return text;
        }
        if (!t->accepted_result) t->accepted_result = allocate_or_exit((int64_t)size, 1);
        memcpy(t->accepted_result, t->first_result, size);
    }
    for (size_t i = 0; t->workspace_guard && i < t->f->guard_bytes; i++)
        if (t->workspace_guard[i] != (char)SCRATCH_POISON) return "wrote past the workspace";
    if (t->means && !has_right_means(t)) return "the tiles' means are wrong";
    if (memcmp(t->first_result, t->second_result, size) == 0) return NULL;
    if (fixture_accepts(t->f, t->second_result)) return "a second launch gave other bits";
    const int used = snprintf(text, FAULT_BYTES, "on a second launch, ");
    fixture_explain(t->f, t->second_result, FAULT_BYTES - (size_t)used, text + used);
    return text;
}

/* Each map that is stored, from the first link on. */
static const char *judge_links(trial *t, char text[FAULT_BYTES])
{
    const char *fault = t->before ? judge_links(t->before, text) : NULL;
    return fault || t->f->c->p.link.stays_on_chip ? fault : judge_results(t, text);
}

static bool inputs_are_intact(const trial *t)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!t->inputs[i]) continue;
        const guarded_buffer *original = &t->f->inputs[i];
        char *now = t->target->staging(original->size);
        t->target->copy(now, t->inputs[i], original->size);
        if (t->target->wait() || memcmp(now, original->bytes, original->size) != 0) return false;
    }
    return !t->before || inputs_are_intact(t->before);
}

static void record(trial_result *result, const char *fault)
{
    if (!fault)
        memcpy(result->passed, result->running, sizeof result->passed);
    else if (result->configs_failed++ == 0 || result->device_lost)
        snprintf(result->failure, sizeof result->failure, "[%s] %s", result->running, fault);
}

static void run_config(trial *t, const kernel_config *config, trial_result *result)
{
    char text[FAULT_BYTES];
    snprintf(result->running, sizeof result->running, "%.*s%s", (int)sizeof config->label, config->label,
             t->args.device == &t->small_device ? " on few SMs" : "");
    result->configs_run++;
    const char *refusal = launch_twice(t, config), *loss = t->target->wait();
    result->device_lost = loss != NULL;
    record(result, loss ? loss : refusal ? refusal : judge_links(t, text));
}

/* Writes the cheapest configuration, and others in a random order. Returns how many of them to run. */
static int choose_configs(const trial *t, const device_desc *device, int most, uint64_t seed,
                          kernel_config *configs)
{
    const int count = kernel_configure(t->kernel, &t->f->c->p, device, configs);
    random_stream random = {seed};
    int cheapest = 0;
    for (int i = 1; i < count; i++)
        if (configs[i].cost.time_us < configs[cheapest].cost.time_us) cheapest = i;
    for (int i = 0; i < count; i++) {
        const int64_t other = i == 0 ? cheapest : random_int(&random, i, count - 1);
        const kernel_config moved = configs[other];
        configs[other] = configs[i];
        configs[i] = moved;
    }
    return (int)min_i64(count, most);
}

void trial_run(const test_target *target, const launch_args *opened, const kernel_def *kernel,
               const fixture *f, int max_configs, uint64_t seed, trial_result *result)
{
    *result = (trial_result){.running = "packing"};
    trial t = {.target = target, .kernel = kernel, .f = f, .args = *opened, .small_device = *opened->device};
    trial earlier[MAX_LINKS - 1];
    for (trial *link = &t, *next = earlier; link->f->before; link = next++) {
        *next = (trial){.target = target, .kernel = kernel, .f = link->f->before, .args = *opened};
        link->before = next;
        link->args.before = &next->args;
    }
    kernel_config configs[2 * MAX_CONFIGS];
    const int own_count = choose_configs(&t, opened->device, max_configs, seed, configs);
    int count = own_count;
    /* A convolution planned for a GPU with few SMs makes its persistent blocks loop even on a small case. */
    t.small_device.sm_count = FEW_SMS;
    if (opened->device->backend == BACKEND_CUDA && kernel->op == OP_CONV && !case_is_large(f->c))
        count += choose_configs(&t, &t.small_device, (int)ceil_div(own_count, 4), seed, configs + own_count);
    for (int i = 0; i < count; i++) {
        const int64_t rounded = round_up((int64_t)configs[i].workspace_bytes, WORKSPACE_ALIGNMENT);
        t.workspace_room = (size_t)max_i64((int64_t)t.workspace_room, rounded);
    }
    if (!upload_links(&t)) {
        record(result, "failed");
    } else {
        for (int i = 0; i < count && !result->device_lost; i++) {
            if (i == own_count) t.args.device = &t.small_device;
            run_config(&t, &configs[i], result);
        }
        if (result->configs_failed == 0 && !inputs_are_intact(&t))
            record(result, "it or an earlier one changed an input");
    }
    for (trial *link = &t; link; link = link->before) release_operands(link);
}
