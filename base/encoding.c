#include "base/encoding.h"

static const char base64_standard[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static const char base64_for_urls[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

int hex_digit_value(char digit)
{
    digit = ascii_lower(digit);
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

void hex_encode(struct buf *out, struct slice bytes)
{
    char *digits = buf_reserve(out, bytes.len * 2);
    for (size_t i = 0; i < bytes.len; i++) {
        digits[2 * i] = "0123456789abcdef"[(uint8_t)bytes.ptr[i] >> 4];
        digits[2 * i + 1] = "0123456789abcdef"[(uint8_t)bytes.ptr[i] & 15];
    }
    buf_commit(out, bytes.len * 2);
}

static void encode_sextets(struct buf *out, struct slice bytes, const char *alphabet)
{
    unsigned pending = 0, bits = 0;
    for (size_t i = 0; i < bytes.len; i++) {
        pending = (pending & 63) << 8 | (uint8_t)bytes.ptr[i];
        for (bits += 8; bits >= 6; bits -= 6)
            buf_add_byte(out, alphabet[pending >> (bits - 6) & 63]);
    }
    if (bits)
        buf_add_byte(out, alphabet[pending << (6 - bits) & 63]);
}

void base64_encode(struct buf *out, struct slice bytes)
{
    encode_sextets(out, bytes, base64_standard);
    buf_add(out, slice_head(SLICE("=="), (3 - bytes.len % 3) % 3));
}

void base64url_encode(struct buf *out, struct slice bytes)
{
    encode_sextets(out, bytes, base64_for_urls);
}

bool base64_decode(struct buf *out, struct slice text)
{
    if (text.len % 4 == 0)
        text.len -= slice_ends(text, "==") ? 2 : slice_ends(text, "=");
    if (text.len % 4 == 1)
        return false;
    size_t length_before = buf_len(out);
    unsigned pending = 0, bits = 0;
    for (size_t i = 0; i < text.len; i++) {
        size_t sextet = slice_find_byte(slice_make(base64_standard, 64), text.ptr[i]);
        if (sextet == NOT_FOUND) {
            buf_truncate(out, length_before);
            return false;
        }
        pending = (pending & 255) << 6 | (unsigned)sextet;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            buf_add_byte(out, (char)(pending >> bits));
        }
    }
    return true;
}

static bool is_unreserved(char c)
{
    c = ascii_lower(c);
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '.' || c == '_' ||
           c == '~';
}

void percent_encode(struct buf *out, struct slice bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        if (is_unreserved(bytes.ptr[i])) {
            buf_add_byte(out, bytes.ptr[i]);
            continue;
        }
        buf_add_byte(out, '%');
        buf_add_byte(out, "0123456789ABCDEF"[(uint8_t)bytes.ptr[i] >> 4]);
        buf_add_byte(out, "0123456789ABCDEF"[(uint8_t)bytes.ptr[i] & 15]);
    }
}

static bool decode_escapes(struct buf *out, struct slice text, char plus_means)
{
    bool is_well_formed = true;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '+') {
            c = plus_means;
        } else if (c == '%') {
            int high = i + 2 < text.len ? hex_digit_value(text.ptr[i + 1]) : -1;
            int low = high >= 0 ? hex_digit_value(text.ptr[i + 2]) : -1;
            if (low >= 0) {
                c = (char)(high * 16 + low);
                i += 2;
            }
            is_well_formed = is_well_formed && low >= 0;
        }
        buf_add_byte(out, c);
    }
    return is_well_formed;
}

bool percent_decode(struct buf *out, struct slice text)
{
    return decode_escapes(out, text, '+');
}

bool form_decode(struct buf *out, struct slice text)
{
    return decode_escapes(out, text, ' ');
}
