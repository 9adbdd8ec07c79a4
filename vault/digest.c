#include "vault/digest.h"

#include <openssl/evp.h>

#include "base/error.h"

struct sha256 sha256_of(struct slice bytes)
{
    struct sha256 digest;
    if (!EVP_Digest(bytes.ptr, bytes.len, digest.bytes, NULL, EVP_sha256(), NULL))
        die("OpenSSL cannot compute SHA-256");
    return digest;
}

struct sha256 sha256_keyed(struct slice key, struct slice bytes)
{
    struct sha256 digest;
    if (!EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, key.ptr, key.len,
                   (const unsigned char *)bytes.ptr, bytes.len, digest.bytes, sizeof digest.bytes,
                   NULL))
        die("OpenSSL cannot compute HMAC-SHA-256");
    return digest;
}
