/* What several targets share. */
#pragma once

#include <stdlib.h>

#include "proxy/http/syntax.h"

static inline void require(bool holds)
{
    if (!holds)
        abort();
}

/* Takes NAME: VALUE lines off `text`, and the first line that is not one. */
static inline void take_fields(struct slice *text, struct arena *arena, struct fields *fields)
{
    struct slice line, name, value;
    while (slice_next(text, '\n', &line) && slice_cut(line, ':', &name, &value))
        fields_add(arena, fields, name, slice_trim(value));
}

/* Reads "METHOD HOST TARGET", fields and an empty line, and returns the rest as the body. Unlike
 * HTTP, this has no lengths for a mutation to spoil. */
static inline struct slice read_request(struct slice text, struct arena *arena, struct head *head)
{
    struct slice line;
    slice_cut(text, '\n', &line, &text);
    slice_cut(line, ' ', &head->method, &line);
    slice_cut(line, ' ', &head->host, &head->target);
    take_fields(&text, arena, &head->fields);
    head->body_length = (int64_t)text.len;
    return text;
}

/* Whether the writers may be trusted with them. */
static inline bool are_sound_fields(const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->items[i];
        if (!http_is_token(field->name) || http_is_hop_by_hop(field->name) ||
            !http_is_field_value(field->value))
            return false;
    }
    return true;
}

static inline bool is_sound_request(const struct head *head)
{
    return http_is_method(head->method) && http_is_target(head->target) &&
           are_sound_fields(&head->fields);
}
