/* One arena for all intermediate tensors. Lives are counted in segments, so two buffers share bytes only if
 * every step that uses one has finished before any step that uses the other starts. */
#include "runtime/planner/builder.h"

#include <stdlib.h>
#include <string.h>

enum { STEP_PLACES = MAX_OPERANDS + MAX_OUTPUTS + 1, MAX_EXTENTS = 128 };

/* Place i of a step: its inputs, its outputs, its workspace, and then its links'. NULL after the last. */
static const place *step_place(const step *s, int i)
{
    if (i >= STEP_PLACES) return s->before ? step_place(s->before, i - STEP_PLACES) : NULL;
    return i < MAX_OPERANDS                 ? &s->inputs[i]
           : i < MAX_OPERANDS + MAX_OUTPUTS ? &s->outputs[i - MAX_OPERANDS]
                                            : &s->workspace;
}

static bool in_arena(const plan *p, const place *at)
{
    return at->buffer != NO_BUFFER && p->buffers[at->buffer].kind == BUFFER_ARENA;
}

typedef struct buffer_life {
    int first_segment_uses; /* How many places name the buffer in its first segment, */
    int last_segment_uses;  /* and in its last. */
    int host;               /* The buffer whose bytes it takes over, or itself. */
    int host_until;         /* For a host: the last segment of its last guest. */
    bool placed;
} buffer_life;

static void find_lives(plan *p, buffer_life *lives)
{
    for (int i = 0; i < p->buffer_count; i++) p->buffers[i].last_segment = -1;
    for (step *s = p->steps; s != p->steps + p->step_count; s++) {
        for (int i = 0; step_place(s, i); i++) {
            const place *at = step_place(s, i);
            if (!in_arena(p, at)) continue;
            buffer *used = &p->buffers[at->buffer];
            if (used->last_segment < 0) used->first_segment = s->segment;
            buffer_life *own = &lives[at->buffer];
            own->first_segment_uses += used->first_segment == s->segment;
            own->last_segment_uses = used->last_segment == s->segment ? own->last_segment_uses + 1 : 1;
            own->host = at->buffer;
            own->host_until = used->last_segment = s->segment;
        }
    }
}

/* A step writes over the operand that it may alias, if that dies with it: the lines are in L2 already. Either
 * buffer may be a Concat's, so no other step may use the old one from this segment on, or the new one until
 * after it. */
static void overwrite_in_place(const plan *p, const step *s, buffer_life *lives)
{
    const int aliased = operations[s->problem.op].aliased_operand;
    if (aliased == NO_OPERAND) return;
    const place *old = &s->inputs[aliased], *fresh = &s->output;
    if (!in_arena(p, old) || !in_arena(p, fresh)) return;
    const buffer *dying = &p->buffers[old->buffer], *born = &p->buffers[fresh->buffer];
    if (dying->last_segment != s->segment || lives[old->buffer].last_segment_uses > 1 ||
        born->first_segment != s->segment || lives[fresh->buffer].first_segment_uses > 1 ||
        old->offset_bytes != fresh->offset_bytes || dying->bytes != born->bytes ||
        tensor_pixel_pitch(&s->problem.inputs[aliased]) != tensor_pixel_pitch(&s->problem.output))
        return;
    const int host = lives[old->buffer].host;
    lives[fresh->buffer].host = host;
    lives[host].host_until = born->last_segment;
}

/* The bytes in use, sorted by offset. The list is bounded, so that planning takes linear time. */
typedef struct occupancy {
    int count;
    struct extent {
        int64_t begin, end;
        int last_segment;
    } extents[MAX_EXTENTS];
} occupancy;

/* Makes one extent of the two neighbours that die closest together. */
static void join_extents(occupancy *live)
{
    struct extent *first = live->extents, *const last = live->extents + --live->count;
    for (struct extent *e = first; e != last; e++)
        if (abs(e[0].last_segment - e[1].last_segment) < abs(first[0].last_segment - first[1].last_segment))
            first = e;
    first->end = first[1].end;
    first->last_segment = (int)max_i64(first[0].last_segment, first[1].last_segment);
    memmove(first + 1, first + 2, (size_t)(last - first - 1) * sizeof *first);
}

/* Drops the dead from live, and puts the buffer in the tightest gap. */
static void place_host(plan *p, buffer *placed, int last_segment, occupancy *live)
{
    struct extent *extents = live->extents;
    int kept = 0, slot = -1;
    int64_t end = 0, tightest = INT64_MAX;
    for (int i = 0; i < live->count; i++) {
        if (extents[i].last_segment < placed->first_segment) continue;
        const int64_t gap = extents[i].begin - end;
        if (gap >= placed->bytes && gap < tightest) {
            tightest = gap;
            slot = kept;
            placed->arena_offset = end;
        }
        end = extents[i].end;
        extents[kept++] = extents[i];
    }
    if (slot < 0) {
        slot = kept;
        placed->arena_offset = end;
    }
    end = round_up(placed->arena_offset + placed->bytes, BUFFER_ALIGNMENT);
    p->arena_bytes = max_i64(p->arena_bytes, end);
    memmove(extents + slot + 1, extents + slot, (size_t)(kept - slot) * sizeof *extents);
    extents[slot] = (struct extent){placed->arena_offset, end, last_segment};
    live->count = kept + 1;
    if (live->count == MAX_EXTENTS) join_extents(live);
}

cnnrt_status arena_lay_out(plan *p, region *scratch)
{
    buffer_life *lives = region_alloc(scratch, (size_t)p->buffer_count, sizeof *lives);
    if (!lives) return out_of_memory();
    occupancy live = {0};
    find_lives(p, lives);
    for (const step *s = p->steps; s != p->steps + p->step_count; s++)
        for (const step *link = s; link; link = link->before) overwrite_in_place(p, link, lives);
    for (step *s = p->steps; s != p->steps + p->step_count; s++) {
        for (int i = 0; step_place(s, i); i++) {
            const place *at = step_place(s, i);
            if (!in_arena(p, at) || lives[at->buffer].placed) continue;
            buffer_life *own = &lives[at->buffer];
            own->placed = true;
            if (own->host == at->buffer)
                place_host(p, &p->buffers[at->buffer], own->host_until, &live);
            else
                p->buffers[at->buffer].arena_offset = p->buffers[own->host].arena_offset;
        }
    }
    return CNNRT_OK;
}
