/* Hopper's asynchronous matrix product: a warpgroup multiplies 64 rows by N, both from shared memory.
 *
 * Of each 8 columns, which we call a chunk, a thread holds four accumulators: columns 2 * (lane % 4) and the
 * next, first in row 16 * warp + lane / 4 and then 8 rows further down. */
#ifndef CNNRT_KERNELS_CUDA_DEVICE_WGMMA_CUH
#define CNNRT_KERNELS_CUDA_DEVICE_WGMMA_CUH

#include "kernels/cuda/device/elem.cuh"

#include <type_traits>

constexpr uint32_t OPERAND_ADDRESSES = 1 << 18;

/* Rows of 128 bytes under the 128-byte swizzle, in groups of eight. The swizzle goes by the address alone, so
 * an operand may start at any row, and the groups may lie any number of rows apart. */
struct operand {
    uint32_t start, group_stride; /* In units of 16 bytes. */

    __device__ uint64_t description() const { return start | uint64_t(group_stride | 1 << 30) << 32; }
    __device__ operand moved(int bytes) const { return {start + (bytes >> 4), group_stride}; }
};

/* With no swizzle: 16 bytes of each of 8 rows are contiguous, and the next 8 rows follow. */
struct plain_operand {
    uint32_t start, half_stride; /* In units of 16 bytes. From a row's first 16 bytes to its second. */

    __device__ uint64_t description() const { return start | half_stride << 16 | uint64_t(8) << 32; }
    __device__ plain_operand after(int products) const
    {
        return {start + 2 * products * half_stride, half_stride};
    }
};

/* Either kind, with a layout that is known only at the launch. Addresses and strides are given in bytes. */
struct any_operand {
    uint32_t low, high;

    /* Rows of 32, 64 or 128 bytes, under the swizzle of that width. */
    __device__ static any_operand swizzled(uint32_t start, int row_bytes, uint32_t group_stride)
    {
        const uint32_t mode = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
        return {start % OPERAND_ADDRESSES / 16, group_stride / 16 | mode << 30};
    }
    __device__ static any_operand plain(uint32_t start, uint32_t half_stride, uint32_t group_stride)
    {
        return {start % OPERAND_ADDRESSES / 16 | half_stride / 16 << 16, group_stride / 16};
    }
    __device__ uint64_t description() const { return low | uint64_t(high) << 32; }
    __device__ any_operand moved(uint32_t units) const { return {low + units, high}; } /* Of 16 bytes. */
};

/* clang-format off */
#define REGISTERS_16 "%3,%4,%5,%6,%7,%8,%9,%10"
#define REGISTERS_32 REGISTERS_16 ",%11,%12,%13,%14,%15,%16,%17,%18"
#define REGISTERS_48 REGISTERS_32 ",%19,%20,%21,%22,%23,%24,%25,%26"
#define REGISTERS_64 REGISTERS_48 ",%27,%28,%29,%30,%31,%32,%33,%34"
#define REGISTERS_80 REGISTERS_64 ",%35,%36,%37,%38,%39,%40,%41,%42"
#define REGISTERS_96 REGISTERS_80 ",%43,%44,%45,%46,%47,%48,%49,%50"
#define REGISTERS_128 REGISTERS_96 ",%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66"
#define REGISTERS_192 REGISTERS_128 ",%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82" \
    ",%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define REGISTERS_224 REGISTERS_192 ",%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114"
#define REGISTERS_256 REGISTERS_224 ",%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130"
#define ACCS_8(c, i) c(d[i]), c(d[(i) + 1]), c(d[(i) + 2]), c(d[(i) + 3]), \
    c(d[(i) + 4]), c(d[(i) + 5]), c(d[(i) + 6]), c(d[(i) + 7])
