/* Telling a client no. Every refusal is worded, recorded and slowed here. Where a reply has begun,
 * or a tunnel was accepted, the exchange is aborted instead and only the log has the reason. */
#pragma once

#include "proxy/egress/exchange.h"

/* It may not go: a `request` record with the verdict `deny`. `rule` may be NULL. */
void exchange_refuse(struct exchange *exchange, const struct refusal *refusal,
                     const struct origin *rule);
/* It was allowed and cannot go on: the reason is in its `response` record. */
void exchange_fail(struct exchange *exchange, const struct refusal *refusal);
/* On closing: a refusal whose client left while it was being slowed is logged as a count. */
void refuse_count_if_untold(const struct exchange *exchange);
