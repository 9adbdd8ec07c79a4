/* The lock on a namespace that someone else made, and that has real links. */
#pragma once

#include "netpolicy/netns.h"
#include "netpolicy/ruleset.h"

/* A hold on such a namespace. */
struct pin_target {
    int route, netfilter, diag;
    uint64_t cookie;
};

#define PIN_NO_TARGET ((struct pin_target){.route = -1, .netfilter = -1, .diag = -1})

/* Changes nothing. Always refuses the machine's first namespace, and the caller's own unless
 * `may_be_own`, which is for a sidecar. */
MUST_CHECK bool pin_target_open(struct pin_target *target, int netns, bool may_be_own,
                                struct error *error);
/* Suits SCOPED. */
void pin_target_close(struct pin_target *target);

/* Locks it, with the links that it has now. The first time, open connections are cut. */
MUST_CHECK bool pin_lock(const struct pin_target *target, const struct lock_ports *ports,
                         uint32_t except_uid, struct error *error);
/* Removes postern's rules and route, where they are there. */
MUST_CHECK bool pin_unlock(const struct pin_target *target, struct error *error);
