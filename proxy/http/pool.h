/* Spare memory for buffers that are empty most of the time: a busy process allocates nothing, and
 * an idle connection holds nothing. Zero is an empty pool. */
#pragma once

#include "base/buf.h"

struct pool {
    struct buf spare[256];
    size_t count, bytes;
};

/* Gives memory to a buffer that has none, if any is spare. */
void pool_lend(struct pool *pool, struct buf *buf);
/* Takes the buffer's memory, with whatever it held, and leaves it empty and usable. */
void pool_reclaim(struct pool *pool, struct buf *buf);
