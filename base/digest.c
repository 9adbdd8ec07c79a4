#include "base/digest.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "base/error.h"

struct digest digest_of(struct slice bytes)
{
    struct digest digest;
    if (EVP_Digest(bytes.ptr, bytes.len, digest.bytes, NULL, EVP_sha256(), NULL) != 1)
        die("OpenSSL cannot compute SHA-256");
    return digest;
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    return CRYPTO_memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}
