#include "netpolicy/nflog.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = slice_make(data, size);
    struct stopped_packet packet;
    for (size_t before = size; nflog_next(&rest, &packet); before = rest.len) {
        uint8_t version = packet.destination.address.version;
        if (rest.len >= before || (version != 0 && version != 4 && version != 6) ||
            (version == 0 && packet.destination.port != 0))
            abort();
    }
    return 0;
}
