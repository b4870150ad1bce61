/* A warpgroup that takes a tile of pixels through every link of a bottleneck chain.
 *
 * A warp spends about seven clocks on each instruction of its control, and the products are short. So there
 * is one barrier for a stage of several steps, and the channels' terms wait in shared memory. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_WORKER_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_WORKER_CUH

#include "kernels/cuda/conv/chain/bottleneck/block.cuh"
#include "kernels/cuda/conv/implicit_gemm/wgmma/quantised_epilogue.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/cuda/device/wgmma.cuh"

/* By all workers. A thread's two channels become neighbours, and floats' side link joins the wide one's sum.
 */
template <class T> __device__ inline void load_chain_terms(const chain_args &a, const chain_block &block)
{
    const link_layout *links = a.layout.links;
#pragma unroll 2
    for (int i = threadIdx.x; i < a.layout.terms; i += a.tiling.workers * 128) {
        const int role = (i >= links[SIDE_LINK].first_term) + (i >= links[WIDE_LINK].first_term) +
                         (i >= links[NARROW_LINK].first_term);
        const int place = i - links[role].first_term, k = place / 16 * 16 + place % 2 * 8 + place % 16 / 2;
        channel_terms<T> terms = {};
        if constexpr (IS_CODE<T>) {
            terms = a.finish[role].quantised.of_channel(place);
        } else if (k < a.finish[role].channels) {
            terms = a.finish[role].bias[k] +
                    (role == WIDE_LINK && a.has(SIDE_LINK) ? a.finish[SIDE_LINK].bias[k] : 0);
        }
        shared_at<channel_terms<T>>(block.terms(a) + i * sizeof terms) = terms;
    }
    asm volatile("bar.sync %0, %1;" ::"n"(1 + MOST_WORKERS), "r"(a.tiling.workers * 128) : "memory");
}

