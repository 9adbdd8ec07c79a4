/* The memory of HTTP/2 calls, which is reused so that a busy connection allocates none. */
#include <stdlib.h>

#include "base/memory.h"
#include "proxy/edge/http2.h"
#include "proxy/http/pool.h"

enum {
    SPARE_LIMIT = 128,
};

static struct list spare;
static size_t spare_count, live_count;
static struct pool queues;

struct h2_call *h2_call_new(struct http2 *http2, int32_t id)
{
    struct list *node = list_take_first(&spare);
    struct h2_call *call =
        node ? CONTAINER_OF(node, struct h2_call, node) : memory_new(1, sizeof *call);
    live_count++;
    spare_count -= node != NULL;
    *call = (struct h2_call){
        .http2 = http2, .id = id, .arena = call->arena, .head.body_length = BODY_UNKNOWN};
    list_append(&http2->calls, &call->node);
    return call;
}

void h2_call_free(struct h2_call *call)
{
    edge_exchange_abort(&call->exchange);
    list_remove(&call->node);
    live_count--;
    h2_call_release(call, SIZE_MAX);
    pool_reclaim(&queues, &call->down);
    if (spare_count < SPARE_LIMIT) {
        arena_reset(&call->arena);
        list_append(&spare, &call->node);
        spare_count++;
    } else {
        arena_free(&call->arena);
        free(call);
    }
}

size_t h2_call_count(void)
{
    return live_count;
}

void h2_call_queue(struct buf *queue, struct slice data)
{
    if (data.len == 0)
        return;
    pool_lend(&queues, queue);
    buf_add(queue, data);
}

void h2_call_dequeue(struct buf *queue, size_t count)
{
    buf_consume(queue, count);
    if (buf_len(queue) == 0)
        pool_reclaim(&queues, queue);
}

void h2_call_release(struct h2_call *call, size_t count)
{
    call->http2->held -= size_min(count, buf_len(&call->up));
    h2_call_dequeue(&call->up, count);
}

void h2_call_reset(struct h2_call *call, uint32_t error_code)
{
    h2_call_release(call, SIZE_MAX);
    edge_exchange_abort(&call->exchange);
    if (nghttp2_submit_rst_stream(call->http2->session, NGHTTP2_FLAG_NONE, call->id, error_code))
        connection_abort(call->http2->connection);
}
