/* Asking the kernel over netlink. It answers within the call that asks, so nothing here waits. A
 * socket belongs to the namespace in which it was made, wherever it is used. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/slice.h"

/* Room for one small request. */
union netlink_request {
    struct nlmsghdr header;
    char bytes[512];
};

/* Non-blocking and close-on-exec, in the caller's namespace; or -1. */
MUST_CHECK int netlink_open(int protocol);

/* Starts a request, and returns its zeroed fixed part of `size` bytes. Attributes may follow. */
void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size);

/* Sends it and hands each reply to `each`, which may be NULL. False leaves the cause in errno. */
MUST_CHECK bool netlink_ask(int fd, union netlink_request *request, mnl_cb_t each, void *context);
/* Sends messages of which the last asks for an acknowledgement. False leaves the first cause. */
MUST_CHECK bool netlink_send_batch(int fd, struct slice messages);
/* Throws away all that is waiting to be read. */
void netlink_drain(int fd);
