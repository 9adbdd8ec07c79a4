/* Network namespaces by descriptor: telling them apart, and making sockets inside them. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Stands for the caller's own, and needs no /proc. */
#define NETNS_OWN (-1)
#define NETNS_SOCKET_LIMIT 8

/* Opens a path such as /run/netns/NAME or /proc/PID/ns/net; -1 for any other kind of file. */
MUST_CHECK int netns_open(const char *path, struct error *error);
/* The number that `lsns` shows, for a namespace of any kind; 0 where it cannot be read. The kernel
 * uses it again once the namespace is gone. */
uint64_t namespace_inode(int fd);
uint64_t namespace_inode_at(const char *path);
bool netns_is_own(int netns);

struct socket_kind {
    int domain, type, protocol;
};

/* Fills `fds` with non-blocking sockets of that namespace; after a failure there are none. The
 * caller stays where it is: a short-lived child goes in, by way of the user namespace that owns it.
 */
MUST_CHECK bool netns_sockets(int netns, const struct socket_kind *kinds, size_t count, int *fds,
                              struct error *error);

struct netns_facts {
    uint64_t cookie; /* never used again until the machine restarts */
    bool is_initial; /* the one that the machine booted with */
};

MUST_CHECK bool netns_examine(int netns, struct netns_facts *facts, struct error *error);
