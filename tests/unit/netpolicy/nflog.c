#include "netpolicy/nflog.h"

#include <criterion/criterion.h>
#include <netinet/in.h>

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "base/wire.h"
#include "netpolicy/netlink.h"
#include "tests/unit/property.h"

#define TO_IPV4 "\0\0\x7f\0\0\1\xc0\0\2\1"
#define TO_IPV6 "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1"
#define TO_443 "\x10\0\1\xbb"
#define SAMPLE(type, bytes, protocol, destination)                                                 \
    {                                                                                              \
        {bytes, sizeof(bytes) - 1}, destination, type, protocol                                    \
    }

static const struct sample {
    struct slice bytes;
    const char *destination;
    uint16_t frame_type;
    uint8_t protocol;
} samples[] = {
    SAMPLE(0x0800, "\x45\0\0\0\0\0\0\0\x40\x11" TO_IPV4 TO_443, 17, "192.0.2.1:443"),
    SAMPLE(0x0800, "\x46\0\0\0\0\0\0\0\x40\6" TO_IPV4 "\1\1\1\1" TO_443, 6, "192.0.2.1:443"),
    SAMPLE(0x0800, "\x45\0\0\0\0\0\0\x10\x40\x11" TO_IPV4 TO_443, 17, "192.0.2.1:0"), /* fragment */
    SAMPLE(0x0800, "\x45\0\0\0\0\0\0\0\x40\1" TO_IPV4 TO_443, 1, "192.0.2.1:0"),
    SAMPLE(0x0800, "\x4f\0\0\0\0\0\0\0\x40\6" TO_IPV4 TO_443, 6, "192.0.2.1:0"),
    SAMPLE(0x86dd, "\x60\0\0\0\0\0\6\x40" TO_IPV6 TO_443, 6, "[2001:db8::1]:443"),
    SAMPLE(0x86dd, "\x60\0\0\0\0\0\0\x40" TO_IPV6 "\x11\0\1\4\0\0\0\0" TO_443, 17,
           "[2001:db8::1]:443"),
    SAMPLE(0x88b5, "\x45\0\0\0\0\0\0\0\x40\x11" TO_IPV4 TO_443, IPPROTO_RAW, NULL),
    SAMPLE(0x0800, "\x45\0\0", IPPROTO_RAW, NULL),
};

static void add_all_samples(struct buf *datagram)
{
    union netlink_request message;
    for (uint32_t i = 0; i < COUNT(samples); i++) {
        const struct nfulnl_msg_packet_hdr header = {.hw_protocol = htons(samples[i].frame_type)};
        netlink_begin(&message, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET, 0,
                      sizeof(struct nfgenmsg));
        mnl_attr_put(&message.header, NFULA_PACKET_HDR, sizeof header, &header);
        mnl_attr_put(&message.header, NFULA_PAYLOAD, samples[i].bytes.len, samples[i].bytes.ptr);
        mnl_attr_put_u32(&message.header, NFULA_SEQ, htonl(i));
        wire_add_raw(datagram, &message, message.header.nlmsg_len);
        netlink_begin(&message, NLMSG_DONE, 0, sizeof(int));
        wire_add_raw(datagram, &message, message.header.nlmsg_len);
    }
}

Test(nflog, reads_each_packet_of_a_datagram)
{
    SCOPED(buf_free) struct buf datagram = {0};
    struct stopped_packet packet;
    add_all_samples(&datagram);
    struct slice rest = buf_slice(&datagram);
    for (size_t i = 0; i < COUNT(samples); i++) {
        cr_assert(nflog_next(&rest, &packet));
        cr_assert(packet.sequence == i && packet.protocol == samples[i].protocol, "sample %zu", i);
        struct address_text found = endpoint_format(&packet.destination);
        if (samples[i].destination)
            cr_assert_str_eq(found.text, samples[i].destination);
        else
            cr_assert_eq(packet.destination.address.version, 0);
    }
    cr_assert_not(nflog_next(&rest, &packet));
}

Test(nflog, comes_to_the_end_of_any_damaged_datagram)
{
    struct dice dice = {1};
    for (int round = 0; round < 2000; round++) {
        SCOPED(buf_free) struct buf datagram = {0};
        struct stopped_packet packet;
        add_all_samples(&datagram);
        for (int hit = 0; hit < 8; hit++)
            buf_data(&datagram)[dice_roll(&dice, buf_len(&datagram))] = (char)dice_roll(&dice, 256);
        struct slice rest = slice_head(buf_slice(&datagram), dice_roll(&dice, buf_len(&datagram)));
        for (size_t before = rest.len; nflog_next(&rest, &packet); before = rest.len)
            cr_assert_lt(rest.len, before);
        cr_assert_eq(rest.len, 0);
    }
}
