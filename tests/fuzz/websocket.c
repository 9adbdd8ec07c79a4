/* Whatever a server sends, and however it is split, what comes out is sound frames in which a
 * second pass finds no secret. The first byte of the input is the size of each read. */
#include "proxy/egress/websocket.h"

#include "tests/unit/proxy/egress/keyring_with.h"

#define SECRET "sk-0123456789abcdefghij"

/* Returns how many places were scrubbed, or -1 for a frame that was refused. */
static int64_t filter(struct slice input, size_t step, struct buf *out)
{
    struct websocket_filter state = {0};
    SCOPED(scrub_stop) struct scrubber scrubber = {0};
    scrub_start(&scrubber, keyring_with(SECRET));
    for (; input.len; input = slice_from(input, step))
        if (!websocket_scrub(&state, &scrubber, slice_head(input, step), out))
            return -1;
    return (int64_t)scrubber.count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    SCOPED(buf_free) struct buf once = {0}, twice = {0};
    filter(slice_make(data + 1, size - 1), (size_t)data[0] + 1, &once);
    if (filter(buf_slice(&once), SIZE_MAX, &twice) != 0)
        abort();
    return 0;
}
