#include "netpolicy/nflog.h"

#include <endian.h>
#include <netinet/in.h>

#include <linux/if_ether.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>

#include "base/wire.h"

#define IPV4_HEADER 20
#define IPV6_HEADER 40

static size_t padded(size_t length)
{
    return (length + 3) & ~(size_t)3;
}

static uint8_t byte_at(struct slice bytes, size_t offset)
{
    return offset < bytes.len ? (uint8_t)bytes.ptr[offset] : 0;
}

static uint16_t be16_at(struct slice bytes, size_t offset)
{
    return (uint16_t)(byte_at(bytes, offset) << 8 | byte_at(bytes, offset + 1));
}

static void read_port(struct slice transport, struct stopped_packet *packet)
{
    switch (packet->protocol) {
    case IPPROTO_TCP:
    case IPPROTO_UDP:
    case IPPROTO_UDPLITE:
    case IPPROTO_SCTP:
    case IPPROTO_DCCP:
        packet->destination.port = transport.len >= 4 ? be16_at(transport, 2) : 0;
        break;
    default:
        break;
    }
}

static void read_ipv4(struct slice ip, struct stopped_packet *packet)
{
    size_t header_size = (size_t)(byte_at(ip, 0) & 0x0f) * 4;
    bool is_first_fragment = (be16_at(ip, 6) & 0x1fff) == 0;
    packet->protocol = byte_at(ip, 9);
    packet->destination.address.version = 4;
    memcpy(packet->destination.address.bytes, ip.ptr + 16, 4);
    if (header_size >= IPV4_HEADER && is_first_fragment)
        read_port(slice_from(ip, header_size), packet);
}

static bool is_ipv6_option(uint8_t protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_DSTOPTS;
}

static void read_ipv6(struct slice ip, struct stopped_packet *packet)
{
    struct slice rest = slice_from(ip, IPV6_HEADER);
    packet->protocol = byte_at(ip, 6);
    packet->destination.address.version = 6;
    memcpy(packet->destination.address.bytes, ip.ptr + 24, 16);
    while (is_ipv6_option(packet->protocol) && rest.len >= 8) {
        packet->protocol = byte_at(rest, 0);
        rest = slice_from(rest, ((size_t)byte_at(rest, 1) + 1) * 8);
    }
    read_port(rest, packet);
}

/* A sender of raw frames may leave the frame's type unstated, and then the bytes must tell. */
static void read_payload(uint16_t frame_type, struct slice ip, struct stopped_packet *packet)
{
    int version = byte_at(ip, 0) >> 4;
    if (version == 4 && ip.len >= IPV4_HEADER && (frame_type == ETH_P_IP || !frame_type))
        read_ipv4(ip, packet);
    else if (version == 6 && ip.len >= IPV6_HEADER && (frame_type == ETH_P_IPV6 || !frame_type))
        read_ipv6(ip, packet);
}

/* The datagram may lie at any alignment, so its headers are copied out rather than cast. */
static void read_attributes(struct slice rest, struct stopped_packet *packet)
{
    struct slice payload = {0};
    uint16_t frame_type = 0;
    struct nlattr header;
    *packet = (struct stopped_packet){.protocol = IPPROTO_RAW};
    for (; rest.len >= sizeof header; rest = slice_from(rest, padded(header.nla_len))) {
        memcpy(&header, rest.ptr, sizeof header);
        if (header.nla_len < sizeof header || header.nla_len > rest.len)
            break;
        struct wire value = {.rest = slice_from(slice_head(rest, header.nla_len), sizeof header)};
        if (header.nla_type == NFULA_PAYLOAD)
            payload = value.rest;
        else if (header.nla_type == NFULA_PACKET_HDR)
            frame_type = be16toh(wire_u16(&value));
        else if (header.nla_type == NFULA_SEQ)
            packet->sequence = be32toh(wire_u32(&value));
    }
    read_payload(frame_type, payload, packet);
}

bool nflog_next(struct slice *datagram, struct stopped_packet *packet)
{
    struct nlmsghdr header;
    while (datagram->len >= sizeof header) {
        memcpy(&header, datagram->ptr, sizeof header);
        if (header.nlmsg_len < sizeof header || header.nlmsg_len > datagram->len)
            break;
        struct slice message = slice_head(*datagram, header.nlmsg_len);
        *datagram = slice_from(*datagram, padded(header.nlmsg_len));
        if (header.nlmsg_type == (NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET)) {
            read_attributes(slice_from(message, sizeof header + sizeof(struct nfgenmsg)), packet);
            return true;
        }
    }
    *datagram = (struct slice){0};
    return false;
}
