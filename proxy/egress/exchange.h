/* The life of one exchange, whatever versions of HTTP carry it, as a domain above the network
 * policy sees it. Without hooks it runs straight through:
 *
 *   decide -> [begin] -> inject -> resolve -> judge each address -> `request` record written ->
 *   send -> [reply_head] -> decode, scrub -> [reply_data] -> client -> [ended], `response` record
 *
 * Where a hook is said to have the turn, the exchange waits until one of the four steps below is
 * called, within the hook or from any later callback. After a step, touch the exchange no more in
 * that callback, as it may have ended. It can also end at any time between callbacks (the client
 * leaves, a reload forbids it): `ended` is then the place to cancel what is pending. */
#pragma once

#include "audit/client.h"
#include "config/gateway.h"
#include "policy/reason.h"
#include "proxy/http/message.h"

struct exchange;

/* One try at sending the request. It is copied, but what it points to must last until the exchange
 * ends or the next attempt begins. */
struct attempt {
    /* The destination and the head: a copy of exchange_request(), changed at will (see
     * fields_copy()). It holds no secret. The network policy judges it afresh. */
    struct head head;
    /* Where set, the whole body, whose length egress puts in the head. Otherwise the client's body
     * goes as it came, whether or not it was read first. */
    bool replaces_body;
    struct slice body;
    /* Where set, the client's credentials are dropped, and `secret`, unless NULL, is added in this
     * style and scrubbed from the reply. Otherwise placeholders are swapped as usual. */
    bool supplies_key;
    const struct binding *secret;
    enum add_style style;
    const char *style_argument;
};

enum reply_plan {
    REPLY_PASS,    /* stream it to the client, through `reply_data` */
    REPLY_COLLECT, /* hold it, up to limits.inference_body, for `reply_whole` */
    REPLY_DROP,    /* abandon it; `retry` is called next */
};

/* All are required. */
struct exchange_hooks {
    /* First, and only once: the place for exchange_set_context(). A refusal may follow it without
     * any `begin`. */
    void (*attach)(struct exchange *exchange);
    /* The network policy allows the request's head. Has the turn. */
    void (*begin)(struct exchange *exchange);
    /* After exchange_read_body(): the body as sent, still in its Content-Encoding. It lasts as long
     * as the exchange. Has the turn. */
    void (*body_read)(struct exchange *exchange, struct slice body);
    /* Adds fields to a `request` record: one is written for each attempt, and for a refusal. */
    void (*record_request)(struct exchange *exchange, struct buf *record);

    /* The attempt failed with no reply: its key was unavailable, or the origin unreachable,
     * untrusted, silent or unreadable. True asks for `retry`; false lets the client be told. */
    bool (*may_retry)(struct exchange *exchange, const struct refusal *failure);
    /* Has the turn. Only a body that was read or replaced can be sent again. */
    void (*retry)(struct exchange *exchange);

    /* The final head, already scrubbed. Fields may be added, in exchange_arena(). */
    enum reply_plan (*reply_head)(struct exchange *exchange, struct head *head);
    /* Under REPLY_PASS: the next piece of the body, decoded but not scrubbed, so nothing from it
     * may be logged or sent. (Identity is asked for, gzip is decoded and the rest fails.) */
    void (*reply_data)(struct exchange *exchange, struct slice data);
    /* Under REPLY_COLLECT: the head and the whole body, decoded and scrubbed. Has the turn, which
     * usually ends in exchange_answer(). */
    void (*reply_whole)(struct exchange *exchange, struct head *head, struct slice body);

    /* Writes the body of any refusal of this exchange, and may change its status or add fields, in
     * exchange_arena(). False leaves the usual JSON. Content-Type is application/json. */
    bool (*shape_refusal)(struct exchange *exchange, const struct refusal *refusal,
                          struct head *head, struct buf *body);

    /* Adds fields to the `response` record, which is written if any attempt was allowed. */
    void (*record_response)(struct exchange *exchange, struct buf *record);
    /* Last, and only once, however it ends; no audit record is open. Release the context here. */
    void (*ended)(struct exchange *exchange);
};

/* For each request whose verdict has `is_inference`. */
const struct exchange_hooks *inference_hooks(void);

/* The four steps. */

/* Collects the request's body, sending the 100 that a client waits for, then calls `body_read`.
 * One over `limit` is refused as too large. */
void exchange_read_body(struct exchange *exchange, size_t limit);
void exchange_send(struct exchange *exchange, const struct attempt *attempt);
/* Records the refusal and tells the client. `rule` may be NULL. */
void exchange_refuse(struct exchange *exchange, const struct refusal *refusal,
                     const struct origin *rule);
/* Replies in the origin's place, copying both arguments and setting the length. If no attempt was
 * made, the request is recorded as allowed first. */
void exchange_answer(struct exchange *exchange, const struct head *head, struct slice body);

/* What hooks may know. All of it lasts until `ended` returns. */

void exchange_set_context(struct exchange *exchange, void *context);
void *exchange_context(const struct exchange *exchange);
struct arena *exchange_arena(struct exchange *exchange);
/* As the client sent it, with placeholders. */
const struct head *exchange_request(const struct exchange *exchange);
/* The log's `id`. */
struct slice exchange_id(const struct exchange *exchange);
/* Those in force when the exchange began. A reload does not free them under it. */
const struct policy *exchange_policy(const struct exchange *exchange);
const struct limits *exchange_limits(const struct exchange *exchange);
struct audit_client *exchange_audit(const struct exchange *exchange);
/* Whether any of the latest attempt may have reached the origin. */
bool exchange_was_sent(const struct exchange *exchange);
/* Whether the origin's reply came to its proper end. */
bool exchange_reply_is_whole(const struct exchange *exchange);
