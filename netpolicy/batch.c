#include "netpolicy/batch.h"

#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>

#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>

#include "base/memory.h"
#include "netpolicy/netlink.h"

/* The largest message is a chain with BATCH_DEVICE_LIMIT devices. */
#define MESSAGE_ROOM (16 * KIB)

static void *allocated(void *object)
{
    if (!object)
        memory_exhausted();
    return object;
}

static void must(int result)
{
    if (result < 0)
        memory_exhausted();
}

static char *room(struct batch *batch)
{
    return memset(buf_reserve(&batch->messages, MESSAGE_ROOM), 0, MESSAGE_ROOM);
}

static void keep(struct batch *batch, const struct nlmsghdr *message)
{
    batch->last = buf_len(&batch->messages);
    buf_commit(&batch->messages, message->nlmsg_len);
}

static struct nlmsghdr *begin(struct batch *batch, uint16_t type, uint16_t flags)
{
    if (buf_len(&batch->messages) == 0)
        keep(batch, nftnl_batch_begin(room(batch), 0));
    return nftnl_nlmsg_build_hdr(room(batch), type, batch->family, flags, 0);
}

static void add_table_message(struct batch *batch, uint16_t type, uint16_t flags)
{
    struct nftnl_table *table = allocated(nftnl_table_alloc());
    struct nlmsghdr *message = begin(batch, type, flags);
    must(nftnl_table_set_str(table, NFTNL_TABLE_NAME, BATCH_TABLE));
    nftnl_table_nlmsg_build_payload(message, table);
    nftnl_table_free(table);
    keep(batch, message);
}

bool batch_table_exists(int netfilter, uint16_t family)
{
    union netlink_request request;
    struct nfgenmsg *fixed =
        netlink_begin(&request, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETTABLE, 0, sizeof *fixed);
    fixed->nfgen_family = (uint8_t)family;
    mnl_attr_put_strz(&request.header, NFTA_TABLE_NAME, BATCH_TABLE);
    return netlink_ask(netfilter, &request, NULL, NULL);
}

void batch_table(struct batch *batch, uint16_t family)
{
    batch->family = family;
    add_table_message(batch, NFT_MSG_NEWTABLE, NLM_F_CREATE);
}

/* Removing what is absent would fail the batch, and adding what is present does nothing. */
void batch_remove_table(struct batch *batch, uint16_t family)
{
    batch_table(batch, family);
    add_table_message(batch, NFT_MSG_DELTABLE, 0);
}

static void set_hook(struct nftnl_chain *chain, const struct hook *hook)
{
    const char *devices[BATCH_DEVICE_LIMIT + 1] = {0};
    must(nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, hook->type));
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook->number);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, hook->priority);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, hook->policy);
    for (size_t i = 0; i < size_min(hook->devices.count, BATCH_DEVICE_LIMIT); i++)
        devices[i] = hook->devices.items[i];
    if (devices[0])
        must(nftnl_chain_set_array(chain, NFTNL_CHAIN_DEVICES, devices));
}

void batch_chain(struct batch *batch, const char *name, const struct hook *hook)
{
    struct nftnl_chain *chain = allocated(nftnl_chain_alloc());
    struct nlmsghdr *message = begin(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    must(nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, BATCH_TABLE));
    must(nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name));
    if (hook)
        set_hook(chain, hook);
    nftnl_chain_nlmsg_build_payload(message, chain);
    nftnl_chain_free(chain);
    keep(batch, message);
    batch->chain = name;
}

bool batch_commit(struct batch *batch, int netfilter)
{
    struct nlmsghdr *last = (void *)(buf_data(&batch->messages) + batch->last);
    last->nlmsg_flags |= NLM_F_ACK;
    keep(batch, nftnl_batch_end(room(batch), 0));
    return netlink_send_batch(netfilter, buf_slice(&batch->messages));
}

void batch_free(struct batch *batch)
{
    buf_free(&batch->messages);
}

