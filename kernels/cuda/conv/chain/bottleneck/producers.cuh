/* The threads of a bottleneck chain that drive TMA: one for the weights, and one for each worker's maps. */
#ifndef CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_PRODUCERS_CUH
#define CNNRT_KERNELS_CUDA_CONV_CHAIN_BOTTLENECK_PRODUCERS_CUH

#include "kernels/cuda/conv/chain/bottleneck/block.cuh"
#include "kernels/cuda/device/launch.cuh"

/* In the order of a worker's products. The ring's first lap is loaded while the kernel before still runs. */
__device__ inline void load_chain_weights(const chain_args &a, const chain_block &block)
{
    ring stages = block.weights(a);
    const link_layout *links = a.layout.links;
    const auto begin_stage = [&](int steps) {
        if (stages.lapped && stages.full == stages.first_barrier) pdl_wait(); /* The next wait has a limit. */
        stages.wait_until_empty();
        mbarrier_expect(stages.full, steps * GROUP_WEIGHT_BYTES);
    };
    const auto load = [&](int place, link_role role, int first_step, int steps) {
        tma_load_bulk(stages.buffer + place * GROUP_WEIGHT_BYTES,
                      a.weights[role] + size_t(first_step) * GROUP_WEIGHT_BYTES, steps * GROUP_WEIGHT_BYTES,
                      stages.full);
    };
    const int side_steps = links[SIDE_LINK].steps, wide_steps = links[WIDE_LINK].steps;
#pragma unroll 1
    for (int round = a.layout.rounds; round > 0; round--) {
#pragma unroll 1
        for (int row = 0; row < a.layout.spatial_stages; row++, stages.advance()) {
            begin_stage(a.window.size[1]);
            load(0, SPATIAL_LINK, row * a.window.size[1], a.window.size[1]);
        }
#pragma unroll 1
        for (int panel = 0; panel < a.layout.wide_panels; panel++, stages.advance()) {
            const int first = panel * a.layout.panel_groups, end = end_of_wide_panel(a, panel);
            int place = 0;
            begin_stage((end - first) * (side_steps + wide_steps) + links[NARROW_LINK].groups);
#pragma unroll 1
            for (int group = first; group < end; group++, place += side_steps + wide_steps) {
                if (side_steps) load(place, SIDE_LINK, group * side_steps, side_steps);
                load(place + side_steps, WIDE_LINK, group * wide_steps, wide_steps);
            }
#pragma unroll 1
            for (int group = 0; group < links[NARROW_LINK].groups; group++)
                load(place + group, NARROW_LINK, group * links[NARROW_LINK].steps + panel, 1);
        }
    }
}

/* The spatial link's patch, or else the inputs of the next two that come from memory. */
template <class T>
__device__ inline void load_inputs(const chain_maps &maps, const chain_args &a, const chain_block &block,
                                   int worker, int round, bool is_patch)
{
    const bottleneck_layout &l = a.layout;
    const auto blocks_of = [&](int role) { return l.links[role].loads ? l.links[role].blocks : 0; };
    const uint32_t barrier = block.input_barrier(a, worker, is_patch),
                   memory = block.worker_memory(a, worker);
    if (round == l.rounds || (is_patch && !a.has(SPATIAL_LINK))) return;
    map_point at = tile_corner(a, round, worker);
    const auto load = [&](int role, int block_bytes) {
#pragma unroll 1
        for (int i = 0; i < blocks_of(role); i++) {
            at.channel = i * int(ROW_BYTES / sizeof(T));
            tma_load(memory + l.links[role].source + i * block_bytes, maps.inputs[role], at, barrier);
        }
    };
    if (is_patch) {
        at.row -= a.window.pad_begin[0], at.column -= a.window.pad_begin[1];
        mbarrier_expect(barrier, blocks_of(SPATIAL_LINK) * l.patch_load_bytes);
        return load(SPATIAL_LINK, l.patch_bytes);
    }
    mbarrier_expect(barrier, (blocks_of(SIDE_LINK) + blocks_of(WIDE_LINK)) * l.panel_bytes);
    load(SIDE_LINK, l.panel_bytes);
    load(WIDE_LINK, l.panel_bytes);
}

/* Walks a worker's panels: in each round the wide map's, and then the narrow one's. */
template <class T> struct panel_walk {
    const chain_args &a;
    int worker, round = 0, panel = 0;
    map_point corner = tile_corner(a, 0, worker);

    __device__ bool is_narrow() const { return panel >= a.layout.wide_panels; }

    __device__ map_point at() const
    {
        const int channel = (is_narrow() ? panel - a.layout.wide_panels : panel) * int(ROW_BYTES / sizeof(T));
        return {channel, corner.column, corner.row, corner.image};
    }

    __device__ void advance()
    {
        if (++panel == a.layout.wide_panels + a.layout.narrow_panels)
            panel = 0, corner = tile_corner(a, ++round, worker);
    }
};

/* Hands each panel to the worker, with the residual in it, and stores what the worker leaves there. A
 * finished panel also shows which inputs the worker has no more use for. */
template <class T>
__device__ inline void move_maps(const chain_maps &maps, const chain_args &a, const chain_block &block,
                                 int worker)
{
    for (int i = 0; i < 2; i++) {
        if (a.loads_residual[i]) tma_prefetch_map(maps.residuals[i]);
        if (a.stores[i]) tma_prefetch_map(maps.outputs[i]);
    }
    ring offered = block.panels(a, worker), finished = offered;
    panel_walk<T> next = {a, worker}, done = next;
    const auto offer = [&] {
        if (next.round == a.layout.rounds) return;
        const bool loads = a.loads_residual[next.is_narrow()];
        mbarrier_expect(offered.full, loads ? a.layout.panel_bytes : 0);
        if (loads) tma_load(offered.buffer, maps.residuals[next.is_narrow()], next.at(), offered.full);
        offered.advance();
        next.advance();
    };
    pdl_wait();
    load_inputs<T>(maps, a, block, worker, 0, true);
    load_inputs<T>(maps, a, block, worker, 0, false);
#pragma unroll 1
    for (int i = 0; i < offered.stages; i++) offer();
#pragma unroll 1
    for (; done.round != a.layout.rounds; done.advance()) {
        mbarrier_wait(finished.empty(), finished.parity);
        if (a.stores[done.is_narrow()]) tma_store(maps.outputs[done.is_narrow()], done.at(), finished.buffer);
        if (done.panel == 0) load_inputs<T>(maps, a, block, worker, done.round + 1, true);
        if (done.panel == a.layout.wide_panels - 1)
            load_inputs<T>(maps, a, block, worker, done.round + 1, false);
        tma_wait_for_stores();
        finished.advance();
        offer();
    }
}

#endif
