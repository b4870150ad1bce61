/* What softmax, soft argmax and layer normalisation share: a team goes over a row several times.
 *
 * A row is all the elements that differ only on the operation's axes. Each member holds its first packets in
 * registers, which for the usual sizes is all of them, and reads any others again on every pass. */
#ifndef CNNRT_KERNELS_CUDA_OPS_ROWS_CUH
#define CNNRT_KERNELS_CUDA_OPS_ROWS_CUH

#include "kernels/cuda/ops/team.cuh"

constexpr int HELD_PACKETS = 4;

/* Tensor 0 is the input, and tensor 1 the output. */
template <int TENSORS> struct row_job {
    loop_nest<TENSORS> kept, across;
    bool vectors; /* Then a row is one aligned run, in every tensor. */
    int rows, row_elems, row_packets;
    team_layout layout;
    source input;
    destination output;

    row_job(const problem *p, const tensor *const (&tensors)[TENSORS], bool takes_short_packets = false)
        : kept(tensors, ~p->params.across.axes), across(tensors, p->params.across.axes), rows(kept.count()),
          row_elems(across.count()), layout{0, suits_interleaving(kept, across)},
          input{nullptr, stored_type(*tensors[0])}, output{nullptr, stored_type(*tensors[1])}
    {
        vectors = across.levels == 1 && (row_elems % packet_width(true, input.type) == 0 ||
                                         (takes_short_packets && rows > 1 && input.type == output.type));
        for (int i = 0; i < TENSORS; i++) {
            const tensor *t = tensors[i];
            if (i == 1 && across.strides[0][i] == 0) continue; /* An output with one number for each row. */
            vectors =
                vectors && across.has_aligned_runs(i, t) && (t->type == input.type || t->type == ELEM_F32);
            for (int level = 0; level < kept.levels; level++)
                vectors = vectors && kept.strides[level][i] * elem_bytes(t->type) % 16 == 0;
        }
        row_packets = (int)ceil_div(row_elems, packet_width(vectors, input.type));
    }

    /* Offers teams from the smallest that holds a row to the one with a packet for each member. */
    int configure(const problem *p, const device_desc *device, double instructions_per_elem,
                  kernel_config *configs)
    {
        const auto &fit = device->calibration->rows;
        /* Interleaved teams must stay many enough to read whole sectors. */
        const int limit = layout.interleaved ? BLOCK_BITS - (int)min_i64(kept.sizes[0].shift, 4) : BLOCK_BITS;
        const int smallest = (int)min_i64(
            team_bits_for(row_packets, row_packets > 32 * HELD_PACKETS ? 2 * HELD_PACKETS : HELD_PACKETS),
            limit);
        const int largest = (int)min_i64(team_bits_for(row_packets, 1), limit);
        for (layout.bits = smallest; layout.bits <= largest; layout.bits++) {
            kernel_config *config = &configs[layout.bits - smallest];
            const double packets = (double)ceil_div(row_packets, layout.members()), bytes = problem_bytes(p);
            const int64_t threads = (int64_t)rows * layout.members();
            const double per_packet = fit.packet + instructions_per_elem * packet_width(vectors, input.type);
            const thread_work work = {64, fit.thread + packets * per_packet + 2 * layout.instructions(1),
                                      bytes / (double)threads,
                                      1 + fit.reread_trips * fmax(0, packets - HELD_PACKETS)};
            config->choice[0] = layout.bits;
            config->cost = cost_of_threads(device, bytes, threads, work);
            snprintf(config->label, sizeof config->label, "%s, teams of %d", vectors ? "vectors" : "scalars",
                     layout.members());
        }
        return largest - smallest + 1;
    }

    launch_shape prepare(const kernel_config *config, const launch_args *args)
    {
        layout.bits = config->choice[0];
        input.base = args->inputs[0];
        output.base = args->output;
        return shape_for((int64_t)rows * layout.members());
    }
};

/* One member's packets of its team's row. */
template <class T, int TENSORS> struct row_share {
    static constexpr int WIDTH = PACKET_WIDTH<T>;
    const row_job<TENSORS> &job;
    int64_t starts[TENSORS] = {};
    unsigned first, step, end;
    packet<T> held[HELD_PACKETS] = {};

    __device__ explicit row_share(const row_job<TENSORS> &job)
        : job(job), first(job.layout.member()), step(job.layout.members())
    {
        const unsigned row = blockIdx.x * job.layout.teams() + job.layout.team();
        end = row < (unsigned)job.rows ? job.row_packets : 0;
        job.kept.add_offsets((int)row, starts);
        compute_now(starts[0]);
    }

    __device__ int64_t offset(unsigned index, int i) const
    {
        return starts[i] + (WIDTH > 1 ? index * WIDTH : job.across.offset((int)index, i));
    }

    /* The row's elements from this packet on. */
    __device__ int room(unsigned index) const { return job.row_elems - int(index) * WIDTH; }

    __device__ void load()
    {
#pragma unroll
        for (int i = 0; i < HELD_PACKETS; i++)
            if (first + i * step < end) held[i].load(job.input, offset(first + i * step, 0));
    }

    /* Calls visit(index, values) for each packet. */
    template <class Visit> __device__ void for_each(Visit visit) const
    {
        /* The packets move up in turn, so that one copy of visit serves them all from registers. */
        packet<T> queue[HELD_PACKETS];
#pragma unroll
        for (int i = 0; i < HELD_PACKETS; i++) queue[i] = held[i];
#pragma unroll 1
        for (unsigned index = first; index < end; index += step) {
            float values[WIDTH];
            queue[0].unpack(job.input.type, values);
#pragma unroll
            for (int i = 1; i < HELD_PACKETS; i++) queue[i - 1] = queue[i];
            const unsigned ahead = index + HELD_PACKETS * step;
            if (ahead < end) queue[HELD_PACKETS - 1].load(job.input, offset(ahead, 0));
            visit(index, values);
        }
    }

    /* The whole row's op of term(x). */
    template <class Operator, class Term> __device__ float reduce(float result, Operator op, Term term) const
    {
        for_each([&](unsigned index, const float(&values)[WIDTH]) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (i == 0 || i < room(index)) result = op(result, term(values[i]));
        });
        return job.layout.combined(result, op);
    }
};

#endif
