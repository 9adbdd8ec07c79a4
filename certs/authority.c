#include "certs/authority.h"

#include <openssl/err.h>

#include "base/clock.h"
#include "base/random.h"

#define BACKDATE_MS (2 * DAY_MS)

void certificate_free(X509 **certificate)
{
    X509_free(*certificate);
    *certificate = NULL;
}

void key_free(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
    *key = NULL;
}

static bool set_serial(X509 *certificate)
{
    unsigned char bytes[16];
    random_fill(bytes, sizeof bytes);
    bytes[0] = (bytes[0] & 0x3f) | 0x40; /* positive, and with no leading zero */
    return ASN1_STRING_set(X509_get_serialNumber(certificate), bytes, sizeof bytes);
}

static bool set_time(ASN1_TIME *field, int64_t wall_ms)
{
    return ASN1_TIME_set(field, (time_t)(wall_ms / SECOND_MS)) != NULL;
}

X509 *certificate_new(EVP_PKEY *subject_key, int64_t now_ms, int64_t lifetime_ms)
{
    X509 *certificate = X509_new();
    if (certificate && X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
        set_time(X509_getm_notBefore(certificate), now_ms - BACKDATE_MS) &&
        set_time(X509_getm_notAfter(certificate), now_ms + lifetime_ms) &&
        X509_set_pubkey(certificate, subject_key))
        return certificate;
    X509_free(certificate);
    return NULL;
}

bool certificate_name(X509 *certificate, const char *field, const char *value)
{
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
                                      (const unsigned char *)value, -1, -1, 0);
}

bool certificate_extend(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    bool is_added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return is_added;
}

static const EVP_MD *digest_for(const EVP_PKEY *key)
{
    if (EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448"))
        return NULL;
    return EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_bits(key) > 256 ? EVP_sha384() : EVP_sha256();
}

bool certificate_sign(X509 *certificate, const X509 *issuer, EVP_PKEY *issuer_key)
{
    return X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           X509_sign(certificate, issuer_key, digest_for(issuer_key)) > 0;
}

bool certificate_add_der(struct buf *out, const X509 *certificate)
{
    unsigned char *der = NULL;
    int length = i2d_X509(certificate, &der);
    if (length > 0)
        buf_add(out, slice_make(der, (size_t)length));
    OPENSSL_free(der);
    return length > 0;
}

const char *openssl_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return reason ? reason : "OpenSSL gave no reason";
}
