#include "netpolicy/netlink.h"

#include <errno.h>

union reply {
    struct nlmsghdr header;
    char bytes[32 * KIB];
};

int netlink_open(int protocol)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
}

void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
    memset(request, 0, sizeof *request);
    struct nlmsghdr *header = mnl_nlmsg_put_header(request->bytes);
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    return mnl_nlmsg_put_extra_header(header, size);
}

/* Only the kernel is listened to: a process in the namespace may be able to write here too. */
static ssize_t receive(int fd, union reply *reply)
{
    for (;;) {
        struct sockaddr_nl sender = {0};
        socklen_t size = sizeof sender;
        ssize_t length = recvfrom(fd, reply->bytes, sizeof reply->bytes, MSG_DONTWAIT,
                                  (struct sockaddr *)&sender, &size);
        if (length < 0 || sender.nl_pid == 0)
            return length;
    }
}

void netlink_drain(int fd)
{
    int cause = errno;
    char byte;
    while (recv(fd, &byte, 1, MSG_DONTWAIT) >= 0 || errno == ENOBUFS)
        continue;
    errno = cause;
}

static bool exchange(int fd, struct slice messages, mnl_cb_t each, void *context)
{
    union reply reply;
    int result = send(fd, messages.ptr, messages.len, 0) < 0 ? MNL_CB_ERROR : MNL_CB_OK;
    while (result == MNL_CB_OK) {
        ssize_t length = receive(fd, &reply);
        result = length < 0 ? MNL_CB_ERROR
                            : mnl_cb_run(reply.bytes, (size_t)length, 0, 0, each, context);
    }
    netlink_drain(fd);
    return result == MNL_CB_STOP;
}

bool netlink_ask(int fd, union netlink_request *request, mnl_cb_t each, void *context)
{
    return exchange(fd, slice_make(request->bytes, request->header.nlmsg_len), each, context);
}

/* A failure of the batch as a whole is queued ahead of the acknowledgement, so it is seen first. */
bool netlink_send_batch(int fd, struct slice messages)
{
    return exchange(fd, messages, NULL, NULL);
}
