/* c-ares on the event loop. There is one for the process. */
#pragma once

#include "base/error.h"
#include "proxy/resolver/answer.h"

/* ADDRESS[:PORT],... in place of the name servers of /etc/resolv.conf. */
#define NAMESERVERS_VARIABLE "POSTERN_NAMESERVERS"

/* Reads the system's configuration, so it comes before confinement. */
MUST_CHECK bool dns_open(void (*answered)(void *context, const struct answer *answer),
                         struct error *error);
/* Calls `answered` once, perhaps before it returns. */
void dns_ask(const char *host, void *context);
