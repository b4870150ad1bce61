#include "runtime/base/region.h"

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* One malloc for each allocation, so that sanitizers see every overrun. */
struct region_block {
    struct region_block *older;
    max_align_t data[];
};

void *region_alloc(region *r, size_t count, size_t item_bytes)
{
    if (item_bytes && count > (PTRDIFF_MAX - sizeof(struct region_block)) / item_bytes) return NULL;
    struct region_block *block = calloc(1, sizeof *block + count * item_bytes);
    if (!block) return NULL;
    block->older = r->newest;
    r->newest = block;
    return block->data;
}

char *region_copy_text(region *r, const char *text)
{
    const size_t bytes = strlen(text) + 1;
    char *copy = region_alloc(r, bytes, 1);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

void *region_grow(region *r, void *items, int count, int *capacity, size_t item_bytes)
{
    if (count < *capacity) return items;
    if (count > INT_MAX / 2) return NULL;
    const int larger = count < 8 ? 16 : 2 * count;
    void *copy = region_alloc(r, (size_t)larger, item_bytes);
    if (!copy) return NULL;
    if (count) memcpy(copy, items, (size_t)count * item_bytes);
    *capacity = larger;
    return copy;
}

void region_release(region *r)
{
    while (r->newest) {
        struct region_block *older = r->newest->older;
        free(r->newest);
        r->newest = older;
    }
}
