/* Moves about in a text that json_parse() has checked, so the grammar is taken for granted. */
#include "proxy/json/scan.h"

static const char *text_end(const struct json_document *document)
{
    return document->root.text.ptr + document->root.text.len;
}

/* NULL where the index does not have the value. */
static const char *indexed_end(struct json_document *document, const char *at)
{
    const struct extent *extents = (const void *)document->index.memory;
    size_t offset = (size_t)(at - document->root.text.ptr);
    size_t low = 0, high = buf_len(&document->index) / sizeof *extents;
    /* A walk mostly wants the entry after the last one, so that is tried first. */
    for (size_t middle = document->next_extent; low < high; middle = low + (high - low) / 2) {
        middle = size_min(middle, high - 1);
        if (extents[middle].start == offset) {
            document->next_extent = middle + 1;
            return document->root.text.ptr + extents[middle].end;
        }
        if (extents[middle].start < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static const char *string_end(struct json_document *document, const char *start)
{
    const char *end = text_end(document), *at = start + 1;
    uint64_t mask = scan_before(at, end);
    if (mask && at[__builtin_ctzll(mask)] == '"')
        return at + __builtin_ctzll(mask) + 1;
    const char *known = indexed_end(document, start);
    if (known)
        return known;
    for (at = scan_plain(at, end); *at != '"';)
        at = scan_plain(at + 2, end);
    return at + 1;
}

static const char *container_end(struct json_document *document, const char *at)
{
    const char *known = indexed_end(document, at);
    if (known)
        return known;
    size_t depth = 0;
    do {
        if (*at == '[' || *at == '{')
            depth++;
        else if (*at == ']' || *at == '}')
            depth--;
        at = *at == '"' ? string_end(document, at) : at + 1;
    } while (depth);
    return at;
}

static const char *scalar_end(const struct json_document *document, const char *at)
{
    const char *end = text_end(document);
    while (at < end && *at != ',' && *at != ']' && *at != '}' && !json_is_space(*at))
        at++;
    return at;
}

static enum json_type type_of(char first)
{
    switch (first) {
    case '"':
        return JSON_IS_STRING;
    case '{':
        return JSON_IS_OBJECT;
    case '[':
        return JSON_IS_ARRAY;
    case 't':
        return JSON_IS_TRUE;
    case 'f':
        return JSON_IS_FALSE;
    case 'n':
        return JSON_IS_NULL;
    default:
        return JSON_IS_NUMBER;
    }
}

struct json json_value_at(struct json_document *document, const char *at)
{
    enum json_type type = type_of(*at);
    const char *end = type == JSON_IS_STRING  ? string_end(document, at)
                      : type >= JSON_IS_ARRAY ? container_end(document, at)
                                              : scalar_end(document, at);
    return (struct json){type, slice_make(at, (size_t)(end - at)), document};
}

static const char *skip_separator(const char *at)
{
    while (json_is_space(*at) || *at == ',' || *at == ':')
        at++;
    return at;
}

static const char *after(struct json value)
{
    return skip_separator(value.text.ptr + value.text.len);
}

bool json_next(struct json container, struct json_cursor *cursor)
{
    if (container.type < JSON_IS_ARRAY)
        return false;
    const char *at =
        cursor->value.type ? after(cursor->value) : skip_separator(container.text.ptr + 1);
    if (*at == ']' || *at == '}')
        return false;
    if (container.type == JSON_IS_OBJECT) {
        cursor->key = json_value_at(container.document, at);
        at = after(cursor->key);
    }
    cursor->value = json_value_at(container.document, at);
    return true;
}

static bool is_snake_case_of(struct slice spelling, const char *camel)
{
    for (; *camel; camel++) {
        char letter[] = {ascii_lower(*camel), '\0'};
        if ((letter[0] != *camel && !slice_skip(&spelling, "_")) || !slice_skip(&spelling, letter))
            return false;
    }
    return spelling.len == 0;
}

static struct json find(struct json object, const char *key, bool takes_snake_case)
{
    struct json found = {0};
    struct json_cursor member = {0};
    while (object.type == JSON_IS_OBJECT && json_next(object, &member)) {
        if (!json_key_resembles(member.key, key))
            continue;
        struct slice spelling = json_raw(member.key);
        if (!found.type &&
            (slice_is(spelling, key) || (takes_snake_case && is_snake_case_of(spelling, key))))
            found = member.value;
        else if (!object.document->ambiguous_key)
            object.document->ambiguous_key = key;
    }
    return found;
}

struct json json_get(struct json object, const char *key)
{
    return find(object, key, false);
}

struct json json_get_proto(struct json object, const char *camel_key)
{
    return find(object, camel_key, true);
}

bool json_to_count(struct json number, uint64_t *count)
{
    if (number.type != JSON_IS_NUMBER)
        return false;
    for (size_t i = 0; i < number.text.len; i++)
        if (number.text.ptr[i] < '0' || number.text.ptr[i] > '9')
            return false;
    if (!slice_to_number(number.text, UINT64_MAX, count))
        *count = UINT64_MAX;
    return true;
}
