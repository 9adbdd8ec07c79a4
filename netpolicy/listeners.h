/* Opening the gateway's sockets inside a namespace. */
#pragma once

#include "netpolicy/lock.h"

struct listener_request {
    int netns;                 /* or NETNS_OWN */
    struct lock_ports ports;   /* 0 takes a free one */
    bool omits_proxy;          /* the gateway lives in that namespace, and listens there already */
    bool omits_packets;        /* the caller has that socket already */
    bool packets_are_optional; /* reading them takes CAP_NET_ADMIN, which a sidecar may lack */
};

/* Loopback must be up. After a failure there are no sockets, and errno has the cause. */
MUST_CHECK bool listeners_open(const struct listener_request *request, struct lock_sockets *sockets,
                               struct error *error);

/* The socket for stopped packets alone, which anyone may then read. -1 where the caller may not
 * have it, or someone else has. */
MUST_CHECK int listeners_open_packets(int netns);
