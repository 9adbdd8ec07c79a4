/* The fields of a message between postern's processes, in the machine's byte order. Never stored.
 * A reader that runs short stays failed and yields zeros, so check once, with wire_done(). */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

static inline void wire_add_raw(struct buf *out, const void *bytes, size_t size)
{
    buf_add(out, slice_make(bytes, size));
}

static inline void wire_add_u8(struct buf *out, uint8_t value)
{
    wire_add_raw(out, &value, sizeof value);
}

static inline void wire_add_u16(struct buf *out, uint16_t value)
{
    wire_add_raw(out, &value, sizeof value);
}

static inline void wire_add_u32(struct buf *out, uint32_t value)
{
    wire_add_raw(out, &value, sizeof value);
}

static inline void wire_add_u64(struct buf *out, uint64_t value)
{
    wire_add_raw(out, &value, sizeof value);
}

/* Its length, then its bytes. */
static inline void wire_add_slice(struct buf *out, struct slice bytes)
{
    wire_add_u32(out, (uint32_t)bytes.len);
    buf_add(out, bytes);
}

/* Their count, then each. */
static inline void wire_add_strings(struct buf *out, const struct strings *list)
{
    wire_add_u32(out, (uint32_t)list->count);
    for (size_t i = 0; i < list->count; i++)
        wire_add_slice(out, slice_of(list->items[i]));
}

struct wire {
    struct slice rest;
    bool failed;
};

static inline struct slice wire_take(struct wire *wire, size_t size)
{
    wire->failed = wire->failed || wire->rest.len < size;
    struct slice taken = slice_head(wire->rest, wire->failed ? 0 : size);
    wire->rest = slice_from(wire->rest, taken.len);
    return taken;
}

static inline void wire_raw(struct wire *wire, void *bytes, size_t size)
{
    struct slice taken = wire_take(wire, size);
    if (taken.len && taken.ptr)
        memcpy(bytes, taken.ptr, size);
    else
        memset(bytes, 0, size);
}

static inline uint8_t wire_u8(struct wire *wire)
{
    uint8_t value;
    wire_raw(wire, &value, sizeof value);
    return value;
}

static inline uint16_t wire_u16(struct wire *wire)
{
    uint16_t value;
    wire_raw(wire, &value, sizeof value);
    return value;
}

static inline uint32_t wire_u32(struct wire *wire)
{
    uint32_t value;
    wire_raw(wire, &value, sizeof value);
    return value;
}

static inline uint64_t wire_u64(struct wire *wire)
{
    uint64_t value;
    wire_raw(wire, &value, sizeof value);
    return value;
}

static inline struct slice wire_slice(struct wire *wire)
{
    return wire_take(wire, wire_u32(wire));
}

/* Appends copies to `list`. */
static inline void wire_strings(struct wire *wire, struct arena *arena, struct strings *list)
{
    for (uint32_t left = wire_u32(wire); left && !wire->failed; left--)
        strings_add(arena, list, arena_text(arena, wire_slice(wire)));
}

/* Whether every field was there and nothing is left over. */
MUST_CHECK static inline bool wire_done(const struct wire *wire)
{
    return !wire->failed && wire->rest.len == 0;
}
