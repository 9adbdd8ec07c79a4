#include "proxy/inference/usage_chunk.h"

#include "proxy/inference/meter.h"

#define DATA "data:"
#define CHUNK_NESTING 16

static bool is_usage_chunk(struct slice line)
{
    /* This spares nearly every other chunk from being parsed. */
    if (!slice_skip(&line, DATA) || slice_find(line, SLICE("_tokens\"")) == NOT_FOUND)
        return false;
    SCOPED(json_document_free) struct json_document document = {0};
    struct error error;
    return json_parse(&document, line, CHUNK_NESTING, &error) &&
           json_get(document.root, "usage").type == JSON_IS_OBJECT &&
           !json_next(json_get(document.root, "choices"), &(struct json_cursor){0}) &&
           !json_is_set(json_get(document.root, "error"));
}

static void release(struct usage_chunk_filter *filter, struct buf *out)
{
    buf_add(out, buf_slice(&filter->line));
    buf_clear(&filter->line);
}

void usage_chunk_finish(struct usage_chunk_filter *filter, struct buf *out)
{
    if (is_usage_chunk(buf_slice(&filter->line))) {
        buf_clear(&filter->line);
        filter->state = CHUNK_DROPPING;
    }
    release(filter, out);
}

static void take_line_end(struct usage_chunk_filter *filter, char end, struct buf *out)
{
    usage_chunk_finish(filter, out);
    if (filter->state == CHUNK_DROPPING)
        return;
    buf_add_byte(out, end);
    filter->state = CHUNK_HOLDING;
}

static void take_text(struct usage_chunk_filter *filter, struct slice text, struct buf *out)
{
    if (filter->state == CHUNK_PASSING) {
        buf_add(out, text);
        return;
    }
    buf_add(&filter->line, text);
    struct slice line = buf_slice(&filter->line);
    bool may_be_chunk = line.len <= USAGE_CHUNK_LIMIT &&
                        memcmp(line.ptr, DATA, size_min(line.len, strlen(DATA))) == 0;
    filter->state = may_be_chunk ? CHUNK_HOLDING : CHUNK_PASSING;
    if (!may_be_chunk)
        release(filter, out);
}

void usage_chunk_filter(struct usage_chunk_filter *filter, struct slice bytes, struct buf *out)
{
    while (bytes.len) {
        struct slice text = event_line_piece(bytes);
        if (text.len)
            take_text(filter, text, out);
        else
            take_line_end(filter, bytes.ptr[0], out);
        bytes = slice_from(bytes, text.len ? text.len : 1);
    }
}

void usage_chunk_free(struct usage_chunk_filter *filter)
{
    buf_free(&filter->line);
}
