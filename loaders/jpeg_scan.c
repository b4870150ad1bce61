#include "loaders/jpeg_scan.h"

#include "loaders/jpeg_segments.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_COEFFICIENTS = 64, PEEKS = 1 << HUFFMAN_PEEK_BITS, FIRST_RESTART = 0xd0, SIXTEEN_ZEROS = 0xf0 };
/* In a skip's coefficients: a flag for the end of the block, and a count that no block has room for. */
enum { ENDS_BLOCK = 128, UNKNOWN = 127 };
/* An MCU is read before anyone asks whether the data had ended. No symbol takes more than four bytes. */
enum { OVERRUN_BYTES = MOST_MCU_BLOCKS * BLOCK_COEFFICIENTS * 4 + 16 };

static bool is_baseline_symbol(int symbol, bool is_ac)
{
    if (!is_ac) return symbol <= 11;
    return symbol % 16 ? symbol % 16 <= 10 : symbol == 0 || symbol == SIXTEEN_ZEROS;
}

/* A symbol is a run of zeros and the size of a magnitude, four bits each. */
static huffman_skip skip_of(int symbol, int length, bool is_ac)
{
    return (huffman_skip){(uint8_t)(length + symbol % 16),
                          (uint8_t)(is_ac && symbol == 0 ? ENDS_BLOCK : symbol / 16 + 1)};
}

static void join_symbols(const uint8_t *code_lengths, huffman_table *table)
{
    for (unsigned peek = 0; peek < PEEKS; peek++) {
        huffman_skip all = table->one[peek];
        while (all.bits < HUFFMAN_PEEK_BITS && all.coefficients < BLOCK_COEFFICIENTS / 2) {
            const unsigned rest = (peek << all.bits) % PEEKS;
            if (!code_lengths[rest] || all.bits + code_lengths[rest] > HUFFMAN_PEEK_BITS) break;
            all.bits += table->one[rest].bits;
            all.coefficients += table->one[rest].coefficients;
        }
        table->several[peek] = all;
    }
}

bool huffman_table_make(const uint8_t *counts, bool is_ac, huffman_table *out)
{
    uint8_t code_lengths[PEEKS] = {0};
    out->is_ac = is_ac;
    out->counts = counts;
    out->symbols = counts + HUFFMAN_LENGTHS;
    for (int peek = 0; peek < PEEKS; peek++) out->one[peek] = (huffman_skip){0, UNKNOWN};
    const uint8_t *symbol = out->symbols;
    for (unsigned length = 1, code = 0; length <= HUFFMAN_LENGTHS; length++, code *= 2) {
        if (code + counts[length - 1] >= 1U << length) return false; /* No code may be all ones. */
        for (int i = 0; i < counts[length - 1]; i++, code++, symbol++) {
            if (!is_baseline_symbol(*symbol, is_ac)) return false;
            if (length > HUFFMAN_PEEK_BITS) continue;
            const unsigned spare_bits = HUFFMAN_PEEK_BITS - length;
            for (unsigned peek = code << spare_bits; peek < (code + 1) << spare_bits; peek++) {
                out->one[peek] = skip_of(*symbol, (int)length, is_ac);
                code_lengths[peek] = (uint8_t)length;
            }
        }
    }
    if (is_ac) join_symbols(code_lengths, out);
    return out->is_defined = true;
}

/* The next bits lie at the top of the window. Below the count that it holds are more of them, or zeros. */
typedef struct bit_reader {
    const uint8_t *next;
    uint64_t window;
    unsigned held;
} bit_reader;

/* A refill leaves at least 56 bits, and no skip takes more than 27. So the peek need not wait for this one,
 * which runs beside the lookup. */
static inline unsigned peek_and_refill(bit_reader *in)
{
    const unsigned peek = (unsigned)(in->window >> (64 - HUFFMAN_PEEK_BITS));
    uint64_t word;
    memcpy(&word, in->next, sizeof word);
    in->window |= be64toh(word) >> in->held;
    in->next += (63 - in->held) / 8;
    in->held |= 56;
    return peek;
}

static inline void drop_bits(bit_reader *in, unsigned count)
{
    in->window <<= count;
    in->held -= count;
}

