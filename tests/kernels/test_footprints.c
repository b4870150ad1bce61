/* The planner fits steps beside each other by their footprints, so a launch must take no more room than its
 * cost says. This needs no GPU: the linker sends each launch here. */
#include "tests/kernels/offers.h"
#include "tests/support/devices.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#ifdef CNNRT_WITH_CUDA
#include <cuda_runtime_api.h>

cudaError_t note_launch(const cudaLaunchConfig_t *, const void *,
                        void **) __asm__("__wrap_cudaLaunchKernelExC");
cudaError_t get_attributes(struct cudaFuncAttributes *, const void *) __asm__("__wrap_cudaFuncGetAttributes");
cudaError_t set_attribute(const void *, enum cudaFuncAttribute, int) __asm__("__wrap_cudaFuncSetAttribute");
cudaError_t find_encoder(const char *, int (**)(void)) __asm__("__wrap_cudaGetDriverEntryPointByVersion");

static grid_footprint launched; /* Registers are the compiler's, and are left out. */
static int launch_count;

cudaError_t note_launch(const cudaLaunchConfig_t *config, const void *kernel, void **arguments)
{
    (void)kernel, (void)arguments;
    const dim3 grid = config->gridDim, block = config->blockDim;
    launch_count++;
    launched = (grid_footprint){.blocks = (int64_t)grid.x * grid.y * grid.z,
                                .threads = (int)(block.x * block.y * block.z),
                                .shared_bytes = (int)config->dynamicSmemBytes};
    return cudaSuccess;
}

cudaError_t get_attributes(struct cudaFuncAttributes *attributes, const void *kernel)
{
    (void)kernel;
    *attributes = (struct cudaFuncAttributes){0};
    return cudaSuccess;
}

cudaError_t set_attribute(const void *kernel, enum cudaFuncAttribute attribute, int value)
{
    (void)kernel, (void)attribute, (void)value;
    return cudaSuccess;
}

static int encode_no_tensor_map(void)
{
    return 0;
}

cudaError_t find_encoder(const char *name, int (**function)(void))
{
    (void)name;
    *function = encode_no_tensor_map;
    return cudaSuccess;
}

static void check_footprints(const offer *o)
{
    static _Alignas(256) char anywhere[256];
    launch_args args[MAX_LINKS];
    for (int link = 0; link < MAX_LINKS; link++) {
        args[link] = (launch_args){
            .device = o->device, .packed = anywhere, .workspace = anywhere, .before = args + link + 1};
        for (int i = 0; i < MAX_OPERANDS; i++) args[link].inputs[i] = anywhere;
        for (int i = 0; i < MAX_OUTPUTS; i++) args[link].outputs[i] = anywhere;
    }
    for (const kernel_config *config = o->configs; config != o->configs + o->count; config++) {
        const grid_footprint *g = &config->cost.grid;
        if (g->blocks == 0) continue;
        launch_count = 0;
        const char *failure = o->kernel->launch(&o->c->p, config, args);
        if (failure) fail_with(o, failure);
        if (launch_count > 1) continue; /* One footprint can only approximate several kernels'. */
        assert_int_equal(launch_count, 1);
        /* A cost also counts static shared memory, and the places that clusters leave empty. */
        if (launched.blocks > g->blocks) fail_with(o, "it launches more blocks than its cost says");
        if (launched.threads != g->threads) fail_with(o, "its blocks have other threads than its cost says");
        if (launched.shared_bytes > g->shared_bytes)
            fail_with(o, "it takes more shared memory than its cost says");
    }
}
#endif

static void launches_keep_to_their_footprints(void **state)
{
    (void)state;
#ifdef CNNRT_WITH_CUDA
    for_each_offer(&described_h100, check_footprints);
    for_each_offer(&described_a100, check_footprints);
    for_each_offer(&described_t4, check_footprints);
#else
    skip();
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(launches_keep_to_their_footprints)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