/* The rule owns the result. */
static struct nftnl_expr *add(struct batch *batch, const char *kind)
{
    struct nftnl_expr *expression = allocated(nftnl_expr_alloc(kind));
    if (!batch->rule)
        batch->rule = allocated(nftnl_rule_alloc());
    nftnl_rule_add_expr(batch->rule, expression);
    return expression;
}

static void end_rule(struct batch *batch)
{
    struct nlmsghdr *message = begin(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
    must(nftnl_rule_set_str(batch->rule, NFTNL_RULE_TABLE, BATCH_TABLE));
    must(nftnl_rule_set_str(batch->rule, NFTNL_RULE_CHAIN, batch->chain));
    nftnl_rule_nlmsg_build_payload(message, batch->rule);
    nftnl_rule_free(batch->rule);
    batch->rule = NULL;
    keep(batch, message);
}

static void load_meta(struct batch *batch, enum nft_meta_keys key)
{
    struct nftnl_expr *meta = add(batch, "meta");
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
}

static void load_bytes(struct batch *batch, enum nft_payload_bases base, uint32_t offset,
                       uint32_t length)
{
    struct nftnl_expr *payload = add(batch, "payload");
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_BASE, base);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_LEN, length);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

/* `direction` is NFTNL_EXPR_CT_DREG to load the mark and NFTNL_EXPR_CT_SREG to store it. */
static void move_connection_mark(struct batch *batch, uint16_t direction)
{
    struct nftnl_expr *tracking = add(batch, "ct");
    nftnl_expr_set_u32(tracking, NFTNL_EXPR_CT_KEY, NFT_CT_MARK);
    nftnl_expr_set_u32(tracking, direction, NFT_REG_1);
}

static void mask_and_flip(struct batch *batch, const void *mask, const void *flip, uint32_t length)
{
    struct nftnl_expr *bitwise = add(batch, "bitwise");
    nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
    nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
    nftnl_expr_set_u32(bitwise, NFTNL_EXPR_BITWISE_LEN, length);
    must(nftnl_expr_set(bitwise, NFTNL_EXPR_BITWISE_MASK, mask, length));
    must(nftnl_expr_set(bitwise, NFTNL_EXPR_BITWISE_XOR, flip, length));
}

