#include "vault/sigv4.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/encoding.h"

/* A header or a query parameter on its way to being sorted. */
struct item {
    struct slice name, value;
    size_t order; /* equal for parameters, which sort by value instead */
};

static int compare_slices(struct slice a, struct slice b)
{
    size_t shared = size_min(a.len, b.len);
    int order = shared ? memcmp(a.ptr, b.ptr, shared) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static int compare_items(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    int order = compare_slices(a->name, b->name);
    if (order == 0)
        order = (a->order > b->order) - (a->order < b->order);
    return order ? order : compare_slices(a->value, b->value);
}

/* Empties `text`. */
static struct slice take(struct arena *arena, struct buf *text)
{
    struct slice copy = arena_copy(arena, buf_slice(text));
    buf_clear(text);
    return copy;
}

static struct slice hex_of(struct arena *arena, const struct digest *digest)
{
    SCOPED(buf_free) struct buf text = {0};
    hex_encode(&text, digest_slice(digest));
    return take(arena, &text);
}

struct slice sigv4_digest(struct arena *arena, struct slice body)
{
    struct digest digest = digest_of(body);
    return hex_of(arena, &digest);
}

struct slice sigv4_time(struct arena *arena, int64_t wall_ms)
{
    struct date date = clock_date(wall_ms);
    int seconds = (int)(wall_ms % DAY_MS / SECOND_MS);
    return slice_of(arena_format(arena, "%04d%02d%02dT%02d%02d%02dZ", date.year, date.month,
                                 date.day, seconds / 3600, seconds / 60 % 60, seconds % 60));
}

bool sigv4_is_scope_word(struct slice word)
{
    for (size_t i = 0; i < word.len; i++)
        if (!word.ptr[i] || !strchr("abcdefghijklmnopqrstuvwxyz0123456789-", word.ptr[i]))
            return false;
    return word.len > 0 && word.len <= 64;
}

static void normalise(struct buf *out, struct slice path)
{
    bool ends_in_slash = slice_ends(path, "/");
    for (struct slice segment; slice_next(&path, '/', &segment);) {
        if (slice_is(segment, "..")) {
            buf_truncate(out, slice_find_last_byte(buf_slice(out), '/'));
        } else if (segment.len && !slice_is(segment, ".")) {
            buf_add_byte(out, '/');
            buf_add(out, segment);
        }
    }
    if (ends_in_slash || buf_len(out) == 0)
        buf_add_byte(out, '/');
}

static void add_path(struct buf *out, const struct sigv4_request *request, struct slice path)
{
    SCOPED(buf_free) struct buf normal = {.wipes = true};
    if (request->normalises_path) {
        normalise(&normal, path);
        path = buf_slice(&normal);
    }
    for (size_t i = 0; i < path.len; i++) {
        if (request->encodes_path && path.ptr[i] != '/')
            percent_encode(out, slice_make(path.ptr + i, 1));
        else
            buf_add_byte(out, path.ptr[i]);
    }
}

static struct slice encode_afresh(struct arena *arena, struct buf *scratch, struct slice text)
{
    form_decode(scratch, text);
    percent_encode(scratch, take(arena, scratch));
    return take(arena, scratch);
}

static void add_query(struct buf *out, struct arena *arena, struct slice query)
{
    SCOPED(buf_free) struct buf scratch = {.wipes = true};
    struct item *items = NULL;
    size_t count = 0;
    for (struct slice pair, name, value; slice_next(&query, '&', &pair);) {
        if (pair.len == 0)
            continue;
        slice_cut(pair, '=', &name, &value);
        items = arena_extend(arena, items, count, sizeof *items);
        items[count].name = encode_afresh(arena, &scratch, name);
        items[count++].value = encode_afresh(arena, &scratch, value);
    }
    if (items)
        qsort(items, count, sizeof *items, compare_items);
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%s%.*s=%.*s", i ? "&" : "", SLICE_ARGS(items[i].name),
                   SLICE_ARGS(items[i].value));
}

