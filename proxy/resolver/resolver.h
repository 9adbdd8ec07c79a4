/* The resolver role, which looks names up for every egress, and the supervisor's handle on it.
 * The role starts with the first channel asked for, and again if it dies. */
#pragma once

#include "base/error.h"

struct resolver;

/* Starts nothing yet. `restarted` is called from the loop some time after the role has died, or a
 * channel could not be made: each running egress then needs a new one. */
MUST_CHECK struct resolver *resolver_new(void (*restarted)(void *context), void *context);
/* A descriptor for EGRESS_RESOLVER, which the caller closes; or -1. Questions may be written to it
 * at once. It does not block. */
MUST_CHECK int resolver_channel(struct resolver *resolver, struct error *error);
/* Ends the role. Accepts NULL. */
void resolver_free(struct resolver *resolver);

int resolver_main(void);
