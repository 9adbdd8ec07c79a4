/* The address guard: which addresses a name may have. An IPv6 address that embeds an IPv4 one
 * (mapped, compatible, NAT64, 6to4, Teredo, ISATAP) is judged by both. */
#pragma once

#include "base/address.h"

/* In order of how hard each is to allow. */
enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,    /* loopback and all else that is not public: any range covers it */
    ADDRESS_LINK_LOCAL, /* only a range within link-local space covers it */
    ADDRESS_METADATA,   /* a cloud's credential service: only the address itself covers it */
};

enum address_class address_classify(const struct address *address);
/* Whether one of the ranges allows this address. */
bool ranges_cover(const struct cidrs *ranges, const struct address *address);
/* For a deny: whether a range holds the address or one that it embeds. */
bool ranges_catch(const struct cidrs *ranges, const struct address *address);

#define ADDRESS_FORM_LIMIT 4

/* The address, unmapped, and then each that it embeds. */
struct address_forms {
    struct address items[ADDRESS_FORM_LIMIT];
    size_t count;
};

struct address_forms address_forms(const struct address *address);
