/* One nftables transaction, written in the order in which `nft list` would show it. The kernel
 * applies all of it or none. It can name no table but postern's own. */
#pragma once

#include <netinet/in.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "base/address.h"
#include "base/arena.h"
#include "base/buf.h"

#define BATCH_TABLE "postern"
#define BATCH_DEVICE_LIMIT 255

/* Zero is an empty batch. */
struct batch {
    struct buf messages;
    size_t last;       /* where the latest message starts */
    uint16_t family;   /* of the table being written */
    const char *chain; /* the chain being written; borrowed */
    struct nftnl_rule *rule;
};

struct hook {
    const char *type;
    uint32_t number;
    int32_t priority;
    uint32_t policy;
    struct strings devices; /* netdev only */
};

/* Whether postern's table of this family is in the socket's namespace. */
bool batch_table_exists(int netfilter, uint16_t family);

/* Removes the table if it is there. */
void batch_remove_table(struct batch *batch, uint16_t family);
void batch_table(struct batch *batch, uint16_t family);
/* Without a hook, it is a chain to jump to. */
void batch_chain(struct batch *batch, const char *name, const struct hook *hook);
/* False leaves the cause in errno. */
MUST_CHECK bool batch_commit(struct batch *batch, int netfilter);
void batch_free(struct batch *batch);

/* A rule is any number of these... */
void if_family(struct batch *batch, uint8_t family);
void if_protocol(struct batch *batch, uint8_t protocol);
void if_port(struct batch *batch, uint8_t protocol, uint16_t port);
void if_tcp_opening(struct batch *batch);
void if_icmpv6_type(struct batch *batch, uint8_t least, uint8_t most);
void if_destination(struct batch *batch, const struct cidr *range); /* whole bytes only */
void if_destination_is_own(struct batch *batch);
void if_link(struct batch *batch, enum nft_meta_keys direction, uint32_t index);
/* Never true of a packet that the kernel sends with no process's socket behind it. */
void if_sender(struct batch *batch, enum nft_cmp_ops comparison, uint32_t uid);
void if_connection_marked(struct batch *batch, uint32_t bit);
void and_mark_connection(struct batch *batch, uint32_t bit);

/* ...and then one of these. */
void then_verdict(struct batch *batch, int verdict);
void then_jump(struct batch *batch, const char *chain);
void then_log(struct batch *batch, uint16_t group);
void then_redirect(struct batch *batch, uint16_t port);
void then_reject(struct batch *batch, enum nft_reject_types with);
