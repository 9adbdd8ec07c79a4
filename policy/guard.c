#include "policy/guard.h"

/* clang-format off */
#define V4(a, b, c, d, prefix) {{4, {a, b, c, d}}, prefix}
#define V6(prefix, ...) {{6, {__VA_ARGS__}}, prefix}
/* clang-format on */

/* The first that holds an address gives its class. From IANA's special-purpose registries. */
static const struct {
    struct cidr range;
    enum address_class class;
} classes[] = {
    {V4(169, 254, 169, 254, 32), ADDRESS_METADATA},
    {V4(169, 254, 170, 2, 32), ADDRESS_METADATA},   /* ECS tasks */
    {V4(169, 254, 170, 23, 32), ADDRESS_METADATA},  /* EKS pods */
    {V4(169, 254, 0, 23, 32), ADDRESS_METADATA},    /* Tencent */
    {V4(100, 100, 100, 200, 32), ADDRESS_METADATA}, /* Alibaba */
    {V4(168, 63, 129, 16, 32), ADDRESS_METADATA},   /* Azure's host agent */
    {V4(192, 0, 0, 192, 32), ADDRESS_METADATA},     /* Oracle */
    {V4(169, 254, 0, 0, 16), ADDRESS_LINK_LOCAL},
    {V4(0, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {V4(10, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {V4(100, 64, 0, 0, 10), ADDRESS_PRIVATE},
    {V4(127, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {V4(172, 16, 0, 0, 12), ADDRESS_PRIVATE},
    {V4(192, 0, 0, 0, 24), ADDRESS_PRIVATE},
    {V4(192, 0, 2, 0, 24), ADDRESS_PRIVATE},
    {V4(192, 88, 99, 0, 24), ADDRESS_PRIVATE},
    {V4(192, 168, 0, 0, 16), ADDRESS_PRIVATE},
    {V4(198, 18, 0, 0, 15), ADDRESS_PRIVATE},
    {V4(198, 51, 100, 0, 24), ADDRESS_PRIVATE},
    {V4(203, 0, 113, 0, 24), ADDRESS_PRIVATE},
    {V4(224, 0, 0, 0, 3), ADDRESS_PRIVATE},
    {V4(0, 0, 0, 0, 0), ADDRESS_PUBLIC},
    {V6(128, 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54), ADDRESS_METADATA}, /* EC2 */
    {V6(128, 0xfd, 0x00, 0x0e, 0xc2, [15] = 0x23), ADDRESS_METADATA},       /* EKS pods */
    {V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54), ADDRESS_METADATA}, /* Google */
    {V6(128, 0xfd, 0x00, 0x00, 0xc1, [12] = 0xa9, 0xfe, 0xa9, 0xfe), ADDRESS_METADATA},
    {V6(128, 0xfe, 0x80, [12] = 0xa9, 0xfe, 0xa9, 0xfe), ADDRESS_METADATA}, /* OpenStack */
    {V6(10, 0xfe, 0x80), ADDRESS_LINK_LOCAL},
    {V6(96, 0x00, 0x64, 0xff, 0x9b), ADDRESS_PUBLIC}, /* NAT64: as public as what it embeds */
    {V6(23, 0x20, 0x01), ADDRESS_PRIVATE},
    {V6(32, 0x20, 0x01, 0x0d, 0xb8), ADDRESS_PRIVATE},
    {V6(20, 0x3f, 0xff), ADDRESS_PRIVATE},
    {V6(3, 0x20), ADDRESS_PUBLIC},
};

static const struct {
    struct cidr range;
    uint8_t at[4]; /* where the IPv4 address's bytes lie */
    uint8_t flip;
} embeddings[] = {
    {V6(96, 0), {12, 13, 14, 15}, 0},                                  /* compatible */
    {V6(96, [8] = 0xff, 0xff), {12, 13, 14, 15}, 0},                   /* translated */
    {V6(96, 0x00, 0x64, 0xff, 0x9b), {12, 13, 14, 15}, 0},             /* NAT64 */
    {V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), {12, 13, 14, 15}, 0}, /* local NAT64, as a /96 */
    {V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), {6, 7, 9, 10}, 0},    /* and as a /48 */
    {V6(16, 0x20, 0x02), {2, 3, 4, 5}, 0},                             /* 6to4 */
    {V6(32, 0x20, 0x01), {4, 5, 6, 7}, 0},                             /* Teredo's server */
    {V6(32, 0x20, 0x01), {12, 13, 14, 15}, 0xff},                      /* and its client */
};

static bool is_isatap(const uint8_t *bytes)
{
    return (bytes[8] & 0xfc) == 0 && bytes[9] == 0 && bytes[10] == 0x5e && bytes[11] == 0xfe;
}

struct address_forms address_forms(const struct address *address)
{
    struct address_forms forms = {{address_unmapped(address)}, 1};
    const uint8_t *bytes = address->bytes;
    if (forms.items[0].version != 6 || address_is_loopback(address))
        return forms;
    for (size_t i = 0; i < COUNT(embeddings) && forms.count < ADDRESS_FORM_LIMIT - 1; i++) {
        if (!cidr_contains(&embeddings[i].range, address))
            continue;
        struct address *inner = &forms.items[forms.count++];
        inner->version = 4;
        for (size_t j = 0; j < 4; j++)
            inner->bytes[j] = bytes[embeddings[i].at[j]] ^ embeddings[i].flip;
    }
    if (is_isatap(bytes))
        forms.items[forms.count++] =
            (struct address){4, {bytes[12], bytes[13], bytes[14], bytes[15]}};
    return forms;
}

/* Also gives the shortest prefix that a range needs to cover it. */
static enum address_class classify_form(const struct address *form, uint8_t *least_prefix)
{
    *least_prefix = 0;
    for (size_t i = 0; i < COUNT(classes); i++) {
        if (!cidr_contains(&classes[i].range, form))
            continue;
        if (classes[i].class > ADDRESS_PRIVATE)
            *least_prefix = classes[i].range.prefix;
        return classes[i].class;
    }
    return ADDRESS_PRIVATE;
}

enum address_class address_classify(const struct address *address)
{
    struct address_forms forms = address_forms(address);
    enum address_class worst = ADDRESS_PUBLIC;
    for (size_t i = 0; i < forms.count; i++) {
        uint8_t least_prefix;
        enum address_class class = classify_form(&forms.items[i], &least_prefix);
        worst = class > worst ? class : worst;
    }
    return worst;
}

static bool holds(const struct cidrs *ranges, const struct address *form, uint8_t least_prefix)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (ranges->items[i].prefix >= least_prefix && cidr_contains(&ranges->items[i], form))
            return true;
    return false;
}

bool ranges_cover(const struct cidrs *ranges, const struct address *address)
{
    struct address_forms forms = address_forms(address);
    if (holds(ranges, &forms.items[0], 128))
        return true;
    bool is_any_held = false, is_outer_held = false;
    for (size_t i = 0; i < forms.count; i++) {
        uint8_t least_prefix;
        enum address_class class = classify_form(&forms.items[i], &least_prefix);
        bool is_held = holds(ranges, &forms.items[i], least_prefix);
        if (!is_held && class > (is_outer_held ? ADDRESS_PRIVATE : ADDRESS_PUBLIC))
            return false;
        is_any_held = is_any_held || is_held;
        is_outer_held = is_outer_held || (is_held && i == 0);
    }
    return is_any_held;
}

bool ranges_catch(const struct cidrs *ranges, const struct address *address)
{
    struct address_forms forms = address_forms(address);
    for (size_t i = 0; i < forms.count; i++)
        if (cidrs_contain(ranges, &forms.items[i]))
            return true;
    return false;
}
