/* Passing on what the lock stopped, so that egress records it. */
#pragma once

#include "base/compiler.h"

/* One for each socket, zero at first. */
struct packet_reader {
    uint32_t next_sequence;
    bool has_sequence; /* an earlier edge may have read the first packets */
};

/* Takes one datagram off the NFLOG socket. False where there was none. */
bool packets_receive(struct packet_reader *reader, int fd);
