#include "runtime/executor/weights.h"

#include "kernels/cpu/thread_pool.h"
#include "runtime/base/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_THREADS = 16, BYTES_A_THREAD = 1 << 20, HUGE_PAGE_BYTES = 2 << 20 };

/* Something that the plan needs on the device: a step's packed filter, or a constant as it is. */
typedef struct item {
    const step *packs;
    const buffer *constant;
    weight_key key;
    size_t bytes;
    const void **address;
    bool is_new;   /* Of equal items that the cache lacks, only the first is new. */
    size_t offset; /* In the new block. */
    bool is_packed, is_uploaded;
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
    if (s->problem.op == OP_CONV_TRANSPOSE) KEY_ADD(&packed.key, s->problem.params.conv.window);
    add_constant_to_key(&p->buffers[s->inputs[CONV_BIAS].buffer], &packed.key);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!step_packs_operand(s, i)) continue;
        KEY_ADD(&packed.key, s->problem.inputs[i].dims);
        if (s->inputs[i].buffer != NO_BUFFER)
            add_constant_to_key(&p->buffers[s->inputs[i].buffer], &packed.key);
    }
    return packed;
}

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

static size_t padded(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, BUFFER_ALIGNMENT);
}

/* The items that the cache lacks, which go into one new block. */
typedef struct shortfall {
    const plan *plan;
    const weight_store *store;
    item **items; /* The largest first, so that threads finish together. No two are equal. */
    int count;
    size_t bytes;
    char *block;
    char *filled; /* In host memory: the block, or its image. */
} shortfall;

/* A task for each page, or threads that pack one filter would all fault on the same ones. */
static void zero_page(const void *context, int64_t page, int thread)
{
    (void)thread;
    const shortfall *missing = context;
    const int64_t offset = page * HUGE_PAGE_BYTES;
    memset(missing->filled + offset, 0, (size_t)min_i64((int64_t)missing->bytes - offset, HUGE_PAGE_BYTES));
}

static bool pack_item(const plan *p, const item *it, void *to)
{
    if (it->constant) {
        memcpy(to, it->constant->constant, it->bytes);
        return true;
    }
    const float *constants[MAX_OPERANDS] = {0};
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (it->packs->inputs[i].buffer != NO_BUFFER)
            constants[i] = p->buffers[it->packs->inputs[i].buffer].constant;
    return it->packs->choice.kernel->packing->pack(&it->packs->problem, constants, to);
}

static cnnrt_status upload_item(const shortfall *missing, const item *it)
{
    const weight_store *store = missing->store;
    if (!store->upload) return CNNRT_OK;
    return store->upload(store->device_index, missing->block + it->offset, missing->filled + it->offset,
                         padded(it->bytes));
}

static void fill_item(const void *context, int64_t index, int thread)
{
    (void)thread;
    const shortfall *missing = context;
    item *it = missing->items[index];
    it->is_packed = pack_item(missing->plan, it, missing->filled + it->offset);
    it->is_uploaded = it->is_packed && upload_item(missing, it) == CNNRT_OK;
}

/* This is most of the time that an engine takes to create, so the cores share it. */
static cnnrt_status fill_items(const shortfall *missing)
{
    const device_desc *device = &missing->plan->device;
    const int cores = device->backend == BACKEND_CPU ? device->sm_count : usable_cores();
    const int threads =
        (int)min_i64(min_i64(cores, MOST_THREADS), 1 + (int64_t)(missing->bytes / BYTES_A_THREAD));
    thread_pool *pool =
        threads > 1 ? thread_pool_create(threads) : NULL; /* With none, this thread does all. */
    thread_pool_for(pool, threads, ceil_div((int64_t)missing->bytes, HUGE_PAGE_BYTES), zero_page, missing);
    thread_pool_for(pool, threads, missing->count, fill_item, missing);
    thread_pool_destroy(pool);
    for (int i = 0; i < missing->count; i++) {
        if (!missing->items[i]->is_packed) return out_of_memory();
        /* Again, since the failure's message belonged to the other thread. */
        if (!missing->items[i]->is_uploaded) TRY(upload_item(missing, missing->items[i]));
    }
    return CNNRT_OK;
}

