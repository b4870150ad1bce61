/* Host memory with one owner: many allocations, released together. */
#ifndef CNNRT_RUNTIME_BASE_REGION_H
#define CNNRT_RUNTIME_BASE_REGION_H

#include <stddef.h>

typedef struct region {
    struct region_block *newest;
} region; /* Starts as zeros. */

/* Zeroed memory for count items, aligned as by malloc. NULL when memory runs out or the size overflows. */
void *region_alloc(region *r, size_t count, size_t item_bytes);
char *region_copy_text(region *r, const char *text);

/* Returns items if it has room for one more than count, or else a larger copy. NULL as above. */
void *region_grow(region *r, void *items, int count, int *capacity, size_t item_bytes);

void region_release(region *r);

#endif
