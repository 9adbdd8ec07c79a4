/* The network lock of `run`: a fresh namespace whose only way out is the gateway's listeners. */
#pragma once

#include "base/error.h"

/* Where the listeners are, all on 127.0.0.1. */
struct lock_ports {
    uint16_t proxy, transparent, dns_udp, dns_tcp;
};

/* The sockets of a struct entrance: non-blocking and close-on-exec, or -1. Each keeps working from
 * whatever namespace it is sent to. */
struct lock_sockets {
    int proxy, transparent, dns_udp, dns_tcp;
    int packets; /* for netpolicy/nflog.h */
    int diag;    /* for netpolicy/program.h */
    struct lock_ports ports;
};

#define LOCK_NO_SOCKETS                                                                            \
    ((struct lock_sockets){                                                                        \
        .proxy = -1, .transparent = -1, .dns_udp = -1, .dns_tcp = -1, .packets = -1, .diag = -1})

/* Port 53 is redirected at every IPv4 address, so any such `nameserver` works. This is one. */
#define LOCK_NAMESERVER "127.0.0.53"

/* Locks the caller's network namespace, which needs CAP_NET_ADMIN there: brings up loopback, adds
 * the routes, opens the listeners and commits the rules. A namespace in which a
 * link is already up, as in any machine's own, is refused untouched.
 *
 * A `proxy_port` of 0 takes a free one, as the other listeners do. The caller owns the sockets;
 * after a failure there are none. */
MUST_CHECK bool lock_fresh_namespace(uint16_t proxy_port, struct lock_sockets *sockets,
                                     struct error *error);

/* For `doctor`: tries the rules of `run`, or of `pin`, in a namespace made for the purpose. */
MUST_CHECK bool lock_probe(bool for_pin, struct error *error);

/* Closes those that are open. Suits SCOPED. */
void lock_sockets_close(struct lock_sockets *sockets);
