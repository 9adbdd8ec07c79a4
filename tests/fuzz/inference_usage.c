/* A reply gives the same usage whole as in pieces. */
#include <stdlib.h>

#include "proxy/inference/meter.h"

static struct usage measure(enum api api, struct slice reply, size_t step)
{
    struct meter meter;
    meter_start(&meter, dialect_of(api), NULL);
    for (; reply.len; reply = slice_from(reply, step))
        meter_feed(&meter, slice_head(reply, step));
    meter_free(&meter);
    return meter.usage;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (enum api api = 0; api < API_COUNT; api++) {
        struct usage whole = measure(api, slice_make(data, size), size);
        struct usage pieces = measure(api, slice_make(data, size), 1 + size % 7);
        if (memcmp(&whole, &pieces, sizeof whole) != 0)
            abort();
    }
    return 0;
}
