/* What egress writes to the audit log. No record holds a secret, a body or a query. */
#pragma once

#include "proxy/egress/exchange.h"

/* Begins the current attempt's `request` record, which the caller sends. */
void records_begin_allowed(const struct exchange *exchange, const struct origin *rule);
/* Begins the `lookup` record for the current attempt's host, which the caller sends. */
void records_begin_lookup(const struct exchange *exchange);
/* The `request` record for exchange->refusal. */
void records_refused(const struct exchange *exchange);
/* On closing. An exchange whose client left during its lookup gets its `request` record now. */
void records_abandoned(struct exchange *exchange);
/* Ends any model call, and writes the `response` record if an attempt was allowed. */
void records_end(struct exchange *exchange);

void records_stopped_lookup(struct slice host, const struct verdict *verdict);
void records_packet(const struct link_packet *packet);
/* One record that stands for `count` stopped attempts. */
void records_count(enum event event, uint64_t count);

/* FILE:LINE, valid until the next call. Empty for NULL. */
struct slice records_rule_text(const struct origin *rule);
