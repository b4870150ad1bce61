/* Several convolutions become one launch, where a kernel takes the chain and is predicted to beat its links.
 * Chains overlap, so those that save the most time are made first. */
#include "runtime/planner/builder.h"

#include <stdlib.h>
#include <string.h>

static const int MAPS[] = {CONV_INPUT, CONV_RESIDUAL};
/* Near a tie with a kernel made for chains, separate steps win: their smaller blocks leave room for the next
 * kernel to start early. */
static const double LEAST_GAIN = 1.08;

typedef struct chain {
    int steps[MAX_LINKS], count; /* From the last link back. */
    double saved_us;
} chain;

typedef struct chain_list {
    chain *chains;
    int count, capacity;
} chain_list;

static bool can_be_link(const pending_step *d)
{
    return d->op == OP_CONV && !d->absorbed && !d->before && d->outputs[1].tensor.rank == 0;
}

/* Ties the links together. Returns false if an operand from memory might depend on a map that they store. */
static bool tie_links(const builder *b, const chain *c, pending_step *const *links)
{
    int last_loaded = AT_START, first_stored = b->milestone_count;
    for (int i = 0; i < c->count; i++) {
        pending_step *link = links[i];
        link->before = i + 1 < c->count ? links[i + 1] : NULL;
        link->last_link = links[0];
        link->absorbed = i > 0;
        if (!link->stays_on_chip) first_stored = link->output.ready;
        for (int operand = 0; operand < MAX_OPERANDS; operand++) {
            const view *read = &link->inputs[operand];
            const bool is_map = operand == CONV_INPUT || operand == CONV_RESIDUAL;
            int from = i + 1;
            while (from < c->count && !(is_map && c->steps[from] == pending_maker_of(b, read))) from++;
            if (from == c->count) {
                last_loaded = (int)max_i64(last_loaded, read->ready);
                continue;
            }
            *(operand == CONV_INPUT ? &link->input_from : &link->residual_from) = (short)(from - i);
            links[from]->stays_on_chip = read->writer == c->steps[from];
        }
    }
    return last_loaded < first_stored;
}

static cnnrt_status note_if_it_pays(builder *b, chain c, chain_list *found)
{
    pending_step copies[MAX_LINKS], *links[MAX_LINKS] = {copies};
    for (int i = 0; i < c.count; i++) {
        copies[i] = b->steps[c.steps[i]];
        links[i] = &copies[i];
        c.saved_us += choice_score(&copies[i].choice);
    }
    if (!tie_links(b, &c, links)) return CNNRT_OK;
    const double chained_us = pending_choose(b, links[0]);
    const kernel_def *kernel = links[0]->choice.kernel;
    c.saved_us -= chained_us * (kernel && strcmp(kernel->family, "chain") == 0 ? LEAST_GAIN : 1);
    if (!(c.saved_us > 0)) return CNNRT_OK;
    chain *all = region_grow(&b->scratch, found->chains, found->count, &found->capacity, sizeof *all);
    if (!all) return out_of_memory();
    found->chains = all;
    all[found->count++] = c;
    return CNNRT_OK;
}

/* Tries each longer chain that starts with the maker of one of this one's maps. */
static cnnrt_status extend(builder *b, const chain *c, chain_list *found)
{
    for (int i = 0; i < c->count && c->count < MAX_LINKS; i++) {
        for (size_t map = 0; map < COUNT_OF(MAPS); map++) {
            const view *read = &b->steps[c->steps[i]].inputs[MAPS[map]];
            const int maker = pending_maker_of(b, read);
            if (maker == NO_STEP || maker >= c->steps[c->count - 1] || !can_be_link(&b->steps[maker]))
                continue;
            chain longer = *c;
            longer.steps[longer.count++] = maker;
            TRY(note_if_it_pays(b, longer, found));
            TRY(extend(b, &longer, found));
        }
    }
    return CNNRT_OK;
}

static int most_saved_first(const void *left, const void *right)
{
    const chain *a = left, *b = right;
    if (a->saved_us != b->saved_us) return a->saved_us > b->saved_us ? -1 : 1;
    return memcmp(a->steps, b->steps, sizeof a->steps);
}

static void make_if_free(builder *b, const chain *c)
{
    pending_step *links[MAX_LINKS] = {b->steps};
    for (int i = 0; i < c->count; i++) {
        links[i] = &b->steps[c->steps[i]];
        if (!can_be_link(links[i])) return;
    }
    tie_links(b, c, links);
    pending_choose(b, links[0]);
}

cnnrt_status chain_steps(builder *b)
{
    chain_list found = {0};
    for (int i = 0; i < b->step_count && !b->options->keep_steps_apart; i++)
        if (can_be_link(&b->steps[i])) TRY(extend(b, &(chain){.steps = {i}, .count = 1}, &found));
    if (found.count) qsort(found.chains, (size_t)found.count, sizeof *found.chains, most_saved_first);
    for (int i = 0; i < found.count; i++) make_if_free(b, &found.chains[i]);
    return CNNRT_OK;
}
