#ifndef CNNRT_LOADERS_BYTE_ORDER_H
#define CNNRT_LOADERS_BYTE_ORDER_H

#include <stddef.h>
#include <stdint.h>

typedef enum byte_order { LOW_BYTE_FIRST, HIGH_BYTE_FIRST } byte_order;

static inline uint64_t read_unsigned(const uint8_t *bytes, size_t count, byte_order order)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++) bits = bits << 8 | bytes[order == HIGH_BYTE_FIRST ? i : count - 1 - i];
    return bits;
}

#endif
