#include <criterion/criterion.h>
#include <openssl/x509.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "certs/ca.h"

static char state[] = "/tmp/postern-leaf-XXXXXX";
static struct ca *ca;
static struct error error;

static void set_up(void)
{
    cr_assert(mkdtemp(state));
    ca = ca_open(state, NULL, NULL, &error);
    cr_assert(ca, "%s", error.text);
}

static void tear_down(void)
{
    ca_free(&ca);
    cr_assert(folder_remove(state, &error));
}

TestSuite(leaf, .init = set_up, .fini = tear_down);

static void add_public_key(struct buf *out, const char *curve)
{
    EVP_PKEY *key = EVP_EC_gen(curve);
    unsigned char *der = NULL;
    int length = i2d_PUBKEY(key, &der);
    cr_assert_gt(length, 0);
    buf_add(out, slice_make(der, length));
    OPENSSL_free(der);
    EVP_PKEY_free(key);
}

static bool is_issued(struct slice host, const struct buf *key, int64_t now_ms)
{
    SCOPED(buf_free) struct buf chain = {0};
    int64_t renew_ms = 0;
    if (!ca_issue(ca, &(struct leaf_request){host, buf_slice(key), now_ms}, &chain, &renew_ms,
                  &error))
        return false;
    const unsigned char *der = (const unsigned char *)buf_data(&chain);
    X509 *leaf = d2i_X509(NULL, &der, (long)buf_len(&chain));
    time_t slow_clock = (now_ms - DAY_MS) / SECOND_MS, fast_clock = (renew_ms + DAY_MS) / SECOND_MS;
    cr_assert(leaf && renew_ms > now_ms);
    cr_assert_lt(X509_cmp_time(X509_get0_notBefore(leaf), &slow_clock), 0);
    cr_assert_gt(X509_cmp_time(X509_get0_notAfter(leaf), &fast_clock), 0);
    X509_free(leaf);
    return true;
}

Test(leaf, names_one_host_or_none)
{
    const char *good[] = {"a.test", "_srv.a-b.test", "localhost", "192.0.2.1", "2001:db8::1"};
    const char *bad[] = {"",       "*.a.test", "a.test,DNS:b.test", "a..test", ".a", "a.",
                         "A.test", "a b"};
    SCOPED(buf_free) struct buf key = {0};
    add_public_key(&key, "P-256");
    for (size_t i = 0; i < COUNT(good); i++)
        cr_assert(is_issued(slice_of(good[i]), &key, clock_wall_ms()), "%s", good[i]);
    for (size_t i = 0; i < COUNT(bad); i++)
        cr_assert_not(is_issued(slice_of(bad[i]), &key, clock_wall_ms()), "%s", bad[i]);
    cr_assert_not(is_issued(SLICE("a.test\0.b.test"), &key, clock_wall_ms()));
}

Test(leaf, takes_only_a_point_on_p256)
{
    SCOPED(buf_free) struct buf key = {0};
    cr_assert_not(is_issued(SLICE("a.test"), &key, clock_wall_ms()));
    add_public_key(&key, "P-384");
    cr_assert_not(is_issued(SLICE("a.test"), &key, clock_wall_ms()));
    buf_clear(&key);
    add_public_key(&key, "P-256");
    cr_assert(is_issued(SLICE("a.test"), &key, clock_wall_ms()));
    buf_data(&key)[buf_len(&key) - 1] ^= 1;
    cr_assert_not(is_issued(SLICE("a.test"), &key, clock_wall_ms()));
}

Test(leaf, is_refused_once_the_ca_has_expired)
{
    SCOPED(buf_free) struct buf key = {0};
    add_public_key(&key, "P-256");
    cr_assert_not(is_issued(SLICE("a.test"), &key, clock_wall_ms() + DAY_MS * 365 * 21));
    cr_assert(strstr(error.text, "expired"));
}
