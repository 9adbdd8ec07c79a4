#include "cli/demo/wire.h"

#define MESSAGE_LIMIT (64 * KIB)

bool demo_send(BIO *connection, const char *body, const char *format, ...)
{
    SCOPED(buf_free) struct buf out = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&out, format, args);
    va_end(args);
    if (body)
        buf_printf(&out, "\r\nContent-Type: application/json\r\nContent-Length: %zu", strlen(body));
    buf_printf(&out, "\r\n\r\n%s", body ? body : "");
    return BIO_write(connection, buf_data(&out), (int)buf_len(&out)) == (int)buf_len(&out);
}

struct slice demo_field(const struct demo_message *message, const char *name)
{
    struct slice rest = message->head, line, found, value;
    while (slice_next(&rest, '\r', &line)) {
        slice_skip(&line, "\n");
        if (slice_cut(line, ':', &found, &value) && slice_is_nocase(found, name))
            return slice_trim(value);
    }
    return SLICE("");
}

/* Of a body in chunks it keeps the chunks' bytes, moved together. */
static bool join_chunks(struct demo_message *message)
{
    if (!slice_ends(message->body, "0\r\n\r\n"))
        return false;
    struct slice rest = message->body, size_line, data;
    char *joined = buf_data(&message->bytes) + (rest.ptr - buf_data(&message->bytes));
    message->body.len = 0;
    while (slice_next(&rest, '\n', &size_line) && slice_next(&rest, '\r', &data)) {
        memmove(joined + message->body.len, data.ptr, data.len);
        message->body.len += data.len;
        slice_skip(&rest, "\n");
    }
    return true;
}

static bool is_whole(struct demo_message *message)
{
    struct slice bytes = buf_slice(&message->bytes);
    size_t end = slice_find(bytes, SLICE("\r\n\r\n"));
    if (end == NOT_FOUND)
        return false;
    message->head = slice_head(bytes, end);
    message->body = slice_from(bytes, end + 4);
    if (demo_field(message, "Transfer-Encoding").len)
        return join_chunks(message);
    uint64_t length = 0;
    return !slice_to_number(demo_field(message, "Content-Length"), MESSAGE_LIMIT, &length) ||
           message->body.len >= length;
}

bool demo_receive(BIO *connection, struct demo_message *message)
{
    buf_clear(&message->bytes);
    while (!is_whole(message)) {
        int got = BIO_read(connection, buf_reserve(&message->bytes, 4 * KIB), 4 * KIB);
        if (got <= 0 || buf_len(&message->bytes) > MESSAGE_LIMIT)
            return false;
        buf_commit(&message->bytes, (size_t)got);
    }
    return true;
}

void demo_message_free(struct demo_message *message)
{
    buf_free(&message->bytes);
}

void demo_connection_free(BIO **connection)
{
    BIO_free_all(*connection);
}
