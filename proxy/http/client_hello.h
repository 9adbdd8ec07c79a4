/* The name in a TLS ClientHello, however it is split into records and reads. */
#pragma once

#include "policy/match.h"

#define CLIENT_HELLO_LIMIT (64 * KIB) /* with its records' headers */

enum hello_result {
    HELLO_MORE,
    HELLO_READ,
    HELLO_INVALID, /* not TLS, too long, or open to two readings, as with two names */
};

/* Zero at first. */
struct client_hello {
    size_t scanned, gathered; /* bytes of whole records, and of their contents */
    uint8_t start[4];
    struct host name; /* after HELLO_READ: normalised, or "" where the client sent none */
};

/* `bytes` is all that the client has sent so far, from its first byte. */
enum hello_result client_hello_read(struct client_hello *hello, struct slice bytes);