template <class T, int N, bool PLAIN> class chain_worker
{
    using Sum = accumulator_of<T>;
    struct alignas(8) term_pair {
        channel_terms<T> of[2];
    };
    static constexpr int ACCS = N / 2, NARROW_GROUPS = NARROW_ACCUMULATORS / ACCS;
    static constexpr int PANEL_BYTES = N * ROW_BYTES, PANEL_GROUPS = IS_CODE<T> ? 2 : 1;
    static constexpr int DENSE_GROUPS = 8 * ROW_BYTES / 16;

    const chain_args &a;
    const chain_block &block;
    const link_layout *const links = a.layout.links;
    const int worker;
    const uint32_t memory = block.worker_memory(a, worker);
    const uint32_t own_terms = block.terms(a) + threadIdx.x % 128 / 4 * sizeof(term_pair);
    const bool is_first_lane = threadIdx.x % 32 == 0;
    ring weights = block.weights(a), panels = block.panels(a, worker);
    Sum narrow[NARROW_GROUPS][ACCS];

    /* An address in a cluster also holds the rank, which an operand has no room for. */
    __device__ static operand operand_at(uint32_t address, uint32_t group_stride = DENSE_GROUPS)
    {
        return {address % OPERAND_ADDRESSES / 16, group_stride};
    }

    __device__ term_pair terms_of(link_role role, int group) const
    {
        return shared_at<term_pair>(own_terms + (links[role].first_term + group * GROUP_CHANNELS) *
                                                    sizeof(channel_terms<T>));
    }

    __device__ static void start(const term_pair &terms, Sum (&acc)[ACCS])
    {
#pragma unroll
        for (int i = 0; i < ACCS; i++) {
            if constexpr (IS_CODE<T>)
                acc[i] = terms.of[i % 4 / 2].start;
            else
                acc[i] = terms.of[i % 4 / 2];
        }
        pin_accumulators(acc);
        wgmma_fence();
    }

    template <int SLICES> __device__ static void multiply(operand w, operand x, Sum (&acc)[ACCS])
    {
        wgmma_fence();
#pragma unroll
        for (int offset = 0; offset < SLICES * 32; offset += 32)
            wgmma_async<T, N>(acc, w.moved(offset), x.moved(offset), true);
        wgmma_commit();
    }

    /* Starts some steps, whose inputs lie x_bytes apart. The assembler must see that a loop runs. */
    __device__ static void multiply_steps(int steps, bool is_short, operand w, operand x, int x_bytes,
                                          Sum (&acc)[ACCS])
    {
        const auto loop = [&](auto slices) {
#pragma unroll 1
            do {
                multiply<slices.value>(w, x, acc);
                w = w.moved(GROUP_WEIGHT_BYTES), x = x.moved(x_bytes);
            } while (--steps > 0);
        };
        if (is_short)
            loop(std::integral_constant<int, STEP_SLICES / 2>{});
        else
            loop(std::integral_constant<int, STEP_SLICES>{});
    }

    template <bool ONLY_CLIPS>
    __device__ void write(link_role role, int group, const term_pair &terms, const Sum (&acc)[ACCS],
                          uint32_t panel) const
    {
        epilogue<T> finish = {a.finish[role]};
        if constexpr (IS_CODE<T>) {
            finish.scales[0] = terms.of[0], finish.scales[1] = terms.of[1];
            finish.use_half_panel(panel, group % 2);
            finish.template write_tile<N, true>(acc);
        } else {
            finish.use_buffer(panel, N, 0);
            if constexpr (ONLY_CLIPS)
                finish.template write_tile<N>(acc);
            else
                finish.template write_activated<N>(acc, N / 8,
                                                   group * GROUP_CHANNELS + threadIdx.x / 32 % 4 * 16);
        }
    }

    /* Each warp has written 16 channels, and the next product reads them all. */
    __device__ void publish() const
    {
        fence_for_async_readers();
        sync_warpgroup(worker);
    }

    __device__ void release(uint32_t empty_barrier) const
    {
        if (is_first_lane) mbarrier_arrive(empty_barrier);
    }

    /* Each tap reads the patch at an offset. A stage is released once the next one's products have started.
     */
    __device__ void compute_middle(int group)
    {
        const link_layout &link = links[SPATIAL_LINK];
        const window &w = a.window;
        const int row_bytes = a.layout.patch_width * ROW_BYTES;
        const term_pair terms = terms_of(SPATIAL_LINK, group);
        Sum acc[ACCS];
        start(terms, acc);
        uint32_t held = 0;
        int input_block = 0;
#pragma unroll 1
        do {
            operand row = operand_at(memory + input_block * a.layout.patch_bytes, row_bytes / 16);
            int rows = w.size[0];
#pragma unroll 1
            do {
                weights.wait_until_full();
                multiply_steps(w.size[1], link.is_short, operand_at(weights.buffer), row,
                               w.dilation[1] * ROW_BYTES, acc);
                if (held) {
                    wgmma_wait_for_all_but_last();
                    release(held);
                }
                held = weights.empty();
                weights.advance();
                row = row.moved(w.dilation[0] * row_bytes);
            } while (--rows > 0);
        } while (++input_block < link.blocks);
        wgmma_wait(acc);
        release(held);
        write<true>(SPATIAL_LINK, group, terms, acc,
                    memory + a.layout.middle_offset + group / PANEL_GROUPS * PANEL_BYTES);
    }

    /* Into the panel, from the inputs of this role on. Returns the weights after its own. */
    __device__ operand compute_wide(link_role role, link_role first_input, int group, operand w)
    {
        const int steps = links[role].steps + (first_input == role ? 0 : links[first_input].steps);
        const term_pair terms = terms_of(role, group);
        Sum acc[ACCS];
        start(terms, acc);
        multiply_steps(steps, steps == 1 && links[role].is_short, w,
                       operand_at(memory + links[first_input].source), PANEL_BYTES, acc);
        panels.wait_until_full();
        wgmma_wait(acc);
        write<PLAIN>(role, group, terms, acc, panels.buffer);
        return w.moved(steps * GROUP_WEIGHT_BYTES);
    }

    /* A quantised side link leaves its codes where the wide one finds a residual. */
    __device__ void compute_panel(int panel)
    {
        weights.wait_until_full();
        operand w = operand_at(weights.buffer);
        int group = panel * PANEL_GROUPS;
#pragma unroll 1
        do {
            if (IS_CODE<T> && a.has(SIDE_LINK)) {
                w = compute_wide(SIDE_LINK, SIDE_LINK, group, w);
                __syncwarp();
            }
            w = compute_wide(WIDE_LINK, IS_CODE<T> ? WIDE_LINK : SIDE_LINK, group, w);
        } while (PANEL_GROUPS > 1 && ++group < end_of_wide_panel(a, panel));
        publish();
#pragma unroll
        for (auto &acc : narrow) pin_accumulators(acc);
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < NARROW_GROUPS; i++)
            if (i < links[NARROW_LINK].groups)
                multiply<STEP_SLICES>(w.moved(i * GROUP_WEIGHT_BYTES), operand_at(panels.buffer), narrow[i]);
        const uint32_t held[] = {weights.empty(), panels.empty()};
        weights.advance();
        panels.advance();
#pragma unroll
        for (auto &acc : narrow) wgmma_wait(acc);
        release(held[0]);
        release(held[1]);
    }

    __device__ void finish_narrow()
    {
        const int groups = links[NARROW_LINK].groups;
#pragma unroll
        for (int group = 0; group < NARROW_GROUPS; group++) {
            if (group >= groups) break;
            panels.wait_until_full();
            write<PLAIN>(NARROW_LINK, group, terms_of(NARROW_LINK, group), narrow[group], panels.buffer);
            if ((group + 1) % PANEL_GROUPS && group + 1 < groups) continue;
            fence_for_async_readers();
            __syncwarp();
            release(panels.empty());
            panels.advance();
        }
    }

  public:
    __device__ chain_worker(const chain_args &a, const chain_block &block, int warp)
        : a(a), block(block), worker(warp / 4)
    {
    }

    __device__ void run()
    {
        load_chain_terms<T>(a, block);
        pdl_wait_and_trigger();
#pragma unroll 1
        for (int round = 0; round < a.layout.rounds; round++) {
            if (a.has(SPATIAL_LINK)) {
                mbarrier_wait(block.input_barrier(a, worker, true), round % 2);
#pragma unroll 1
                for (int group = 0; group < links[SPATIAL_LINK].groups; group++) compute_middle(group);
                publish();
            }
#pragma unroll
            for (int group = 0; group < NARROW_GROUPS; group++)
                start(terms_of(NARROW_LINK, min(group, links[NARROW_LINK].groups - 1)), narrow[group]);
            mbarrier_wait(block.input_barrier(a, worker, false), round % 2);
#pragma unroll 1
            for (int panel = 0; panel < a.layout.wide_panels; panel++) compute_panel(panel);
            finish_narrow();
        }
    }
};

#endif
