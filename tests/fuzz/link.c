/* A request that the link lets through is one request, the same one, once written as HTTP/1.1.
 * The input is an event's type, then its payload. */
#include "proxy/link/link.h"

#include <stdlib.h>

#include "proxy/http/h1.h"

static void check_as_http(const struct head *head, const struct limits *limits, struct arena *arena)
{
    SCOPED(buf_free) struct buf text = {0};
    struct h1_writer writer;
    h1_write_request(&writer, &text, head, H1_ORIGIN_FORM);
    struct slice input = buf_slice(&text);
    struct h1_request read;
    struct refusal refusal;
    enum h1_result result = h1_read_request(&(struct h1_reader){.limits = limits}, &input,
                                            head->uses_tls ? 443 : 80, arena, &read, &refusal);
    if (result == H1_INVALID && refusal.reason == REASON_TOO_LARGE)
        return;
    if (result != H1_DONE || input.len || !slice_equal(read.head.method, head->method) ||
        !slice_equal(read.head.target, head->target) || !slice_equal(read.head.host, head->host) ||
        read.head.port != head->port || read.head.fields.count != head->fields.count)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    SCOPED(arena_free) struct arena arena = {0};
    struct limits limits = limits_default();
    struct channel_message message = {.type = data[0],
                                      .payload.rest = slice_make(data + 1, size - 1)};
    struct link_event event;
    if (link_decode(&message, LINK_FROM_EGRESS, &limits, &arena, &event) &&
        event.type == LINK_HEAD && event.head.status < 100)
        abort();
    if (link_decode(&message, LINK_FROM_EDGE, &limits, &arena, &event) && event.type == LINK_HEAD)
        check_as_http(&event.head, &limits, &arena);
    return 0;
}