#define ACCS_16_WIDE(c) ACCS_8(c, 0)
#define ACCS_32_WIDE(c) ACCS_16_WIDE(c), ACCS_8(c, 8)
#define ACCS_48_WIDE(c) ACCS_32_WIDE(c), ACCS_8(c, 16)
#define ACCS_64_WIDE(c) ACCS_48_WIDE(c), ACCS_8(c, 24)
#define ACCS_80_WIDE(c) ACCS_64_WIDE(c), ACCS_8(c, 32)
#define ACCS_96_WIDE(c) ACCS_80_WIDE(c), ACCS_8(c, 40)
#define ACCS_128_WIDE(c) ACCS_96_WIDE(c), ACCS_8(c, 48), ACCS_8(c, 56)
#define ACCS_192_WIDE(c) ACCS_128_WIDE(c), ACCS_8(c, 64), ACCS_8(c, 72), ACCS_8(c, 80), ACCS_8(c, 88)
#define ACCS_224_WIDE(c) ACCS_192_WIDE(c), ACCS_8(c, 96), ACCS_8(c, 104)
#define ACCS_256_WIDE(c) ACCS_224_WIDE(c), ACCS_8(c, 112), ACCS_8(c, 120)

/* The descriptions count as outputs only so that their operand numbers come first. */
#define WGMMA(n, types, c, scales_and_transposes) \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n" #n types \
                 " {" REGISTERS_##n "}, %0, %1, p" scales_and_transposes "; }" \
                 : "+l"(a), "+l"(b), "+r"(accumulate), ACCS_##n##_WIDE(c))
#define WGMMA_OF_WIDTH(n) \
    if constexpr (N == n && std::is_same_v<T, half>) WGMMA(n, "k16.f32.f16.f16", "+f", ", 1, 1, 0, 0"); \
    if constexpr (N == n && std::is_same_v<T, bfloat>) WGMMA(n, "k16.f32.bf16.bf16", "+f", ", 1, 1, 0, 0"); \
    if constexpr (N == n && std::is_same_v<T, float>) WGMMA(n, "k8.f32.tf32.tf32", "+f", ", 1, 1"); \
    if constexpr (N == n && IS_CODE<T> && !ROWS_ARE_PIXELS) WGMMA(n, "k32.s32.s8.u8", "+r", ""); \
    if constexpr (N == n && IS_CODE<T> && ROWS_ARE_PIXELS) WGMMA(n, "k32.s32.u8.s8", "+r", "")
/* clang-format on */

/* d = rows x columns + (accumulate ? d : 0), over 32 bytes of each row. Floats lose all but tf32's bits.
 * Where the pixels are codes, the other side is int8. */
template <class T, int N, bool ROWS_ARE_PIXELS = false, class Operand>
__device__ inline void wgmma_async(accumulator_of<T> (&d)[N / 2], Operand rows, Operand columns,
                                   int accumulate)
{
    uint64_t a = rows.description(), b = columns.description();

    WGMMA_OF_WIDTH(16);
    WGMMA_OF_WIDTH(32);
    WGMMA_OF_WIDTH(48);
    WGMMA_OF_WIDTH(64);
    WGMMA_OF_WIDTH(80);
    WGMMA_OF_WIDTH(96);
    WGMMA_OF_WIDTH(128);
    WGMMA_OF_WIDTH(192);
    WGMMA_OF_WIDTH(224);
    WGMMA_OF_WIDTH(256);
}

__device__ inline void wgmma_fence()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void wgmma_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

__device__ inline void wgmma_wait_for_all_but_last()
{
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

/* Keeps the compiler from moving a read or a write of the accumulators past this point. */
template <int COUNT> __device__ inline void pin_accumulators(float (&d)[COUNT])
{
#pragma unroll
    for (float &sum : d) asm volatile("" : "+f"(sum)::"memory");
}

template <int COUNT> __device__ inline void pin_accumulators(int (&d)[COUNT])
{
#pragma unroll
    for (int &sum : d) asm volatile("" : "+r"(sum)::"memory");
}

template <class Sum, int COUNT> __device__ inline void wgmma_wait(Sum (&d)[COUNT])
{
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin_accumulators(d);
}

/* Barrier 0 is the whole block's. */
__device__ inline void sync_warpgroup(int group)
{
    asm volatile("bar.sync %0, 128;" ::"r"(1 + group) : "memory");
}

/* A warpgroup that only moves data hands registers to those that hold sums. */
template <int COUNT> __device__ inline void give_up_registers_to()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> __device__ inline void take_registers_to()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

#endif
