/* The client's bytes, between the link and a carrier. They stream, against credit, unless something
 * holds them to read. A short body is kept once sent, in case the origin says it never took it. */
#pragma once

#include "proxy/egress/exchange.h"

/* From the link. False where the edge sent what the head or its credit did not allow. */
void upload_start(struct exchange *exchange);
MUST_CHECK bool upload_add(struct exchange *exchange, struct slice data);
MUST_CHECK bool upload_add_trailers(struct exchange *exchange, const struct fields *trailers);
MUST_CHECK bool upload_end(struct exchange *exchange);

/* Keeps what comes, and calls `on_more` after each piece and at the end. Past `limit` bytes the
 * exchange is refused. */
void upload_hold(struct exchange *exchange, size_t limit, exchange_step *on_more);
/* Whether the body is all here. If not, it is held, and `again` will be called. */
bool upload_has_whole(struct exchange *exchange, size_t limit, exchange_step *again);
/* For a refused exchange: drops the rest as it comes, and calls `then` at its end. */
void upload_skip(struct exchange *exchange, exchange_step *then);
/* What comes from now on waits for a carrier. */
void upload_stop_holding(struct exchange *exchange);
/* Sends the 100 that the client waits for, if it does. */
void upload_invite(struct exchange *exchange);
/* Sends `body`, which the caller keeps in place, instead of the client's. */
void upload_replace(struct exchange *exchange, struct slice body);
/* Goes back to the start. False where that is gone. */
MUST_CHECK bool upload_rewind(struct exchange *exchange);
/* Once the reply has begun: frees a body that was held, if it has all been sent. */
void upload_forget(struct exchange *exchange);

/* For carriers: what is there to send, of which they then take some. */
struct slice upload_peek(const struct exchange *exchange);
void upload_take(struct exchange *exchange, size_t count);
/* Whether the end has come, and all before it was taken. */
bool upload_is_spent(const struct exchange *exchange);
