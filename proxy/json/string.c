/* The values of checked strings, and the spellings that parsers take for one key. */
#include "base/encoding.h"
#include "base/text.h"
#include "proxy/json/json.h"

#define REPLACEMENT 0xfffd

struct slice json_raw(struct json string)
{
    if (string.type != JSON_IS_STRING)
        return SLICE("");
    return slice_make(string.text.ptr + 1, string.text.len - 2);
}

/* Takes \uXXXX. */
static uint32_t take_unit(struct slice *rest)
{
    uint32_t unit = 0;
    for (size_t i = 2; i < 6; i++)
        unit = unit * 16 + (uint32_t)hex_digit_value(rest->ptr[i]);
    *rest = slice_from(*rest, 6);
    return unit;
}

static uint32_t take_unicode_escape(struct slice *rest)
{
    uint32_t high = take_unit(rest);
    if (high < 0xd800 || high > 0xdfff)
        return high;
    struct slice ahead = *rest;
    uint32_t low = high < 0xdc00 && slice_starts(ahead, "\\u") ? take_unit(&ahead) : 0;
    if (low < 0xdc00 || low > 0xdfff)
        return REPLACEMENT;
    *rest = ahead;
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static uint32_t take_escape(struct slice *rest)
{
    char letter = rest->ptr[1];
    if (letter == 'u')
        return take_unicode_escape(rest);
    *rest = slice_from(*rest, 2);
    size_t control = slice_find_byte(SLICE("bfnrt"), letter);
    return (unsigned char)(control == NOT_FOUND ? letter : "\b\f\n\r\t"[control]);
}

static uint32_t take_character(struct slice *rest)
{
    uint32_t character = (unsigned char)rest->ptr[0];
    if (character == '\\')
        return take_escape(rest);
    size_t length = character < 0x80 ? 1 : utf8_decode(*rest, &character);
    *rest = slice_from(*rest, size_max(length, 1));
    return length ? character : REPLACEMENT;
}

void json_add_decoded(struct buf *out, struct json string, size_t limit)
{
    struct slice rest = json_raw(string);
    size_t full = buf_len(out) + size_min(limit, rest.len);
    while (rest.len && buf_len(out) < full) {
        struct slice plain = slice_head(rest, full - buf_len(out));
        plain = slice_head(plain, slice_find_byte(plain, '\\'));
        buf_add(out, plain);
        rest = slice_from(rest, plain.len);
        if (plain.len == 0)
            utf8_encode(out, take_escape(&rest));
    }
    buf_truncate(out, full);
}

struct slice json_decoded(struct json string, struct arena *arena)
{
    struct slice raw = json_raw(string);
    if (slice_find_byte(raw, '\\') == NOT_FOUND)
        return raw;
    SCOPED(buf_free) struct buf decoded = {0};
    json_add_decoded(&decoded, string, SIZE_MAX);
    return arena_copy(arena, buf_slice(&decoded));
}

bool json_string_is(struct json string, const char *text)
{
    struct slice rest = json_raw(string);
    for (; *text; text++)
        if (rest.len == 0 || take_character(&rest) != (unsigned char)*text)
            return false;
    return string.type == JSON_IS_STRING && rest.len == 0;
}

/* Four letters beyond ASCII have an ASCII letter as their other case. */
static uint32_t fold(uint32_t character)
{
    switch (character) {
    case 0x130:
    case 0x131:
        return 'i';
    case 0x17f:
        return 's';
    case 0x212a:
        return 'k';
    default:
        return character >= 'A' && character <= 'Z' ? character + ('a' - 'A') : character;
    }
}

/* 0 at the end, and at a NUL, where a parser written in C may stop. */
static uint32_t take_significant(struct slice *rest)
{
    while (rest->len) {
        uint32_t character = take_character(rest);
        if (character != '_' && character != '-')
            return fold(character);
    }
    return 0;
}

bool json_spelling_resembles(struct slice raw, const char *name)
{
    for (; *name; name++)
        if (*name != '_' && *name != '-' &&
            take_significant(&raw) != (unsigned char)ascii_lower(*name))
            return false;
    return take_significant(&raw) == 0;
}
