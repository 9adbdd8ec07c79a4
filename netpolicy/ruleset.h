/* The rules themselves. Each function takes a NETLINK_NETFILTER socket of the namespace, and leaves
 * to its caller the question of whether that namespace may be locked. */
#pragma once

#include "base/arena.h"
#include "netpolicy/lock.h"

#define RULESET_LOG_GROUP 28783
#define NO_UID UINT32_MAX

struct ruleset {
    struct lock_ports ports;
    /* The rest is for a namespace that someone else made. */
    bool is_pin;
    struct strings links;
    uint32_t except_uid; /* or NO_UID */
};

/* In one transaction, in place of any rules of postern's that were there. */
MUST_CHECK bool ruleset_apply(int netfilter, const struct ruleset *ruleset, struct error *error);
MUST_CHECK bool ruleset_remove(int netfilter, struct error *error);
/* False leaves the cause in errno: EPERM where the caller may not look. */
bool ruleset_exists(int netfilter);
