#include "proxy/edge/packets.h"

#include <errno.h>
#include <linux/netlink.h>

#include "netpolicy/nflog.h"
#include "proxy/edge/exchange.h"

static void pass_on(struct packet_reader *reader, const struct stopped_packet *packet)
{
    struct link_event event = {
        .type = LINK_PACKET,
        .packet = {.protocol = packet->protocol, .destination = packet->destination}};
    if (reader->has_sequence && packet->sequence > reader->next_sequence)
        event.packet.missed = packet->sequence - reader->next_sequence;
    reader->next_sequence = packet->sequence + 1;
    reader->has_sequence = true;
    link_send(edge.link, &event);
}

bool packets_receive(struct packet_reader *reader, int fd)
{
    static _Alignas(uint64_t) char bytes[NFLOG_DATAGRAM_LIMIT];
    struct sockaddr_nl sender = {0};
    ssize_t got = recvfrom(fd, bytes, sizeof bytes, 0, (struct sockaddr *)&sender,
                           &(socklen_t){sizeof sender});
    if (got < 0)
        return errno == EINTR;
    if (sender.nl_pid != 0)
        return true; /* not from the kernel */
    struct slice datagram = slice_make(bytes, (size_t)got);
    for (struct stopped_packet packet; nflog_next(&datagram, &packet);)
        pass_on(reader, &packet);
    return got > 0;
}
