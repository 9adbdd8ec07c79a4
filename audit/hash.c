/* The EVP interface allocates for every hash, which costs as much as hashing a record does. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "audit/hash.h"

#include <openssl/sha.h>

#include "base/error.h"

struct hash hash_of(struct slice bytes)
{
    SHA256_CTX context;
    uint8_t raw[SHA256_DIGEST_LENGTH];
    if (!SHA256_Init(&context) || !SHA256_Update(&context, bytes.ptr, bytes.len) ||
        !SHA256_Final(raw, &context))
        die("cannot compute a hash");
    struct hash hash = {0};
    for (size_t i = 0; i < sizeof raw; i++) {
        hash.hex[2 * i] = "0123456789abcdef"[raw[i] >> 4];
        hash.hex[2 * i + 1] = "0123456789abcdef"[raw[i] & 15];
    }
    return hash;
}

struct hash hash_zero(void)
{
    struct hash hash;
    memset(hash.hex, '0', sizeof hash.hex);
    return hash;
}
