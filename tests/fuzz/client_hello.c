/* ClientHellos. The verdict and the name are the same whole and piece by piece, and a server that
 * uses OpenSSL finds no other name. */
#include "proxy/http/client_hello.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/property.h"

/* The list's length, the name's type and the name's length. */
#define BEFORE_NAME 5

static int compare_name(SSL *tls, int *alert, void *unused)
{
    (void)alert;
    (void)unused;
    const struct host *ours = SSL_get_app_data(tls);
    struct host theirs = {0};
    const unsigned char *bytes = NULL;
    size_t size = 0;
    if (SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &bytes, &size))
        require(host_normalise(slice_from(slice_make(bytes, size), BEFORE_NAME), &theirs));
    require(strcmp(ours->name, theirs.name) == 0);
    return SSL_CLIENT_HELLO_RETRY; /* which stops the handshake here */
}

static void compare_with_openssl(struct slice bytes, struct host *name)
{
    static SSL_CTX *context;
    if (!context) {
        context = SSL_CTX_new(TLS_server_method());
        require(context);
        SSL_CTX_set_client_hello_cb(context, compare_name, NULL);
    }
    SSL *tls = SSL_new(context);
    BIO *input = BIO_new_mem_buf(bytes.ptr, (int)bytes.len), *output = BIO_new(BIO_s_null());
    require(tls && input && output && SSL_set_app_data(tls, name));
    SSL_set_bio(tls, input, output);
    require(SSL_accept(tls) <= 0);
    SSL_free(tls);
    ERR_clear_error();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = slice_make(data, size);
    struct client_hello whole = {0}, split = {0};
    struct dice dice = {size};
    enum hello_result expected = client_hello_read(&whole, rest), result = HELLO_MORE;
    while (result == HELLO_MORE && rest.len) {
        dice_piece(&dice, &rest);
        result = client_hello_read(&split, slice_make(data, size - rest.len));
    }
    require(result == expected);
    if (result == HELLO_READ) {
        require(strcmp(whole.name.name, split.name.name) == 0);
        compare_with_openssl(slice_make(data, size), &whole.name);
    }
    return 0;
}
