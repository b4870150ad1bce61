#if !defined(__clang__) /* In ISO C, GCC does not fuse a multiplication and an addition unless asked. */
#pragma GCC optimize("fp-contract=fast")
#endif

#include "kernels/cpu/panel.h"

/* Six rows of sums fill 12 of AVX2's 16 registers, or 24 of Neon's 32. */
enum { TILE_ROWS = 6 };

#define UNROLLED _Pragma("GCC unroll 6")

/* A macro, because compilers keep a vector in registers only if it has the processor's own width. */
/* NOLINTBEGIN(bugprone-macro-parentheses): an attribute cannot be put in parentheses. */
#define DEFINE_MULTIPLY(name, LANES, TARGET)                                                                 \
    TARGET __attribute__((always_inline)) static inline void name##_tile(                                    \
        product_block *block, int first_row, int rows, int depth, const float *panel, int first_column)      \
    {                                                                                                        \
        typedef float vector __attribute__((vector_size((LANES) * sizeof(float)), aligned(4), may_alias));   \
        enum { VECTORS = PANEL_COLUMNS / (LANES) };                                                          \
        const vector *right = (const vector *)panel;                                                         \
        vector sums[TILE_ROWS][VECTORS];                                                                     \
        UNROLLED for (int i = 0; i < rows; i++)                                                              \
        {                                                                                                    \
            UNROLLED for (int v = 0; v < VECTORS; v++) sums[i][v] =                                          \
                ((vector *)&block->sums[first_row + i][first_column])[v];                                    \
        }                                                                                                    \
        for (int d = 0; d < depth; d++, right += VECTORS) {                                                  \
            UNROLLED for (int i = 0; i < rows; i++)                                                          \
            {                                                                                                \
                UNROLLED for (int v = 0; v < VECTORS; v++) sums[i][v] +=                                     \
                    block->left[first_row + i][d] * right[v];                                                \
            }                                                                                                \
        }                                                                                                    \
        UNROLLED for (int i = 0; i < rows; i++)                                                              \
        {                                                                                                    \
            UNROLLED for (int v = 0; v < VECTORS;                                                            \
                          v++)((vector *)&block->sums[first_row + i][first_column])[v] = sums[i][v];         \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    TARGET static void name(product_block *block, int rows, int depth, const float *panel, int first_column) \
    {                                                                                                        \
        int row = 0;                                                                                         \
        for (; row + TILE_ROWS <= rows; row += TILE_ROWS)                                                    \
            name##_tile(block, row, TILE_ROWS, depth, panel, first_column);                                  \
        for (; row + 2 <= rows; row += 2) name##_tile(block, row, 2, depth, panel, first_column);            \
        if (row < rows) name##_tile(block, row, 1, depth, panel, first_column);                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_MULTIPLY(multiply_portably, 4, )
#if defined(__x86_64__)
DEFINE_MULTIPLY(multiply_by_avx2, 8, __attribute__((target("avx2,fma"))))
#endif

void panel_multiply(product_block *block, int rows, int depth, const float *panel, int first_column)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        multiply_by_avx2(block, rows, depth, panel, first_column);
        return;
    }
#endif
    multiply_portably(block, rows, depth, panel, first_column);
}
