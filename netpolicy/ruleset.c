#include "netpolicy/ruleset.h"

#include <errno.h>

#include "netpolicy/batch.h"
#include "netpolicy/links.h"

#define DNS_PORT 53
/* The first NAT chain to match decides, and the kernel allows none before this. */
#define FIRST_NAT_PRIORITY (-199)
/* After others' NAT and mangling, so that what is judged is what would leave. */
#define LATE_PRIORITY 10000
#define EXCEPTED_MARK 0x10000000

static const struct cidr loopback_ipv4 = {{4, {127}}, 8};
static const struct cidr loopback_ipv6 = {{6, {[15] = 1}}, 128};
/* Docker answers here from outside the namespace, on a port of its choosing, and forwards. */
static const struct cidr docker_resolver = {{4, {127, 0, 0, 11}}, 32};

static bool has_exception(const struct ruleset *ruleset)
{
    return ruleset->is_pin && ruleset->except_uid != NO_UID;
}

static void filter_chain(struct batch *batch, const char *name, uint32_t number)
{
    batch_chain(batch, name,
                &(struct hook){"filter", number, LATE_PRIORITY, NF_DROP, .devices = {0}});
}

/* What the kernel says by itself, such as neighbour discovery, is no attempt worth a record. */
static void log_attempts(struct batch *batch)
{
    if_sender(batch, NFT_CMP_NEQ, NO_UID);
    then_log(batch, RULESET_LOG_GROUP);
}

static void accept_own_addresses(struct batch *batch, const struct ruleset *ruleset)
{
    if_destination(batch, &loopback_ipv4);
    then_verdict(batch, NF_ACCEPT);
    if_destination(batch, &loopback_ipv6);
    then_verdict(batch, NF_ACCEPT);
    if (ruleset->is_pin) {
        if_destination_is_own(batch);
        then_verdict(batch, NF_ACCEPT);
    }
}

static void add_refuse_chain(struct batch *batch)
{
    batch_chain(batch, "refuse", NULL);
    log_attempts(batch);
    if_protocol(batch, IPPROTO_TCP);
    then_reject(batch, NFT_REJECT_TCP_RST);
    then_reject(batch, NFT_REJECT_ICMPX_UNREACH);
}

/* The last packets of a closed connection have no sender, so the connection carries a mark. The
 * mark counts for no packet that has a sender, who may have taken over the port. */
static void add_excepted_chain(struct batch *batch, uint32_t uid)
{
    const uint8_t listener_query = 130, neighbour_advertisement = 136, listener_report = 143;
    batch_chain(batch, "excepted", NULL);
    if_sender(batch, NFT_CMP_NEQ, uid);
    then_verdict(batch, NFT_RETURN);
    if_sender(batch, NFT_CMP_EQ, uid);
    if_protocol(batch, IPPROTO_TCP);
    and_mark_connection(batch, EXCEPTED_MARK);
    then_verdict(batch, NF_ACCEPT);
    if_sender(batch, NFT_CMP_EQ, uid);
    then_verdict(batch, NF_ACCEPT);
    if_protocol(batch, IPPROTO_TCP);
    if_connection_marked(batch, EXCEPTED_MARK);
    then_verdict(batch, NF_ACCEPT);
    if_icmpv6_type(batch, listener_query, neighbour_advertisement);
    then_verdict(batch, NF_ACCEPT);
    if_icmpv6_type(batch, listener_report, listener_report);
    then_verdict(batch, NF_ACCEPT);
}

/* Only a connection's opening is redirected, so one from before the lock is refused and logged. */
static void add_redirect_chain(struct batch *batch, const struct ruleset *ruleset)
{
    batch_chain(batch, "to_gateway",
                &(struct hook){"nat", NF_INET_LOCAL_OUT, FIRST_NAT_PRIORITY, NF_ACCEPT, {0}});
    if_family(batch, NFPROTO_IPV6);
    then_verdict(batch, NF_ACCEPT);
    if (has_exception(ruleset)) {
        if_sender(batch, NFT_CMP_EQ, ruleset->except_uid);
        then_verdict(batch, NF_ACCEPT);
    }
    if_port(batch, IPPROTO_UDP, DNS_PORT);
    then_redirect(batch, ruleset->ports.dns_udp);
    if_port(batch, IPPROTO_TCP, DNS_PORT);
    then_redirect(batch, ruleset->ports.dns_tcp);
    accept_own_addresses(batch, ruleset);
    if_tcp_opening(batch);
    then_redirect(batch, ruleset->ports.transparent);
}

