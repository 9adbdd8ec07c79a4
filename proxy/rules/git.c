#include "proxy/rules/git.h"

#include "base/encoding.h"

enum {
    LENGTH_SIZE = 4,
    PACKET_LIMIT = 65520,
    REF_LIMIT = 1024,
    REF_COUNT_LIMIT = 65536,
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64,
    BAND_PIECE = 995, /* fits the smaller of the two kinds of side band */
    EXPLAINED_REFS = 32,
};

static bool is_object_id(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (hex_digit_value(text.ptr[i]) < 0)
            return false;
    return text.len == SHA1_DIGITS || text.len == SHA256_DIGITS;
}

/* git's own rules, which leave a name no second spelling that a pattern might miss. */
static bool is_ref_name(struct slice name)
{
    static const char *const forbidden[] = {"..", "//", "/.", "@{", ".lock/"};
    for (size_t i = 0; i < name.len; i++)
        if ((uint8_t)name.ptr[i] <= ' ' || strchr("~^:?*[\\\x7f", name.ptr[i]))
            return false;
    for (size_t i = 0; i < COUNT(forbidden); i++)
        if (slice_find(name, slice_of(forbidden[i])) != NOT_FOUND)
            return false;
    return name.len <= REF_LIMIT && slice_starts(name, "refs/") && !slice_ends(name, "/") &&
           !slice_ends(name, ".") && !slice_ends(name, ".lock");
}

static void note_capabilities(struct git_push *push, struct slice list)
{
    for (struct slice name; slice_next(&list, ' ', &name);) {
        push->wants_report |= slice_is(name, "report-status") || slice_is(name, "report-status-v2");
        push->wants_side_band |= slice_is(name, "side-band-64k") || slice_is(name, "side-band");
    }
}

static bool unreadable(struct refusal *refusal, const char *why)
{
    return refuse(refusal, REASON_REQUEST_NOT_ALLOWED, "a git.push rule cannot read this push: %s",
                  why);
}

static bool read_command(struct git_push *push, struct arena *arena, struct slice line,
                         struct refusal *refusal)
{
    struct slice capabilities, old_id, new_id, name;
    if (slice_ends(line, "\n"))
        line.len--;
    if (slice_skip(&line, "shallow "))
        return is_object_id(line) || unreadable(refusal, "a shallow line is malformed");
    if (slice_cut(line, '\0', &line, &capabilities) && push->refs.count)
        return unreadable(refusal, "only the first command may list capabilities");
    note_capabilities(push, capabilities);
    if (slice_is(line, "push-cert"))
        return unreadable(refusal, "it is signed; push without --signed");
    if (!slice_cut(line, ' ', &old_id, &line) || !slice_cut(line, ' ', &new_id, &name) ||
        !is_object_id(old_id) || !is_object_id(new_id) || old_id.len != new_id.len)
        return unreadable(refusal, "a command is not OLD NEW REF");
    char text[REF_LIMIT + 1];
    if (!is_ref_name(name) || !slice_to_text(name, text, sizeof text))
        return unreadable(refusal, "a ref's name is not valid");
    if (push->refs.count == REF_COUNT_LIMIT)
        return unreadable(refusal, "it has too many refs");
    strings_add(arena, &push->refs, text);
    return true;
}

/* A flush has length 0; the other short lengths belong to protocols that a push does not use. */
static bool read_length(struct slice digits, size_t *length)
{
    *length = 0;
    for (size_t i = 0; i < LENGTH_SIZE; i++) {
        int value = hex_digit_value(digits.ptr[i]);
        if (value < 0)
            return false;
        *length = *length * 16 + (size_t)value;
    }
    return *length == 0 || (*length > LENGTH_SIZE && *length <= PACKET_LIMIT);
}

enum rule_result git_push_read(struct git_push *push, struct arena *arena, struct slice body,
                               bool is_whole, struct refusal *refusal)
{
    for (struct slice rest; (rest = slice_from(body, push->scanned)).len >= LENGTH_SIZE;) {
        size_t length = 0;
        if (!read_length(rest, &length)) {
            unreadable(refusal, "a line's length is not valid");
            return RULE_REFUSED;
        }
        if (length == 0)
            return RULE_KNOWN;
        if (rest.len < length)
            break;
        if (!read_command(push, arena, slice_from(slice_head(rest, length), LENGTH_SIZE), refusal))
            return RULE_REFUSED;
        push->scanned += length;
    }
    if (!is_whole)
        return RULE_MORE;
    unreadable(refusal, "it ends before its commands do");
    return RULE_REFUSED;
}

static void add_packet(struct buf *out, struct slice prefix, struct slice contents)
{
    buf_printf(out, "%04zx", LENGTH_SIZE + prefix.len + contents.len);
    buf_add(out, prefix);
    buf_add(out, contents);
}

static void add_statuses(const struct git_push *push, const struct refusal *refusal,
                         struct buf *out)
{
    SCOPED(buf_free) struct buf line = {0};
    add_packet(out, SLICE(""), SLICE("unpack ok\n"));
    for (size_t i = 0; i < push->refs.count; i++) {
        buf_clear(&line);
        buf_printf(&line, "%s postern: %s", push->refs.items[i], reason_code(refusal->reason));
        if (i < EXPLAINED_REFS)
            buf_printf(&line, ": %.*s", (int)strcspn(refusal->message, "\n"), refusal->message);
        buf_add_byte(&line, '\n');
        add_packet(out, SLICE("ng "), buf_slice(&line));
    }
    buf_add_text(out, "0000");
}

bool git_push_report(const struct git_push *push, const struct refusal *refusal, struct buf *out)
{
    if (!push->wants_report || push->refs.count == 0)
        return false;
    if (!push->wants_side_band) {
        add_statuses(push, refusal, out);
        return true;
    }
    SCOPED(buf_free) struct buf statuses = {0};
    add_statuses(push, refusal, &statuses);
    for (struct slice rest = buf_slice(&statuses); rest.len; rest = slice_from(rest, BAND_PIECE))
        add_packet(out, SLICE("\1"), slice_head(rest, BAND_PIECE));
    buf_add_text(out, "0000");
    return true;
}
