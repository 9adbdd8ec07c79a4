/* Writing messages. Framing always comes from the head's members, never from a field. */
#include "policy/match.h"
#include "proxy/http/h1.h"
#include "proxy/http/syntax.h"

static void add_field(struct buf *out, struct slice name, struct slice value)
{
    buf_add(out, name);
    buf_add(out, SLICE(": "));
    buf_add(out, value);
    buf_add(out, SLICE("\r\n"));
}

static void add_fields(struct buf *out, const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++)
        add_field(out, fields->items[i].name, fields->items[i].value);
}

static void add_length(struct buf *out, int64_t length)
{
    buf_add(out, SLICE("Content-Length: "));
    buf_add_number(out, (uint64_t)length);
    buf_add(out, SLICE("\r\n"));
}

static struct h1_writer add_framing(struct buf *out, int64_t length)
{
    if (length == BODY_UNKNOWN) {
        buf_add(out, SLICE("Transfer-Encoding: chunked\r\n"));
        return (struct h1_writer){.framing = H1_CHUNKED};
    }
    if (length >= 0)
        add_length(out, length);
    return (struct h1_writer){H1_COUNTED, length > 0 ? (uint64_t)length : 0};
}

static void add_upgrade(struct buf *out, struct slice protocol)
{
    buf_add(out, SLICE("Connection: Upgrade\r\n"));
    add_field(out, SLICE("Upgrade"), protocol);
}

static void add_authority(struct buf *out, const struct head *head, enum h1_form form)
{
    uint16_t implied = form == H1_CONNECT_FORM ? 0 : head->uses_tls ? 443 : 80;
    authority_add_text(out, head->host, head->port, implied);
}

void h1_write_request(struct h1_writer *writer, struct buf *out, const struct head *head,
                      enum h1_form form)
{
    buf_add(out, head->method);
    buf_add_byte(out, ' ');
    if (form == H1_ABSOLUTE_FORM)
        buf_add_text(out, head->uses_tls ? "https://" : "http://");
    if (form != H1_ORIGIN_FORM)
        add_authority(out, head, form);
    if (form != H1_CONNECT_FORM)
        buf_add(out, head->target);
    buf_add(out, SLICE(" HTTP/1.1\r\nHost: "));
    add_authority(out, head, form);
    buf_add(out, SLICE("\r\n"));
    add_fields(out, &head->fields);
    *writer = add_framing(out, head->body_length);
    if (head->expects_continue)
        buf_add(out, SLICE("Expect: 100-continue\r\n"));
    if (head->upgrade.len)
        add_upgrade(out, head->upgrade);
    else if (head->accepts_trailers)
        buf_add(out, SLICE("Connection: TE\r\nTE: trailers\r\n"));
    buf_add(out, SLICE("\r\n"));
}

static struct h1_writer add_response_framing(struct buf *out, const struct head *head,
                                             struct h1_client client)
{
    if (client.asked_head || !http_status_has_body(head->status)) {
        if (head->body_length >= 0 && head->status >= 200 && head->status != 204)
            add_length(out, head->body_length);
        return (struct h1_writer){.framing = H1_NO_BODY};
    }
    if (head->body_length == BODY_UNKNOWN && client.is_http10)
        return (struct h1_writer){.framing = H1_UNTIL_CLOSE};
    return add_framing(out, head->body_length == BODY_NONE ? 0 : head->body_length);
}

void h1_write_response(struct h1_writer *writer, struct buf *out, const struct head *head,
                       struct h1_client client)
{
    buf_add(out, SLICE("HTTP/1.1 "));
    buf_add_number(out, head->status);
    buf_add_byte(out, ' ');
    buf_add(out, head->phrase.len ? head->phrase : slice_of(http_status_phrase(head->status)));
    buf_add(out, SLICE("\r\n"));
    add_fields(out, &head->fields);
    *writer = add_response_framing(out, head, client);
    bool is_final = head->status >= 200;
    if (head->status == 101)
        add_upgrade(out, head->upgrade);
    else if (is_final && (client.closes || writer->framing == H1_UNTIL_CLOSE))
        buf_add(out, SLICE("Connection: close\r\n"));
    else if (is_final && client.is_http10)
        buf_add(out, SLICE("Connection: keep-alive\r\n"));
    buf_add(out, SLICE("\r\n"));
}

static void add_chunk(struct buf *out, struct slice data)
{
    char digits[2 * sizeof data.len];
    size_t at = sizeof digits;
    for (size_t size = data.len; size; size /= 16)
        digits[--at] = "0123456789abcdef"[size % 16];
    buf_add(out, slice_make(digits + at, sizeof digits - at));
    buf_add(out, SLICE("\r\n"));
    buf_add(out, data);
    buf_add(out, SLICE("\r\n"));
}

bool h1_write_data(struct h1_writer *writer, struct buf *out, struct slice data)
{
    if (writer->framing == H1_NO_BODY || data.len == 0)
        return true;
    if (writer->framing == H1_COUNTED) {
        if (data.len > writer->remaining)
            return false;
        writer->remaining -= data.len;
    }
    if (writer->framing == H1_CHUNKED)
        add_chunk(out, data);
    else
        buf_add(out, data);
    return true;
}

bool h1_write_end(struct h1_writer *writer, struct buf *out, const struct fields *trailers)
{
    if (writer->framing == H1_COUNTED && writer->remaining)
        return false;
    if (writer->framing == H1_CHUNKED) {
        buf_add(out, SLICE("0\r\n"));
        if (trailers)
            add_fields(out, trailers);
        buf_add(out, SLICE("\r\n"));
    }
    writer->framing = H1_NO_BODY; /* so that ending twice writes nothing more */
    return true;
}