static void add_output_chain(struct batch *batch, const struct ruleset *ruleset)
{
    filter_chain(batch, "output", NF_INET_LOCAL_OUT);
    if (has_exception(ruleset))
        then_jump(batch, "excepted");
    if (ruleset->is_pin) {
        if_destination(batch, &docker_resolver);
        then_jump(batch, "refuse");
    }
    accept_own_addresses(batch, ruleset);
    then_jump(batch, "refuse");
}

/* These name no link, so they hold for links that are added later too. */
static void add_boundary_chains(struct batch *batch, const struct ruleset *ruleset)
{
    filter_chain(batch, "forward", NF_INET_FORWARD);
    filter_chain(batch, "postrouting", NF_INET_POST_ROUTING);
    if_link(batch, NFT_META_OIF, LOOPBACK_INDEX);
    then_verdict(batch, NF_ACCEPT);
    if (has_exception(ruleset)) {
        then_jump(batch, "excepted");
        return;
    }
    filter_chain(batch, "input", NF_INET_LOCAL_IN);
    if_link(batch, NFT_META_IIF, LOOPBACK_INDEX);
    then_verdict(batch, NF_ACCEPT);
}

/* With an exception, frames with no sender must pass: they are ARP, or IP that was judged above. */
static void add_frame_rules(struct batch *batch, const struct ruleset *ruleset)
{
    uint32_t uid = ruleset->except_uid;
    if_sender(batch, NFT_CMP_NEQ, uid);
    then_log(batch, RULESET_LOG_GROUP);
    if (has_exception(ruleset))
        if_sender(batch, NFT_CMP_NEQ, uid);
    then_verdict(batch, NF_DROP);
}

/* Frames from an AF_PACKET socket meet no inet hook. */
static void add_netdev_table(struct batch *batch, const struct ruleset *ruleset)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct strings *links = &ruleset->links;
    batch_table(batch, NFPROTO_NETDEV);
    for (size_t first = 0; first < links->count; first += BATCH_DEVICE_LIMIT) {
        struct strings some = {links->items + first,
                               size_min(links->count - first, BATCH_DEVICE_LIMIT)};
        batch_chain(batch, arena_format(&arena, "egress_%zu", first / BATCH_DEVICE_LIMIT),
                    &(struct hook){"filter", NF_NETDEV_EGRESS, LATE_PRIORITY, NF_ACCEPT, some});
        add_frame_rules(batch, ruleset);
    }
}

static void remove_tables(struct batch *batch)
{
    batch_remove_table(batch, NFPROTO_INET);
    batch_remove_table(batch, NFPROTO_NETDEV);
}

static const char *likely_cause(const struct ruleset *ruleset, int cause)
{
    if (cause == EPERM)
        return " (that takes CAP_NET_ADMIN over the namespace)";
    if (cause != ENOENT && cause != EOPNOTSUPP && cause != EAFNOSUPPORT)
        return "";
    return ruleset->is_pin ? " (the kernel needs nft_chain_nat, nft_redir, nft_reject_inet, "
                             "nft_log, nft_ct, nft_fib_inet and the netdev egress hook)"
                           : " (the kernel needs nft_chain_nat, nft_redir, nft_reject_inet and "
                             "nft_log)";
}

bool ruleset_apply(int netfilter, const struct ruleset *ruleset, struct error *error)
{
    SCOPED(batch_free) struct batch batch = {0};
    if (ruleset->is_pin) {
        remove_tables(&batch);
        add_netdev_table(&batch, ruleset);
    }
    batch_table(&batch, NFPROTO_INET);
    add_refuse_chain(&batch);
    if (has_exception(ruleset))
        add_excepted_chain(&batch, ruleset->except_uid);
    add_redirect_chain(&batch, ruleset);
    add_output_chain(&batch, ruleset);
    if (ruleset->is_pin)
        add_boundary_chains(&batch, ruleset);
    if (batch_commit(&batch, netfilter))
        return true;
    return fail_errno(error, "cannot set the nftables rules%s", likely_cause(ruleset, errno));
}

bool ruleset_remove(int netfilter, struct error *error)
{
    SCOPED(batch_free) struct batch batch = {0};
    remove_tables(&batch);
    return batch_commit(&batch, netfilter) || fail_errno(error, "cannot remove the nftables rules");
}

bool ruleset_exists(int netfilter)
{
    return batch_table_exists(netfilter, NFPROTO_INET);
}
