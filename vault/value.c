#include "vault/value.h"

#include "base/secret.h"

struct slice value_without_line_end(struct slice value)
{
    if (slice_ends(value, "\n"))
        value.len -= slice_ends(value, "\r\n") ? 2 : 1;
    return value;
}

bool value_check_size(struct slice value, struct error *error)
{
    if (value.len == 0)
        return fail(error, "the value is empty");
    return value.len <= SECRET_LIMIT ||
           fail(error, "the value is longer than the limit of %zu bytes", SECRET_LIMIT);
}

bool value_check(struct slice value, struct error *error)
{
    for (size_t i = 0; i < value.len; i++) {
        uint8_t byte = (uint8_t)value.ptr[i];
        if (byte < ' ' || byte == 0x7f)
            return fail(error, "the value holds %s, which cannot be sent in a header",
                        byte == '\n' || byte == '\r' ? "a line break" : "a control byte");
    }
    return value_check_size(value, error);
}

void value_warn_if_short(const char *name, struct slice value)
{
    if (value.len < VALUE_SAFE_LENGTH)
        say("warning: %s is too short to scrub safely: use a value of %d bytes or more", name,
            VALUE_SAFE_LENGTH);
}
