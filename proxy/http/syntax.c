#include "proxy/http/syntax.h"

#define METHOD_LIMIT 32
#define NAME(literal)                                                                              \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }

static bool is_token_byte(unsigned char byte)
{
    /* A bit for each of !#$%&'*+-.^_`|~, the digits and the letters. */
    static const uint64_t bits[4] = {0x03ff6cfa00000000, 0x57ffffffc7fffffe};
    return bits[byte / 64] >> (byte % 64) & 1;
}

bool http_is_token(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!is_token_byte((unsigned char)text.ptr[i]))
            return false;
    return text.len > 0;
}

bool http_is_method(struct slice text)
{
    return text.len <= METHOD_LIMIT && http_is_token(text);
}

/* Whether any of eight bytes is below a space, or is DEL. */
static bool word_has_control(const char *bytes)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t del = word ^ (ones * 0x7f);
    return (((word - ones * ' ') & ~word) | ((del - ones) & ~del)) & (ones * 0x80);
}

bool http_is_phrase(struct slice text)
{
    size_t at = 0;
    while (text.len - at >= sizeof(uint64_t) && !word_has_control(text.ptr + at))
        at += sizeof(uint64_t);
    for (; at < text.len; at++) {
        unsigned char byte = (unsigned char)text.ptr[at];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}

bool http_is_field_value(struct slice text)
{
    return slice_trim(text).len == text.len && http_is_phrase(text);
}

bool http_is_target(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.ptr[i];
        if (byte <= ' ' || byte == 0x7f || byte == '#')
            return false;
    }
    return text.len > 0 && text.ptr[0] == '/';
}

enum field_kind http_field_kind(struct slice name)
{
    static const struct {
        struct slice name;
        enum field_kind kind;
    } special[] = {
        {NAME("host"), FIELD_HOST},
        {NAME("content-length"), FIELD_CONTENT_LENGTH},
        {NAME("connection"), FIELD_CONNECTION},
        {NAME("transfer-encoding"), FIELD_TRANSFER_ENCODING},
        {NAME("proxy-connection"), FIELD_CONNECTION},
        {NAME("proxy-authorization"), FIELD_PROXY_AUTHORIZATION},
        {NAME("upgrade"), FIELD_UPGRADE},
        {NAME("te"), FIELD_TE},
        {NAME("expect"), FIELD_EXPECT},
        {NAME("keep-alive"), FIELD_OTHER_HOP},
        {NAME("http2-settings"), FIELD_OTHER_HOP},
    };
    if (name.len == 0)
        return FIELD_END_TO_END;
    char first = ascii_lower(name.ptr[0]);
    for (size_t i = 0; i < COUNT(special); i++)
        if (special[i].name.len == name.len && special[i].name.ptr[0] == first &&
            slice_equal_nocase(special[i].name, name))
            return special[i].kind;
    return first == 'p' && slice_starts_nocase(name, "proxy-") ? FIELD_OTHER_HOP : FIELD_END_TO_END;
}

bool http_may_trail(struct slice name)
{
    static const char *const of_the_head[] = {
        "authorization", "x-api-key",        "api-key",       "x-goog-api-key",
        "private-token", "cookie",           "set-cookie",    "range",
        "content-type",  "content-encoding", "content-range", "accept-encoding",
        "trailer",       "www-authenticate", "location",      "x-http-method-override",
    };
    for (size_t i = 0; i < COUNT(of_the_head); i++)
        if (slice_is_nocase(name, of_the_head[i]))
            return false;
    return !http_is_hop_by_hop(name);
}

bool http_list_has(struct slice list, const char *member)
{
    for (struct slice item; slice_next(&list, ',', &item);)
        if (slice_is_nocase(slice_trim(item), member))
            return true;
    return false;
}

bool http_media_type_is(struct slice content_type, const char *type)
{
    struct slice essence, parameters;
    slice_cut(content_type, ';', &essence, &parameters);
    return slice_is_nocase(slice_trim(essence), type);
}

bool http_status_has_body(uint16_t status)
{
    return status >= 200 && status != 204 && status != 304;
}

const char *http_status_phrase(uint16_t status)
{
    static const struct {
        uint16_t status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {100, "Continue"},
        {101, "Switching Protocols"},
        {103, "Early Hints"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {407, "Proxy Authentication Required"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {414, "URI Too Long"},
        {417, "Expectation Failed"},
        {422, "Unprocessable Content"},
        {426, "Upgrade Required"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < COUNT(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}
