/* What the files of this folder share. Nothing outside it includes this. */
#pragma once

#include "proxy/json/json.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define SCAN_BLOCK 64

/* A string or container of SCAN_BLOCK bytes or more, so that it can be stepped over unread. The
 * document's index holds these in the order of their starts. */
struct extent {
    uint32_t start, end;
};

static inline bool json_is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static inline bool json_is_special(char c)
{
    return c == '"' || c == '\\' || (unsigned char)c < 0x20;
}

/* A bit for each quote, backslash or control character among the next SCAN_BLOCK bytes. */
static inline uint64_t scan_block(const char *at)
{
    uint64_t mask = 0;
#ifdef __SSE2__
#pragma GCC unroll 4
    for (unsigned i = 0; i < SCAN_BLOCK; i += 16) {
        __m128i bytes = _mm_loadu_si128((const void *)(at + i));
        /* Flipping bit 1 keeps the controls below 0x20 and puts the quote at 0x20. */
        __m128i flipped = _mm_xor_si128(bytes, _mm_set1_epi8(2));
        __m128i low = _mm_cmpeq_epi8(_mm_min_epu8(flipped, _mm_set1_epi8(0x20)), flipped);
        __m128i found = _mm_or_si128(low, _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        mask |= (uint64_t)(unsigned)_mm_movemask_epi8(found) << i;
    }
#else
    const uint64_t ones = UINT64_C(0x0101010101010101), sevens = ones * 0x7f;
    for (unsigned i = 0; i < SCAN_BLOCK; i += 8) {
        uint64_t word;
        memcpy(&word, at + i, sizeof word);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
        word = __builtin_bswap64(word);
#endif
        uint64_t above_quote = ((word ^ (ones * 2)) & sevens) + ones * (0x7f - 0x20);
        uint64_t no_backslash = ((word ^ (ones * '\\')) & sevens) + sevens;
        uint64_t found = ~((above_quote & no_backslash) | word) & ~sevens;
        mask |= ((found >> 7) * UINT64_C(0x0102040810204080) >> 56) << i;
    }
#endif
    return mask;
}

/* As scan_block(), where fewer bytes may be left. */
static inline uint64_t scan_before(const char *at, const char *end)
{
    if (end - at >= SCAN_BLOCK)
        return scan_block(at);
    uint64_t mask = 0;
    for (unsigned i = 0; at + i < end; i++)
        mask |= (uint64_t)json_is_special(at[i]) << i;
    return mask;
}

/* The first quote, backslash or control character, or `end`. */
static inline const char *scan_plain(const char *at, const char *end)
{
    for (; end - at >= SCAN_BLOCK; at += SCAN_BLOCK) {
        uint64_t mask = scan_block(at);
        if (mask)
            return at + __builtin_ctzll(mask);
    }
    while (at < end && !json_is_special(*at))
        at++;
    return at;
}

/* The value that starts at `at`, in a document that has been checked. */
struct json json_value_at(struct json_document *document, const char *at);
