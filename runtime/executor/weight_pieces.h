/* Makes the weights that a cache lacks, in one new block of the device's memory. */
#ifndef CNNRT_RUNTIME_EXECUTOR_WEIGHT_PIECES_H
#define CNNRT_RUNTIME_EXECUTOR_WEIGHT_PIECES_H

#include "runtime/executor/weights.h"

/* A step's packed filter, or else a constant as it is. */
typedef struct weight_piece {
    const step *packs;
    const buffer *constant;
    size_t bytes;
    char *made; /* On the device. */
    bool is_packed, is_on_device;
} weight_piece;

static inline size_t piece_room(const weight_piece *piece)
{
    return (size_t)round_up((int64_t)piece->bytes, BUFFER_ALIGNMENT);
}

/* Sets each piece's address, and reorders the list. The cache, which must be locked, gets the block. */
cnnrt_status make_pieces(const plan *p, const weight_store *store, weight_cache *cache, weight_piece **pieces,
                         int count);

#endif
