#include "proxy/json/edit.h"

#include <stdlib.h>

#include "proxy/json/scan.h"

#define EDIT_LIMIT 400000
#define TEXT_LIMIT (32 * MIB)

enum edit_kind {
    EDIT_REPLACE,
    EDIT_APPEND,
    EDIT_REMOVE,
};

struct edit {
    const char *start, *end;
    uint32_t text_start, text_length; /* in `texts` */
    enum edit_kind kind;
};

static void add(struct json_edits *edits, struct edit edit, struct slice text)
{
    if (buf_len(&edits->list) / sizeof edit >= EDIT_LIMIT ||
        buf_len(&edits->texts) + text.len > TEXT_LIMIT) {
        edits->is_overfull = true;
        return;
    }
    edit.text_start = (uint32_t)buf_len(&edits->texts);
    edit.text_length = (uint32_t)text.len;
    buf_add(&edits->texts, text);
    buf_add(&edits->list, slice_make(&edit, sizeof edit));
}

static const char *end_of(struct json value)
{
    return value.text.ptr + value.text.len;
}

void json_replace(struct json_edits *edits, struct json value, struct slice text)
{
    add(edits, (struct edit){value.text.ptr, end_of(value), .kind = EDIT_REPLACE}, text);
}

void json_append(struct json_edits *edits, struct json object, struct slice member)
{
    const char *brace = end_of(object) - 1;
    add(edits, (struct edit){brace, brace, .kind = EDIT_APPEND}, member);
}

void json_remove(struct json_edits *edits, const struct json_cursor *item)
{
    const char *start = item->key.type ? item->key.text.ptr : item->value.text.ptr;
    add(edits, (struct edit){start, end_of(item->value), .kind = EDIT_REMOVE}, SLICE(""));
}

void json_remove_value(struct json_edits *edits, struct json object, struct json value)
{
    struct json_cursor member = {0};
    while (value.type && json_next(object, &member))
        if (member.value.text.ptr == value.text.ptr)
            json_remove(edits, &member);
}

bool json_edits_have_room(const struct json_edits *edits)
{
    return !edits->is_overfull && buf_len(&edits->list) / sizeof(struct edit) <= EDIT_LIMIT / 2 &&
           buf_len(&edits->texts) <= TEXT_LIMIT / 2;
}

bool json_edits_are_empty(const struct json_edits *edits)
{
    return buf_len(&edits->list) == 0;
}

void json_edits_copy(struct json_edits *copy, const struct json_edits *edits)
{
    if (edits->list.memory)
        buf_add(&copy->list, buf_slice(&edits->list));
    if (edits->texts.memory)
        buf_add(&copy->texts, buf_slice(&edits->texts));
    copy->is_overfull = edits->is_overfull;
}

/* In the text's order; of two that start together, a removal first, then the one made first. */
static int compare(const void *left, const void *right)
{
    const struct edit *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind > b->kind ? -1 : 1;
    return (a->text_start > b->text_start) - (a->text_start < b->text_start);
}

/* Drops white space from the end, and returns the byte that is then last. */
static char trim(struct buf *out)
{
    struct slice text = buf_slice(out);
    while (text.len && json_is_space(text.ptr[text.len - 1]))
        text.len--;
    buf_truncate(out, text.len);
    return (char)(text.len ? text.ptr[text.len - 1] : 0);
}

/* Drops the comma before a removed item or, where that was first, the one after it. */
static const char *close_gap(struct buf *out, const char *at)
{
    if (trim(out) == ',') {
        buf_truncate(out, buf_len(out) - 1);
        return at;
    }
    while (json_is_space(*at))
        at++;
    return *at == ',' ? at + 1 : at;
}

void json_edits_apply(struct json_edits *edits, struct slice text, struct buf *out)
{
    struct edit *list = (void *)edits->list.memory;
    size_t count = buf_len(&edits->list) / sizeof *list;
    if (count)
        qsort(list, count, sizeof *list, compare);
    buf_reserve(out, text.len + buf_len(&edits->texts) + count);
    const char *at = text.ptr;
    for (size_t i = 0; i < count; i++) {
        const struct edit *edit = &list[i];
        if (edit->start < at)
            continue;
        buf_add(out, slice_make(at, (size_t)(edit->start - at)));
        at = edit->kind == EDIT_REMOVE ? close_gap(out, edit->end) : edit->end;
        if (edit->kind == EDIT_APPEND && trim(out) != '{')
            buf_add_byte(out, ',');
        if (edits->texts.memory)
            buf_add(out, slice_make(edits->texts.memory + edit->text_start, edit->text_length));
    }
    buf_add(out, slice_from(text, (size_t)(at - text.ptr)));
}

void json_edits_free(struct json_edits *edits)
{
    buf_free(&edits->list);
    buf_free(&edits->texts);
    edits->is_overfull = false;
}
