#include "runtime/executor/weights.h"

#include "runtime/base/error.h"

#include <stdlib.h>
#include <string.h>

/* Something that the plan needs on the device: a step's packed filter, or a constant as it is. */
typedef struct item {
    const step *packs;
    const buffer *constant;
    weight_key key;
    size_t bytes;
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
    item packed = {.packs = s, .bytes = packing->bytes(&s->problem), .address = address};
    const uintptr_t packing_identity = (uintptr_t)packing;
    KEY_ADD(&packed.key, packing_identity);
    KEY_ADD(&packed.key, packed.bytes);
    KEY_ADD(&packed.key, p->precision);
    KEY_ADD(&packed.key, s->problem.params.conv.groups);
    if (s->problem.op == OP_CONV_TRANSPOSE) {
        KEY_ADD(&packed.key, s->problem.params.conv.window);
        add_constant_to_key(&p->buffers[s->inputs[CONV_BIAS].buffer], &packed.key);
    }
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!step_packs_operand(s, i)) continue;
        KEY_ADD(&packed.key, s->problem.inputs[i].dims);
        if (s->inputs[i].buffer != NO_BUFFER)
            add_constant_to_key(&p->buffers[s->inputs[i].buffer], &packed.key);
    }
    return packed;
}

/* In the order of the steps, so that the weights of neighbouring steps lie side by side. */
static int list_items(const plan *p, plan_weights *weights, bool *listed, item *items)
{
    int count = 0;
    for (int index = 0; index < p->step_count; index++) {
        const step *s = &p->steps[index];
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const int b = s->inputs[i].buffer;
            if (b == NO_BUFFER || p->buffers[b].kind != BUFFER_CONSTANT || step_packs_operand(s, i) ||
                listed[b])
                continue;
            listed[b] = true;
            items[count] = (item){.constant = &p->buffers[b],
                                  .bytes = (size_t)p->buffers[b].bytes,
                                  .address = &weights->constants[b]};
            add_constant_to_key(&p->buffers[b], &items[count++].key);
        }
        if (s->choice.kernel->packing) items[count++] = packed_item(p, s, &weights->packed[index]);
    }
    return count;
}

static cnnrt_status upload_item(const plan *p, const weight_store *store, const item *it, void *staging,
                                void *to)
{
    if (it->constant) return store->upload(to, it->constant->constant, it->bytes);
    const float *constants[MAX_OPERANDS] = {0};
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (it->packs->inputs[i].buffer != NO_BUFFER)
            constants[i] = p->buffers[it->packs->inputs[i].buffer].constant;
    void *packed = staging ? staging : to;
    memset(packed, 0, it->bytes);
    if (!it->packs->choice.kernel->packing->pack(&it->packs->problem, constants, packed))
        return out_of_memory();
    return staging ? store->upload(to, staging, it->bytes) : CNNRT_OK;
}

static size_t padded(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, BUFFER_ALIGNMENT);
}

/* Whatever the cache lacks goes into one new block. */
static cnnrt_status resolve_items(const plan *p, const weight_store *store, weight_cache *cache, item *items,
                                  int count)
{
    size_t missing_bytes = 0, largest_bytes = 1;
    for (item *it = items; it != items + count; it++) {
        KEY_ADD(&it->key, store->device_index);
        *it->address = weight_cache_find(cache, it->key);
        if (*it->address) continue;
        missing_bytes += padded(it->bytes);
        if (it->bytes > largest_bytes) largest_bytes = it->bytes;
    }
    if (missing_bytes == 0) return CNNRT_OK;

    void *block;
    TRY(store->allocate(missing_bytes, &block));
    TRY(weight_cache_adopt(cache, (weight_block){block, store->device_index, store->release}));
    void *staging = store->device_index < 0 ? NULL : aligned_alloc(BUFFER_ALIGNMENT, padded(largest_bytes));
    if (store->device_index >= 0 && !staging) return out_of_memory();
    cnnrt_status status = CNNRT_OK;
    char *next = block;
    for (item *it = items; status == CNNRT_OK && it != items + count; it++) {
        *it->address = weight_cache_find(cache, it->key); /* An equal item may have come first. */
        if (*it->address) continue;
        status = upload_item(p, store, it, staging, next);
        if (status == CNNRT_OK) status = weight_cache_add(cache, it->key, next);
        *it->address = next;
        next += padded(it->bytes);
    }
    free(staging);
    return status;
}

static void find_run_ends(const plan *p, const item *items, int count, plan_weights *weights)
{
    const char *end = NULL;
    for (int i = count - 1; i >= 0; i--) {
        const char *own_end = (const char *)*items[i].address + padded(items[i].bytes);
        if (i == count - 1 || own_end != *items[i + 1].address) end = own_end;
        if (items[i].packs) weights->run_ends[items[i].packs - p->steps] = end;
    }
}

cnnrt_status weights_bind(const plan *p, const weight_store *store, weight_cache *cache, plan_weights *out)
{
    const size_t buffers = (size_t)p->buffer_count + 1, steps = (size_t)p->step_count + 1;
    out->constants = calloc(buffers, sizeof(void *));
    out->packed = calloc(steps, sizeof(void *));
    out->run_ends = calloc(steps, sizeof(void *));
    bool *listed = calloc(buffers, sizeof *listed);
    item *items = calloc(buffers + steps, sizeof *items);
    cnnrt_status status;
    if (out->constants && out->packed && out->run_ends && listed && items) {
        const int count = list_items(p, out, listed, items);
        for (int i = 0; i < count; i++) out->bytes += padded(items[i].bytes);
        weight_cache_lock(cache);
        status = resolve_items(p, store, cache, items, count);
        weight_cache_unlock(cache);
        if (status == CNNRT_OK) find_run_ends(p, items, count, out);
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
    free(weights->run_ends);
}
