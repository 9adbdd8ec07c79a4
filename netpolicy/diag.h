/* The TCP sockets of a namespace. Each function takes a NETLINK_SOCK_DIAG socket of it. */
#pragma once

#include "base/address.h"

/* The inode of the open socket with these ends, or 0. */
uint32_t diag_find(int diag, const struct endpoint *local, const struct endpoint *remote);
/* Gives the inodes of up to `limit` open sockets connected to `remote`; returns how many there are.
 */
size_t diag_find_all(int diag, const struct endpoint *remote, uint32_t *inodes, size_t limit);
/* Aborts each connection that leaves the namespace, but for this user's. Where the kernel cannot,
 * nothing happens. */
void diag_abort_outside(int diag, uint32_t except_uid);