/* It has no bits if no code matches. */
static huffman_skip search_codes(const huffman_table *table, uint64_t window)
{
    const uint8_t *symbols = table->symbols;
    for (unsigned length = 1, first = 0; length <= HUFFMAN_LENGTHS; length++) {
        const unsigned count = table->counts[length - 1], rank = (unsigned)(window >> (64 - length)) - first;
        if (rank < count) return skip_of(symbols[rank], (int)length, table->is_ac);
        symbols += count;
        first = 2 * (first + count);
    }
    return (huffman_skip){0, UNKNOWN};
}

static inline huffman_skip one_symbol(const huffman_table *table, unsigned peek, uint64_t window)
{
    return table->one[peek].bits ? table->one[peek] : search_codes(table, window);
}

static inline __attribute__((always_inline)) bool skip_block(bit_reader *in, const huffman_table *dc,
                                                             const huffman_table *ac)
{
    unsigned peek = peek_and_refill(in);
    huffman_skip skip = one_symbol(dc, peek, in->window);
    if (!skip.bits) return false;
    drop_bits(in, skip.bits);
    unsigned done = 1;
    while (done < BLOCK_COEFFICIENTS) {
        peek = peek_and_refill(in);
        skip = ac->several[peek];
        /* A full block has no end code, so the symbols after its last are another table's. */
        if (done + skip.coefficients % ENDS_BLOCK >= BLOCK_COEFFICIENTS)
            skip = one_symbol(ac, peek, in->window);
        drop_bits(in, skip.bits);
        done += skip.coefficients;
    }
    return done == BLOCK_COEFFICIENTS || skip.coefficients >= ENDS_BLOCK;
}

/* Only the bits that fill the last byte may be left over. */
static inline __attribute__((always_inline)) bool skip_mcus(const jpeg_scan *scan, size_t mcus,
                                                            const uint8_t *bytes, size_t size)
{
    bit_reader in = {bytes, 0, 0};
    size_t used_bytes = 0;
    peek_and_refill(&in);
    for (size_t mcu = 0; mcu < mcus && used_bytes <= size; mcu++) {
        for (int block = 0; block < scan->mcu_blocks; block++)
            if (!skip_block(&in, scan->dc[block], scan->ac[block])) return false;
        used_bytes = (size_t)(in.next - bytes) - in.held / 8;
    }
    return used_bytes == size;
}

#ifdef __x86_64__
/* Without BMI2, a shift by a variable takes an Intel core three operations. */
__attribute__((target("bmi2"))) static bool skip_mcus_bmi2(const jpeg_scan *scan, size_t mcus,
                                                           const uint8_t *bytes, size_t size)
{
    return skip_mcus(scan, mcus, bytes, size);
}
#endif

static bool holds_mcus(const jpeg_scan *scan, size_t mcus, const uint8_t *bytes, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("bmi2")) return skip_mcus_bmi2(scan, mcus, bytes, size);
#endif
    return skip_mcus(scan, mcus, bytes, size);
}

/* Copies the data up to the next marker, less the zero that follows each 0xff. Returns that marker, or 0. */
static int unstuff(const uint8_t **from, const uint8_t *end, uint8_t *to, size_t *size)
{
    for (*size = 0; *from < end; to[(*size)++] = 0xff) {
        const uint8_t *found = memchr(*from, 0xff, (size_t)(end - *from - 1));
        if (!found) break;
        memcpy(to + *size, *from, (size_t)(found - *from));
        *size += (size_t)(found - *from);
        *from = found + 2;
        if (found[1]) return found[1];
    }
    return 0;
}

bool jpeg_scan_is_whole(const jpeg_scan *scan, const uint8_t *data, size_t size)
{
    uint8_t *bare = malloc(size + OVERRUN_BYTES);
    const uint8_t *end = data + size;
    bool is_whole = bare != NULL;
    for (size_t left = scan->mcus, interval = 0; is_whole && left; interval++) {
        const size_t mcus = scan->restart_mcus && scan->restart_mcus < left ? scan->restart_mcus : left;
        left -= mcus;
        size_t bare_bytes;
        const int marker = unstuff(&data, end, bare, &bare_bytes);
        memset(bare + bare_bytes, 0, OVERRUN_BYTES);
        is_whole = marker == (left ? FIRST_RESTART + (int)(interval % 8) : JPEG_END_OF_IMAGE) &&
                   holds_mcus(scan, mcus, bare, bare_bytes);
    }
    free(bare);
    return is_whole;
}
