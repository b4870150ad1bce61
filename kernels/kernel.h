/* The kernel table. The planner takes the cheapest configuration of any row that supports a problem, and
 * the tests walk the same rows. */
#ifndef CNNRT_KERNELS_KERNEL_H
#define CNNRT_KERNELS_KERNEL_H

#include "kernels/cost.h"
#include "kernels/problem.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { MAX_CONFIGS = 192, CONFIG_WORDS = 8 };

/* One way to run a problem with one kernel. */
typedef struct kernel_config {
    int choice[CONFIG_WORDS]; /* The kernel's own: tile, stages, split. */
    char label[48];           /* The same for people: "128x64 split 2". */
    kernel_cost cost;
    size_t workspace_bytes; /* Scratch memory for the launch, with undefined contents. */
} kernel_config;

static inline bool is_packed_operand(int operand)
{
    return operand == CONV_FILTER || operand == CONV_SCALE || operand == CONV_STEP;
}

/* Of one output channel, in a convolution's filter, scale or step. 0 for any other operand. */
static inline size_t channel_elems(const problem *p, int operand)
{
    const tensor *t = &p->inputs[operand];
    return is_packed_operand(operand) && t->rank ? (size_t)(tensor_elems(t) / t->dims[0]) : 0;
}

/* Some output channels of a convolution, to be packed on a GPU. */
typedef struct channel_run {
    int first, count;
    const float *constants[MAX_OPERANDS]; /* Their filters and scales alone, in device memory. */
    void *stream;
} channel_run;

/* A layout of convolution weights. Engines share packed weights, so the bytes may depend only on the
 * filter's dims, the groups, the precision, the types, and the constants, bias included.
 * Those of a transposed convolution may also depend on its window. */
typedef struct weight_packing {
    size_t (*bytes)(const problem *p);
    /* constants[i] is operand i in host memory. packed is host memory, and starts as zeros.
     * Returns false when out of memory. */
    bool (*pack)(const problem *p, const float *const *constants, void *packed);
    /* Optional, and far quicker. Enqueues the same work for one run of channels. packed is the whole layout,
     * in device memory, and starts as zeros. Returns NULL, or what failed. */
    const char *(*pack_on_gpu)(const problem *p, const channel_run *run, void *packed);
} weight_packing;

typedef struct thread_pool thread_pool;
typedef void *device_address;

/* What a kernel may find wrong with its inputs' values. It carries on all the same. */
typedef enum run_fault { FAULT_NONE, FAULT_INDEX, FAULT_OVERFLOW } run_fault;

/* Addresses are the device's. With a packing, the filter and scale operands are NULL. */
typedef struct launch_args {
    const device_desc *device;
    const void *inputs[MAX_OPERANDS];
    ONE_OR_MORE_OUTPUTS(device_address);
    const void *packed; /* Aligned to 256 bytes, as is the workspace. */
    void *workspace;
    void *stream; /* CUDA: a cudaStream_t, perhaps capturing. */
    bool
        pdl; /* CUDA: programmatic dependent launch, so it may start while the kernel before it still runs. */
    bool backwards;       /* CUDA: a hint to start with the last pixels, which are still in L2. */
    thread_pool *threads; /* CPU: NULL means this thread alone. */
    int32_t *fault; /* Where a kernel leaves a run_fault, or NULL. It writes nothing if it finds none. */
    /* The addresses of the link before, in a chain. A map that another link makes has none as an operand. */
    const struct launch_args *before;
} launch_args;

static inline const launch_args *args_back(const launch_args *args, int links)
{
    return links ? args_back(args->before, links - 1) : args;
}

/* The filter in a packing, which starts with any filter_terms. */
static inline const char *packed_filter(const problem *p, const launch_args *args)
{
    return (const char *)args->packed + filter_terms_bytes(p);
}

/* The types that a kernel takes. The parameters are those of the operation's row. */
typedef struct kernel_types {
    type_set data, parameters, outputs;
} kernel_types;

/* clang-format off */
#define FLOAT_KERNEL {FLOAT_TYPES, FLOAT_TYPES, FLOAT_TYPES}
#define FLOAT_CONV_KERNEL {FLOAT_TYPES, TYPE_SET(ELEM_F32), FLOAT_TYPES}
#define REAL_KERNEL {REAL_TYPES, FLOAT_TYPES, REAL_TYPES}
#define REAL_CONV_KERNEL {REAL_TYPES, TYPE_SET(ELEM_F32), REAL_TYPES} /* With FUSE_REQUANTISATION. */
/* clang-format on */

typedef struct kernel_def {
    const char *name;
    const char *family; /* For convolutions: the word that --kernels takes. */
    operation op;
    kernel_types types;
    unsigned fusions;              /* The conv_fusion bits that it may be offered. */
    bool takes_chains;             /* The types and the fusions then hold for every link. */
    const weight_packing *packing; /* NULL: it reads its constants as they are. Each link is packed alone. */

    /* Pure. Writes up to MAX_CONFIGS configurations, which start as zeros, and returns how many: 0 if the
     * kernel cannot run this problem on this device. */
    int (*configure)(const problem *p, const device_desc *device, kernel_config *configs);

    /* Optional. Loads what launches need, such as a library, on the current device, outside any capture.
     * Threads may call it at once, and again. Returns NULL, or what failed. */
    const char *(*prepare)(const problem *p, const kernel_config *config);

    /* On a GPU it only enqueues, so that a graph can capture it. It never allocates, and gives the same bits
     * every time. Returns NULL, or what failed. */
    const char *(*launch)(const problem *p, const kernel_config *config, const launch_args *args);
} kernel_def;

/* The backend's row at index, or NULL past the last. A build without CUDA has no CUDA rows. */
const kernel_def *kernel_at(backend target, size_t index);

/* kernel->configure, or 0 if the operation, the types or the fusions are not the kernel's. */
int kernel_configure(const kernel_def *kernel, const problem *p, const device_desc *device,
                     kernel_config configs[MAX_CONFIGS]);

/* Each backend's rows, with NULL after the last. */
extern const kernel_def *const cpu_kernels[], *const cuda_kernels[];

#ifdef __cplusplus
}
#endif

#endif