/* Trimmed, with each run of white space as one space. */
static void add_header_value(struct buf *out, struct slice value)
{
    bool has_begun = false, owes_space = false;
    for (size_t i = 0; i < value.len; i++) {
        char byte = value.ptr[i];
        if (byte == ' ' || byte == '\t' || byte == '\n') {
            owes_space = has_begun;
            continue;
        }
        if (owes_space)
            buf_add_byte(out, ' ');
        buf_add_byte(out, byte);
        has_begun = true;
        owes_space = false;
    }
}

static struct item *sorted_headers(struct arena *arena, const struct sigv4_request *request)
{
    struct item *items = arena_new(arena, request->header_count, sizeof *items);
    for (size_t i = 0; i < request->header_count; i++) {
        char *name = arena_text(arena, request->headers[i].name);
        for (char *at = name; *at; at++)
            *at = ascii_lower(*at);
        items[i] = (struct item){slice_of(name), request->headers[i].value, i};
    }
    qsort(items, request->header_count, sizeof *items, compare_items);
    return items;
}

/* Returns the list of their names. */
static struct slice add_headers(struct buf *out, struct arena *arena,
                                const struct sigv4_request *request)
{
    SCOPED(buf_free) struct buf names = {0};
    const struct item *items = sorted_headers(arena, request);
    for (size_t i = 0; i < request->header_count; i++) {
        if (i && slice_equal(items[i].name, items[i - 1].name)) {
            buf_add_byte(out, ',');
        } else {
            buf_printf(out, "\n%.*s:", SLICE_ARGS(items[i].name));
            buf_printf(&names, "%s%.*s", i ? ";" : "", SLICE_ARGS(items[i].name));
        }
        add_header_value(out, items[i].value);
    }
    return take(arena, &names);
}

static struct slice make_signature(struct arena *arena, const struct secret *key,
                                   struct slice scope, struct slice string_to_sign)
{
    SCOPED(buf_free) struct buf seed = {.wipes = true};
    buf_add_text(&seed, "AWS4");
    buf_add(&seed, secret_reveal(key));
    struct digest step = {0};
    struct slice step_key = buf_slice(&seed);
    for (struct slice word; slice_next(&scope, '/', &word); step_key = digest_slice(&step))
        step = digest_keyed(step_key, word);
    step = digest_keyed(step_key, string_to_sign);
    return hex_of(arena, &step);
}

struct sigv4_result sigv4_sign(struct arena *arena, const struct sigv4_request *request,
                               struct slice access_key_id, const struct secret *secret_access_key)
{
    SCOPED(buf_free) struct buf text = {.wipes = true};
    struct sigv4_result result;
    struct slice path, query;
    slice_cut(request->target, '?', &path, &query);
    buf_printf(&text, "%.*s\n", SLICE_ARGS(request->method));
    add_path(&text, request, path);
    buf_add_byte(&text, '\n');
    add_query(&text, arena, query);
    struct slice names = add_headers(&text, arena, request);
    buf_printf(&text, "\n\n%.*s\n%.*s", SLICE_ARGS(names), SLICE_ARGS(request->digest));
    result.canonical_request = take(arena, &text);

    const char *scope =
        arena_format(arena, "%.*s/%.*s/%.*s/aws4_request", SLICE_ARGS(slice_head(request->time, 8)),
                     SLICE_ARGS(request->region), SLICE_ARGS(request->service));
    buf_printf(&text, SIGV4_ALGORITHM "\n%.*s\n%s\n", SLICE_ARGS(request->time), scope);
    buf_add(&text, sigv4_digest(arena, result.canonical_request));
    result.string_to_sign = take(arena, &text);
    result.signature =
        make_signature(arena, secret_access_key, slice_of(scope), result.string_to_sign);
    buf_add_text(&text, SIGV4_ALGORITHM " Credential=");
    buf_add(&text, access_key_id);
    buf_printf(&text, "/%s, SignedHeaders=%.*s, Signature=%.*s", scope, SLICE_ARGS(names),
               SLICE_ARGS(result.signature));
    result.authorization = take(arena, &text);
    return result;
}
