/* What the kernel table promises the planner. It needs no GPU: the devices are descriptions. */
#include "tests/kernels/offers.h"
#include "tests/support/devices.h"
#include "tests/support/reference.h"

#include <stdlib.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static const device_desc described_cpu = {.backend = BACKEND_CPU, .name = "CPU", .sm_count = 2};
static const device_desc *const devices[] = {&described_cpu, &described_h100, &described_a100, &described_t4};

static void expect_a_kernel_for_every_plain_case(const device_desc *device)
{
    offer o = {.device = device};
    for (int mode = 0; mode < PRECISION_COUNT; mode++) {
        const case_list *list = cases_in((precision)mode);
        for (o.number = 0; o.number < list->count; o.number++) {
            o.c = &list->cases[o.number];
            if (operation_convolves(o.c->p.op) && (o.c->p.params.conv.fusions || o.c->before)) continue;
            for (size_t row = 0; (o.kernel = kernel_at(device->backend, row)); row++)
                if (kernel_configure(o.kernel, &o.c->p, device, o.configs) > 0) break;
            if (!o.kernel) fail_with(&o, "no kernel accepts it");
        }
    }
}

static void the_cpu_runs_every_plain_case(void **state)
{
    (void)state;
    expect_a_kernel_for_every_plain_case(&described_cpu);
}

static void every_gpu_runs_every_plain_case(void **state)
{
    (void)state;
    if (!kernel_at(BACKEND_CUDA, 0)) skip();
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (devices[i]->backend == BACKEND_CUDA) expect_a_kernel_for_every_plain_case(devices[i]);
}

static void check_configs(const offer *o)
{
    if (o->count < 0 || o->count > MAX_CONFIGS) fail_with(o, "the count of configurations is out of range");
    kernel_config again[MAX_CONFIGS];
    if (kernel_configure(o->kernel, &o->c->p, o->device, again) != o->count)
        fail_with(o, "configure is not pure");
    for (int i = 0; i < o->count; i++) {
        const kernel_config *config = &o->configs[i];
        if (!isfinite(config->cost.time_us) || config->cost.time_us <= 0)
            fail_with(o, "a cost is not a time");
        if (config->cost.blocks_per_sm < 1) fail_with(o, "a block does not fit an SM");
        if (config->cost.grid.shared_bytes > o->device->shared_bytes_per_block)
            fail_with(o, "a block has too much shared memory");
        if (!memchr(config->label, 0, sizeof config->label)) fail_with(o, "a label has no end");
        if (memcmp(config->choice, again[i].choice, sizeof config->choice) != 0 ||
            config->cost.time_us != again[i].cost.time_us)
            fail_with(o, "configure is not pure");
    }
}

static void configurations_have_a_cost_and_fit(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(devices); i++) for_each_offer(devices[i], check_configs);
}

static void check_cluster(const offer *o)
{
    for (int i = 0; i < o->count; i++) {
        const char *label = o->configs[i].label, *size = strstr(label, "cluster ");
        if (!size && (strstr(o->kernel->name, "wgmma") || strstr(o->kernel->name, "gemv")))
            size = strstr(label, "split ");
        if (size && strtol(strchr(size, ' '), NULL, 10) > o->device->cluster_blocks)
            fail_with(o, "a cluster is too large");
    }
}

static void a_mig_slice_gets_only_its_own_clusters(void **state)
{
    (void)state;
    device_desc slice = described_h100;
    slice.sm_count = 16;
    slice.cluster_blocks = 2;
    for_each_offer(&slice, check_cluster);
}

static void check_turing_type(const offer *o)
{
    if (o->c->p.precision == PRECISION_BF16 && strstr(o->kernel->name, "cublas"))
        fail_with(o, "cuBLAS may refuse bf16 there");
    if (o->c->p.precision != PRECISION_FP16 && strstr(o->kernel->name, "mma") && !conv_is_quantised(&o->c->p))
        fail_with(o, "its tensor cores lack that type");
}

static void turing_gets_no_type_that_it_lacks(void **state)
{
    (void)state;
    const device_desc with_cublas = described_card("t4");
    for_each_offer(&with_cublas, check_turing_type);
}

static void check_other_source_types(const offer *o)
{
    static kernel_config configs[MAX_CONFIGS];
    static const int sources[] = {SHUFFLE_FIRST, SHUFFLE_SECOND};
    for (size_t i = 0; o->c->p.op == OP_SHUFFLE && i < COUNT_OF(sources); i++) {
        problem mixed = o->c->p;
        mixed.inputs[sources[i]].type = mixed.output.type == ELEM_F32 ? ELEM_F16 : ELEM_F32;
        if (problem_has(&mixed, sources[i]) && kernel_configure(o->kernel, &mixed, o->device, configs))
            fail_with(o, "it would move the bits of another type");
    }
}

static void a_shuffle_takes_one_type(void **state)
{
    (void)state;
    for_each_offer(&described_cpu, check_other_source_types);
    for_each_offer(&described_h100, check_other_source_types);
}

/* By small cases, since those are all that a memory checker sees. */
static void expect_row_to_be_reached(const kernel_def *kernel, const device_desc *device)
{
    kernel_config configs[MAX_CONFIGS];
    unsigned fusions = 0;
    int accepted = 0;
    for (int mode = 0; mode < PRECISION_COUNT; mode++) {
        const case_list *list = cases_in((precision)mode);
        for (const test_case *c = list->cases; c < list->cases + list->count; c++) {
            if (case_is_large(c) || kernel_configure(kernel, &c->p, device, configs) == 0) continue;
            accepted++;
            if (operation_convolves(c->p.op)) fusions |= c->p.params.conv.fusions;
        }
    }
    if (accepted == 0 || fusions != kernel->fusions)
        fail_msg("%d cases reach %s, with fusions %#x of its %#x", accepted, kernel->name, fusions,
                 kernel->fusions);
}

