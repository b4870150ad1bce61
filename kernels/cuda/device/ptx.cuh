/* Thin wrappers of the PTX instructions that the tiled convolutions use. */
#ifndef CNNRT_KERNELS_CUDA_DEVICE_PTX_CUH
#define CNNRT_KERNELS_CUDA_DEVICE_PTX_CUH

#include "kernels/cuda/device/elem.cuh"

#include <type_traits>

__device__ inline char *dynamic_shared_memory()
{
    extern __shared__ __align__(128) char dynamic_shared[];
    return dynamic_shared;
}

__device__ inline uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

template <class T> __device__ inline T &shared_at(uint32_t address)
{
    return *static_cast<T *>(__cvta_shared_to_generic(address));
}

/* The compiler would split an assignment to shared_at into four stores, whose banks conflict. */
__device__ inline void store_shared(uint32_t address, float4 x)
{
    asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(x.x), "f"(x.y), "f"(x.z),
                 "f"(x.w)
                 : "memory");
}

/* If enabled, fills 16 bytes of shared memory: with the source if it exists, or else with zeros. A predicate
 * instead of a branch lets the copies mingle with the arithmetic. Before Ampere the copy is done at once. */
template <bool THROUGH_L1 = false>
__device__ inline void copy_chunk_async(void *to, const void *from, bool exists, bool enabled)
{
#if __CUDA_ARCH__ >= 800
#define COPY(cache)                                                                                          \
    asm volatile("{ .reg .pred zeros, enabled; setp.eq.b32 zeros, %2, 0; setp.ne.b32 enabled, %3, 0;"        \
                 "@enabled cp.async." cache ".shared.global [%0], [%1], 16, zeros; }"                        \
                 :                                                                                           \
                 : "r"(shared_address(to)), "l"(from), "r"((int)exists), "r"((int)enabled)                   \
                 : "memory")
    if constexpr (THROUGH_L1)
        COPY("ca");
    else
        COPY("cg");
#undef COPY
#else
    const uint4 words = enabled && exists ? *static_cast<const uint4 *>(from) : uint4{};
    if (enabled) *static_cast<uint4 *>(to) = words;
#endif
}

__device__ inline void copy_chunk_async(uint32_t to, const void *from, bool exists, bool enabled)
{
    copy_chunk_async(__cvta_shared_to_generic(to), from, exists, enabled);
}

/* Zeros the bytes of a chunk from this one on. */
__device__ inline uint4 chunk_start(uint4 x, int bytes)
{
    const auto mask = [&](int word) { return __funnelshift_lc(~0u, 0, max(8 * bytes - 32 * word, 0)); };
    return {x.x & mask(0), x.y & mask(1), x.z & mask(2), x.w & mask(3)};
}

/* copy_chunk_async for the first bytes of a chunk, with zeros after them. For Ampere and later. */
__device__ inline void copy_chunk_start_async(uint32_t to, const void *from, int bytes)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

/* Of 2 or 4 words. Predicated, where an if would become a branch around the address and the value as well.
 * Words that are not loaded are undefined. */
#define IF(operand) "{ .reg .pred p; setp.ne.b32 p, " operand ", 0; @p "
template <int COUNT>
__device__ inline auto load_words_if(bool enabled, const elem_vector<uint32_t, COUNT> *from)
{
    elem_vector<uint32_t, COUNT> x;
    if constexpr (COUNT == 2)
        asm volatile(IF("%3") "ld.global.v2.b32 {%0, %1}, [%2]; }"
                     : "=r"(x.at[0]), "=r"(x.at[1])
                     : "l"(from), "r"(int(enabled))
                     : "memory");
    else
        asm volatile(IF("%5") "ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                     : "=r"(x.at[0]), "=r"(x.at[1]), "=r"(x.at[2]), "=r"(x.at[3])
                     : "l"(from), "r"(int(enabled))
                     : "memory");
    return x;
}

template <int COUNT>
__device__ inline void store_words_if(bool enabled, elem_vector<uint32_t, COUNT> *to,
                                      const elem_vector<uint32_t, COUNT> &x)
{
    if constexpr (COUNT == 2)
        asm volatile(IF("%0") "st.global.v2.b32 [%1], {%2, %3}; }" ::"r"(int(enabled)), "l"(to), "r"(x.at[0]),
                     "r"(x.at[1])
                     : "memory");
    else
        asm volatile(IF("%0") "st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(int(enabled)), "l"(to),
                     "r"(x.at[0]), "r"(x.at[1]), "r"(x.at[2]), "r"(x.at[3])
                     : "memory");
}
#undef IF

