/* Just enough blocking HTTP/1.1 for the demo's agent and provider, whose only peer is the gateway.
 */
#pragma once

#include <openssl/bio.h>

#include "base/buf.h"

struct demo_message {
    struct buf bytes;
    struct slice head, body;
};

/* `format` gives the head without its last line end; `body` is JSON, or NULL. */
MUST_CHECK bool demo_send(BIO *connection, const char *body, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* In place of the message that was there. */
MUST_CHECK bool demo_receive(BIO *connection, struct demo_message *message);
/* The value of that field, or nothing. */
struct slice demo_field(const struct demo_message *message, const char *name);

/* For SCOPED. */
void demo_message_free(struct demo_message *message);
void demo_connection_free(BIO **connection);
