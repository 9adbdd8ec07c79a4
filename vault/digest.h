/* SHA-256 and its HMAC, as values. They end the process where OpenSSL cannot supply them. */
#pragma once

#include "base/slice.h"

struct sha256 {
    uint8_t bytes[32];
};

static inline struct slice sha256_slice(const struct sha256 *digest)
{
    return slice_make(digest->bytes, sizeof digest->bytes);
}

struct sha256 sha256_of(struct slice bytes);
struct sha256 sha256_keyed(struct slice key, struct slice bytes);
