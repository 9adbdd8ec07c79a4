/* A namespace's links, addresses and routes. Each function takes a NETLINK_ROUTE socket of it. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define LOOPBACK_INDEX 1

struct links {
    struct strings names; /* all but loopback */
    bool is_any_up;       /* loopback included */
};

MUST_CHECK bool links_list(int route, struct arena *arena, struct links *links,
                           struct error *error);
/* Makes the socket readable whenever a link comes, goes or changes. */
MUST_CHECK bool links_subscribe(int route, struct error *error);

/* Brings up loopback, and adds an IPv4 route of last resort through it: without a route, a
 * connection would fail before the rules could redirect or record it. May be repeated. */
MUST_CHECK bool links_add_last_route(int route, struct error *error);
/* Does nothing where there is no such route. */
MUST_CHECK bool links_remove_last_route(int route, struct error *error);

/* For a namespace that has loopback alone: makes programs believe that it has a network. */
MUST_CHECK bool links_feign_network(int route, struct error *error);
