/* The demo's stand-in for an API: a TLS server on loopback that takes one key and no other.
 * GET echoes the key, as careless APIs do; POST is a chat completion by the model asked for. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define DEMO_TOKENS_PER_CALL 900

struct demo_provider {
    const char *host; /* set by the caller */
    pid_t pid;
    uint16_t port;
};

/* Leaves its authority's certificate in `folder` as provider.pem. */
MUST_CHECK bool demo_provider_start(struct demo_provider *provider, const char *folder,
                                    const char *key, struct error *error);
/* Accepts one that is zero. */
void demo_provider_stop(struct demo_provider *provider);
