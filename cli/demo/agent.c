#include "cli/demo/agent.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "cli/demo/wire.h"
#include "policy/match.h"

static int dial(const struct endpoint *endpoint)
{
    struct sockaddr_storage name;
    socklen_t length = endpoint_to_socket(endpoint, &name);
    SCOPED(fd_close) int fd = socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&name, length) == 0 ? fd_take(&fd) : -1;
}

static bool try_connecting(const char *target)
{
    struct endpoint endpoint;
    if (!endpoint_parse(slice_of(target), &endpoint))
        return false;
    SCOPED(fd_close) int fd = dial(&endpoint);
    return puts(fd >= 0 ? "connected" : strerror(errno)) >= 0;
}

static BIO *dial_proxy(void)
{
    struct slice proxy = slice_of(getenv("HTTPS_PROXY"));
    struct endpoint endpoint;
    int fd =
        slice_skip(&proxy, "http://") && endpoint_parse(proxy, &endpoint) ? dial(&endpoint) : -1;
    return fd < 0 ? NULL : BIO_new_socket(fd, BIO_CLOSE);
}

/* Puts verified TLS on top of the tunnel. */
static bool secure(BIO **connection, const char *host)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    BIO *layer = context ? BIO_new_ssl(context, 1) : NULL;
    bool has_roots = layer && SSL_CTX_set_default_verify_file(context) == 1;
    SSL_CTX_free(context);
    if (!layer)
        return false;
    *connection = BIO_push(layer, *connection);
    SSL *tls = NULL;
    if (!has_roots || BIO_get_ssl(layer, &tls) != 1)
        return false;
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    return SSL_set_tlsext_host_name(tls, host) == 1 && SSL_set1_host(tls, host) == 1 &&
           BIO_do_handshake(layer) == 1;
}

static bool print_reply(const struct demo_message *reply)
{
    struct slice status = slice_head(slice_from(reply->head, strlen("HTTP/1.1 ")), 3);
    return printf("%.*s %.*s\n", SLICE_ARGS(status), SLICE_ARGS(reply->body)) > 0;
}

static bool fetch(const char *address, const char *body)
{
    struct url url;
    SCOPED(demo_connection_free) BIO *connection = dial_proxy();
    SCOPED(demo_message_free) struct demo_message reply = {0};
    if (!connection || !url_parse(slice_of(address), &url) ||
        !demo_send(connection, NULL, "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u", url.host.name,
                   url.port, url.host.name, url.port) ||
        !demo_receive(connection, &reply))
        return false;
    if (!slice_starts(reply.head, "HTTP/1.1 200"))
        return print_reply(&reply);
    return secure(&connection, url.host.name) &&
           demo_send(connection, body,
                     "%s %.*s HTTP/1.1\r\nHost: %s:%u\r\nAuthorization: Bearer %.*s",
                     body ? "POST" : "GET", SLICE_ARGS(url.path), url.host.name, url.port,
                     SLICE_ARGS(slice_of(getenv(DEMO_VARIABLE)))) &&
           demo_receive(connection, &reply) && print_reply(&reply);
}

static bool act(int argc, char *const *argv)
{
    if (strcmp(argv[0], "key") == 0)
        return printf("%.*s\n", SLICE_ARGS(slice_of(getenv(DEMO_VARIABLE)))) > 1;
    if (argc >= 2 && strcmp(argv[0], "connect") == 0)
        return try_connecting(argv[1]);
    return argc >= 2 && strcmp(argv[0], "fetch") == 0 && fetch(argv[1], argc > 2 ? argv[2] : NULL);
}

int demo_agent_main(int argc, char *const *argv)
{
    return act(argc, argv) && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
