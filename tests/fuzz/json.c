/* The scanner accepts whatever jansson does, and every value that it finds is JSON by itself. */
#include <jansson.h>
#include <stdlib.h>

#include "proxy/json/edit.h"

#define NESTING 32

static bool is_json(struct slice text)
{
    SCOPED(json_document_free) struct json_document document;
    struct error error;
    return json_parse(&document, text, SIZE_MAX, &error);
}

static void walk(struct json value, struct json_edits *edits)
{
    SCOPED(buf_free) struct buf decoded = {0};
    if (!is_json(value.text))
        abort();
    json_add_decoded(&decoded, value, value.text.len / 2);
    json_remove_value(edits, value, json_get_proto(value, "maxTokens"));
    for (struct json_cursor item = {0}; json_next(value, &item);) {
        walk(item.value, edits);
        if (item.value.text.len % 3 == 0)
            json_remove(edits, &item);
    }
    if (value.type == JSON_IS_OBJECT)
        json_append(edits, value, SLICE("\"a\":1"));
}

static void compare_with_jansson(struct slice text)
{
    json_error_t error;
    json_t *theirs = json_loadb(text.ptr, text.len, JSON_DECODE_ANY, &error);
    /* It passes over a NUL that follows a number or word. */
    if (theirs && slice_find_byte(text, '\0') == NOT_FOUND && !is_json(text))
        abort();
    json_decref(theirs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = slice_make(data, size);
    SCOPED(json_document_free) struct json_document document;
    SCOPED(json_edits_free) struct json_edits edits = {0};
    SCOPED(buf_free) struct buf edited = {0};
    struct error error;
    compare_with_jansson(text);
    if (!json_parse(&document, text, NESTING, &error))
        return 0;
    walk(document.root, &edits);
    json_edits_apply(&edits, text, &edited);
    if (!is_json(buf_slice(&edited)))
        abort();
    return 0;
}
