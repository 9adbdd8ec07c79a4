#include "proxy/http/pool.h"

#define POOL_BYTES (768 * KIB)

void pool_lend(struct pool *pool, struct buf *buf)
{
    if (buf->memory || pool->count == 0)
        return;
    const struct buf *spare = &pool->spare[--pool->count];
    pool->bytes -= spare->capacity;
    buf->memory = spare->memory;
    buf->capacity = spare->capacity;
}

void pool_reclaim(struct pool *pool, struct buf *buf)
{
    if (!buf->memory)
        return;
    if (pool->count == COUNT(pool->spare) || pool->bytes + buf->capacity > POOL_BYTES) {
        buf_free(buf);
        return;
    }
    if (buf->wipes)
        explicit_bzero(buf_data(buf), buf_len(buf));
    pool->spare[pool->count++] = *buf;
    pool->bytes += buf->capacity;
    *buf = (struct buf){.wipes = buf->wipes};
}
