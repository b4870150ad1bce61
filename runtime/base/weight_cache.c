#include "runtime/base/weight_cache.h"

#include "runtime/base/error.h"
#include "runtime/base/region.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 4096 };

typedef struct entry {
    weight_key key;
    const void *address;
    struct entry *next;
} entry;

struct weight_cache {
    pthread_mutex_t lock;
    region memory;
    entry *buckets[BUCKETS];
    weight_block *blocks;
    int block_count, block_capacity;
};

/* Each step is a bijection, so two inputs that differ in one word never collide. */
static uint64_t mix(uint64_t state, uint64_t word, uint64_t odd_multiplier)
{
    state = (state ^ word) * odd_multiplier;
    return state ^ state >> 29;
}

static void add_word(weight_key *key, uint64_t word)
{
    key->words[0] = mix(key->words[0], word, UINT64_C(0x9e3779b97f4a7c15));
    key->words[1] = mix(key->words[1], word << 32 | word >> 32, UINT64_C(0xd1342543de82ef95));
}

void weight_key_add(weight_key *key, const void *data, size_t bytes)
{
    weight_key sum = *key;
    const char *next = data;
    uint64_t word;
    add_word(&sum, bytes);
    for (; bytes >= sizeof word; bytes -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        add_word(&sum, word);
    }
    word = 0;
    memcpy(&word, next, bytes);
    add_word(&sum, word);
    *key = sum;
}

weight_cache *weight_cache_create(void)
{
    weight_cache *cache = calloc(1, sizeof *cache);
    if (cache && pthread_mutex_init(&cache->lock, NULL) == 0) return cache;
    free(cache);
    return NULL;
}

void weight_cache_destroy(weight_cache *cache)
{
    if (!cache) return;
    for (int i = 0; i < cache->block_count; i++) cache->blocks[i].release(&cache->blocks[i]);
    region_release(&cache->memory);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

void weight_cache_lock(weight_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
}

void weight_cache_unlock(weight_cache *cache)
{
    pthread_mutex_unlock(&cache->lock);
}

const void *weight_cache_find(const weight_cache *cache, weight_key key)
{
    for (const entry *e = cache->buckets[key.words[0] % BUCKETS]; e; e = e->next)
        if (e->key.words[0] == key.words[0] && e->key.words[1] == key.words[1]) return e->address;
    return NULL;
}

cnnrt_status weight_cache_adopt(weight_cache *cache, weight_block block)
{
    weight_block *blocks =
        region_grow(&cache->memory, cache->blocks, cache->block_count, &cache->block_capacity, sizeof block);
    if (!blocks) {
        block.release(&block);
        return out_of_memory();
    }
    cache->blocks = blocks;
    blocks[cache->block_count++] = block;
    return CNNRT_OK;
}

cnnrt_status weight_cache_add(weight_cache *cache, weight_key key, const void *address)
{
    entry *added = region_alloc(&cache->memory, 1, sizeof *added);
    if (!added) return out_of_memory();
    entry **bucket = &cache->buckets[key.words[0] % BUCKETS];
    *added = (entry){key, address, *bucket};
    *bucket = added;
    return CNNRT_OK;
}
