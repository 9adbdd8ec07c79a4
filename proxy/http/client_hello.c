#include "proxy/http/client_hello.h"

enum {
    RECORD_HEADER = 5,
    RECORD_LIMIT = 16 * 1024,
    RECORD_HANDSHAKE = 22,
    TLS_MAJOR = 3,
    MESSAGE_CLIENT_HELLO = 1,
    VERSION_AND_RANDOM = 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    NAME_IS_HOST = 0,
};

static bool take_number(struct slice *bytes, size_t width, size_t *number)
{
    if (bytes->len < width)
        return false;
    *number = 0;
    for (size_t i = 0; i < width; i++)
        *number = *number << 8 | (uint8_t)bytes->ptr[i];
    *bytes = slice_from(*bytes, width);
    return true;
}

/* A length of `width` bytes, and then that many. */
static bool take_vector(struct slice *bytes, size_t width, struct slice *vector)
{
    size_t length = 0;
    if (!take_number(bytes, width, &length) || bytes->len < length)
        return false;
    *vector = slice_head(*bytes, length);
    *bytes = slice_from(*bytes, length);
    return true;
}

static bool read_server_name(struct slice extension, struct host *name)
{
    struct slice list, text;
    size_t type = 0;
    return take_vector(&extension, 2, &list) && extension.len == 0 &&
           take_number(&list, 1, &type) && type == NAME_IS_HOST && take_vector(&list, 2, &text) &&
           list.len == 0 && host_normalise(text, name);
}

static bool read_extensions(struct slice extensions, struct host *name)
{
    while (extensions.len) {
        size_t type = 0;
        struct slice extension;
        if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension))
            return false;
        if (type == EXTENSION_SERVER_NAME && (name->name[0] || !read_server_name(extension, name)))
            return false;
    }
    return true;
}

static bool read_message(struct slice message, struct host *name)
{
    struct slice body, session, ciphers, compression, extensions;
    message = slice_from(message, 1);
    /* Bytes left in the last record would be a second handshake message, which nobody checked. */
    if (!take_vector(&message, 3, &body) || message.len)
        return false;
    body = slice_from(body, VERSION_AND_RANDOM);
    if (!take_vector(&body, 1, &session) || !take_vector(&body, 2, &ciphers) ||
        !take_vector(&body, 1, &compression))
        return false;
    return body.len == 0 || (take_vector(&body, 2, &extensions) && body.len == 0 &&
                             read_extensions(extensions, name));
}

static enum hello_result take_record(struct slice *bytes, struct slice *contents)
{
    if ((bytes->len > 0 && bytes->ptr[0] != RECORD_HANDSHAKE) ||
        (bytes->len > 1 && bytes->ptr[1] != TLS_MAJOR))
        return HELLO_INVALID;
    struct slice rest = slice_from(*bytes, RECORD_HEADER - 2);
    size_t length = 0;
    if (!take_number(&rest, 2, &length))
        return HELLO_MORE;
    if (length == 0 || length > RECORD_LIMIT)
        return HELLO_INVALID;
    if (rest.len < length)
        return HELLO_MORE;
    *contents = slice_head(rest, length);
    *bytes = slice_from(rest, length);
    return HELLO_READ;
}

/* With its header; SIZE_MAX until that has come. */
static size_t message_size(const struct client_hello *hello)
{
    if (hello->gathered < sizeof hello->start)
        return SIZE_MAX;
    return sizeof hello->start +
           ((size_t)hello->start[1] << 16 | (size_t)hello->start[2] << 8 | hello->start[3]);
}

static enum hello_result read_records(struct slice records, struct host *name)
{
    SCOPED(buf_free) struct buf message = {0};
    for (struct slice contents; take_record(&records, &contents) == HELLO_READ;)
        buf_add(&message, contents);
    name->name[0] = '\0';
    return read_message(buf_slice(&message), name) ? HELLO_READ : HELLO_INVALID;
}

enum hello_result client_hello_read(struct client_hello *hello, struct slice bytes)
{
    bytes = slice_head(bytes, CLIENT_HELLO_LIMIT);
    while (hello->gathered < message_size(hello)) {
        struct slice rest = slice_from(bytes, hello->scanned), contents;
        enum hello_result result = take_record(&rest, &contents);
        if (result != HELLO_READ)
            return bytes.len == CLIENT_HELLO_LIMIT ? HELLO_INVALID : result;
        for (size_t i = 0; i < contents.len && hello->gathered + i < sizeof hello->start; i++)
            hello->start[hello->gathered + i] = (uint8_t)contents.ptr[i];
        hello->gathered += contents.len;
        hello->scanned = bytes.len - rest.len;
        if (hello->start[0] != MESSAGE_CLIENT_HELLO)
            return HELLO_INVALID;
    }
    return read_records(slice_head(bytes, hello->scanned), &hello->name);
}
