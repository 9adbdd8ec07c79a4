/* IP addresses, ranges and endpoints as plain values. No function here makes a system call. */
#pragma once

#include <sys/socket.h>

#include "base/slice.h"

struct address {
    uint8_t version;   /* 4, 6, or 0 for none */
    uint8_t bytes[16]; /* network order; IPv4 uses the first four and leaves the rest zero */
};

struct cidr {
    struct address address;
    uint8_t prefix;
};

struct cidrs {
    struct cidr *items;
    size_t count;
};

struct endpoint {
    struct address address;
    uint16_t port;
};

/* Returned by value, so that it can be used within an expression. */
struct address_text {
    char text[64];
};

/* A dotted quad or IPv6 text, the latter with or without brackets. No octal, hex or short forms. */
MUST_CHECK bool address_parse(struct slice text, struct address *address);
struct address_text address_format(const struct address *address); /* without brackets */
bool address_equal(const struct address *a, const struct address *b);
bool address_is_loopback(const struct address *address);
bool address_is_unspecified(const struct address *address); /* 0.0.0.0 or :: */
/* ::ffff:a.b.c.d as a.b.c.d; any other as it is. */
struct address address_unmapped(const struct address *address);

/* ADDRESS/PREFIX, or one address. */
MUST_CHECK bool cidr_parse(struct slice text, struct cidr *cidr);
bool cidr_contains(const struct cidr *cidr, const struct address *address);
bool cidrs_contain(const struct cidrs *cidrs, const struct address *address);

/* ADDRESS:PORT, with IPv6 in brackets. */
MUST_CHECK bool endpoint_parse(struct slice text, struct endpoint *endpoint);
struct address_text endpoint_format(const struct endpoint *endpoint);
socklen_t endpoint_to_socket(const struct endpoint *endpoint, struct sockaddr_storage *socket);
/* Unmaps IPv4. Any other family gives an endpoint of version 0. */
struct endpoint endpoint_from_socket(const struct sockaddr_storage *socket);
