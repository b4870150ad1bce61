/* The problems that every kernel is tried on. A kernel runs whichever of them it accepts. */
#ifndef CNNRT_TESTS_KERNELS_CASES_H
#define CNNRT_TESTS_KERNELS_CASES_H

#include "kernels/problem.h"
#include "tests/support/random.h"

#include <math.h>

enum { PRECISION_COUNT = PRECISION_BF16 + 1, MAX_CASES = 2048, MAX_EARLIER_LINKS = 256 };

typedef struct value_range {
    float low, high;
} value_range;

typedef struct test_case {
    problem p;
    value_range ranges[MAX_OPERANDS]; /* Zeros mean [-2, 2]. A filter's range follows from its depth. */
    float planted;                    /* Unless 0, it replaces some values of input 0 and of a residual. */
    bool in_place;                    /* The output is the memory of the residual, or else of input 0. */
    bool is_exact;                    /* Its arithmetic rounds nothing, so no error is allowed. */
    bool has_coarse_weights;          /* A quantised filter's integers are multiples of 64. */
    bool is_coarse;                   /* Its floats have so few bits that every sum is exact. */
    const struct test_case *before;   /* In a chain: the case whose problem is p.link.before. */
} test_case;

/* A case has the same number in every precision, but for the quantised ones and the chains, which come last.
 */
typedef struct case_list {
    enum precision precision;
    int count, link_count;
    test_case cases[MAX_CASES], earlier_links[MAX_EARLIER_LINKS];
} case_list;

const case_list *cases_in(precision mode); /* Made on the first call, and kept. */

/* Too much work for a CPU kernel in a quick test, or for any kernel under a sanitizer. */
bool case_is_large(const test_case *c);
void case_describe(const test_case *c, size_t size, char *text);
const char *test_precision_name(precision mode);

/* ---- For the files that list cases ---- */

typedef enum layout {
    USUAL,     /* At rank 4, pixels that are padded to 16 bytes. Otherwise DENSE. */
    GAPLESS,   /* Pixels with no gaps. */
    SLICE,     /* Some channels of a wider map, aligned to 16 bytes. */
    SLICE_8,   /* The same, with the first channel aligned to 8 bytes only. */
    ODD_SLICE, /* The same, with an odd pitch and aligned to one element. */
    DENSE,     /* Row-major, as NCHW is. */
    ODD_DENSE, /* The same, aligned to one element. */
    COLUMNS,   /* Column-major. */
    SWAPPED,   /* Row-major but for the last two axes, which trade places. */
    STEPPED,   /* Every other element of a row-major tensor. */
    BACKWARDS  /* Row-major with every stride negated. For inputs. */
} layout;

/* dims ends at its first 0. The axes whose bits are set in broadcast get stride 0. */
tensor lay_out(elem_type type, const int64_t dims[MAX_RANK], layout how, unsigned broadcast);

/* Appends a case that is otherwise zeros. */
test_case *case_add(case_list *list, operation op);

/* Sizes, strides and dilations of 0 take the height's, and then 1. */
window window_with_defaults(window w);
/* How many windows there are along an axis. With overhang, the last may stick out past the pads. */
int64_t window_outputs(const window *w, int axis, int64_t input_size, bool overhang);

/* One of each kind, with parameters that matter. */
activation activation_example(activation_kind kind);
/* The kinds after these are steep or jump, so they are tried only on inputs that no arithmetic has rounded.
 */
enum { ACTIVATION_COUNT = ACT_SOFTSIGN + 1, LAST_ACTIVATION = ACT_ROUND };
/* clang-format off */
#define RELU {ACT_CLIP, 0, INFINITY}
/* clang-format on */

void add_conv_cases(case_list *list);
void add_map_cases(case_list *list);
void add_tensor_cases(case_list *list);
void add_item_cases(case_list *list);
void add_quantised_cases(case_list *list);
void add_chain_cases(case_list *list);

#endif
