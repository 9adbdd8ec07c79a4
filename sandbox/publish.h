/* --publish: relays connections from a listener on the host to a port of the loopback of the
 * network namespace that this process is in. It runs in the loop for the life of the process. */
#pragma once

#include "base/error.h"

/* Takes `listener`, which must be non-blocking. */
MUST_CHECK bool publish_start(int listener, uint16_t port, struct error *error);
