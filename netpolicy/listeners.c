#include "netpolicy/listeners.h"

#include <errno.h>
#include <netinet/in.h>

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "base/file.h"
#include "netpolicy/netlink.h"
#include "netpolicy/netns.h"
#include "netpolicy/ruleset.h"

/* Enough for the headers of a packet. What it carries is never read. */
#define COPIED_BYTES 128

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool bind_loopback(int fd, uint16_t *port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    if (bind(fd, (struct sockaddr *)&address, size) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0)
        return false;
    *port = ntohs(address.sin_port);
    return true;
}

static bool listen_on(int fd, int type, uint16_t *port, struct error *error)
{
    bool is_ready = type == SOCK_DGRAM ? bind_loopback(fd, port)
                                       : set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
                                             bind_loopback(fd, port) && listen(fd, SOMAXCONN) == 0;
    return is_ready || fail_errno(error, "cannot listen on 127.0.0.1:%u in the namespace", *port);
}

static bool subscribe_to_packets(int fd)
{
    const struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    const struct nfulnl_msg_config_mode mode = {htonl(COPIED_BYTES), NFULNL_COPY_PACKET, 0};
    union netlink_request request;
    struct nfgenmsg *fixed =
        netlink_begin(&request, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, sizeof *fixed);
    fixed->res_id = htons(RULESET_LOG_GROUP);
    mnl_attr_put(&request.header, NFULA_CFG_CMD, sizeof command, &command);
    mnl_attr_put(&request.header, NFULA_CFG_MODE, sizeof mode, &mode);
    mnl_attr_put_u32(&request.header, NFULA_CFG_QTHRESH, htonl(1));
    mnl_attr_put_u16(&request.header, NFULA_CFG_FLAGS, htons(NFULNL_CFG_F_SEQ));
    return set_option(fd, SOL_NETLINK, NETLINK_NO_ENOBUFS, 1) &&
           set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)(4 * MIB)) &&
           netlink_ask(fd, &request, NULL, NULL);
}

static bool prepare(const struct listener_request *request, struct lock_sockets *sockets,
                    struct error *error)
{
    struct lock_ports *ports = &sockets->ports;
    if (request->omits_proxy)
        fd_close(&sockets->proxy);
    else if (!listen_on(sockets->proxy, SOCK_STREAM, &ports->proxy, error))
        return false;
    if (!listen_on(sockets->transparent, SOCK_STREAM, &ports->transparent, error) ||
        !listen_on(sockets->dns_tcp, SOCK_STREAM, &ports->dns_tcp, error) ||
        !listen_on(sockets->dns_udp, SOCK_DGRAM, &ports->dns_udp, error))
        return false;
    if (!request->omits_packets && subscribe_to_packets(sockets->packets))
        return true;
    fd_close(&sockets->packets);
    return request->omits_packets || (request->packets_are_optional && errno == EPERM) ||
           fail_errno(error, "cannot read stopped packets (that takes nfnetlink_log, "
                             "CAP_NET_ADMIN, and no other gateway in the namespace)");
}

bool listeners_open(const struct listener_request *request, struct lock_sockets *sockets,
                    struct error *error)
{
    static const struct socket_kind kinds[] = {
        {AF_INET, SOCK_STREAM, 0},
        {AF_INET, SOCK_STREAM, 0},
        {AF_INET, SOCK_DGRAM, 0},
        {AF_INET, SOCK_STREAM, 0},
        {AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER},
        {AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG},
    };
    int fds[COUNT(kinds)];
    *sockets = LOCK_NO_SOCKETS;
    if (!netns_sockets(request->netns, kinds, COUNT(kinds), fds, error))
        return false;
    *sockets =
        (struct lock_sockets){fds[0], fds[1], fds[2], fds[3], fds[4], fds[5], request->ports};
    if (prepare(request, sockets, error))
        return true;
    lock_sockets_close(sockets);
    return false;
}

int listeners_open_packets(int netns)
{
    static const struct socket_kind kind = {AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER};
    struct error ignored;
    SCOPED(fd_close) int fd = -1;
    return netns_sockets(netns, &kind, 1, &fd, &ignored) && subscribe_to_packets(fd) ? fd_take(&fd)
                                                                                     : -1;
}

void lock_sockets_close(struct lock_sockets *sockets)
{
    fd_close(&sockets->proxy);
    fd_close(&sockets->transparent);
    fd_close(&sockets->dns_udp);
    fd_close(&sockets->dns_tcp);
    fd_close(&sockets->packets);
    fd_close(&sockets->diag);
}
