/* SHA-256 of bytes that are all at hand. Off the hot path only. */
#pragma once

#include "base/slice.h"

struct digest {
    uint8_t bytes[32];
};

struct digest digest_of(struct slice bytes);
/* Takes the same time wherever they differ. */
bool digest_equal(const struct digest *a, const struct digest *b);

static inline struct slice digest_slice(const struct digest *digest)
{
    return slice_make(digest->bytes, sizeof digest->bytes);
}
