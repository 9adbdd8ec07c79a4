/* A growable queue of bytes: add at the back, consume from the front. Zero is an empty buffer.
 * Adding may move the contents, so slices into it last only until then. Callers bound its size. */
#pragma once

#include <stdarg.h>

#include "base/slice.h"

struct buf {
    char *memory;
    size_t start, end, capacity;
    bool wipes; /* set where secrets pass: memory is cleared before it is given back */
};

static inline size_t buf_len(const struct buf *buf)
{
    return buf->end - buf->start;
}

static inline char *buf_data(const struct buf *buf)
{
    return buf->memory ? buf->memory + buf->start : NULL;
}

static inline struct slice buf_slice(const struct buf *buf)
{
    return buf->memory ? slice_make(buf->memory + buf->start, buf_len(buf)) : SLICE("");
}

void buf_grow(struct buf *buf, size_t room);

/* Room for at least `room` more bytes; buf_commit() then says how many were written. */
static inline char *buf_reserve(struct buf *buf, size_t room)
{
    if (!buf->memory || buf->capacity - buf->end < room)
        buf_grow(buf, room);
    return buf->memory + buf->end;
}

static inline void buf_commit(struct buf *buf, size_t count)
{
    buf->end += count;
}

static inline void buf_add(struct buf *buf, struct slice bytes)
{
    if (bytes.len == 0)
        return;
    memcpy(buf_reserve(buf, bytes.len), bytes.ptr, bytes.len);
    buf_commit(buf, bytes.len);
}

static inline void buf_add_text(struct buf *buf, const char *text)
{
    buf_add(buf, slice_of(text));
}

static inline void buf_add_byte(struct buf *buf, char byte)
{
    *buf_reserve(buf, 1) = byte;
    buf_commit(buf, 1);
}

static inline void buf_consume(struct buf *buf, size_t count)
{
    buf->start += size_min(count, buf_len(buf));
    if (buf->start == buf->end)
        buf->start = buf->end = 0;
}

/* Keeps the first `length` bytes. */
static inline void buf_truncate(struct buf *buf, size_t length)
{
    buf->end = buf->start + size_min(length, buf_len(buf));
}

/* Empties it and keeps the memory. */
static inline void buf_clear(struct buf *buf)
{
    buf->start = buf->end = 0;
}

void buf_add_number(struct buf *buf, uint64_t number);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_vprintf(struct buf *buf, const char *format, va_list args) PRINTF_LIKE(2, 0);
/* The contents with a NUL after them, valid until the next change. */
const char *buf_text(struct buf *buf);
/* Gives the memory back and leaves an empty, usable buffer. */
void buf_free(struct buf *buf);
