#include "runtime/executor/weights.h"

#include "runtime/base/error.h"
#include "runtime/executor/weight_pieces.h"

#include <stdlib.h>
#include <string.h>

/* Something that the plan needs on the device, and where its address is wanted. */
typedef struct item {
    weight_piece piece;
    weight_key key;
    const void **address;
} item;

#define KEY_ADD(key, field) weight_key_add(key, &(field), sizeof(field))

static void add_constant_to_key(const buffer *constant, weight_key *key)
{
    KEY_ADD(key, constant->bytes);
    if (constant->owned_by_model)
        weight_key_add(key, (const void *)&constant->constant, sizeof(const float *));
    else
        weight_key_add(key, constant->constant, (size_t)constant->bytes);
}

static item packed_item(const plan *p, const step *s, const void **address)
{
    const weight_packing *packing = s->choice.kernel->packing;
    item packed = {.piece = {.packs = s, .bytes = packing->bytes(&s->problem)}, .address = address};
    const uintptr_t packing_identity = (uintptr_t)packing;
    KEY_ADD(&packed.key, packing_identity);
    KEY_ADD(&packed.key, packed.piece.bytes);
    const elem_type multiplied = conv_operand_type(&s->problem);
    KEY_ADD(&packed.key, multiplied);
    KEY_ADD(&packed.key, p->precision);
    KEY_ADD(&packed.key, s->problem.params.conv.groups);
    if (s->problem.op == OP_CONV_TRANSPOSE) KEY_ADD(&packed.key, s->problem.params.conv.window);
    add_constant_to_key(&p->buffers[s->inputs[CONV_BIAS].buffer], &packed.key);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!step_packs_operand(s, i)) continue;
        KEY_ADD(&packed.key, s->problem.inputs[i].type);
        KEY_ADD(&packed.key, s->problem.inputs[i].dims);
        if (s->inputs[i].buffer != NO_BUFFER)
            add_constant_to_key(&p->buffers[s->inputs[i].buffer], &packed.key);
    }
    return packed;
}

static int list_items(const plan *p, plan_weights *weights, bool *listed, item *items)
{
    int count = 0;
    for (int index = 0; index < p->step_count + p->link_count; index++) {
        const step *s = &p->steps[index];
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const int b = s->inputs[i].buffer;
            if (b == NO_BUFFER || p->buffers[b].kind != BUFFER_CONSTANT || step_packs_operand(s, i) ||
                listed[b])
                continue;
            listed[b] = true;
            items[count] = (item){.piece = {.constant = &p->buffers[b], .bytes = (size_t)p->buffers[b].bytes},
                                  .address = &weights->constants[b]};
            add_constant_to_key(&p->buffers[b], &items[count++].key);
        }
        if (s->choice.kernel->packing) items[count++] = packed_item(p, s, &weights->packed[index]);
    }
    return count;
}

static int by_key(const void *left, const void *right)
{
    return memcmp(&((const item *)left)->key, &((const item *)right)->key, sizeof(weight_key));
}

/* Lists the pieces that the cache lacks, each once. */
static int find_missing(const weight_cache *cache, item *items, int count, weight_piece **missing)
{
    int missing_count = 0;
    qsort(items, (size_t)count, sizeof *items, by_key);
    for (item *it = items; it != items + count; it++)
        if (!weight_cache_find(cache, it->key) && (it == items || by_key(it - 1, it) != 0))
            missing[missing_count++] = &it->piece;
    return missing_count;
}

static cnnrt_status resolve_items(const plan *p, const weight_store *store, weight_cache *cache, item *items,
                                  int count)
{
    weight_piece **missing = (weight_piece **)calloc((size_t)count + 1, sizeof(weight_piece *));
    if (!missing) return out_of_memory();
    const bool on_host = !store->upload;
    for (item *it = items; it != items + count; it++) {
        KEY_ADD(&it->key, on_host);
        KEY_ADD(&it->key, store->context.id);
    }
    const int missing_count = find_missing(cache, items, count, missing);
    const cnnrt_status status =
        missing_count ? make_pieces(p, store, cache, missing, missing_count) : CNNRT_OK;
    free((void *)missing);
    TRY(status);
    for (item *it = items; it != items + count; it++) {
        if (it->piece.made) TRY(weight_cache_add(cache, it->key, it->piece.made));
        *it->address = weight_cache_find(cache, it->key);
    }
    return CNNRT_OK;
}

cnnrt_status weights_bind(const plan *p, const weight_store *store, weight_cache *cache, plan_weights *out)
{
    const size_t buffers = (size_t)p->buffer_count + 1, steps = (size_t)(p->step_count + p->link_count) + 1;
    out->constants = calloc(buffers, sizeof(void *));
    out->packed = calloc(steps, sizeof(void *));
    bool *listed = calloc(buffers, sizeof *listed);
    item *items = calloc(buffers + steps, sizeof *items);
    cnnrt_status status = CNNRT_OK;
    if (out->constants && out->packed && listed && items) {
        const int count = list_items(p, out, listed, items);
        for (int i = 0; i < count; i++) out->bytes += piece_room(&items[i].piece);
        if (store) {
            weight_cache_lock(cache);
            status = resolve_items(p, store, cache, items, count);
            weight_cache_unlock(cache);
        }
    } else {
        status = out_of_memory();
    }
    free(listed);
    free(items);
    return status;
}

void weights_release(plan_weights *weights)
{
    free(weights->constants);
    free(weights->packed);
}
