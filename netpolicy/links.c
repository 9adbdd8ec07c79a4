#include "netpolicy/links.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>

#include <linux/rtnetlink.h>

#include "netpolicy/netlink.h"

#define LAST_METRIC 0x7fff7057

struct listing {
    struct arena *arena;
    struct links *links;
};

static int note_name(const struct nlattr *attribute, void *context)
{
    struct listing *listing = context;
    if (mnl_attr_get_type(attribute) == IFLA_IFNAME)
        strings_add(listing->arena, &listing->links->names, mnl_attr_get_str(attribute));
    return MNL_CB_OK;
}

static int note_link(const struct nlmsghdr *message, void *context)
{
    struct listing *listing = context;
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
    if (link->ifi_flags & IFF_UP)
        listing->links->is_any_up = true;
    if (link->ifi_index == LOOPBACK_INDEX)
        return MNL_CB_OK;
    return mnl_attr_parse(message, sizeof *link, note_name, listing);
}

bool links_list(int route, struct arena *arena, struct links *links, struct error *error)
{
    union netlink_request request;
    *links = (struct links){0};
    struct listing listing = {arena, links};
    netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
    return netlink_ask(route, &request, note_link, &listing) ||
           fail_errno(error, "cannot list the network links");
}

bool links_subscribe(int route, struct error *error)
{
    const struct sockaddr_nl groups = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
    return bind(route, (const struct sockaddr *)&groups, sizeof groups) == 0 ||
           fail_errno(error, "cannot watch for new network links");
}

static bool raise_loopback(int route)
{
    union netlink_request request;
    struct ifinfomsg *link = netlink_begin(&request, RTM_NEWLINK, 0, sizeof *link);
    *link =
        (struct ifinfomsg){.ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    return netlink_ask(route, &request, NULL, NULL);
}

static struct rtmsg *begin_default_route(union netlink_request *request, uint16_t type,
                                         uint8_t family)
{
    struct rtmsg *entry =
        netlink_begin(request, type, type == RTM_NEWROUTE ? NLM_F_CREATE : 0, sizeof *entry);
    *entry = (struct rtmsg){.rtm_family = family,
                            .rtm_table = RT_TABLE_MAIN,
                            .rtm_protocol = RTPROT_STATIC,
                            .rtm_scope = RT_SCOPE_LINK,
                            .rtm_type = RTN_UNICAST};
    mnl_attr_put_u32(&request->header, RTA_OIF, LOOPBACK_INDEX);
    mnl_attr_put_u32(&request->header, RTA_PRIORITY, LAST_METRIC);
    return entry;
}

static bool change_last_route(int route, uint16_t type)
{
    union netlink_request request;
    begin_default_route(&request, type, AF_INET);
    mnl_attr_put_u32(&request.header, RTA_PREFSRC, htonl(INADDR_LOOPBACK));
    return netlink_ask(route, &request, NULL, NULL);
}

bool links_add_last_route(int route, struct error *error)
{
    if (!raise_loopback(route))
        return fail_errno(error, "cannot bring up loopback");
    return change_last_route(route, RTM_NEWROUTE) || errno == EEXIST ||
           fail_errno(error, "cannot add a route through loopback");
}

bool links_remove_last_route(int route, struct error *error)
{
    return change_last_route(route, RTM_DELROUTE) || errno == ESRCH ||
           fail_errno(error, "cannot remove the route through loopback");
}

/* getaddrinfo() with AI_ADDRCONFIG finds nothing where 127.0.0.1 is the only address. */
static bool add_second_address(int route)
{
    union netlink_request request;
    struct ifaddrmsg *address = netlink_begin(&request, RTM_NEWADDR, NLM_F_CREATE, sizeof *address);
    *address = (struct ifaddrmsg){.ifa_family = AF_INET,
                                  .ifa_prefixlen = 8,
                                  .ifa_scope = RT_SCOPE_HOST,
                                  .ifa_index = LOOPBACK_INDEX};
    mnl_attr_put_u32(&request.header, IFA_LOCAL, htonl(INADDR_LOOPBACK + 1));
    return netlink_ask(route, &request, NULL, NULL);
}

/* Only so that an attempt meets the rules and is recorded. IPv6 turns any route through loopback
 * but a local one into `unreachable`. */
static bool add_ipv6_route(int route)
{
    union netlink_request request;
    begin_default_route(&request, RTM_NEWROUTE, AF_INET6)->rtm_type = RTN_LOCAL;
    bool is_added = netlink_ask(route, &request, NULL, NULL);
    bool lacks_ipv6 = errno == EOPNOTSUPP || errno == EAFNOSUPPORT || errno == EACCES;
    return is_added || lacks_ipv6;
}

bool links_feign_network(int route, struct error *error)
{
    return (add_second_address(route) && add_ipv6_route(route)) ||
           fail_errno(error, "cannot set up loopback");
}