__device__ inline void copy_float_async(float *to, const float *from)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from) : "memory");
#else
    *to = *from;
#endif
}

/* Closes this thread's group of copies. */
__device__ inline void commit_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all of this thread's groups but the newest PENDING. */
template <int PENDING> __device__ inline void wait_for_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

__device__ inline void prefetch_to_l2(const void *address)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/* Four matrices of 8 rows by 16 bytes. Lane i names row i % 8 of matrix i / 8, and from each matrix it gets
 * word i % 4 of row i / 4. */
__device__ inline void load_matrices(uint32_t row, uint32_t (&words)[4])
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(row)
                 : "memory");
}

__device__ inline void load_matrices(const void *row, uint32_t (&words)[4])
{
    load_matrices(shared_address(row), words);
}

/* A kernel returns at once where this is false, which leaves its instance empty. See device_has_mma. */
template <class T> __device__ inline bool code_has_mma()
{
    return !IS_TURING_CODE || std::is_same_v<T, half> || sizeof(T) == 1;
}

/* Turing's product, which later cards have too: sums (16 x 8) += a (16 rows of 16 bytes) x b (8 such rows).
 * upper has the first 8 rows of a. T is the type of a. With 8 bits, b is signed. */
template <class T>
__device__ inline void shallow_mma_16x8(float (&acc)[4], uint32_t upper, uint32_t lower, uint32_t b)
{
#define MMA(type)                                                                                            \
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type                                       \
                 ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "                                                   \
                 "{%0, %1, %2, %3};"                                                                         \
                 : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])                                    \
                 : "r"(upper), "r"(lower), "r"(b))
    if constexpr (std::is_same_v<T, half>)
        MMA("f16");
    else
        MMA("bf16");
#undef MMA
}

template <class T>
__device__ inline void shallow_mma_16x8(int (&acc)[4], uint32_t upper, uint32_t lower, uint32_t b)
{
#if __CUDA_ARCH__ >= 800
#define MMA(type)                                                                                            \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.s32." type ".s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "  \
                 "{%0, %1, %2, %3};"                                                                         \
                 : "+r"(acc[0]), "+r"(acc[1]), "+r"(acc[2]), "+r"(acc[3])                                    \
                 : "r"(upper), "r"(lower), "r"(b))
#else
#define MMA(type)                                                                                            \
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%4}, {%6}, {%0, %1};"      \
                 "mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%2, %3}, {%5}, {%6}, {%2, %3};"      \
                 : "+r"(acc[0]), "+r"(acc[1]), "+r"(acc[2]), "+r"(acc[3])                                    \
                 : "r"(upper), "r"(lower), "r"(b))
#endif
    if constexpr (std::is_signed_v<T>)
        MMA("s8");
    else
        MMA("u8");
#undef MMA
}

/* sums (16 x 8) += a (16 rows of 32 bytes) x b (8 rows of 32 bytes), for a warp. float stands for tf32. */
template <class T, class Accumulator>
__device__ inline void mma_16x8(Accumulator (&acc)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
#define MMA(shape, types, sum)                                                                               \
    asm volatile("mma.sync.aligned." shape ".row.col." types                                                 \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
                 : sum(acc[0]), sum(acc[1]), sum(acc[2]), sum(acc[3])                                        \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (IS_TURING_CODE && (std::is_same_v<T, half> || sizeof(T) == 1)) {
        shallow_mma_16x8<T>(acc, a[0], a[1], b0);
        shallow_mma_16x8<T>(acc, a[2], a[3], b1);
    } else if constexpr (std::is_same_v<T, uint8_t>) {
        MMA("m16n8k32", "s32.u8.s8.s32", "+r");
    } else if constexpr (std::is_same_v<T, int8_t>) {
        MMA("m16n8k32", "s32.s8.s8.s32", "+r");
    } else if constexpr (std::is_same_v<T, half>) {
        MMA("m16n8k16", "f32.f16.f16.f32", "+f");
    } else if constexpr (std::is_same_v<T, bfloat>) {
        MMA("m16n8k16", "f32.bf16.bf16.f32", "+f");
    } else {
        MMA("m16n8k8", "f32.tf32.tf32.f32", "+f");
    }
#undef MMA
}

/* pack_pair and a ReLU, in one instruction that passes a NaN on. For Ampere and later. */
template <class T> __device__ inline uint32_t pack_rectified_pair(float first, float second)
{
    uint32_t pair;
    if constexpr (std::is_same_v<T, half>)
        asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

__device__ inline uint32_t round_to_tf32(uint32_t bits)
{
    uint32_t rounded;
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits))); /* One instruction. */
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
#endif
    return rounded;
}

#endif