static cnnrt_status fill_block(shortfall *missing)
{
    if (!missing->store->upload) {
        missing->filled = missing->block;
        return fill_items(missing);
    }
    /* With small pages, faulting them in would take longer than packing. */
    const size_t image_bytes = (size_t)round_up((int64_t)missing->bytes, HUGE_PAGE_BYTES);
    missing->filled = aligned_alloc(HUGE_PAGE_BYTES, image_bytes);
    if (!missing->filled) return out_of_memory();
    madvise(missing->filled, image_bytes, MADV_HUGEPAGE);
    const cnnrt_status status = fill_items(missing);
    free(missing->filled);
    return status;
}

static int largest_first(const void *left, const void *right)
{
    const item *a = *(item *const *)left, *b = *(item *const *)right;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
    const int by_key = memcmp(&a->key, &b->key, sizeof a->key);
    return by_key ? by_key : (a > b) - (a < b);
}

/* out->items has room for them all. */
static void find_missing(const weight_cache *cache, item *items, int count, shortfall *out)
{
    int absent = 0;
    for (item *it = items; it != items + count; it++)
        if (!weight_cache_find(cache, it->key)) out->items[absent++] = it;
    qsort((void *)out->items, (size_t)absent, sizeof(item *), largest_first);
    for (int i = 0; i < absent; i++) {
        item *it = out->items[i];
        it->is_new = !out->count || memcmp(&it->key, &out->items[out->count - 1]->key, sizeof it->key) != 0;
        if (it->is_new) out->items[out->count++] = it;
    }
    for (item *it = items; it != items + count; it++) {
        it->offset = out->bytes;
        if (it->is_new) out->bytes += padded(it->bytes);
    }
}

static cnnrt_status add_missing(shortfall *missing, weight_cache *cache)
{
    const weight_store *store = missing->store;
    void *block;
    TRY(store->allocate(missing->bytes, &block));
    TRY(weight_cache_adopt(cache, (weight_block){block, store->device_index, store->release}));
    missing->block = block;
    TRY(fill_block(missing));
    for (int i = 0; i < missing->count; i++)
        TRY(weight_cache_add(cache, missing->items[i]->key, missing->block + missing->items[i]->offset));
    return CNNRT_OK;
}

static cnnrt_status resolve_items(const plan *p, const weight_store *store, weight_cache *cache, item *items,
                                  int count)
{
    shortfall missing = {
        .plan = p, .store = store, .items = (item **)calloc((size_t)count + 1, sizeof(item *))};
    if (!missing.items) return out_of_memory();
    for (item *it = items; it != items + count; it++) KEY_ADD(&it->key, store->device_index);
    find_missing(cache, items, count, &missing);
    const cnnrt_status status = missing.bytes ? add_missing(&missing, cache) : CNNRT_OK;
    for (item *it = items; it != items + count; it++) *it->address = weight_cache_find(cache, it->key);
    free((void *)missing.items);
    return status;
}

cnnrt_status weights_bind(const plan *p, const weight_store *store, weight_cache *cache, plan_weights *out)
{
    const size_t buffers = (size_t)p->buffer_count + 1, steps = (size_t)p->step_count + 1;
    out->constants = calloc(buffers, sizeof(void *));
    out->packed = calloc(steps, sizeof(void *));
    bool *listed = calloc(buffers, sizeof *listed);
    item *items = calloc(buffers + steps, sizeof *items);
    cnnrt_status status;
    if (out->constants && out->packed && listed && items) {
        const int count = list_items(p, out, listed, items);
        for (int i = 0; i < count; i++) out->bytes += padded(items[i].bytes);
        weight_cache_lock(cache);
        status = resolve_items(p, store, cache, items, count);
        weight_cache_unlock(cache);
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