static void cases_reach_every_row_and_its_fusions(void **state)
{
    (void)state;
    const kernel_def *kernel;
    for (size_t row = 0; (kernel = kernel_at(BACKEND_CPU, row)); row++)
        expect_row_to_be_reached(kernel, &described_cpu);
    for (size_t row = 0; (kernel = kernel_at(BACKEND_CUDA, row)); row++)
        expect_row_to_be_reached(kernel, strstr(kernel->name, "turing") ? &described_t4 : &described_h100);
}

static void rows_are_complete_and_named_apart(void **state)
{
    (void)state;
    for (backend target = BACKEND_CPU; target <= BACKEND_CUDA; target++) {
        const kernel_def *kernel;
        for (size_t row = 0; (kernel = kernel_at(target, row)); row++) {
            assert_true(kernel->configure && kernel->launch);
            assert_true(kernel->op == OP_CONV ? kernel->family != NULL
                                              : kernel->op == OP_CONV_TRANSPOSE || kernel->fusions == 0);
            for (size_t earlier = 0; earlier < row; earlier++)
                assert_string_not_equal(kernel->name, kernel_at(target, earlier)->name);
        }
    }
}

enum { GUARD_BYTES = 4096, GUARD_VALUE = 0xa5 };

/* Returns the packed bytes, with a guard on each side. */
static unsigned char *pack_between_guards(const offer *o, const problem *p, const float *const *constants,
                                          size_t bytes)
{
    unsigned char *memory = allocate_or_exit((int64_t)bytes + 2L * GUARD_BYTES, 1),
                  *packed = memory + GUARD_BYTES;
    memset(memory, GUARD_VALUE, GUARD_BYTES);
    memset(packed + bytes, GUARD_VALUE, GUARD_BYTES);
    assert_true(o->kernel->packing->pack(p, constants, packed));
    for (size_t i = 0; i < GUARD_BYTES; i++)
        if (memory[i] != GUARD_VALUE || packed[bytes + i] != GUARD_VALUE)
            fail_with(o, "the packing leaves its bytes");
    return memory;
}

/* Engines for other batches share the weights, so those must pack to the same bytes. */
static void check_link_packing(const offer *o, const problem *p)
{
    if (!o->kernel->packing || tensor_elems(&p->inputs[CONV_FILTER]) > 700000) return;
    problem other = *p;
    other.output.dims[AXIS_N] *= 4;
    float *constants[MAX_OPERANDS] = {0};
    random_stream random = {1};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!problem_has(p, i)) continue;
        if (i == CONV_INPUT || i == CONV_RESIDUAL || i == CONV_GATE) {
            other.inputs[i].dims[AXIS_N] *= 4;
            continue;
        }
        constants[i] = allocate_or_exit(tensor_elems(&p->inputs[i]), sizeof(float));
        random_fill(&random, 1, 2, (size_t)tensor_elems(&p->inputs[i]), constants[i]);
    }
    const size_t bytes = o->kernel->packing->bytes(p);
    if (o->kernel->packing->bytes(&other) != bytes) fail_with(o, "the packing's size depends on the batch");
    unsigned char *first = pack_between_guards(o, p, (const float *const *)constants, bytes);
    unsigned char *second = pack_between_guards(o, &other, (const float *const *)constants, bytes);
    if (memcmp(first, second, GUARD_BYTES + bytes) != 0) fail_with(o, "the packing depends on the batch");
    free(first);
    free(second);
    for (int i = 0; i < MAX_OPERANDS; i++) free(constants[i]);
}

static void check_packing(const offer *o)
{
    for (const problem *link = &o->c->p; link; link = link->link.before) check_link_packing(o, link);
}

static void packings_stay_inside_their_bytes(void **state)
{
    (void)state;
    for_each_offer(&described_cpu, check_packing);
    for_each_offer(&described_h100, check_packing);
}

static void check_other_types(const offer *o)
{
    static kernel_config configs[MAX_CONFIGS];
    for (int i = 0; i <= MAX_OPERANDS; i++) {
        problem other = o->c->p;
        tensor *changed = i < MAX_OPERANDS ? &other.inputs[i] : &other.output;
        if (changed->rank == 0) continue;
        const kernel_types *types = &o->kernel->types;
        const type_set declared = i == MAX_OPERANDS                          ? types->outputs
                                  : operations[other.op].parameters >> i & 1 ? types->parameters
                                                                             : types->data;
        for (changed->type = 0; changed->type < ELEM_TYPE_COUNT; changed->type++)
            if (!(declared & TYPE_SET(changed->type)) &&
                kernel_configure(o->kernel, &other, o->device, configs))
                fail_with(o, "it takes a type that its row does not declare");
    }
}

static void undeclared_types_are_refused(void **state)
{
    (void)state;
    for_each_offer(&described_cpu, check_other_types);
    for_each_offer(&described_h100, check_other_types);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_runs_every_plain_case),
        cmocka_unit_test(every_gpu_runs_every_plain_case),
        cmocka_unit_test(configurations_have_a_cost_and_fit),
        cmocka_unit_test(a_mig_slice_gets_only_its_own_clusters),
        cmocka_unit_test(turing_gets_no_type_that_it_lacks),
        cmocka_unit_test(a_shuffle_takes_one_type),
        cmocka_unit_test(cases_reach_every_row_and_its_fusions),
        cmocka_unit_test(rows_are_complete_and_named_apart),
        cmocka_unit_test(undeclared_types_are_refused),
        cmocka_unit_test(packings_stay_inside_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