static void compare(struct batch *batch, enum nft_cmp_ops comparison, const void *value,
                    uint32_t length)
{
    struct nftnl_expr *test = add(batch, "cmp");
    nftnl_expr_set_u32(test, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(test, NFTNL_EXPR_CMP_OP, comparison);
    must(nftnl_expr_set(test, NFTNL_EXPR_CMP_DATA, value, length));
}

void if_family(struct batch *batch, uint8_t family)
{
    load_meta(batch, NFT_META_NFPROTO);
    compare(batch, NFT_CMP_EQ, &family, sizeof family);
}

void if_protocol(struct batch *batch, uint8_t protocol)
{
    load_meta(batch, NFT_META_L4PROTO);
    compare(batch, NFT_CMP_EQ, &protocol, sizeof protocol);
}

void if_port(struct batch *batch, uint8_t protocol, uint16_t port)
{
    uint16_t on_wire = htons(port);
    if_protocol(batch, protocol);
    load_bytes(batch, NFT_PAYLOAD_TRANSPORT_HEADER, 2, sizeof on_wire);
    compare(batch, NFT_CMP_EQ, &on_wire, sizeof on_wire);
}

void if_tcp_opening(struct batch *batch)
{
    const uint8_t syn = 0x02, syn_and_ack = 0x12, none = 0;
    if_protocol(batch, IPPROTO_TCP);
    load_bytes(batch, NFT_PAYLOAD_TRANSPORT_HEADER, 13, 1);
    mask_and_flip(batch, &syn_and_ack, &none, 1);
    compare(batch, NFT_CMP_EQ, &syn, 1);
}

void if_icmpv6_type(struct batch *batch, uint8_t least, uint8_t most)
{
    if_family(batch, NFPROTO_IPV6);
    if_protocol(batch, IPPROTO_ICMPV6);
    load_bytes(batch, NFT_PAYLOAD_TRANSPORT_HEADER, 0, 1);
    compare(batch, NFT_CMP_GTE, &least, 1);
    compare(batch, NFT_CMP_LTE, &most, 1);
}

void if_destination(struct batch *batch, const struct cidr *range)
{
    bool is_ipv4 = range->address.version == 4;
    uint32_t length = range->prefix / 8U;
    if_family(batch, is_ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6);
    load_bytes(batch, NFT_PAYLOAD_NETWORK_HEADER, is_ipv4 ? 16 : 24, length);
    compare(batch, NFT_CMP_EQ, range->address.bytes, length);
}

void if_destination_is_own(struct batch *batch)
{
    const uint32_t local = RTN_LOCAL;
    struct nftnl_expr *lookup = add(batch, "fib");
    nftnl_expr_set_u32(lookup, NFTNL_EXPR_FIB_FLAGS, NFTA_FIB_F_DADDR);
    nftnl_expr_set_u32(lookup, NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE);
    nftnl_expr_set_u32(lookup, NFTNL_EXPR_FIB_DREG, NFT_REG_1);
    compare(batch, NFT_CMP_EQ, &local, sizeof local);
}

void if_link(struct batch *batch, enum nft_meta_keys direction, uint32_t index)
{
    load_meta(batch, direction);
    compare(batch, NFT_CMP_EQ, &index, sizeof index);
}

void if_sender(struct batch *batch, enum nft_cmp_ops comparison, uint32_t uid)
{
    load_meta(batch, NFT_META_SKUID);
    compare(batch, comparison, &uid, sizeof uid);
}

void if_connection_marked(struct batch *batch, uint32_t bit)
{
    const uint32_t none = 0;
    move_connection_mark(batch, NFTNL_EXPR_CT_DREG);
    mask_and_flip(batch, &bit, &none, sizeof bit);
    compare(batch, NFT_CMP_EQ, &bit, sizeof bit);
}

void and_mark_connection(struct batch *batch, uint32_t bit)
{
    const uint32_t others = ~bit;
    move_connection_mark(batch, NFTNL_EXPR_CT_DREG);
    mask_and_flip(batch, &others, &bit, sizeof bit);
    move_connection_mark(batch, NFTNL_EXPR_CT_SREG);
}

static struct nftnl_expr *add_verdict(struct batch *batch, int verdict)
{
    struct nftnl_expr *immediate = add(batch, "immediate");
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_VERDICT, (uint32_t)verdict);
    return immediate;
}

void then_verdict(struct batch *batch, int verdict)
{
    add_verdict(batch, verdict);
    end_rule(batch);
}

void then_jump(struct batch *batch, const char *chain)
{
    must(nftnl_expr_set_str(add_verdict(batch, NFT_JUMP), NFTNL_EXPR_IMM_CHAIN, chain));
    end_rule(batch);
}

/* With a higher threshold the kernel would hold packets back, and a short run would lose them. */
void then_log(struct batch *batch, uint16_t group)
{
    struct nftnl_expr *log = add(batch, "log");
    nftnl_expr_set_u16(log, NFTNL_EXPR_LOG_GROUP, group);
    nftnl_expr_set_u16(log, NFTNL_EXPR_LOG_QTHRESHOLD, 1);
    end_rule(batch);
}

void then_redirect(struct batch *batch, uint16_t port)
{
    uint16_t on_wire = htons(port);
    struct nftnl_expr *immediate = add(batch, "immediate");
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    must(nftnl_expr_set(immediate, NFTNL_EXPR_IMM_DATA, &on_wire, sizeof on_wire));
    nftnl_expr_set_u32(add(batch, "redir"), NFTNL_EXPR_REDIR_REG_PROTO_MIN, NFT_REG_1);
    end_rule(batch);
}

void then_reject(struct batch *batch, enum nft_reject_types with)
{
    struct nftnl_expr *reject = add(batch, "reject");
    nftnl_expr_set_u32(reject, NFTNL_EXPR_REJECT_TYPE, with);
    if (with == NFT_REJECT_ICMPX_UNREACH)
        nftnl_expr_set_u8(reject, NFTNL_EXPR_REJECT_CODE, NFT_REJECT_ICMPX_ADMIN_PROHIBITED);
    end_rule(batch);
}
