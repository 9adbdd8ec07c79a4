#include "netpolicy/pin.h"

#include <sys/socket.h>

#include <linux/netlink.h>

#include "base/file.h"
#include "netpolicy/diag.h"
#include "netpolicy/links.h"
#include "netpolicy/lists.h"

#define ATTEMPT_LIMIT 8

bool pin_target_open(struct pin_target *target, int netns, bool may_be_own, struct error *error)
{
    static const struct socket_kind kinds[] = {
        {AF_NETLINK, SOCK_RAW, NETLINK_ROUTE},
        {AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER},
        {AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG},
    };
    struct netns_facts facts;
    int fds[COUNT(kinds)];
    *target = PIN_NO_TARGET;
    if (!netns_examine(netns, &facts, error))
        return false;
    if (facts.is_initial)
        return fail(error, "that is the machine's own network namespace, which postern never "
                           "locks; give the workload one of its own");
    if (!may_be_own && netns_is_own(netns))
        return fail(error, "that is postern's own network namespace; pin it from outside, or, for "
                           "a sidecar, give the gateway's user with --except-uid");
    if (!netns_sockets(netns, kinds, COUNT(kinds), fds, error))
        return false;
    *target = (struct pin_target){fds[0], fds[1], fds[2], facts.cookie};
    return true;
}

void pin_target_close(struct pin_target *target)
{
    fd_close(&target->route);
    fd_close(&target->netfilter);
    fd_close(&target->diag);
}

/* Links may come and go between listing them and naming them in the rules. */
static bool apply_until_settled(const struct pin_target *target, struct ruleset *ruleset,
                                struct error *error)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct links links;
    if (!links_list(target->route, &arena, &links, error))
        return false;
    for (int attempt = 0; attempt < ATTEMPT_LIMIT; attempt++) {
        ruleset->links = links.names;
        bool is_applied = ruleset_apply(target->netfilter, ruleset, error);
        if (!links_list(target->route, &arena, &links, error))
            return false;
        if (strings_are_same(&ruleset->links, &links.names))
            return is_applied;
    }
    return fail(error, "the namespace's links keep changing");
}

bool pin_lock(const struct pin_target *target, const struct lock_ports *ports, uint32_t except_uid,
              struct error *error)
{
    struct ruleset ruleset = {.ports = *ports, .is_pin = true, .except_uid = except_uid};
    bool was_locked = ruleset_exists(target->netfilter);
    if (!apply_until_settled(target, &ruleset, error))
        return false;
    /* Later, the connections that seem to leave are the ones redirected to the gateway. */
    if (!was_locked)
        diag_abort_outside(target->diag, except_uid);
    return true;
}

bool pin_unlock(const struct pin_target *target, struct error *error)
{
    return ruleset_remove(target->netfilter, error) &&
           links_remove_last_route(target->route, error);
}
