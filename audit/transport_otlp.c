/* OTLP/HTTP with JSON bodies. */
#include "audit/formats.h"
#include "audit/transport.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/wire.h"
#include "vault/curl.h"

#define TIMEOUT_MS (8 * SECOND_MS)

static struct {
    char *url;
    const char *ca_file, *host_name;
    bool was_rejected;
} otlp;

static bool prepare(const struct export_target *target, const char *host_name, struct error *error)
{
    struct slice base, query;
    bool has_query = slice_cut(slice_of(target->url), '?', &base, &query);
    while (slice_ends(base, "/"))
        base.len--;
    otlp.url = memory_format("%.*s%s%s%.*s", SLICE_ARGS(base),
                             slice_ends(base, "/v1/logs") ? "" : "/v1/logs", has_query ? "?" : "",
                             SLICE_ARGS(query));
    otlp.ca_file = target->ca_file;
    otlp.host_name = host_name;
    return curl_load(error);
}

/* Also counts the records, and finds where their second half starts. */
static size_t make_body(struct slice batch, struct buf *body, size_t *middle)
{
    size_t count = 0;
    format_otlp_opening(otlp.host_name, body);
    for (struct wire wire = {.rest = batch}; wire.rest.len; count++) {
        size_t offset = batch.len - wire.rest.len;
        if (*middle == 0 || offset <= batch.len / 2)
            *middle = offset;
        buf_add_text(body, count ? "," : "");
        buf_add(body, wire_slice(&wire));
    }
    format_otlp_closing(body);
    return count;
}

static bool post(struct slice body, int *status, int64_t *wait_ms, struct error *error)
{
    const char *headers[] = {"Content-Type: application/json"};
    const struct curl_request request = {.url = otlp.url,
                                         .is_post = true,
                                         .headers = {headers, COUNT(headers)},
                                         .body = body,
                                         .ca_file = otlp.ca_file,
                                         .timeout_ms = TIMEOUT_MS};
    struct curl_reply reply = {0};
    bool is_answered = curl_call(&request, &reply, error);
    buf_free(&reply.body);
    *status = reply.status;
    *wait_ms = reply.retry_after_ms > *wait_ms ? reply.retry_after_ms : *wait_ms;
    return is_answered;
}

/* 400 says that these records will never be taken, and they must not hold up the rest. Any other
 * failure, such as 401 or 404, is the collector's and can be mended, so nothing is given up. */
static bool send_batch(struct slice batch, int64_t *wait_ms, struct error *error)
{
    SCOPED(buf_free) struct buf body = {0};
    size_t middle = 0, count = make_body(batch, &body, &middle);
    int status = 0;
    if (!post(buf_slice(&body), &status, wait_ms, error))
        return false;
    if (status == 413 && count > 1)
        return send_batch(slice_head(batch, middle), wait_ms, error) &&
               send_batch(slice_from(batch, middle), wait_ms, error);
    bool is_rejected = status == 400 || status == 413;
    if (!is_rejected && (status < 200 || status > 299))
        return fail(error, "the collector answers %d", status);
    if (is_rejected)
        say("the OTLP collector rejects %zu records with %d; they remain in the log", count,
            status);
    otlp.was_rejected = is_rejected;
    return true;
}

static bool confirm(struct error *error)
{
    (void)error;
    return true;
}

/* A collector that rejects everything is set up wrongly: the next start offers it all again. */
static bool is_in_doubt(void)
{
    return otlp.was_rejected;
}

const struct transport otlp_transport = {.prepare = prepare,
                                         .format = format_otlp_record,
                                         .send = send_batch,
                                         .confirm = confirm,
                                         .is_acknowledged = true,
                                         .is_in_doubt = is_in_doubt};
