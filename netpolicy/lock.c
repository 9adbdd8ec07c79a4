#include "netpolicy/lock.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "netpolicy/links.h"
#include "netpolicy/listeners.h"
#include "netpolicy/netlink.h"
#include "netpolicy/netns.h"
#include "netpolicy/ruleset.h"

static bool check_fresh(int route, struct error *error)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct links links;
    if (!links_list(route, &arena, &links, error))
        return false;
    return !links.is_any_up || fail(error, "this network namespace is in use, so it is not locked");
}

/* Without this a ping fails before it meets the rules: stopped just the same, but not recorded. A
 * range must consist of groups that the user namespace has. */
static void let_pings_be_recorded(void)
{
    SCOPED(text_free) char *own_group = memory_format("%u %u", getegid(), getegid());
    const char *const ranges[] = {"0 2147483647", own_group};
    for (size_t i = 0; i < COUNT(ranges); i++) {
        SCOPED(fd_close) int fd = open("/proc/sys/net/ipv4/ping_group_range", O_WRONLY | O_CLOEXEC);
        if (fd < 0 || fd_write_all(fd, slice_of(ranges[i])))
            return;
    }
}

bool lock_fresh_namespace(uint16_t proxy_port, struct lock_sockets *sockets, struct error *error)
{
    const struct listener_request request = {.netns = NETNS_OWN, .ports.proxy = proxy_port};
    SCOPED(fd_close) int route = netlink_open(NETLINK_ROUTE);
    SCOPED(fd_close) int netfilter = netlink_open(NETLINK_NETFILTER);
    *sockets = LOCK_NO_SOCKETS;
    if (route < 0 || netfilter < 0)
        return fail_errno(error, "cannot reach nftables");
    if (!check_fresh(route, error) || !links_add_last_route(route, error) ||
        !links_feign_network(route, error) || !listeners_open(&request, sockets, error))
        return false;
    let_pings_be_recorded();
    if (ruleset_apply(netfilter, &(struct ruleset){.ports = sockets->ports}, error))
        return true;
    lock_sockets_close(sockets);
    return false;
}
